"""Finds a gonion by its definition: where the bisector of the two borders' tangents meets the mandible."""

from dataclasses import replace

import numpy as np

from ..core.field_of_view import FieldOfView
from ..core.landmark_types import Landmark, as_point, doubted
from ..core.numerics.rotations import rigid_part
from ..core.numerics.warp import Warp
from ..core.structures import MANDIBLE
from ..geometry import Volume, apply, indices_of

AROUND_MM = 42.0
SIDE_MM = 20.0
"""The bone within this distance to the left and right of the registered gonion is on its side of the jaw."""
BORDER_MM = np.arange(12.0, 34.0, 2.0)
"""A border's direction is taken from its outline at these distances from the gonion."""
LEAST_OUTLINE = 6
"""The scan must show the outline at this many of those distances."""
MOST_STEP_MM = 2.0
"""At a larger step between two of them the border has ended, as it does at a resection."""
DIRECTIONS = (np.array([0.17, 0.98]), np.array([-0.92, -0.39]))
"""In the model's (back, up): roughly up the ramus's rear border, and forward along the lower border."""
MOST_SHIFT_MM = 20.0
MOST_ROUNDS = 6
SETTLED_MM = 0.7
"""The borders are sought around the last gonion, again and again until that moves by less than this."""


def gonion_on_bone(mark: Landmark, labels: Volume, field: FieldOfView, warp: Warp) -> Landmark:
    """Return the gonion on the segmented bone, starting from the registered one. The user's stays."""
    if mark.position_mm is None or mark.status == "edited":
        return mark
    axes = rigid_part(warp.matrix)[:3, :3]
    part = labels.crop(labels.grid.box_around([mark.position_mm], AROUND_MM))
    points_mm = apply(part.grid.index_to_mm, indices_of(part.array == MANDIBLE))
    points_mm = points_mm[np.abs((points_mm - mark.position_mm) @ axes[:, 0]) < SIDE_MM]
    gonion_mm = np.array(mark.position_mm)
    for _ in range(MOST_ROUNDS):
        found_mm = _on_the_bisector(points_mm, gonion_mm, axes[:, 1:], field, labels.grid.spacing_mm.max())
        if found_mm is None or np.linalg.norm(found_mm - mark.position_mm) > MOST_SHIFT_MM:
            break
        if np.linalg.norm(found_mm - gonion_mm) < max(SETTLED_MM, labels.grid.spacing_mm.max()):
            return replace(mark, position_mm=as_point(found_mm, 3))
        gonion_mm = found_mm
    return doubted(mark, "the scan does not show both borders of the jaw's angle")


def _on_the_bisector(
    points_mm: np.ndarray, near_mm: np.ndarray, view: np.ndarray, field: FieldOfView, voxel_mm: float
) -> np.ndarray | None:
    """``view`` has the columns back and up, which span the lateral view."""
    flat = (points_mm - near_mm) @ view
    normals = []
    for direction, turn in zip(DIRECTIONS, (1, -1), strict=True):
        outward = turn * np.array([direction[1], -direction[0]])
        outline: list[np.ndarray] = []
        for along_mm in BORDER_MM:
            in_strip = np.flatnonzero(np.abs(flat @ direction - along_mm) < max(1, voxel_mm))
            if len(in_strip):
                outermost = in_strip[(flat[in_strip] @ outward).argmax()]
                if outline and abs((flat[outermost] - outline[-1]) @ outward) > MOST_STEP_MM + voxel_mm:
                    break
                if field.contains(points_mm[outermost] + 2.5 * view @ outward):
                    outline.append(flat[outermost])
        if len(outline) < LEAST_OUTLINE:
            return None
        slope = np.polyfit(np.array(outline) @ direction, np.array(outline) @ outward, 1)[0]
        normals.append((outward - slope * direction) / np.hypot(1, slope))
    at_the_angle = flat[np.linalg.norm(flat, axis=1) < BORDER_MM[-1]]
    corner = np.linalg.solve(normals, (at_the_angle @ np.transpose(normals)).max(axis=0))
    bisector = np.sum(normals, axis=0) / np.linalg.norm(np.sum(normals, axis=0))
    on_line = np.abs((flat - corner) @ (bisector[1], -bisector[0])) < max(1, voxel_mm)
    if not on_line.any():
        return None
    reach_mm = flat[on_line] @ bisector
    gonion_mm = points_mm[on_line][reach_mm > reach_mm.max() - voxel_mm].mean(axis=0)
    return gonion_mm if field.contains(gonion_mm + 2 * view @ bisector) else None
