"""Trains the network that parts a row of teeth. It resumes from its checkpoint."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from CBCTJawSegLib.geometry import bounding_box
from CBCTJawSegLib.networks.cells import STRIDE, to_cells
from CBCTJawSegLib.networks.teeth import KINDS, STEP_MM

from ..appearance.network import Network
from ..appearance.optimiser import Optimiser
from .rows import NO_KIND, Tooth, imagine_row

WIDTHS = (16, 32, 48, 64)
KIND_WEIGHT, SMOOTHING = 0.25, 0.1
"""The kinds are learned from few people, whose numbers are model-labelled, so none may be taken as sure."""
HELD_OUT_BATCHES = 20
People = dict[str, list[list[Tooth]]]


def new_network() -> Network:
    return Network(WIDTHS, 3 * 8 + KINDS)


def _batch(people: People, rng: np.random.Generator) -> list[np.ndarray]:
    """A row of each jaw, as cells: the shares, the three offsets and the kinds. Both are cut to one size."""
    rows = [imagine_row(own, rng) for own in people.values()]
    boxes = [bounding_box(~np.isnan(offsets[..., 0]), 1) for _, offsets, _ in rows]
    spans = np.array([[(part.start, part.stop) for part in box] for box in boxes if box])
    if len(spans) < len(rows):
        return _batch(people, rng)
    size, parts = -(-np.ptp(spans, axis=2).max(axis=0) // STRIDE) * STRIDE, []
    for (share, offsets, kinds), span in zip(rows, spans, strict=True):
        first = rng.integers(span[:, 1] - size, span[:, 0] + 1).clip(0, share.shape - size)
        box = tuple(map(slice, first, first + size))
        parts.append([to_cells(array[box]) for array in (share, *np.moveaxis(offsets, -1, 0), kinds)])
    return [np.stack(arrays) for arrays in zip(*parts, strict=True)]


def _loss(network: Network, people: People, rng: np.random.Generator) -> tuple[Tensor, list[float]]:
    """With it come the mean miss of the centres in millimetres, and the share of right kinds."""
    shares, *offsets, kinds = _batch(people, rng)
    weights = (shares * ~np.isnan(offsets[0])).reshape(-1, 8)
    chosen = np.flatnonzero(weights.any(axis=1))
    weights = weights[chosen]
    wanted = np.stack([part.reshape(-1, 8)[chosen].T for part in offsets])
    kind = torch.from_numpy(kinds.reshape(-1, 8)[chosen, weights.argmax(axis=1)])
    scores = network(torch.from_numpy(shares), torch.from_numpy(chosen))
    misses = scores[:-KINDS].view(3, 8, -1) - torch.from_numpy(np.nan_to_num(wanted) / STEP_MM)
    miss = ((misses.square().sum(0) + 1e-3).sqrt() * torch.from_numpy(weights.T)).sum() / weights.sum()
    wrong = functional.cross_entropy(
        scores[-KINDS:].T, kind, ignore_index=NO_KIND, label_smoothing=SMOOTHING, reduction="sum"
    )
    right = (scores[-KINDS:].argmax(0) == kind).float().mean()
    return miss + KIND_WEIGHT * wrong / len(kind), [STEP_MM * miss.item(), right.item()]


def train(people: People, held_out: People, checkpoint: Path, steps: int) -> None:
    torch.manual_seed(0)
    optimiser = Optimiser(new_network(), checkpoint)

    def validate(network: Network) -> tuple[float, str]:
        with torch.no_grad():
            rows = [_loss(network, held_out, np.random.default_rng([n, 1])) for n in range(HELD_OUT_BATCHES)]
        miss_mm, right = np.mean([figures for _, figures in rows], axis=0)
        return float(np.mean([loss for loss, _ in rows])), f"centres {miss_mm:.2f} mm, kinds {right:.3f}"

    def learn(step: int) -> float:
        loss, _ = _loss(optimiser.network, people, np.random.default_rng(step))
        loss.backward()
        return loss.item()

    optimiser.run(learn, validate, steps)
