"""The step that classifies a scan's tissues with the tissue network, in the tiles that a region touches."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from ..core.filters import blur, in_slabs
from ..core.intensity import Normalised
from ..core.parameters import Parameters
from ..core.progress import SILENT, Progress
from ..core.sampling import Resampler
from ..core.system.onnx_runtime import Session
from ..core.system.threads import once, thread_map
from ..geometry import Box, Grid, Volume
from .odds import MOST_STEPS, PROBABILITIES, TissueOdds, logit, to_probability, to_steps
from .tiling import TileIndex, Tiling, overlap, whole_cells, widened, within
from .tissue_input import AIR_SPACES, JAW_CLASSES, OTHER_AIR
from .tissue_network import OF_AIR, OF_DENSE, OF_TOOTH, classify_block, load_tissue_network

COARSEST_VOXEL_MM = 2.2
"""The network was not trained on scans whose voxels have a larger geometric mean size."""
LEAST_DARKNESS = 0.15
"""Air is darker than tissue by this share of the air contrast. At a cropped edge, the two look alike."""
_AIR_BY_STEPS = (255 * PROBABILITIES + 0.5).astype(np.uint8)
_MOST_AIR_BY_DARKNESS = np.minimum(np.arange(256) / (2 * LEAST_DARKNESS) + 0.5, 255).astype(np.uint8)
WALL_BOOST = 1.2
"""How much thin walls are sharpened on a coarse scan's voxels, where they would otherwise average out."""


@dataclass(frozen=True, kw_only=True)
class PosedScan(Normalised):
    """A normalised scan, with each jaw's matrix from the model to it, or none if no jaws were found."""

    poses: Mapping[str, np.ndarray]


class Tile(NamedTuple):
    """The part of a tile that was classified, and what :func:`classify_block` gave for that part."""

    box: Box
    odds: np.ndarray
    jaw_classes: np.ndarray
    air_spaces: np.ndarray


@dataclass(frozen=True)
class _Mosaic:
    """One of the tiles' ODDS in a box. Its planes are put together only when needed, to save memory."""

    tiles: list[Tile]
    which: int
    box: Box

    def __getitem__(self, planes: slice) -> np.ndarray:
        levels = range(self.box[0].start, self.box[0].stop)[planes]
        box = (slice(levels.start, levels.stop), *self.box[1:])
        steps = np.full([side.stop - side.start for side in box], -MOST_STEPS, np.int8)
        for tile in self.tiles:
            both = overlap(tile.box, box)
            steps[within(both, box)] = tile.odds[self.which][within(both, tile.box)]
        return steps


