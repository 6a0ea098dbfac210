"""The points on a tooth, from its voxels and its axes. Slicer's own process uses this, so it loads no numba.

A tooth's ``axes`` are rows: along the arch toward the patient's left, outward, and from crown to root.
"""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from ..core.landmark_types import Landmark, Landmarks, doubted
from ..core.numerics.labels import structure_boxes
from ..core.result import Tooth
from ..geometry import Volume, apply, indices_of

CROWN_MM = 7.0
TIP_MM = 0.8
"""A tooth's tip is the middle of what lies within this distance of its end."""
APEX_MM = 2.5
"""The same for the root, whose very end is too faint to say in which direction it points."""
GUESSED = "the tooth's number is a guess"
CUT_OFF = "the scan cuts the root off"
ROUGH = "the root is only roughly outlined, and may be longer"
"""Roots come out short on thick slices, in blurred scans, and without the tooth network."""
SHARP_VOXEL_MM = 1.0
"""If a side of a voxel is longer, even the tooth network misses much of a root's last 2 mm."""

Finder = Callable[[np.ndarray, np.ndarray], np.ndarray]


def edge_mm(points_mm: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return an incisor's edge, or another tooth's highest cusp."""
    return _tip(points_mm, -axes[2])


def apex_mm(points_mm: np.ndarray, axes: np.ndarray) -> np.ndarray:
    return _tip(points_mm, axes[2], APEX_MM)


def right_cusp_mm(points_mm: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return the tip of the mesiobuccal cusp of a molar on the patient's right."""
    depth_mm = points_mm @ axes[2]
    crown_mm = points_mm[depth_mm < depth_mm.min() + CROWN_MM]
    offsets = crown_mm - crown_mm.mean(axis=0)
    quarter = crown_mm[(offsets @ axes[0] >= 0) & (offsets @ axes[1] >= 0)]
    return _tip(quarter if len(quarter) else crown_mm, 0.25 * (axes[0] + axes[1]) - axes[2])


def left_cusp_mm(points_mm: np.ndarray, axes: np.ndarray) -> np.ndarray:
    return right_cusp_mm(points_mm, axes * np.array([[-1], [1], [1]]))


def _tip(points_mm: np.ndarray, direction: np.ndarray, within_mm: float = TIP_MM) -> np.ndarray:
    direction = direction / np.linalg.norm(direction)
    reach = points_mm @ direction
    middle = points_mm[reach > reach.max() - within_mm].mean(axis=0)
    return middle + (reach.max() - middle @ direction) * direction


LANDMARKS: dict[str, tuple[int, Finder]] = {
    "UR1O": (11, edge_mm),
    "UR1R": (11, apex_mm),
    "LR1O": (41, edge_mm),
    "LR1R": (41, apex_mm),
    "UR6MB": (16, right_cusp_mm),
    "UL6MB": (26, left_cusp_mm),
    "LL6MB": (36, left_cusp_mm),
    "LR6MB": (46, right_cusp_mm),
}
"""The tooth of each landmark that lies on one, and how the landmark is found on it."""


def with_doubts_of(tooth: Tooth, mark: Landmark, find: Finder) -> Landmark:
    """Return a landmark, which ``find`` has placed on a tooth, as no surer than that part of the tooth."""
    root_doubt = tooth.root_doubt if find is apex_mm else ""
    if root_doubt == CUT_OFF:
        return Landmark(None, "absent", 0.0, "outside the field")
    if tooth.guess:
        return doubted(mark, GUESSED)
    return doubted(mark, ROUGH) if root_doubt == ROUGH else mark


def moved_tooth_landmarks(labels: Volume, teeth: Sequence[Tooth], changed: Collection[int]) -> Landmarks:
    """Find again the landmarks of the ``changed`` teeth, in the corrected map of teeth."""
    wanted = {label: pair for label, pair in LANDMARKS.items() if pair[0] in changed}
    if not wanted:
        return {}
    boxes = structure_boxes(labels.array, changed)
    by_value = {tooth.value: tooth for tooth in teeth}
    marks = {}
    for label, (number, find) in wanted.items():
        tooth = by_value.get(number)
        if tooth is None or tooth.axes is None:
            why = "tooth missing" if tooth is None else "its tooth was corrected, so segment the scan again"
            marks[label] = Landmark(None, "absent", 0.0, why)
            continue
        part = labels.crop(boxes[number])
        points_mm = apply(part.grid.index_to_mm, indices_of(part.array == number))
        x, y, z = find(points_mm, np.array(tooth.axes)).round(3).tolist()
        marks[label] = with_doubts_of(tooth, Landmark((x, y, z), "automatic"), find)
    return marks
