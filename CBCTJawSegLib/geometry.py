"""Arrays that carry their geometry. Arrays are indexed (z, y, x); points are LPS millimetres (x, y, z)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

Box = tuple[slice, ...]
Arrays = Mapping[str, np.ndarray]


def apply(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Transforms ``points`` (..., 3) by a 4 x 4 matrix. float32 points stay float32."""
    points = np.asarray(points)
    matrix = matrix.astype(np.float32 if points.dtype == np.float32 else np.float64)
    moved = points.reshape(-1, 3) @ matrix[:3, :3].T
    for axis in range(3):  # Faster than broadcasting over rows of three.
        moved[:, axis] += matrix[axis, 3]
    return moved.reshape(points.shape)


def about(centre_mm: ArrayLike, linear: np.ndarray, shift_mm: ArrayLike = 0.0) -> np.ndarray:
    """Returns the 4 x 4 matrix that applies ``linear`` around a centre and then shifts."""
    matrix = np.eye(4)
    matrix[:3, :3] = linear
    matrix[:3, 3] = np.asarray(centre_mm) - linear @ np.asarray(centre_mm) + np.asarray(shift_mm)
    return matrix


def six_around(points_mm: np.ndarray, away_mm: float) -> np.ndarray:
    """Returns, for each point, the six (..., 6, 3) that lie this far from it along the axes."""
    return points_mm[..., None, :] + away_mm * np.concatenate([np.eye(3), -np.eye(3)])


def indices_of(mask: np.ndarray) -> np.ndarray:
    """Returns the indices (n, 3) of the true voxels. ``np.argwhere`` takes up to ten times as long."""
    return np.transpose(np.unravel_index(np.flatnonzero(mask.astype(bool, copy=False)), mask.shape))


def bounding_box(mask: np.ndarray, margin: ArrayLike = 0) -> Box | None:
    """Returns the slices around all true voxels, widened by ``margin`` voxels. None if none is true."""
    # For bytes, the maximum is many times as fast as ``any``.
    mask = (mask if mask.itemsize == 1 else mask != 0).view(np.uint8)
    # It is that fast only along rising addresses, so a flipped view is read the other way round.
    rows, columns = (slice(None, None, -1 if stride < 0 else 1) for stride in mask.strides[1:])
    mask = mask[:, rows, columns]
    levels = np.flatnonzero(mask.max(axis=(1, 2), initial=0))
    if not len(levels):
        return None
    planes = mask[levels[0] : levels[-1] + 1].max(axis=0)[rows, columns]
    spans = levels, np.flatnonzero(planes.max(axis=1)), np.flatnonzero(planes.max(axis=0))
    margins = np.broadcast_to(np.ceil(margin).astype(int), 3)
    return tuple(
        slice(max(int(span[0] - m), 0), min(int(span[-1] + m) + 1, n))
        for span, m, n in zip(spans, margins, mask.shape, strict=True)
    )


