"""``cbctjawseg compare``: what has moved between two scans of one patient."""

import argparse
from pathlib import Path

from .analysis_options import add_label_option, add_output_options
from .interrupts import interrupted
from .options import add_run_options
from .progress_bar import progress_bar
from .scan_options import add_scan_options, scan_options
from .summary import print_backups

_SCANS = ("first", "second")


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "superimpose two scans of one patient, and measure what has moved"
    parser = subparsers.add_parser("compare", help=summary, description=summary.capitalize() + ".")
    for which in _SCANS:
        parser.add_argument(which, type=Path, metavar=which.upper(), help=f"the {which} scan")
    add_output_options(parser)
    for which in _SCANS:
        parser.add_argument(
            f"--{which}-result", type=Path, metavar="DIR", help=f"the {which} scan's result, if it has one"
        )
        parser.add_argument(
            f"--{which}-series", metavar="SERIES", help=f"as --series, for the {which} scan alone"
        )
    parser.add_argument(
        "--on",
        type=str.lower,
        choices=("cranial-base", "maxilla", "mandible"),
        default="cranial-base",
        help="the part to register on (default: cranial-base)",
    )
    parser.add_argument(
        "--same-patient", action="store_true", help="confirm that both scans are of one patient"
    )
    add_label_option(parser)
    add_run_options(parser)
    add_scan_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ..analysis.change_report import save_change
    from ..analysis.comparing import compare_scans
    from ..analysis.files import OF_COMPARING
    from ..analysis.output import Output
    from ..core.errors import InputError
    from ..core.system.threads import using_threads
    from ..reading.scan import open_scan

    Output(args.output, OF_COMPARING, args.overwrite)
    scans = []
    for which in _SCANS:
        path = getattr(args, which)
        series = getattr(args, f"{which}_series")
        if (path / "report.json").is_file() and (path / "labels.nii.gz").is_file():
            raise InputError(
                f"{which.upper()} is a result. Give its scan, and the result as --{which}-result."
            )
        try:
            opened = open_scan(path, **scan_options(args) | ({"series": series} if series else {}))
        except InputError as error:
            raise InputError(f"The {which} scan: {error}") from error
        for note in opened.notes:
            print(f"The {which} scan: {note}")
        scans.append(opened.image)
    with progress_bar(quiet=args.quiet, log=True) as progress:
        change = compare_scans(
            scans[0],
            scans[1],
            first_result=args.first_result,
            second_result=args.second_result,
            on=args.on,
            same_patient=args.same_patient,
            threads=args.threads,
            progress=progress,
            cancel=interrupted.is_set,
        )
    with using_threads(args.threads):
        output = save_change(change, args.output, label=args.label, overwrite=args.overwrite)
    print(*change.summary(), sep="\n")
    print_backups(output.backups)
    print("Look at report.html in the output folder.")
    return 0
