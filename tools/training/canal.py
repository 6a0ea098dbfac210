"""What the canal network learns: sections of generated mandibles, along a roughly placed course."""

from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from CBCTJawSegLib.core.filters import downsample
from CBCTJawSegLib.core.sampling import sample
from CBCTJawSegLib.geometry import Volume, apply, indices_of
from CBCTJawSegLib.model.coordinates import CANAL_COURSE_MM, MIRRORS
from CBCTJawSegLib.networks.canal import (
    INPUTS,
    PIXEL_MM,
    SECTIONS,
    USUAL_LOG_ODDS,
    canal_input,
    corners_of,
    greys_in,
    middles_of,
    section_points_mm,
)
from CBCTJawSegLib.networks.cells import VOXEL_MM, to_cells

from ..generator.truth import CANAL
from .augmentation import varied_greys
from .examples import Example, examples_in
from .loop import Arrays, Batch, Figures, Task, ratio, stacked
from .unet import Design

DESIGN = Design(INPUTS, widths=(16, 40, 72), down=(1, 2, 3), up=(1, 2), head=32, outputs=8)
BATCH = 3
WINDOW = 48
"""An example has this many of the sections."""
LEAST_SECTIONS = 16
"""A side is an example if so many of its sections show its canal."""
FITTED_MM = 12.0
"""The course is placed by an affine fit to the true model coordinates within this distance of it."""


@dataclass(frozen=True)
class _Side:
    """One side of a scan. The arguments of :func:`section_points_mm`, and the sections with a canal."""

    scan: Example
    knots_mm: np.ndarray
    sideways: np.ndarray
    shown: np.ndarray


def task(work: Path) -> Task:
    return Task(DESIGN, partial(_batch, work), _loss, _figures, validation_batches=60, adam_rate=2e-3)


@lru_cache(maxsize=4096)
def _sides(scan: Example) -> list[_Side]:
    model_mm = scan.model_mm.array[..., 3:].reshape(-1, 3)
    scan_mm = scan.model_mm.grid.points_mm().reshape(-1, 3)
    canal_mm = apply(scan.grid.index_to_mm, indices_of(scan.labels == CANAL)[::5])
    sides = []
    for mirror in MIRRORS.values():
        course_mm = CANAL_COURSE_MM * mirror
        near = np.linalg.norm(model_mm[:, None] - course_mm, axis=-1).min(axis=1) < FITTED_MM
        if near.sum() < 30 or not len(canal_mm):
            continue
        fit = np.linalg.lstsq(np.column_stack([model_mm[near], np.ones(near.sum())]), scan_mm[near])[0]
        knots_mm = course_mm @ fit[:3] + fit[3]
        sideways = fit[0] * mirror[0]
        middles_mm = middles_of(section_points_mm(knots_mm, sideways))
        shown = np.flatnonzero(np.linalg.norm(middles_mm[:, None] - canal_mm, axis=-1).min(axis=1) < 5)
        if len(shown) >= LEAST_SECTIONS:
            sides.append(_Side(scan, knots_mm, sideways, shown))
    return sides


def _batch(work: Path, rng: np.random.Generator, held_out: bool) -> Arrays:
    sides = [side for scan in examples_in(work, held_out=held_out) for side in _sides(scan)]
    lengths = np.array([len(side.shown) for side in sides])
    chosen = rng.choice(len(sides), BATCH, p=lengths / lengths.sum())
    return stacked([_example(sides[n], rng, varied=not held_out) for n in chosen])


def _example(side: _Side, rng: np.random.Generator, *, varied: bool) -> Arrays:
    first = 2 * int(np.clip(rng.choice(side.shown) + rng.normal(-WINDOW / 2, 14), 0, SECTIONS - WINDOW) // 2)
    points_mm = _misplaced(side, rng) if varied else section_points_mm(side.knots_mm, side.sideways)
    points_mm = points_mm[first : first + WINDOW]
    scan = side.scan
    box = scan.grid.box_around(corners_of(points_mm), 1)
    grey = Volume(scan.grey_in(box), scan.grid.crop(box))
    is_canal = grey.with_array(scan.labels[box] == CANAL)
    if grey.grid.spacing_mm[0] < VOXEL_MM[0]:
        grey = downsample(grey, PIXEL_MM)
    greys = greys_in(grey, points_mm)
    if varied:
        if rng.random() < 0.35:
            # Many real scans are blurred well beyond their voxel size, and their canals are then faint.
            blur_mm = rng.uniform(0.2, 0.5) * rng.uniform(0.8, 1.2, 3)
            greys = ndimage.gaussian_filter(greys, blur_mm / PIXEL_MM * (0.5, 1, 1), truncate=2.5)
        greys = varied_greys(greys, rng)
    return {"cells": canal_input(greys, first), "shares": to_cells(sample(is_canal, points_mm, outside=0))}


def _misplaced(side: _Side, rng: np.random.Generator) -> np.ndarray:
    """Return sections with a registration's errors. They are also stretched, so that the canal is oval."""
    error_mm = rng.choice([0.8, 1.6], p=[0.7, 0.3])
    bends_mm = ndimage.gaussian_filter1d(rng.normal(0, error_mm, side.knots_mm.shape), 0.9, axis=0)
    knots_mm = side.knots_mm + bends_mm + rng.normal(0, error_mm, 3)
    points_mm = section_points_mm(knots_mm, side.sideways + rng.normal(0, 0.15, 3))
    middles_mm = middles_of(points_mm)[:, None, None]
    stretch = np.eye(3) + rng.normal(0, 0.07, (3, 3))
    return middles_mm + (points_mm - middles_mm) @ np.float32(stretch * np.exp(rng.normal(0, 0.08)))


def _loss(batch: Batch, scores: Tensor) -> Tensor:
    log_odds = scores + USUAL_LOG_ODDS
    found = log_odds.sigmoid()
    true = batch["shares"]
    # The canal fills too little of a section to be learned quickly from the cross-entropy alone.
    miss = ((found - true) ** 2).sum() / ((found**2 + true**2).sum() + 30)
    return 20 * functional.binary_cross_entropy_with_logits(log_odds, true) + 0.5 * miss


def _figures(batch: Batch, scores: Tensor) -> Figures:
    found = scores + USUAL_LOG_ODDS > 0
    true = batch["shares"] > 0.5
    return {"Dice": ratio(2 * (found & true), found.int() + true.int())}
