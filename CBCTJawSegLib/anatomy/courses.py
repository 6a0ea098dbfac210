"""Corrects a canal's course by hand. Slicer imports this, so it loads no numba."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from ..core.errors import InputError
from ..core.landmark_types import as_point
from ..core.numerics.labels import mask_of
from ..core.result import Canal, Result
from ..core.structures import MANDIBLE
from ..geometry import Volume, apply
from .cephalometry.placement import Placement
from .tubes import SLICE_MM

REACH_MM = 9.0
"""A dragged point takes along the points that lie within this distance along the canal."""
USUAL_RADIUS_MM = 1.4
"""A drawn canal has this radius, unless a traced canal of the same scan gives one."""
_SAME_POINT_MM = 0.5


def dragged_course(points_mm: np.ndarray, index: int, to_mm: ArrayLike) -> np.ndarray:
    """Move one of the points (n, 3). Its neighbours follow, and the further away they are, the less."""
    lengths_mm = _lengths_mm(points_mm)
    away = np.minimum(np.abs(lengths_mm - lengths_mm[index]) / REACH_MM, 1)
    return points_mm + np.outer((1 + np.cos(np.pi * away)) / 2, to_mm - points_mm[index])


def drawn_canal(result: Result, points_mm: ArrayLike) -> Canal:
    """Return a smooth canal through a few points that were placed in it, in any order.

    Its side is the one that the points lie on. All of it counts as seen.
    """
    points = np.array(points_mm, float).reshape(-1, 3)
    if len(points) < 2 or not np.isfinite(points).all() or np.ptp(points, axis=0).max() < 2 * SLICE_MM:
        raise InputError("A canal needs at least two points, 5 mm or more apart.")
    labels = Volume.view_of(result.labels)
    if not labels.grid.contains(points).all():
        raise InputError("A point of the canal lies outside the scan.")
    index = np.rint(apply(labels.grid.mm_to_index, points)).astype(int).clip(0, np.add(labels.grid.shape, -1))
    if mask_of(labels.array[tuple(index.T)], MANDIBLE).mean() <= 0.5:
        raise InputError("The points of a canal must lie in the mandible.")
    left_mm, back_mm, up_mm = Placement.of(result, MANDIBLE).to_model(points).T
    if left_mm.min() < 0 < left_mm.max():
        raise InputError("The points lie on both sides of the mandible. Draw one canal at a time.")
    # From the ramus to the chin, a canal runs forward and down.
    points = points[np.argsort(-2 * back_mm - up_mm)]
    points = points[np.diff(_lengths_mm(points), prepend=-np.inf) > _SAME_POINT_MM]
    lengths_mm = _lengths_mm(points)
    along_mm = np.linspace(0, lengths_mm[-1], round(lengths_mm[-1] / SLICE_MM) + 1)
    course = tuple(as_point(one, 2) for one in CubicSpline(lengths_mm, points, bc_type="natural")(along_mm))
    side = "Left" if left_mm.mean() > 0 else "Right"
    radii_mm = {canal.side: canal.radius_mm for canal in result.anatomy.canals}
    radius_mm = radii_mm.get(side) or max(radii_mm.values(), default=USUAL_RADIUS_MM)
    return Canal(side, course, (True,) * len(course), radius_mm)


def _lengths_mm(points_mm: np.ndarray) -> np.ndarray:
    return np.cumsum([0, *np.linalg.norm(np.diff(points_mm, axis=0), axis=1)])
