"""Leave-one-out validation of an atlas library; see docs/evaluation.md."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..atlases.entry import Entry
from ..atlases.library import Library
from ..cohort.output import claimed_output
from ..cohort.tables import write_table
from ..core.errors import InputError
from ..core.parameters import Parameters
from ..core.progress import CancelCheck, Progress, ProgressCallback
from ..core.structures import STRUCTURES, TEETH_OF
from ..core.system.backups import keeping_edits, remove_keeping_edits
from ..core.system.code import code_digest
from ..core.system.jobs import run_jobs
from ..core.system.process import Failure
from .evaluate import MEASURES, TEETH_ROW
from .leave_one_out import Fold, Run, run_fold
from .metrics import DEFAULT_TOLERANCE_MM, check_tolerance, scored_values
from .variants import variant_name, variants, varied_names

CASES = "cases.csv"
SUMMARY = "summary.csv"
BEST = "best-parameters.json"
_AVERAGED = tuple(name for name in MEASURES if not name.endswith("_mm3"))
_ORDER = (*(STRUCTURES[value].key for value in scored_values()), TEETH_ROW)
_NOTICEABLE = 0.002
"""A smaller change of the mean Dice is none."""

Row = dict[str, Any]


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
        methods: Those to set side by side. By default, only that of ``parameters``.
        grid: Values to try for any parameters, such as :data:`.variants.PAPER_GRID`.
        every_combination: Try the whole grid, instead of changing one parameter at a time.
        cases: Leave out only the first so many atlases. All the others still serve.
        overwrite: Replace the tables of a validation with other settings. Its runs are reused where they fit.
    """
    from .plots import write_plots

    check_tolerance(tolerance_mm)
    compared = variants(parameters or Parameters(), methods, grid or {}, every_combination=every_combination)
    source = Library(library)
    target = Path(output).expanduser().absolute()
    entries = source.entries()
    if len({entry.scan_digest for entry in entries}) < 2:
        raise InputError("Leave-one-out needs a library of at least 2 different scans.")
    settings: list[Any] = [
        code_digest(),
        [entry.identity for entry in entries],
        [p.to_dict() for p in compared],
    ]
    settings += [len(entries[:cases]), with_builtin, tolerance_mm]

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
            [head | row for i, fold in enumerate(folds) for row in _case_rows(fold.left_out, runs[i][n])]
            for n, head in enumerate(heads)
        ]
        rows = [row for group in groups for row in group]
        summary = [head | row for head, group in zip(heads, groups, strict=True) for row in _summary(group)]
        columns = ("atlas", *heads[0], "structure", *MEASURES, "verdict", "seconds", "error")
        write_table(target / CASES, columns, rows)
        statistics = (f"{name}_{kind}" for name in _AVERAGED for kind in ("mean", "sd"))
        write_table(target / SUMMARY, (*heads[0], "structure", "cases", "failed", *statistics), summary)
        write_plots(rows, varied[1:], every_combination, target)

        merits = [_merit(group) for group in groups]
        winner = int(np.argmax(merits))
        best = compared[winner] if merits[winner] > 0 else None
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
        _advice([runs[i][0] for i in sorted(runs)]),
    )


def _advice(runs: list[Run]) -> list[str]:
    lines = []
    for key in _ORDER:
        pairs = [
            (run["without"][key], run["scores"][key]["dice"]) for run in runs if key in run.get("without", ())
        ]
        if pairs:
            before, after = np.transpose(pairs)
            gain = float((after - before).mean())
            effect = (
                "helps"
                if gain > _NOTICEABLE
                else "does harm"
                if gain < -_NOTICEABLE
                else "makes no difference"
            )
            lines.append(
                f"For the {key.replace('_', ' ')}, your library {effect}: "
                f"Dice {before.mean():.3f} without it and "
                f"{after.mean():.3f} with it, better in {(after > before).sum()} of {len(pairs)} cases."
            )
    return lines


def _case_rows(entry: Entry, run: Run) -> list[Row]:
    if "error" in run:
        jaws = [STRUCTURES[jaw].key for jaw in TEETH_OF if jaw in entry.structures]
        return [{"atlas": entry.name, "structure": key, "error": run["error"]} for key in jaws]
    common = {"atlas": entry.name, "verdict": run["verdict"], "seconds": round(run["seconds"], 1)}
    return [common | {"structure": key} | scores for key, scores in run["scores"].items()]


def _summary(rows: list[Row]) -> list[Row]:
    summary = []
    for key in _ORDER:
        own = [row for row in rows if row["structure"] == key]
        failed = sum("error" in row for row in own)
        line: Row = {"structure": key, "cases": len(own) - failed, "failed": failed}
        for name in _AVERAGED:
            values = np.array([row[name] for row in own if name in row])
            if values.size:
                line[f"{name}_mean"] = float(values.mean())
            if values.size > 1 and np.isfinite(values).all():
                line[f"{name}_sd"] = float(values.std(ddof=1))
        summary += [line] if own else []
    return summary


def _merit(rows: list[Row]) -> float:
    """The mean Dice over the jaws. A failed run counts as 0, or failing on hard cases would pay."""
    return float(np.mean([row.get("dice", 0.0) for row in rows if row["structure"] in _ORDER[:2]]))
