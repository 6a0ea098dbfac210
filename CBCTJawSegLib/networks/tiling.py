"""A scan in the tissue network's voxels, divided into tiles; and the arithmetic of their boxes.

The tiles depend on the scan alone, so a voxel gets the same answer whichever region was asked for.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..core.filters import dilate, downsample, rescale
from ..core.sampling import Resampler
from ..geometry import Box, Grid, Volume, apply, bounding_box, indices_of
from .cells import MARGIN, STRIDE, VOXEL_MM
from .tissue_input import PLACE_STEP, beyond_air_spaces_mm

TILE = 128
"""The largest side of a tile, in the network's voxels."""
DARK = -0.6
"""A cube of PLACE_STEP voxels with a lower mean grey value is air."""
BRIGHT = 0.15
"""One with a higher mean grey value may hold bone."""
REACH = 2
"""The network classifies what lies within this many cubes of a bright one."""
AROUND_AIR_SPACES_MM = 6.0
"""It also classifies the air this close to the usual places of the sinuses and the pharynx."""

TileIndex = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Tiling:
    """A scan on the network's ``grid``, whose voxels are ``factors`` times the scan's, divided into tiles.

    ``to_model`` has a matrix from the scan to the head model for each jaw, or none if no jaws were located.
    ``air_contrast`` is the scan's :attr:`.GreyScale.air_contrast`.
    """

    grey: Volume
    to_model: Mapping[str, np.ndarray]
    factors: np.ndarray
    grid: Grid
    edges: tuple[np.ndarray, ...]
    air_contrast: float

    @classmethod
    def of(cls, grey: Volume, poses: Mapping[str, np.ndarray], air_contrast: float) -> "Tiling":
        spacing = grey.grid.spacing_mm
        trained_on = (spacing > VOXEL_MM[0] - 1e-3) & (spacing < VOXEL_MM[1] + 1e-3)
        factors = np.where(trained_on, 1, np.clip(spacing / 2, 0.45, VOXEL_MM[1]) / spacing)
        grid = grey.grid.scaled(factors)
        edges = tuple(
            STRIDE * np.linspace(0, -(-n // STRIDE), -(-n // TILE) + 1).round().astype(int)
            for n in grid.shape
        )
        to_model = {jaw: np.linalg.inv(pose) for jaw, pose in poses.items()}
        return cls(grey, to_model, factors, grid, edges, air_contrast)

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
        is_held = np.zeros([len(edges) for edges in self.edges], bool)
        is_held[tuple(places)] = True
        return [(z, y, x) for z, y, x in indices_of(is_held).tolist()]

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

    def in_model_mm(self, box: Box) -> dict[str, np.ndarray]:
        """By jaw, return the points of the model that lie at a box's cubes of PLACE_STEP voxels."""
        points_mm = self.grid.crop(box).scaled(PLACE_STEP).points_mm()
        return {jaw: apply(matrix, points_mm) for jaw, matrix in self.to_model.items()}

    def block_to_classify(self, index: TileIndex) -> tuple[Box, np.ndarray] | None:
        """Return the part of a tile that may hold bone or an air space, or None if there is none.

        Its grey values come with it, and include the network's margin.
        """
        whole = tuple(slice(edges[n], edges[n + 1]) for edges, n in zip(self.edges, index, strict=True))
        with_margin = widened(whole)
        greys = self.greys(with_margin)
        cubes = rescale(Volume(greys, self.grid.crop(with_margin)), PLACE_STEP).array
        wanted = dilate(cubes > BRIGHT, REACH) & dilate(cubes > DARK, 1)
        if self.to_model:
            beyond_mm = beyond_air_spaces_mm(self.in_model_mm(with_margin)["upper"]).min(axis=-1)
            wanted |= dilate(cubes < self.air_contrast * DARK / 2, 1) & (beyond_mm < AROUND_AIR_SPACES_MM)
        in_cubes = bounding_box(wanted[within(whole, with_margin, PLACE_STEP)])
        if in_cubes is None:
            return None
        # Every box starts on a multiple of the stride, so that neighbouring tiles agree where they meet.
        in_strides = [(PLACE_STEP * p.start // STRIDE, -(-PLACE_STEP * p.stop // STRIDE)) for p in in_cubes]
        box = tuple(
            slice(side.start + STRIDE * first, side.start + STRIDE * last)
            for side, (first, last) in zip(whole, in_strides, strict=True)
        )
        return box, greys[within(widened(box), with_margin)]


def whole_cells(box: Box) -> Box:
    """Widen a box to even bounds, since classes are given for cells of two voxels a side."""
    return tuple(slice(p.start // 2 * 2, (p.stop + 1) // 2 * 2) for p in box)


def widened(box: Box) -> Box:
    return tuple(slice(p.start - MARGIN, p.stop + MARGIN) for p in box)


def overlap(one: Box, other: Box) -> Box:
    return tuple(
        slice(max(a.start, b.start), max(min(a.stop, b.stop), a.start, b.start))
        for a, b in zip(one, other, strict=True)
    )


def within(part: Box, whole: Box, step: int = 1) -> Box:
    """Return where ``part`` lies in an array of ``whole`` that has one value for ``step`` voxels."""
    return tuple(
        slice((p.start - w.start) // step, (p.stop - w.start) // step)
        for p, w in zip(part, whole, strict=True)
    )
