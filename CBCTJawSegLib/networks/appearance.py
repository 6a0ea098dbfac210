"""The learned appearance model: a small network, run with onnxruntime on the CPU, a tile at a time."""

from functools import partial
from pathlib import Path
from threading import Semaphore

import numpy as np

from ..core.filters import blur, dilate, downsample, rescale
from ..core.parameters import Parameters
from ..core.progress import SILENT, Progress
from ..core.sampling import Resampler
from ..core.system.onnx_runtime import Session, load_network
from ..core.system.threads import kernel, thread_map
from ..geometry import Box, Grid, Volume, apply, bounding_box
from .cells import AIR, BONE, FOREIGN, JAW_CLASSES, MARGIN, SOFT, TOOTH, VOXEL_MM, network_input
from .tissues import STEP, STRONGEST, Tissues, logit, to_probability, to_steps

WEIGHTS_FILE = Path(__file__).with_name("appearance.onnx")
COARSEST_VOXEL_MM = 2.2
"""The network has seen no scan with voxels coarser than this, on geometric average."""
TILE = 128
"""In the network's voxels: the most that a tile answers for."""
STRIDE = 8
"""The network's coarsest level has one value for this many voxels along each axis."""
DARK = -0.6
BRIGHT = 0.15
BLOCK = 4
REACH = 2
"""A tile is cut to the box around its blocks of voxels that are no air, and in reach of a bright one."""
LEAST_DARKNESS = 0.15
"""Air is this much darker than soft tissue, which the network takes for fog at a cropped scan's side."""
WALL_BOOST = 1.2
"""On a coarse scan's own voxels, sheets are sharpened this much, or thin walls would average out."""

Tile = tuple[int, int, int]
Answer = tuple[Box, np.ndarray, np.ndarray]
"""The part of a tile that may hold bone; there, the log-odds of dense, tooth and air, and the owners."""
_RUNNING = Semaphore(4)
"""A tile takes 0.4 GB, so many cores must not read many at once."""


def uses_network(grid: Grid, parameters: Parameters) -> bool:
    if parameters.appearance == "auto":
        return bool(np.cbrt(grid.spacing_mm.prod()) <= COARSEST_VOXEL_MM)
    return parameters.appearance == "network"


