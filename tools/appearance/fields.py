"""Smooth fields over the scanner's space, for whatever varies slowly from place to place."""

from collections.abc import Callable

import numpy as np

from CBCTJawSegLib.core.filters import rescale
from CBCTJawSegLib.geometry import Grid, Volume

ROOM = Grid.spanning((-130, -100, -130), (130, 210, 170), 5.0)
"""Holds any head, in the scanner's space. The origin is near the middle of the bite."""


def drift(rng: np.random.Generator, size_mm: float, count: int = 1) -> Volume:
    """``count`` smooth random fields over the room, of about unit spread."""
    grid = ROOM.scaled(size_mm / ROOM.spacing_mm)
    noise = rng.standard_normal((*grid.shape, count), np.float32) * 1.7
    return Volume(noise[..., 0] if count == 1 else noise, grid)


def smoothly(grid: Grid, field: Callable[[Grid], np.ndarray]) -> np.ndarray:
    """A smooth field on a grid, worked out for every third voxel along each axis."""
    coarse = grid.scaled(3)
    return rescale(Volume(field(coarse), coarse), 1 / 3).array[tuple(slice(n) for n in grid.shape)]
