"""Affine fits, to landmarks and to the image."""

import numpy as np
from scipy.optimize import minimize

from ..core.numerics.rotations import nearest_rotation
from ..geometry import about, apply
from .matching import Anchors, Mismatch, Samples, Target

_NO_ANCHORS = Anchors()
PRIOR = 0.008
"""The weight of the shape prior: one standard deviation of strain or scale costs 0.004 in correlation."""


def fit_landmarks(
    model_mm: np.ndarray,
    scan_mm: np.ndarray,
    *,
    weights: np.ndarray | None = None,
    trusted: np.ndarray | None = None,
    prior: np.ndarray | None = None,
) -> np.ndarray:
    """Fit a robust affine matrix from model points to scan points. It never mirrors.

    The fewer or flatter the points are, the more the matrix is pulled toward a similarity. Whatever the
    points leave open, such as the rotation about a line of points, is taken from the ``prior`` matrix. Points
    that are not ``trusted`` lose their weight if they disagree with the rest. A landmark's weight is 1.
    """
    prior = np.eye(4) if prior is None else prior
    source = apply(prior, np.asarray(model_mm, float))
    trusted = np.zeros(len(source), bool) if trusted is None else trusted
    given = np.ones(len(source)) if weights is None else weights
    weights = given
    matrix = np.eye(4)
    for _ in range(8):
        centre, goal = (np.average(p, axis=0, weights=weights) for p in (source, scan_mm))
        p = (source - centre) * np.sqrt(weights)[:, None]
        q = (scan_mm - goal) * np.sqrt(weights)[:, None]
        cross = q.T @ p + 10 * np.eye(3)
        spread = p.T @ p + 10 * np.eye(3)
        turn = nearest_rotation(cross)
        similarity = turn * (np.trace(turn.T @ cross) + 300) / (np.trace(spread) + 300)
        stiffness = 30.0**2
        linear = (q.T @ p + stiffness * similarity) @ np.linalg.inv(p.T @ p + stiffness * np.eye(3))
        matrix = about(centre, linear if np.linalg.det(linear) > 0 else similarity, goal - centre)
        miss_mm = np.linalg.norm(apply(matrix, source) - scan_mm, axis=1)
        weights = given * np.where(trusted, 1, 1 / (1 + (miss_mm / 4) ** 2) ** 2 + 1e-6)
    return matrix @ prior


def fit_linear(
    samples: Samples,
    target: Target,
    start: np.ndarray,
    *,
    stretch: float,
    size: float = 0.07,
    anchors: Anchors = _NO_ANCHORS,
    iterations: int = 30,
) -> np.ndarray:
    """Refine a model-to-scan matrix on the image.

    ``stretch`` and ``size`` are the prior's standard deviations of the proportions and of the scale. The
    prior counts for more if the scan covers only a few of the samples.
    """
    weight = target.weight_at(apply(start, samples.points_mm))
    samples = samples.weighted(weight)
    coverage = float(weight.mean()) if len(weight) else 0.0
    if len(samples.values) < 30:
        return start
    prior = PRIOR / max(coverage, 0.05) ** 0.7
    mismatch = Mismatch(samples, target, anchors)
    centre = samples.points_mm.mean(axis=0)
    offsets = mismatch.points_mm - centre
    radius = float(np.sqrt((offsets**2).sum(axis=1).mean()))

    def matrix_of(x: np.ndarray) -> np.ndarray:
        return start @ about(centre, np.eye(3) + x[:9].reshape(3, 3) / radius, x[9:])

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        matrix = matrix_of(x)
        cost, slope = mismatch.decorrelation(apply(matrix, mismatch.points_mm))
        linear = matrix[:3, :3]
        growth = np.log(size_of(matrix) / 1.03)
        strain = (linear.T @ linear - np.eye(3)) / 2
        shape = strain - np.trace(strain) / 3 * np.eye(3)
        cost += prior / 2 * ((shape**2).sum() / stretch**2 + growth**2 / size**2)
        pull = prior * (linear @ shape / stretch**2 + growth / size**2 / 3 * np.linalg.inv(linear).T)
        by_linear = start[:3, :3].T @ (slope.T @ offsets + pull) / radius
        gradient = np.concatenate([by_linear.ravel(), start[:3, :3].T @ slope.sum(axis=0)])
        return 20 * cost, 20 * gradient

    options = {"maxiter": iterations, "ftol": 1e-5}
    return matrix_of(minimize(objective, np.zeros(12), jac=True, method="L-BFGS-B", options=options).x)


def size_of(matrix: np.ndarray) -> float:
    """Return the factor by which a matrix scales lengths, on geometric average."""
    return float(np.cbrt(abs(np.linalg.det(matrix[:3, :3]))))
