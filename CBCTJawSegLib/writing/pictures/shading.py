"""Shaded views of surfaces, drawn with numpy alone: no display and no OpenGL."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...core.meshes.surfaces import Surface, Surfaces, unit
from ...core.structures import STRUCTURES

BACKDROP = (0.07, 0.08, 0.1)
_LIGHT = unit(np.array([[-0.35, -0.45, -1.0]], np.float32))[0]
_NOTHING = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Cloud:
    """Points on surfaces that lie no more than about ``step_mm`` apart.

    Each has a normal, and the number of its colour in the ``palette`` (colours, 3).
    """

    points_mm: np.ndarray
    normals: np.ndarray
    colour_numbers: np.ndarray
    palette: np.ndarray
    step_mm: float

    @classmethod
    def on(cls, surfaces: Surfaces, pixels: int) -> "Cloud":
        """Samples the structures densely enough to fill a picture that is ``pixels`` wide."""
        step_mm = _step_mm(surfaces.values(), pixels)
        points = []
        normals = []
        numbers = []
        for number, surface in enumerate(surfaces.values()):
            mixes = _mixes(surface, step_mm)
            points.append(_fill(surface.vertices_mm, surface.triangles, mixes))
            normals.append(_fill(surface.normals, surface.triangles, mixes))
            numbers.append(np.full(len(points[-1]), number, np.uint8))
        palette = np.array([STRUCTURES[value].colour for value in surfaces])
        return cls(np.concatenate(points), np.concatenate(normals), np.concatenate(numbers), palette, step_mm)

    @classmethod
    def coloured(cls, surface: Surface, vertex_colours: np.ndarray, pixels: int) -> "Cloud":
        """Samples one surface. Each point takes the colour of its triangle's nearest corner."""
        step_mm = _step_mm([surface], pixels)
        mixes = _mixes(surface, step_mm)
        corners = surface.triangles[:, mixes.argmax(axis=1)].ravel()
        return cls(
            _fill(surface.vertices_mm, surface.triangles, mixes),
            _fill(surface.normals, surface.triangles, mixes),
            np.concatenate([np.arange(len(vertex_colours)), corners]),
            vertex_colours,
            step_mm,
        )


def shade(cloud: Cloud, right: Sequence[float], down: Sequence[float], pixels: int) -> np.ndarray:
    """A square 8-bit RGB picture whose axes run along the LPS unit vectors ``right`` and ``down``."""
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
    colours = cloud.palette[cloud.colour_numbers[seen]]
    colours = colours * (0.25 + 0.8 * lit[:, None]) + 0.15 * lit[:, None] ** 24
    picture = np.full((pixels, pixels, 3), BACKDROP, np.float32)
    picture[hit] = colours * ((1 - hollow) * (1 - far))[:, None]
    return (255 * picture.clip(0, 1)).astype(np.uint8)


def _step_mm(surfaces: Iterable[Surface], pixels: int) -> float:
    extent_mm = np.ptp(np.concatenate([surface.vertices_mm[::16] for surface in surfaces]), axis=0).max()
    return max(float(extent_mm), 30.0) / pixels


def _mixes(surface: Surface, step_mm: float) -> np.ndarray:
    """Returns the weights (n, 3) of a triangle's corners that give the points to be added between them."""
    some = surface.vertices_mm[surface.triangles[:: 1 + len(surface.triangles) // 5000]]
    edge_mm = np.percentile(np.linalg.norm(some - np.roll(some, 1, axis=1), axis=2), 90)
    splits = int(np.ceil(edge_mm / (1.9 * step_mm)))
    # Each triangle fills its inside and two of its edges; nearly always a neighbour fills the third.
    mixes = [(i, j, splits - i - j) for i in range(splits) for j in range(splits - i + 1)]
    return np.array([mix for mix in mixes if max(mix) < splits], np.float32).reshape(-1, 3) / splits


def _fill(values: np.ndarray, triangles: np.ndarray, mixes: np.ndarray) -> np.ndarray:
    """Returns the vertices' values, and after them each triangle's mixed ones."""
    if not len(mixes):
        return values
    return np.concatenate([values, (mixes @ values[triangles]).reshape(-1, 3)])


def _close_gaps(keys: np.ndarray, behind: int) -> np.ndarray:
    """Fills each pixel that shows through a gap between nearer points with one of those points."""
    grown = np.minimum(keys, np.roll(keys, 1, axis=0))
    grown = np.minimum(grown, np.roll(grown, 1, axis=1))
    return np.where(keys - grown > behind, grown, keys)
