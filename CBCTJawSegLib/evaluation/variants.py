"""The sets of parameters that a validation compares."""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..core.errors import InputError
from ..core.parameters import Parameters

PAPER_GRID: dict[str, Sequence[Any]] = {
    "lambda1": (0.01, 0.1, 0.2, 0.5),
    "lambda2": (0.0, 0.01, 0.05, 0.1),
    "patch_mm": (2.0, 2.8, 3.6, 4.4, 5.2),
    "search_mm": (1.2, 2.0, 2.8, 3.6),
}
"""What the paper searched. Its patches of 5 to 13 and windows of 3 to 9 were in voxels of 0.4 mm."""


def variants(
    base: Parameters, methods: Sequence[str], grid: Mapping[str, Sequence[Any]], *, every_combination: bool
) -> list[Parameters]:
    """For each method, ``base`` and the grid's changes to it: one parameter at a time, or in combination."""
    if every_combination:
        changes = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    else:
        changes = [{name: value} for name, values in grid.items() for value in values]
    made = [
        Parameters.from_dict(base.to_dict() | {"method": method} | change)
        for method in methods or [base.method]
        for change in [{}, *changes]
    ]
    return list(dict.fromkeys(made))


def varied_names(compared: Sequence[Parameters]) -> list[str]:
    """The parameters that are not the same in all, with the method first in any case."""
    first = compared[0].to_dict()
    return [n for n in first if n == "method" or any(getattr(other, n) != first[n] for other in compared)]


def variant_name(variant: Parameters, compared: Sequence[Parameters]) -> str:
    """Such as "full lambda1=0.2": its method, and how else it differs from the first."""
    first = compared[0].to_dict() | {"method": variant.method}
    changes = (
        f"{name}={json.dumps(value)}" for name, value in variant.to_dict().items() if value != first[name]
    )
    return " ".join([variant.method, *changes])


def parse_grid(texts: Iterable[str]) -> dict[str, Sequence[Any]]:
    """From texts such as "max_atlases=5,15,30" and "teeth_alignment=true,false"."""
    grid: dict[str, Sequence[Any]] = {}
    for text in texts:
        name, _, listed = (part.strip() for part in text.lower().partition("="))
        if not listed:
            raise InputError(f"--vary {text!r} has no values. Write it as in --vary lambda1=0.01,0.1")
        grid[name] = [*grid.get(name, ()), *map(_value, listed.replace(",", " ").split())]
    return grid


def _value(text: str) -> Any:
    """A word that is no number or truth value stays a word, for Parameters to take or refuse."""
    if text in ("true", "false"):
        return text == "true"
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
