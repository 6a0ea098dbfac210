"""Finding the jaws: each candidate pose gets an affine fit per jaw; the best account of the scan wins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ..core.numerics.rotations import rotation
from ..core.progress import SILENT, Progress
from ..core.sampling import sample
from ..core.structures import JAWS
from ..core.system.threads import thread_map
from ..geometry import about, apply
from ..model.distances import model_distances_mm
from ..model.head_model import head_model
from ..model.render import occlusal_height_mm
from .jaws import Targets
from .linear import fit_linear, size_of
from .matching import Anchors, Samples, agreement
from .pose import TILTS, USUAL_SIZE, candidate_poses
from .templates import templates

AJAR_DEG = 9.0
RIDGE_MM = 13.0
"""How far from the plane of the bite a toothless jaw ends."""
OPENINGS = ((0, 0), (-7, -4), (10, 0), (22, -6), (0, -9), (0, 8))
"""Degrees about the hinge, and millimetres backward: closed, overclosed, open, wide open, forward, back."""
FREE = {jaw: Anchors() for jaw in JAWS}


@dataclass(frozen=True)
class Pose:
    """Model-to-scan matrices by jaw, and the evidence for them.

    Attributes:
        correlation: Of model and scan, over the part of the face that the scan covers.
        coverage: That part's share of the face.
        explained: The share of the scan's dense tissue, around the face, that lies by the model's bones.
    """

    matrices: dict[str, np.ndarray]
    correlation: float
    coverage: float
    explained: float

    @property
    def score(self) -> float:
        """A sliver of the model matches anything, so coverage counts too; and so do an odd size, a loose
        joint and jaws that pass through each other."""
        oddness = 2 * sum(np.log(size_of(matrix) / USUAL_SIZE) ** 2 for matrix in self.matrices.values())
        oddness += (
            np.linalg.norm(apply(self.matrices["upper"] - self.matrices["lower"], head_model().hinge_mm)) / 45
        ) ** 2
        overclosed_mm = (np.linalg.inv(self.matrices["upper"]) @ self.matrices["lower"])[2, 3]
        oddness += (max(overclosed_mm - 8, 0) / 20) ** 2
        return float(self.correlation * self.coverage**0.25 * self.explained**0.5 * np.exp(-oddness))


@cache
def _face() -> dict[str, Samples]:
    """The coarse samples of the head, split by the jaw that they move with."""
    samples = templates().head.samples[4.0]
    away = model_distances_mm()
    upper, lower, spine = (sample(away[name], samples.points_mm, outside=50) for name in (*JAWS, "spine"))
    moves = lower < np.minimum(upper, spine)
    return {"upper": samples.weighted(~moves), "lower": samples.weighted(moves)}


@cache
def _heads() -> list[Samples]:
    """The head in closed bite, and ajar with no opinion on its teeth."""
    face = _face()
    away = model_distances_mm()
    bare = {s: face[s].weighted(sample(away[f"{s}_teeth"], face[s].points_mm, outside=50) > 4) for s in JAWS}
    bare["lower"] = replace(bare["lower"], points_mm=apply(_opened(AJAR_DEG, 0), bare["lower"].points_mm))
    return [_joined(face), _joined(bare)]


def _toothless(jaw: str, samples: Samples) -> Samples:
    """The same samples of a jaw that has lost its teeth, and some of its ridge with them."""
    by_teeth = np.clip(
        3 - sample(model_distances_mm()[f"{jaw}_teeth"], samples.points_mm, outside=50) / 3, 0, 1
    )
    depth_mm = occlusal_height_mm(head_model(), samples.points_mm) * (1 if jaw == "upper" else -1)
    gone = by_teeth * np.clip((RIDGE_MM - depth_mm) / 8 + 0.5, 0, 1)
    return replace(samples, values=(samples.values * (1 - gone)).astype(np.float32))


@cache
def _dentitions(jaw: str, of_face: bool) -> tuple[Samples, Samples]:
    """A jaw's coarse samples with its teeth and without them."""
    own = templates().jaws[jaw].samples[4.0].at_most(4000 if jaw == "upper" else 2500)
    samples = _face()[jaw].at_most(5000) if of_face else own
    return samples, _toothless(jaw, samples)


def _best_match(choices: Sequence[Samples], targets: Targets, matrix: np.ndarray) -> tuple[float, float, int]:
    """The correlation, coverage and number of the best of ``choices``, which share their points."""
    placed = apply(matrix, choices[0].points_mm)
    return max((*agreement(samples, targets[4.0], placed), n) for n, samples in enumerate(choices))


