"""Shaded views of surfaces, drawn with numpy alone: no display and no OpenGL."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...core.meshes.surfaces import Surfaces, unit
from ...core.structures import STRUCTURES

BACKDROP = (0.07, 0.08, 0.1)
_LIGHT = unit(np.array([[-0.35, -0.45, -1.0]], np.float32))[0]
_NOTHING = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Cloud:
    """Points on surfaces that lie no more than about ``step_mm`` apart, each with a normal and a label."""

    points_mm: np.ndarray
    normals: np.ndarray
    values: np.ndarray
    step_mm: float

    @classmethod
    def on(cls, surfaces: Surfaces, pixels: int) -> "Cloud":
        """Samples the surfaces densely enough to fill a picture that is ``pixels`` wide."""
        extent_mm = np.ptp(np.concatenate([s.vertices_mm[::16] for s in surfaces.values()]), axis=0).max()
        step_mm = max(float(extent_mm), 30.0) / pixels
        points = []
        normals = []
        values = []
        for value, surface in surfaces.items():
            some = surface.vertices_mm[surface.triangles[:: 1 + len(surface.triangles) // 5000]]
            edge_mm = np.percentile(np.linalg.norm(some - np.roll(some, 1, axis=1), axis=2), 90)
            splits = int(np.ceil(edge_mm / (1.9 * step_mm)))
            points.append(_fill(surface.vertices_mm, surface.triangles, splits))
            normals.append(_fill(surface.normals, surface.triangles, splits))
            values.append(np.full(len(points[-1]), value, np.uint8))
        return cls(np.concatenate(points), np.concatenate(normals), np.concatenate(values), step_mm)


def shade(
    cloud: Cloud,
    right: Sequence[float],
    down: Sequence[float],
    pixels: int,
    colour_at: Callable[[np.ndarray], np.ndarray] | None = None,
) -> np.ndarray:
    """A square 8-bit RGB picture whose axes run along the LPS unit vectors ``right`` and ``down``.

    ``colour_at`` gives colours (n, 3) for points (n, 3), in place of their structures' own.
    """
    camera = np.array([right, down, np.cross(right, down)], np.float32)
    facing = np.flatnonzero(cloud.normals @ camera[2] < 0.3)
    x, y, depth = camera @ cloud.points_mm.take(facing, axis=0).T
    pixel_mm = max(cloud.step_mm, 1.14 * float(max(np.ptp(x), np.ptp(y))) / pixels)
    column, row = (((v - (v.min() + v.max()) / 2) / pixel_mm + pixels / 2).astype(np.int64) for v in (x, y))

    # Depth in the high bits and the point's number in the low ones: the least key is the nearest point.
    nearest = np.full(pixels * pixels, _NOTHING)
    np.minimum.at(
        nearest, row * pixels + column, ((depth - depth.min()) * 100).astype(np.int64) << 32 | facing
    )
    keys = _close_gaps(nearest.reshape(pixels, pixels), round(300 * pixel_mm) << 32)
    hit = keys != _NOTHING
    seen = keys[hit] & 0xFFFFFFFF

    depth_mm = np.where(hit, keys >> 32, 0).astype(np.float32) / 100
    around = (
        ndimage.gaussian_filter(depth_mm, 4)[hit] / ndimage.gaussian_filter(hit.astype(np.float32), 4)[hit]
    )
    hollow = np.clip((depth_mm[hit] - around) / (25 * pixel_mm), 0, 0.55)
    far = 0.3 * depth_mm[hit] / max(float(depth_mm.max()), 1.0)
    lit = np.clip(unit(cloud.normals[seen]) @ (_LIGHT @ camera), 0, 1)
    table = [STRUCTURES[v].colour if v in STRUCTURES else BACKDROP for v in range(max(STRUCTURES) + 1)]
    colours = colour_at(cloud.points_mm[seen]) if colour_at else np.array(table)[cloud.values[seen]]
    colours = colours * (0.25 + 0.8 * lit[:, None]) + 0.15 * lit[:, None] ** 24
    picture = np.full((pixels, pixels, 3), BACKDROP, np.float32)
    picture[hit] = colours * ((1 - hollow) * (1 - far))[:, None]
    return (255 * picture.clip(0, 1)).astype(np.uint8)


def _fill(values: np.ndarray, triangles: np.ndarray, splits: int) -> np.ndarray:
    """Returns the vertices' values, plus values in between that cut each edge into ``splits`` parts."""
    # Each triangle fills its inside and two of its edges; nearly always a neighbour fills the third.
    mixes = [(i, j, splits - i - j) for i in range(splits) for j in range(splits - i + 1)]
    weights = np.array([mix for mix in mixes if max(mix) < splits], np.float32) / splits
    if not len(weights):
        return values
    return np.concatenate([values, (weights @ values[triangles]).reshape(-1, 3)])


def _close_gaps(keys: np.ndarray, behind: int) -> np.ndarray:
    """Fills each pixel that shows through a gap between nearer points with one of those points."""
    grown = np.minimum(keys, np.roll(keys, 1, axis=0))
    grown = np.minimum(grown, np.roll(grown, 1, axis=1))
    return np.where(keys - grown > behind, grown, keys)
