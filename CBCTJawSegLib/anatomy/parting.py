"""Separates a row of teeth into single teeth. Each tooth is a cluster of the parting network's votes."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import log_softmax

from ..convex.refine import SMALLEST_TOOTH_MM3, Segmentation
from ..core.filters import blur, dilate
from ..core.numerics.labels import box_where
from ..core.numerics.rotations import rigid_part
from ..core.numerics.warp import Warp
from ..core.sampling import Resampler
from ..core.structures import LOWER_TEETH, UPPER_TEETH
from ..geometry import Grid, Volume, apply, indices_of
from ..networks.parting import votes_of
from .arch import Shape

ROWS = {"upper": UPPER_TEETH, "lower": LOWER_TEETH}
VOXEL_MM = 0.45
"""Single teeth are held as the centres of voxels of this size."""
BIN_MM = 0.5
"""Votes are counted in bins of this size."""
SPREAD_MM = 0.8
"""The counts are smoothed by this much, which is about how far the votes scatter."""
APART_MM = 1.5
"""The centres of two teeth are at least this far apart along some axis."""
CORE_MM = 1.5
"""A vote within this distance of a centre surely belongs to it."""
JOINING_MM = 2.0
"""A loose piece joins a tooth that lies within this distance."""


def teeth_in_row(labels: Segmentation, jaw: str, warp: Warp, tooth_map: Volume | None = None) -> list[Shape]:
    """Return one jaw's teeth, in their order along the arch. ``tooth_map`` is as for :func:`single_teeth`."""
    box = box_where(labels.array, lambda part: part == ROWS[jaw], 1.5 / labels.grid.spacing_mm)
    if box is None:
        return []
    part = labels.grid.crop(box)
    grid = part.scaled(VOXEL_MM / part.spacing_mm)
    row = Resampler(grid).labels(labels.crop(box), confidence=labels.confidence[box]).array == ROWS[jaw]
    return single_teeth(Volume(row, grid), jaw, warp, tooth_map)


def single_teeth(row: Volume, jaw: str, warp: Warp, tooth_map: Volume | None = None) -> list[Shape]:
    """Return the teeth in a mask with cubic voxels, in their order along the arch.

    Each value of ``tooth_map``, other than 0, is the outline of one tooth.
    """
    voxel_mm3 = float(np.prod(row.grid.spacing_mm))
    if row.array.sum() * voxel_mm3 < SMALLEST_TOOTH_MM3:
        return []
    votes, scores = votes_of(row, np.linalg.inv(rigid_part(warp.matrix)))
    centres = _centres(votes, SMALLEST_TOOTH_MM3 / voxel_mm3)
    if not len(centres):
        return []
    away_mm, owners = KDTree(centres).query(votes)
    points = apply(row.grid.index_to_mm, indices_of(row.array).astype(np.float32))
    sure = away_mm < CORE_MM
    # A voxel whose vote goes astray, as a long root's tip does, joins the tooth that it is attached to.
    gap_mm, nearest = KDTree(points[sure], balanced_tree=False).query(points[~sure])
    pieces = ndimage.label(row.array)[0][row.array]
    held = np.isin(pieces[~sure], [*np.unique(pieces[sure]), *np.unique(pieces[~sure][gap_mm < JOINING_MM])])
    owners[~sure] = np.where(held, owners[sure][nearest], -1)
    if tooth_map is not None:
        values = Resampler(row.grid).labels(tooth_map, where=row.array).array[row.array]
        _follow_outlines(owners, sure, values, SMALLEST_TOOTH_MM3 / voxel_mm3)
    shapes = [
        Shape(points[owners == n], voxel_mm3, jaw, warp, log_softmax(scores[owners == n].mean(axis=0)))
        for n in np.flatnonzero(np.bincount(owners[sure]) * voxel_mm3 >= SMALLEST_TOOTH_MM3 / 2)
    ]
    return sorted(shapes, key=lambda shape: shape.along_mm)


def _follow_outlines(owners: np.ndarray, sure: np.ndarray, outlines: np.ndarray, least_voxels: float) -> None:
    """Give each outline to the tooth that most of its sure votes are for, from the largest down.

    If it has no sure votes, or that tooth is taken, an outline of ``least_voxels`` is a tooth of its own.
    This changes ``owners`` and ``sure``.
    """
    sizes = np.bincount(outlines)[1:]
    taken = set()
    for index in np.argsort(-sizes)[: np.count_nonzero(sizes)]:
        own = outlines == index + 1
        owner = np.bincount(owners[sure & own]).argmax() if (sure & own).any() else None
        if (owner is None or owner in taken) and sizes[index] >= least_voxels:
            owner = owners.max() + 1
            sure |= own
        if owner is not None:
            owners[own] = owner
            taken.add(owner)


def _centres(votes: np.ndarray, least: float) -> np.ndarray:
    """Return the peaks of the votes' density that have at least ``least`` votes close by."""
    grid = Grid.spanning(votes.min(axis=0) - 2, votes.max(axis=0) + 2, BIN_MM)
    bins = np.ravel_multi_index(np.rint(apply(grid.mm_to_index, votes)).astype(np.intp).T, grid.shape)
    counts = np.bincount(bins, minlength=np.prod(grid.shape)).reshape(grid.shape).astype(np.float32)
    density = blur(Volume(counts, grid), SPREAD_MM).array
    tops = (density == dilate(density, APART_MM / BIN_MM)) & (counts > 0)
    peaks = apply(grid.index_to_mm, indices_of(tops))
    away_mm, owners = KDTree(peaks).query(votes)
    return peaks[np.bincount(owners[away_mm < CORE_MM], minlength=len(peaks)) >= least]
