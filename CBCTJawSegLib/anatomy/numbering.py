"""Gives FDI numbers to a row of teeth, by matching the row with the 16 places of an arch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import logsumexp

from ..core.structures import FDI
from ..geometry import apply
from ..networks.locating import JawPoints
from .arch import Shape, along_arch_mm

STATISTICS_FILE = Path(__file__).with_name("teeth.npz")
"""The mean place along the arch and the mean features of each kind of tooth. It is learned."""
KINDS = np.array([*range(7, -1, -1), *range(8)])
"""The kind of tooth at each of the 16 places, from 0 for a central incisor to 7 for a wisdom tooth."""
SPREADS = np.array([0.07, 0.1, 0.09, 0.14])
"""The standard deviation of each logarithmic feature, for people of one size.

It is doubled for wisdom teeth.
"""
PLACE_MM = 4.0
"""The standard deviation of a tooth's shift from its usual place."""
NEIGHBOUR_MM = 1.5
"""The standard deviation of the difference between the shifts of two neighbours."""
OFF_ARCH_MM = 4.0
"""The standard deviation of a crown's distance from the arch."""
GAP = 2.0
"""The cost of a gap in the row, in nats."""
MISSING = 0.4
"""The further cost of each tooth that is missing in a gap."""
SURPLUS = 11.0
"""The cost of a tooth that gets no number."""
SHAPE_WEIGHT = 0.3
"""The weight of the measured features. It is low, because the parting network has seen the shape too."""
TEMPERING = 0.5
"""All costs are multiplied by this. The errors of neighbours are correlated, so their sum overstates them."""
SIZES = (0.9, 1.25)
PINNED = 1e3
"""The gain for giving a tooth the number that a user's landmark implies."""


@dataclass(frozen=True)
class Numbered:
    """A tooth's ``number``, which is None if it fits no place, and the ``probability`` that this is right."""

    number: int | None
    probability: float


