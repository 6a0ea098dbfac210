"""``cbctjawseg inspect``: a scan's grid and grey values, as they would be segmented."""

import argparse
import json
from typing import Any

from .scan_options import add_scan_options, scan_options

_TOWARDS = {"L": "left", "R": "right", "P": "back", "A": "front", "S": "top", "I": "bottom"}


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
