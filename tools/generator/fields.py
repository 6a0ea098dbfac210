"""Smooth fields over the scanner's space, for whatever varies slowly from place to place."""

from collections.abc import Callable

import numpy as np

from CBCTJawSegLib.core.filters import rescale
from CBCTJawSegLib.geometry import Grid, Volume

ROOM = Grid.spanning((-130, -100, -130), (130, 210, 170), 5.0)
"""Holds any head, in the scanner's space. The origin is near the middle of the bite."""
UNIT_SPREAD = 1.7
"""Makes up for the spread that white noise loses when it is interpolated."""
STEP = 3


def drift(rng: np.random.Generator, size_mm: float, count: int = 1) -> Volume:
    """``count`` smooth random fields over the room, of about unit spread."""
    grid = ROOM.scaled(size_mm / ROOM.spacing_mm)
    noise = rng.standard_normal((*grid.shape, count), np.float32) * UNIT_SPREAD
    return Volume(noise[..., 0] if count == 1 else noise, grid)


def smooth_noise(grid: Grid, size_mm: float, rng: np.random.Generator) -> np.ndarray:
    """Return a field like those of :func:`drift`, on any grid."""
    factors = size_mm / grid.spacing_mm
    coarse = grid.scaled(factors)
    noise = Volume(UNIT_SPREAD * rng.standard_normal(coarse.shape, np.float32), coarse)
    return rescale(noise, 1 / factors).array[tuple(slice(n) for n in grid.shape)]


def coarse_points_mm(grid: Grid) -> np.ndarray:
    """Return the points at which :func:`smoothly` works a field out."""
    return grid.scaled(STEP).points_mm()


def smoothly(grid: Grid, field: Callable[[Grid], np.ndarray]) -> np.ndarray:
    """A smooth field on a grid, worked out for one voxel in STEP along each axis."""
    coarse = grid.scaled(STEP)
    return rescale(Volume(field(coarse), coarse), 1 / STEP).array[tuple(slice(n) for n in grid.shape)]
