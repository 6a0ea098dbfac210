"""Where a head might lie in a scan: every place and tilt is tried, coarsely."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from ..core.filters import blur, downsample
from ..core.numerics.rotations import rotation
from ..core.progress import SILENT, Progress
from ..core.sampling import Resampler
from ..core.system.threads import kernel, thread_map
from ..geometry import Grid, Volume, about, apply
from .matching import Samples, Target

STEP_MM = 4.0
REACH_MM = 110.0
USUAL_SIZE = 1.04
"""Of adults, relative to the model."""
TILTS = [
    rotation(*angles)
    for angles in product(range(-48, 49, 12), range(-30, 31, 15), range(-30, 31, 15))
    if np.linalg.norm(np.divide(angles, (48, 30, 30))) < 1.3
]
PITCHES = [rotation(pitch) for pitch in range(-24, 37, 12)]
TURNS = {
    "upside down": (0, 180, 0),
    "back to front": (0, 0, 180),
    "upside down and back to front": (180, 0, 0),
    "face up": (-90, 0, 0),
    "face down": (90, 0, 0),
    "on its side": (0, 0, 90),
    "on its other side": (0, 0, -90),
}
"""The ways in which a wrong header turns a head, as pitch, roll and yaw."""


def turned(name: str) -> list[np.ndarray]:
    return [rotation(*TURNS[name]) @ pitch for pitch in PITCHES]


def candidate_poses(
    heads: Sequence[Samples],
    target: Target,
    rotations: Sequence[np.ndarray],
    *,
    count: int,
    progress: Progress = SILENT,
) -> list[list[np.ndarray]]:
    """For each of ``heads``, up to ``count`` distinct model-to-scan matrices, the best match first.

    The model's origin, between the dental arches, must be near some bone of the scan.
    """
    probes = [_probe(samples, 1200) for samples in heads]
    if not len(target.dense_mm):
        return [[] for _ in heads]
    grid = Grid.spanning(
        target.dense_mm.min(axis=0) - REACH_MM, target.dense_mm.max(axis=0) + REACH_MM, STEP_MM
    )
    onto = Resampler(grid)
    feature, weight = (onto.values(v, outside=0).array for v in (blur(target.feature, 2.0), target.weight))
    bone = onto.values(blur(downsample(Volume(weight * (feature - 0.1).clip(0), grid), 12), 18)).array
    places = np.flatnonzero((bone > 0.08 * bone.max()) & _body_centred(grid.shape))
    if not len(places):
        return [[] for _ in heads]
    table = np.stack([weight, feature], axis=-1).reshape(-1, 2)
    strides = np.array([grid.shape[1] * grid.shape[2], grid.shape[2], 1])

    def best_places(tilt: np.ndarray) -> list[tuple[float, np.ndarray]]:
        found = []
        for probe in probes:
            offsets = (
                np.round((probe.points_mm @ (tilt * USUAL_SIZE).T)[:, ::-1] / STEP_MM).astype(np.int64)
                @ strides
            )
            likely = places
            for used, kept in ((40, 3000), (160, 120), (1200, 1)):
                scores = _correlate(table, likely, offsets[:used], probe.values[:used])
                likely = likely[np.sort(np.argpartition(-scores, min(kept, len(scores)) - 1)[:kept])]
            place = apply(grid.index_to_mm, np.unravel_index(likely[0], grid.shape))
            found.append((float(scores.max()), about(np.zeros(3), tilt * USUAL_SIZE, place)))
        return found

    by_tilt = thread_map(best_places, rotations, progress)
    return [_distinct([row[n] for row in by_tilt], probe, count) for n, probe in enumerate(probes)]


def _distinct(scored: list[tuple[float, np.ndarray]], probe: Samples, count: int) -> list[np.ndarray]:
    chosen: list[np.ndarray] = []
    for _, matrix in sorted(scored, key=lambda pair: -pair[0]):
        apart_mm = (np.linalg.norm(apply(matrix - other, probe.points_mm), axis=1).mean() for other in chosen)
        if len(chosen) < count and all(distance > 16 for distance in apart_mm):
            chosen.append(matrix)
    return chosen


def _probe(samples: Samples, count: int) -> Samples:
    """A few samples in random order."""
    near = np.flatnonzero(np.linalg.norm(samples.points_mm, axis=1) < REACH_MM)
    keep = np.random.default_rng(0).permutation(near)[:count]
    return Samples(samples.points_mm[keep], samples.values[keep], samples.weights[keep])


def _body_centred(shape: tuple[int, ...]) -> np.ndarray:
    lattice = np.zeros(shape, bool)
    lattice[::2, ::2, ::2] = lattice[1::2, 1::2, 1::2] = True
    return lattice


@kernel
def _correlate(table: np.ndarray, places: np.ndarray, offsets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """At each place: the correlation over the trusted samples, times the root of their share."""
    scores = np.zeros(len(places), np.float32)
    for n in range(len(places)):
        w = f = ff = t = tt = ft = np.float32(0)
        for m in range(len(offsets)):
            at = min(max(places[n] + offsets[m], 0), len(table) - 1)
            weight = table[at, 0]
            seen = table[at, 1]
            expected = values[m]
            w += weight
            f += weight * seen
            ff += weight * seen * seen
            t += weight * expected
            tt += weight * expected * expected
            ft += weight * seen * expected
        if w > 0.05 * len(offsets):
            spread = np.sqrt(np.maximum((ff - f * f / w) * (tt - t * t / w), 0)) + 1e-3 * w
            scores[n] = (ft - f * t / w) / spread * np.sqrt(w / len(offsets))
    return scores
