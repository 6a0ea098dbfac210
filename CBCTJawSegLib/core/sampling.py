"""Interpolates volumes at points, or resamples them to a whole grid through any smooth mapping."""

from collections.abc import Callable
from copy import copy

import numpy as np
from numpy.typing import ArrayLike

from ..geometry import Grid, Volume, about, apply
from .system.threads import in_chunks, inlined, kernel

PointMap = Callable[[np.ndarray], np.ndarray]
LATTICE_MM = 2.5
"""A mapping is evaluated on a lattice with about this spacing, and is interpolated in between."""


@inlined
def cell(position: float, size: int) -> tuple[np.uint32, np.uint32, np.float32]:
    """Returns the two indices around a position on one axis, and the weight of the second.

    Both are clamped to the axis.

    They are unsigned so that numba does not test every use for a negative index.
    """
    clamped = min(max(np.float32(position), np.float32(0)), np.float32(size - 1))
    low = np.int32(clamped)
    return np.uint32(low), np.uint32(min(int(low) + 1, size - 1)), clamped - np.float32(low)


@inlined
def trilinear(array: np.ndarray, z: float, y: float, x: float) -> np.float32:
    k, k1, c = cell(z, array.shape[0])
    j, j1, b = cell(y, array.shape[1])
    i, i1, a = cell(x, array.shape[2])
    rest = np.float32(1) - a
    v00 = np.float32(array[k, j, i]) * rest + np.float32(array[k, j, i1]) * a
    v01 = np.float32(array[k, j1, i]) * rest + np.float32(array[k, j1, i1]) * a
    v10 = np.float32(array[k1, j, i]) * rest + np.float32(array[k1, j, i1]) * a
    v11 = np.float32(array[k1, j1, i]) * rest + np.float32(array[k1, j1, i1]) * a
    near = v00 + b * (v01 - v00)
    return near + c * (v10 + b * (v11 - v10) - near)


@inlined
def _heaviest_label(
    array: np.ndarray, confidence: np.ndarray, z: float, y: float, x: float, votes: np.ndarray
) -> int:
    """Returns the label with the largest sum of trilinear weight times confidence.

    ``votes`` is working space. It must be all zeros, and is left so.
    """
    k, k1, c = cell(z, array.shape[0])
    j, j1, b = cell(y, array.shape[1])
    i, i1, a = cell(x, array.shape[2])
    corners = (
        array[k, j, i], array[k, j, i1], array[k, j1, i], array[k, j1, i1],
        array[k1, j, i], array[k1, j, i1], array[k1, j1, i], array[k1, j1, i1],
    )  # fmt: skip
    best = corners[0]
    differ = 0
    for label in corners:
        differ |= label ^ best
    if differ:
        for n in range(8):
            weight = (c if n & 4 else 1 - c) * (b if n & 2 else 1 - b) * (a if n & 1 else 1 - a)
            if confidence.size:
                weight *= confidence[k1 if n & 4 else k, j1 if n & 2 else j, i1 if n & 1 else i]
            votes[corners[n]] += weight
        for label in corners:
            if votes[label] > votes[best]:
                best = label
        for label in corners:
            votes[label] = 0
    return best


@inlined
def add_trilinear(array: np.ndarray, z: float, y: float, x: float, out: np.ndarray, row: int) -> None:
    """Adds the sample of a (z, y, x, components) array to a row of ``out``."""
    one = np.float32(1)
    k, k1, c = cell(z, array.shape[0])
    j, j1, b = cell(y, array.shape[1])
    i, i1, a = cell(x, array.shape[2])
    for plane, wz in ((k, one - c), (k1, c)):
        for line, w in ((j, wz * (one - b)), (j1, wz * b)):
            for m in range(array.shape[3]):
                out[row, m] += w * ((one - a) * array[plane, line, i, m] + a * array[plane, line, i1, m])


