"""Scans that are refused rather than segmented wrongly."""

import numpy as np
from scipy.spatial.transform import Rotation

from ..core.errors import AnatomyError, InputError
from ..core.numerics.rotations import rigid_part
from ..geometry import Grid

SMALLEST_FIELD_MM = 35.0
THINNEST_FIELD_MM = 25.0
WIDEST_FIELD_MM = 900.0
COARSEST_VOXEL_MM = 6.0
HELP = "If it does show jaws, place at least three landmarks by hand."
UNTRUSTED = "so its left and right cannot be trusted. State its true orientation (--orientation)."
MOST_TURN_DEG = 68.0
"""Between the steepest tilt that a patient holds, and the quarter turn that a wrong header gives."""


class HeaderError(AnatomyError):
    """The head contradicts the scan's header. Landmarks cannot mend that: the result might be mirrored."""


def turn_deg(model_to_scan: np.ndarray) -> float:
    """Return the angle by which a pose turns the head away from upright."""
    return float(np.degrees(Rotation.from_matrix(rigid_part(model_to_scan)[:3, :3]).magnitude()))


def check_upright(model_to_scan: np.ndarray) -> None:
    """Refuse a pose that the user's landmarks have turned over."""
    if turn_deg(model_to_scan) > MOST_TURN_DEG:
        raise HeaderError(f"By the landmarks, the head is stored turned over, {UNTRUSTED}")


def check_scale(grid: Grid) -> None:
    """Refuse a voxel size that no scan of a head can have."""
    extent = np.array(grid.shape) * grid.spacing_mm
    if (
        np.median(extent) > WIDEST_FIELD_MM
        or grid.spacing_mm.max() > COARSEST_VOXEL_MM
        or extent.max() < THINNEST_FIELD_MM
    ):
        raise InputError(
            f"Impossible scale: voxels of {_in_words(grid.spacing_mm)} mm make a field of "
            f"{_in_words(extent)} mm. Check the voxel size (--spacing)."
        )


def check_field_size(grid: Grid) -> None:
    """Refuse a field that is too small to find the jaws in without the user's landmarks."""
    extent = np.array(grid.shape) * grid.spacing_mm
    if np.median(extent) < SMALLEST_FIELD_MM or extent.min() < THINNEST_FIELD_MM:
        raise AnatomyError(
            f"The field of {_in_words(extent)} mm is too small to find the jaws in: it must be "
            f"{SMALLEST_FIELD_MM:.0f} mm across "
            f"and {THINNEST_FIELD_MM:.0f} mm high. "
            "Check the voxel size, or place at least three landmarks by hand."
        )


def _in_words(sides_mm: np.ndarray) -> str:
    return " x ".join(f"{mm:.3g}" for mm in sides_mm[::-1])
