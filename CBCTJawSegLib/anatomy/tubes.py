"""Draws a canal as a tube, and measures a root's distance from it.

Slicer imports this, so it loads no numba.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from ..core.landmark_types import as_point
from ..core.result import Canal, Tooth
from ..core.structures import CANALS, EXTRAS
from ..geometry import Volume, apply, indices_of
from .tooth_points import CUT_OFF, edge_mm

STEP_MM = 0.2
TIE_MM = 1e-4
"""A voxel exactly on the surface is inside, whatever the rounding errors of its grid."""
SLICE_MM = 2.4
"""The centre line of a painted canal gets a point for each slice of this thickness."""
NEAR_MM = 10.0
"""A root that is further from the canal gets no distance."""


def centre_line(canal: Canal) -> tuple[np.ndarray, np.ndarray]:
    """Return points STEP_MM apart, and whether each is seen. Only a stretch between two seen points is."""
    points = np.array(canal.points_mm)
    lengths = np.cumsum([0, *np.linalg.norm(np.diff(points, axis=0), axis=1)])
    along = np.arange(0, lengths[-1] + STEP_MM, STEP_MM)
    line = np.stack([np.interp(along, lengths, axis) for axis in points.T], axis=1)
    return line, np.interp(along, lengths, np.array(canal.seen, float)) > 0.999


def nearest_canal(canals: Iterable[Canal], point_mm: ArrayLike) -> Canal:
    return min(canals, key=lambda canal: np.linalg.norm(centre_line(canal)[0] - point_mm, axis=1).min())


def draw_tube(canvas: Volume, canal: Canal) -> None:
    line, seen = centre_line(canal)
    values = np.where(seen, *CANALS[canal.side])
    tree = KDTree(line)
    for stretch in np.array_split(line, 1 + len(line) // 25):
        part = canvas.crop(canvas.grid.box_around(stretch, canal.radius_mm))
        voxels = indices_of(np.ones(part.array.shape, bool))
        away_mm, nearest = tree.query(
            apply(part.grid.index_to_mm, voxels), distance_upper_bound=canal.radius_mm + TIE_MM
        )
        inside = np.isfinite(away_mm)
        part.array[tuple(voxels[inside].T)] = values[nearest[inside]]


def canal_through(side: str, points_mm: np.ndarray, is_seen: np.ndarray, voxel_mm3: float) -> Canal | None:
    """Fit a centre line to the voxels of a painted canal, or return None if they are too few to have one.

    A canal never turns back on its chord, so slices across the chord each cut it once.
    """
    if len(points_mm) < 2:
        return None
    chord = np.linalg.eigh(np.cov(points_mm.T))[1][:, -1]
    along_mm = points_mm @ chord * np.sign(chord @ (0, -1, -1))
    _, slices = np.unique((along_mm - along_mm.min()) // SLICE_MM, return_inverse=True)
    counts = np.bincount(slices)
    if len(counts) < 2:
        return None
    line_mm = np.column_stack([np.bincount(slices, axis) / counts for axis in points_mm.T])
    length_mm = np.linalg.norm(np.diff(line_mm, axis=0), axis=1).sum() + SLICE_MM
    radius_mm = round(float(np.sqrt(len(points_mm) * voxel_mm3 / length_mm / np.pi)), 1)
    seen = tuple((np.bincount(slices, is_seen) > counts / 2).tolist())
    return Canal(side, tuple(as_point(point, 2) for point in line_mm), seen, max(radius_mm, 0.1))


def described_tooth(tooth: Tooth, points_mm: np.ndarray, canals: Iterable[Canal], voxel_mm: float) -> Tooth:
    """Give a tooth its centre, its tip and its distance from a nearby canal, from its voxels' centres."""
    tip_mm = tooth.axes and as_point(edge_mm(points_mm, np.array(tooth.axes)), 2)
    centre_mm = as_point(points_mm.mean(axis=0), 1)
    tooth = replace(
        tooth, centre_mm=centre_mm, tip_mm=tip_mm, canal_mm=None, canal_seen=None, canal_at_mm=None
    )
    if EXTRAS["teeth"][tooth.value].jaw == "upper" or tooth.root_doubt == CUT_OFF:
        return tooth
    for canal in canals:
        line, seen = centre_line(canal)
        # Beyond either end of its line, the canal may come closer.
        seen[[0, -1]] = False
        away_mm, nearest = KDTree(line).query(points_mm, distance_upper_bound=NEAR_MM + canal.radius_mm)
        if np.isfinite(away_mm.min()):
            closest = away_mm.argmin()
            gap_mm = max(float(away_mm[closest] - canal.radius_mm - voxel_mm / 2), 0.0)
            toward_canal = (line[nearest[closest]] - points_mm[closest]) / max(away_mm[closest], 1e-6)
            tooth = replace(
                tooth,
                canal_mm=round(gap_mm, 1),
                canal_seen=bool(seen[nearest[closest]]),
                canal_at_mm=as_point(points_mm[closest] + (gap_mm + voxel_mm) / 2 * toward_canal, 2),
            )
    return tooth
