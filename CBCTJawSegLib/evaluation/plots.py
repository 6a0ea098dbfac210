"""The plots of a validation, from the rows of its table of cases."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..core.structures import STRUCTURES, TEETH_OF, Structure
from ..core.system.backups import keeping_edits, remove_keeping_edits

METHODS_PLOT = "methods.png"
CASES_PLOT = "cases.png"
SEARCH_PLOT = "search.png"
_JAWS = [STRUCTURES[bone] for bone in TEETH_OF]
_MEASURES = {
    "dice": "Dice",
    "mean_surface_mm": "Mean surface distance, mm",
    "hausdorff95_mm": "95% Hausdorff distance, mm",
}

Rows = Sequence[dict[str, Any]]


def write_plots(rows: Rows, searched: Sequence[str], every_combination: bool, folder: Path) -> None:
    """Writes the plots. ``searched`` names the varied parameters, whose given values are in the first row."""
    given = {name: rows[0][name] for name in searched}
    scored = [row for row in rows if "dice" in row]
    unvaried = [row for row in scored if all(row[name] == value for name, value in given.items())]
    figures = {
        METHODS_PLOT: _methods(unvaried) if unvaried else None,
        CASES_PLOT: _cases(unvaried) if unvaried else None,
        SEARCH_PLOT: _search(scored, given, every_combination) if scored and searched else None,
    }
    for name, figure in figures.items():
        if figure is None:
            remove_keeping_edits(folder / name)
        else:
            with keeping_edits(folder / name) as partial:
                figure.savefig(partial, dpi=110)


def _methods(rows: Rows) -> Figure:
    jaws = _jaws_in(rows)
    methods = _distinct(rows, "method")
    figure, panels = _figure(len(jaws), len(_MEASURES), "Leave-one-out: each dot is one atlas")
    for jaw, line in zip(jaws, panels, strict=True):
        for (measure, title), panel in zip(_MEASURES.items(), line, strict=True):
            columns = [_values(rows, measure, structure=jaw.key, method=method) for method in methods]
            panel.boxplot(
                columns, tick_labels=methods, showfliers=False, widths=0.5, medianprops={"color": "k"}
            )
            for place, values in enumerate(columns, 1):
                spread = np.linspace(-0.15, 0.15, len(values))
                panel.plot(place + spread, values, "o", color=jaw.colour, markersize=5, markeredgecolor="0.3")
            panel.set(title=jaw.name, ylabel=title)
    return figure


def _cases(rows: Rows) -> Figure:
    jaws = _jaws_in(rows)
    methods = _distinct(rows, "method")
    height = 1.8 + 0.2 * len(_distinct(rows, "atlas"))
    figure, panels = _figure(1, len(jaws), "Each atlas, worst first", (5.5, height))
    for jaw, panel in zip(jaws, panels[0], strict=True):
        own = [row for row in rows if row["structure"] == jaw.key]
        names = sorted(_distinct(own, "atlas"), key=lambda name: np.mean(_values(own, "dice", atlas=name)))
        for method, marker in zip(methods, "os^D", strict=False):
            points = [(row["dice"], names.index(row["atlas"])) for row in own if row["method"] == method]
            panel.plot(*np.reshape(points, (-1, 2)).T, marker, label=method, alpha=0.8)
        panel.set_yticks(range(len(names)), names, fontsize=8)
        panel.set(title=jaw.name, xlabel="Dice", ylim=(len(names) - 0.5, -0.5))
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=len(methods))
    return figure


def _search(rows: Rows, given: dict[str, Any], every_combination: bool) -> Figure:
    jaws = _jaws_in(rows)
    others = "averaged over the other parameters" if every_combination else "the other parameters as given"
    figure, panels = _figure(len(jaws), len(given), f"Mean Dice, {others}")
    for jaw, line in zip(jaws, panels, strict=True):
        for name, panel in zip(given, line, strict=True):
            held = {} if every_combination else {other: v for other, v in given.items() if other != name}
            tried = sorted(_distinct(rows, name))
            for method in _distinct(rows, "method"):
                wanted = held | {"structure": jaw.key, "method": method}
                columns = [_values(rows, "dice", **wanted, **{name: value}) for value in tried]
                panel.plot(
                    [np.mean(values) if values else math.nan for values in columns], "o-", label=method
                )
            panel.set_xticks(range(len(tried)), [str(value) for value in tried])
            panel.set(title=jaw.name, xlabel=name, ylabel="Dice")
            panel.ticklabel_format(axis="y", useOffset=False)
            if panel is not line[0]:
                panel.sharey(line[0])
        line[0].autoscale(axis="y")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _figure(
    rows: int, columns: int, title: str, inches: tuple[float, float] = (3.8, 3.4)
) -> tuple[Figure, np.ndarray]:
    figure = Figure((max(inches[0] * columns, 5.5), inches[1] * rows + 0.4), layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(rows, columns, squeeze=False)
    panel: Axes
    for panel in panels.flat:
        panel.grid(color="0.9")
        panel.set_axisbelow(True)
    return figure, panels


def _jaws_in(rows: Rows) -> list[Structure]:
    return [jaw for jaw in _JAWS if jaw.key in _distinct(rows, "structure")]


def _distinct(rows: Rows, column: str) -> list[Any]:
    return list(dict.fromkeys(row[column] for row in rows))


def _values(rows: Rows, measure: str, **wanted: Any) -> list[float]:
    chosen = (row[measure] for row in rows if all(row[name] == value for name, value in wanted.items()))
    return list(filter(math.isfinite, chosen))
