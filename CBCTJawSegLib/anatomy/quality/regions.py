"""Names the anatomical region of the verdict that a point lies in."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from ...core.field_of_view import FieldOfView
from ...core.numerics.warp import Warp
from ...model.coordinates import JUDGED_SKULL_BOXES_MM, NOSE_BOX_MM, VERDICT_REGIONS_MM

REST = "Rest of the skull"
REACH_MM = 22.0
"""A point that is further than this from all the regions' points belongs to the REST."""


def is_judged_skull(in_model_mm: np.ndarray) -> np.ndarray:
    """Return whether points (..., 3) of the model lie in the part of the skull that a surgeon works with."""
    *judged, nose = (
        ((in_model_mm > low) & (in_model_mm < high)).all(axis=-1)
        for low, high in (*JUDGED_SKULL_BOXES_MM, NOSE_BOX_MM)
    )
    return np.any(judged, axis=0) & ~nose


def regions_at(points_mm: ArrayLike, warps: Mapping[str, Warp], *, of_bone: bool = False) -> np.ndarray:
    """Return the region of each scan point (n, 3). Only the jaws in ``warps`` are considered.

    For points ``of_bone``, the rows of teeth are left out.
    """
    spans = [
        (name, warps[jaw].to_scan(points))
        for name, (jaw, points) in VERDICT_REGIONS_MM.items()
        if jaw in warps and not (of_bone and name.endswith("teeth"))
    ]
    names = np.array([name for name, span in spans for _ in span] + [REST])
    tree = KDTree(np.concatenate([span for _, span in spans]))
    return names[tree.query(points_mm, distance_upper_bound=REACH_MM if "upper" in warps else np.inf)[1]]


def region_at(point_mm: ArrayLike, warps: Mapping[str, Warp], *, of_bone: bool = False) -> str:
    return str(regions_at(np.reshape(point_mm, (1, 3)), warps, of_bone=of_bone)[0])


def share_in_scan(name: str, warps: Mapping[str, Warp], field: FieldOfView) -> float:
    """Return the share of a region's points that the scan has measured. A condyle needs its head."""
    jaw, points = VERDICT_REGIONS_MM[name]
    is_measured = field.is_measured(warps[jaw].to_scan(points))
    return 0.0 if name.endswith("condyle") and not is_measured[0] else float(is_measured.mean())