def _joined(parts: dict[str, Samples]) -> Samples:
    rows = [(part.points_mm, part.values, part.weights) for part in parts.values()]
    points_mm, values, weights = (np.concatenate(column) for column in zip(*rows, strict=True))
    return Samples(points_mm, values, weights)


def _opened(degrees: float, back_mm: float) -> np.ndarray:
    return about(head_model().hinge_mm, rotation(degrees), (0, back_mm, 0))


def rough_poses(
    targets: Targets, rotations: Sequence[np.ndarray], count: int, progress: Progress = SILENT
) -> list[Pose]:
    """Poses near any of the ``rotations`` with both jaws moved as one, the best first."""
    found = candidate_poses(_heads(), targets[4.0], rotations, count=count, progress=progress.part(0, 0.7))

    def settle(pair: tuple[int, np.ndarray]) -> Pose:
        ajar, matrix = pair
        for _ in range(2):
            matrix = fit_linear(
                _heads()[ajar].at_most(3000), targets[4.0], matrix, stretch=0.025, size=0.04, iterations=12
            )
        return assess(targets, {"upper": matrix, "lower": matrix @ _opened(AJAR_DEG * ajar, 0)})

    pairs = [(ajar, matrix) for ajar, matrices in enumerate(found) for matrix in matrices]
    return sorted(thread_map(settle, pairs, progress.part(0.7, 1)), key=lambda pose: -pose.score)


def locate_jaws(targets: Targets, progress: Progress = SILENT) -> Pose | None:
    """The best pose of a head tilted by up to about 45 degrees; None if the scan holds nothing dense."""
    starts: list[np.ndarray] = []
    rough = rough_poses(targets, TILTS, 7, progress.part(0, 0.7))
    for pose in rough:
        matrix = pose.matrices["upper"]
        distinct = all(np.abs(apply(matrix - other, 50 * np.eye(3))).max() > 4 for other in starts)
        if len(starts) < 5 and distinct and pose.score > 0.6 * rough[0].score:
            starts.append(matrix)
    poses = thread_map(lambda start: pose_jaws(targets, start), starts, progress.part(0.7, 1))
    if not poses:
        return None
    # In a small field the mandible is the surer guide, so the skull is tried from it too.
    best = max(poses, key=lambda pose: pose.score)
    lower = best.matrices["lower"]
    skulls = thread_map(
        lambda opening: _fit("upper", targets, lower @ np.linalg.inv(_opened(*opening))), OPENINGS[:4]
    )
    return max(
        [best, *(assess(targets, {"upper": skull, "lower": lower}) for skull in skulls)],
        key=lambda pose: pose.score,
    )


def _fit(jaw: str, targets: Targets, start: np.ndarray, anchors: dict[str, Anchors] = FREE) -> np.ndarray:
    choices = _dentitions(jaw, False)
    samples = choices[_best_match(choices, targets, start)[2]]
    return fit_linear(samples, targets[4.0], start, stretch=0.04, anchors=anchors[jaw], iterations=20)


def pose_jaws(targets: Targets, head: np.ndarray, anchors: dict[str, Anchors] = FREE) -> Pose:
    """From a pose of the whole head: fit the skull, then try the mandible at each of OPENINGS."""
    skull = _fit("upper", targets, head, anchors)
    starts = [head, *(skull @ _opened(*opening) for opening in OPENINGS)]
    return max(
        (
            assess(targets, {"upper": skull, "lower": _fit("lower", targets, start, anchors)})
            for start in starts
        ),
        key=lambda pose: pose.score,
    )


def assess(targets: Targets, matrices: dict[str, np.ndarray]) -> Pose:
    # Each jaw is correlated on its own, or the mandible's strong contrast would hide a misplaced skull.
    fits, fractions, _ = np.transpose([_best_match(_dentitions(s, True), targets, matrices[s]) for s in JAWS])
    totals = np.array([_face()[jaw].weights.sum() for jaw in JAWS])
    seen = fractions * totals / totals.sum()
    coverage = float(seen.sum())
    correlation = float(fits @ seen) / max(coverage, 1e-6)
    in_model = {jaw: apply(np.linalg.inv(matrices[jaw]), targets[2.0].dense_mm) for jaw in JAWS}
    by_part = (("hollows", "upper"), ("spine", "upper"), ("lower", "lower"))
    away_mm = np.min(
        [sample(model_distances_mm()[part], in_model[jaw], outside=50) for part, jaw in by_part], axis=0
    )
    weights = np.exp(-np.square(np.linalg.norm(in_model["upper"] - (0, 10, 0), axis=1) / 60))
    explained = float(weights @ np.exp(-np.square(away_mm / 4)) / (weights.sum() + 1e-3))
    return Pose(matrices, max(correlation, 0.0), coverage, explained)
