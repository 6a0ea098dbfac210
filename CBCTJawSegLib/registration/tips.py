"""Landmarks at the end of something long and thin. Registration slides along those, so they are traced."""

from dataclasses import dataclass

import numpy as np

from ..core.numerics.warp import Warp
from ..core.sampling import sample
from ..geometry import Volume

STEP_MM = 0.5
USUAL_ERROR_MM = 5.0
COARSEST_VOXEL_MM = 1.6


@dataclass(frozen=True)
class Tip:
    """A trace starts ``back_mm`` before the tip in the model, and ends where the grey falls under ``share``
    of what it was at the start. The true tip, too thin to see, is ``beyond_mm`` further. What is not
    clearly brighter than its ``surroundings`` is not traced: the trace would run on along the cortex."""

    direction: tuple[float, float, float]
    back_mm: float
    share: float
    beyond_mm: float
    surroundings: float
    bends: bool = True


TIPS = {
    "PNS": Tip((0.0, 1.0, 0.0), 18.0, 0.4, 0.0, 0.1, bends=False),  # Or it would climb the vomer.
    "UR1R": Tip((0.0, 0.3, 0.95), 9.0, 0.72, 1.0, 0.6),
    "LR1R": Tip((0.0, 0.42, -0.91), 9.0, 0.78, 1.0, 1.0),
}


def trace_tip(tip: Tip, model_mm: np.ndarray, warp: Warp, grey: Volume, bone: float) -> np.ndarray:
    """The scan point where the bright ridge that runs toward the model point ``model_mm`` ends.

    ``bone`` is the grey of dense bone.
    """
    here, guess = warp.to_scan([model_mm - tip.back_mm * np.array(tip.direction), model_mm]).astype(float)
    if grey.grid.spacing_mm.max() > COARSEST_VOXEL_MM:
        return guess
    length_mm = float(np.linalg.norm(guess - here))
    heading = (guess - here) / length_mm
    sideways = warp.matrix[:3, 0] / np.linalg.norm(warp.matrix[:3, 0])
    disc = np.stack(np.meshgrid(*[np.linspace(-1.6, 1.6, 9)] * 2), axis=-1).reshape(-1, 2)
    central = np.exp(-(disc**2).sum(axis=1) / 3)
    path = []
    values = []
    for _ in range(int((length_mm + 14) / STEP_MM)):
        across = disc @ np.array([sideways, np.cross(heading, sideways)])
        seen = (sample(grey, here + across) / bone).clip(0, 2)
        weights = central * seen**4 + 1e-9
        shift = weights @ across / weights.sum()
        path.append(here + (0.5 * shift if tip.bends else shift - sideways * (shift @ sideways)))
        values.append(float(weights @ seen / weights.sum()))
        if tip.bends:
            here = path[-1]
            heading = (heading + 0.06 * shift) / np.linalg.norm(heading + 0.06 * shift)
        here = here + STEP_MM * heading
    level = float(np.median(values[:10]))
    if level < tip.surroundings + 0.15:
        return guess
    least = max(tip.share * level, tip.surroundings)
    evidence = np.cumsum(np.clip((np.array(values) - least) / (0.12 * level), -1, 1)) * STEP_MM
    lost = np.cumsum(np.maximum.accumulate(evidence) - evidence > 1.5) > 0
    plausible = -np.square((STEP_MM * np.arange(len(path)) - length_mm) / USUAL_ERROR_MM) / 2
    end = int(np.argmax(np.where(lost, -np.inf, evidence + plausible)))
    if end < 4 or STEP_MM * end < 0.4 * length_mm:
        return guess
    return path[end] + tip.beyond_mm * (path[end] - path[end - 4]) / np.linalg.norm(path[end] - path[end - 4])
