"""Finding the jaws by their tissues, where greys cannot: in a small field, or under noise and glare.

The network says what is bone or tooth and whose it is, and that is matched with the model at every place and
tilt. It has to read the whole field first, so greys are tried before it.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
from scipy.optimize import minimize

from ..core.errors import AnatomyError
from ..core.filters import downsample
from ..core.intensity import Normalised
from ..core.numerics.rotations import rotation
from ..core.progress import SILENT, Progress
from ..core.sampling import Resampler, sample
from ..core.structures import JAWS
from ..core.system.threads import kernel, thread_map
from ..geometry import Grid, Volume, about, apply
from ..model.distances import model_distances_mm
from ..model.head_model import head_model
from ..networks.odds import PROBABILITIES
from ..networks.tissues import Tissues, classify_tissues
from .jaws import Targets
from .locate import Pose, locate_jaws
from .pose import TURNS, USUAL_SIZE
from .refusal import DOUBTFUL_SCORE, HELP, UNTRUSTED, HeaderError, accepted, check_header

SMALL_MM = 72.0
LARGE_MM = 200.0
"""In a smaller field greys match almost anywhere. A larger one would take the network too long."""
SKULL, MANDIBLE, UPPER_TOOTH, LOWER_TOOTH, BONE, TOOTH, SOFT, AIR = range(8)
"""What a point of the scan is. BONE and TOOTH leave open whose."""
WHOSE = {"upper": (SKULL, UPPER_TOOTH), "lower": (MANDIBLE, LOWER_TOOTH)}
STEP_MM = 2.0
TOLERANCE_MM = 3.2
REACH_MM = 42.0
"""Of a larger field, only what lies this far from the mouth along each axis is matched."""
CENTRES_MM = ((-62, -28, -42), (62, 70, 56))
"""The part of the model in which a field's centre may lie."""
DENSE_POINTS = 900
OTHER_POINTS = 900
TILTS = [rotation(*angles) for angles in product(range(-36, 37, 12), (-12, 0, 12), (-14, 0, 14))]
LEAST_MATCH = 0.7
"""Of a perfect match's."""


@dataclass(frozen=True)
class Probe:
    """Points around the field's centre, in random order, with what each is."""

    offsets_mm: np.ndarray
    kinds: np.ndarray

    def anyones(self) -> "Probe":
        """The network knows only upright heads, so in a turned one it cannot tell whose a tissue is."""
        return Probe(
            self.offsets_mm, np.array([BONE, BONE, TOOTH, TOOTH, BONE, TOOTH, SOFT, AIR])[self.kinds]
        )


def field_mm(scan: Normalised) -> float:
    """The middle one of the field's three extents."""
    inside = scan.field.inside
    extent_mm = [
        inside.any(axis=axes).sum() for axes in ((1, 2), (0, 2), (0, 1))
    ] * scan.field.grid.spacing_mm
    return float(np.median(extent_mm))


def search_pose(
    scan: Normalised, targets: Targets, progress: Progress = SILENT
) -> tuple[Pose, Tissues | None]:
    """By greys if they are clear, and otherwise by tissues. A head that is turned over is refused."""
    size_mm = field_mm(scan)
    if size_mm < SMALL_MM:
        tissues = _all_tissues(scan)
        return locate_by_tissues(scan, tissues, progress), tissues
    found = locate_jaws(targets, progress=progress.part(0, 0.5))
    check_header(targets, found, progress.part(0.5, 0.7))
    if scan.uses_network and size_mm < LARGE_MM and (found is None or found.score < DOUBTFUL_SCORE):
        tissues = _all_tissues(scan)
        with suppress(AnatomyError):
            return locate_by_tissues(scan, tissues, progress.part(0.7, 1)), tissues
        return accepted(found), tissues
    return accepted(found), None


def _all_tissues(scan: Normalised) -> Tissues:
    tissues = classify_tissues(replace(scan, uses_network=True), scan.grey.grid.scaled(16).points_mm())
    assert tissues is not None
    return tissues


