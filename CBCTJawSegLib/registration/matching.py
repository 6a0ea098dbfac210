"""Measures how well points of the model match a scan.

The affine and the deformable fits share these costs.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..core.filters import blur, downsample
from ..core.intensity import METAL, Normalised
from ..core.sampling import Resampler, between, corner_strides, corners, first_corner, sample, transformed
from ..core.system.threads import kernel, side_by_side
from ..geometry import Volume, apply, indices_of

LEVELS_MM = (4.0, 2.0, 1.0)
"""The levels of detail, from coarse to fine."""
FEATURE_MM = 0.8
"""The voxel size from which the finest level is made."""
AIR = 0.2
"""Air's :func:`boneness` is minus this."""
SOLID = 0.7
"""Tissue with this grey value or more has a :func:`boneness` of 1."""
ROBUST = 0.35
"""Differences beyond this count less and less, so that a missing tooth does not drag its neighbours away."""


def boneness(grey: np.ndarray, *, air: float = AIR) -> np.ndarray:
    """Return the feature that is matched: 1 for dense tissue, 0 for soft tissue, a little less for air."""
    dense = grey * np.float32(1 / SOLID)
    np.minimum(dense, 1, out=dense)
    return np.maximum(dense, np.minimum(grey, 0) * np.float32(air), out=dense)


def blurred(feature: Volume, level_mm: float) -> Volume:
    """Return a feature image at one level of detail."""
    small = downsample(feature, level_mm * 0.8)
    own = np.maximum(small.grid.spacing_mm**2 - (level_mm * 0.8) ** 2, 0) / 12
    return blur(small, np.sqrt(np.maximum((level_mm * 0.6) ** 2 - own, 0)))


@dataclass(frozen=True)
class Target:
    """A scan's feature image at one level of detail, and the weight of each place in the match."""

    feature: Volume
    weight: Volume

    def weight_at(self, points_mm: np.ndarray) -> np.ndarray:
        return sample(self.weight, points_mm, outside=0)

    @cached_property
    def dense_mm(self) -> np.ndarray:
        """A few thousand points at which the scan is dense."""
        voxels = indices_of(self.feature.array > 0.3).astype(np.float32)
        return apply(self.feature.grid.index_to_mm, voxels[:: len(voxels) // 6000 + 1])


def targets(scan: Normalised) -> dict[float, Target]:
    """Return the scan at each level of detail.

    At the fine levels, metal and its surroundings have little weight.
    """
    grey = downsample(scan.grey, FEATURE_MM)
    feature, metal = side_by_side(
        lambda: grey.with_array(boneness(grey.array)),
        lambda: blur(downsample(grey.with_array(grey.array > METAL), 1.5), 2.0),
    )
    clear = 1 - np.minimum(Resampler(scan.field.grid).values(metal).array * 5, 0.8)
    in_field = scan.field.weight
    weight = in_field.with_array(np.minimum(in_field.array, blur(in_field, 1.5).array ** 2))
    return {
        level: Target(
            blurred(feature, level), weight if level > 2 else weight.with_array(weight.array * clear)
        )
        for level in LEVELS_MM
    }


@dataclass(frozen=True)
class Samples:
    """Points of the model, with the feature that is expected there.

    Lower features are raised to ``floor``.
    """

    points_mm: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    floor: float = -1.0

    def weighted(self, factors: np.ndarray | float) -> "Samples":
        weights = (self.weights * factors).astype(np.float32)
        keep = weights > 0.01
        return Samples(self.points_mm[keep], self.values[keep], weights[keep], self.floor)

    def at_most(self, count: int) -> "Samples":
        """Return an evenly spaced selection of the samples, with the same total weight."""
        if len(self.values) <= count:
            return self
        keep = np.linspace(0, len(self.values) - 1, count).astype(np.intp)
        weights = self.weights[keep] * np.float32(len(self.values) / count)
        return Samples(self.points_mm[keep], self.values[keep], weights, self.floor)


@dataclass(frozen=True)
class Anchors:
    """Model points that belong at given scan points, to within ``tolerance_mm``."""

    model_mm: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.float32))
    scan_mm: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.float32))
    tolerance_mm: float = 1.0


