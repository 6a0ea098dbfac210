"""Arrays that become images without being copied. A copy of a large scan or label map takes gigabytes."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from numpy.typing import DTypeLike

from ..geometry import Grid, Volume
from .system.memory import release_zeros


class _Memory:
    """Lets numpy write to an image's voxels, and keeps the image alive. SimpleITK's views do neither."""

    def __init__(self, image: sitk.Image) -> None:
        self.image = image
        view = sitk.GetArrayViewFromImage(image)
        self.__array_interface__ = view.__array_interface__ | {"data": (view.ctypes.data, False)}


def blank_voxels(shape: Sequence[int], dtype: DTypeLike) -> np.ndarray:
    """Return zeros that :func:`image_of` need not copy, if they are a 3D volume (z, y, x) or (z, y, x, 1)."""
    dtype = np.dtype(dtype)
    if len(shape) < 3 or np.prod(shape[3:]) != 1 or not dtype.isnative or not min(shape):
        return np.zeros(shape, dtype)
    pixel = sitk.GetImageFromArray(np.zeros((1, 1, 1), dtype)).GetPixelID()
    try:
        voxels = np.asarray(_Memory(sitk.Image([int(side) for side in shape[2::-1]], pixel)))
    except RuntimeError as error:  # It is how ITK says that it could not allocate them.
        raise MemoryError from error
    release_zeros(voxels.ctypes.data, voxels.nbytes)
    return voxels.reshape(shape)


def image_of(voxels: np.ndarray) -> sitk.Image:
    """Return an image of the voxels, without geometry.

    A whole array from :func:`blank_voxels` is taken over, and must not be used again. Any other is copied.
    """
    owner: object = voxels
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, _Memory) and np.asarray(owner).__array_interface__ == voxels.__array_interface__:
        return owner.image
    return sitk.GetImageFromArray(voxels, isVector=voxels.ndim == 4)


def blank_labels(grid: Grid) -> Volume:
    """Return an empty label map for :func:`image_of`."""
    return Volume(blank_voxels(grid.shape, np.uint8), grid)
