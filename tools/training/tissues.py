"""What the tissue network learns: patches of generated scans, given where in the head they lie."""

from collections.abc import Mapping
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from CBCTJawSegLib.core.filters import dilate, downsample
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.sampling import Resampler, sample
from CBCTJawSegLib.core.structures import JAWS, LOWER_TEETH, MANDIBLE, MAXILLA, OTHER_DENSE, UPPER_TEETH
from CBCTJawSegLib.geometry import Box, Grid, Volume, about, apply
from CBCTJawSegLib.model.distances import model_distances_mm
from CBCTJawSegLib.networks.cells import network_input, to_cells

from ..generator import truth
from .augmentation import varied_greys
from .examples import Example, examples_in
from .loop import Arrays, Batch, Figures, Task, ratio, stacked
from .unet import Design

TISSUES = {
    "soft": (0,),
    "air": truth.AIRS,
    "bone": (MAXILLA, MANDIBLE, OTHER_DENSE),
    "tooth": (UPPER_TEETH, LOWER_TEETH),
    "foreign": (truth.FOREIGN,),
    "canal": (truth.CANAL,),
    "implant": (truth.IMPLANT,),
}
"""The network scores these for each voxel. Each stands for some labels of the truth."""
JAW_CLASSES = {
    "skull": (MAXILLA, UPPER_TEETH),
    "mandible": (MANDIBLE, LOWER_TEETH, truth.CANAL),
    "other bone": (OTHER_DENSE,),
}
AIR_SPACES = {"other air": (truth.AIR,), "sinus": (truth.SINUS,), "pharynx": (truth.PHARYNX,)}
"""For each cell, it scores whose any bone there is, and which space any air there is."""
OUTPUTS = (8 * len(TISSUES), len(JAW_CLASSES), len(AIR_SPACES))
NEAR = (("upper", "upper"), ("hollows", "upper"), ("lower", "lower"))
"""Beside a cell's 8 grey values, it is given both jaws' model coordinates, and how near these parts are."""
DESIGN = Design(
    inputs=8 + 5 + len(NEAR), widths=(16, 48, 96), down=(1, 2, 3), up=(1, 2), head=48, outputs=sum(OUTPUTS)
)
FINEST_MM = 0.4
"""The product averages finer scans down to this."""
PATCHES = ((3, 64), (2, 80), (3, 64), (2, 96))
"""How many patches make a batch, and their size. Small ones show more people, and large ones more context."""
WALL_WEIGHT = 1.75
"""Thin walls count more than their surroundings: a hole is worse than a bulge."""
CANAL_WEIGHT = 3.0
TIP_MM = 2.0


def task(work: Path) -> Task:
    return Task(DESIGN, partial(_batch, work), _loss, _figures, validation_batches=30)


def _table(classes: Mapping[str, tuple[int, ...]]) -> np.ndarray:
    """By label of the truth, the number of its class; -1 for a label that is in none."""
    table = np.full(256, -1, np.int8)
    for number, labels in enumerate(classes.values()):
        table[list(labels)] = number
    return table


def _thin_walls(labels: np.ndarray) -> np.ndarray:
    """The skull where it is under three voxels thick."""
    outside = (labels != MAXILLA) & (labels != UPPER_TEETH)
    return (labels == MAXILLA) & ~dilate(~dilate(outside, 1), 1)


@lru_cache(maxsize=4096)
def _centres_mm(scan: Example) -> np.ndarray:
    """Places for patches, most of them at what is hard: joints, thin walls, canals and bright soft tissue."""
    sparse = (slice(None, None, 3),) * 3
    labels = np.array(scan.labels[sparse])
    is_decoy = (labels == 0) & (scan.grey[sparse] > 0.25) & ~dilate(~np.isin(labels, truth.NOT_SOLID), 1)
    wanted = (
        (np.isin(labels, TISSUES["tooth"]), 20),
        (labels == MANDIBLE, 14),
        (labels == MAXILLA, 14),
        (_thin_walls(np.array(scan.labels))[sparse], 20),
        (dilate(labels == MANDIBLE, 3) & (labels == MAXILLA), 22),
        (labels == truth.CANAL, 14),
        (np.isin(labels, (truth.FOREIGN, truth.IMPLANT)), 6),
        (labels == OTHER_DENSE, 6),
        (labels == truth.PHARYNX, 5),
        (is_decoy, 8),
        (labels == 0, 6),
    )
    rng = np.random.default_rng(0)
    voxels = [3 * rng.choice(np.argwhere(mask), 10 * share) for mask, share in wanted if mask.sum() > 60]
    return apply(scan.grid.index_to_mm, np.concatenate(voxels))


def _batch(work: Path, rng: np.random.Generator, held_out: bool) -> Arrays:
    scans = examples_in(work, held_out=held_out)
    count, size = PATCHES[rng.integers(len(PATCHES))]
    return stacked(
        [_example(scans[n], size, rng, varied=not held_out) for n in rng.choice(len(scans), count)]
    )


