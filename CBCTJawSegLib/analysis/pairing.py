"""Checks that a result and a scan belong together."""

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.numerics.labels import label_array, mask_of
from ..core.result import Result
from ..core.sampling import sample
from ..core.structures import TEETH_OF
from ..geometry import Grid, Volume, apply

TRIAL_SHIFT_MM = 2.0
MAX_BRIGHTENING = 0.02
"""A scan's own labels cover darker voxels whichever way they are shifted by ``TRIAL_SHIFT_MM``.

Labels that become brighter by more than this share of the contrast are taken to be another scan's.
"""


def check_same_scan(result: Result, scan: sitk.Image, what: str = "The result") -> None:
    """Refuse labels that are on another grid, or not on the scan's bone. One scanner's scans share a grid."""
    grid = Grid.of(result.labels)
    array = label_array(result.labels)
    corners = grid.corners_mm()[:, None] - Grid.of(scan).corners_mm()
    if np.linalg.norm(corners, axis=2).min(axis=1).max() > grid.spacing_mm.max():
        raise InputError(f"{what} is not of that scan: their fields differ in place or size.")
    grey = Volume(sitk.GetArrayViewFromImage(scan), Grid.of(scan))
    strides = np.maximum(np.round(TRIAL_SHIFT_MM / grid.spacing_mm), 1).astype(int)
    coarse = array[:: strides[0], :: strides[1], :: strides[2]]
    shifts = TRIAL_SHIFT_MM * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    for bone in TEETH_OF:
        points = apply(grid.index_to_mm, np.argwhere(mask_of(coarse, bone)) * strides)
        if len(points) > 500:
            values = np.nan_to_num(sample(grey, points + shifts[:, None]))
            dark, bright = np.percentile(values, (5, 95))
            means = values.clip(dark, bright).mean(axis=1)
            if means.max() - means[0] > MAX_BRIGHTENING * (bright - dark):
                raise InputError(f"{what} is not of that scan: its labels do not lie on the scan's bone.")
