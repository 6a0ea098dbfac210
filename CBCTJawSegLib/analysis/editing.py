"""Corrects the teeth, the canals and the frame of a result, and finds its hinge, as the Slicer panel does.

Each function takes a result or its folder. None changes what it is given, and none writes a file.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..anatomy.courses import drawn_canal
from ..anatomy.hinge import Hinge, find_hinge
from ..case.corrections import Corrections
from ..case.folder import ResultLike, open_case
from ..core.errors import InputError
from ..core.numerics.labels import jaw_mask
from ..core.result import Canal, Result
from ..core.structures import CANALS, MANDIBLE
from ..geometry import apply, indices_of


def renumber_tooth(result: ResultLike, tooth: int, number: int, *, shift: bool = False) -> Result:
    """Give a tooth another number. If another tooth has that number, the two swap.

    With ``shift``, its neighbours are pushed along the row instead, as far as the next gap.
    """
    case = open_case(result)
    teeth = case.teeth().shifted(tooth, number) if shift else case.teeth().renumbered(tooth, number)
    return case.renumbered(teeth, [number]).result


def merge_teeth(result: ResultLike, tooth: int, number: int) -> Result:
    """Make a tooth part of the one that has ``number``."""
    case = open_case(result)
    return case.renumbered(case.teeth().merged(tooth, number)).result


def split_tooth(result: ResultLike, tooth: int, number: int) -> Result:
    """Cut a tooth in two at its narrowest, and give ``number`` to the part on that tooth's side."""
    case = open_case(result)
    return case.renumbered(case.teeth().split(tooth, number)).result


def redraw_canal(result: ResultLike, canal: Canal) -> Result:
    """Replace or add the canal on one side, and measure the teeth's distances from it again."""
    _check_canal(canal)
    return open_case(result).corrected(Corrections(canals={canal.side: canal})).result


def draw_canal(result: ResultLike, points_mm: ArrayLike) -> Result:
    """Replace or add a canal, from a few LPS points (n, 3) in it. They may come in any order."""
    case = open_case(result)
    canal = drawn_canal(case.result, points_mm)
    return case.corrected(Corrections(canals={canal.side: canal})).result


def nudge_frame(
    result: ResultLike, pitch_deg: float = 0.0, roll_deg: float = 0.0, yaw_deg: float = 0.0
) -> Result:
    """Turn the head in its frame. The angles count from the automatic frame, so zeros bring that back."""
    return open_case(result).corrected(Corrections(nudge=(pitch_deg, roll_deg, yaw_deg))).result


def jaw_hinge(result: ResultLike) -> Hinge:
    """Find the axis through the condyles, about which the mouth opens."""
    mandible = jaw_mask(open_case(result).result.labels, MANDIBLE)
    if mandible is None:
        raise InputError("The segmentation holds no mandible.")
    return find_hinge(apply(mandible.grid.index_to_mm, indices_of(mandible.array)))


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
