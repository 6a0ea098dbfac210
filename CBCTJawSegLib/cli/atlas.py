"""``cbctjawseg atlas``: make and look after a library of your own atlases."""

import argparse
import sys
from collections import Counter
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import JawSegError
from ..core.structures import STRUCTURES
from .interrupts import interrupted
from .options import add_map_option, add_run_options, positive_int
from .progress_bar import progress_bar
from .scan_options import add_scan_options, scan_options

if TYPE_CHECKING:
    from ..atlases.entry import Entry
    from ..atlases.importing import Imported


def add_parser(subparsers: Any) -> None:
    summary = "make and look after a library of your own atlases"
    parser = subparsers.add_parser("atlas", help=summary, description=summary.capitalize() + ".")
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def action(name: str, run: Any, text: str) -> argparse.ArgumentParser:
        made: argparse.ArgumentParser = actions.add_parser(name, help=text, description=text)
        made.add_argument("library", type=Path, metavar="LIBRARY", help="the library's folder")
        made.set_defaults(run=run)
        return made

    add = action("add", _add, "add one labelled scan, and make the library if there is none")
    add.add_argument("scan", type=Path, metavar="SCAN", help="NIfTI, NRRD, MetaImage or DICOM")
    add.add_argument("labels", type=Path, metavar="LABELS", help="its label map or .seg.nrrd")
    add.add_argument("--landmarks", type=Path, metavar="FILE", help="landmarks that override the detection")
    add.add_argument("--name", help="a name for the atlas; never a patient's")

    dataset = action("import", _import, "add a data set in nnU-Net's layout, or a folder of file pairs")
    dataset.add_argument("folder", type=Path, metavar="FOLDER")
    dataset.add_argument("--limit", type=positive_int, metavar="N", help="take only the first N pairs")
    dataset.add_argument("--file-names", action="store_true", help="print file names even into a log or pipe")

    for adding in (add, dataset):
        add_map_option(adding, "--map", "the labels")
        adding.add_argument("--replace", action="store_true", help="take new labels for a scan that it has")
        add_run_options(adding)
        add_scan_options(adding)

    action("list", _list, "show the atlases")
    action("remove", _remove, "delete atlases").add_argument("names", nargs="+", metavar="NAME")
    check = action("check", _check, "read every file and report damage")
    check.add_argument(
        "--repair", action="store_true", help="first prepare outdated or damaged atlases again"
    )
    add_run_options(check)


def _add(args: argparse.Namespace) -> int:
    from ..atlases.library import AlreadyAdded, Library

    library = Library(args.library)
    try:
        with progress_bar(quiet=args.quiet, log=True) as progress:
            entry = library.add(
                args.scan,
                args.labels,
                label_map=args.map,
                landmarks=args.landmarks,
                name=args.name,
                replace=args.replace,
                threads=args.threads,
                progress=progress,
                cancel=interrupted.is_set,
                **scan_options(args),
            )
    except AlreadyAdded as already:
        print(already, "Nothing was changed.")
    else:
        print(f"Added {entry.name} ({_structures(entry)}). Atlases in the library: {len(library.names())}.")
    return 0


def _import(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from ..atlases.dataset import named_label_map
    from ..atlases.importing import import_dataset
    from ..atlases.label_map import describe_label_map

    folder = args.folder.expanduser().absolute()
    label_map = args.map or named_label_map(folder)
    if label_map and not args.map:
        print(f"From dataset.json: --map {describe_label_map(label_map)}")

    numbers = count(1)

    def report(outcome: "Imported") -> None:
        which = "a file" if outcome.status == "unpaired" else f"pair {next(numbers)}"
        # Output that is not a terminal may be a log, and file names may be those of patients.
        if args.file_names or sys.stdout.isatty():
            which = str(outcome.file.relative_to(folder))
        if not args.quiet:
            tqdm.write(f"{outcome.status:<9}{which}: {outcome.detail}")

    with progress_bar(quiet=args.quiet) as progress:
        outcomes = import_dataset(
            args.library,
            folder,
            label_map=label_map,
            limit=args.limit,
            replace=args.replace,
            threads=args.threads,
            report=report,
            progress=progress,
            cancel=interrupted.is_set,
            **scan_options(args),
        )
    counts = Counter[str](outcome.status for outcome in outcomes)
    print(
        "Added {added}, already present {present}, failed {failed}, unpaired {unpaired}.".format_map(counts)
    )
    if failed := [outcome for outcome in outcomes if outcome.status == "failed"]:
        raise JawSegError(f"Not every pair was added. The first failure: {failed[0].detail}")
    return 0


def _list(args: argparse.Namespace) -> int:
    from ..atlases.library import Library

    entries = Library(args.library).entries()
    width = max((len(entry.name) for entry in entries), default=0)
    for entry in entries:
        size = "x".join(map(str, entry.size))
        spacing = "x".join(f"{mm:.3g}" for mm in entry.spacing_mm)
        print(f"{entry.name:<{width}}  {size:>11}  {spacing:>15} mm  {_structures(entry)}")
    print(f"Atlases in the library: {len(entries)}.")
    return 0


def _remove(args: argparse.Namespace) -> int:
    from ..atlases.library import Library

    for name in args.names:
        Library(args.library).remove(name)
        print(f"Removed {name}.")
    return 0


def _check(args: argparse.Namespace) -> int:
    from ..atlases.library import Library

    library = Library(args.library)
    if args.repair:
        library.check_can_add()
        with progress_bar(quiet=args.quiet, log=True) as progress:
            library.refresh(threads=args.threads, progress=progress, cancel=interrupted.is_set)
    if faults := library.check():
        print(*faults, sep="\n")
        raise JawSegError(
            f"Faults in the library: {len(faults)}. --repair mends a prepared file; else remove the atlas."
        )
    entries = library.entries()
    print(f"The library is sound. Atlases: {len(entries)}.")
    if outdated := sum(not entry.is_current() for entry in entries):
        print(f"Prepared by another release or model: {outdated}. Their next use, or --repair, updates them.")
    return 0


def _structures(entry: "Entry") -> str:
    return ", ".join(STRUCTURES[value].key for value in sorted(entry.structures))