def locate_by_tissues(scan: Normalised, tissues: Tissues, progress: Progress = SILENT) -> Pose:
    """The pose of the head. One that matches better turned over, or matches nowhere, is refused."""
    probe, centre_mm = _probe(scan, tissues)
    progress(0.3)
    score, to_model = _best(probe, TILTS, 6)
    rivals = [(name, [tilt @ rotation(*turn).T for tilt in TILTS[1::3]]) for name, turn in TURNS.items()]
    turned = thread_map(
        lambda rival: (_best(probe.anyones(), rival[1], 2)[0], rival[0]), rivals, progress.part(0.5, 1)
    )
    upright = _settled(probe.anyones(), to_model)[0]
    if max(turned)[0] > max(upright, LEAST_MATCH):
        raise HeaderError(f"The head seems to be stored {max(turned)[1]}, {UNTRUSTED}")
    if score < LEAST_MATCH:
        raise AnatomyError(
            f"No jaws found: nothing in the scan has the shape and size of human jaws. "
            f"Check the voxel size. {HELP}"
        )
    matrices = {}
    for jaw in JAWS:
        own = np.isin(probe.kinds, WHOSE[jaw])
        kept = own | (probe.kinds >= SOFT)
        part = Probe(probe.offsets_mm[kept], probe.kinds[kept])
        matrix = _settled(part, to_model)[1] if own.sum() > DENSE_POINTS / 8 else to_model
        matrices[jaw] = about(np.zeros(3), np.eye(3), centre_mm) @ np.linalg.inv(matrix)
    return Pose(matrices, score, 0.0, 0.0)


def _probe(scan: Normalised, classified: Tissues) -> tuple[Probe, np.ndarray]:
    grey = scan.grey
    tissues = classified.odds(grey.grid, grey.grid.scaled(16).points_mm())
    assert tissues.jaw_classes is not None
    dense, tooth = (
        downsample(grey.with_array(odds), 1.0, table=PROBABILITIES) for odds in (tissues.dense, tissues.tooth)
    )
    onto = Resampler(dense.grid)
    inside = onto.values(scan.field.weight, outside=0).array > 0.9
    points = dense.grid.points_mm()
    jaw_classes = sample(tissues.jaw_classes, points[inside])
    kinds = np.where(onto.values(grey).array[inside] < -0.5, AIR, SOFT)
    jaws = (dense.array[inside] > 0.5) & (jaw_classes[:, 2] < 128)
    kinds[jaws] = ((jaw_classes[:, 1] > jaw_classes[:, 0]) + UPPER_TOOTH * (tooth.array[inside] > 0.5))[jaws]
    if jaws.sum() < DENSE_POINTS:
        raise AnatomyError(f"No jaws found: the scan holds hardly any bone. {HELP}")
    rng = np.random.default_rng(0)
    points = points[inside]
    by_mouth = jaws & (kinds != SKULL)
    wanted_mm = np.median(points[by_mouth if by_mouth.sum() > DENSE_POINTS else jaws], axis=0).astype(float)
    middle_mm = points.mean(axis=0, dtype=float)
    slack_mm = np.maximum(np.ptp(points, axis=0) / 2 - REACH_MM, 0)
    centre_mm = wanted_mm.clip(middle_mm - slack_mm, middle_mm + slack_mm)
    near = np.abs(points - centre_mm).max(axis=1) < REACH_MM
    others = dense.array[inside] < 0.2
    pools = (np.flatnonzero(jaws & near), DENSE_POINTS), (np.flatnonzero(others & near), OTHER_POINTS)
    chosen = rng.permutation(np.concatenate([rng.permutation(pool)[:count] for pool, count in pools]))
    return Probe(points[chosen] - centre_mm, kinds[chosen]), centre_mm


