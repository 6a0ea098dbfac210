"""Rotations in the patient's axes."""

import numpy as np
from scipy.spatial.transform import Rotation


def rotation(pitch_deg: float, roll_deg: float = 0.0, yaw_deg: float = 0.0) -> np.ndarray:
    """Turns about the patient's left, back and top axes. A positive pitch lowers the chin."""
    return Rotation.from_euler("xyz", [pitch_deg, roll_deg, yaw_deg], degrees=True).as_matrix()


def fit_rotation(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Returns the 3 x 3 rotation that best takes one set of points to another, each about its own mean.

    This is Kabsch's method. It never mirrors.
    """
    left, _, right = np.linalg.svd((target - target.mean(axis=0)).T @ (source - source.mean(axis=0)))
    return left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right


def rigid_part(matrix: np.ndarray) -> np.ndarray:
    """The nearest 4 x 4 matrix that only turns and shifts."""
    left, _, right = np.linalg.svd(matrix[:3, :3])
    rigid = matrix.copy()
    rigid[:3, :3] = left @ right
    return rigid
