"""Draws a canal as a tube, and measures a root's distance from it.

Slicer imports this, so it loads no numba.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ..core.result import Canal, Tooth
from ..core.structures import CANALS, EXTRAS
from ..geometry import Volume, apply

STEP_MM = 0.2
NEAR_MM = 10.0
"""A root that is further from the canal gets no distance."""


def centre_line(canal: Canal) -> tuple[np.ndarray, np.ndarray]:
    """Return points STEP_MM apart, and whether each is seen. Only a stretch between two seen points is."""
    points = np.array(canal.points_mm)
    lengths = np.cumsum([0, *np.linalg.norm(np.diff(points, axis=0), axis=1)])
    along = np.arange(0, lengths[-1] + STEP_MM, STEP_MM)
    line = np.stack([np.interp(along, lengths, axis) for axis in points.T], axis=1)
    return line, np.interp(along, lengths, np.array(canal.seen, float)) > 0.999


def draw_tube(canvas: Volume, canal: Canal) -> None:
    line, seen = centre_line(canal)
    values = np.where(seen, *CANALS[canal.side])
    tree = KDTree(line)
    for stretch in np.array_split(line, 1 + len(line) // 25):
        part = canvas.crop(canvas.grid.box_around(stretch, canal.radius_mm))
        voxels = np.argwhere(np.ones(part.array.shape, bool))
        away_mm, nearest = tree.query(
            apply(part.grid.index_to_mm, voxels), distance_upper_bound=canal.radius_mm
        )
        inside = np.isfinite(away_mm)
        part.array[tuple(voxels[inside].T)] = values[nearest[inside]]


def described_tooth(
    value: int, points_mm: np.ndarray, guess: bool, canals: Iterable[Canal], voxel_mm: float
) -> Tooth:
    """Describe a tooth from the centres of its voxels.

    A lower tooth gets its distance from a nearby canal.
    """
    x, y, z = points_mm.mean(axis=0).astype(float).round(1).tolist()
    tooth = Tooth(value, (x, y, z), guess)
    for canal in canals if EXTRAS["teeth"][value].jaw == "lower" else ():
        line, seen = centre_line(canal)
        away_mm, nearest = KDTree(line).query(points_mm, distance_upper_bound=NEAR_MM + canal.radius_mm)
        if np.isfinite(away_mm.min()):
            gap_mm = round(max(float(away_mm.min() - canal.radius_mm - voxel_mm / 2), 0.0), 1)
            tooth = replace(tooth, canal_mm=gap_mm, canal_seen=bool(seen[nearest[away_mm.argmin()]]))
    return tooth
