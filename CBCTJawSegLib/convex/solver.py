"""Solves Eq. 10 with the memberships on a simplex, which makes it convex for any number of labels."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..core.system.threads import in_chunks, inlined, kernel
from .band import Band

CHUNK = 100_000
CHECK_EVERY = 10


@dataclass(frozen=True)
class Solution:
    """The memberships (voxel, label), their energy, and the duality gap, which bounds the energy's error."""

    memberships: np.ndarray
    energy: float
    gap: float


def solve_memberships(
    costs: np.ndarray,
    band: Band,
    edge_weights: np.ndarray,
    *,
    tolerance: float = 2e-3,
    iterations: int = 300,
) -> Solution:
    """Minimise the sum over voxels and labels of ``cost u + weight / 2 |grad u|``, with u on the simplex.

    The paper uses split Bregman on two free memberships. This is Chambolle and Pock's primal-dual scheme,
    which gives a duality gap to stop on. Gradients are forward differences per millimetre, and end at the
    edge of the band.

    Args:
        costs: (n, labels), for the n voxels of ``band``.
        edge_weights: (n,), the cost of a boundary between two labels, in millimetres.
        tolerance: Stop when the gap per voxel is under this.
    """
    costs = np.ascontiguousarray(costs - reduce(np.minimum, costs.T)[:, None], np.float32)
    count, labels = costs.shape
    u = np.eye(labels, dtype=np.float32).take(costs.argmin(axis=1), axis=0)
    if not count:
        return Solution(u, 0.0, 0.0)
    ahead, behind = band.neighbours()
    per_mm = (1 / band.grid.spacing_mm).astype(np.float32)
    limits = np.ascontiguousarray(edge_weights / 2, np.float32)
    # The last row of the flows stays zero: it stands for every neighbour that is outside the band.
    leading = u.copy()
    flows = np.zeros((count + 1, labels, 3), np.float32)
    norm = 2 * np.linalg.norm(per_mm)
    balance = max(2 * float(limits.mean()), 1e-3)
    up = np.float32(balance / norm)
    down = np.float32(1 / (balance * norm))
    # numba compiles a tuple's length into the kernel, and can then unroll the loops over the labels.
    each = tuple(range(labels))
    energy = gap = np.inf
    for step in range(1, iterations + 1):
        in_chunks(lambda a, b: _ascend(leading, flows, ahead, per_mm, limits, up, each, a, b), count, CHUNK)
        in_chunks(
            lambda a, b: _descend(u, leading, flows, costs, behind, per_mm, down, each, a, b), count, CHUNK
        )
        if step % CHECK_EVERY == 0 or step == iterations:
            parts = in_chunks(
                lambda a, b: _bounds(u, flows, costs, ahead, behind, per_mm, limits, a, b), count, CHUNK
            )
            energy, lower = np.sum(parts, axis=0)
            gap = energy - lower
            if gap < tolerance * count:
                break
    return Solution(u, float(energy), float(gap))


@kernel
def _ascend(
    u: np.ndarray, flows: np.ndarray, ahead: np.ndarray, per_mm: np.ndarray, limits: np.ndarray,
    step: np.float32, each: tuple[int, ...], start: int, stop: int,
) -> None:  # fmt: skip
    """Take one gradient step on the dual variables, and project them on to their limits."""
    for n in range(np.uint32(start), np.uint32(stop)):
        for label in range(len(each)):
            here = u[n, label]
            z = flows[n, label, 0] + step * per_mm[0] * (u[ahead[n, 0], label] - here)
            y = flows[n, label, 1] + step * per_mm[1] * (u[ahead[n, 1], label] - here)
            x = flows[n, label, 2] + step * per_mm[2] * (u[ahead[n, 2], label] - here)
            scale = min(np.float32(1), limits[n] / np.sqrt(z * z + y * y + x * x + np.float32(1e-20)))
            flows[n, label, 0] = z * scale
            flows[n, label, 1] = y * scale
            flows[n, label, 2] = x * scale


@inlined
def _divergence(flows: np.ndarray, behind: np.ndarray, per_mm: np.ndarray, n: int, label: int) -> np.float32:
    return (
        per_mm[0] * (flows[n, label, 0] - flows[behind[n, 0], label, 0])
        + per_mm[1] * (flows[n, label, 1] - flows[behind[n, 1], label, 1])
        + per_mm[2] * (flows[n, label, 2] - flows[behind[n, 2], label, 2])
    )


@kernel
def _descend(
    u: np.ndarray, leading: np.ndarray, flows: np.ndarray, costs: np.ndarray, behind: np.ndarray,
    per_mm: np.ndarray, step: np.float32, each: tuple[int, ...], start: int, stop: int,
) -> None:  # fmt: skip
    """Take one gradient step on the memberships, and write the extrapolated ones to ``leading``."""
    labels = len(each)
    moved = np.empty(labels, np.float32)
    for n in range(np.uint32(start), np.uint32(stop)):
        level = np.float32(-1e30)
        for label in range(labels):
            moved[label] = u[n, label] - step * (
                costs[n, label] - _divergence(flows, behind, per_mm, n, label)
            )
            level = max(level, moved[label] - np.float32(1))
        # Projection on the simplex: Newton's method for the level reaches it within one step per label.
        for _ in range(labels - 1):
            total = np.float32(-1)
            above = np.float32(0)
            for label in range(labels):
                inside = np.float32(moved[label] > level)
                total += inside * moved[label]
                above += inside
            level = total / above
        for label in range(labels):
            value = max(moved[label] - level, np.float32(0))
            leading[n, label] = value + value - u[n, label]
            u[n, label] = value


@kernel
def _bounds(
    u: np.ndarray, flows: np.ndarray, costs: np.ndarray, ahead: np.ndarray, behind: np.ndarray,
    per_mm: np.ndarray, limits: np.ndarray, start: int, stop: int,
) -> tuple[float, float]:  # fmt: skip
    """Return the primal and the dual energy."""
    primal = dual = np.float64(0)
    for n in range(start, stop):
        least = np.float32(1e30)
        for label in range(u.shape[1]):
            square = np.float32(0)
            for axis in range(3):
                square += (per_mm[axis] * (u[ahead[n, axis], label] - u[n, label])) ** 2
            primal += costs[n, label] * u[n, label] + limits[n] * np.sqrt(square)
            least = min(least, costs[n, label] - _divergence(flows, behind, per_mm, n, label))
        dual += least
    return primal, dual
