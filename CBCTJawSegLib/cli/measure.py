"""``cbctjawseg measure``: the cephalometric measurements of a result, as edited."""

import argparse
from pathlib import Path

from .analysis_options import add_label_option, add_output_options, add_result_argument
from .scan_options import add_scan_options
from .summary import print_backups, print_figures, print_gaps


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "measure a result: angles, lengths, planes and asymmetry"
    parser = subparsers.add_parser("measure", help=summary, description=summary.capitalize() + ".")
    add_result_argument(parser)
    parser.add_argument("--scan", type=Path, metavar="SCAN", help="the result's scan, to write a report too")
    add_output_options(parser, required=False)
    add_label_option(parser)
    add_scan_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ..analysis.files import OF_MEASURING
    from ..analysis.measuring import measure, save_measurements
    from ..analysis.output import Output
    from .opening import open_result_and_scan

    if args.output:
        Output(args.output, OF_MEASURING, args.overwrite)
    measured = measure(*open_result_and_scan(args))
    if args.output:
        print_backups(
            save_measurements(measured, args.output, label=args.label, overwrite=args.overwrite).backups
        )
    print_figures(measured.measurements)
    print_gaps(measured.result)
    for line in measured.result.quality.warning():
        print(line)
    return 0
