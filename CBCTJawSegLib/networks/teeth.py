"""A small network that reads a row of teeth. Each voxel votes for its tooth's centre, and for its kind.

It sees only the row's shape, with the jaw held straight, so no scanner's greys can mislead it.
"""

from pathlib import Path

import numpy as np

from ..core.filters import blur
from ..core.sampling import Resampler, sample
from ..core.system.onnx_runtime import load_network
from ..geometry import Grid, Volume, apply
from .cells import MARGIN, STRIDE, to_cells, to_voxels

WEIGHTS_FILE = Path(__file__).with_name("teeth.onnx")
VOXEL_MM = 0.9
KINDS = 8
"""From the central incisor to the wisdom tooth."""
STEP_MM = 4.0
"""The unit of the network's offsets."""
FLATTENED = np.array([1, 1, 1 / 3], np.float32)
"""Votes are cast in a space whose heights count less: a tooth is long, and its neighbours stand beside it."""


def votes_of(row: Volume, to_straight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the voxels of a mask, in array order: the centres (n, 3) and the kinds' scores (n, KINDS).

    ``to_straight`` is the rigid motion that holds the jaw as the model's is.
    """
    points = apply(to_straight @ row.grid.index_to_mm, np.argwhere(row.array).astype(np.float32))
    grid = Grid.spanning(points.min(axis=0) - 2, points.max(axis=0) + 2, VOXEL_MM)
    grid = grid.crop(tuple(slice(0, -(-n // STRIDE) * STRIDE) for n in grid.shape))
    straight = Volume(row.array, Grid(row.grid.shape, to_straight @ row.grid.index_to_mm))
    share = Resampler(grid).values(blur(straight, VOXEL_MM / 4), outside=0).array
    cells = load_network(WEIGHTS_FILE).run(None, {"cells": to_cells(np.pad(share, MARGIN))})[0]
    offsets = np.stack([to_voxels(cells[..., 8 * axis : 8 * axis + 8]) for axis in range(3)], axis=-1)
    # Between two teeth, a mean of their offsets would point at neither.
    nearest = tuple(np.rint(apply(grid.mm_to_index, points)).astype(np.intp).T)
    centres = grid.points_mm()[nearest] * FLATTENED + STEP_MM * offsets[nearest]
    return centres, sample(Volume(cells[..., -KINDS:], grid.scaled(2)), points)
