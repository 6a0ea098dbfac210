"""Turns a bone into a solid that a printer can build: filled, without specks, and nowhere too thin.

The solid is the dilation of a *core* with a ball as wide as the minimum wall. So it is nowhere thinner than
that ball, and neither is the joint between two parts whose cores are connected.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import KDTree

from ..core.numerics.runs import Runs, without_cavities
from ..geometry import Volume

COARSEST_VOXEL_MM = 0.45
"""The largest voxel that is used. Meshing voxels of this size moves a smooth surface by about 0.03 mm."""
SPECK_MM3 = 10.0
"""A loose piece under this size is noise: the smallest tooth is twenty times as large."""
JOINED_GAP_MM = 2.0
"""Pieces this close are parted by a suture, a saw cut or a faint wall, and are joined by a strut."""


@dataclass(frozen=True)
class Ball:
    """A structuring element that is ``2 * reach + 1`` voxels across, and a tenth wider than the wall."""

    reach: int
    voxel_mm: float

    @classmethod
    def of_wall(cls, wall_mm: float) -> "Ball":
        reach = max(1, math.ceil((wall_mm / COARSEST_VOXEL_MM - 0.5) / 2))
        return cls(reach, wall_mm / (2 * reach + 0.5))

    @property
    def margin(self) -> int:
        """The empty voxels that a bone needs around it to be made solid."""
        return 2 * self.reach + 3

    def dilate(self, mask: np.ndarray) -> np.ndarray:
        """Dilate as SciPy does, but much faster, by treating the ball as rows and packing voxels
        into bits.
        """
        rows = [np.packbits(mask, axis=2)]
        wide = mask.copy()
        for step in range(1, self.reach + 1):
            wide[..., step:] |= mask[..., :-step]
            wide[..., :-step] |= mask[..., step:]
            rows.append(np.packbits(wide, axis=2))
        grown = np.zeros_like(rows[0])
        for z, y in product(range(-self.reach, self.reach + 1), repeat=2):
            if (rest := (self.reach + 0.45) ** 2 - z * z - y * y) >= 0:
                grown[_shifted(z), _shifted(y)] |= rows[int(math.sqrt(rest))][_shifted(-z), _shifted(-y)]
        return np.unpackbits(grown, axis=2, count=mask.shape[2]).view(bool)

    def erode(self, mask: np.ndarray) -> np.ndarray:
        return ~self.dilate(~mask)


def _shifted(shift: int) -> slice:
    return slice(shift, None) if shift >= 0 else slice(shift)


@dataclass(frozen=True)
class Solid:
    """The printable voxels, and what was done to get them."""

    mask: Volume
    specks: int
    struts: int


def printable_solid(bone: Volume, ball: Ball) -> Solid:
    """Fill a bone's cavities, remove specks, thicken thin walls and bridge narrow gaps.

    ``bone`` is a mask with the ball's voxel size and margin. Thickening may close a leak, and so leave a new
    cavity.
    """
    mask = without_cavities(bone.array)
    runs = Runs.of(mask)
    is_speck = runs.sizes() * ball.voxel_mm**3 < SPECK_MM3
    mask.flat[runs.voxels(is_speck[runs.pieces])] = False
    core = _thickened_core(mask, ball)
    struts = _join(core, 2 * ball.reach + 1 + JOINED_GAP_MM / ball.voxel_mm)
    return Solid(bone.with_array(ball.dilate(core)), int(is_speck.sum()), struts)


def _thickened_core(mask: np.ndarray, ball: Ball) -> np.ndarray:
    """Return the core, after dilating each part that is too thin for the ball until the ball fits in it.

    Sharp edges are rounded off, and do not count as thin.
    """
    step = Ball(1, ball.voxel_mm)
    core = ball.erode(mask)
    for _ in range(ball.reach + 1):
        thin = mask & ~step.dilate(ball.dilate(core))
        if not thin.any():
            break
        mask |= step.dilate(thin)
        core = ball.erode(mask)
    return core


def _join(core: np.ndarray, longest: float) -> int:
    """Connect the core's pieces by the shortest struts, of up to ``longest`` voxels, and return how many."""
    runs = Runs.of(core)
    count = len(runs.sizes())
    if count < 2:
        return 0
    boundary = np.flatnonzero(core & Ball(1, 1.0).dilate(~core))
    points = np.column_stack(np.unravel_index(boundary, core.shape))
    piece_of = runs.pieces_at(boundary)
    sizes = np.bincount(piece_of)
    order = np.argsort(piece_of, kind="stable")
    groups = np.split(points[order], np.cumsum(sizes)[:-1])
    boxes = np.array([(group.min(axis=0), group.max(axis=0) + 1) for group in groups]).transpose(0, 2, 1)
    lengths = np.zeros((count, count))
    ends = {}
    by_size = np.argsort(-sizes)
    for rank, large in enumerate(by_size):
        tree = KDTree(groups[large], balanced_tree=False)
        smaller = by_size[rank + 1 :]
        apart = np.maximum(
            boxes[smaller, :, 0] - boxes[large, :, 1], boxes[large, :, 0] - boxes[smaller, :, 1]
        )
        for small in smaller[apart.max(axis=1) < longest]:
            distances, nearest = tree.query(groups[small], distance_upper_bound=longest)
            if np.isfinite(distances[best := distances.argmin()]):
                lengths[large, small] = distances[best]
                ends[large, small] = ends[small, large] = groups[small][best], groups[large][nearest[best]]
    forest = minimum_spanning_tree(lengths)
    for pair in zip(*forest.nonzero(), strict=True):
        core[tuple(np.linspace(*ends[pair], 2 * math.ceil(longest)).round().astype(int).T)] = True
    return int(forest.nnz)
