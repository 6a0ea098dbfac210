"""What the parting network learns: in a row of teeth, each voxel's offset to its tooth's centre, and kind."""

from functools import cache, partial
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.nn import functional

from CBCTJawSegLib.core.structures import JAWS
from CBCTJawSegLib.geometry import bounding_box
from CBCTJawSegLib.networks.cells import MARGIN, STRIDE, to_cells
from CBCTJawSegLib.networks.parting import KINDS, STEP_MM

from ..generator.generate import sources_of
from .imagined_rows import NO_KIND, Tooth, dentition, imagine_row
from .loop import Arrays, Batch, Figures, Task, ratio, stacked
from .unet import Design

DESIGN = Design(
    8, widths=(16, 32, 48), down=(1, 2, 3), up=(1, 2), head=64, outputs=3 * 8 + KINDS, margin=MARGIN // 2
)
SMALLEST = 4 * STRIDE
"""The least side of an example, in voxels. On thinner ones, PyTorch's 16-bit gradients can overflow."""
KIND_WEIGHT = 0.25
SMOOTHING = 0.1
"""The kinds are learned from few people, whose numbers are model-labelled, so none may be taken as sure."""


def task(work: Path) -> Task:
    return Task(DESIGN, partial(_batch, work / "sources"), _loss, _figures, validation_batches=20)


@cache
def _people(sources: Path, jaw: str, held_out: bool) -> list[list[Tooth]]:
    return [dentition(arch) for arch in sources_of(sources, jaw, held_out=held_out)]


def _batch(sources: Path, rng: np.random.Generator, held_out: bool) -> Arrays:
    """A row of each jaw, both cut to one size."""
    rows = [imagine_row(_people(sources, jaw, held_out), rng) for jaw in JAWS]
    boxes = [bounding_box(~np.isnan(offsets[..., 0]), 1) for _, offsets, _ in rows]
    spans = np.array([[(part.start, part.stop) for part in box] for box in boxes if box])
    if len(spans) < len(rows):
        return _batch(sources, rng, held_out)
    size = np.maximum(-(-np.ptp(spans, axis=2).max(axis=0) // STRIDE) * STRIDE, SMALLEST)
    examples = []
    for (share, offsets, kinds), span in zip(rows, spans, strict=True):
        first = rng.integers(span[:, 1] - size, span[:, 0] + 1).clip(0, share.shape - size)
        box = tuple(map(slice, first, first + size))
        weights = to_cells(share[box] * ~np.isnan(offsets[box][..., 0]))
        by_axis = [to_cells(along) for along in np.moveaxis(np.nan_to_num(offsets[box]), -1, 0)]
        fullest = weights.argmax(axis=-1, keepdims=True)
        examples.append(
            {
                "cells": to_cells(share[box]),
                "offsets_mm": np.stack(by_axis, axis=-2),
                "weights": weights,
                "kinds": np.take_along_axis(to_cells(kinds[box]), fullest, axis=-1)[..., 0],
            }
        )
    return stacked(examples)


def _misses_mm(batch: Batch, scores: Tensor) -> Tensor:
    misses = STEP_MM * scores[..., :-KINDS].unflatten(-1, (3, 8)) - batch["offsets_mm"]
    return (misses.square().sum(dim=-2) + 0.02).sqrt()


def _loss(batch: Batch, scores: Tensor) -> Tensor:
    miss = (_misses_mm(batch, scores) * batch["weights"]).sum() / batch["weights"].sum() / STEP_MM
    known = batch["kinds"] != NO_KIND
    wrong = functional.cross_entropy(
        scores[..., -KINDS:][known], batch["kinds"][known].long(), label_smoothing=SMOOTHING, reduction="sum"
    )
    return miss + KIND_WEIGHT * wrong / known.sum().clamp(min=1)


def _figures(batch: Batch, scores: Tensor) -> Figures:
    return {
        "centres off, mm": ratio(_misses_mm(batch, scores) * batch["weights"], batch["weights"]),
        "kinds right": ratio(
            scores[..., -KINDS:].argmax(dim=-1) == batch["kinds"], batch["kinds"] != NO_KIND
        ),
    }