@dataclass(frozen=True, eq=False)
class Grid:
    """Where the voxels of an array lie. ``index_to_mm`` takes an array index (z, y, x) to a point."""

    shape: tuple[int, ...]
    index_to_mm: np.ndarray

    @classmethod
    def of(cls, image: sitk.Image) -> "Grid":
        matrix = np.eye(4)
        matrix[:3, :3] = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing())[:, ::-1]
        matrix[:3, 3] = image.GetOrigin()
        return cls(image.GetSize()[::-1], matrix)

    @classmethod
    def spanning(cls, low_mm: ArrayLike, high_mm: ArrayLike, voxel_mm: float) -> "Grid":
        """Returns an axis-aligned grid that covers the box between two corners, and has the same centre."""
        low = np.asarray(low_mm, float)
        high = np.asarray(high_mm, float)
        size = np.ceil((high - low) / voxel_mm - 1e-6).astype(int) + 1
        matrix = np.eye(4)
        matrix[:3, :3] = np.eye(3)[:, ::-1] * voxel_mm
        matrix[:3, 3] = (low + high - (size - 1) * voxel_mm) / 2
        return cls(tuple(int(n) for n in size[::-1]), matrix)

    @property
    def spacing_mm(self) -> np.ndarray:
        """Voxel size along each array axis."""
        return np.linalg.norm(self.index_to_mm[:3, :3], axis=0)

    @cached_property
    def mm_to_index(self) -> np.ndarray:
        return np.linalg.inv(self.index_to_mm)

    def place(self, image: sitk.Image) -> sitk.Image:
        """Gives an image this grid's geometry, and returns it."""
        spacing = self.spacing_mm
        image.SetSpacing(spacing[::-1].tolist())
        image.SetDirection((self.index_to_mm[:3, :3] / spacing)[:, ::-1].ravel().tolist())
        image.SetOrigin(self.index_to_mm[:3, 3].tolist())
        return image

    def corners_mm(self) -> np.ndarray:
        return apply(self.index_to_mm, list(product(*((0, n - 1) for n in self.shape))))

    def points_mm(self) -> np.ndarray:
        """The centre of every voxel, as float32 (z, y, x, 3)."""
        z, y, x = (np.outer(np.arange(n), self.index_to_mm[:3, axis]) for axis, n in enumerate(self.shape))
        rows = (y[:, None] + x + self.index_to_mm[:3, 3]).astype(np.float32).reshape(1, -1)
        return (np.tile(z.astype(np.float32), rows.size // 3) + rows).reshape(*self.shape, 3)

    def contains(self, points_mm: ArrayLike) -> np.ndarray:
        index = apply(self.mm_to_index, points_mm)
        z, y, x = (np.abs(index[..., axis] - (n - 1) / 2) <= n / 2 for axis, n in enumerate(self.shape))
        return z & y & x

    def box_of(self, part: "Grid") -> Box:
        """Returns the slices that cut the grid ``part`` out of this one: the inverse of :meth:`crop`."""
        first = np.rint(self.mm_to_index @ part.index_to_mm[:, 3])[:3].astype(int)
        return tuple(slice(start, start + n) for start, n in zip(first, part.shape, strict=True))

    def box_around(self, points_mm: ArrayLike, margin_mm: float) -> Box:
        """The slices of this grid that hold the points, with a margin. They may be empty."""
        index = apply(self.mm_to_index, points_mm).reshape(-1, 3)
        margin = margin_mm / self.spacing_mm
        low = np.clip(np.floor(index.min(axis=0) - margin), 0, self.shape)
        high = np.clip(np.ceil(index.max(axis=0) + margin) + 1, 0, self.shape)
        return tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))

    def box_of_planes(self, start: int, stop: int) -> Box:
        """Returns the box of the whole planes from ``start`` to ``stop``."""
        return (slice(start, stop), *(slice(0, n) for n in self.shape[1:]))

    def crop(self, box: Box) -> "Grid":
        shift = about(np.zeros(3), np.eye(3), [part.start for part in box])
        return Grid(tuple(part.stop - part.start for part in box), self.index_to_mm @ shift)

    def scaled(self, factors: ArrayLike) -> "Grid":
        """Returns a grid whose voxels are ``factors`` times as large.

        It starts at the same outer corner as this one, and covers all of it.
        """
        scale = np.broadcast_to(np.asarray(factors, float), 3)
        shape = np.ceil(np.array(self.shape) / scale - 1e-6).astype(int)
        step = about(np.full(3, -0.5), np.diag(scale))
        return Grid(tuple(int(n) for n in shape), self.index_to_mm @ step)


@dataclass(frozen=True, eq=False)
class Volume:
    """An array on a grid. A fourth axis, if any, holds the components of each voxel."""

    array: np.ndarray
    grid: Grid

    @classmethod
    def of(cls, image: sitk.Image) -> "Volume":
        """A copy of the image, in the order that it is stored in."""
        return cls(sitk.GetArrayFromImage(image), Grid.of(image))

    @classmethod
    def view_of(cls, image: sitk.Image) -> "Volume":
        """The same without a copy. It is read-only, and valid only while the image lives."""
        return cls(sitk.GetArrayViewFromImage(image), Grid.of(image))

    def to_image(self) -> sitk.Image:
        return self.grid.place(sitk.GetImageFromArray(self.array, isVector=self.array.ndim == 4))

    def with_array(self, array: np.ndarray) -> "Volume":
        """Another array on the same grid."""
        return Volume(array, self.grid)

    def crop(self, box: Box) -> "Volume":
        return Volume(self.array[box], self.grid.crop(box))

    def subsampled(self, step_mm: float) -> "Volume":
        """Returns a view of voxels that are about ``step_mm`` apart. They are not averaged."""
        step = np.maximum(np.round(step_mm / self.grid.spacing_mm - 1e-3), 1).astype(int)
        array = self.array[:: step[0], :: step[1], :: step[2]]
        return Volume(array, Grid(array.shape[:3], self.grid.index_to_mm @ np.diag([*step, 1])))

    def nonzero_mm(self) -> np.ndarray:
        """Returns the positions (n, 3) of the voxels that are not 0."""
        return apply(self.grid.index_to_mm, indices_of(self.array))

    def upright(self) -> "Volume":
        """Returns a view whose axes are swapped and flipped to run as nearly as they can along S, P and L.

        No value is interpolated. So what is computed from the view does not depend on the order in which the
        file stored its axes.
        """
        directions = self.grid.index_to_mm[:3, :3] / self.grid.spacing_mm
        orders = [order for order in product(range(3), repeat=3) if len(set(order)) == 3]
        order = max(orders, key=lambda o: np.abs(directions[[2, 1, 0], o]).sum())
        array = self.array.transpose(order)
        matrix = self.grid.index_to_mm[:, [*order, 3]]
        for axis in range(3):
            if matrix[2 - axis, axis] < 0:
                array = np.flip(array, axis)
                matrix[:, 3] += matrix[:, axis] * (array.shape[axis] - 1)
                matrix[:, axis] *= -1
        return Volume(array, Grid(array.shape, matrix))

    def to_arrays(self, name: str) -> dict[str, np.ndarray]:
        return {name: self.array, f"{name}_index_to_mm": self.grid.index_to_mm}

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str) -> "Volume":
        array = arrays[name]
        return cls(array, Grid(array.shape[:3], arrays[f"{name}_index_to_mm"]))
