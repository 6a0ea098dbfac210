"""``cbctjawseg sites``: the tooth chart, and the bone at each missing tooth."""

import argparse
from pathlib import Path

from .analysis_options import add_label_option, add_output_options, add_result_argument
from .scan_options import add_scan_options
from .summary import print_backups, print_figures


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "chart the teeth, and measure the bone where one is missing"
    parser = subparsers.add_parser("sites", help=summary, description=summary.capitalize() + ".")
    add_result_argument(parser)
    parser.add_argument("--scan", type=Path, metavar="SCAN", help="the result's scan, to write a report too")
    add_output_options(parser)
    parser.add_argument(
        "--cylinder",
        type=float,
        nargs=2,
        metavar=("DIAMETER", "LENGTH"),
        help="also give the distances of such a cylinder at each site, in mm",
    )
    add_label_option(parser)
    add_scan_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ..analysis.files import OF_SITES
    from ..analysis.output import Output
    from ..analysis.sites import find_sites, save_sites
    from ..anatomy.workup.types import chart_lines
    from .opening import open_result_and_scan

    Output(args.output, OF_SITES, args.overwrite)
    found = find_sites(*open_result_and_scan(args))
    output = save_sites(
        found, args.output, cylinder_mm=args.cylinder, label=args.label, overwrite=args.overwrite
    )
    print(*chart_lines(found.chart), sep="\n")
    for site in found.sites.values():
        print(f"Site {site.place.label}, whose height is measured to the {site.middle.limit}:")
        print_figures(site.figures)
    for number, tooth in found.buried.items():
        print(f"Tooth {number}:")
        print_figures(tooth.figures)
    for line in found.result.quality.warning():
        print(line)
    print_backups(output.backups)
    return 0
