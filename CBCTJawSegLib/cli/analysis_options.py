"""The options that ``measure``, ``export``, ``compare`` and ``print`` share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from .scan_options import scan_options

if TYPE_CHECKING:
    import SimpleITK as sitk

    from ..case.case import Case

FRAMES = ("frankfort", "occlusal")
"""The head frames are listed again here, so that ``--help`` need not import the library."""


def add_result_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "result", type=Path, metavar="RESULT", help="a result folder, with any edits made in it"
    )


def open_result_and_scan(args: argparse.Namespace) -> "tuple[Case, sitk.Image | None]":
    from ..case.folder import open_case
    from ..core.system.threads import side_by_side
    from ..reading.scan import read_scan

    return side_by_side(
        lambda: open_case(args.result), lambda: args.scan and read_scan(args.scan, **scan_options(args))
    )


def add_output_options(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, required=required, metavar="DIR", help="the folder to write"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace earlier files; edited ones are kept as backups"
    )


def add_label_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--label", default="", metavar="TEXT", help="names the case in the report")
