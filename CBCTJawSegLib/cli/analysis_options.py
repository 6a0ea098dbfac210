"""The options that ``measure``, ``export``, ``compare`` and ``print`` share."""

import argparse
from pathlib import Path

FRAMES = ("frankfort", "occlusal")
"""The head frames are listed again here, so that ``--help`` need not import the library."""


def add_result_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "result", type=Path, metavar="RESULT", help="a result folder, with any edits made in it"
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
