"""What a library teaches about one structure, and how much weight that has earned.

A small classifier learns where the atlases' labels differ from the built-in result: from the scan's greys,
the network's margins, the prior, the place in the head and the other atlases' vote. It is scored on atlases
that it has not seen, and is used only if it beats the built-in result there.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..convex.band import Band
from ..convex.refine import SURFACE_MM, Segmentation, two_labels
from ..core.numerics import perceptron
from ..core.numerics.labels import dice
from ..core.numerics.perceptron import Layers
from ..core.sampling import sample
from ..core.structures import BACKGROUND, JAW_OF, STRUCTURES, TEETH_OF
from ..core.system.threads import thread_map
from ..geometry import Arrays, Volume
from ..networks.tissues import STEP
from .training_data import FOUND, GREY, KNOWN, LABELLED, NEAR_SHARE, FoundStructure, map_grid

FOLDS = 3
MOST_SAMPLES = 90_000
HIDDEN = (48, 24)
EPOCHS = 25
AT_STAKE = 0.04
"""A voxel can change at the built-in surface, or where the atlases differ from theirs by this much."""
LEAST_GAIN = 0.003
"""In Dice. Every fold must gain, and all together this much."""
BUILTIN_ODDS = 2.0
"""The built-in label's log-odds, against which the classifier's are weighed."""
HALF_TRUST = 0.6
"""So many atlases would weigh as much as the built-in result."""
MIDLINE_MM = 6.0
"""A lone atlas is tested against its mirror image, so what is this close to the midline cannot count."""


@dataclass(frozen=True)
class LearnedCorrection:
    """``layers`` has a classifier for each fold; there are none if it earned nothing.

    ``dice`` is the leave-one-out Dice on the atlases without the lesson, and with it.
    """

    votes: np.ndarray
    layers: list[Layers]
    weight: float
    dice: tuple[float, float]

    def to_arrays(self, name: str) -> dict[str, np.ndarray]:
        layers = {f"{name}_{n}_{m}": a for n, own in enumerate(self.layers) for m, a in enumerate(own)}
        facts = np.array([len(self.layers), self.weight, *self.dice])
        return {f"{name}_votes": self.votes, f"{name}_facts": facts, **layers}

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str) -> "LearnedCorrection":
        count, weight, before, after = arrays[f"{name}_facts"].tolist()
        layers = [[arrays[f"{name}_{n}_{m}"] for m in range(2 * len(HIDDEN) + 2)] for n in range(int(count))]
        return cls(arrays[f"{name}_votes"], layers, weight, (before, after))


@dataclass(frozen=True)
class _Cases:
    """Voxels of atlases. ``table`` has a row for each that is ``at_stake``."""

    table: np.ndarray
    at_stake: np.ndarray
    labelled: np.ndarray
    found: np.ndarray


def learn(atlases: Sequence[Mapping[str, np.ndarray]], value: int) -> LearnedCorrection:
    """From the prepared arrays of the atlases that label the structure."""
    key = STRUCTURES[value].key
    count = len(atlases)
    total = sum(arrays[f"{key}_map"].astype(np.float32) for arrays in atlases)
    assert isinstance(total, np.ndarray)

    def cases(arrays: Mapping[str, np.ndarray], side: int = 0) -> _Cases:
        others = total[:, :, ::-1] if side else _both_sides(total - arrays[f"{key}_map"])
        model_mm = arrays[f"{key}_model_mm"].astype(np.float32)
        kept = side * model_mm[:, 0] > MIDLINE_MM if side else slice(None)
        features = arrays[f"{key}_features"][kept].astype(np.float32)
        votes = _votes(others)
        table = _table(features, model_mm[kept], Volume(votes, map_grid(value)))
        at_stake = _at_stake(features[:, NEAR_SHARE], table[:, -2])
        return _Cases(
            table[at_stake], at_stake, arrays[f"{key}_labelled"][kept], arrays[f"{key}_found"][kept]
        )

    parts = [cases(atlases[0], -1), cases(atlases[0], 1)] if count == 1 else thread_map(cases, atlases)
    weight = count / (count + HALF_TRUST)
    folds = min(FOLDS, len(parts))
    before = float(np.mean([dice(part.found, part.labelled) for part in parts]))
    nothing = np.zeros((0, 0, 0, 3), np.float16)
    if 1 - before < 2 * LEAST_GAIN or min(len(np.unique(p.labelled[p.at_stake])) for p in parts) < 2:
        return LearnedCorrection(nothing, [], 0.0, (before, before))

    def fold(number: int) -> tuple[Layers, list[float]]:
        layers = _fit([part for n, part in enumerate(parts) if n % folds != number])
        return layers, [_gain(part, [layers], weight) for part in parts[number::folds]]

    fitted = thread_map(fold, range(folds))
    gain = float(np.mean([one for _, gains in fitted for one in gains]))
    if gain < LEAST_GAIN or min(np.mean(gains) for _, gains in fitted) <= 0:
        return LearnedCorrection(nothing, [], 0.0, (before, before))
    votes = _votes(_both_sides(total)).astype(np.float16)
    return LearnedCorrection(votes, [layers for layers, _ in fitted], weight, (before, before + gain))


def apply_learned_correction(
    correction: LearnedCorrection, structure: FoundStructure, labels: Segmentation
) -> None:
    """Change the ``labels`` of the structure's structure, in place."""
    votes = Volume(correction.votes.astype(np.float32), map_grid(structure.value))
    found = structure.found
    if not found.array.size:
        return
    difference = structure.to_model.values(votes.with_array(votes.array[..., 1]), outside=0).array
    chosen = structure.within_reach & _at_stake(structure.blurred(found.array, 0.8), difference)
    table = _table(*structure.features(chosen), votes)
    grey = structure.ready.scan.grey.crop(structure.box)
    band = Band.where(grey.with_array(np.ascontiguousarray(grey.array)), chosen)
    confidence = np.ascontiguousarray(labels.confidence[structure.box])
    confidence[chosen] = 127
    log_odds = _log_odds(table, found.array[chosen], correction.layers, correction.weight)
    inside = two_labels(band, log_odds.clip(-127 * STEP, 127 * STEP), SURFACE_MM, confidence)
    labels.confidence[structure.box] = confidence
    part = labels.array[structure.box]
    value = structure.value
    before = part[chosen]
    is_jaw = value in TEETH_OF
    own = np.array(JAW_OF)[before] == JAW_OF[value]
    held = own if is_jaw else before == value
    after = np.where(held & ~inside, BACKGROUND if is_jaw else JAW_OF[value], before)
    part[chosen] = np.where(inside & ~held, value, after)


