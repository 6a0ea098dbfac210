"""A narrow band: a list of some of a scan's voxels, so that the solver spends no time on the others."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..core.filters import dilate
from ..core.numerics.union_find import find_root
from ..core.sampling import sample
from ..core.system.threads import in_chunks, kernel
from ..geometry import Grid, Volume

CHUNK = 200_000
PLANES = 64


@dataclass(frozen=True, eq=False)
class Band:
    """Voxels of a ``grid``, in array order: their indices (n, 3), and their places in the flat array."""

    grid: Grid
    voxels: np.ndarray
    flat: np.ndarray

    @classmethod
    def where(cls, grid: Grid, mask: np.ndarray) -> "Band":
        return cls(grid, *_listed(mask, np.count_nonzero(mask)))

    def __len__(self) -> int:
        return len(self.flat)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Band":
        return Band(self.grid, self.voxels[chosen], self.flat[chosen])

    def moved(self, grid: Grid, planes: int) -> "Band":
        """Return the band of a slab as one of the whole ``grid``, in which the slab starts at this plane."""
        voxels = self.voxels + np.array([planes, 0, 0], np.uint16)
        return Band(grid, voxels, self.flat + planes * math.prod(grid.shape[1:]))

    def of(self, array: np.ndarray) -> np.ndarray:
        """Return an array's values at the band's voxels."""
        return array.reshape(-1).take(self.flat)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Return an array on the whole grid, with the values at the band's voxels and zeros elsewhere."""
        out = np.zeros(self.grid.shape, values.dtype)
        out.reshape(-1)[self.flat] = values
        return out

    def near(self, chosen: np.ndarray, reach: ArrayLike = 1) -> np.ndarray:
        """Return which of the band's voxels lie within ``reach`` voxels of a ``chosen`` one."""
        planes, *plane = self.grid.shape
        across = int(np.max(reach))
        area = math.prod(plane)

        def slab(start: int, stop: int) -> np.ndarray:
            low = max(start - across, 0)
            high = min(stop + across, planes)
            a, first, last, b = np.searchsorted(self.flat, np.array([low, start, stop, high]) * area)
            mask = np.zeros((high - low, *plane), bool)
            mask.reshape(-1)[self.flat[a:b] - low * area] = chosen[a:b]
            return dilate(mask, reach).reshape(-1).take(self.flat[first:last] - low * area)

        return np.concatenate(in_chunks(slab, planes, PLANES))

    def sample(self, coarse: Volume) -> np.ndarray:
        """Interpolate a volume on any grid at the band's voxels, and return the values (n, components)."""
        in_voxels = Grid(coarse.grid.shape, self.grid.mm_to_index @ coarse.grid.index_to_mm)
        source = Volume(np.ascontiguousarray(coarse.array.reshape(*coarse.grid.shape, -1)), in_voxels)
        return np.concatenate(in_chunks(lambda a, b: sample(source, self.voxels[a:b]), len(self), CHUNK))

    def edges(self, grey: np.ndarray) -> np.ndarray:
        """Return the magnitude of the gradient of the grid's grey values, per millimetre."""
        values = grey.reshape(-1)
        here = self.of(grey)
        _, rows, columns = self.grid.shape
        steps = zip((rows * columns, columns, 1), self.grid.spacing_mm.astype(np.float32), strict=True)
        return np.sqrt(
            sum(np.square((values.take(self.flat + stride, mode="clip") - here) / mm) for stride, mm in steps)
        )

    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions (n, 3) in the band of each voxel's next and previous neighbour on each axis.

        A missing next neighbour is given as the voxel itself, and a missing previous one as n.
        """
        return _neighbours(self.voxels, self.flat, np.array(self.grid.shape))

    def pieces(self, labels: np.ndarray) -> np.ndarray:
        """Label the connected components of equal ``labels``.

        Each voxel gets the position of its component's first.
        """
        return _pieces(self.voxels, self.flat, np.array(self.grid.shape), labels)


@kernel
def _listed(mask: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    voxels = np.empty((count, 3), np.uint16)
    flat = np.empty(count, np.int64)
    n = 0
    for z in range(mask.shape[0]):
        for y in range(mask.shape[1]):
            for x in range(mask.shape[2]):
                if mask[z, y, x]:
                    voxels[n, 0] = z
                    voxels[n, 1] = y
                    voxels[n, 2] = x
                    flat[n] = (z * mask.shape[1] + y) * mask.shape[2] + x
                    n += 1
    return voxels, flat


@kernel
def _neighbours(voxels: np.ndarray, flat: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = len(flat)
    ahead = np.empty((count, 3), np.uint32)
    behind = np.full((count, 3), count, np.uint32)
    for axis, stride in enumerate((shape[1] * shape[2], shape[2], 1)):
        other = 0
        for n in range(count):
            while other < count - 1 and flat[other] < flat[n] + stride:
                other += 1
            ahead[n, axis] = n
            if flat[other] == flat[n] + stride and voxels[n, axis] < shape[axis] - 1:
                ahead[n, axis] = other
                behind[other, axis] = n
    return ahead, behind


@kernel
def _pieces(voxels: np.ndarray, flat: np.ndarray, shape: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """First joins the voxels along x into runs. Two runs that touch then have to be joined only once."""
    count = len(labels)
    parents = np.empty(count, np.int32)
    for n in range(count):
        goes_on = voxels[n, 2] > 0 and n > 0 and flat[n - 1] == flat[n] - 1 and labels[n - 1] == labels[n]
        parents[n] = parents[n - 1] if goes_on else n
    runs = parents.copy()
    for axis, stride in enumerate((shape[1] * shape[2], shape[2])):
        other = 0
        joined = -1, -1
        for n in range(count):
            while other < count - 1 and flat[other] < flat[n] + stride:
                other += 1
            touches = flat[other] == flat[n] + stride and voxels[n, axis] < shape[axis] - 1
            if touches and labels[other] == labels[n] and (runs[n], runs[other]) != joined:
                joined = runs[n], runs[other]
                a = find_root(parents, runs[n])
                b = find_root(parents, runs[other])
                parents[max(a, b)] = min(a, b)
    for n in range(count):
        parents[n] = parents[parents[n]]
    return parents