class Mismatch:
    """The costs of placing ``points_mm`` at given scan points, each with its gradient.

    ``points_mm`` holds the samples, followed by the anchors.
    """

    def __init__(self, samples: Samples, target: Target, anchors: Anchors) -> None:
        self.points_mm = np.concatenate([samples.points_mm, anchors.model_mm]).astype(np.float32)
        self._samples = samples
        self._anchors = anchors
        self._feature = target.feature.array
        self._to_index = target.feature.grid.mm_to_index.astype(np.float32)
        self._share = samples.weights / max(float(samples.weights.sum()), 1e-6)
        self._centred = samples.values - self._share @ samples.values
        self._spread = float(self._share @ self._centred**2) + 1e-6

    def _features_at(self, scan_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points_mm = scan_mm[: len(self._share)].astype(np.float32, copy=False)
        return _with_slopes(self._feature, points_mm, self._to_index, np.float32(self._samples.floor))

    def _with_anchors(
        self, cost: float, slopes: np.ndarray, scan_mm: np.ndarray, weight: float
    ) -> tuple[float, np.ndarray]:
        """Add the anchors' cost, and convert the slopes from voxel indices to millimetres."""
        miss = scan_mm[len(self._share) :] - self._anchors.scan_mm
        weight /= self._anchors.tolerance_mm**2
        both = [slopes @ self._to_index[:3, :3], miss * weight]
        return cost + weight * float((miss**2).sum()) / 2, np.concatenate(both, dtype=np.float32)

    def gain(self, scan_mm: np.ndarray) -> float:
        """Return the ratio of the scan's contrast to the model's."""
        seen = self._features_at(scan_mm)[0]
        return float(np.sqrt(self._share @ (seen - self._share @ seen) ** 2 / self._spread))

    def decorrelation(self, scan_mm: np.ndarray) -> tuple[float, np.ndarray]:
        """Return one minus the correlation. Unlike a difference, it does not reward shrinking the model."""
        seen, slopes = self._features_at(scan_mm)
        seen -= self._share @ seen
        spread = float(self._share @ seen**2) + 1e-4
        joint = float(self._share @ (seen * self._centred))
        norm = (spread * self._spread) ** 0.5
        slopes *= (self._share * (seen * (joint / spread) - self._centred) / norm)[:, None]
        return self._with_anchors(1 - joint / norm, slopes, scan_mm, 0.002)

    def difference(self, scan_mm: np.ndarray, gain: float) -> tuple[float, np.ndarray]:
        """A robust sum of differences, as a negative log-likelihood."""
        seen, slopes = self._features_at(scan_mm)
        error = (seen / gain - self._samples.values) / ROBUST
        root = np.sqrt(1 + error * error)
        slopes *= (self._samples.weights * error / (root * ROBUST * gain))[:, None]
        return self._with_anchors(
            float(np.sum(self._samples.weights * (root - 1), dtype=float)), slopes, scan_mm, 1.0
        )


@kernel
def _with_slopes(
    feature: np.ndarray, points_mm: np.ndarray, to_index: np.ndarray, floor: np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """Trilinear values, no lower than ``floor``, and their derivatives by index, or 0 beyond the grid."""
    values = np.empty(len(points_mm), np.float32)
    slopes = np.empty((len(points_mm), 3), np.float32)
    flat = feature.reshape(feature.size)
    cube = corner_strides(feature.shape, 1)
    for n in range(len(points_mm)):
        index = transformed(to_index, points_mm[n, 0], points_mm[n, 1], points_mm[n, 2])
        first, (c, b, a) = first_corner(feature.shape, *index)
        v = corners(flat, first, cube)
        v00 = between(v[0], v[1], a)
        v01 = between(v[2], v[3], a)
        v10 = between(v[4], v[5], a)
        v11 = between(v[6], v[7], a)
        near = between(v00, v01, b)
        far = between(v10, v11, b)
        value = between(near, far, c)
        along_x = between(between(v[1] - v[0], v[3] - v[2], b), between(v[5] - v[4], v[7] - v[6], b), c)
        by_axis = far - near, between(v01 - v00, v11 - v10, c), along_x
        values[n] = max(value, floor)
        for axis in range(3):
            is_sloping = (value > floor) & (index[axis] > 0) & (index[axis] < feature.shape[axis] - 1)
            slopes[n, axis] = by_axis[axis] * is_sloping
    return values, slopes


def agreement(samples: Samples, target: Target, scan_mm: np.ndarray) -> tuple[float, float]:
    """Return the correlation of the samples with the scan, and the share of them that the scan covers."""
    weights = samples.weights * target.weight_at(scan_mm)
    if weights.sum() < 1e-3:
        return 0.0, 0.0
    seen = np.maximum(sample(target.feature, scan_mm), samples.floor)
    a, b = (v - np.average(v, weights=weights) for v in (seen, samples.values))
    spread = np.sqrt(np.sum(weights * a * a) * np.sum(weights * b * b)) + 1e-3 * weights.sum()
    return float(np.sum(weights * a * b) / spread), float(weights.sum() / samples.weights.sum())
