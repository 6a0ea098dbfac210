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
"""The values that the paper searched. Its patches of 5 to 13 and windows of 3 to 9 were in 0.4 mm voxels."""


def variants(
    base: Parameters, methods: Sequence[str], grid: Mapping[str, Sequence[Any]], *, every_combination: bool
) -> list[Parameters]:
    """Returns ``base`` and the grid's changes to it, for each method.

    The parameters are changed one at a time, or in every combination.
    """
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
    """Returns the names of the parameters that differ between the sets. "method" always comes first."""
    first = compared[0].to_dict()
    return [n for n in first if n == "method" or any(getattr(other, n) != first[n] for other in compared)]


def variant_name(variant: Parameters, compared: Sequence[Parameters]) -> str:
    """Names a set by its method and by how else it differs from the first, as in "full lambda1=0.2"."""
    first = compared[0].to_dict() | {"method": variant.method}
    changes = (
        f"{name}={json.dumps(value)}" for name, value in variant.to_dict().items() if value != first[name]
    )
    return " ".join([variant.method, *changes])


def parse_grid(texts: Iterable[str]) -> dict[str, Sequence[Any]]:
    """Reads the values to try from texts such as "max_atlases=5,15,30" and "teeth_alignment=true,false"."""
    grid: dict[str, Sequence[Any]] = {}
    for text in texts:
        name, _, listed = (part.strip() for part in text.lower().partition("="))
        if not listed:
            raise InputError(f"--vary {text!r} has no values. Write it as in --vary lambda1=0.01,0.1")
        grid[name] = [*grid.get(name, ()), *map(_value, listed.replace(",", " ").split())]
    return grid


def _value(text: str) -> Any:
    """Parses a number or a truth value. Any other word is returned as it is, for Parameters to check."""
    if text in ("true", "false"):
        return text == "true"
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
