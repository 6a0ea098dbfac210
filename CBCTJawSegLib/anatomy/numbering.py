"""Gives FDI numbers to a row of teeth, by matching the row with the 16 places of an arch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import logsumexp

from ..core.numerics.warp import Warp
from ..core.structures import FDI
from .arch import Shape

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


def misfits(shape: Shape, size: float = 1.0, *, whole: bool = True) -> np.ndarray:
    """Return the cost, in nats, of each of the 16 places.

    If the tooth is not ``whole``, only its crown counts.
    """
    places_mm, features = usual_teeth(shape.jaw)
    spreads = np.outer(np.where(KINDS == 7, 2, 1), SPREADS)
    costs = _cost((shape.features - np.log(size) - features) / spreads) + np.log(spreads / SPREADS) / 2
    by_shape = costs.sum(axis=1) if whole else 0.7 * costs[:, 1:3].sum(axis=1)
    by_network = shape.kinds.max() - shape.kinds[KINDS]
    return SHAPE_WEIGHT * by_shape + by_network + _cost((shape.along_mm - places_mm) / PLACE_MM)


def _size_of_teeth(shapes: Sequence[Shape]) -> float:
    """Return the relative size of a person's teeth, by comparing each with the usual tooth at its place."""
    places_mm, features = usual_teeth(shapes[0].jaw)
    ratios = [
        shape.features[0] - features[np.abs(places_mm - shape.along_mm).argmin(), 0] for shape in shapes
    ]
    return float(np.clip(np.exp(np.median([0, *ratios])), *SIZES))


def usual_length_mm(number: int) -> float:
    jaw = "upper" if number < 30 else "lower"
    return float(np.exp(usual_teeth(jaw)[1][FDI[jaw].index(number), 3]))


def number_row(shapes: Sequence[Shape], whole: Sequence[bool], pinned: Mapping[int, int]) -> list[Numbered]:
    """Number shapes that are in their order along the arch.

    ``pinned`` fixes some numbers, by the shape's index.
    """
    if not shapes:
        return []
    jaw = shapes[0].jaw
    slots, by_deformed = _match_with_the_arch(shapes, whole, pinned)
    # Beside a gap, the model's deformation can slide along the row by a whole tooth. So the affine fit
    # alone has an equal say in how likely a number is.
    affine = Warp.linear(shapes[0].warp.matrix, shapes[0].warp.field.grid)
    _, by_affine = _match_with_the_arch([replace(shape, warp=affine) for shape in shapes], whole, pinned)
    chances = (by_deformed + by_affine) / 2
    return [
        Numbered(FDI[jaw][slots[n]], float(chances[n, slots[n]]))
        if n in slots
        else Numbered(None, 1 - float(chances[n].sum()))
        for n in range(len(shapes))
    ]


def _match_with_the_arch(
    shapes: Sequence[Shape], whole: Sequence[bool], pinned: Mapping[int, int]
) -> tuple[dict[int, int], np.ndarray]:
    """Return what :func:`_best_numbering` gives for the places at which the shapes' warp puts them."""
    jaw = shapes[0].jaw
    size = _size_of_teeth(shapes)
    costs = np.array([misfits(shape, size, whole=w) for shape, w in zip(shapes, whole, strict=True)])
    # Of two teeth that compete for a number, the one in the row gets it.
    costs += _cost(np.array([[shape.off_arch_mm] for shape in shapes]) / OFF_ARCH_MM)
    for index, number in pinned.items():
        costs[index, FDI[jaw].index(number)] -= PINNED
    return _best_numbering(costs, np.array([shape.along_mm for shape in shapes]), jaw)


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
