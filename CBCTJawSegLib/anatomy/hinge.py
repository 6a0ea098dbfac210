"""The axis about which the mouth opens. Slicer's own process uses this module, so it loads no numba."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry import about

_MIN_CONDYLE_DISTANCE_MM = 60.0
"""Even a small child's jaw is wider than this, so two points that are closer are not both condyles."""
_MIN_SIDEWAYS_RATIO = 3
"""The line between the condyles must run sideways to within about 20 degrees, which is this ratio."""


@dataclass(frozen=True)
class Hinge:
    """A point on the hinge axis, and the axis's unit direction, which points to the patient's right."""

    point_mm: np.ndarray
    axis: np.ndarray

    def opening(self, degrees: float) -> np.ndarray:
        """Return the 4 x 4 matrix that moves the mandible as the mouth opens by this angle."""
        return about(self.point_mm, Rotation.from_rotvec(-degrees * self.axis, degrees=True).as_matrix())


def find_hinge(mandible_mm: np.ndarray) -> Hinge:
    """Find the axis through both condyles, from points (n, 3) of the mandible.

    Each condyle is taken to be the point of its side that lies furthest up and back. If the scan cuts the
    condyles off, that is the top of the ramus. If the two points are not a plausible pair, the axis runs
    straight sideways through the one that is furthest up and back.
    """
    x = mandible_mm[:, 0]
    up_and_back = mandible_mm @ [0.0, 1.0, 1.0]
    on_right = x < (x.min() + x.max()) / 2
    right = mandible_mm[np.where(on_right, up_and_back, -np.inf).argmax()]
    left = mandible_mm[np.where(~on_right, up_and_back, -np.inf).argmax()]
    across = (right - left).astype(float)
    if -across[0] < max(_MIN_CONDYLE_DISTANCE_MM, _MIN_SIDEWAYS_RATIO * np.abs(across[1:]).max()):
        return Hinge(mandible_mm[up_and_back.argmax()].astype(float), np.array([-1.0, 0.0, 0.0]))
    return Hinge((right + left).astype(float) / 2, across / np.linalg.norm(across))
