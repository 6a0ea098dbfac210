"""Surfaces as points with normals, which makes all that follows independent of a mesh's triangles."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ...core.meshes.mesh import Mesh
from ...core.meshes.surfaces import triangle_normals, unit
from ...geometry import apply

POINT_MM2 = 0.04
"""Each point of a mesh's cloud stands for this much of its area."""
MOST_POINTS = 400_000
CUSP_MM = 3.5
"""A cusp or an incisal edge stands out from its surroundings within about this radius."""


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points (n, 3), and the unit normals there, which point out of the teeth."""

    points_mm: np.ndarray
    normals: np.ndarray

    @classmethod
    def on(cls, mesh: Mesh) -> "Cloud":
        """Spread points evenly over a mesh, whichever way round its triangles are wound."""
        rng = np.random.default_rng(0)
        normals = triangle_normals(mesh.vertices_mm, mesh.triangles)
        summed_mm2 = np.cumsum(np.sqrt(np.einsum("ij,ij->i", normals, normals)), dtype=float) / 2
        count = int(np.clip(summed_mm2[-1] / POINT_MM2, 100, MOST_POINTS))
        chosen = np.searchsorted(summed_mm2, (np.arange(count) + 0.5) * summed_mm2[-1] / count)
        weights = rng.dirichlet(np.ones(3), count)
        points_mm = np.einsum("ij,ijk->ik", weights, mesh.vertices_mm[mesh.triangles[chosen]])
        cloud = cls(points_mm, unit(normals[chosen].astype(float)))
        # Cusps stand out further than fissures sink in, so the cubed bulges sum to a positive number if the
        # normals point outward.
        is_outward = (cloud.thinned(1.0).bulges_mm() ** 3).sum() > 0
        return cloud if is_outward else cls(points_mm, -cloud.normals)

    def __len__(self) -> int:
        return len(self.points_mm)

    def __getitem__(self, which: np.ndarray | slice) -> "Cloud":
        return Cloud(self.points_mm[which], self.normals[which])

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points_mm, balanced_tree=False, compact_nodes=False)

    def moved(self, matrix: np.ndarray) -> "Cloud":
        """Apply a 4 x 4 matrix that rotates, shifts or mirrors."""
        return Cloud(apply(matrix, self.points_mm), self.normals @ matrix[:3, :3].T)

    def thinned(self, cell_mm: float) -> "Cloud":
        """Return the mean of the points in each cube of this size."""
        cells = np.floor((self.points_mm - self.points_mm.min(axis=0)) / cell_mm).astype(np.int64)
        keys = np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1)
        _, members, counts = np.unique(keys, return_inverse=True, return_counts=True)
        points_mm, normals = (
            np.column_stack([np.bincount(members, column) for column in values.T])
            for values in (self.points_mm, self.normals)
        )
        # A cube that the surface only grazes, or in which it faces both ways, has no clear normal.
        is_kept = np.linalg.norm(normals, axis=1) > np.maximum(np.median(counts), counts) / 4
        return Cloud(points_mm / counts[:, None], unit(normals))[is_kept]

    def bulges_mm(self) -> np.ndarray:
        """Return how far each point stands out from the mean of its surroundings, along its normal."""
        pairs = self.tree.sparse_distance_matrix(self.tree, CUSP_MM, output_type="ndarray")
        heights_mm = np.einsum(
            "ij,ij->i", self.points_mm[pairs["i"]] - self.points_mm[pairs["j"]], self.normals[pairs["i"]]
        )
        return np.bincount(pairs["i"], heights_mm) / np.bincount(pairs["i"])

    def heights_mm(self, points_mm: np.ndarray, reach_mm: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each point's signed height over this surface, the normal there, and its distance from it.

        Beyond ``reach_mm`` the distance is infinite, and the other two mean nothing.
        """
        away_mm, nearest = self.tree.query(points_mm, distance_upper_bound=reach_mm)
        nearest = np.minimum(nearest, len(self) - 1)
        normals = self.normals[nearest]
        return np.einsum("ij,ij->i", points_mm - self.points_mm[nearest], normals), normals, away_mm
