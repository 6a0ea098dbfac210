"""Rotations in the patient's axes."""

import numpy as np
from scipy.spatial.transform import Rotation

from ...geometry import about


def rotation(pitch_deg: float, roll_deg: float = 0.0, yaw_deg: float = 0.0) -> np.ndarray:
    """Returns the 3 x 3 rotation about the patient's left, posterior and superior axes, in that order.

    A positive pitch lowers the chin.
    """
    return Rotation.from_euler("xyz", [pitch_deg, roll_deg, yaw_deg], degrees=True).as_matrix()


def fit_rotation(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Returns the 3 x 3 rotation that best takes one set of points to another, each about its own mean.

    This is Kabsch's method. It never mirrors.
    """
    return nearest_rotation((target - target.mean(axis=0)).T @ (source - source.mean(axis=0)))


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """Returns the rotation that is nearest to a 3 x 3 matrix. It never mirrors."""
    left, _, right = np.linalg.svd(matrix)
    return left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right


def fit_rigid(source_mm: np.ndarray, target_mm: np.ndarray, *, scaled: bool = False) -> np.ndarray:
    """Returns the 4 x 4 rigid motion that best takes the points to their targets, or else the similarity."""
    source = source_mm - source_mm.mean(axis=0)
    target = target_mm - target_mm.mean(axis=0)
    linear = fit_rotation(source_mm, target_mm)
    if scaled:
        linear *= (target * (source @ linear.T)).sum() / (source**2).sum()
    return about(source_mm.mean(axis=0), linear, target_mm.mean(axis=0) - source_mm.mean(axis=0))


def rigid_part(matrix: np.ndarray) -> np.ndarray:
    """Returns the nearest 4 x 4 matrix that only rotates and shifts."""
    left, _, right = np.linalg.svd(matrix[:3, :3])
    rigid = matrix.copy()
    rigid[:3, :3] = left @ right
    return rigid