@kernel
def gather(array: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Trilinear samples (n, components) of a (z, y, x, components) array at (n, 3) indices."""
    out = np.zeros((len(index), array.shape[3]), np.float32)
    for n in range(len(index)):
        add_trilinear(array, index[n, 0], index[n, 1], index[n, 2], out, n)
    return out


@kernel
def scatter(values: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    """Adds each value to the eight voxels around its index. This is the adjoint of :func:`gather`."""
    one = np.float32(1)
    for n in range(len(index)):
        k, k1, c = cell(index[n, 0], out.shape[0])
        j, j1, b = cell(index[n, 1], out.shape[1])
        i, i1, a = cell(index[n, 2], out.shape[2])
        for z, wz in ((k, one - c), (k1, c)):
            for y, w in ((j, wz * (one - b)), (j1, wz * b)):
                for m in range(out.shape[3]):
                    out[z, y, i, m] += w * (one - a) * values[n, m]
                    out[z, y, i1, m] += w * a * values[n, m]


def sample(volume: Volume, points_mm: ArrayLike, *, outside: float | None = None) -> np.ndarray:
    """Returns trilinear float32 values at points (..., 3).

    A point beyond the grid gets ``outside``, or the nearest value if that is None.
    """
    points = np.asarray(points_mm, np.float32)
    array = np.ascontiguousarray(volume.array)
    index = apply(volume.grid.mm_to_index, points.reshape(-1, 3))
    values = gather(array.reshape(*array.shape[:3], -1), index).reshape(points.shape[:-1] + array.shape[3:])
    if outside is not None:
        values[~volume.grid.contains(points)] = outside
    return values


@kernel
def _row_indices(
    lattice: np.ndarray, step: np.ndarray, z: int, y: int, knots: np.ndarray, row: np.ndarray
) -> None:
    """Fills ``row`` with the source indices of one row of the target, interpolated from the lattice."""
    k, k1, c = cell(z / step[0], lattice.shape[0])
    j, j1, b = cell(y / step[1], lattice.shape[1])
    for i in range(lattice.shape[2]):
        for m in range(3):
            near = lattice[k, j, i, m] + b * (lattice[k, j1, i, m] - lattice[k, j, i, m])
            far = lattice[k1, j, i, m] + b * (lattice[k1, j1, i, m] - lattice[k1, j, i, m])
            knots[i, m] = near + c * (far - near)
    share = np.float32(1 / step[2])
    for i in range(lattice.shape[2] - 1):
        for x in range(i * step[2], min((i + 1) * step[2], len(row))):
            a = np.float32(x - i * step[2]) * share
            for m in range(3):
                row[x, m] = knots[i, m] + a * (knots[i + 1, m] - knots[i, m])


@kernel
def _resample_planes(
    source: np.ndarray, labels: np.ndarray, lattice: np.ndarray, step: np.ndarray, where: np.ndarray,
    clamp: bool, bias: float, out: np.ndarray, start: int, stop: int,
) -> None:  # fmt: skip
    """Fills the planes of ``out`` from ``start`` to ``stop``.

    If ``labels`` is empty, it interpolates ``source``. Otherwise it picks labels, and ``source`` holds their
    confidence.
    """
    knots = np.empty((lattice.shape[2], 3), np.float32)
    row = np.empty((out.shape[2], 3), np.float32)
    votes = np.zeros(256, np.float32)
    nz, ny, nx = labels.shape if labels.size else source.shape
    for k in range(start, stop):
        for j in range(out.shape[1]):
            if where.size and not where[k, j].any():
                continue
            _row_indices(lattice, step, k, j, knots, row)
            for i in range(out.shape[2]):
                if where.size and not where[k, j, i]:
                    continue
                z = row[i, 0]
                y = row[i, 1]
                x = row[i, 2]
                if clamp or (-0.5 <= z <= nz - 0.5 and -0.5 <= y <= ny - 0.5 and -0.5 <= x <= nx - 0.5):
                    if labels.size:
                        out[k, j, i] = _heaviest_label(labels, source, z, y, x, votes)
                    else:
                        out[k, j, i] = trilinear(source, z, y, x) + bias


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
        clamp = outside is None
        in_chunks(
            lambda a, b: _resample_planes(source, labels, lattice, self._step, mask, clamp, bias, out, a, b),
            len(out),
            16,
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
        low, high, share = cell(number * to_coarse[0, 0] + to_coarse[0, 3], len(array))
        return array[low] + np.float32(share) * (array[high] - array[low])

    return plane
