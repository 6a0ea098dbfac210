"""Fits the most probable smooth deformation, made of shape modes and Gaussian radial basis functions."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import minimize

from ..core.numerics.radial_basis import RadialBasis, by_mode, separable, shape_field
from ..core.numerics.warp import Warp
from ..core.sampling import sample, scatter
from ..geometry import Grid, Volume
from .matching import Anchors, Mismatch, Samples, Target

_NO_ANCHORS = Anchors()


def fit_deformation(
    samples: Samples,
    target: Target,
    start: Warp,
    *,
    displacements_mm: Mapping[float, float],
    modes: Volume | None = None,
    anchors: Anchors = _NO_ANCHORS,
    iterations: int = 30,
) -> Warp:
    """Return ``start`` with the deformation added that best matches the samples with the target.

    Args:
        displacements_mm: For each width of basis function, the standard deviation of its displacement.
        modes: Displacements (z, y, x, 3 per mode) at one standard deviation of the population.
    """
    samples = samples.weighted(target.weight_at(start.to_scan(samples.points_mm)))
    if len(samples.values) < 30 and not len(anchors.model_mm):
        return start
    mismatch = Mismatch(samples, target, anchors)
    points = mismatch.points_mm
    grid = Grid.spanning(points.min(axis=0) - 1, points.max(axis=0) + 1, min(displacements_mm) / 2)
    placed = start.to_scan(points)
    gain = min(max(mismatch.gain(placed), 0.5), 1.5)
    linear = start.matrix[:3, :3].astype(np.float32)
    radial_bases = [RadialBasis(grid, width, size) for width, size in displacements_mm.items()]
    bases = [part.bases(grid) for part in radial_bases]
    shapes = np.zeros((points.size, 0), np.float32) if modes is None else by_mode(sample(modes, points))
    ends = np.cumsum([np.prod(part.shape) for part in radial_bases])
    # Wide basis functions and modes move far more samples than narrow ones. Unscaled, the search is slow.
    finest = min(width**1.5 * size for width, size in displacements_mm.items())
    scales = [
        np.full(np.prod(b.shape), (finest / (w**1.5 * s)) ** 0.8)
        for b, (w, s) in zip(radial_bases, displacements_mm.items(), strict=True)
    ]
    scale = np.concatenate([*scales, np.full(shapes.shape[1], (finest / 500) ** 0.8)])

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = (x * scale).astype(np.float32)
        *parts, amounts = np.split(coefficients, ends)
        field = sum(
            separable(c.reshape(b.shape), m) for c, b, m in zip(parts, radial_bases, bases, strict=True)
        )
        moves = sample(Volume(np.asarray(field), grid), points) + (shapes @ amounts).reshape(-1, 3)
        cost, slope = mismatch.difference(placed + moves @ linear.T, gain)
        slope = slope @ linear
        by_field = scatter(slope, points, grid)
        by_part = [separable(by_field, [m.T for m in matrices]).ravel() for matrices in bases]
        gradient = np.concatenate([*by_part, slope.ravel() @ shapes]) + coefficients
        return cost + float(coefficients @ coefficients) / 2, gradient * scale

    options = {"maxiter": iterations, "maxfun": iterations + 10, "maxcor": 5}
    best = minimize(objective, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options=options).x
    *parts, amounts = np.split((best * scale).astype(np.float32), ends)
    whole = start.field.grid
    field = start.field.array + sum(b.field(c, whole) for b, c in zip(radial_bases, parts, strict=True))
    if modes is not None:
        field += sample(shape_field(modes, amounts), whole.points_mm())
    return Warp(start.matrix, Volume(field, whole))
