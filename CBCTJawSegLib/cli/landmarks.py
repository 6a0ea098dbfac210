"""``cbctjawseg landmarks``: the 15 landmarks alone, to check and correct before segmenting."""

import argparse
from pathlib import Path

from ..core.errors import InputError
from ..core.landmark_types import Landmarks
from ..core.system.atomic import check_writable, explain_write_errors
from ..writing.landmarks import write_landmarks
from .interrupts import interrupted
from .options import add_run_options
from .progress_bar import progress_bar
from .scan_options import add_scan_options, scan_options


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = subparsers.add_parser(
        "landmarks",
        help="find the 15 landmarks alone",
        description="Find the 15 landmarks, and write them as a point list for 3D Slicer.",
    )
    parser.add_argument("scan", type=Path, metavar="SCAN", help="NIfTI, NRRD, MetaImage or DICOM")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="a .mrk.json file")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace the file; one with edits is kept as a backup"
    )
    parser.add_argument(
        "--landmarks", type=Path, metavar="FILE", help="landmarks that override the detection"
    )
    add_run_options(parser)
    add_scan_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ..core.system.backups import keeping_edits
    from ..reading.landmarks import read_landmarks
    from ..reading.scan import read_scan

    _check_output(args.output, args.overwrite)
    given = read_landmarks(args.landmarks) if args.landmarks else None
    scan = read_scan(args.scan, **scan_options(args))

    from ..pipeline.segment import find_landmarks

    with progress_bar(quiet=args.quiet, log=True) as progress:
        found = find_landmarks(
            scan, landmarks=given, threads=args.threads, progress=progress, cancel=interrupted.is_set
        )
    _check_output(args.output, args.overwrite)
    backups: dict[str, str] = {}
    with keeping_edits(args.output, backups) as partial:
        write_landmarks(found, partial)
    _print_table(found)
    if backups:
        print('The earlier file may hold your edits, so it is kept with ".backup" in its name.')
    return 0


def _check_output(path: Path, overwrite: bool) -> None:
    with explain_write_errors("The output"):
        if path.is_dir() or path.suffix.lower() != ".json":
            raise InputError("The output must be a file whose name ends in .mrk.json.")
        if path.exists() and not overwrite:
            raise InputError("The output file exists. Choose another name, or pass --overwrite.")
        check_writable(path.parent)


def _print_table(landmarks: Landmarks) -> None:
    print(f"{'Label':<7}{'Status':<11}{'Confidence':>10}{'L':>9}{'P':>9}{'S':>9}")
    for label, point in landmarks.items():
        if point.position_mm is None:
            print(f"{label:<7}{point.status:<11}{point.note}")
        else:
            position = "".join(f"{value:9.1f}" for value in point.position_mm)
            print(f"{label:<7}{point.status:<11}{point.confidence:10.2f}{position}")
