"""``cbctjawseg evaluate``: how far a result is from a reference."""

import argparse
import json
from pathlib import Path
from typing import Any

from ..core.structures import EXTRAS
from .options import add_map_option, add_tolerance_option
from .summary import figure

_COLUMNS = {
    "dice": "Dice",
    "mean_surface_mm": "Mean, mm",
    "hausdorff95_mm": "HD95, mm",
    "hausdorff_mm": "HD, mm",
    "surface_dice": "Surface Dice",
}


def add_parser(subparsers: Any) -> None:
    summary = "compare a result with a reference"
    parser = subparsers.add_parser("evaluate", help=summary, description=summary.capitalize() + ".")
    for name in ("result", "reference"):
        parser.add_argument(name, type=Path, metavar=name.upper(), help="a result folder or a label file")
    add_map_option(parser, "--map", "the reference")
    add_map_option(parser, "--result-map", "the result")
    parser.add_argument("--landmarks", type=Path, metavar="FILE", help="the reference's landmarks")
    parser.add_argument("--result-landmarks", type=Path, metavar="FILE", help="default: the result folder's")
    parser.add_argument(
        "--structure",
        type=str.lower,
        choices=EXTRAS,
        help="compare this further label map instead of the jaws",
    )
    add_tolerance_option(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="write tables and the colour map here"
    )
    parser.add_argument(
        "--scale", type=float, default=2.0, metavar="MM", help="end of the colours (default: 2)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier evaluation")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ..evaluation.evaluate import check_output, evaluate, save_evaluation

    if args.output:
        check_output(args.output, overwrite=args.overwrite)
    evaluation = evaluate(
        args.result,
        args.reference,
        label_map=args.map,
        result_label_map=args.result_map,
        landmarks=args.landmarks,
        result_landmarks=args.result_landmarks,
        tolerance_mm=args.tolerance,
        structure=args.structure,
    )
    if args.output:
        save_evaluation(evaluation, args.output, limit_mm=args.scale, overwrite=args.overwrite)
    report = evaluation.to_dict()
    print(json.dumps(report, indent=2) if args.json else _in_words(report))
    return 0


def _in_words(report: dict[str, Any]) -> str:
    lines = [" " * 12 + "".join(f"{title:>14}" for title in _COLUMNS.values())]
    for key, scores in report["structures"].items():
        lines.append(f"{key:<12}" + "".join(f"{figure(scores[name]):>14}" for name in _COLUMNS))
    lines.append(f"Surface Dice is at {report['tolerance_mm']:g} mm.")
    if teeth := report["teeth"]:
        lines.append(
            f"Teeth alone: mean surface distance {figure(teeth['mean_surface_mm'])} mm, HD95 "
            f"{figure(teeth['hausdorff95_mm'])} mm, {teeth['wrong_jaw']:.2%} in the wrong jaw, "
            f"{teeth['missed']:.2%} missed."
        )
    if marks := report["landmarks"]:
        sizes = ", ".join(f"{name} {figure(marks[f'{name}_mm'])} mm" for name in ("median", "mean", "max"))
        missed = f" Not found: {', '.join(marks['missed'])}." if marks["missed"] else ""
        lines.append(f"Landmark error over {len(marks['errors_mm'])}: {sizes}.{missed}")
    return "\n".join(lines)
