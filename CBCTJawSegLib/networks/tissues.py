"""The step that classifies a scan's tissues with the tissue network.

The scan is divided into tiles, and only the tiles that a region touches are classified. The tiles depend on
the scan's grid alone, so a voxel gets the same answer whichever region was asked for.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from ..core.filters import blur, dilate, downsample, rescale
from ..core.intensity import Normalised
from ..core.parameters import Parameters
from ..core.progress import SILENT, Progress
from ..core.sampling import Resampler
from ..core.system.onnx_runtime import Session
from ..core.system.threads import thread_map
from ..geometry import Box, Grid, Volume, apply, bounding_box
from .cells import JAW_CLASSES, MARGIN, STRIDE, VOXEL_MM
from .odds import TissueOdds, logit, to_probability, to_steps
from .tissue_network import classify_block, load_tissue_network

COARSEST_VOXEL_MM = 2.2
"""The network was not trained on scans whose voxels have a larger geometric mean size."""
TILE = 128
"""The largest side of a tile, in the network's voxels."""
BLOCK = 4
"""To find the part of a tile that may hold bone, the tile is averaged in blocks of this many voxels."""
DARK = -0.6
"""A block with a lower mean grey value is air."""
BRIGHT = 0.15
"""A block with a higher mean grey value may hold bone."""
REACH = 2
"""The network classifies what lies within this many blocks of a bright block."""
LEAST_DARKNESS = 0.15
"""Air is at least this much darker than soft tissue. At a cropped edge, the network confuses the two."""
WALL_BOOST = 1.2
"""How much thin walls are sharpened on a coarse scan's voxels, where they would otherwise average out."""

TileIndex = tuple[int, int, int]


class Tile(NamedTuple):
    """The part of a tile that may hold bone, and what :func:`classify_block` gave for that part."""

    box: Box
    odds: np.ndarray
    jaw_classes: np.ndarray


