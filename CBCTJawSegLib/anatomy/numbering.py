"""FDI numbers for a row of teeth: the likeliest way to read them, in their order, as the 16 of an arch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import logsumexp

from ..core.structures import FDI
from .arch import Shape

STATISTICS_FILE = Path(__file__).with_name("teeth.npz")
"""Made by ``tools/teeth``: by jaw and kind of tooth, the mean place along the arch and the mean features."""
KINDS = np.array([*range(7, -1, -1), *range(8)])
SPREADS = np.array([0.07, 0.1, 0.09, 0.14])
"""Of each logarithmic feature, between people of one size. Wisdom teeth vary twice as much."""
PLACE_MM = 4.0
NEIGHBOUR_MM = 1.5
"""How far a tooth is from its usual place, and how much that differs from the last tooth's shift."""
OFF_ARCH_MM = 4.0
GAP = 2.0
MISSING = 0.4
SURPLUS = 11.0
"""In nats: the costs of a gap in the row, of each tooth in it, and of a tooth that gets no number."""
SHAPE_WEIGHT = 0.3
"""The network has seen the measures already, so they count for little beside its word."""
TRUST = 0.5
"""Neighbours' errors go together, so all the costs overstate the evidence."""
SIZES = (0.9, 1.25)
PINNED = 1e3


@dataclass(frozen=True)
class Numbered:
    """``number`` is None for a tooth that fits no place. ``probability`` is that of its being right."""

    number: int | None
    probability: float


@cache
def _statistics(jaw: str) -> tuple[np.ndarray, np.ndarray]:
    with np.load(STATISTICS_FILE) as stored:
        return stored[f"{jaw}_along_mm"][KINDS] * np.repeat([-1, 1], 8), stored[f"{jaw}_features"][KINDS]


def _cost(deviations: np.ndarray) -> np.ndarray:
    """Student's t with four degrees of freedom: one odd measure must not outvote all the others."""
    return 2.5 * np.log1p(np.square(deviations) / 4)


def misfits(shape: Shape, size: float = 1.0, *, whole: bool = True) -> np.ndarray:
    """In nats, how unlike each of the 16 it is. Of one that is not ``whole``, only the crown counts."""
    places_mm, features = _statistics(shape.jaw)
    spreads = np.outer(np.where(KINDS == 7, 2, 1), SPREADS)
    costs = _cost((shape.features - np.log(size) - features) / spreads) + np.log(spreads / SPREADS) / 2
    by_shape = costs.sum(axis=1) if whole else 0.7 * costs[:, 1:3].sum(axis=1)
    by_network = shape.kinds.max() - shape.kinds[KINDS]
    return SHAPE_WEIGHT * by_shape + by_network + _cost((shape.along_mm - places_mm) / PLACE_MM)


def _size_of_teeth(shapes: Sequence[Shape]) -> float:
    """How large a person's teeth are, from how each compares with the kind that is usual at its place."""
    places_mm, features = _statistics(shapes[0].jaw)
    ratios = [
        shape.features[0] - features[np.abs(places_mm - shape.along_mm).argmin(), 0] for shape in shapes
    ]
    return float(np.clip(np.exp(np.median([0, *ratios])), *SIZES))


def usual_length_mm(number: int) -> float:
    jaw = "upper" if number < 30 else "lower"
    return float(np.exp(_statistics(jaw)[1][FDI[jaw].index(number), 3]))


def number_row(shapes: Sequence[Shape], whole: Sequence[bool], pinned: Mapping[int, int]) -> list[Numbered]:
    """For shapes in their order along the arch. ``pinned`` gives the number of some, by their index."""
    if not shapes:
        return []
    jaw = shapes[0].jaw
    size = _size_of_teeth(shapes)
    costs = np.array([misfits(shape, size, whole=w) for shape, w in zip(shapes, whole, strict=True)])
    # Of two teeth that compete for a number, the one in the row gets it.
    costs += _cost(np.array([[shape.off_arch_mm] for shape in shapes]) / OFF_ARCH_MM)
    for index, number in pinned.items():
        costs[index, FDI[jaw].index(number)] -= PINNED
    slots, chances = _best_reading(costs, np.array([shape.along_mm for shape in shapes]), jaw)
    return [
        Numbered(FDI[jaw][slots[n]], float(chances[n, slots[n]]))
        if n in slots
        else Numbered(None, 1 - float(chances[n].sum()))
        for n in range(len(shapes))
    ]


def _best_reading(costs: np.ndarray, along_mm: np.ndarray, jaw: str) -> tuple[dict[int, int], np.ndarray]:
    """The slot of each tooth that gets one, and the probability (tooth, slot) of every pairing.

    A reading is a path through the pairings in which both teeth and slots advance.
    """
    tooth, slot = np.indices(costs.shape).reshape(2, -1)
    passed = tooth - tooth[:, None] - 1
    skipped = slot - slot[:, None] - 1
    shift_mm = along_mm[tooth] - _statistics(jaw)[0][slot]
    gaps = np.maximum(skipped, 0)
    # Teeth drift into a gap, so across one the shifts say less.
    drift = _cost((shift_mm - shift_mm[:, None]) / (NEIGHBOUR_MM * (1 + 1.5 * np.sqrt(gaps))))
    steps = SURPLUS * passed + GAP * (gaps > 0) + MISSING * gaps + drift + costs.ravel()
    steps = np.where((passed >= 0) & (skipped >= 0), -steps, -np.inf)
    first = -(SURPLUS * tooth + MISSING * np.maximum(slot - 1, 0) + costs.ravel())
    last = -(SURPLUS * (len(costs) - 1 - tooth) + MISSING * np.maximum(14 - slot, 0))
    steps = TRUST * steps
    first = TRUST * first
    last = TRUST * last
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
