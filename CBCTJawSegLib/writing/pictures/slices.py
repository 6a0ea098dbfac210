"""Slices through the scan, along the patient's axes, with the outlines of the labels."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from ...core.filters import dilate
from ...core.sampling import Resampler, sample
from ...core.structures import STRUCTURES
from ...geometry import Grid, Volume


class SliceCutter:
    """Cuts pictures from one scan and its labels, all with the same grey window."""

    def __init__(self, scan: sitk.Image, labels: sitk.Image, bone_mm: np.ndarray) -> None:
        """``bone_mm`` are LPS points on the bones' surfaces; the grey values around them set the window."""
        self._scan = scan
        self._labels = labels
        self._window = _window(scan, bone_mm)

    def cut(
        self,
        centre_mm: Sequence[float] | np.ndarray,
        right: Sequence[float],
        down: Sequence[float],
        width_mm: float,
        pixels: int,
    ) -> np.ndarray:
        """A square 8-bit RGB picture whose axes run along the LPS unit vectors ``right`` and ``down``."""
        pixel_mm = width_mm / pixels
        to_scan = np.eye(4)
        to_scan[:3, :3] = pixel_mm * np.array([np.cross(down, right), down, right]).T
        to_scan[:3, 3] = centre_mm - (width_mm - pixel_mm) / 2 * np.add(right, down)
        grid = Grid((1, pixels, pixels), to_scan)
        low, high = self._window
        grey = np.nan_to_num((_sample(self._scan, grid.points_mm()[0]) - low) / (high - low)).clip(0, 1)
        picture = np.repeat(np.float32(0.9) * grey[..., None], 3, axis=2)
        # The label with the greatest linear weight gives outlines without voxel steps.
        values = Resampler(grid).labels(Volume.view_of(self._labels)).array[0]
        for value, structure in STRUCTURES.items():
            inside = values == value
            vivid = np.square(structure.colour) / max(structure.colour) ** 2
            picture[inside] += 0.1 * (vivid - picture[inside])
            picture[inside & dilate(~inside[None], (0, 1, 1))[0]] = vivid
        return (255 * picture).astype(np.uint8)


def _window(scan: sitk.Image, bone_mm: np.ndarray) -> tuple[float, float]:
    near = _sample(scan, bone_mm + np.random.default_rng(0).normal(0, 2, bone_mm.shape))
    near = near[np.isfinite(near)]
    if near.size == 0 or np.ptp(near) == 0:
        return 0.0, 1.0
    darkest, soft, bright = np.percentile(near, (1, 25, 98))
    low = max(darkest, soft - 0.45 * (bright - soft))
    return (float(low), float(bright)) if bright > low else (float(near.min()), float(near.max()))


def _sample(scan: sitk.Image, points_mm: np.ndarray) -> np.ndarray:
    """Grey values, and NaN outside the scan."""
    return sample(Volume.view_of(scan), points_mm, outside=np.nan)