@dataclass(frozen=True, eq=False)
class Tiling:
    """A scan on the network's ``grid``, whose voxels are ``factors`` times the scan's, divided into tiles."""

    grey: Volume
    factors: np.ndarray
    grid: Grid
    edges: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, grey: Volume) -> "Tiling":
        spacing = grey.grid.spacing_mm
        trained_on = (spacing > VOXEL_MM[0] - 1e-3) & (spacing < VOXEL_MM[1] + 1e-3)
        factors = np.where(trained_on, 1, np.clip(spacing / 2, 0.45, VOXEL_MM[1]) / spacing)
        grid = grey.grid.scaled(factors)
        edges = tuple(
            STRIDE * np.linspace(0, -(-n // STRIDE), -(-n // TILE) + 1).round().astype(int)
            for n in grid.shape
        )
        return cls(grey, factors, grid, edges)

    @property
    def is_resampled(self) -> bool:
        return bool((self.factors != 1).any())

    def tiles_at(self, points_mm: np.ndarray, box: Box) -> list[TileIndex]:
        """Return the tiles that hold any of the points that lie in ``box``."""
        index = apply(self.grid.mm_to_index, np.asarray(points_mm, float)).reshape(-1, 3)
        index = index[((index >= [p.start for p in box]) & (index < [p.stop for p in box])).all(axis=1)]
        places = [
            np.searchsorted(edges, along, "right") - 1
            for edges, along in zip(self.edges, index.T, strict=True)
        ]
        return [(z, y, x) for z, y, x in np.unique(np.stack(places, axis=1), axis=0).tolist()]

    def greys(self, box: Box) -> np.ndarray:
        """Return the grey values in a box of the network's grid. Whatever lies beyond the scan is air."""
        if not self.is_resampled:
            inside = tuple(slice(max(p.start, 0), p.stop) for p in box)
            beyond = [
                (max(-p.start, 0), max(p.stop - n, 0)) for p, n in zip(box, self.grid.shape, strict=True)
            ]
            return np.pad(self.grey.array[inside], beyond, constant_values=-1)
        grid = self.grid.crop(box)
        part = self.grey.crop(self.grey.grid.box_around(grid.corners_mm(), 1))
        return Resampler(grid).values(downsample(part, VOXEL_MM[0]), outside=-1).array


@dataclass(frozen=True, eq=False)
class Tissues:
    """The tissue network's classification of a region of one scan. A tile is None if it holds no bone."""

    tiling: Tiling
    tiles: Mapping[TileIndex, Tile | None]

    def odds(self, grid: Grid, region_mm: np.ndarray) -> TissueOdds:
        """Return the log-odds on a part of the scan's grid. Tiles outside the region count as soft tissue."""
        tiling = self.tiling
        box = _whole_cells(tiling.grid.box_around(grid.corners_mm(), grid.spacing_mm.max()))
        voxels = box if tiling.is_resampled else tiling.grid.box_of(grid)
        shape = tiling.grid.crop(voxels).shape
        dense, tooth = thread_map(partial(np.full, shape, dtype=np.int8), [-127] * 2)
        cells = tiling.grid.crop(box).scaled(2)
        jaw_classes = np.full((*cells.shape, JAW_CLASSES), 255 // JAW_CLASSES, np.uint8)

        def paste(tile: Tile) -> None:
            both = _overlap(tile.box, voxels)
            dense[_within(both, voxels)] = tile.odds[0][_within(both, tile.box)]
            tooth[_within(both, voxels)] = tile.odds[1][_within(both, tile.box)]
            both = _overlap(tile.box, box)
            jaw_classes[_within(both, box, 2)] = tile.jaw_classes[_within(both, tile.box, 2)]

        thread_map(paste, self._tiles_at(region_mm, box))
        if tiling.is_resampled:
            dense, tooth = self._resampled(dense, tooth, tiling.grid.crop(box), grid)
        return TissueOdds(grid, dense, tooth, Volume(jaw_classes, cells))

    def air(self, grid: Grid) -> Volume:
        """Return the probability of air around a grid. Far from bone, the grey values alone decide it."""
        box = self.tiling.grid.box_around(grid.corners_mm(), 1)
        air = np.clip(-self.tiling.greys(box), 0, 1)
        for tile in self._tiles_at(region_of(grid), box):
            both = _overlap(tile.box, box)
            part = air[_within(both, box)]
            by_network = to_probability(tile.odds[2][_within(both, tile.box)])
            part[...] = np.minimum(by_network, part / (2 * LEAST_DARKNESS))
        return Volume(air, self.tiling.grid.crop(box))

    def joined(self, other: "Tissues | None") -> "Tissues":
        """Return these tiles together with those of another classification of the same scan."""
        if other is None:
            return self
        return Tissues(self.tiling, MappingProxyType({**other.tiles, **self.tiles}))

    def _tiles_at(self, region_mm: np.ndarray, box: Box) -> list[Tile]:
        wanted = self.tiling.tiles_at(region_mm, box)
        if not self.tiles.keys() >= set(wanted):
            raise ValueError("The tissues were classified in a smaller region than this step needs.")
        return [tile for index in wanted if (tile := self.tiles[index])]

    def _resampled(self, dense: np.ndarray, tooth: np.ndarray, source: Grid, grid: Grid) -> list[np.ndarray]:
        """Carry log-odds from the network's voxels to the scan's, by averaging the probabilities."""

        def averaged(array: np.ndarray) -> Volume:
            width_mm = np.sqrt(np.maximum(grid.spacing_mm**2 - source.spacing_mm**2, 0) / 12)
            return Resampler(grid).values(blur(Volume(array, source), width_mm))

        probability = to_probability(dense)
        dense_share = averaged(probability)
        tooth_share = averaged(probability * to_probability(tooth)).array
        surroundings = blur(dense_share, 0.8 * grid.spacing_mm * (self.tiling.factors < 1)).array
        walls = (dense_share.array - surroundings).clip(0)
        sharpened = np.minimum(dense_share.array + WALL_BOOST * walls, 1)
        tooth_within_dense = np.minimum(tooth_share / (dense_share.array + 1e-4), 1)
        return [to_steps(logit(share, 1e-4)) for share in (sharpened, tooth_within_dense)]


def uses_network(grid: Grid, parameters: Parameters) -> bool:
    """Decide whether the tissue network classifies a scan. If not, the paper's Eq. 7 takes its place."""
    if parameters.appearance == "auto":
        return bool(np.cbrt(grid.spacing_mm.prod()) <= COARSEST_VOXEL_MM)
    return parameters.appearance == "network"


def region_of(grid: Grid) -> np.ndarray:
    """Return points (n, 3) that span a grid, as a region for :func:`classify_tissues`."""
    return grid.scaled(8).points_mm().reshape(-1, 3)


def classify_tissues(
    scan: Normalised, region_mm: np.ndarray, *, known: Tissues | None = None, progress: Progress = SILENT
) -> Tissues | None:
    """Tell bone, tooth, soft tissue, air and foreign objects apart in a region of a scan.

    Args:
        scan: The normalised scan.
        region_mm: Points (n, 3) that span the region.
        known: An earlier classification of this scan. The result includes it, and no work is repeated.

    Returns:
        The tissues, or None for a scan that does not use the network. The later steps take either.
    """
    if not scan.uses_network:
        return None
    tiling = known.tiling if known else Tiling.of(scan.grey)
    tiles = dict(known.tiles) if known else {}
    whole_scan = _whole_cells(tuple(slice(0, n) for n in tiling.grid.shape))
    if missing := [index for index in tiling.tiles_at(region_mm, whole_scan) if index not in tiles]:
        classified = thread_map(partial(_classify_tile, load_tissue_network(), tiling), missing, progress)
        tiles.update(zip(missing, classified, strict=True))
    return Tissues(tiling, MappingProxyType(tiles))


def _classify_tile(network: Session, tiling: Tiling, index: TileIndex) -> Tile | None:
    whole = tuple(slice(edges[n], edges[n + 1]) for edges, n in zip(tiling.edges, index, strict=True))
    with_margin = _widened(whole)
    greys = tiling.greys(with_margin)
    blocks = rescale(Volume(greys, tiling.grid.crop(with_margin)), BLOCK).array
    may_hold_bone = dilate(blocks > BRIGHT, REACH) & dilate(blocks > DARK, 1)
    in_blocks = bounding_box(may_hold_bone[_within(whole, with_margin, BLOCK)])
    if in_blocks is None:
        return None
    # Every box starts on a multiple of the stride, so that neighbouring tiles agree where they meet.
    in_strides = [(BLOCK * p.start // STRIDE, -(-BLOCK * p.stop // STRIDE)) for p in in_blocks]
    box = tuple(
        slice(side.start + STRIDE * first, side.start + STRIDE * last)
        for side, (first, last) in zip(whole, in_strides, strict=True)
    )
    odds, jaw_classes = classify_block(network, greys[_within(_widened(box), with_margin)])
    odds.flags.writeable = False
    jaw_classes.flags.writeable = False
    return Tile(box, odds, jaw_classes)


def _whole_cells(box: Box) -> Box:
    """Widen a box to even bounds, since jaw classes are given for cells of two voxels a side."""
    return tuple(slice(p.start // 2 * 2, (p.stop + 1) // 2 * 2) for p in box)


def _widened(box: Box) -> Box:
    return tuple(slice(p.start - MARGIN, p.stop + MARGIN) for p in box)


def _overlap(one: Box, other: Box) -> Box:
    return tuple(
        slice(max(a.start, b.start), max(min(a.stop, b.stop), a.start, b.start))
        for a, b in zip(one, other, strict=True)
    )


def _within(part: Box, whole: Box, step: int = 1) -> Box:
    return tuple(
        slice((p.start - w.start) // step, (p.stop - w.start) // step)
        for p, w in zip(part, whole, strict=True)
    )
