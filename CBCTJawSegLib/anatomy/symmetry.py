"""Finds the plane in which a bone is most nearly its own mirror image."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares

from ..core.field_of_view import FieldOfView
from ..core.filters import blur, downsample
from ..core.landmark_types import Point, as_point
from ..core.numerics.rotations import rigid_part
from ..core.numerics.warp import Warp
from ..core.sampling import sample
from ..core.structures import MAXILLA
from ..geometry import Grid, Volume, apply, indices_of
from ..model.coordinates import UPPER_FACE_BOX_MM
from .cephalometry.planes import Plane

BLURS_MM = (3.0, 1.2)
POINTS = 4000
LEAST_PAIRED = 0.6
"""The scan must hold this share of the upper face on both sides."""
LEVER_MM = 50.0
"""The plane's tilts are fitted as shifts at this distance, so that all three unknowns are of one size."""


def midsagittal_plane(labels: Volume, field: FieldOfView, skull: Warp) -> tuple[Point, Point] | None:
    """Return a point and the leftward normal of the upper face's plane of symmetry.

    The jaws are left out, since it is their asymmetry that is measured from this plane. Returns None if the
    scan holds too little of the upper face.
    """
    in_model = Grid.spanning(*UPPER_FACE_BOX_MM, 6.0).points_mm()
    is_held = field.contains(apply(skull.matrix, in_model))
    if np.mean(is_held & is_held[:, :, ::-1]) < LEAST_PAIRED:
        return None
    part = labels.crop(labels.grid.box_around(apply(skull.matrix, in_model), 8))

    def holds(points_mm: np.ndarray) -> np.ndarray:
        model_mm = apply(np.linalg.inv(skull.matrix), points_mm)
        in_box = ((model_mm > UPPER_FACE_BOX_MM[0]) & (model_mm < UPPER_FACE_BOX_MM[1])).all(axis=1)
        return in_box & field.contains(points_mm + 4 * skull.matrix[:3, 2]) & field.contains(points_mm)

    centre_mm = apply(skull.matrix, np.mean(UPPER_FACE_BOX_MM, axis=0))
    start = Plane(centre_mm, rigid_part(skull.matrix)[:3, 0])
    plane = plane_of_symmetry(part.with_array(part.array == MAXILLA), start, holds)
    return None if plane is None else (as_point(plane.point_mm, 3), as_point(plane.normal, 6))


def plane_of_symmetry(mask: Volume, plane: Plane, holds: Callable[[np.ndarray], np.ndarray]) -> Plane | None:
    """Move a plane until the mask agrees best with its mirror image. Returns None if too little is paired.

    Args:
        holds: Says which points (n, 3) count. A point must count on both sides of the plane.
    """
    share = downsample(mask, BLURS_MM[-1])
    for blur_mm in BLURS_MM:
        smooth = blur(share, blur_mm)
        points_mm = apply(share.grid.index_to_mm, indices_of(smooth.array > 0.1))
        points_mm = np.random.default_rng(0).permutation(points_mm)[: 3 * POINTS]
        points_mm = points_mm[holds(points_mm) & holds(apply(plane.mirror(), points_mm))][:POINTS]
        if len(points_mm) < 100:
            return None
        plane = _refined(plane, smooth, points_mm)
    return plane


def _refined(plane: Plane, smooth: Volume, points_mm: np.ndarray) -> Plane:
    tilts = np.linalg.svd(plane.normal[None])[2][1:]
    here = sample(smooth, points_mm)

    def moved(steps_mm: np.ndarray) -> Plane:
        normal = plane.normal + steps_mm[1:] @ tilts / LEVER_MM
        return Plane(plane.point_mm + steps_mm[0] * plane.normal, normal / np.linalg.norm(normal))

    def differences(steps_mm: np.ndarray) -> np.ndarray:
        return sample(smooth, apply(moved(steps_mm).mirror(), points_mm), outside=0) - here

    def slopes(steps_mm: np.ndarray) -> np.ndarray:
        return (
            np.column_stack([differences(steps_mm + h) - differences(steps_mm - h) for h in np.eye(3) / 4])
            * 2
        )

    fit = least_squares(differences, np.zeros(3), slopes, loss="soft_l1", f_scale=0.1, xtol=1e-3, max_nfev=15)
    return moved(fit.x)