def _example(scan: Example, size: int, rng: np.random.Generator, *, varied: bool) -> Arrays:
    whole = scan.grid.scaled(max(FINEST_MM / scan.grid.spacing_mm[0], 1))
    centre = apply(whole.mm_to_index, rng.choice(_centres_mm(scan))) + rng.uniform(-size / 3, size / 3, 3)
    first = np.rint(centre - size / 2).clip(-8, np.maximum(np.array(whole.shape) - size + 8, -8)).astype(int)
    grid = whole.crop(tuple(slice(start, start + size) for start in first))
    is_mirrored = varied and rng.random() < 0.5
    if is_mirrored:
        grid = Grid(grid.shape, grid.index_to_mm @ about(np.full(3, (size - 1) / 2), np.diag([1, 1, -1])))
    box = scan.grid.box_around(grid.corners_mm(), 1)
    part = Volume(scan.grey_in(box), scan.grid.crop(box))
    grey = Resampler(grid).values(downsample(part, FINEST_MM), outside=-1).array
    labels = _labels_on(grid, scan, box)
    walls = _thin_walls(labels)
    tissues = _table(TISSUES)[labels]
    weights = (tissues >= 0) * np.where(labels == truth.CANAL, CANAL_WEIGHT, np.where(walls, WALL_WEIGHT, 1))
    cells = network_input(varied_greys(grey, rng) if varied else grey)
    return {
        "cells": np.concatenate([cells, _location(scan, grid.scaled(2), is_mirrored, rng)], axis=-1),
        "tissues": to_cells(tissues.clip(0)),
        "weights": to_cells(weights * (1 + 0.4 * dilate(walls, 1))),
        "jaw_classes": _counts(_table(JAW_CLASSES)[labels], len(JAW_CLASSES)),
        "air_spaces": _counts(_table(AIR_SPACES)[labels], len(AIR_SPACES)),
        "walls": to_cells(walls),
        "tips": to_cells(np.zeros(grid.shape, bool) if varied else _root_tips(scan, grid, box)),
    }


def _labels_on(grid: Grid, scan: Example, box: Box) -> np.ndarray:
    """The skull wins where it fills over a third of a voxel, so that walls stay closed on a coarser grid."""
    labels = Volume(np.array(scan.labels[box]), scan.grid.crop(box))
    votes = np.where(labels.array == MAXILLA, np.uint8(9), np.uint8(5))
    return Resampler(grid).labels(labels, outside=truth.AIR, confidence=votes).array


def _counts(classes: np.ndarray, count: int) -> np.ndarray:
    """The share of each cell's voxels that has each class."""
    return np.stack([to_cells(classes == number).mean(axis=-1) for number in range(count)], axis=-1)


def _location(scan: Example, cells: Grid, is_mirrored: bool, rng: np.random.Generator) -> np.ndarray:
    """The true model coordinates, with errors like the locating network's, and at times far greater ones."""
    error_mm = 2.0 if rng.random() < 0.85 else 6.0
    in_model = {}
    for jaw, true_mm in zip(
        JAWS, np.split(sample(scan.model_mm, cells.points_mm()), 2, axis=-1), strict=True
    ):
        turn = rotation(*rng.normal(0, 1.5 * error_mm, 3))
        error = about(true_mm.mean(axis=(0, 1, 2)), turn, rng.normal(0, error_mm, 3))
        in_model[jaw] = apply(error, true_mm) * np.array([-1 if is_mirrored else 1, 1, 1], np.float32)
    near = [np.exp(sample(model_distances_mm()[part], in_model[jaw], outside=50) / -6) for part, jaw in NEAR]
    places = np.concatenate([in_model["upper"], in_model["lower"][..., 1:]], axis=-1) / 50
    return np.concatenate([places.clip(-2, 2), np.stack(near, axis=-1)], axis=-1)


def _root_tips(scan: Example, grid: Grid, box: Box) -> np.ndarray:
    numbers = Resampler(grid).labels(Volume(np.array(scan.numbers[box]), scan.grid.crop(box))).array
    tips = np.zeros(grid.shape, bool)
    points = grid.points_mm()
    for tooth in scan.teeth:
        own = numbers == tooth.number
        tips[own] = points[own] @ tooth.along[:3] + tooth.along[3] > tooth.length_mm - TIP_MM
    return tips


def _split(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    tissues, jaw_classes, air_spaces = scores.split(list(OUTPUTS), dim=-1)
    return tissues.unflatten(-1, (len(TISSUES), 8)), jaw_classes, air_spaces


def _loss(batch: Batch, scores: Tensor) -> Tensor:
    tissues, jaw_classes, air_spaces = _split(scores)
    of_truth = tissues.log_softmax(dim=-2).gather(-2, batch["tissues"].long()[..., None, :])[..., 0, :]
    by_jaw = (jaw_classes.log_softmax(dim=-1) * batch["jaw_classes"]).sum(dim=-1).mean()
    by_space = (air_spaces.log_softmax(dim=-1) * batch["air_spaces"]).sum(dim=-1).mean()
    return -5 * ((of_truth * batch["weights"]).mean() + 0.3 * by_jaw + 0.15 * by_space)


def _figures(batch: Batch, scores: Tensor) -> Figures:
    tissues, _, air_spaces = _split(scores)
    known = batch["weights"] > 0
    found = {name: known & (tissues.argmax(dim=-2) == n) for n, name in enumerate(TISSUES)}
    true = {name: known & (batch["tissues"] == n) for n, name in enumerate(TISSUES)}
    for n, name in enumerate(AIR_SPACES):
        found[name] = found["air"] & (air_spaces.argmax(dim=-1, keepdim=True) == n)
        true[name] = true["air"] & (batch["air_spaces"].argmax(dim=-1, keepdim=True) == n)
    figures = {
        f"{name} Dice": ratio(2 * (found[name] & true[name]), found[name].sum() + true[name].sum())
        for name in ("bone", "tooth", "foreign", "canal", "implant", "sinus", "pharynx")
    }
    walls = batch["walls"] > 0
    tips = batch["tips"] > 0
    figures["thin walls found"] = ratio(torch.logical_and(found["bone"], walls), walls)
    figures["root tips found"] = ratio(torch.logical_and(found["tooth"], tips), tips)
    return figures
