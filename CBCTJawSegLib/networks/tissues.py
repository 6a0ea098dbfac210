"""What an appearance model says of each voxel."""

from dataclasses import dataclass

import numpy as np

from ..geometry import Grid, Volume

STRONGEST = 8.0
"""No appearance is worth more than these log-odds, so that a stroke or a library can still outweigh it."""
STEP = STRONGEST / 127
"""Log-odds are stored in 8 bits, in these steps."""


@dataclass(frozen=True)
class Tissues:
    """Log-odds on a grid, as int8 in steps of STEP.

    Attributes:
        dense: Of bone or tooth, against soft tissue, air and foreign objects.
        tooth: Of tooth against bone.
        jaw_classes: On a coarser grid: the probabilities, from 0 to 255, that what is dense there belongs to
            the skull, the mandible or neither. None if the appearance cannot tell.
    """

    grid: Grid
    dense: np.ndarray
    tooth: np.ndarray
    jaw_classes: Volume | None = None


def to_steps(log_odds: np.ndarray) -> np.ndarray:
    return np.rint(np.clip(log_odds, -STRONGEST, STRONGEST) / np.float32(STEP)).astype(np.int8)


def to_log_odds(steps: np.ndarray) -> np.ndarray:
    return steps * np.float32(STEP)


PROBABILITIES = 1 / (1 + np.exp(-to_log_odds(np.arange(256).astype(np.int8))))
"""By step. Negative ones count from the end."""


def to_probability(steps: np.ndarray) -> np.ndarray:
    return PROBABILITIES[steps.view(np.uint8)]


def logit(probability: np.ndarray, floor: float) -> np.ndarray:
    """Log-odds that stay finite, because both sides get the ``floor``."""
    return np.log((probability + np.float32(floor)) / (np.float32(1 + floor) - probability))
