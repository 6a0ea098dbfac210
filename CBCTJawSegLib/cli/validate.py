"""``cbctjawseg validate``: how well a library segments its own scans, each left out in turn."""

import argparse
from pathlib import Path
from typing import Any

from ..core.errors import JawSegError
from ..core.parameters import METHODS
from .interrupts import interrupted
from .options import add_cohort_options, add_tolerance_option, chosen_parameters, positive_int
from .progress_bar import progress_bar
from .summary import figure

_MAX_ROWS = 60
"""A longer table is cut down to the first and the best variant."""


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "validate",
        help="measure an atlas library by leave-one-out",
        description="Segment each atlas of a library with the others. Run the same command again to resume.",
    )
    parser.add_argument("library", type=Path, metavar="LIBRARY")
    parser.add_argument(
        "-o", "--output", type=Path, default="validation", metavar="DIR", help="default: validation"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace tables made with other settings")
    parser.add_argument(
        "--methods", type=_methods, default=[], metavar="LIST", help="side by side: all, or as in vote,full"
    )
    parser.add_argument("--search", action="store_true", help="try the paper's parameter grid")
    parser.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="NAME=VALUES",
        help="try values, as max_atlases=5,15,30",
    )
    parser.add_argument(
        "--every-combination", action="store_true", help="instead of changing one parameter at a time"
    )
    parser.add_argument("--cases", type=positive_int, metavar="N", help="leave out only the first N atlases")
    add_tolerance_option(parser)
    add_cohort_options(parser)
    parser.set_defaults(run=run)


def _methods(text: str) -> list[str]:
    return list(METHODS) if text.lower() == "all" else text.lower().replace(",", " ").split()


def run(args: argparse.Namespace) -> int:
    from ..evaluation.validate import BEST, CASES, SUMMARY, validate
    from ..evaluation.variants import PAPER_GRID, parse_grid

    with progress_bar(quiet=args.quiet, log=True) as progress:
        validation = validate(
            args.library,
            args.output,
            parameters=chosen_parameters(args),
            methods=args.methods,
            grid=(PAPER_GRID if args.search else {}) | parse_grid(args.vary),
            every_combination=args.every_combination,
            cases=args.cases,
            with_builtin=args.with_builtin,
            tolerance_mm=args.tolerance,
            overwrite=args.overwrite,
            scheduler=args.scheduler,
            threads=args.threads,
            progress=progress,
            cancel=interrupted.is_set,
        )
    rows = validation.summary
    if len(rows) > _MAX_ROWS:
        rows = [row for row in rows if row["variant"] in (rows[0]["variant"], validation.best_name)]
    width = max(len(row["variant"]) for row in rows)
    print(f"{'':<{width + 14}}{'Cases':>6}{'Dice':>8}{'SD':>8}{'Mean, mm':>10}{'HD95, mm':>10}")
    for row in rows:
        dice, sd, mean, hd95 = (
            figure(row.get(name))
            for name in ("dice_mean", "dice_sd", "mean_surface_mm_mean", "hausdorff95_mm_mean")
        )
        head = f"{row['variant']:<{width}}  {row['structure']:<12}{row['cases']:>6}"
        print(f"{head}{dice:>8}{sd:>8}{mean:>10}{hd95:>10}")
    if validation.best is not None and len({row["variant"] for row in validation.summary}) > 1:
        print(f"Best: {validation.best_name}, in {BEST}. Chosen on these cases, its figures are optimistic.")
    for line in validation.advice:
        print(line)
    print(f"The output folder has {SUMMARY}, {CASES} and the plots.")
    if validation.failures:
        print(*validation.failures, sep="\n")
        raise JawSegError(f"Some runs failed, and are not in the means. The first: {validation.failures[0]}")
    return 0
