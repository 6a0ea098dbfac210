"""The parts of the jaws that the verdict speaks of, in a surgeon's words."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from ...core.field_of_view import FieldOfView
from ...core.numerics.warp import Warp

_LEFT_MM = {
    "condyle": ("lower", ((49, 55, 39), (48, 52, 28))),
    "ramus": ("lower", ((44, 44, -8), (42, 38, 12), (42, 25, 30))),
    "body": ("lower", ((20, 0, -28), (30, 20, -20))),
    "maxilla": ("upper", ((10, -12, 24), (26, 8, 22), (34, 0, 38))),
}
REGIONS = {
    **{
        f"{side} {name}": (jaw, [(sign * x, y, z) for x, y, z in points])
        for name, (jaw, points) in _LEFT_MM.items()
        for side, sign in (("Right", -1), ("Left", 1))
    },
    "Chin": ("lower", [(0, -15, -22), (0, -15, -34)]),
    "Upper teeth": ("upper", [(x, y, 5) for x, y in ((-26, 16), (-19, -6), (0, -18), (19, -6), (26, 16))]),
    "Lower teeth": ("lower", [(x, y, -5) for x, y in ((-25, 15), (-18, -7), (0, -19), (18, -7), (25, 15))]),
}
"""Each region's jaw, and model-labelled points of the head model that span it."""
REST = "Rest of the skull"
REACH_MM = 22.0
"""A place that is further from all of the upper jaw's points is in the REST."""


def regions_at(points_mm: ArrayLike, warps: Mapping[str, Warp]) -> np.ndarray:
    """The region of each point (n, 3) of the scan, among those of the jaws that have a warp."""
    spans = [(name, warps[jaw].to_scan(points)) for name, (jaw, points) in REGIONS.items() if jaw in warps]
    names = np.array([name for name, span in spans for _ in span] + [REST])
    tree = KDTree(np.concatenate([span for _, span in spans]))
    return names[tree.query(points_mm, distance_upper_bound=REACH_MM if "upper" in warps else np.inf)[1]]


def region_at(point_mm: ArrayLike, warps: Mapping[str, Warp]) -> str:
    return str(regions_at(np.reshape(point_mm, (1, 3)), warps)[0])


def share_in_scan(name: str, warps: Mapping[str, Warp], field: FieldOfView) -> float:
    jaw, points = REGIONS[name]
    return float(np.mean(field.is_measured(warps[jaw].to_scan(points))))
