"""Slices through the scan, along the patient's axes, with the outlines of the labels."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ...core.structures import STRUCTURES
from ...geometry import Grid, apply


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
        offsets = (np.arange(pixels) - (pixels - 1) / 2) * width_mm / pixels
        points = centre_mm + offsets[None, :, None] * right + offsets[:, None, None] * down
        low, high = self._window
        grey = np.nan_to_num((_sample(self._scan, points) - low) / (high - low)).clip(0, 1)
        picture = np.repeat(0.9 * grey[..., None], 3, axis=2)
        values = _smooth_labels(self._labels, points)
        for value, structure in STRUCTURES.items():
            inside = values == value
            vivid = np.square(structure.colour) / max(structure.colour) ** 2
            picture[inside] += 0.1 * (vivid - picture[inside])
            picture[inside & ~ndimage.binary_erosion(inside, np.ones((3, 3)), border_value=1)] = vivid
        return (255 * picture).astype(np.uint8)


def _window(scan: sitk.Image, bone_mm: np.ndarray) -> tuple[float, float]:
    near = _sample(scan, bone_mm + np.random.default_rng(0).normal(0, 2, bone_mm.shape))
    near = near[np.isfinite(near)]
    if near.size == 0 or np.ptp(near) == 0:
        return 0.0, 1.0
    darkest, soft, bright = np.percentile(near, (1, 25, 98))
    low = max(darkest, soft - 0.45 * (bright - soft))
    return (float(low), float(bright)) if bright > low else (float(near.min()), float(near.max()))


def _indices(image: sitk.Image, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points' z, y, x indices, along the first axis, and which of the points lie in the image."""
    index = apply(Grid.of(image).mm_to_index, points_mm)
    inside = ((index >= -0.5) & (index <= np.array(image.GetSize()[::-1]) - 0.5)).all(axis=-1)
    return np.moveaxis(index, -1, 0), inside


def _sample(scan: sitk.Image, points_mm: np.ndarray) -> np.ndarray:
    """Grey values, and NaN outside the scan."""
    index, inside = _indices(scan, points_mm)
    grey = ndimage.map_coordinates(
        sitk.GetArrayViewFromImage(scan), index, np.float32, order=1, mode="nearest"
    )
    return np.where(inside, grey, np.nan)


def _smooth_labels(labels: sitk.Image, points_mm: np.ndarray) -> np.ndarray:
    """The label with the greatest linear weight at each point, which gives outlines without voxel steps."""
    index, inside = _indices(labels, points_mm)
    values = np.zeros(inside.shape, np.uint8)
    values[inside] = _heaviest(sitk.GetArrayViewFromImage(labels), index[:, inside])
    return values


def _heaviest(array: np.ndarray, index: np.ndarray) -> np.ndarray:
    base = np.floor(index).astype(int)
    z, y, x = (
        np.clip([start, start + 1], 0, size - 1) for start, size in zip(base, array.shape, strict=True)
    )
    around = array[z[:, None, None], y[:, None], x].reshape(8, -1)
    values = around[0]
    mixed = (around != around[0]).any(axis=0)
    wz, wy, wx = (np.array([1 - part, part], np.float32) for part in index[:, mixed] - base[:, mixed])
    weights = (wz[:, None, None] * wy[:, None] * wx).reshape(8, -1)
    around = around[:, mixed]
    fractions = np.array([(weights * (around == value)).sum(axis=0) for value in range(max(STRUCTURES) + 1)])
    fractions[0] *= 0.999  # A tie goes to bone, whatever the rounding.
    values[mixed] = fractions.argmax(axis=0)
    return values
