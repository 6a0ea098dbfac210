"""Corrects the level of bone in a normalised scan, which :func:`.intensity.normalise` can only estimate."""

from dataclasses import dataclass

import numpy as np

from ..geometry import Box, Grid, Volume, apply
from .filters import downsample
from .intensity import BRIGHTEST
from .sampling import sample
from .system.threads import kernel


@dataclass(frozen=True)
class CorrectedGrey:
    """Grey values that are corrected as they are read, since a corrected copy would take 4 bytes a voxel.

    The ``level`` of bone in the ``estimated`` values becomes 1.
    """

    estimated: Volume
    level: float = 1.0

    @property
    def grid(self) -> Grid:
        return self.estimated.grid

    def whole(self) -> Volume:
        return with_bone_at(self.estimated, self.level)

    def crop(self, box: Box) -> Volume:
        return with_bone_at(self.estimated.crop(box), self.level)

    def at(self, points_mm: np.ndarray) -> np.ndarray:
        """Interpolate at points (n, 3). Beyond the grid, the nearest value is taken."""
        index = np.clip(apply(self.grid.mm_to_index, points_mm), 0, np.array(self.grid.shape) - 1)
        return sample(self.crop(self.grid.box_around(apply(self.grid.index_to_mm, index), 1)), points_mm)

    def downsampled(self, voxel_mm: float) -> Volume:
        return downsample(self.estimated, voxel_mm, convert=lambda planes: _corrected(planes, self.level))


def with_bone_at(grey: Volume, level: float) -> Volume:
    """Return a copy whose values above soft tissue are scaled so that ``level`` becomes 1."""
    return grey.with_array(_corrected(grey.array, level))


def _corrected(values: np.ndarray, level: float) -> np.ndarray:
    out = np.array(values, np.float32, order="C")
    _correct(out.reshape(-1), np.float32(level))
    return out


@kernel
def _correct(values: np.ndarray, level: np.float32) -> None:
    for n in range(len(values)):
        values[n] = min(values[n] / level, np.float32(BRIGHTEST)) if values[n] > 0 else values[n]