class Appearance:
    """The network's reading of one normalised scan. Each tile is read when it is first asked for, and kept.

    The tiles depend on the scan's grid alone, so a voxel's answer does not depend on what else was asked.
    """

    def __init__(self, grey: Volume) -> None:
        self._grey = grey
        spacing = grey.grid.spacing_mm
        fitting = (spacing > VOXEL_MM[0] - 1e-3) & (spacing < VOXEL_MM[1] + 1e-3)
        self._factors = np.where(fitting, 1, np.clip(spacing / 2, 0.45, VOXEL_MM[1]) / spacing)
        self._grid = grey.grid.scaled(self._factors)
        self._cuts = [
            STRIDE * np.linspace(0, -(-n // STRIDE), -(-n // TILE) + 1).round().astype(int)
            for n in self._grid.shape
        ]
        self._tiles: dict[Tile, Answer | None] = {}

    def tissues(self, grid: Grid, near_mm: np.ndarray, progress: Progress = SILENT) -> Tissues:
        """The tissues on a part of the scan's grid. Tiles with no point of ``near_mm`` count as soft."""
        box = tuple(
            slice(p.start // 2 * 2, (p.stop + 1) // 2 * 2)
            for p in self._grid.box_around(grid.corners_mm(), grid.spacing_mm.max())
        )
        answers = self._answers(box, near_mm, progress)
        same = (self._factors == 1).all()
        voxels = self._grid.box_of(grid) if same else box
        dense, tooth = thread_map(partial(np.full, self._grid.crop(voxels).shape, dtype=np.int8), [-127] * 2)
        cells = self._grid.crop(box).scaled(2)
        jaw_classes = np.full((*cells.shape, JAW_CLASSES), 255 // JAW_CLASSES, np.uint8)

        def paste(answer: Answer) -> None:
            core, odds, tile_jaw_classes = answer
            both = _overlap(core, voxels)
            dense[_within(both, voxels)], tooth[_within(both, voxels)] = odds[:2, *_within(both, core)]
            both = _overlap(core, box)
            jaw_classes[_within(both, box, 2)] = tile_jaw_classes[_within(both, core, 2)]

        thread_map(paste, answers)
        if not same:
            dense, tooth = self._on(grid, self._grid.crop(box), (dense, tooth))
        return Tissues(grid, dense, tooth, Volume(jaw_classes, cells))

    def air(self, grid: Grid) -> Volume:
        """The probability of air, on the network's voxels around a grid. Far from bone the greys tell it."""
        box = self._grid.box_around(grid.corners_mm(), 1)
        air = np.clip(-self._greys(box), 0, 1)
        for core, odds, _ in self._answers(box, grid.scaled(8).points_mm()):
            both = _overlap(core, box)
            part = air[_within(both, box)]
            part[...] = np.minimum(to_probability(odds[2][_within(both, core)]), part / (2 * LEAST_DARKNESS))
        return Volume(air, self._grid.crop(box))

    def _answers(self, box: Box, near_mm: np.ndarray, progress: Progress = SILENT) -> list[Answer]:
        """Those of the tiles that hold one of the points in the box."""
        index = apply(self._grid.mm_to_index, near_mm).reshape(-1, 3)
        index = index[((index >= [p.start for p in box]) & (index < [p.stop for p in box])).all(axis=1)]
        places = [
            np.searchsorted(c, along, "right") - 1 for c, along in zip(self._cuts, index.T, strict=True)
        ]
        wanted = [(z, y, x) for z, y, x in np.unique(np.stack(places, axis=1), axis=0).tolist()]
        if new := [tile for tile in wanted if tile not in self._tiles]:
            answers = thread_map(partial(self._read, load_network(WEIGHTS_FILE)), new, progress)
            self._tiles.update(zip(new, answers, strict=True))
        return [answer for tile in wanted if (answer := self._tiles[tile])]

    def _on(self, grid: Grid, fine: Grid, odds: tuple[np.ndarray, np.ndarray]) -> list[np.ndarray]:
        """The log-odds on the scan's own voxels."""

        def averaged(array: np.ndarray) -> Volume:
            width_mm = np.sqrt(np.maximum(grid.spacing_mm**2 - fine.spacing_mm**2, 0) / 12)
            return Resampler(grid).values(blur(Volume(array, fine), width_mm))

        share = to_probability(odds[0])
        dense = averaged(share)
        tooth = averaged(share * to_probability(odds[1])).array
        sheets = (dense.array - blur(dense, 0.8 * grid.spacing_mm * (self._factors < 1)).array).clip(0)
        sharpened = np.minimum(dense.array + WALL_BOOST * sheets, 1)
        return [to_steps(logit(p, 1e-4)) for p in (sharpened, np.minimum(tooth / (dense.array + 1e-4), 1))]

    def _read(self, session: Session, tile: Tile) -> Answer | None:
        whole = tuple(slice(cuts[n], cuts[n + 1]) for cuts, n in zip(self._cuts, tile, strict=True))
        read = _widened(whole)
        greys = self._greys(read)
        blocks = rescale(Volume(greys, self._grid.crop(read)), BLOCK).array
        worth = dilate(blocks > BRIGHT, REACH) & dilate(blocks > DARK, 1)
        lit = bounding_box(worth[_within(whole, read, BLOCK)])
        if lit is None:
            return None
        # Every tile starts on the same lattice, so that neighbours agree where they meet.
        steps = [(BLOCK * p.start // STRIDE, -(-BLOCK * p.stop // STRIDE)) for p in lit]
        core = tuple(
            slice(w.start + STRIDE * a, w.start + STRIDE * b) for w, (a, b) in zip(whole, steps, strict=True)
        )
        with _RUNNING:
            scores = session.run(None, {"cells": network_input(greys[_within(_widened(core), read)])})[0]
        odds = np.empty((3, *(2 * n for n in scores.shape[:3])), np.int8)
        jaw_classes = np.empty((*scores.shape[:3], JAW_CLASSES), np.uint8)
        _unpack(scores, odds, jaw_classes)
        return core, odds, jaw_classes

    def _greys(self, box: Box) -> np.ndarray:
        """The network's voxels in a box that may reach beyond the scan. There it is air."""
        if (self._factors == 1).all():
            margins = [
                (max(-p.start, 0), max(p.stop - n, 0)) for p, n in zip(box, self._grid.shape, strict=True)
            ]
            return np.pad(
                self._grey.array[*(slice(max(p.start, 0), p.stop) for p in box)], margins, constant_values=-1
            )
        grid = self._grid.crop(box)
        part = self._grey.crop(self._grey.grid.box_around(grid.corners_mm(), 1))
        return Resampler(grid).values(downsample(part, VOXEL_MM[0]), outside=-1).array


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


@kernel
def _unpack(scores: np.ndarray, odds: np.ndarray, jaw_classes: np.ndarray) -> None:
    """From each cell's scores: the three log-odds of its voxels, and its owners' probabilities."""
    first_jaw_class = scores.shape[3] - JAW_CLASSES
    most = np.float32(STRONGEST)
    for z in range(scores.shape[0]):
        for y in range(scores.shape[1]):
            for x in range(scores.shape[2]):
                cell = scores[z, y, x]
                for n in range(8):
                    soft = cell[8 * SOFT + n]
                    air = cell[8 * AIR + n]
                    foreign = cell[8 * FOREIGN + n]
                    bone = cell[8 * BONE + n]
                    tooth = cell[8 * TOOTH + n]
                    high = max(bone, tooth)
                    low = max(soft, air, foreign)
                    dense = high - low
                    if abs(dense) < most + 1:
                        others = np.exp(soft - low) + np.exp(air - low) + np.exp(foreign - low)
                        dense += np.log((np.exp(bone - high) + np.exp(tooth - high)) / others)
                    k = 2 * z + (n >> 2)
                    j = 2 * y + (n >> 1 & 1)
                    i = 2 * x + (n & 1)
                    odds[0, k, j, i] = np.rint(min(max(dense, -most), most) / STEP)
                    odds[1, k, j, i] = np.rint(min(max(tooth - bone, -most), most) / STEP)
                    odds[2, k, j, i] = np.rint(min(max(air - max(high, soft, foreign), -most), most) / STEP)
                skull = cell[first_jaw_class]
                mandible = cell[first_jaw_class + 1]
                neither = cell[first_jaw_class + 2]
                top = max(skull, mandible, neither)
                shares = np.exp(skull - top), np.exp(mandible - top), np.exp(neither - top)
                for n in range(JAW_CLASSES):
                    jaw_classes[z, y, x, n] = 255 * shares[n] / (shares[0] + shares[1] + shares[2]) + 0.5
