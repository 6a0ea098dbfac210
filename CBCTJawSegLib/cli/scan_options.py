"""The options with which every command opens a scan."""

import argparse
import re
from typing import Any

_OPTIONS = ("series", "spacing_mm", "slice_spacing_mm", "orientation", "max_gap_mm")


def add_scan_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the scan", "What you state here wins over the file's header.")
    group.add_argument("--series", help="the DICOM series to take, by its number, description or UID")
    group.add_argument(
        "--spacing", dest="spacing_mm", type=_voxel_size, metavar="MM", help="voxel size: 0.3 or 0.3,0.3,0.5"
    )
    group.add_argument(
        "--slice-spacing", dest="slice_spacing_mm", type=float, metavar="MM", help="step between slices"
    )
    group.add_argument(
        "--orientation", metavar="LPS", help="towards where x, y and z run: L or R, P or A, and S or I"
    )
    group.add_argument(
        "--max-gap", dest="max_gap_mm", type=float, metavar="MM", help="fill gaps between slices up to this"
    )


def scan_options(args: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as keyword arguments for ``read_scan`` and ``open_scan``."""
    return {name: value for name in _OPTIONS if (value := getattr(args, name)) is not None}


def _voxel_size(text: str) -> list[float]:
    try:
        return [float(number) for number in re.split(r"[,x\s]+", text.strip())]
    except ValueError:
        raise argparse.ArgumentTypeError("give millimetres, such as 0.3 or 0.3,0.3,0.5") from None
