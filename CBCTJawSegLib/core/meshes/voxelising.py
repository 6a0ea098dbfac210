"""Turns a closed surface into a mask of the voxels inside it."""

import numpy as np

from ...geometry import Grid, Volume, apply
from ..numerics.runs import expand_counts
from .mesh import Mesh

_OFF_CENTRE = np.array([0.0, np.e, np.pi]) * 1e-4
"""The rays pass beside the voxel centres, so that none meets an edge of the mesh exactly."""
_TRIANGLES_AT_ONCE = 1 << 17


def voxelised(surface: Mesh, grid: Grid) -> Volume:
    """Returns a mask of the voxel centres inside the surface. The surface may reach beyond the grid.

    A ray runs along each column and counts where it enters and leaves. VTK's stencil filter does the same,
    but visits every triangle for every slice.
    """
    points = apply(grid.mm_to_index, surface.vertices_mm.astype(float)) + _OFF_CENTRE
    next_columns = np.ceil(points[:, 1:]).clip(0, grid.shape[1:]).astype(np.int32)
    steps = np.zeros((grid.shape[0] + 1, *grid.shape[1:]), np.int8)
    for start in range(0, len(surface.triangles), _TRIANGLES_AT_ONCE):
        triangles = surface.triangles[start : start + _TRIANGLES_AT_ONCE]
        a, b, c = next_columns[triangles.T]
        first = np.minimum(np.minimum(a, b), c)
        sizes = np.maximum(np.maximum(a, b), c) - first
        triangle, rank = expand_counts(sizes[:, 0] * sizes[:, 1])
        corners = points[triangles[triangle]]
        column = first[triangle] + np.column_stack(np.divmod(rank, sizes[triangle, 1]))
        y, x = np.moveaxis(corners[..., 1:] - column[:, None], 2, 0)
        weights = np.roll(y * np.roll(x, -1, axis=1) - x * np.roll(y, -1, axis=1), -1, axis=1)
        hit = (weights > 0).all(axis=1) | (weights < 0).all(axis=1)
        weights = weights[hit]
        areas = weights.sum(axis=1)
        depth = np.ceil((weights * corners[hit, :, 0]).sum(axis=1) / areas).clip(0, grid.shape[0])
        np.add.at(steps, (depth.astype(int), *column[hit].T), np.sign(areas).astype(np.int8))
    for plane in range(1, len(steps)):
        steps[plane] += steps[plane - 1]
    return Volume(steps[:-1] != 0, grid)
