"""Interpolates volumes at points, or resamples them to a whole grid through any smooth mapping."""

import math
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..geometry import Grid, Volume, about, apply
from .system.threads import in_chunks, inlined, kernel, subroutine

PointMap = Callable[[np.ndarray], np.ndarray]
LATTICE_MM = 2.5
"""A mapping is evaluated on a lattice with about this spacing, and is interpolated in between."""
Cube = tuple[np.uint64, np.uint64, np.uint64]
"""How far apart, in a flat array, the eight voxels around a point lie along z, y and x."""
Shares = tuple[np.float32, np.float32, np.float32]
"""How far a point lies across that cube along z, y and x, from 0 to 1."""


@inlined
def bracket(position: float, size: int) -> tuple[np.int32, np.float32]:
    """Returns the first of the two indices around a position on one axis, and the weight of the second.

    The position is clamped to the axis.
    """
    clamped = min(max(np.float32(position), np.float32(0)), np.float32(size - 1))
    low = np.int32(min(clamped, np.float32(max(size - 2, 0))))
    return low, clamped - np.float32(low)


@inlined
def corner_strides(shape: tuple[int, ...], components: int) -> Cube:
    """Returns the steps along z, y and x, unsigned so that numba does not test for a negative index."""
    return (
        np.uint64(components * shape[1] * shape[2] * (shape[0] > 1)),
        np.uint64(components * shape[2] * (shape[1] > 1)),
        np.uint64(components * (shape[2] > 1)),
    )


@inlined
def first_corner(shape: tuple[int, ...], z: float, y: float, x: float) -> tuple[int, Shares]:
    """Returns the flat index of the first of the eight voxels around an index, and its shares."""
    k, c = bracket(z, shape[0])
    j, b = bracket(y, shape[1])
    i, a = bracket(x, shape[2])
    return (k * shape[1] + j) * shape[2] + i, (c, b, a)


@inlined
def corners(flat: np.ndarray, first: int, cube: Cube) -> tuple[Any, ...]:
    """Returns the values of eight voxels, with x changing fastest."""
    plane, row, one = cube
    near = np.uint64(first)
    far = near + plane
    return (
        flat[near], flat[near + one], flat[near + row], flat[near + row + one],
        flat[far], flat[far + one], flat[far + row], flat[far + row + one],
    )  # fmt: skip


@inlined
def between(first: float, second: float, share: np.float32) -> np.float32:
    return np.float32(first) * (np.float32(1) - share) + np.float32(second) * share


@inlined
def trilinear(flat: np.ndarray, first: int, cube: Cube, shares: Shares) -> np.float32:
    c, b, a = shares
    v = corners(flat, first, cube)
    near = between(between(v[0], v[1], a), between(v[2], v[3], a), b)
    far = between(between(v[4], v[5], a), between(v[6], v[7], a), b)
    return between(near, far, c)


@inlined
def transformed(matrix: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3],
    )


@inlined
def _is_inside(shape: tuple[int, ...], z: float, y: float, x: float) -> np.bool_:
    half = np.float32(0.5)
    is_past_the_start = min(z, y, x) >= -half
    beyond = max(z - np.float32(shape[0]), y - np.float32(shape[1]), x - np.float32(shape[2]))
    return is_past_the_start & (beyond <= -half)


@inlined
def _weight_of(corner: int, shares: Shares) -> np.float32:
    c, b, a = shares
    one = np.float32(1)
    return (c if corner & 4 else one - c) * (b if corner & 2 else one - b) * (a if corner & 1 else one - a)


@inlined
def _offset_of(corner: int, cube: Cube) -> np.uint64:
    none = np.uint64(0)
    return (
        (cube[0] if corner & 4 else none)
        + (cube[1] if corner & 2 else none)
        + (cube[2] if corner & 1 else none)
    )


@subroutine
def _heaviest_label(
    labels: np.ndarray, confidence: np.ndarray, first: int, cube: Cube, shares: Shares, votes: np.ndarray
) -> int:
    """Returns the label with the largest sum of trilinear weight times confidence.

    ``votes`` is working space. It must be all zeros, and is left so.
    """
    for corner in range(8):
        at = np.uint64(first) + _offset_of(corner, cube)
        votes[labels[at]] += _weight_of(corner, shares) * np.float32(confidence[at] if confidence.size else 1)
    around = corners(labels, first, cube)
    best = around[0]
    for label in around:
        if votes[label] > votes[best]:
            best = label
    for label in around:
        votes[label] = 0
    return best


@kernel
def _gather(
    flat: np.ndarray,
    shape: tuple[int, ...],
    points: np.ndarray,
    to_index: np.ndarray,
    clamp: bool,
    out: np.ndarray,
) -> None:
    components = out.shape[1]
    cube = corner_strides(shape, components)
    for n in range(len(points)):
        z, y, x = transformed(to_index, points[n, 0], points[n, 1], points[n, 2])
        if clamp or _is_inside(shape, z, y, x):
            first, shares = first_corner(shape, z, y, x)
            for m in range(components):
                out[n, m] = trilinear(flat, first * components + m, cube, shares)


