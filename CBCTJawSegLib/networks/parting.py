"""The parting network. Each voxel of a row of teeth votes for its tooth's centre, and for its kind.

The network sees only the row's mask, in the model's orientation, so grey values cannot mislead it.
"""

from pathlib import Path

import numpy as np

from ..core.filters import blur
from ..core.sampling import Resampler, sample
from ..core.system.onnx_runtime import load_network
from ..core.system.threads import once
from ..geometry import Grid, Volume, apply, indices_of
from .cells import MARGIN, STRIDE, to_cells, to_voxels

WEIGHTS_FILE = Path(__file__).with_name("parting.onnx")
VOXEL_MM = 0.9
KINDS = 8
"""The number of kinds of tooth, from the central incisor to the wisdom tooth."""
STEP_MM = 4.0
"""The unit of the network's offsets."""
FLATTENED = np.array([1, 1, 1 / 3], np.float32)
"""Scales the space in which votes are cast.

Height counts less, because neighbouring teeth stand side by side.
"""
_network = once(lambda: load_network(WEIGHTS_FILE))
"""It is kept, because a run uses it four times, and loading takes longer than running it."""


def votes_of(row: Volume, to_straight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre (n, 3) and the kinds' scores (n, KINDS) that each voxel of a mask votes for.

    The voxels are in array order. ``to_straight`` is the rigid motion that turns the jaw to the model's
    orientation.
    """
    points = apply(to_straight @ row.grid.index_to_mm, indices_of(row.array).astype(np.float32))
    grid = Grid.spanning(points.min(axis=0) - 2, points.max(axis=0) + 2, VOXEL_MM)
    grid = grid.crop(tuple(slice(0, -(-n // STRIDE) * STRIDE) for n in grid.shape))
    straight = Volume(row.array, Grid(row.grid.shape, to_straight @ row.grid.index_to_mm))
    share = Resampler(grid).values(blur(straight, VOXEL_MM / 4), outside=0).array
    cells = _network().run(None, {"cells": to_cells(np.pad(share, MARGIN))})[0]
    offsets = np.stack([to_voxels(cells[..., 8 * axis : 8 * axis + 8]) for axis in range(3)], axis=-1)
    # The offsets are not interpolated. Between two teeth, their mean would point at neither.
    nearest = tuple(np.rint(apply(grid.mm_to_index, points)).astype(np.intp).T)
    centres = grid.points_mm()[nearest] * FLATTENED + STEP_MM * offsets[nearest]
    return centres, sample(Volume(cells[..., -KINDS:], grid.scaled(2)), points)
