"""Refines a pose by iterated closest points, and says how well each crown then fits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from ...geometry import about, apply
from .clouds import Cloud
from .crowns import Crowns
from .types import ToothFit

ROUGH_REACHES_MM = (3.0, 3.0, 2.0, 2.0, 1.5, 1.0)
FINE_REACHES_MM = (1.5, 1.0, 1.0, 0.7, 0.7, 0.5, 0.5, 0.5, 0.5, 0.5)
"""In each round, a point counts less the further it is from the mesh, and beyond this not at all."""
TRIED = 24
"""So many distinct poses are refined roughly, and the best three of them finely."""
LEAST_FACING = 0.5
"""Two surfaces match only if the cosine between their normals is over this."""
UNCLEAR_WEIGHT = 0.05
MOST_SWELLING_MM = 0.25
"""The CBCT's blur makes the crowns look larger or smaller all round, by up to this much."""
COVERED_MM = 2.5
"""A tooth is in the mesh if most of its crown is this near to it."""
LEAST_CLEAR_MM2 = 15.0
"""With less clean surface than this, a tooth's fit cannot be judged."""
CLOSE_MM = 0.25


@dataclass(frozen=True, eq=False)
class Fit:
    """One pose of a mesh on the crowns.

    Attributes:
        to_mesh: The 4 x 4 matrix that takes points of the CBCT to the mesh's own space.
        gaps_mm: For each point of the crowns, its signed distance outside the mesh, less the swelling. It is
            infinite where the mesh does not reach.
    """

    crowns: Crowns
    to_mesh: np.ndarray
    gaps_mm: np.ndarray

    @cached_property
    def score(self) -> float:
        """About the share of the crowns that lies on the mesh."""
        return float(np.average(np.exp(-((self.gaps_mm / CLOSE_MM) ** 2)), weights=_weights(self.crowns)))

    @cached_property
    def teeth(self) -> dict[int, ToothFit]:
        """The teeth that the mesh covers, by FDI number."""
        crowns = self.crowns
        teeth = {}
        for number in np.unique(crowns.teeth).tolist():
            own = crowns.teeth == number
            is_near = np.abs(self.gaps_mm) < COVERED_MM
            if is_near[own].mean() > 0.7:
                gaps_mm = np.abs(self.gaps_mm[own & is_near & crowns.is_clear])
                is_judged = len(gaps_mm) * crowns.point_mm2 > LEAST_CLEAR_MM2
                teeth[number] = (
                    ToothFit(*np.percentile(gaps_mm, (50, 90)).tolist()) if is_judged else ToothFit()
                )
        return teeth


def best_fit(crowns: Crowns, mesh: Cloud, poses: Iterable[np.ndarray]) -> Fit:
    """Refine poses from the crowns to the mesh, the likeliest first, and return the best."""
    rough_mesh = mesh.thinned(0.8)
    some = crowns.cloud.thinned(2.0)
    weights = np.ones(len(some))

    def closeness(pose: np.ndarray) -> float:
        return float(_matched(some.moved(pose), rough_mesh, 0.7)[2].sum())

    rough = [
        _refined(some, weights, rough_mesh, pose, ROUGH_REACHES_MM) for pose in _distinct(poses, some, TRIED)
    ]
    many = slice(None, None, max(len(crowns.cloud) // 5000, 1))
    starts = _distinct(sorted(rough, key=closeness, reverse=True), some, 3)
    fine = [
        _refined(crowns.cloud[many], _weights(crowns)[many], mesh, pose, FINE_REACHES_MM) for pose in starts
    ]
    return max((fit_at(crowns, mesh, pose) for pose in fine), key=lambda fit: fit.score)


def fit_at(crowns: Crowns, mesh: Cloud, pose: np.ndarray) -> Fit:
    heights_mm, _, away_mm = mesh.heights_mm(apply(pose, crowns.cloud.points_mm), COVERED_MM)
    matching_mm = heights_mm[crowns.is_clear & (away_mm < 2 * MOST_SWELLING_MM)]
    heights_mm -= np.clip(
        np.median(matching_mm) if len(matching_mm) else 0, -MOST_SWELLING_MM, MOST_SWELLING_MM
    )
    # Beyond the mesh's rim, a point may lie in the plane of the nearest triangle and still be far from it.
    return Fit(crowns, pose, np.copysign(np.maximum(np.abs(heights_mm), away_mm - 0.4), heights_mm))


def _weights(crowns: Crowns) -> np.ndarray:
    return np.where(crowns.is_clear, 1, UNCLEAR_WEIGHT)


def _distinct(poses: Iterable[np.ndarray], crowns: Cloud, count: int) -> list[np.ndarray]:
    """Return the first poses that differ from each earlier one by over 2 mm."""
    points_mm = crowns.points_mm[::10]
    kept: list[np.ndarray] = []
    for pose in poses:
        if all(np.linalg.norm(apply(pose - other, points_mm), axis=1).mean() > 2 for other in kept):
            kept.append(pose)
        if len(kept) == count:
            break
    return kept


def _matched(
    crowns: Cloud, mesh: Cloud, reach_mm: float, swelling_mm: float = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each point's height over the mesh, the mesh's normal there, and Tukey's weight for it."""
    heights_mm, normals, away_mm = mesh.heights_mm(crowns.points_mm, reach_mm + 0.3)
    is_match = np.isfinite(away_mm) & ((normals * crowns.normals).sum(axis=1) > LEAST_FACING)
    return heights_mm, normals, is_match * (1 - ((heights_mm - swelling_mm) / reach_mm) ** 2).clip(0) ** 2


def _refined(
    crowns: Cloud, weights: np.ndarray, mesh: Cloud, pose: np.ndarray, reaches_mm: Sequence[float]
) -> np.ndarray:
    """Return the pose that makes the heights over the mesh least, allowing for an even swelling."""
    swelling_mm = 0.0
    for reach_mm in reaches_mm:
        moved = crowns.moved(pose)
        heights_mm, normals, matches = _matched(moved, mesh, reach_mm, swelling_mm)
        centre_mm = moved.points_mm.mean(axis=0)
        slopes = np.column_stack(
            [np.cross(moved.points_mm - centre_mm, normals), normals, -np.ones(len(moved))]
        )
        weighted = slopes.T * (weights * matches)
        # The damping keeps a pose that few points hold from running away.
        step = np.linalg.solve(
            weighted @ slopes + np.diag([9.0, 9, 9, 0.1, 0.1, 0.1, 5]), weighted @ (swelling_mm - heights_mm)
        )
        pose = about(centre_mm, Rotation.from_rotvec(step[:3]).as_matrix(), step[3:6]) @ pose
        swelling_mm = float(np.clip(swelling_mm + step[6], -MOST_SWELLING_MM, MOST_SWELLING_MM))
    return pose
