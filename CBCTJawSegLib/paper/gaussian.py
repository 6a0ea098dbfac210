"""The paper's Eq. 7: one Gaussian for each class, with a local mean and variance taken from the scan."""

import numpy as np

from ..core.filters import local_mean
from ..core.sampling import Resampler
from ..geometry import Volume
from ..networks.odds import TissueOdds, logit, to_steps

GREYS = (-0.2, 1.8)
"""Grey values are clipped to this range.

Otherwise air and metal would widen their classes' Gaussians too much.
"""
LEAST_SIGMA = 0.08
ROUNDS = 2
"""The Gaussians are estimated from the atlas, and then once more from the memberships that they imply."""


def gaussian_odds(grey: Volume, bone: Volume, teeth: Volume, rho_mm: float) -> TissueOdds:
    """Return the log-odds on the grid of ``grey``, given the prior probabilities of bone and of teeth."""
    values = grey.with_array(grey.array.clip(*GREYS))
    onto = Resampler(grey.grid)
    coarse = Resampler(bone.grid).values(values)
    rho_mm = max(rho_mm, 1.5 * float(coarse.grid.spacing_mm.max()))

    def log_ratio(prior: np.ndarray, within: np.ndarray | float, usual: tuple[float, float]) -> np.ndarray:
        """Return log N(grey; class) - log N(grey; rest). Far from any member, the means are ``usual``."""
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
    """Return the local mean and standard deviation of a class, over a Gaussian window."""
    mean = local_mean(grey, members, rho_mm, default=usual)
    squares = local_mean(grey.with_array(np.square(grey.array)), members, rho_mm, default=usual**2 + 0.2**2)
    return mean, mean.with_array(np.sqrt(np.maximum(squares.array - np.square(mean.array), LEAST_SIGMA**2)))