@cache
def _merits() -> Volume:
    """For each place in the model and each kind of point: from 1 where it belongs, to -1 or 0 where not."""
    grid = Grid.spanning(
        np.subtract(CENTRES_MM[0], REACH_MM + 4), np.add(CENTRES_MM[1], REACH_MM + 4), STEP_MM
    )
    away_mm = {name: Resampler(grid).values(v, outside=50).array for name, v in model_distances_mm().items()}
    near = {name: np.exp(-np.square(mm / TOLERANCE_MM)) for name, mm in away_mm.items()}
    crowns = np.maximum(near["upper_teeth"], near["lower_teeth"])
    solid = downsample(
        Volume(np.minimum(away_mm["upper"], away_mm["lower"]) < 0.4, grid), STEP_MM, sigma_mm=1.8
    ).array
    air = Resampler(grid).values(head_model().air, outside=128).array / 255
    # The model lacks most thin walls, and anyone's teeth may be missing.
    skull = np.maximum(near["upper"], 0.6 * near["hollows"])
    taken = 2 * solid * (1 - 0.7 * crowns)
    merits = [
        skull,
        near["lower"],
        near["upper_teeth"],
        near["lower_teeth"],
        np.maximum(skull, near["lower"]),
        crowns,
    ]
    merits += [1 - taken - 0.3 * air * near["hollows"], np.maximum(0.4 + 0.6 * air, crowns) - taken]
    return Volume(np.stack(merits, axis=-1, dtype=np.float32), grid)


def _best(probe: Probe, tilts: list[np.ndarray], tries: int) -> tuple[float, np.ndarray]:
    """The score, and the matrix from the probe to the model."""
    merits = _merits()
    centres = Grid.spanning(*CENTRES_MM, 2 * STEP_MM).points_mm().reshape(-1, 3)
    strides = np.array(merits.array.strides[:3]) // merits.array.itemsize
    places = np.rint(apply(merits.grid.mm_to_index, centres)).astype(np.int64) @ strides

    def best_place(tilt: np.ndarray) -> tuple[float, np.ndarray]:
        steps = np.rint(
            (probe.offsets_mm @ tilt.T)[:, ::-1].clip(-REACH_MM, REACH_MM) / USUAL_SIZE / STEP_MM
        ).astype(np.int64)
        likely = np.arange(len(places))
        for used, kept in ((48, 600), (400, 1)):
            totals = _totals(
                merits.array.reshape(-1), places[likely], steps[:used] @ strides + probe.kinds[:used]
            )
            likely = likely[np.argsort(-totals, kind="stable")[:kept]]
        return float(totals.max()), about(np.zeros(3), tilt / USUAL_SIZE, centres[likely[0]])

    starts: list[np.ndarray] = []
    for _, matrix in sorted(thread_map(best_place, tilts), key=lambda pair: -pair[0]):
        if len(starts) < tries and all(np.linalg.norm((matrix - other)[:3, 3]) > 5 for other in starts):
            starts.append(matrix)
    return max(thread_map(lambda start: _settled(probe, start), starts), key=lambda pair: pair[0])


def _settled(probe: Probe, start: np.ndarray) -> tuple[float, np.ndarray]:
    """After turning, shifting and enlarging a little."""
    merits = _merits()
    points = probe.offsets_mm.astype(np.float32)
    rows = np.arange(len(points))

    def matrix_of(x: np.ndarray) -> np.ndarray:
        return about(start[:3, 3], rotation(*2 * x[:3]) * np.exp(x[3] / 40), x[4:]) @ start

    def score(x: np.ndarray) -> float:
        return float(sample(merits, apply(matrix_of(x), points))[rows, probe.kinds].mean(dtype=float))

    def cost(x: np.ndarray) -> float:
        return -100 * score(x) + 0.15 * x[3] ** 2 + 0.01 * float(x[:3] @ x[:3])

    best = minimize(cost, np.zeros(7), method="L-BFGS-B", options={"eps": 0.1, "maxiter": 12}).x
    return -cost(best) / 100, matrix_of(best)


@kernel
def _totals(table: np.ndarray, places: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    totals = np.zeros(len(places), np.float32)
    for offset in offsets:
        for n in range(len(places)):
            totals[n] += table[places[n] + offset]
    return totals
