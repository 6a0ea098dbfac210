"""Finds where the slices of a preview should pass: through the jaw joints and the teeth."""

from dataclasses import dataclass

import numpy as np

from ...core.landmark_types import Landmarks
from ...core.meshes.surfaces import Surfaces
from ...core.structures import STRUCTURES

JAWS_MM = 170.0
"""The greatest width of a slice. Without a limit, a whole skull or shoulders would make the jaws small."""


@dataclass(frozen=True)
class Sites:
    """Where to cut, in LPS millimetres. A joint is the upper rear end of the mandible within the scan."""

    centre: np.ndarray
    width_mm: float
    midline_x: float
    molars_y: float
    upper_teeth_z: float
    lower_teeth_z: float
    right_joint: np.ndarray
    left_joint: np.ndarray


def find_sites(surfaces: Surfaces, landmarks: Landmarks) -> Sites:
    """Places the slices by the landmarks, or by the surfaces where a landmark has no position."""
    lower = [s.vertices_mm for value, s in surfaces.items() if STRUCTURES[value].jaw == "lower"]
    every = [s.vertices_mm for s in surfaces.values()]
    jaw = np.concatenate(lower or every)
    low, high = _bounds([jaw])
    all_low, all_high = _bounds(every)
    width_mm = min(float((all_high - all_low).max()) + 16, max(JAWS_MM, float((high - low).max()) + 30))
    slack = np.maximum(all_high - all_low - width_mm + 16, 0) / 2
    middle = (all_low + all_high) / 2
    centre = np.clip((low + high) / 2 + (0, 0, 20), middle - slack, middle + slack)

    def given(axis: int, labels: str, otherwise: float) -> float:
        points = [landmarks[label].position_mm for label in labels.split() if label in landmarks]
        values = [point[axis] for point in points if point is not None]
        return float(np.mean(values)) if values else float(otherwise)

    front = jaw[jaw[:, 1] <= low[1] + 0.35 * (high[1] - low[1]), 2]
    bite_z = float(np.percentile(front, 99 if lower else 1))
    middle_x = (low[0] + high[0]) / 2
    return Sites(
        centre,
        width_mm,
        midline_x=given(0, "N PNS Me", middle_x),
        molars_y=given(1, "UR6MB UL6MB LR6MB LL6MB", low[1] + min(30, (high[1] - low[1]) / 2)),
        upper_teeth_z=given(2, "UR6MB UL6MB", bite_z) + 7,
        lower_teeth_z=given(2, "LR6MB LL6MB", bite_z) - 7,
        right_joint=_rear_top(jaw[jaw[:, 0] <= middle_x]),
        left_joint=_rear_top(jaw[jaw[:, 0] >= middle_x]),
    )


def _bounds(clouds: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    ends = np.array([[(axis.min(), axis.max()) for axis in points.T] for points in clouds], float)
    return ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)


def _rear_top(points_mm: np.ndarray) -> np.ndarray:
    reach = points_mm[:, 1] + points_mm[:, 2]
    return points_mm[reach > reach.max() - 10].mean(axis=0, dtype=float)
