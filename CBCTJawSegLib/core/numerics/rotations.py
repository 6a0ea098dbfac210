"""Rotations in the patient's axes."""

import numpy as np
from scipy.spatial.transform import Rotation


def rotation(pitch_deg: float, roll_deg: float = 0.0, yaw_deg: float = 0.0) -> np.ndarray:
    """Turns about the patient's left, back and top axes. A positive pitch lowers the chin."""
    return Rotation.from_euler("xyz", [pitch_deg, roll_deg, yaw_deg], degrees=True).as_matrix()


def rigid_part(matrix: np.ndarray) -> np.ndarray:
    """The nearest 4 x 4 matrix that only turns and shifts."""
    left, _, right = np.linalg.svd(matrix[:3, :3])
    rigid = matrix.copy()
    rigid[:3, :3] = left @ right
    return rigid
