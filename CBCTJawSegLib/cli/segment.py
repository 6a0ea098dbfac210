"""``cbctjawseg segment``: one scan in, a result folder out."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError
from ..core.progress import Progress
from .interrupts import interrupted
from .options import (
    add_builtin_options,
    add_folder_options,
    add_method_options,
    add_run_options,
    case_settings,
)
from .progress_bar import progress_bar
from .scan_options import add_scan_options, scan_options
from .summary import print_summary

if TYPE_CHECKING:
    from ..core.result import Result


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "find the mandible and the maxilla in a scan"
    parser = subparsers.add_parser("segment", help=summary, description=summary.capitalize() + ".")
    parser.add_argument("scan", type=Path, metavar="SCAN", help="NIfTI, NRRD, MetaImage or DICOM")
    add_folder_options(parser)
    parser.add_argument("--dicom-seg", action="store_true", help="write a DICOM SEG too (DICOM scans only)")
    parser.add_argument("--atlases", type=Path, metavar="LIBRARY", help="use your own atlas library")
    add_builtin_options(parser)
    parser.add_argument(
        "--landmarks", type=Path, metavar="FILE", help="landmarks that override the detection"
    )
    parser.add_argument(
        "--strokes", type=Path, metavar="FILE", help="strokes of mandible, maxilla, tooth or not bone"
    )
    parser.add_argument(
        "--previous",
        type=Path,
        metavar="DIR",
        help="an earlier result of this scan, whose corrections are kept (with --overwrite: the output)",
    )
    parser.add_argument(
        "--clear",
        type=lambda text: text.lower().replace(",", " ").split(),
        action="extend",
        default=[],
        metavar="LIST",
        help="drop the earlier result's corrections: any of landmarks, strokes and edits, or all",
    )
    add_method_options(parser)
    add_run_options(parser)
    add_scan_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ..pipeline.case import read_inputs, segment_to_folder

    settings = case_settings(
        args, atlases=args.atlases, with_builtin=args.with_builtin, clear=args.clear, dicom_seg=args.dicom_seg
    )
    settings.check(args.output)
    inputs = read_inputs(args.scan, args.landmarks, args.strokes, **scan_options(args))
    for note in inputs.notes:
        print(note)
    with progress_bar(quiet=args.quiet, log=True) as bar:
        result, backups = segment_to_folder(
            inputs,
            args.output,
            settings,
            previous=_previous(args),
            progress=Progress(bar, interrupted.is_set),
        )
    print_summary(result, backups)
    return 0


def _previous(args: argparse.Namespace) -> "Result | None":
    """Load the earlier result whose corrections are kept, with the edits in its files.

    One that was named with ``--previous`` must open. One that ``--overwrite`` replaces may be damaged or
    absent, but if it opens, its edits must be readable too, so that they are not lost unnoticed.
    """
    from ..reading.edited import with_edits
    from ..reading.result import load_result

    folder = args.previous or args.output
    try:
        stored = load_result(folder) if args.previous or args.overwrite else None
    except InputError as error:
        if args.previous:
            raise InputError(f"--previous: {error}") from error
        return None
    try:
        return stored and with_edits(stored, folder, skipping=args.clear)
    except InputError as error:
        raise InputError(
            f"The earlier result's edits cannot be kept. {error} Or pass --clear all."
        ) from error
