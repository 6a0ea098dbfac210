"""``cbctjawseg inspect``, and the options with which every command opens a scan."""

import argparse
import json
import re
from typing import Any

_OPTIONS = ("series", "spacing_mm", "slice_spacing_mm", "orientation", "max_gap_mm")
_TOWARDS = {"L": "left", "R": "right", "P": "back", "A": "front", "S": "top", "I": "bottom"}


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


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "inspect",
        help="show what would be segmented",
        description="Read every voxel of a scan and show its grid and values. Anatomy is not judged.",
    )
    parser.add_argument("scan", metavar="SCAN", help="NIfTI, NRRD, MetaImage, or a DICOM folder, zip or file")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_scan_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ..reading.scan import open_scan
    from ..reading.summary import summarise

    summary = summarise(open_scan(args.scan, **scan_options(args)))
    print(json.dumps(summary, indent=2) if args.json else _in_words(summary))
    return 0


def _in_words(summary: dict[str, Any]) -> str:
    def numbers(key: str, between: str = " x ") -> str:
        return between.join(f"{number:g}" for number in summary[key])

    runs = ", ".join(f"{a} to the {_TOWARDS[b]}" for a, b in zip("xyz", summary["orientation"], strict=True))
    rows = [
        ("Size", f"{numbers('size')} voxels"),
        ("Spacing", f"{numbers('spacing_mm')} mm"),
        ("Extent", f"{numbers('extent_mm')} mm"),
        ("Origin", f"{numbers('origin_mm', ', ')} mm (LPS)"),
        ("Orientation", f"{summary['orientation']} ({runs}), {summary['handedness']}-handed"),
        ("Values", f"{numbers('value_range', ' to ')} ({summary['voxel_type']})"),
        *(("Note", note) for note in summary["notes"]),
    ]
    return "\n".join(f"{name:<13}{text}" for name, text in rows)
