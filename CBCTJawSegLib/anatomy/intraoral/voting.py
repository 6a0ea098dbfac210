"""Proposes poses without any start, by point pair features (Drost et al. 2010).

Two points with their normals have a distance and three angles, which no rigid motion changes. Each pair on
the mesh votes for the pairs on the crowns that have the same four values, and so for a pose.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.meshes.surfaces import unit
from ...geometry import about
from .clouds import Cloud

CELL_MM = 1.8
LONGEST_PAIR_MM = 22.0
LENGTH_STEP_MM = 1.0
ANGLE_STEPS = 12
TURN_STEPS = 30
REFERENCES = 160
"""So many of the mesh's points vote. They are taken from where it bulges most, which is on the teeth."""
_KEYS = (int(LONGEST_PAIR_MM / LENGTH_STEP_MM) + 1, ANGLE_STEPS, ANGLE_STEPS, ANGLE_STEPS)


class PairTable:
    """The pairs of a jaw's crowns, sorted by their features."""

    def __init__(self, crowns: Cloud) -> None:
        self._cloud = crowns.thinned(CELL_MM)
        self._frames = _frames(self._cloud.normals)
        firsts, keys, turns = _pairs(self._cloud, self._frames, np.arange(len(self._cloud)))
        order = np.argsort(keys, kind="stable")
        self._firsts = firsts[order]
        self._turns = turns[order]
        self._starts = np.searchsorted(keys[order], np.arange(np.prod(_KEYS) + 1))

    def poses(self, mesh: Cloud) -> list[np.ndarray]:
        """Return 4 x 4 matrices from the crowns to the mesh, the one with the most votes first."""
        cloud = mesh.thinned(CELL_MM)
        frames = _frames(cloud.normals)
        bulging = np.argsort(-cloud.bulges_mm())[: 3 * REFERENCES]
        references = np.sort(bulging[:: max(len(bulging) // REFERENCES, 1)])
        firsts, keys, turns = _pairs(cloud, frames, references)
        voted = []
        for reference in references:
            own = slice(*np.searchsorted(firsts, [reference, reference + 1]))
            votes = self._votes(keys[own], turns[own])
            point, step = np.unravel_index(votes.argmax(), votes.shape)
            turn = Rotation.from_rotvec([0, 0, 2 * np.pi * (step + 1) / TURN_STEPS]).as_matrix()
            linear = frames[reference].T @ turn @ self._frames[point]
            start_mm = self._cloud.points_mm[point]
            voted.append((votes.max(), about(start_mm, linear, cloud.points_mm[reference] - start_mm)))
        return [pose for _, pose in sorted(voted, key=lambda pair: -pair[0])]

    def _votes(self, keys: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """Return the votes of one reference's pairs, for each point of the crowns and each turn about it."""
        counts = self._starts[keys + 1] - self._starts[keys]
        matches = np.repeat(self._starts[keys] - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        steps = np.floor(np.repeat(turns, counts) - self._turns[matches]).astype(int) % TURN_STEPS
        # A feature that many pairs share says little.
        weights = np.repeat(1 / np.sqrt(np.maximum(counts, 1)), counts)
        cells = self._firsts[matches] * TURN_STEPS + steps
        votes = np.bincount(cells, weights, len(self._cloud) * TURN_STEPS).reshape(-1, TURN_STEPS)
        return votes + np.roll(votes, -1, axis=1)


def _frames(normals: np.ndarray) -> np.ndarray:
    """Return a rotation (n, 3, 3) for each normal, whose last row is that normal."""
    first = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)]))
    return np.stack([first, np.cross(normals, first), normals], axis=1)


def _pairs(
    cloud: Cloud, frames: np.ndarray, references: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the first point, the feature and the turn about its normal of each pair from a reference."""
    lengths_mm = np.linalg.norm(cloud.points_mm[references, None] - cloud.points_mm, axis=2)
    rows, seconds = np.nonzero((lengths_mm > CELL_MM) & (lengths_mm < LONGEST_PAIR_MM))
    firsts = references[rows]
    ways = unit(cloud.points_mm[seconds] - cloud.points_mm[firsts])
    local = np.einsum("nij,nj->ni", frames[firsts], ways)
    others = cloud.normals[seconds]
    cosines = local[:, 2], (others * ways).sum(axis=1), (others * cloud.normals[firsts]).sum(axis=1)
    angles = [(np.arccos(cosine.clip(-0.9999, 1)) / np.pi * ANGLE_STEPS).astype(int) for cosine in cosines]
    keys = np.ravel_multi_index(((lengths_mm[rows, seconds] / LENGTH_STEP_MM).astype(int), *angles), _KEYS)
    return firsts, keys, np.arctan2(local[:, 1], local[:, 0]) / (2 * np.pi) * TURN_STEPS
