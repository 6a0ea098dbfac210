"""``cbctjawseg intraoral``: lays intraoral scans on the jaws."""

import argparse
from pathlib import Path

from ..core.structures import JAWS
from .analysis_options import add_output_options, add_result_argument
from .interrupts import interrupted
from .options import add_run_options
from .progress_bar import progress_bar
from .scan_options import add_scan_options
from .summary import print_backups


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "lay intraoral scans on the jaws, by their crowns"
    parser = subparsers.add_parser("intraoral", help=summary, description=summary.capitalize() + ".")
    add_result_argument(parser)
    parser.add_argument("--scan", type=Path, required=True, metavar="SCAN", help="the result's scan")
    for jaw in JAWS:
        parser.add_argument(
            f"--{jaw}", type=Path, metavar="MESH", help=f"the {jaw} arch: an STL, PLY or OBJ file"
        )
    add_output_options(parser)
    for jaw in JAWS:
        parser.add_argument(
            f"--{jaw}-pair",
            type=float,
            nargs=6,
            action="append",
            metavar=("X", "Y", "Z") * 2,
            help=f"a point on the {jaw} mesh, and the same LPS point in the scan; give three such pairs",
        )
    add_scan_options(parser)
    add_run_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ..analysis.files import of_intraoral
    from ..analysis.intraoral import place_intraoral, save_intraoral
    from ..analysis.output import Output
    from .opening import open_result_and_scan

    Output(args.output, of_intraoral([jaw for jaw in JAWS if getattr(args, jaw)]), args.overwrite)
    pairs = {
        jaw: [(row[:3], row[3:]) for row in rows] for jaw in JAWS if (rows := getattr(args, f"{jaw}_pair"))
    }
    case, scan = open_result_and_scan(args)
    assert scan is not None
    with progress_bar(quiet=args.quiet, log=True) as progress:
        found = place_intraoral(
            case,
            scan,
            upper=args.upper,
            lower=args.lower,
            pairs=pairs,
            threads=args.threads,
            progress=progress,
            cancel=interrupted.is_set,
        )
    output = save_intraoral(found, args.output, overwrite=args.overwrite)
    for jaw, arch in found.arches.items():
        print(arch.summary(jaw))
        for number, tooth in arch.teeth.items():
            print(f"  Tooth {number}{tooth.text:>11}  {tooth.remark}".rstrip())
    print_backups(output.backups)
    return 0
