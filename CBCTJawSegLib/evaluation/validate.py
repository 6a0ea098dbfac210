"""Leave-one-out validation of an atlas library; see docs/evaluation.md."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..atlases.library import Library
from ..cohort.output import claimed_output
from ..core.errors import InputError
from ..core.parameters import Parameters
from ..core.progress import CancelCheck, Progress, ProgressCallback
from ..core.system.backups import keeping_edits, remove_keeping_edits
from ..core.system.code import code_digest
from ..core.system.jobs import run_jobs
from ..core.system.process import Failure
from ..writing.tables import write_table
from .evaluate import MEASURES
from .leave_one_out import Fold, Run, run_fold
from .metrics import DEFAULT_TOLERANCE_MM, check_tolerance
from .summary import AVERAGED_MEASURES, Row, case_rows, library_advice, mean_jaw_dice, summary_rows
from .variants import variant_name, variants, varied_names

CASES = "cases.csv"
SUMMARY = "summary.csv"
BEST = "best-parameters.json"


@dataclass(frozen=True)
class Validation:
    """The rows of the two tables, and the parameters with the best mean Dice over the jaws.

    ``best`` is None if no run succeeded. ``failures`` has one line for each atlas and cause. ``advice`` says
    for each structure whether the library helps, with the first parameters.
    """

    cases: list[Row]
    summary: list[Row]
    best: Parameters | None
    best_name: str
    failures: list[str]
    advice: list[str]


def validate(
    library: Library | str | PathLike[str],
    output: str | PathLike[str],
    *,
    parameters: Parameters | None = None,
    methods: Sequence[str] = (),
    grid: Mapping[str, Sequence[Any]] | None = None,
    every_combination: bool = False,
    cases: int | None = None,
    with_builtin: bool = True,
    tolerance_mm: float = DEFAULT_TOLERANCE_MM,
    overwrite: bool = False,
    scheduler: str | None = None,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCheck | None = None,
) -> Validation:
    """Segments each atlas with the others, and writes tables and plots. Called again, it resumes.

    Args:
        methods: The methods to compare. By default, only the one in ``parameters``.
        grid: Values to try for any parameters, such as :data:`.variants.PAPER_GRID`.
        every_combination: Try the whole grid, instead of changing one parameter at a time.
        cases: Test only this many atlases, from the start. Each is still segmented with all the others.
        overwrite: Replace the tables that other settings made. Runs that still apply are reused.
    """
    from .plots import write_plots

    check_tolerance(tolerance_mm)
    compared = variants(parameters or Parameters(), methods, grid or {}, every_combination=every_combination)
    source = Library(library)
    target = Path(output).expanduser().absolute()
    entries = source.entries()
    if len({entry.scan_digest for entry in entries}) < 2:
        raise InputError("Leave-one-out needs a library of at least 2 different scans.")
    settings = [
        code_digest(),
        [entry.identity for entry in entries],
        [p.to_dict() for p in compared],
        len(entries[:cases]),
        with_builtin,
        tolerance_mm,
    ]

    with claimed_output(target, ".validation.json", settings, "*.csv", overwrite):
        entries = source.refresh(threads=threads, progress=progress, cancel=cancel)
        folds = [
            Fold(
                left_out=entry,
                others=[other for other in entries if other.scan_digest != entry.scan_digest],
                compared=compared,
                with_builtin=with_builtin,
                tolerance_mm=tolerance_mm,
                threads=threads,
                store=target / ".runs",
            )
            for entry in entries[:cases]
        ]
        runs: dict[int, list[Run]] = {}

        def finished(index: int, outcome: list[Run] | Failure) -> None:
            if isinstance(outcome, Failure):  # The runs before the crash still count.
                outcome = [run or {"error": outcome.cause} for run in folds[index].stored()]
            runs[index] = outcome

        run_jobs(run_fold, folds, finished, scheduler=scheduler, progress=Progress(progress, cancel))
        varied = varied_names(compared)
        heads = [
            {"variant": variant_name(variant, compared)} | {name: getattr(variant, name) for name in varied}
            for variant in compared
        ]
        groups = [
            [head | row for i, fold in enumerate(folds) for row in case_rows(fold.left_out, runs[i][n])]
            for n, head in enumerate(heads)
        ]
        rows = [row for group in groups for row in group]
        summary = [
            head | row for head, group in zip(heads, groups, strict=True) for row in summary_rows(group)
        ]
        columns = ("atlas", *heads[0], "structure", *MEASURES, "verdict", "seconds", "error")
        write_table(target / CASES, columns, rows)
        statistics = (f"{name}_{kind}" for name in AVERAGED_MEASURES for kind in ("mean", "sd"))
        write_table(target / SUMMARY, (*heads[0], "structure", "cases", "failed", *statistics), summary)
        write_plots(rows, varied[1:], every_combination, target)

        mean_dice = [mean_jaw_dice(group) for group in groups]
        winner = int(np.argmax(mean_dice))
        best = compared[winner] if mean_dice[winner] > 0 else None
        if best is not None and len(compared) > 1:
            with keeping_edits(target / BEST) as file:
                file.write_text(json.dumps(best.to_dict(), indent=2) + "\n", "utf-8")
        else:
            remove_keeping_edits(target / BEST)
    failures = dict.fromkeys(f"{row['atlas']}: {row['error']}" for row in rows if "error" in row)
    return Validation(
        rows,
        summary,
        best,
        heads[winner]["variant"],
        list(failures),
        library_advice([runs[i][0] for i in sorted(runs)]),
    )
