"""The log-odds of each voxel's tissue, from the tissue network or from Eq. 7, stored in 8 bits."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..geometry import Grid, Volume

STRONGEST = 8.0
"""Log-odds are clipped to this, so that a stroke or an atlas library can still outweigh them."""
MOST_STEPS = 127
STEP = STRONGEST / MOST_STEPS
"""Log-odds are stored in 8 bits, in these steps."""


class Planes(Protocol):
    """A (z, y, x) array, or something that makes only the planes that are asked of it. ``[:]`` gives all."""

    def __getitem__(self, planes: slice, /) -> np.ndarray: ...


@dataclass(frozen=True)
class TissueOdds:
    """Log-odds on a grid, as int8 in steps of STEP.

    Attributes:
        dense: Of bone or tooth, against soft tissue, air and foreign objects.
        tooth: Of tooth against bone.
        jaw_classes: The probabilities, from 0 to 255 and on a coarser grid, that dense tissue belongs to the
            skull, to the mandible or to neither. None for Eq. 7, which cannot tell them apart.
    """

    grid: Grid
    dense: Planes
    tooth: Planes
    jaw_classes: Volume | None = None


def to_steps(log_odds: np.ndarray) -> np.ndarray:
    return np.rint(np.clip(log_odds, -STRONGEST, STRONGEST) / np.float32(STEP)).astype(np.int8)


def to_log_odds(steps: np.ndarray) -> np.ndarray:
    return steps * np.float32(STEP)


PROBABILITIES = 1 / (1 + np.exp(-to_log_odds(np.arange(256).astype(np.int8))))
"""A look-up table from int8 steps to probabilities. Negative steps index it from the end."""


def to_probability(steps: np.ndarray) -> np.ndarray:
    return PROBABILITIES[steps.view(np.uint8)]


def logit(probability: np.ndarray, floor: float) -> np.ndarray:
    """Return the log-odds. ``floor`` is added to both p and 1 - p, so that they stay finite."""
    return np.log((probability + np.float32(floor)) / (np.float32(1 + floor) - probability))
