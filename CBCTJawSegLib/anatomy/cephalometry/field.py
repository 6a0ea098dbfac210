"""A scan's field of view as a convex hull, which tells how far a point is from its edge."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull, QhullError

from ...geometry import Grid, apply

_FIELD_STEP_MM = 1.5
_CELL_MM = 4.0


@dataclass(frozen=True)
class Field:
    """The region that a scan has data for, which is its box without the padding around a cylinder
    or a ball.
    """

    faces: np.ndarray
    """A row for each face of the hull: its outward unit normal and its offset."""

    @classmethod
    def of_grid(cls, grid: Grid) -> "Field":
        return cls(
            ConvexHull(grid.crop(tuple(slice(0, max(n, 2)) for n in grid.shape)).corners_mm()).equations
        )

    @classmethod
    def of(cls, scan: sitk.Image) -> "Field":
        """Take the hull of the voxels that differ from the padding, which is the commonest corner value."""
        grid = Grid.of(scan)
        array = sitk.GetArrayViewFromImage(scan)
        values, counts = np.unique(array[np.ix_(*[[0, -1]] * 3)], return_counts=True)
        z, y = (
            np.linspace(0, n - 1, int(n * mm / _FIELD_STEP_MM) + 2).round().astype(int)
            for n, mm in zip(grid.shape[:2], grid.spacing_mm, strict=False)
        )
        rows = array[np.ix_(z, y)]
        measured = (rows != values[counts.argmax()]) & np.isfinite(rows)
        k, j = np.nonzero(measured.any(axis=2))
        ends = measured[k, j].argmax(axis=1), grid.shape[2] - 1 - measured[k, j, ::-1].argmax(axis=1)
        index = np.concatenate([np.column_stack([z[k], y[j], x]) for x in ends])
        try:
            return cls(np.unique(ConvexHull(apply(grid.index_to_mm, index)).equations.round(6), axis=0))
        except (QhullError, ValueError):
            return cls.of_grid(grid)

    def depth_mm(self, points_mm: ArrayLike) -> np.ndarray:
        """Return how far inside the field each point is. It is negative outside."""
        points = np.asarray(points_mm, np.float32)
        faces = self.faces.astype(np.float32)
        rows = points.reshape(-1, 3)
        parts = np.array_split(rows, 1 + len(rows) // 4096)
        depths = [-(part @ faces[:, :3].T + faces[:, 3]).max(axis=1) for part in parts]
        return np.concatenate(depths).reshape(points.shape[:-1])

    def holds(self, points_mm: np.ndarray, margin_mm: float) -> np.ndarray:
        """Return whether each point (n, 3) is that far inside. Only those near the edge are
        measured exactly.
        """
        if not len(points_mm):
            return np.zeros(0, bool)
        low = points_mm.min(axis=0)
        cells = ((points_mm - low) / _CELL_MM).astype(int)
        centres = low + (np.moveaxis(np.indices(cells.max(axis=0) + 1), 0, -1) + 0.5) * _CELL_MM
        depths = self.depth_mm(centres)[tuple(cells.T)]
        unsure = np.abs(depths - margin_mm) < _CELL_MM
        depths[unsure] = self.depth_mm(points_mm[unsure])
        return depths > margin_mm