@cache
def usual_teeth(jaw: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the usual arc length and the usual features of the 16 teeth of a jaw, from right to left."""
    with np.load(STATISTICS_FILE) as stored:
        return stored[f"{jaw}_along_mm"][KINDS] * np.repeat([-1, 1], 8), stored[f"{jaw}_features"][KINDS]


def _cost(deviations: np.ndarray) -> np.ndarray:
    """Return the negative log-density of Student's t with 4 degrees of freedom. It tolerates outliers."""
    return 2.5 * np.log1p(np.square(deviations) / 4)


def _misfits(shape: Shape, size: float, *, whole: bool) -> np.ndarray:
    """Return the cost, in nats, of the tooth's shape at each of the 16 places.

    If the tooth is not ``whole``, only its crown counts.
    """
    features = usual_teeth(shape.jaw)[1]
    spreads = np.outer(np.where(KINDS == 7, 2, 1), SPREADS)
    costs = _cost((shape.features - np.log(size) - features) / spreads) + np.log(spreads / SPREADS) / 2
    by_shape = costs.sum(axis=1) if whole else 0.7 * costs[:, 1:3].sum(axis=1)
    by_network = shape.kinds.max() - shape.kinds[KINDS]
    return SHAPE_WEIGHT * by_shape + by_network


def _size_of_teeth(shapes: Sequence[Shape], along_mm: np.ndarray) -> float:
    """Return the relative size of a person's teeth, by comparing each with the usual tooth at its place."""
    places_mm, features = usual_teeth(shapes[0].jaw)
    nearest = np.abs(places_mm - along_mm[:, None]).argmin(axis=1)
    ratios = np.array([shape.features[0] for shape in shapes]) - features[nearest, 0]
    return float(np.clip(np.exp(np.median([0, *ratios])), *SIZES))


def usual_length_mm(number: int) -> float:
    jaw = "upper" if number < 30 else "lower"
    return float(np.exp(usual_teeth(jaw)[1][FDI[jaw].index(number), 3]))


def number_row(
    shapes: Sequence[Shape], whole: Sequence[bool], pinned: Mapping[int, int], located: JawPoints | None
) -> list[Numbered]:
    """Number shapes that are in their order along the arch.

    Args:
        pinned: Fixes some numbers, by the shape's index.
        located: What the locating network has seen of this jaw.
    """
    if not shapes:
        return []
    jaw = shapes[0].jaw
    numberings = [
        _match_with_the_arch(shapes, whole, pinned, along_mm)
        for along_mm in _arch_positions_mm(shapes, located)
    ]
    chances = np.mean([own_chances for _, own_chances in numberings], axis=0)
    slots = max(
        (own_slots for own_slots, _ in numberings),
        key=lambda own_slots: sum(chances[pairing] for pairing in own_slots.items()),
    )
    return [
        Numbered(FDI[jaw][slots[n]], float(chances[n, slots[n]]))
        if n in slots
        else Numbered(None, 1 - float(chances[n].sum()))
        for n in range(len(shapes))
    ]


def _arch_positions_mm(shapes: Sequence[Shape], located: JawPoints | None) -> list[np.ndarray]:
    """Return the crowns' places by the deformed model, by its affine fit, and by the locating network.

    Beside a gap the deformation can slide along the row by a whole tooth, and so can the whole fit in a small
    field. So each of the three has an equal say.
    """
    crowns_mm = np.array([shape.crown_mm.mean(axis=0) for shape in shapes])
    to_model = np.linalg.inv(shapes[0].warp.matrix)
    in_model_mm = [np.array([shape.in_model_mm for shape in shapes]), apply(to_model, crowns_mm)]
    if located is not None and len(located.scan_mm):
        in_model_mm.append(located.in_model_mm(crowns_mm, to_model))
    return [np.array([along_arch_mm(shapes[0].jaw, point) for point in points]) for points in in_model_mm]


def _match_with_the_arch(
    shapes: Sequence[Shape], whole: Sequence[bool], pinned: Mapping[int, int], along_mm: np.ndarray
) -> tuple[dict[int, int], np.ndarray]:
    """Return what :func:`_best_numbering` gives if the shapes stand at these places along the arch."""
    jaw = shapes[0].jaw
    size = _size_of_teeth(shapes, along_mm)
    costs = np.array([_misfits(shape, size, whole=w) for shape, w in zip(shapes, whole, strict=True)])
    costs += _cost((along_mm[:, None] - usual_teeth(jaw)[0]) / PLACE_MM)
    # Of two teeth that compete for a number, the one in the row gets it.
    costs += _cost(np.array([[shape.off_arch_mm] for shape in shapes]) / OFF_ARCH_MM)
    for index, number in pinned.items():
        costs[index, FDI[jaw].index(number)] -= PINNED
    return _best_numbering(costs, along_mm, jaw)


def _best_numbering(costs: np.ndarray, along_mm: np.ndarray, jaw: str) -> tuple[dict[int, int], np.ndarray]:
    """Return the place of each tooth that gets one, and the probability (tooth, place) of every pairing.

    A numbering is a path through the pairings in which both the tooth and the place advance. The best path is
    found by the Viterbi algorithm, and the probabilities by the forward-backward algorithm.
    """
    tooth, slot = np.indices(costs.shape).reshape(2, -1)
    passed = tooth - tooth[:, None] - 1
    skipped = slot - slot[:, None] - 1
    shift_mm = along_mm[tooth] - usual_teeth(jaw)[0][slot]
    gaps = np.maximum(skipped, 0)
    # Teeth drift into a gap, so across one the shifts say less.
    drift = _cost((shift_mm - shift_mm[:, None]) / (NEIGHBOUR_MM * (1 + 1.5 * np.sqrt(gaps))))
    steps = SURPLUS * passed + GAP * (gaps > 0) + MISSING * gaps + drift + costs.ravel()
    steps = np.where((passed >= 0) & (skipped >= 0), -steps, -np.inf)
    first = -(SURPLUS * tooth + MISSING * np.maximum(slot - 1, 0) + costs.ravel())
    last = -(SURPLUS * (len(costs) - 1 - tooth) + MISSING * np.maximum(14 - slot, 0))
    steps = TEMPERING * steps
    first = TEMPERING * first
    last = TEMPERING * last
    forward = first.copy()
    backward = last.copy()
    best = first.copy()
    before = np.full(len(first), -1)
    for n in range(1, len(costs)):
        now = tooth == n
        mirrored = tooth == len(costs) - 1 - n
        forward[now] = np.logaddexp(first[now], logsumexp(forward[:, None] + steps[:, now], axis=0))
        backward[mirrored] = np.logaddexp(last[mirrored], logsumexp(steps[mirrored] + backward, axis=1))
        reached = best[:, None] + steps[:, now]
        before[now] = np.where(reached.max(axis=0) > first[now], reached.argmax(axis=0), -1)
        best[now] = np.maximum(reached.max(axis=0), first[now])
    node = int(np.argmax(best + last))
    slots = {}
    while node >= 0:
        slots[int(tooth[node])] = int(slot[node])
        node = before[node]
    return slots, np.exp(forward + backward - logsumexp(forward + last)).reshape(costs.shape)
