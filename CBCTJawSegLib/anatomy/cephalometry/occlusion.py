"""Fits a plane to the tips of a row of teeth."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ...core.landmark_types import Landmarks
from ...core.result import Tooth
from ...core.structures import FDI
from ..tooth_points import LANDMARKS

WEIGHTS = {7: 0.25, 8: 0.0}
"""By the last digit of a tooth's number. The row curves up at the back, and wisdom teeth stand anywhere."""
LEAST_SPREAD_MM = 3.5
"""Tips that stray less than this from one line, as a standard deviation, give no plane."""
OUT_OF_LINE_MM = 2.0
"""A tip this far from the plane counts a third. It may be that of a tipped or overerupted tooth."""


def plane_of_row(jaw: str, teeth: Sequence[Tooth], placed: Landmarks) -> tuple[np.ndarray, np.ndarray] | None:
    """Return a point and the upward normal, or None if too few teeth are there.

    A landmark that the user has ``placed`` on a crown stands for its tooth.
    """
    row = [tooth for tooth in teeth if tooth.value in FDI[jaw] and tooth.tip_mm and tooth.axes]
    tips = {tooth.value: tooth.tip_mm for tooth in row}
    for label, (number, _) in LANDMARKS.items():
        if label in placed and number in FDI[jaw] and not label.endswith("R"):
            tips[number] = placed[label].position_mm
    usable = {number: tip for number, tip in tips.items() if tip and WEIGHTS.get(number % 10, 1)}
    if len(usable) < 3 or not row:
        return None
    points_mm = np.array(list(usable.values()))
    usual = np.array([WEIGHTS.get(number % 10, 1) for number in usable], float)
    weights = usual * _agreement_with_the_best_three(points_mm, usual)
    for _ in range(10):
        centre_mm = np.average(points_mm, axis=0, weights=weights)
        variances, axes = np.linalg.eigh(np.cov(points_mm.T, aweights=weights, ddof=0))
        weights = usual * _agreement((points_mm - centre_mm) @ axes[:, 0])
    if variances[1] < LEAST_SPREAD_MM**2:
        return None
    rootward = np.sum([tooth.axes[2] for tooth in row if tooth.axes], axis=0)
    return centre_mm, axes[:, 0] * np.sign(axes[:, 0] @ rootward) * (1 if jaw == "upper" else -1)


def _agreement(heights_mm: np.ndarray) -> np.ndarray:
    return np.exp(-np.square(heights_mm / OUT_OF_LINE_MM))


def _agreement_with_the_best_three(points_mm: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A fit to all tips would be pulled askew by one at the end of the row, so it starts from three."""
    first, second, third = points_mm[np.transpose(list(combinations(range(len(points_mm)), 3)))]
    normals = np.cross(second - first, third - first)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9
    heights_mm = normals @ points_mm.T - (normals * first).sum(axis=1, keepdims=True)
    agreements = _agreement(heights_mm)
    return agreements[(agreements @ weights * normals.any(axis=1)).argmax()]
