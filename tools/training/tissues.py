"""What the tissue network learns: patches of generated scans, given where in the head they lie."""

from collections.abc import Mapping
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from torch import Tensor

from CBCTJawSegLib.core.filters import blur, dilate, downsample
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.sampling import Resampler, sample
from CBCTJawSegLib.core.structures import JAWS, LOWER_TEETH, MANDIBLE, MAXILLA, OTHER_DENSE, UPPER_TEETH
from CBCTJawSegLib.geometry import Box, Grid, Volume, about, apply
from CBCTJawSegLib.networks import tissue_input as network
from CBCTJawSegLib.networks.cells import MARGIN, VOXEL_MM

from ..generator import truth
from ..generator.cone_beam import TILE
from .augmentation import varied_greys, with_a_slab_painted_out
from .examples import Example, examples_in
from .loop import Arrays, Batch, Figures, Task, ratio, stacked
from .unet import Design

TISSUES = {
    network.SOFT: (0,),
    network.AIR: truth.AIRS,
    network.BONE: (MAXILLA, MANDIBLE, OTHER_DENSE),
    network.TOOTH: (UPPER_TEETH, LOWER_TEETH),
    network.FOREIGN: (truth.FOREIGN,),
    network.CANAL: (truth.CANAL,),
    network.IMPLANT: (truth.IMPLANT,),
}
"""The labels of the truth that each of the network's classes stands for."""
JAW_CLASSES = {
    network.SKULL: (MAXILLA, UPPER_TEETH),
    network.MANDIBLE: (MANDIBLE, LOWER_TEETH, truth.CANAL),
    network.OTHER_BONE: (OTHER_DENSE,),
}
AIR_SPACES = {
    network.OTHER_AIR: (truth.AIR,),
    network.SINUS: (truth.SINUS,),
    network.PHARYNX: (truth.PHARYNX,),
}
DESIGN = Design(
    inputs=network.INPUTS,
    widths=(16, 48, 96),
    down=(1, 2, 3),
    up=(1, 2),
    head=48,
    outputs=sum(network.OUTPUTS),
    margin=MARGIN // 2,
)
PATCHES = ((2, 64), (4, 48), (2, 64), (3, 56), (2, 80))
"""How many patches make a batch, and their size. Small ones show more people, and large ones more context."""
SCORED_SHARE = 0.16
"""The loss is taken over this share of a patch's cells, since the last layers cost as much as the rest."""
AT_A_BORDER = 8.0
"""A cell that holds two labels is this many times as likely to be scored, and weighs that much less."""
WALL_WEIGHT = 3.5
"""Thin walls count more than their surroundings: a hole is worse than a bulge."""
RARE_WEIGHT = 3.0
"""The weight of canals and implants, which fill few voxels."""
TIP_MM = 2.0
CORNERS = np.argwhere(np.ones((2, 2, 2)))


def task(work: Path) -> Task:
    return Task(DESIGN, partial(_batch, work), _loss, _figures, validation_batches=60, adam_rate=2e-3)


def _table(classes: Mapping[int, tuple[int, ...]]) -> np.ndarray:
    """By label of the truth, its class; -1 for a label that is in none."""
    table = np.full(256, -1, np.int8)
    for number, labels in classes.items():
        table[list(labels)] = number
    return table


def thin_walls(labels: np.ndarray) -> np.ndarray:
    """The skull where it is under three voxels thick."""
    outside = (labels != MAXILLA) & (labels != UPPER_TEETH)
    return (labels == MAXILLA) & ~dilate(~dilate(outside, 1), 1)


@lru_cache(maxsize=4096)
def _centres_mm(scan: Example) -> np.ndarray:
    """Places for patches. Most are at what is hard, such as joints, thin walls, canals and cysts."""
    sparse = (slice(None, None, 3),) * 3
    labels = np.array(scan.labels[sparse])
    is_decoy = (labels == 0) & (scan.grey[sparse] > 0.25) & ~dilate(~np.isin(labels, truth.NOT_SOLID), 1)
    jaws = np.isin(labels, (*JAW_CLASSES[network.SKULL], *JAW_CLASSES[network.MANDIBLE]))
    is_hollow = (labels == 0) & ~dilate(~dilate(jaws, 3), 4)
    wanted = (
        (np.isin(labels, TISSUES[network.TOOTH]), 20),
        (labels == MANDIBLE, 14),
        (labels == MAXILLA, 14),
        (thin_walls(np.array(scan.labels))[sparse], 20),
        (dilate(labels == MANDIBLE, 3) & (labels == MAXILLA), 26),
        (labels == truth.CANAL, 30),
        (labels == truth.FOREIGN, 6),
        (labels == truth.IMPLANT, 20),
        (labels == OTHER_DENSE, 6),
        (labels == truth.PHARYNX, 6),
        (labels == truth.SINUS, 4),
        (is_decoy, 8),
        (is_hollow, 14),
        (~dilate(labels != MAXILLA, 3), 14),
        (labels == 0, 6),
    )
    rng = np.random.default_rng(0)
    voxels = [3 * rng.choice(np.argwhere(mask), 10 * share) for mask, share in wanted if mask.sum() > 40]
    return apply(scan.grid.index_to_mm, np.concatenate(voxels))


