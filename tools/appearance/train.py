"""Training on stored examples. It resumes from its checkpoint, and takes in examples as they are made."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from CBCTJawSegLib.core.filters import dilate
from CBCTJawSegLib.core.structures import LOWER_TEETH, MANDIBLE, MAXILLA, OTHER_DENSE, UPPER_TEETH
from CBCTJawSegLib.networks import cells
from CBCTJawSegLib.networks.cells import TISSUES, network_input, to_cells

from .export import read_onnx
from .generate import HELD_OUT_SEEDS, THIN
from .network import Network
from .optimiser import Optimiser
from .truth import AIR, CANAL, FOREIGN, UNKNOWN

BATCHES = ((3, 64), (2, 72), (3, 64), (2, 88))
"""Patches and their size, in turn. Small ones show more people, and large ones less border."""
THIN_WEIGHT, WALL_WEIGHT, OWNER_WEIGHT = 1.4, 1.25, 0.3
"""Voxels in and beside thin walls count more, and those in them more again: a hole is worse than a bulge."""
FAR_SHARE = 0.2
"""Of the cells that are dim and far from anything dense, only this share is scored. It saves time."""
PACE_GOING_ON = 0.25
"""Steps of the full size would undo much of what a trained network knows."""

MEANING = {
    MAXILLA: (cells.BONE, 0), UPPER_TEETH: (cells.TOOTH, 0), MANDIBLE: (cells.BONE, 1),
    CANAL: (cells.BONE, 1), LOWER_TEETH: (cells.TOOTH, 1), OTHER_DENSE: (cells.BONE, 2),
    AIR: (cells.AIR, -1), FOREIGN: (cells.FOREIGN, -1),
}  # fmt: skip
TISSUE_OF, OWNER_OF = np.array(
    [MEANING.get(label % THIN, (cells.SOFT, -1)) for label in range(2 * THIN)], np.int8
).T
WEIGHT_OF = np.repeat(np.array([1, THIN_WEIGHT], np.float32), THIN)
WEIGHT_OF[[UNKNOWN, UNKNOWN + THIN]], WEIGHT_OF[MAXILLA + THIN] = 0, THIN_WEIGHT * WALL_WEIGHT


@dataclass(frozen=True)
class Example:
    grey: np.ndarray
    labels: np.ndarray
    centres: np.ndarray

    def patch(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Beyond the grid there is air, as the product has it."""
        low = rng.choice(self.centres) + rng.integers(-size // 3, size // 3, 3) - size // 2
        low = low.clip(-8, np.maximum(np.array(self.grey.shape) - size + 8, -8))
        box = tuple(slice(max(a, 0), a + size) for a in low)
        margins = [(max(-a, 0), max(a + size - n, 0)) for a, n in zip(low, self.grey.shape, strict=True)]
        grey = np.pad(torch.from_numpy(np.array(self.grey[box])).float().numpy(), margins, constant_values=-1)
        return grey, np.pad(self.labels[box], margins, constant_values=AIR)


def examples(folder: Path, *, held_out: bool) -> list[Example]:
    seeds = sorted(int(path.name.split("-")[0]) for path in folder.glob("*-centres.npy"))
    return [
        Example(
            *(np.load(folder / f"{seed}-{name}.npy", mmap_mode="r") for name in ("grey", "labels", "centres"))
        )
        for seed in seeds
        if (seed >= HELD_OUT_SEEDS) == held_out
    ]


def _blurred(grey: np.ndarray, share: float) -> np.ndarray:
    grey = grey.copy()
    for axis in range(3):
        along = np.moveaxis(grey, axis, 0)
        along[1:-1] += np.float32(share) * np.diff(along, 2, axis=0)
    return grey


def _varied(
    grey: np.ndarray, labels: np.ndarray, noise: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The patch normalised otherwise, with other teeth, more blur, shading and noise, or mirrored."""
    if (draw := rng.random()) < 0.6:
        teeth = _blurred((TISSUE_OF.take(labels) == cells.TOOTH).astype(np.float32), 0.25)
        if draw < 0.35:
            grey = grey - np.float32(rng.uniform(0.05, 0.3)) * teeth * grey.clip(0, 1.2)
        else:  # Solid, bright roots must not pass for implants.
            lacking = (np.float32(rng.uniform(1, 1.9)) - grey).clip(0)
            grey = grey + np.float32(rng.uniform(0.5, 0.9)) * teeth**2 * lacking
    if rng.random() < 0.3:
        grey = _blurred(grey, rng.uniform(0.1, 0.3))
    size, tissue = len(grey), np.minimum(2 * grey + 2, 1)
    z, y, x = (
        ramp.astype(np.float32) * np.float32(rng.normal(0, 0.04) / size)
        for ramp in np.ogrid[-size:size:2, -size:size:2, -size:size:2]
    )
    if rng.random() < 0.15:
        z[rng.integers(size) :] += rng.normal(0, 0.15)
    shading = z + y + np.float32(rng.normal(0, 0.07)) + x
    if rng.random() < 0.3:
        shading += (
            np.float32(rng.uniform(0, 0.09))
            * noise[tuple(slice(a, a + size) for a in rng.integers(len(noise) - size, size=3))]
        )
    gain = np.float32(np.exp(rng.normal(0, 0.22)))
    grey = np.maximum(grey + np.maximum(grey, 0) * (gain - 1) + tissue * shading, -1)
    return (grey[..., ::-1], labels[..., ::-1]) if rng.random() < 0.5 else (grey, labels)


def _batch(patches: list[tuple[np.ndarray, np.ndarray]]) -> tuple[Tensor, np.ndarray]:
    greys = torch.from_numpy(np.stack([network_input(grey) for grey, _ in patches])).bfloat16()
    return greys, np.stack([to_cells(labels) for _, labels in patches])


def _loss(
    network: Network, greys: Tensor, labels: np.ndarray, rng: np.random.Generator
) -> tuple[float, np.ndarray, np.ndarray]:
    """The cross-entropy per voxel, propagated back if need be; and the scores and true tissues."""
    dense = (TISSUE_OF >= cells.BONE).take(labels).view(np.uint64)[..., 0] > 0
    near = np.stack([dilate(part, 1) for part in dense]) | (greys[..., 0] > 0.2).numpy()
    chosen = np.flatnonzero(near | (rng.random(near.shape, np.float32) < FAR_SHARE))
    chosen = rng.permutation(chosen)[: len(chosen) // 1024 * 1024]  # Kernels are compiled for each size.
    chosen.sort()
    truth = np.ascontiguousarray(labels.reshape(-1, 8).take(chosen, axis=0).T)
    with torch.autocast("cpu", torch.bfloat16):
        scores = network(greys, torch.from_numpy(chosen))
    weights = WEIGHT_OF.take(truth) * np.where(
        near.ravel()[chosen], np.float32(1), np.float32(0.5 / FAR_SHARE)
    )
    tissue, found = TISSUE_OF.take(truth), scores.detach().float().numpy()
    loss, gradient = _cross_entropy(
        found[: -cells.JAW_CLASSES].reshape(len(TISSUES), 8, -1),
        weights * (tissue == np.array(TISSUES, np.uint8)[:, None, None]),
    )
    owner = OWNER_OF.take(truth)
    counts = np.stack([(owner == n).sum(axis=0, dtype=np.float32) for n in range(cells.JAW_CLASSES)])
    by_owner, for_owners = _cross_entropy(found[-cells.JAW_CLASSES :], OWNER_WEIGHT * counts)
    if scores.requires_grad:
        scores.backward(
            torch.from_numpy(np.concatenate([gradient.reshape(-1, len(chosen)), for_owners])).bfloat16()
            / labels.size
        )
    return (
        (loss + by_owner) / labels.size,
        found[: -cells.JAW_CLASSES].reshape(len(TISSUES), -1),
        np.where(weights > 0, tissue, -1).ravel(),
    )


def _cross_entropy(scores: np.ndarray, wanted: np.ndarray) -> tuple[float, np.ndarray]:
    """Of a softmax over the first axis, with its gradient. ``wanted`` is each class's weight."""
    scores = scores - scores.max(axis=0)
    chances = np.exp(scores)
    total, weight = chances.sum(axis=0), wanted.sum(axis=0)
    loss = float(np.vdot(weight, np.log(total)) - np.vdot(wanted, scores))
    chances *= weight / total
    chances -= wanted
    return loss, chances


def validate(network: Network, held_out: list[Example]) -> tuple[float, str]:
    """The loss, and each tissue's Dice, on the same patches of the held-out examples each time."""
    rng, losses, table = np.random.default_rng(0), [], np.zeros(len(TISSUES) ** 2)
    for example in held_out:
        with torch.no_grad():
            loss, scores, truth = _loss(network, *_batch([example.patch(80, rng) for _ in range(4)]), rng)
        losses.append(loss)
        table += np.bincount((scores.argmax(axis=0) * len(TISSUES) + truth)[truth >= 0], minlength=len(table))
    square = table.reshape(len(TISSUES), -1)
    dice = 2 * square.diagonal() / (square.sum(0) + square.sum(1))
    return float(np.mean(losses)), f"Dice {dice.round(3)}"


def train(folder: Path, checkpoint: Path, steps: int, start: Path | None) -> None:
    """``start`` is an exported network to go on from."""
    torch.manual_seed(0)
    network = read_onnx(Network(), start) if start else Network()
    optimiser = Optimiser(network, checkpoint, PACE_GOING_ON if start else 1.0)
    pool = examples(folder, held_out=False)
    white = np.random.default_rng(0).standard_normal((129, 129, 129), np.float32)
    noise = (white[1:, 1:, 1:] + 0.5 * (white[:-1, 1:, 1:] + white[1:, :-1, 1:] + white[1:, 1:, :-1])) / 1.3

    def learn(step: int) -> float:
        if step % 100 == 0:
            pool[:] = examples(folder, held_out=False)
        worth = np.square([len(example.centres) for example in pool])  # Teeth and joints teach the most.
        rng, (count, size) = np.random.default_rng(step), BATCHES[step % len(BATCHES)]
        drawn = (pool[n].patch(size, rng) for n in rng.choice(len(pool), count, p=worth / worth.sum()))
        patches = [_varied(grey, labels, noise, rng) for grey, labels in drawn]
        return _loss(optimiser.network, *_batch(patches), rng)[0]

    optimiser.run(learn, lambda network: validate(network, examples(folder, held_out=True)), steps)
