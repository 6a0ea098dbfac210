"""Eq. 7 as the paper has it: one Gaussian a class, with a local mean and variance estimated from the scan."""

import numpy as np

from ..core.filters import local_mean
from ..core.sampling import Resampler
from ..geometry import Volume
from ..networks.odds import TissueOdds, logit, to_steps

GREYS = (-0.2, 1.8)
"""Values are cut off here: air and metal would each stretch their class's Gaussian over the other class."""
LEAST_SIGMA = 0.08
ROUNDS = 2
"""The models are estimated from step 1, and once more from the memberships that they imply."""


def gaussian_odds(grey: Volume, bone: Volume, teeth: Volume, rho_mm: float) -> TissueOdds:
    """Tissues on the grid of ``grey``, from step 1's probability of ``bone`` and of ``teeth`` within it."""
    values = grey.with_array(grey.array.clip(*GREYS))
    onto = Resampler(grey.grid)
    coarse = Resampler(bone.grid).values(values)
    rho_mm = max(rho_mm, 1.5 * float(coarse.grid.spacing_mm.max()))

    def log_ratio(prior: np.ndarray, within: np.ndarray | float, usual: tuple[float, float]) -> np.ndarray:
        """log N(I; the class) - log N(I; the rest). Far from both, their means are the ``usual`` ones."""
        members = prior
        for _ in range(ROUNDS):
            models = [
                _model(coarse, m * within, mean, rho_mm)
                for m, mean in zip((members, 1 - members), usual, strict=True)
            ]
            members = 1 / (1 + np.exp(-np.clip(_log_ratio(coarse, models), -20, 20) - logit(prior, 0.01)))
        return to_steps(_log_ratio(values, models))

    def _log_ratio(volume: Volume, models: list[tuple[Volume, Volume]]) -> np.ndarray:
        on = onto if volume is values else Resampler(volume.grid)
        (mean, sigma), (other, other_sigma) = ((on.values(part).array for part in model) for model in models)
        # Beyond either mean the wider Gaussian would win again, and call the brightest voxels background.
        between = np.clip(volume.array, np.minimum(mean, other), np.maximum(mean, other))
        return (
            np.square((between - other) / other_sigma) - np.square((between - mean) / sigma)
        ) / 2 + np.log(other_sigma / sigma)

    return TissueOdds(
        grey.grid, log_ratio(bone.array, 1.0, (0.7, 0.0)), log_ratio(teeth.array, bone.array, (1.3, 0.7))
    )


def _model(grey: Volume, members: np.ndarray, usual: float, rho_mm: float) -> tuple[Volume, Volume]:
    """The mean and the standard deviation of a class, over a Gaussian window."""
    mean = local_mean(grey, members, rho_mm, default=usual)
    squares = local_mean(grey.with_array(np.square(grey.array)), members, rho_mm, default=usual**2 + 0.2**2)
    return mean, mean.with_array(np.sqrt(np.maximum(squares.array - np.square(mean.array), LEAST_SIGMA**2)))
