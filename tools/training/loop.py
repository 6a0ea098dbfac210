"""The training loop. It runs on a GPU if there is one, and resumes from its checkpoint."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from .optimiser import optimisers_for
from .unet import Design, UNet

Arrays = dict[str, np.ndarray]
Batch = dict[str, Tensor]
Figures = dict[str, Tensor]

WARM_UP_STEPS = 100
DECAY_SHARE = 0.5
"""Over this last share of the steps, the learning rate falls to nothing."""
SAVE_EVERY = 250
VALIDATE_EVERY = 2000


@dataclass(frozen=True)
class Task:
    """What one network learns.

    Attributes:
        batch: Draws examples, held-out ones if asked. Its "cells" are (batch, z, y, x, inputs).
        loss: From a batch and its scores (batch, z, y, x, outputs). If the batch lists the flat indices
            (batch, n) of some cells as "scored", only those have scores: (batch, n, outputs).
        figures: The same for validation. Each figure is a pair, whose sums over the batches are divided.
        validation_batches: How many held-out batches give those figures.
        adam_rate: The learning rate of the biases and the last layer.
    """

    design: Design
    batch: Callable[[np.random.Generator, bool], Arrays]
    loss: Callable[[Batch, Tensor], Tensor]
    figures: Callable[[Batch, Tensor], Figures]
    validation_batches: int
    adam_rate: float = 1e-3


class _Batches(Dataset[Arrays]):
    """The same batch for the same step, however often training is interrupted."""

    def __init__(self, task: Task, *, held_out: bool) -> None:
        self._task = task
        self._held_out = held_out

    def __getitem__(self, step: int) -> Arrays:
        return self._task.batch(np.random.default_rng([step, self._held_out]), self._held_out)


def scores_of(network: UNet, batch: Batch) -> Tensor:
    """Channels are last, before and after, which is also the order in which they are quickest."""
    cells = batch["cells"].permute(0, 4, 1, 2, 3)
    if "scored" not in batch:
        return network(cells).permute(0, 2, 3, 4, 1)
    examples = torch.arange(len(cells), device=cells.device)[:, None]

    def chosen(tensor: Tensor) -> Tensor:
        rows = tensor.permute(0, 2, 3, 4, 1).flatten(1, 3)[examples, batch["scored"].long()]
        return rows[:, None, None].permute(0, 4, 1, 2, 3)

    return network.head(chosen(network.features(cells)), chosen(cells)).flatten(2).transpose(1, 2)


def _loaded(
    task: Task, steps: range, device: torch.device, workers: int, *, held_out: bool
) -> Iterable[Batch]:
    for batch in DataLoader(_Batches(task, held_out=held_out), None, sampler=steps, num_workers=workers):
        yield {name: tensor.to(device) for name, tensor in batch.items()}


@torch.no_grad()
def validate(task: Task, network: UNet, workers: int = 0) -> dict[str, float]:
    device = next(network.parameters()).device
    sums: dict[str, Tensor] = defaultdict(lambda: torch.zeros(2))
    for batch in _loaded(task, range(task.validation_batches), device, workers, held_out=True):
        for name, pair in task.figures(batch, scores_of(network, batch)).items():
            sums[name] += pair.cpu()
    return {name: round(float(total / count), 3) for name, (total, count) in sums.items()}


def train(
    task: Task, network: UNet, checkpoint: Path, steps: range, *, workers: int = 0, bfloat16: bool = False
) -> UNet:
    """The running mean of the weights after the last step. The held-out figures choose nothing.

    Args:
        steps: Their numbers seed the batches. Training that goes on from shipped weights starts past theirs.
        workers: Processes that draw batches beside this one. A GPU needs several.
        bfloat16: Whether the layers compute in 16 bits. The weights and the loss keep 32.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    mean = deepcopy(network)
    optimisers = optimisers_for(network, task.adam_rate)
    parts: list[UNet | torch.optim.Optimizer] = [network, mean, *optimisers]
    first = steps.start
    if checkpoint.exists():
        stored = torch.load(checkpoint, map_location=device)
        first = stored["next_step"]
        for part, state in zip(parts, stored["states"], strict=True):
            part.load_state_dict(state)
    losses = []
    started = perf_counter()
    for step, batch in enumerate(
        _loaded(task, range(first, steps.stop), device, workers, held_out=False), first
    ):
        done = step + 1 - steps.start
        pace = min(done / WARM_UP_STEPS, 1, (steps.stop - step) / (DECAY_SHARE * len(steps)))
        with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
            scores = scores_of(network, batch)
        losses.append(_learn(network, optimisers, task.loss(batch, scores.float()), pace))
        for averaged, current in zip(mean.parameters(), network.parameters(), strict=True):
            averaged.data.lerp_(current.data, max(0.01, 10 / (done + 9)))
        if done % SAVE_EVERY == 0 or done == len(steps):
            draft = checkpoint.with_suffix(".partial")
            torch.save({"next_step": step + 1, "states": [part.state_dict() for part in parts]}, draft)
            draft.replace(checkpoint)
            seconds = perf_counter() - started
            print(
                f"Step {step + 1}, after {seconds:.0f} s: loss {np.mean(losses[-SAVE_EVERY:]):.4f}",
                flush=True,
            )
        if done % VALIDATE_EVERY == 0 or done == len(steps):
            print("Held out:", validate(task, mean, workers), flush=True)
    return mean.cpu()


def _learn(network: UNet, optimisers: list[torch.optim.Optimizer], loss: Tensor, pace: float) -> float:
    network.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True)
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = pace * optimiser.defaults["lr"]
        optimiser.step()
    return loss.item()


def stacked(examples: list[Arrays]) -> Arrays:
    return {name: np.stack([example[name] for example in examples], dtype=np.float32) for name in examples[0]}


def ratio(numerator: Tensor, denominator: Tensor) -> Tensor:
    """A figure for :attr:`Task.figures`."""
    return torch.stack([numerator.sum(), denominator.sum()]).float()
