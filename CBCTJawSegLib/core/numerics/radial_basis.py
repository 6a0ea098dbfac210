"""Smooth displacement fields from a few coefficients: of radial basis functions, or of shape modes."""

import numpy as np

from ...geometry import Grid, Volume


class RadialBasis:
    """Gaussian radial basis functions whose centres lie ``width_mm`` apart over an axis-aligned grid.

    Standard normal coefficients give a displacement with a standard deviation of ``size_mm`` on each axis.
    """

    def __init__(self, grid: Grid, width_mm: float, size_mm: float) -> None:
        low, high = grid.corners_mm()[[0, -1], ::-1]
        self._width_mm = width_mm
        self._size_mm = size_mm
        self._centres = [
            np.arange(a - width_mm / 2, b + width_mm, width_mm) for a, b in zip(low, high, strict=True)
        ]
        self.shape = (*(len(centres) for centres in self._centres), 3)

    def bases(self, grid: Grid) -> list[np.ndarray]:
        """Returns a matrix for each axis, with a row for each grid position and a column for each centre."""
        first = grid.index_to_mm[2::-1, 3]
        bases = []
        for centres, start, step, count in zip(
            self._centres, first, grid.spacing_mm, grid.shape, strict=True
        ):
            offsets = (start + step * np.arange(count)[:, None] - centres) / (0.8 * self._width_mm)
            basis = np.exp(-(offsets**2) / 2) * (np.abs(offsets) < 4)
            bases.append(
                (basis * self._size_mm ** (1 / 3) / (0.8 * np.sqrt(np.pi)) ** 0.5).astype(np.float32)
            )
        return bases

    def field(self, coefficients: np.ndarray, grid: Grid) -> np.ndarray:
        return separable(coefficients.reshape(self.shape).astype(np.float32), self.bases(grid))


def separable(array: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    """Multiply the three spatial axes of a (z, y, x, 3) array by one matrix each."""
    z, y, x = matrices
    array = (z @ array.reshape(len(array), -1)).reshape(len(z), array.shape[1], -1)
    array = (y @ array).reshape(-1, array.shape[2])
    return (array @ np.kron(x.T, np.eye(3, dtype=np.float32))).reshape(len(z), len(y), len(x), 3)


def shape_field(modes: Volume, amounts: np.ndarray) -> Volume:
    """Returns the displacement field for the given number of standard deviations of each shape mode."""
    return modes.with_array((by_mode(modes.array) @ amounts.astype(np.float32)).reshape(*modes.grid.shape, 3))


def by_mode(array: np.ndarray) -> np.ndarray:
    """Reshapes an array whose last axis runs over (axis, mode), so that each mode has one column."""
    return array.reshape(-1, array.shape[-1] // 3)