def sample(volume: Volume, points_mm: ArrayLike, *, outside: float | None = None) -> np.ndarray:
    """Returns trilinear float32 values at points (..., 3).

    A point beyond the grid gets ``outside``, or the nearest value if that is None.
    """
    points = np.asarray(points_mm, np.float32)
    array = volume.array
    out = np.full(points.shape[:-1] + array.shape[3:], outside or 0, np.float32)
    if array.size:
        to_index = volume.grid.mm_to_index.astype(np.float32)
        rows = _flat(points).reshape(-1, 3)
        _gather(
            _flat(array),
            array.shape[:3],
            rows,
            to_index,
            outside is None,
            out.reshape(len(rows), math.prod(array.shape[3:])),
        )
    return out


def _flat(array: np.ndarray) -> np.ndarray:
    """Returns a read-only view, because numba would compile a kernel anew for a writable one."""
    flat = np.ascontiguousarray(array).reshape(-1)
    flat.flags.writeable = False
    return flat.view(np.uint8) if flat.dtype == bool else flat


def scatter(values: np.ndarray, points_mm: np.ndarray, grid: Grid) -> np.ndarray:
    """Adds each row of values to the eight voxels around its point. This is the adjoint of :func:`sample`."""
    out = np.zeros((*grid.shape, values.shape[1]), np.float32)
    _scatter(values, points_mm, grid.mm_to_index.astype(np.float32), grid.shape, out.reshape(-1))
    return out


@kernel
def _scatter(
    values: np.ndarray, points: np.ndarray, to_index: np.ndarray, shape: tuple[int, ...], flat: np.ndarray
) -> None:
    components = values.shape[1]
    cube = corner_strides(shape, components)
    for n in range(len(points)):
        z, y, x = transformed(to_index, points[n, 0], points[n, 1], points[n, 2])
        first, shares = first_corner(shape, z, y, x)
        for m in range(components):
            value = values[n, m]
            for corner in range(8):
                flat[np.uint64(first * components + m) + _offset_of(corner, cube)] += value * _weight_of(
                    corner, shares
                )


@subroutine
def _row_indices(
    lattice: np.ndarray, step: np.ndarray, z: int, y: int, knots: np.ndarray, row: np.ndarray
) -> None:
    """Fills ``row`` (3, n) with the source indices of a row of the target, interpolated from the lattice."""
    k, c = bracket(z / step[0], lattice.shape[0])
    j, b = bracket(y / step[1], lattice.shape[1])
    for i in range(lattice.shape[2]):
        for m in range(3):
            near = lattice[k, j, i, m] + b * (lattice[k, j + 1, i, m] - lattice[k, j, i, m])
            far = lattice[k + 1, j, i, m] + b * (lattice[k + 1, j + 1, i, m] - lattice[k + 1, j, i, m])
            knots[m, i] = near + c * (far - near)
    width = step[2]
    share = np.float32(1 / width)
    for m in range(3):
        for i in range(lattice.shape[2] - 1):
            first = knots[m, i]
            slope = (knots[m, i + 1] - first) * share
            for x in range(width):
                row[m, np.uint64(i * width + x)] = first + np.float32(np.int32(x)) * slope


@subroutine
def _locate_row(shape: tuple[int, ...], clamp: bool, row: np.ndarray, firsts: np.ndarray) -> None:
    """Replaces a row's indices with their shares, and fills ``firsts``, with -1 beyond the source.

    This is a loop of its own, so that the processor can take many voxels in one instruction.
    """
    along_z, along_y, along_x = row[0], row[1], row[2]
    for i in range(len(firsts)):
        z, y, x = along_z[i], along_y[i], along_x[i]
        first, (along_z[i], along_y[i], along_x[i]) = first_corner(shape, z, y, x)
        firsts[i] = first if clamp | _is_inside(shape, z, y, x) else -1


@kernel
def _resample_planes(
    source: np.ndarray, labels: np.ndarray, shape: tuple[int, ...], lattice: np.ndarray, step: np.ndarray,
    where: np.ndarray, clamp: bool, bias: np.float32, out: np.ndarray, start: int, stop: int,
) -> None:  # fmt: skip
    """Fills the planes of ``out`` from ``start`` to ``stop``.

    If ``labels`` is empty, it interpolates ``source``. Otherwise it picks labels, and ``source`` holds their
    confidence. Both are flat, with the given ``shape``.
    """
    knots = np.empty((3, lattice.shape[2]), np.float32)
    row = np.empty((3, lattice.shape[2] * step[2]), np.float32)
    firsts = np.empty(out.shape[2], np.int64)
    votes = np.empty(256, np.float32)
    votes[:] = 0
    cube = corner_strides(shape, 1)
    for k in range(start, stop):
        for j in range(out.shape[1]):
            if where.size and not _holds_any(where[k, j]):
                continue
            _row_indices(lattice, step, k, j, knots, row)
            _locate_row(shape, clamp, row, firsts)
            # A loop that does not apply runs no times. The test is thus made once, and not for each voxel.
            for i in range(len(firsts) if where.size else 0):
                firsts[i] = firsts[i] if where[k, j, i] else -1
            for i in range(0 if labels.size else len(firsts)):
                if firsts[i] >= 0:
                    shares = row[0, i], row[1, i], row[2, i]
                    out[k, j, i] = trilinear(source, firsts[i], cube, shares) + bias
            for i in range(len(firsts) if labels.size else 0):
                if firsts[i] >= 0:
                    a, b, c, d, e, f, g, label = corners(labels, firsts[i], cube)
                    are_alike = (a | b | c | d | e | f | g | label) == (a & b & c & d & e & f & g & label)
                    if not are_alike:
                        shares = row[0, i], row[1, i], row[2, i]
                        label = _heaviest_label(labels, source, firsts[i], cube, shares, votes)
                    out[k, j, i] = label


