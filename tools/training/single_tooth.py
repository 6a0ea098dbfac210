"""What the tooth network learns: one tooth of a generated scan, in a box that is only roughly aligned."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from CBCTJawSegLib.core.filters import blur
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import LOWER_TEETH, MANDIBLE, MAXILLA, UPPER_TEETH
from CBCTJawSegLib.geometry import Volume, about
from CBCTJawSegLib.networks.cells import to_cells
from CBCTJawSegLib.networks.single_tooth import (
    BOX,
    CLASSES,
    INPUTS,
    OUTPUT_GRID,
    THIS_TOOTH,
    on_scan,
    tooth_input,
)

from ..generator.truth import CANAL
from .augmentation import varied_greys
from .examples import Example, ToothExample, examples_in
from .loop import Arrays, Batch, Figures, Task, ratio, stacked
from .unet import Design

DESIGN = Design(INPUTS, widths=(24, 48, 80), down=(1, 2, 3), up=(1, 1), head=48, outputs=8 * len(CLASSES))
BATCH = 2
MOLAR_WEIGHT = 2.2
"""Molars are drawn more often: their roots vary most, and lie nearest to the nerve."""
APICAL_MM = 6.0
TIP_MM = 2.0
SHORTFALL_WEIGHT = 8.0
"""At a root's tip, drawing too little costs this many times as much as drawing too much.

A root that is drawn short seems further from the nerve than it is. The weight falls to 1 over twice TIP_MM.
"""


def task(work: Path) -> Task:
    return Task(DESIGN, partial(_batch, work), _loss, _figures, validation_batches=60)


def _batch(work: Path, rng: np.random.Generator, held_out: bool) -> Arrays:
    teeth = [(scan, tooth) for scan in examples_in(work, held_out=held_out) for tooth in scan.teeth]
    weights = np.array([MOLAR_WEIGHT if tooth.number % 10 > 5 else 1 for _, tooth in teeth])
    chosen = rng.choice(len(teeth), BATCH, p=weights / weights.sum())
    return stacked([_example(teeth[n][0], teeth[n][1], rng, varied=not held_out) for n in chosen])


def _example(scan: Example, tooth: ToothExample, rng: np.random.Generator, *, varied: bool) -> Arrays:
    to_scan = tooth.boxes[rng.integers(len(tooth.boxes))]
    if varied:
        stretch = np.exp(rng.normal(-0.02, 0.05) + rng.normal(0, 0.04, 3)) * (
            rng.choice([1, -1], p=[0.85, 0.15]),
            1,
            1,
        )
        turn = rotation(*rng.normal(0, (5, 6, 10)))
        to_scan = to_scan @ about(np.zeros(3), turn * stretch, rng.normal(0, (0.45, 0.6, 0.8)))
    box = scan.grid.box_around(on_scan(BOX, to_scan).corners_mm(), 1)
    grey = Volume(scan.grey_in(box), scan.grid.crop(box))
    if varied and rng.random() < 0.25:
        grey = blur(grey, rng.uniform(0.1, 0.4) * np.array([rng.uniform(1, 2), 1, 1]))
    greys = Resampler(on_scan(BOX, to_scan)).values(grey, outside=-1).array

    output_grid = on_scan(OUTPUT_GRID, to_scan)
    onto = Resampler(output_grid)
    labels = scan.labels[box]
    is_this = scan.numbers[box] == tooth.number
    is_other = ((labels == UPPER_TEETH) | (labels == LOWER_TEETH)) & ~is_this
    is_bone = (labels == MAXILLA) | (labels == MANDIBLE) | (labels == CANAL)
    shares = [
        to_cells(onto.values(grey.with_array(mask * np.uint8(255)), outside=0).array) / np.float32(255)
        for mask in (is_bone, is_this, is_other)
    ]
    to_apex_mm = tooth.length_mm - (output_grid.points_mm() @ tooth.along[:3] + tooth.along[3])
    return {
        "cells": tooth_input(
            varied_greys(greys, rng) if varied else greys, "upper" if tooth.is_upper else "lower"
        ),
        "shares": np.stack([np.maximum(1 - sum(shares), 0), *shares], axis=-2),
        "to_apex_mm": to_cells(to_apex_mm),
    }


def _dice(found: Tensor, true: Tensor, shortfall_weights: Tensor | float = 1.0) -> Tensor:
    """Return each example's Dice. Where less is found than is true, the error counts with the weight."""
    shared = 2 * (found * true).flatten(1).sum(1) + 1
    errors = (found - true) ** 2 * torch.where(found < true, shortfall_weights, 1.0)
    return shared / (shared + errors.flatten(1).sum(1))


def _loss(batch: Batch, scores: Tensor) -> Tensor:
    log_chances = scores.unflatten(-1, (len(CLASSES), 8)).log_softmax(dim=-2)
    found = log_chances[..., THIS_TOOTH, :].exp()
    true = batch["shares"][..., THIS_TOOTH, :]
    # The apical Dice counts what is drawn beside and beyond the root too, so fat roots gain nothing.
    apical = batch["to_apex_mm"] < APICAL_MM
    near_tip = (2 - batch["to_apex_mm"] / TIP_MM).clamp(0, 1)
    shortfall_weights = 1 + (SHORTFALL_WEIGHT - 1) * near_tip
    weights = 1 + 4 * torch.maximum(found.detach(), true)
    cross_entropy = -((log_chances * batch["shares"]).sum(dim=-2) * weights).mean()
    return (
        2 * cross_entropy
        + (1 - _dice(found, true)).mean()
        + 0.4 * (1 - _dice(found * apical, true * apical, shortfall_weights)).mean()
    )


def _figures(batch: Batch, scores: Tensor) -> Figures:
    found = scores.unflatten(-1, (len(CLASSES), 8)).softmax(dim=-2)[..., THIS_TOOTH, :] > 0.5
    true = batch["shares"][..., THIS_TOOTH, :] > 0.5
    dice = _dice(found.float(), true.float())
    tips = batch["to_apex_mm"] < TIP_MM
    return {
        "Dice": ratio(dice, torch.ones_like(dice)),
        "tips found": ratio(found & true & tips, true & tips),
        "drawn tips true": ratio(found & true & tips, found & tips),
    }
