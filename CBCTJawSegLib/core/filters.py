"""Smoothing, downsampling, dilation and distance maps of volumes, in millimetres and float32."""

import math
from collections.abc import Callable

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy import ndimage

from ..geometry import Grid, Volume
from .system.threads import in_chunks, kernel

SLAB_VOXELS = 2**21
"""Large volumes are processed in slabs of this size, which fit in the CPU's cache and run in parallel."""
Conversion = Callable[[np.ndarray], np.ndarray]
Taps = tuple[np.ndarray, np.ndarray]
"""A filter along one axis: for each output voxel, its first input voxel and the weights from there on."""


def in_slabs(work: Callable[[int, int], None], shape: tuple[int, ...]) -> None:
    """Calls ``work(start, stop)`` in parallel for slabs of planes that cover an array of this shape."""
    in_chunks(work, shape[0], max(SLAB_VOXELS // max(math.prod(shape[1:]), 1), 4))


@kernel
def _filter_middle_axis(source: np.ndarray, first: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    """Computes out[n, m] = sum over t of taps[m, t] source[n, first[m] + t], where each term is a row."""
    for n in range(out.shape[0]):
        for m in range(out.shape[1]):
            line = out[n, m]
            for t in range(taps.shape[1]):
                weight = taps[m, t]
                other = source[n, first[m] + t]
                if weight != 0:
                    for i in range(len(line)):
                        line[i] += weight * other[i]


@kernel
def _filter_last_axis(source: np.ndarray, first: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    """Computes out[n, m] = sum over t of taps[m, t] source[n, first[m] + t], where each term is a voxel.

    It takes four rows at a time, whose sums need not wait for each other.
    """
    last = len(out) - 1
    for n in range(0, len(out), 4):
        rows = (
            np.uint32(n),
            np.uint32(min(n + 1, last)),
            np.uint32(min(n + 2, last)),
            np.uint32(min(n + 3, last)),
        )
        for m in range(out.shape[1]):
            a = b = c = d = np.float32(0)
            for t in range(taps.shape[1]):
                at = np.uint32(first[m] + t)
                a += taps[m, t] * source[rows[0], at]
                b += taps[m, t] * source[rows[1], at]
                c += taps[m, t] * source[rows[2], at]
                d += taps[m, t] * source[rows[3], at]
            out[rows[0], m] = a
            out[rows[1], m] = b
            out[rows[2], m] = c
            out[rows[3], m] = d


def _taps(count: int, size: int, factor: float, sigma: float) -> Taps | None:
    """Returns the filter that takes ``count`` voxels to ``size`` voxels, each ``factor`` times as wide.

    It also blurs by ``sigma`` voxels. It is None if it would change nothing.
    """
    if factor == 1 and sigma <= 0.2:
        return None
    centres = np.minimum((np.arange(size) + 0.5) * factor - 0.5, count - 1)
    weights = np.clip((factor + 1) / 2 - np.abs(np.arange(count) - centres[:, None]), 0, min(factor, 1))
    if factor < 1:
        weights = np.clip(1 - np.abs(np.arange(count) - centres.clip(0)[:, None]), 0, 1)
    if sigma > 0.2:
        weights = ndimage.gaussian_filter1d(weights, sigma, axis=1, mode="reflect", truncate=2.5)
    weights /= weights.sum(axis=1, keepdims=True)
    width = int((weights > 0).sum(axis=1).max())
    first = np.minimum((weights > 0).argmax(axis=1), count - width)
    return first, np.take_along_axis(weights, first[:, None] + np.arange(width), axis=1).astype(np.float32)


def _filtered(array: np.ndarray, axis: int, first: np.ndarray, taps: np.ndarray) -> np.ndarray:
    out = np.zeros((*array.shape[:axis], len(first), *array.shape[axis + 1 :]), np.float32)
    before = math.prod(array.shape[:axis])
    if axis == 2:
        _filter_last_axis(array.reshape(before, -1), first, taps, out.reshape(before, -1))
    else:
        _filter_middle_axis(
            array.reshape(before, array.shape[axis], -1), first, taps, out.reshape(before, len(first), -1)
        )
    return out


def rescale(
    volume: Volume, factors: ArrayLike, *, sigma_mm: ArrayLike = 0.0, convert: Conversion = np.asarray
) -> Volume:
    """Resamples to float32 on ``grid.scaled(factors)``, and blurs by ``sigma_mm``.

    Larger voxels are averages, and smaller ones are interpolated linearly. The values first pass through
    ``convert``, a few planes at a time.
    """
    scale = np.broadcast_to(np.asarray(factors, float), 3)
    grid = volume.grid.scaled(scale)
    sigma = np.asarray(sigma_mm) / volume.grid.spacing_mm
    across, *within = map(_taps, volume.grid.shape, grid.shape, scale, sigma)
    out = np.empty(grid.shape, np.float32)

    def planes(start: int, stop: int) -> np.ndarray:
        part = convert(volume.array[start:stop])
        part = part.view(np.uint8) if part.dtype == bool else part
        return np.ascontiguousarray(part, part.dtype if part.dtype in (np.uint8, np.int16) else np.float32)

    def slab(start: int, stop: int) -> None:
        if across is None:
            part = planes(start, stop)
        else:
            first, taps = (array[start:stop] for array in across)
            part = _filtered(planes(first.min(), first.max() + taps.shape[1]), 0, first - first.min(), taps)
        for axis, along in enumerate(within, 1):
            part = part if along is None else _filtered(part, axis, *along)
        out[start:stop] = part

    if out.size:
        in_slabs(slab, (len(out), *volume.grid.shape[1:], math.ceil(scale[0])))
    return Volume(out, grid)


def downsample(
    volume: Volume, voxel_mm: float, *, sigma_mm: ArrayLike = 0.0, convert: Conversion = np.asarray
) -> Volume:
    """Averages into voxels of ``voxel_mm``. An axis that is already as coarse keeps its voxels."""
    return rescale(
        volume, np.maximum(voxel_mm / volume.grid.spacing_mm, 1), sigma_mm=sigma_mm, convert=convert
    )


def enlarged(coarse: Volume, grid: Grid) -> np.ndarray:
    """Upsamples by nearest neighbour to a finer grid, whose axes must be parallel to the volume's."""
    to_coarse = coarse.grid.mm_to_index @ grid.index_to_mm
    indices = []
    for axis in range(3):
        nearest = np.arange(grid.shape[axis]) * to_coarse[axis, axis] + to_coarse[axis, 3] + 0.501
        indices.append(nearest.astype(np.intp).clip(0, coarse.grid.shape[axis] - 1))
    planes, rows, columns = indices
    # The grid may be a thin slab, so only the planes under it are enlarged.
    used, planes = np.unique(planes, return_inverse=True)
    return coarse.array[used].take(columns, 2).take(rows, 1).take(planes, 0)


def blur(volume: Volume, sigma_mm: ArrayLike) -> Volume:
    return rescale(volume, 1, sigma_mm=sigma_mm)


def local_mean(
    values: Volume, weights: np.ndarray, sigma_mm: float, *, default: float, default_weight: float = 0.01
) -> Volume:
    """Returns the weighted mean of the values under a Gaussian, on a grid as coarse as that allows.

    This is K*(w v) / K*w for a Gaussian K. Where there is no weight nearby, the mean tends to ``default``.
    """
    total, weight = (
        blur(downsample(values.with_array(array), sigma_mm * 0.7), sigma_mm)
        for array in (values.array * weights, weights)
    )
    return total.with_array((total.array + default_weight * default) / (weight.array + default_weight))


def distance_mm(mask: Volume) -> np.ndarray:
    """Returns the distance from each voxel to the nearest true one, or 1000 mm if none is true."""
    if not mask.array.any():
        return np.full(mask.grid.shape, 1e3, np.float32)
    return ndimage.distance_transform_edt(~mask.array, sampling=mask.grid.spacing_mm).astype(np.float32)


def dilate(array: np.ndarray, radius: ArrayLike) -> np.ndarray:
    """Dilates a mask or grey values with a box that reaches ``radius`` voxels along each axis."""
    reaches = np.broadcast_to(radius, 3).astype(int)
    out = np.empty_like(array)

    def slab(start: int, stop: int) -> None:
        low = max(start - reaches[0], 0)
        part = array[low : stop + reaches[0]]
        for axis, reach in enumerate(reaches):
            for _ in range(reach):
                before = np.moveaxis(part, axis, 0)
                part = part.copy()
                view = np.moveaxis(part, axis, 0)
                np.maximum(view[1:], before[:-1], out=view[1:])
                np.maximum(view[:-1], before[1:], out=view[:-1])
            part = part if axis else part[start - low : stop - low]
        out[start:stop] = part

    in_slabs(slab, array.shape)
    return out


def signed_distance_mm(mask: Volume) -> Volume:
    """The distance to the surface of a mask on an isotropic grid, negative inside."""
    if not mask.array.any():
        return mask.with_array(np.full(mask.grid.shape, 1e3, np.float32))
    image = sitk.GetImageFromArray(mask.array.astype(np.uint8))
    to_rim = sitk.GetArrayFromImage(sitk.SignedMaurerDistanceMap(image, squaredDistance=False))
    return mask.with_array((to_rim - 0.5) * np.float32(mask.grid.spacing_mm.mean()))