def _batch(work: Path, rng: np.random.Generator, held_out: bool) -> Arrays:
    scans = examples_in(work, held_out=held_out)
    count, size = PATCHES[rng.integers(len(PATCHES))]
    return stacked(
        [_example(scans[n], size, rng, varied=not held_out) for n in rng.choice(len(scans), count)]
    )


def _example(scan: Example, size: int, rng: np.random.Generator, *, varied: bool) -> Arrays:
    whole = scan.grid.scaled(max(VOXEL_MM[0] / scan.grid.spacing_mm[0], 1))
    centre = apply(whole.mm_to_index, rng.choice(_centres_mm(scan))) + rng.uniform(-size / 3, size / 3, 3)
    first = np.rint(centre - size / 2).clip(-8, np.maximum(np.array(whole.shape) - size + 8, -8)).astype(int)
    grid = whole.crop(tuple(slice(start, start + size) for start in first))
    is_mirrored = varied and rng.random() < 0.5
    if is_mirrored:
        grid = Grid(grid.shape, grid.index_to_mm @ about(np.full(3, (size - 1) / 2), np.diag([1, 1, -1])))
    box = scan.grid.box_around(grid.corners_mm(), 1)
    part = Volume(scan.grey_in(box), scan.grid.crop(box))
    if varied and rng.random() < 0.3:
        # Many real scans are blurred well beyond their voxel size, and their canals are then faint.
        part = blur(part, rng.uniform(0.2, 0.5) * rng.uniform(0.8, 1.2, 3))
    grey = Resampler(grid).values(downsample(part, VOXEL_MM[0]), outside=-1).array
    labels = _labels_on(grid, scan, box)
    if varied:
        if rng.random() < 0.2:
            grey, labels = with_a_slab_painted_out(grey, labels, rng)
        grey = varied_greys(grey, rng)
    in_model_mm = _in_model_mm(scan, grid.scaled(network.PLACE_STEP), is_mirrored, rng)
    is_located = not varied or rng.random() > 0.04

    scored, cell_weights = _cells_to_score(labels, rng)
    cells = np.stack(np.unravel_index(scored, (size // 2,) * 3), axis=-1)
    voxels = tuple(np.moveaxis(2 * cells[:, None] + CORNERS, -1, 0))
    walls = thin_walls(labels)
    true = labels[voxels]
    tissues = _table(TISSUES)[true]
    weights = np.where(walls[voxels], WALL_WEIGHT, 1)
    weights[np.isin(true, (truth.CANAL, truth.IMPLANT))] = RARE_WEIGHT
    return {
        "cells": network.tissue_input(grey, in_model_mm if is_located else {}),
        "scored": scored,
        "cell_weights": cell_weights,
        "tissues": tissues,
        "weights": weights * (tissues >= 0) * (1 + 0.4 * dilate(walls, 1)[voxels]),
        "jaw_classes": _shares(true, JAW_CLASSES),
        "air_spaces": _shares(true, AIR_SPACES) * _is_in_the_field(scan, grid, 2 * cells)[:, None],
        "walls": walls[voxels],
        "tips": np.zeros(true.shape) if varied else _root_tips(scan, grid, box)[voxels],
    }


def _is_in_the_field(scan: Example, grid: Grid, voxels: np.ndarray) -> np.ndarray:
    """The padding looks like air, but belongs to no air space. The library leaves it out."""
    half = (np.array(scan.grid.shape) - 1) / 2
    offsets = apply(scan.grid.mm_to_index @ grid.index_to_mm, voxels) - half
    return (np.abs(offsets[:, 0]) < half[0] - 1) & (
        np.hypot(offsets[:, 1], offsets[:, 2]) < half[1] - TILE / 2
    )


def _cells_to_score(labels: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices of some cells, and weights with which they stand for all cells."""
    first, *others = (labels[z::2, y::2, x::2] for z, y, x in CORNERS)
    is_at_a_border = np.logical_or.reduce([first != other for other in others]) | (first == truth.CANAL)
    chances = np.where(is_at_a_border.ravel(), AT_A_BORDER, 1)
    count = int(SCORED_SHARE * first.size)
    # Evenly spaced steps through the summed chances repeat fewer cells than independent draws would.
    summed = np.cumsum(chances)
    scored = np.searchsorted(summed, (np.arange(count) + rng.random(count)) * summed[-1] / count)
    return scored, chances.mean() / chances[scored]


def _labels_on(grid: Grid, scan: Example, box: Box) -> np.ndarray:
    """The skull wins where it fills over a third of a voxel, so that walls stay closed on a coarser grid."""
    labels = Volume(np.array(scan.labels[box]), scan.grid.crop(box))
    votes = np.where(labels.array == MAXILLA, np.uint8(9), np.uint8(5))
    return Resampler(grid).labels(labels, outside=truth.AIR, confidence=votes).array


def _shares(labels: np.ndarray, classes: Mapping[int, tuple[int, ...]]) -> np.ndarray:
    """From the labels (cells, 8), the share of each cell's voxels that has each class."""
    return (_table(classes)[labels][..., None] == np.arange(len(classes))).mean(axis=1, dtype=np.float32)


def _in_model_mm(scan: Example, grid: Grid, is_mirrored: bool, rng: np.random.Generator) -> Arrays:
    """The true model coordinates, with errors like those of a fitted pose, and at times far greater ones.

    An affine pose is furthest off far from the teeth. Given exact joints, the network would tell the condyle
    from the skull by its place alone.
    """
    both_mm = sample(scan.model_mm, grid.points_mm())
    from_teeth_mm = np.linalg.norm(both_mm[..., :3].mean(axis=(0, 1, 2)))
    error_mm = min(1.2 + 0.055 * from_teeth_mm, 6) * rng.choice([1, 2], p=[0.8, 0.2])
    in_model_mm = {}
    for jaw, true_mm in zip(JAWS, np.split(both_mm, 2, axis=-1), strict=True):
        turn = rotation(*rng.normal(0, error_mm, 3)) * rng.normal(1, 0.06, 3)
        error = about(true_mm.mean(axis=(0, 1, 2)), turn, rng.normal(0, error_mm, 3))
        in_model_mm[jaw] = apply(error, true_mm) * np.array([-1 if is_mirrored else 1, 1, 1], np.float32)
    return in_model_mm


def _root_tips(scan: Example, grid: Grid, box: Box) -> np.ndarray:
    numbers = Resampler(grid).labels(Volume(np.array(scan.numbers[box]), scan.grid.crop(box))).array
    tips = np.zeros(grid.shape, bool)
    points = grid.points_mm()
    for tooth in scan.teeth:
        own = numbers == tooth.number
        tips[own] = points[own] @ tooth.along[:3] + tooth.along[3] > tooth.length_mm - TIP_MM
    return tips


def _split(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    tissues, jaw_classes, air_spaces = scores.split(list(network.OUTPUTS), dim=-1)
    return tissues.unflatten(-1, (len(TISSUES), 8)), jaw_classes, air_spaces


def _loss(batch: Batch, scores: Tensor) -> Tensor:
    tissues, jaw_classes, air_spaces = _split(scores)
    log_chances = tissues.log_softmax(dim=-2)
    of_truth = log_chances.gather(-2, batch["tissues"].long().clamp(min=0)[..., None, :])[..., 0, :]
    by_tissue = (of_truth * batch["weights"]).mean(dim=-1)
    by_jaw = (jaw_classes.log_softmax(dim=-1) * batch["jaw_classes"]).sum(dim=-1)
    by_space = (air_spaces.log_softmax(dim=-1) * batch["air_spaces"]).sum(dim=-1)
    cross_entropy = -((by_tissue + 0.5 * by_jaw + 0.6 * by_space) * batch["cell_weights"]).mean()
    # The canal fills too little of a patch to be learned from the cross-entropy alone.
    found = log_chances[..., network.CANAL, :].exp()
    true = batch["tissues"] == network.CANAL
    weights = batch["cell_weights"][..., None]
    canal_miss = ((found - true.float()) ** 2 * weights).sum() / (((found**2 + true) * weights).sum() + 30)
    return 5 * cross_entropy + 0.3 * canal_miss


def _figures(batch: Batch, scores: Tensor) -> Figures:
    tissues, _, air_spaces = _split(scores)
    weights = batch["cell_weights"][..., None] * (batch["tissues"] >= 0)
    best = tissues.argmax(dim=-2)

    def dice(found: Tensor, true: Tensor) -> Tensor:
        return ratio(2 * weights * (found & true), weights * found + weights * true)

    def share_found(tissue: int, where: Tensor) -> Tensor:
        return ratio(weights * where * (best == tissue), weights * where)

    figures = {
        f"{name} Dice": dice(best == tissue, batch["tissues"] == tissue)
        for name, tissue in {
            "bone": network.BONE,
            "tooth": network.TOOTH,
            "foreign": network.FOREIGN,
            "canal": network.CANAL,
            "implant": network.IMPLANT,
        }.items()
    }
    is_scored = batch["air_spaces"].sum(dim=-1, keepdim=True) > 0
    for name, space in {"sinus": network.SINUS, "pharynx": network.PHARYNX}.items():
        figures[f"{name} Dice"] = dice(
            is_scored & (best == network.AIR) & (air_spaces.argmax(dim=-1, keepdim=True) == space),
            is_scored
            & (batch["tissues"] == network.AIR)
            & (batch["air_spaces"].argmax(dim=-1, keepdim=True) == space),
        )
    figures["thin walls found"] = share_found(network.BONE, batch["walls"])
    figures["root tips found"] = share_found(network.TOOTH, batch["tips"])
    return figures
