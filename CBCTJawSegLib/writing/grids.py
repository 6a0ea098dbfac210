"""Where the voxels of a label image lie."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..structures import STRUCTURES

Box = tuple[slice, ...]


@dataclass(frozen=True)
class ImageGrid:
    """The size and placement of an image, as plain numbers in x, y, z order and LPS millimetres."""

    size: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    origin_mm: tuple[float, ...]
    direction: tuple[float, ...]

    @classmethod
    def of(cls, image: sitk.Image) -> "ImageGrid":
        return cls(image.GetSize(), image.GetSpacing(), image.GetOrigin(), image.GetDirection())

    @property
    def steps_mm(self) -> np.ndarray:
        """3 x 3: row n is the way from one voxel to the next along image axis n."""
        return (np.reshape(self.direction, (3, 3)) * self.spacing_mm).T

    def index_to_lps(self, index: np.ndarray) -> np.ndarray:
        return index @ self.steps_mm + self.origin_mm

    def lps_to_index(self, points_mm: np.ndarray) -> np.ndarray:
        return (points_mm - self.origin_mm) @ np.linalg.inv(self.steps_mm)

    def place(self, image: sitk.Image) -> sitk.Image:
        """Puts ``image`` on this grid, and returns it."""
        image.SetSpacing(self.spacing_mm)
        image.SetOrigin(self.origin_mm)
        image.SetDirection(self.direction)
        return image


def label_array(labels: sitk.Image) -> np.ndarray:
    """A z, y, x view of the labels, valid while the image lives. Refuses values that are not ours."""
    array = sitk.GetArrayViewFromImage(labels)
    is_ours = labels.GetDimension() == array.ndim == 3 and array.dtype.kind in "iu"
    if not (is_ours and array.min() >= 0 and array.max() <= max(STRUCTURES)):
        raise InputError(f"The labels must be a 3D image of whole numbers from 0 to {max(STRUCTURES)}.")
    return array


def structure_boxes(array: np.ndarray) -> dict[int, Box]:
    """The z, y, x bounding box of each structure that is present, by its value."""
    # One bit for each label value, so that a single pass over the slices finds every box.
    columns = np.zeros(array.shape[1:], np.uint8)
    slices = np.zeros(len(array), np.uint8)
    for z, plane in enumerate(array):
        bits = np.left_shift(np.uint8(1), plane.astype(np.uint8, copy=False))
        columns |= bits
        slices[z] = np.bitwise_or.reduce(bits, axis=None)
    profiles = slices, np.bitwise_or.reduce(columns, axis=1), np.bitwise_or.reduce(columns, axis=0)
    boxes = {}
    for value in STRUCTURES:
        found = [np.flatnonzero(profile & (1 << value)) for profile in profiles]
        if found[0].size:
            boxes[value] = tuple(slice(int(axis[0]), int(axis[-1]) + 1) for axis in found)
    return boxes
