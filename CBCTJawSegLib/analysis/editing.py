"""Corrects the teeth and the canals of a result, and finds its hinge, as the Slicer panel does.

Each function takes a result or its folder. None changes what it is given, and none writes a file.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..anatomy.editing import NumberedTeeth, canal_labels
from ..anatomy.hinge import Hinge, find_hinge
from ..core.errors import InputError
from ..core.numerics.labels import jaw_mask
from ..core.result import Canal, Result
from ..core.structures import CANALS, MANDIBLE
from ..geometry import Grid, Volume, apply
from ..reading.edited import ResultLike, as_edited


def renumber_tooth(result: ResultLike, tooth: int, number: int) -> Result:
    """Give a tooth another number. If another tooth has that number, the two swap."""
    result = as_edited(result)
    return _with_teeth(result, _teeth_of(result).renumbered(tooth, number))


def merge_teeth(result: ResultLike, tooth: int, number: int) -> Result:
    """Make a tooth part of the one that has ``number``."""
    result = as_edited(result)
    return _with_teeth(result, _teeth_of(result).merged(tooth, number))


def split_tooth(result: ResultLike, tooth: int, number: int) -> Result:
    """Cut a tooth in two at its narrowest, and give ``number`` to the part on that tooth's side."""
    result = as_edited(result)
    return _with_teeth(result, _teeth_of(result).split(tooth, number))


def redraw_canal(result: ResultLike, canal: Canal) -> Result:
    """Replace or add the canal on one side, and measure the teeth's distances from it again."""
    _check_canal(canal)
    result = as_edited(result)
    by_side = {one.side: one for one in (*result.anatomy.canals, canal)}
    canals = tuple(by_side[side] for side in CANALS if side in by_side)
    labels = canal_labels(canals, Grid.of(result.labels)).to_image()
    # A note that this canal could not be seen, and is not drawn, is no longer true.
    notes = tuple(n for n in result.anatomy.notes if f"{canal.side.lower()} mandibular canal" not in n)
    anatomy = replace(result.anatomy, canals=canals, notes=notes)
    result = replace(result, extras=result.extras | {"canals": labels}, anatomy=anatomy)
    return _with_teeth(result, _teeth_of(result)) if "teeth" in result.extras else result


def jaw_hinge(result: ResultLike) -> Hinge:
    """Find the axis through the condyles, about which the mouth opens."""
    mandible = jaw_mask(as_edited(result).labels, MANDIBLE)
    if mandible is None:
        raise InputError("The segmentation holds no mandible.")
    return find_hinge(apply(mandible.grid.index_to_mm, np.argwhere(mandible.array)))


def _check_canal(canal: Canal) -> None:
    if canal.side not in CANALS:
        raise InputError(f"A canal's side must be {' or '.join(map(repr, CANALS))}, not {canal.side!r}.")
    points: Sequence[Sequence[float]] = canal.points_mm
    if len(points) < 2 or any(len(point) != 3 for point in points) or not np.isfinite(points).all():
        raise InputError("A canal needs at least two points, each with three finite coordinates.")
    if len(canal.seen) != len(points):
        raise InputError("A canal must say for each of its points whether it is seen.")
    if not 0 < canal.radius_mm < np.inf:
        raise InputError("A canal's radius must be a positive number of millimetres.")


def _teeth_of(result: Result) -> NumberedTeeth:
    if "teeth" not in result.extras:
        raise InputError('The result has no numbered teeth. Segment the scan with structures="teeth".')
    guesses = frozenset(tooth.value for tooth in result.anatomy.teeth if tooth.guess)
    return NumberedTeeth(Volume.of(result.extras["teeth"]), guesses)


def _with_teeth(result: Result, teeth: NumberedTeeth) -> Result:
    anatomy = replace(result.anatomy, teeth=teeth.described(result.anatomy.canals))
    return replace(result, extras=result.extras | {"teeth": teeth.labels.to_image()}, anatomy=anatomy)
