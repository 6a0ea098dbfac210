"""Small operations on label images."""

from collections.abc import Callable, Container

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy import ndimage

from ...geometry import Box, Grid, Volume, apply, bounding_box, indices_of
from ..errors import InputError
from ..structures import STRUCTURES, Structures


def label_array(labels: sitk.Image, structures: Structures = STRUCTURES) -> np.ndarray:
    """Returns a (z, y, x) view of the labels, which is valid only while the image exists.

    Raises InputError if the image holds values beyond those of ``structures``.
    """
    array = sitk.GetArrayViewFromImage(labels)
    is_ours = labels.GetDimension() == array.ndim == 3 and array.dtype.kind in "iu"
    if not (is_ours and (array.dtype.kind == "u" or array.min() >= 0) and array.max() <= max(structures)):
        raise InputError(f"The labels must be a 3D image of whole numbers from 0 to {max(structures)}.")
    return array


def structure_boxes(array: np.ndarray, structures: Container[int] = STRUCTURES) -> dict[int, Box]:
    """The z, y, x bounding box of each structure that is present, by its value."""
    if (whole := bounding_box(array)) is None:
        return {}
    return {
        value: tuple(slice(w.start + p.start, w.start + p.stop) for w, p in zip(whole, box, strict=True))
        for value, box in enumerate(ndimage.find_objects(array[whole]), 1)
        if box and value in structures
    }


def box_where(labels: np.ndarray, test: Callable[[np.ndarray], np.ndarray], margin: ArrayLike) -> Box | None:
    """Returns ``bounding_box(test(labels), margin)``, without making a mask as large as the labels."""
    planes = [number for number, plane in enumerate(labels) if test(plane).any()]
    if not planes:
        return None
    reach = int(np.ceil(np.max(margin)))
    first = max(planes[0] - reach, 0)
    box = bounding_box(test(labels[first : planes[-1] + reach + 1]), margin)
    return box and (slice(first + box[0].start, first + box[0].stop), *box[1:])


def mask_of(labels: np.ndarray, value: int, structures: Structures = STRUCTURES) -> np.ndarray:
    """Returns the mask of a structure together with its parts, such as a jaw with its teeth."""
    mask = labels == value
    for structure in structures.values():
        if structure.part_of == value:
            mask |= labels == structure.value
    return mask


def jaw_mask(labels: sitk.Image, bone: int) -> Volume | None:
    """Returns the mask of a jaw with its teeth, cropped to its box, or None if the labels lack that jaw."""
    whole = Volume(label_array(labels), Grid.of(labels))
    levels = np.flatnonzero([mask_of(plane, bone).any() for plane in whole.array])
    if not len(levels):
        return None
    planes = slice(max(levels[0] - 1, 0), min(levels[-1] + 2, len(whole.array)))
    slab = whole.crop((planes, *(slice(0, n) for n in whole.grid.shape[1:])))
    mask = mask_of(slab.array, bone)
    box = bounding_box(mask, 1)
    assert box is not None
    return slab.crop(box).with_array(mask[box].copy())


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """Returns the Dice coefficient of two masks, from 0 to 1. It is 0 if both are empty."""
    sizes = int(np.count_nonzero(first)) + int(np.count_nonzero(second))
    return 2 * int(np.count_nonzero(first & second)) / max(sizes, 1)


def on_grid(labels: sitk.Image, grid: sitk.Image) -> sitk.Image:
    """Resamples ``labels`` to the voxels of the image ``grid``, by nearest neighbour."""
    if labels.IsSameImageGeometryAs(grid):
        return labels
    return sitk.Resample(labels, grid, sitk.Transform(), sitk.sitkNearestNeighbor, 0, labels.GetPixelID())


def nearest_labels(labels: Volume, grid: Grid) -> np.ndarray:
    """Resamples labels on to a grid by nearest neighbour, with 0 outside them. It needs no numba."""
    if not labels.array.size or not min(grid.shape):
        return np.zeros(grid.shape, np.uint8)
    like = Volume(np.zeros((1, 1, 1), np.uint8), grid).to_image()
    resampled = sitk.Resample(
        labels.to_image(), grid.shape[::-1], sitk.Transform(), sitk.sitkNearestNeighbor,
        like.GetOrigin(), like.GetSpacing(), like.GetDirection(), 0, sitk.sitkUInt8,
    )  # fmt: skip
    return sitk.GetArrayFromImage(resampled)


def marks_on(marks: Volume, grid: Grid) -> np.ndarray:
    """Resamples strokes or edits on to another grid, without losing any that is thinner than a voxel."""
    out = nearest_labels(marks, grid)
    voxels = indices_of(marks.array)
    points = apply(marks.grid.index_to_mm, voxels)
    inside = grid.contains(points)
    index = np.rint(apply(grid.mm_to_index, points[inside])).astype(np.intp).clip(0, np.array(grid.shape) - 1)
    out[tuple(index.T)] = marks.array[tuple(voxels[inside].T)]
    return out
