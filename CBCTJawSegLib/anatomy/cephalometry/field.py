"""A scan's field of view as a convex hull, which tells how far a point is from its edge."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial import ConvexHull, QhullError

from ...core.result import Result
from ...geometry import Grid, Volume, apply, indices_of

if TYPE_CHECKING:
    from ...core.field_of_view import FieldOfView

STATE_KEY = "field_faces"
_CELL_MM = 4.0


@dataclass(frozen=True)
class Field:
    """The region that a scan has data for: its box, without the padding around a cylinder or a ball."""

    faces: np.ndarray
    """A row for each face of the hull: its outward unit normal and its offset."""

    @classmethod
    def of_grid(cls, grid: Grid) -> "Field":
        return cls(
            ConvexHull(grid.crop(tuple(slice(0, max(n, 2)) for n in grid.shape)).corners_mm()).equations
        )

    @classmethod
    def of_result(cls, result: Result, scan: sitk.Image | None = None) -> "Field":
        """Return the field that the run has found. Before format 3, a result did not store it."""
        if STATE_KEY in result.state:
            return cls(result.state[STATE_KEY])
        if scan is None:
            return cls.of_grid(Grid.of(result.labels))
        from ...core.intensity import find_field_of_view  # It loads numba, which Slicer's own process lacks.

        return cls.around(find_field_of_view(Volume.view_of(scan).upright()))

    @classmethod
    def around(cls, field: "FieldOfView") -> "Field":
        rim = indices_of(field.measured & ~ndimage.binary_erosion(field.measured))
        try:
            return cls(np.unique(ConvexHull(apply(field.grid.index_to_mm, rim)).equations.round(6), axis=0))
        except (QhullError, ValueError):
            return cls.of_grid(field.grid)

    def moved(self, matrix: np.ndarray) -> "Field":
        """Return the same field in another space, given the 4 x 4 matrix to it."""
        faces = self.faces @ np.linalg.inv(matrix)
        return Field(faces / np.linalg.norm(faces[:, :3], axis=1, keepdims=True))

    def depth_mm(self, points_mm: ArrayLike) -> np.ndarray:
        """Return how far inside the field each point is. It is negative outside."""
        points = np.asarray(points_mm, np.float32)
        faces = self.faces.astype(np.float32)
        rows = points.reshape(-1, 3)
        parts = np.array_split(rows, 1 + len(rows) // 4096)
        depths = [-(part @ faces[:, :3].T + faces[:, 3]).max(axis=1) for part in parts]
        return np.concatenate(depths).reshape(points.shape[:-1])

    def holds(self, points_mm: np.ndarray, margin_mm: float) -> np.ndarray:
        """Return whether each point (n, 3) is that far inside. Only those near the edge are measured."""
        if not len(points_mm):
            return np.zeros(0, bool)
        low = points_mm.min(axis=0)
        cells = ((points_mm - low) / _CELL_MM).astype(int)
        centres = low + (np.moveaxis(np.indices(cells.max(axis=0) + 1), 0, -1) + 0.5) * _CELL_MM
        depths = self.depth_mm(centres)[tuple(cells.T)]
        unsure = np.abs(depths - margin_mm) < _CELL_MM
        depths[unsure] = self.depth_mm(points_mm[unsure])
        return depths > margin_mm
