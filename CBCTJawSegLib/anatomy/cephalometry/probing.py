"""Resamples a jaw along the head's axes, and finds the extreme points of its surface between the voxels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ...core.numerics.labels import mask_of
from ...geometry import Grid, Volume

STEP_MM = 0.4
SOFTNESS_MM = 0.3
"""An extreme point is averaged over the places within about this distance of the extreme.

On a flat stretch it is then the middle of that stretch, which is repeatable from scan to scan.
"""
LOOSE_MM3 = 25.0
"""A loose piece under this size is noise or a bracket, and carries no landmark."""


@dataclass(frozen=True)
class Block:
    """A box of samples around ``centre_mm``. The rows of ``axes`` are its directions, and ``reach_mm`` its
    half-sides.
    """

    centre_mm: np.ndarray
    axes: np.ndarray
    reach_mm: tuple[float, float, float]
    step_mm: float = STEP_MM

    def offsets_mm(self, axis: int) -> np.ndarray:
        steps = round(self.reach_mm[axis] / self.step_mm)
        return np.arange(-steps, steps + 1) * self.step_mm

    def at(self, *offsets_mm: float) -> np.ndarray:
        return self.centre_mm + np.array(offsets_mm) @ self.axes

    @property
    def grid(self) -> Grid:
        matrix = np.eye(4)
        matrix[:3, :3] = self.axes.T * self.step_mm
        matrix[:3, 3] = self.at(*(self.offsets_mm(axis)[0] for axis in range(3)))
        return Grid(tuple(len(self.offsets_mm(axis)) for axis in range(3)), matrix)

    def values(self, volume: Volume, outside: float = 0.0) -> np.ndarray:
        """Sample a volume trilinearly, as float32."""
        grid = self.grid
        to_source = volume.grid.mm_to_index @ grid.index_to_mm
        if volume.array.size == 0:
            return np.full(grid.shape, outside, np.float32)
        return ndimage.affine_transform(
            volume.array, to_source, output_shape=grid.shape, output=np.float32, order=1, cval=outside
        )

    def occupancy(self, labels: Volume, jaw: int) -> np.ndarray:
        """Return how much of each sample lies within a jaw or its teeth, from 0 to 1."""
        near = labels.crop(labels.grid.box_around(self.grid.corners_mm(), 1.0))
        occupancy = self.values(near.with_array(mask_of(near.array, jaw).view(np.uint8)))
        pieces, _ = ndimage.label(occupancy > 0.25)
        occupancy[(np.bincount(pieces.ravel()) * self.step_mm**3 < LOOSE_MM3)[pieces]] = 0
        return occupancy


def heights_mm(block: Block, occupancy: np.ndarray) -> np.ndarray:
    """How far the bone reaches along the block's last axis, in each column; minus infinity without bone."""
    inside = occupancy >= 0.5
    last = occupancy.shape[-1] - 1 - inside[..., ::-1].argmax(axis=-1)
    padded = np.concatenate([occupancy, occupancy[..., -1:]], axis=-1)
    here, beyond = (np.take_along_axis(padded, last[..., None] + step, axis=-1)[..., 0] for step in (0, 1))
    between = np.clip((here - 0.5) / np.maximum(here - beyond, 1e-6), 0, 1)
    return np.where(inside.any(axis=-1), block.offsets_mm(2)[last] + between * block.step_mm, -np.inf)


def soft_peak(values: np.ndarray, positions: ArrayLike, softness: float = SOFTNESS_MM) -> float:
    """The mean of the positions where the values are near their largest."""
    weights = np.exp((values - values.max()) / softness)
    return float((weights * positions).sum() / weights.sum())


def summit(
    block: Block, occupancy: np.ndarray, *, softness_mm: float = SOFTNESS_MM
) -> tuple[np.ndarray, bool] | None:
    """The point of the bone that is furthest along the block's last axis, if there is bone.

    The flag is true if it is a real peak. It is false if the bone runs on beyond the block along either of
    the last two axes.
    """
    heights = heights_mm(block, occupancy)
    if not np.isfinite(heights).any():
        return None
    first = block.offsets_mm(0)[:, None]
    second = block.offsets_mm(1)
    u = soft_peak(heights, first, softness_mm)
    v = soft_peak(heights, second, softness_mm)
    nearness = -((first - u) ** 2 + (second - v) ** 2) / (2 * block.step_mm**2)
    on_top = heights > heights.max() - 5 * softness_mm
    height = soft_peak(nearness[on_top], heights[on_top], 1.0)
    return block.at(u, v, height), bool(abs(v) < block.reach_mm[1] - 1.5 and height < block.reach_mm[2] - 1)
