"""The transform that every registration step refines."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ...geometry import Arrays, Grid, Volume, apply
from ..filters import blur
from ..sampling import corner_strides, first_corner, sample, transformed, trilinear
from ..system.threads import in_chunks, kernel

SETTLED_MM = 0.03
"""The inversion of a warp stops once its error is below this."""


@dataclass(frozen=True, eq=False)
class Warp:
    """Takes a model point p to the scan point ``matrix (p + field(p))``. The field is in model space."""

    matrix: np.ndarray
    field: Volume

    @classmethod
    def linear(cls, matrix: np.ndarray, grid: Grid) -> "Warp":
        return cls(matrix, Volume(np.zeros((*grid.shape, 3), np.float32), grid))

    def to_scan(self, model_mm: ArrayLike) -> np.ndarray:
        points = np.asarray(model_mm, np.float32)
        return apply(self.matrix, points + sample(self.field, points))

    def to_model(self, scan_mm: ArrayLike) -> np.ndarray:
        """Inverts the warp by a damped fixed-point iteration.

        It converges for stretches of up to threefold.
        """
        goal = apply(np.linalg.inv(self.matrix), np.asarray(scan_mm, np.float32).reshape(-1, 3))
        field = np.ascontiguousarray(self.field.array)
        to_index = self.field.grid.mm_to_index.astype(np.float32)
        parts = in_chunks(lambda a, b: _invert_displacement(goal[a:b], field, to_index), len(goal), 8000)
        return np.concatenate(parts).reshape(np.shape(scan_mm))

    @cached_property
    def squeeze(self) -> Volume:
        """The factor by which the field changes volume around each model point.

        The model always has teeth. Where the scan has none, the fit squeezes them flat on to the ridge.
        """
        grid = self.field.grid
        z, y, x = (
            np.gradient(self.field.array, axis=axis) + grid.index_to_mm[:3, axis].astype(np.float32)
            for axis in range(3)
        )
        change = np.einsum("...i,...i", z, np.cross(y, x)) / np.float32(np.linalg.det(grid.index_to_mm))
        return blur(Volume(change, grid), 2.0)

    def to_arrays(self, name: str) -> dict[str, np.ndarray]:
        return {f"{name}_matrix": self.matrix, **self.field.to_arrays(f"{name}_field")}

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str) -> "Warp":
        field = Volume.from_arrays(arrays, f"{name}_field")
        return cls(arrays[f"{name}_matrix"], field.with_array(field.array.astype(np.float32)))


@kernel
def _invert_displacement(goal: np.ndarray, field: np.ndarray, to_index: np.ndarray) -> np.ndarray:
    """Finds for each goal the point p at which p + field(p) equals the goal.

    All points take each step together, since one point's steps would have to wait for each other.
    """
    points = goal.copy()
    flat = field.reshape(field.size)
    cube = corner_strides(field.shape, 3)
    unsettled = np.arange(len(goal))
    count = len(goal)
    for step in range(31):
        pace = np.float32(0.65 if step else 1)
        before, count = count, 0
        for n in unsettled[:before]:
            z, y, x = transformed(to_index, points[n, 0], points[n, 1], points[n, 2])
            first, shares = first_corner(field.shape, z, y, x)
            square = np.float32(0)
            for axis in range(3):
                error = goal[n, axis] - points[n, axis] - trilinear(flat, 3 * first + axis, cube, shares)
                points[n, axis] += error * pace
                square += error * error
            unsettled[count] = n
            count += int((step == 0) | (square >= SETTLED_MM**2))
    return points
