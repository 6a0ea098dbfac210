"""Signed distances from points to a closed surface."""

import numpy as np
from scipy.spatial import KDTree

from .surfaces import Surface


def signed_distances_mm(
    points_mm: np.ndarray, surface: Surface, inside: np.ndarray, *, voxel_mm: float, tolerance: float = 0.0
) -> np.ndarray:
    """Returns each point's distance from the surface, which is negative inside it.

    The distance is that to the nearest vertex. Within a voxel of the surface, the line to that vertex runs
    mostly along the surface. There only its component along the normal counts, which also gives the sign.

    Args:
        inside: For each point, whether it lies in the mask that the surface was built from.
        voxel_mm: The longest side of that mask's voxels.
        tolerance: Accept a vertex that is further than the nearest one by this share. With 0.05, distant
            points are measured several times as fast.
    """
    vertices = surface.vertices_mm
    distances, nearest = KDTree(vertices, balanced_tree=False).query(points_mm, eps=tolerance)
    along_normal = ((points_mm - vertices[nearest]) * surface.normals[nearest]).sum(axis=1)
    return np.where(distances < voxel_mm, along_normal, np.where(inside, -distances, distances))