def _both_sides(total: np.ndarray) -> np.ndarray:
    return total + total[:, :, ::-1]


def _votes(total: np.ndarray) -> np.ndarray:
    """From summed maps: the atlases' share with the label, that less the built-in share, and their grey."""
    mean = total[..., :KNOWN] / np.maximum(total[..., KNOWN:], 128)
    return np.stack([mean[..., LABELLED], mean[..., LABELLED] - mean[..., FOUND], mean[..., GREY]], axis=-1)


def _table(features: np.ndarray, model_mm: np.ndarray, votes: Volume) -> np.ndarray:
    place = np.column_stack([np.abs(model_mm[:, 0]) - 25, model_mm[:, 1] - 15, model_mm[:, 2]]) / 30
    return np.concatenate([features, place, sample(votes, model_mm, outside=0)], axis=1, dtype=np.float32)


def _at_stake(near_share: np.ndarray, difference: np.ndarray) -> np.ndarray:
    return (np.abs(near_share - 0.5) < 0.5 - AT_STAKE) | (np.abs(difference) > AT_STAKE)


def _fit(parts: list[_Cases]) -> Layers:
    table = np.concatenate([part.table for part in parts])
    truth = np.concatenate([part.labelled[part.at_stake] for part in parts])
    kept = np.random.default_rng(0).permutation(len(table))[:MOST_SAMPLES]
    return perceptron.fit(table[kept], truth[kept], HIDDEN, epochs=EPOCHS, decay=0.03)


def _log_odds(table: np.ndarray, found: np.ndarray, classifiers: list[Layers], weight: float) -> np.ndarray:
    learned = np.mean([perceptron.log_odds(layers, table) for layers in classifiers], axis=0)
    return weight * learned + (1 - weight) * np.where(found, BUILTIN_ODDS, -BUILTIN_ODDS)


def _gain(part: _Cases, classifiers: list[Layers], weight: float) -> float:
    taught = part.found.copy()
    taught[part.at_stake] = _log_odds(part.table, part.found[part.at_stake], classifiers, weight) > 0
    return dice(taught, part.labelled) - dice(part.found, part.labelled)