@dataclass(frozen=True, eq=False)
class Tissues:
    """The tissue network's classification of a region of one scan. A tile is None if it is empty."""

    tiling: Tiling
    tiles: Mapping[TileIndex, Tile | None]

    def odds(self, grid: Grid, region_mm: np.ndarray) -> TissueOdds:
        """Return the log-odds on a part of the scan's grid. Tiles outside the region count as soft tissue."""
        tiling = self.tiling
        box = whole_cells(tiling.grid.box_around(grid.corners_mm(), grid.spacing_mm.max()))
        voxels = box if tiling.is_resampled else tiling.grid.box_of(grid)
        tiles = self._tiles_at(region_mm, box)
        cells = tiling.grid.crop(box).scaled(2)
        jaw_classes = Volume(
            np.full((*cells.shape, len(JAW_CLASSES)), 255 // len(JAW_CLASSES), np.uint8), cells
        )
        for tile in tiles:
            both = overlap(tile.box, box)
            jaw_classes.array[within(both, box, 2)] = tile.jaw_classes[within(both, tile.box, 2)]
        dense, tooth = (_Mosaic(tiles, which, voxels) for which in (OF_DENSE, OF_TOOTH))
        if not tiling.is_resampled:
            return TissueOdds(grid, dense, tooth, jaw_classes)
        return TissueOdds(
            grid, *self._resampled(dense[:], tooth[:], tiling.grid.crop(box), grid), jaw_classes
        )

    def air(self, grid: Grid) -> Volume:
        """Return the probability of air, from 0 to 255, around a grid.

        Far from bone, the grey values alone decide it.
        """
        box = self.tiling.grid.box_around(grid.corners_mm(), 1)
        air = np.empty(self.tiling.grid.crop(box).shape, np.uint8)

        def by_darkness(start: int, stop: int) -> None:
            greys = self.tiling.greys((slice(box[0].start + start, box[0].start + stop), *box[1:]))
            air[start:stop] = np.clip(0.5 - 255 / self.tiling.air_contrast * greys, 0, 255)

        def by_network(tile: Tile) -> None:
            both = overlap(tile.box, box)
            part = air[within(both, box)]
            steps = tile.odds[OF_AIR][within(both, tile.box)].view(np.uint8)
            np.minimum(_AIR_BY_STEPS.take(steps), _MOST_AIR_BY_DARKNESS.take(part), out=part)

        if air.size:
            in_slabs(by_darkness, air.shape)
        thread_map(by_network, self._tiles_at(region_of(grid), box))
        return Volume(air, self.tiling.grid.crop(box))

    def air_spaces(self, grid: Grid) -> Volume:
        """Return, around a grid, the probability from 0 to 255 that any air belongs to each of AIR_SPACES."""
        box = whole_cells(self.tiling.grid.box_around(grid.corners_mm(), 1))
        cells = self.tiling.grid.crop(box).scaled(2)
        spaces = np.zeros((*cells.shape, len(AIR_SPACES)), np.uint8)
        spaces[..., OTHER_AIR] = 255
        for tile in self._tiles_at(region_of(grid), box):
            both = overlap(tile.box, box)
            spaces[within(both, box, 2)] = tile.air_spaces[within(both, tile.box, 2)]
        return Volume(spaces, cells)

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

    def _resampled(
        self, dense: np.ndarray, tooth: np.ndarray, source: Grid, grid: Grid
    ) -> tuple[np.ndarray, np.ndarray]:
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
        return to_steps(logit(sharpened, 1e-4)), to_steps(logit(tooth_within_dense, 1e-4))


def uses_network(grid: Grid, parameters: Parameters) -> bool:
    """Decide whether the tissue network classifies a scan. If not, the paper's Eq. 7 takes its place."""
    if parameters.appearance == "auto":
        return bool(np.cbrt(grid.spacing_mm.prod()) <= COARSEST_VOXEL_MM)
    return parameters.appearance == "network"


def region_of(grid: Grid) -> np.ndarray:
    """Return points (n, 3) that span a grid, as a region for :func:`classify_tissues`."""
    return grid.scaled(8).points_mm().reshape(-1, 3)


def classify_tissues(
    scan: PosedScan, region_mm: np.ndarray, *, known: Tissues | None = None, progress: Progress = SILENT
) -> Tissues | None:
    """Tell bone, tooth, soft tissue, air and foreign objects apart in a region of a scan.

    Args:
        scan: The normalised scan, in which the head has been located.
        region_mm: Points (n, 3) that span the region.
        known: An earlier classification of this scan. The result includes it, and no work is repeated.

    Returns:
        The tissues, or None for a scan that does not use the network. The later steps take either.
    """
    if not scan.uses_network:
        return None
    tiling = (
        known.tiling
        if known
        else Tiling.of(scan.grey, scan.poses, scan.scale.air_contrast if scan.scale else 1)
    )
    tiles = dict(known.tiles) if known else {}
    whole_scan = whole_cells(tuple(slice(0, n) for n in tiling.grid.shape))
    if missing := [index for index in tiling.tiles_at(region_mm, whole_scan) if index not in tiles]:
        # The network is loaded only when a tile needs it. Those at the rim of a head are often all empty.
        classified = thread_map(partial(_classify_tile, once(load_tissue_network), tiling), missing, progress)
        tiles.update(zip(missing, classified, strict=True))
    return Tissues(tiling, MappingProxyType(tiles))


def _classify_tile(network: Callable[[], Session], tiling: Tiling, index: TileIndex) -> Tile | None:
    if (block := tiling.block_to_classify(index)) is None:
        return None
    box, greys = block
    arrays = classify_block(network(), greys, tiling.in_model_mm(widened(box)))
    for array in arrays:
        array.flags.writeable = False
    return Tile(box, *arrays)
