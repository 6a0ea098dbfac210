"""A plain triangle mesh. Slicer's own process uses this, so it loads no numba."""

from dataclasses import dataclass

import numpy as np

from ...geometry import apply


@dataclass(frozen=True)
class Mesh:
    """Points (n, 3), and the three points of each triangle (m, 3). It may be open, or in several pieces."""

    vertices_mm: np.ndarray
    triangles: np.ndarray

    def moved(self, rigid: np.ndarray) -> "Mesh":
        """Applies a 4 x 4 matrix that rotates, shifts or mirrors. The result still faces outward."""
        triangles = self.triangles if np.linalg.det(rigid) > 0 else self.triangles[:, ::-1].copy()
        return Mesh(apply(rigid, self.vertices_mm), triangles)
