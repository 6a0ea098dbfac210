"""``cbctjawseg export``: a result with the head held straight."""

import argparse
from pathlib import Path

from .analysis_options import FRAMES, add_result_argument
from .options import add_folder_options, mesh_formats
from .scan_options import add_scan_options
from .summary import print_backups


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "write meshes, labels and landmarks with the head held straight"
    parser = subparsers.add_parser("export", help=summary, description=summary.capitalize() + ".")
    add_result_argument(parser)
    add_folder_options(parser)
    parser.add_argument(
        "--frame", type=str.lower, choices=FRAMES, help="default: the first that the landmarks give"
    )
    parser.add_argument("--scan", type=Path, metavar="SCAN", help="the result's scan, to write it too")
    add_scan_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ..analysis.measuring import measure
    from ..analysis.straightening import export_in_frame
    from ..anatomy.cephalometry.planes import head_frame
    from .opening import open_result_and_scan

    measured = measure(*open_result_and_scan(args))
    frame = head_frame(measured.landmarks, args.frame, measured.result)
    output = export_in_frame(
        measured, args.output, frame.name, mesh_formats=mesh_formats(args), overwrite=args.overwrite
    )
    print(f"In the {frame.name.title()} frame: {', '.join(path.name for path in output.files)}.")
    if frame.doubtful:
        print(f"The frame rests on what is doubtful: {', '.join(frame.doubtful)}.")
    for line in measured.result.quality.warning():
        print(line)
    print_backups(output.backups)
    return 0
