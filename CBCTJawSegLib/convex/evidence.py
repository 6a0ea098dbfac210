"""Eq. 7: what each voxel's own grey value says for bone, against local Gaussian models of its surroundings."""

from dataclasses import dataclass

import numpy as np

from ..filters import grow, local_mean
from ..geometry import Volume, apply
from ..sampling import gather
from ..threads import kernel

import os
K = lambda n, d: float(os.environ.get(n, d))
STRONGEST = 7.0
"""No grey value is worth more than this log-likelihood ratio."""
AIR = -0.45


@dataclass(frozen=True)
class Tissues:
    """Local means of soft tissue and of cortex, and the variance that noise and streaks add; on one grid."""

    statistics: Volume

    @classmethod
    def around(cls, grey: Volume, peak: np.ndarray, bone: np.ndarray, rho_mm: float) -> "Tissues":
        """Estimate them from a coarse scan, its ``peak`` values nearby, and its membership of bone."""
        outside = ~grow(bone > 0.05, 1)
        soft = outside & ~grow(grey.array < AIR, 1) & (grey.array < 0.3)
        low = local_mean(grey, soft.astype(np.float32), rho_mm, default=0.0, trust=0.03)
        rise = grey.holding(np.square(np.clip(grey.array, 0, 1)) * 2)
        variance = local_mean(rise, outside.astype(np.float32), rho_mm, default=0.0, trust=0.03)
        cortex = (bone > 0.5) & grow(bone < 0.5, 1) & (peak > 0.3)
        high = local_mean(grey.holding(np.minimum(peak, 1.6)), cortex.astype(np.float32), rho_mm, default=0.7)
        return cls(low.holding(np.stack([low.array, high.array, variance.array], axis=-1)))

    def log_ratio(self, grey: Volume, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log N(I; cortex) - log N(I; soft tissue) at (n, 3) voxels, and their smoothed rise over soft tissue."""
        to_coarse = self.statistics.grid.mm_to_index @ grey.grid.index_to_mm
        low, high, variance = gather(self.statistics.array, apply(to_coarse, voxels.astype(np.float32))).T
        reach = np.maximum(np.round(K("RCH", 0.8) / grey.grid.spacing_mm), 1).astype(np.int64)
        value, darkest, mean, peak = _neighbourhoods(grey.array, voxels, reach).T
        # A wall thinner than the scanner's blur never reaches the grey of cortex: its own peak stands in.
        top = np.clip(peak, K("LOW", 0.5) * high, K("HIGH", 1.2) * high)
        contrast = np.maximum(top - low, 0.3)
        against_air = np.clip(-0.25 - darkest, 0, 0.6) * K("AIRK", 0.4)
        middle = low + np.maximum(contrast * K("MID", 0.5) - against_air, K("FLO", 0.15))
        # One variance serves both Gaussians, so that the boundary falls halfway between their means.
        spread = (K("SIG", 0.2) * contrast) ** 2 + K("VAR", 1) * variance
        strongest = STRONGEST / (1 + variance / K("STR", 0.1))
        return np.clip((value - middle) * contrast / spread, -strongest, strongest), mean - low


@kernel
def _neighbourhoods(grey: np.ndarray, voxels: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """For each voxel: its value, and the least, mean and greatest of it and 26 voxels ``reach`` away."""
    out = np.empty((len(voxels), 4), np.float32)
    nz, ny, nx = grey.shape
    for n in range(len(voxels)):
        z, y, x = np.int64(voxels[n, 0]), np.int64(voxels[n, 1]), np.int64(voxels[n, 2])
        least = most = grey[z, y, x]
        total = np.float32(0)
        for k in (max(z - reach[0], 0), z, min(z + reach[0], nz - 1)):
            for j in (max(y - reach[1], 0), y, min(y + reach[1], ny - 1)):
                for i in (max(x - reach[2], 0), x, min(x + reach[2], nx - 1)):
                    value = grey[k, j, i]
                    least, most, total = min(least, value), max(most, value), total + min(value, np.float32(0.4))
        out[n, 0], out[n, 1], out[n, 2], out[n, 3] = grey[z, y, x], least, total / 27, most
    return out
