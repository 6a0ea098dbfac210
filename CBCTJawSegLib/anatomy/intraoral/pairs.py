"""The pairs of points with which a user guides a hard case. Slicer's own process checks them too."""

import numpy as np

from ...core.errors import InputError
from ...core.numerics.rotations import fit_rigid
from ...geometry import apply

PAIRS_MM = 3.0
"""The points of a pair may miss each other by this much."""


def pose_of_pairs(pairs: np.ndarray, jaw: str) -> np.ndarray:
    """Return the matrix from the CBCT to the mesh. Each of the pairs (n, 2, 3) has the mesh's point first."""
    if pairs.shape[1:] != (2, 3) or len(pairs) < 3 or not np.isfinite(pairs).all():
        raise InputError(f"The {jaw} mesh needs three pairs of points, each on the mesh and in the CBCT.")
    on_mesh_mm, in_scan_mm = pairs[:, 0], pairs[:, 1]
    if np.linalg.svd(in_scan_mm - in_scan_mm.mean(axis=0), compute_uv=False)[1] < 2:
        raise InputError(f"The points for the {jaw} mesh lie nearly on one line. Spread them over the teeth.")
    pose = fit_rigid(in_scan_mm, on_mesh_mm)
    missed_mm = np.linalg.norm(apply(pose, in_scan_mm) - on_mesh_mm, axis=1).max()
    if missed_mm > PAIRS_MM:
        raise InputError(
            f"The points on the {jaw} mesh miss those in the CBCT by {missed_mm:.0f} mm. "
            "Give the same places, in the same order."
        )
    return pose