@inlined
def _holds_any(mask: np.ndarray) -> bool:
    """Unlike ``any``, it does not stop early, and so takes many voxels in one instruction."""
    found = False
    for i in range(len(mask)):
        found |= mask[i]
    return found


class Resampler:
    """Resamples volumes to ``grid``, through a mapping that takes the grid's points to the volumes' space."""

    def __init__(self, grid: Grid, target_to_source: PointMap | None = None) -> None:
        self.grid = grid
        smooth = np.maximum(np.round(LATTICE_MM / grid.spacing_mm), 1)
        self._step = (np.array(grid.shape) if target_to_source is None else smooth).astype(np.int64)
        shape = tuple(int(n) for n in (np.array(grid.shape) - 1) // self._step + 2)
        lattice = Grid(shape, grid.index_to_mm @ about(np.zeros(3), np.diag(self._step))).points_mm()
        self._points_mm = lattice if target_to_source is None else target_to_source(lattice)

    def then(self, mapping: PointMap) -> "Resampler":
        """Returns a resampler that applies another mapping after this one's, which must not be None."""
        further = copy(self)
        further._points_mm = mapping(self._points_mm)
        return further

    def values(
        self, volume: Volume, *, outside: float | None = None, where: np.ndarray | None = None
    ) -> Volume:
        """Interpolates trilinearly. A uint8 volume gives uint8, and any other gives float32.

        Voxels beyond the volume get ``outside``, or the nearest value if that is None. Voxels outside the
        mask ``where`` are not computed, and get ``outside`` or 0.
        """
        whole = volume.array.dtype == np.uint8
        array = np.ascontiguousarray(volume.array, np.uint8 if whole else np.float32)
        return self._run(array, np.empty((0, 0, 0), np.uint8), volume.grid, outside, where, 0.5 * whole)

    def labels(
        self,
        volume: Volume,
        *,
        outside: int = 0,
        where: np.ndarray | None = None,
        confidence: np.ndarray | None = None,
    ) -> Volume:
        """Gives each voxel the uint8 label with the largest trilinear weight.

        ``confidence`` (uint8, above 0) says how sure each source voxel's label is. With it, a boundary lies
        nearer to the less confident voxel instead of halfway between the two, and so has no terraces.
        """
        array = np.ascontiguousarray(volume.array, np.uint8)
        weights = np.empty((0, 0, 0), np.uint8) if confidence is None else np.ascontiguousarray(confidence)
        return self._run(weights, array, volume.grid, outside, where, 0.0)

    def _run(
        self, source: np.ndarray, labels: np.ndarray, grid: Grid, outside: float | None,
        where: np.ndarray | None, bias: float,
    ) -> Volume:  # fmt: skip
        lattice = apply(grid.mm_to_index, self._points_mm.astype(np.float32, copy=False))
        out = np.full(self.grid.shape, outside or 0, source.dtype)
        mask = np.empty((0, 0, 0), bool) if where is None else np.ascontiguousarray(where)
        inputs = _flat(source), _flat(labels), grid.shape, lattice, self._step, mask
        if min(grid.shape):
            in_chunks(
                partial(_resample_planes, *inputs, outside is None, np.float32(bias), out), len(out), 16
            )
        return Volume(out, self.grid)


def by_plane(coarse: Volume, grid: Grid) -> Callable[[int], np.ndarray]:
    """Returns a function that interpolates one plane of a finer grid, whose axes must be parallel.

    This saves holding the whole fine volume in memory.
    """
    to_coarse = coarse.grid.mm_to_index @ grid.index_to_mm
    mixed = np.vstack([[1, 0, 0, 0], to_coarse[1:]])
    planes = Grid((len(coarse.array), *grid.shape[1:]), coarse.grid.index_to_mm @ mixed)
    array = Resampler(planes).values(coarse.with_array(coarse.array.astype(np.float32))).array

    def plane(number: int) -> np.ndarray:
        low, share = bracket(number * to_coarse[0, 0] + to_coarse[0, 3], len(array))
        return array[low] + np.float32(share) * (array[min(low + 1, len(array) - 1)] - array[low])

    return plane
