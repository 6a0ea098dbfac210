"""Turns the runs of a validation into table rows, means, and advice on whether the library helps."""

from typing import Any

import numpy as np

from ..atlases.entry import Entry
from ..core.structures import STRUCTURES, TEETH_OF
from .evaluate import MEASURES, TEETH_ROW
from .leave_one_out import Run
from .metrics import scored_values

AVERAGED_MEASURES = tuple(name for name in MEASURES if not name.endswith("_mm3"))
_ORDER = (*(STRUCTURES[value].key for value in scored_values()), TEETH_ROW)
_NOTICEABLE = 0.002
"""A smaller change of the mean Dice is reported as making no difference."""

Row = dict[str, Any]


def library_advice(runs: list[Run]) -> list[str]:
    """Returns a sentence for each structure on whether the library improves its Dice."""
    lines = []
    for key in _ORDER:
        pairs = [
            (run["without"][key], run["scores"][key]["dice"]) for run in runs if key in run.get("without", ())
        ]
        if pairs:
            before, after = np.transpose(pairs)
            gain = float((after - before).mean())
            if gain > _NOTICEABLE:
                effect = "helps"
            elif gain < -_NOTICEABLE:
                effect = "does harm"
            else:
                effect = "makes no difference"
            lines.append(
                f"For the {key.replace('_', ' ')}, your library {effect}: "
                f"Dice {before.mean():.3f} without it and "
                f"{after.mean():.3f} with it, better in {(after > before).sum()} of {len(pairs)} cases."
            )
    return lines


def case_rows(entry: Entry, run: Run) -> list[Row]:
    """Returns a row for each structure of one run. A failed run gets a row with its error for each jaw."""
    if "error" in run:
        jaws = [STRUCTURES[jaw].key for jaw in TEETH_OF if jaw in entry.structures]
        return [{"atlas": entry.name, "structure": key, "error": run["error"]} for key in jaws]
    common = {"atlas": entry.name, "verdict": run["verdict"], "seconds": round(run["seconds"], 1)}
    return [common | {"structure": key} | scores for key, scores in run["scores"].items()]


def summary_rows(rows: list[Row]) -> list[Row]:
    """Returns a row for each structure, with the mean and standard deviation of each measure."""
    summary = []
    for key in _ORDER:
        own = [row for row in rows if row["structure"] == key]
        failed = sum("error" in row for row in own)
        line: Row = {"structure": key, "cases": len(own) - failed, "failed": failed}
        for name in AVERAGED_MEASURES:
            values = np.array([row[name] for row in own if name in row])
            if values.size:
                line[f"{name}_mean"] = float(values.mean())
            if values.size > 1 and np.isfinite(values).all():
                line[f"{name}_sd"] = float(values.std(ddof=1))
        if own:
            summary.append(line)
    return summary


def mean_jaw_dice(rows: list[Row]) -> float:
    """Returns the mean Dice of the jaws. A failed run counts as 0, so that failing cannot raise the mean."""
    return float(np.mean([row.get("dice", 0.0) for row in rows if row["structure"] in _ORDER[:2]]))
