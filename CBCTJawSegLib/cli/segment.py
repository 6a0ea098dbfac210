"""``cbctjawseg segment``: one scan in, a result folder out."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError
from ..core.progress import Progress
from .interrupts import interrupted
from .options import (
    add_builtin_options,
    add_clear_option,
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
        "--nudge",
        type=float,
        nargs=3,
        metavar=("PITCH", "ROLL", "YAW"),
        help="turn the head in its frame by these degrees, for measuring and exporting",
    )
    add_clear_option(parser)
    add_method_options(parser)
    add_run_options(parser)
    add_scan_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ..pipeline.folders import read_inputs, segment_to_folder

    settings = case_settings(
        args,
        atlases=args.atlases,
        with_builtin=args.with_builtin,
        clear=args.clear,
        nudge_deg=args.nudge and tuple(args.nudge),
        dicom_seg=args.dicom_seg,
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
    """Open the earlier result whose corrections are kept. One that was named with --previous must open."""
    from ..case.folder import open_case
    from ..pipeline.folders import earlier_result

    replaced = earlier_result(args.output, args.clear) if args.overwrite else None
    if not args.previous or (replaced and args.previous.resolve() == args.output.resolve()):
        return replaced
    if replaced and open_case(replaced).corrections.without(args.clear):
        raise InputError(
            "The result in the output folder holds your corrections, which --previous would replace. "
            "Choose another output folder."
        )
    try:
        return open_case(args.previous, args.clear).result
    except InputError as error:
        raise InputError(f"--previous: {error}") from error
