"""``cbctjawseg print``: each jaw as one closed shell for a 3D printer."""

import argparse
from pathlib import Path

from .analysis_options import FRAMES, add_output_options, add_result_argument
from .interrupts import interrupted
from .options import add_run_options, positive_int
from .progress_bar import progress_bar
from .summary import print_backups


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "write each jaw as one closed shell for a 3D printer"
    parser = subparsers.add_parser("print", help=summary, description="W" + summary[1:] + ".")
    add_result_argument(parser)
    add_output_options(parser)
    parser.add_argument("--crop", action="store_true", help="leave out the skull above the orbits' floors")
    parser.add_argument("--wall", type=float, metavar="MM", help="the least wall thickness (default: 1)")
    parser.add_argument(
        "--max-triangles", type=positive_int, metavar="N", help="for each jaw (default: 300000)"
    )
    parser.add_argument(
        "--frame", type=str.lower, choices=FRAMES, help="hold the head straight in this frame"
    )
    parser.add_argument(
        "--intraoral",
        type=Path,
        metavar="DIR",
        help="take the crowns from the scans that intraoral has placed there",
    )
    add_run_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ..analysis.printing import MAX_TRIANGLES, WALL_MM, print_models

    with progress_bar(quiet=args.quiet, log=True) as progress:
        models = print_models(
            args.result,
            args.output,
            wall_mm=WALL_MM if args.wall is None else args.wall,
            max_triangles=args.max_triangles or MAX_TRIANGLES,
            crop=args.crop,
            frame=args.frame,
            intraoral=args.intraoral,
            overwrite=args.overwrite,
            threads=args.threads,
            progress=progress,
            cancel=interrupted.is_set,
        )
    print(*models.summary(), sep="\n")
    print_backups(models.backups)
    return 0
