"""What ``measure``, ``export``, ``compare`` and ``print`` share."""

import argparse
from collections.abc import Mapping
from pathlib import Path

FRAMES = ("frankfort", "occlusal")
"""Those of the library, named here so that ``--help`` need not import it."""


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


def print_backups(backups: Mapping[str, str]) -> None:
    from ..analysis.findings import describe_backups

    for line in describe_backups(backups):
        print(line)
