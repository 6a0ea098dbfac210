"""Learns from a library how to correct the built-in result for one structure.

A small classifier learns where the atlases' labels differ from the built-in result. Its features are the
scan's grey values, the confidence of the built-in labels, the prior, the position in the head and the vote of
the other atlases. It is cross-validated on the atlases, and is used only if it beats the built-in result
there.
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
from ..networks.odds import STEP
from .training_data import FOUND, GREY, KNOWN, LABELLED, NEAR_SHARE, FoundStructure, map_grid

FOLDS = 3
MOST_SAMPLES = 90_000
HIDDEN = (48, 24)
EPOCHS = 25
CHANGEABLE_ABOVE = 0.04
"""Sets which voxels the correction may change.

They are those near the built-in surface, where both sides have over this share of the neighbourhood, and
those where over this share of the atlases differ from their own built-in result in the same way.
"""
LEAST_GAIN = 0.003
"""The correction is used only if it raises the mean Dice by this much, and raises it in every fold."""
BUILTIN_ODDS = 2.0
"""The log-odds given to the built-in label, when it is averaged with the classifier's answer."""
BUILTIN_WEIGHT = 0.6
"""With n atlases, the classifier's weight is n / (n + 0.6), and the built-in result has the rest."""
MIDLINE_MM = 6.0
"""With a single atlas, each side is tested on the other. Voxels this near the midline are left out."""


@dataclass(frozen=True)
class LearnedCorrection:
    """The correction for one structure.

    ``layers`` holds one classifier for each fold, and is empty if the correction did not help. ``dice`` is
    the cross-validated Dice on the atlases, first without the correction and then with it.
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
class _Samples:
    """The sampled voxels of one atlas. ``table`` has a row of features for each ``changeable`` one."""

    table: np.ndarray
    changeable: np.ndarray
    labelled: np.ndarray
    found: np.ndarray


def learn(atlases: Sequence[Mapping[str, np.ndarray]], value: int) -> LearnedCorrection:
    """Learns the correction for one structure, from the prepared arrays of the atlases that label it."""
    key = STRUCTURES[value].key
    count = len(atlases)
    total = sum(arrays[f"{key}_map"].astype(np.float32) for arrays in atlases)
    assert isinstance(total, np.ndarray)

    def samples_of(arrays: Mapping[str, np.ndarray], side: int = 0) -> _Samples:
        others = total[:, :, ::-1] if side else _plus_mirror_image(total - arrays[f"{key}_map"])
        model_mm = arrays[f"{key}_model_mm"].astype(np.float32)
        kept = side * model_mm[:, 0] > MIDLINE_MM if side else slice(None)
        features = arrays[f"{key}_features"][kept].astype(np.float32)
        votes = _votes(others)
        table = _feature_table(features, model_mm[kept], Volume(votes, map_grid(value)))
        changeable = _is_changeable(features[:, NEAR_SHARE], table[:, -2])
        return _Samples(
            table[changeable], changeable, arrays[f"{key}_labelled"][kept], arrays[f"{key}_found"][kept]
        )

    parts = (
        [samples_of(atlases[0], -1), samples_of(atlases[0], 1)]
        if count == 1
        else thread_map(samples_of, atlases)
    )
    weight = count / (count + BUILTIN_WEIGHT)
    folds = min(FOLDS, len(parts))
    before = float(np.mean([dice(part.found, part.labelled) for part in parts]))
    no_votes = np.zeros((0, 0, 0, 3), np.float16)
    if 1 - before < 2 * LEAST_GAIN or min(len(np.unique(p.labelled[p.changeable])) for p in parts) < 2:
        return LearnedCorrection(no_votes, [], 0.0, (before, before))

    def fold(number: int) -> tuple[Layers, list[float]]:
        layers = _fit([part for n, part in enumerate(parts) if n % folds != number])
        return layers, [_dice_gain(part, [layers], weight) for part in parts[number::folds]]

    fitted = thread_map(fold, range(folds))
    gain = float(np.mean([one for _, gains in fitted for one in gains]))
    if gain < LEAST_GAIN or min(np.mean(gains) for _, gains in fitted) <= 0:
        return LearnedCorrection(no_votes, [], 0.0, (before, before))
    votes = _votes(_plus_mirror_image(total)).astype(np.float16)
    return LearnedCorrection(votes, [layers for layers, _ in fitted], weight, (before, before + gain))


def apply_learned_correction(
    correction: LearnedCorrection, structure: FoundStructure, labels: Segmentation
) -> None:
    """Corrects one structure in ``labels``, in place."""
    votes = Volume(correction.votes.astype(np.float32), map_grid(structure.value))
    found = structure.found
    if not found.array.size:
        return
    difference = structure.to_model.values(votes.with_array(votes.array[..., 1]), outside=0).array
    chosen = structure.within_reach & _is_changeable(structure.blurred(found.array, 0.8), difference)
    table = _feature_table(*structure.features(chosen), votes)
    grey = structure.ready.scan.grey.crop(structure.box)
    band = Band.where(grey.grid, chosen)
    confidence = np.ascontiguousarray(labels.confidence[structure.box])
    confidence[chosen] = 127
    log_odds = _log_odds(table, found.array[chosen], correction.layers, correction.weight)
    inside = two_labels(
        band, log_odds.clip(-127 * STEP, 127 * STEP), band.edges(grey.array), SURFACE_MM, confidence
    )
    labels.confidence[structure.box] = confidence
    part = labels.array[structure.box]
    value = structure.value
    before = part[chosen]
    is_jaw = value in TEETH_OF
    own = np.array(JAW_OF)[before] == JAW_OF[value]
    held = own if is_jaw else before == value
    after = np.where(held & ~inside, BACKGROUND if is_jaw else JAW_OF[value], before)
    part[chosen] = np.where(inside & ~held, value, after)


def _plus_mirror_image(total: np.ndarray) -> np.ndarray:
    return total + total[:, :, ::-1]


def _votes(total: np.ndarray) -> np.ndarray:
    """Turns summed atlas maps into three channels.

    They are the share of the atlases that have the label, that share minus the share of their built-in
    results that have it, and their mean grey value.
    """
    mean = total[..., :KNOWN] / np.maximum(total[..., KNOWN:], 128)
    return np.stack([mean[..., LABELLED], mean[..., LABELLED] - mean[..., FOUND], mean[..., GREY]], axis=-1)


def _feature_table(features: np.ndarray, model_mm: np.ndarray, votes: Volume) -> np.ndarray:
    place = np.column_stack([np.abs(model_mm[:, 0]) - 25, model_mm[:, 1] - 15, model_mm[:, 2]]) / 30
    return np.concatenate([features, place, sample(votes, model_mm, outside=0)], axis=1, dtype=np.float32)


def _is_changeable(near_share: np.ndarray, difference: np.ndarray) -> np.ndarray:
    return (np.abs(near_share - 0.5) < 0.5 - CHANGEABLE_ABOVE) | (np.abs(difference) > CHANGEABLE_ABOVE)


def _fit(parts: list[_Samples]) -> Layers:
    table = np.concatenate([part.table for part in parts])
    truth = np.concatenate([part.labelled[part.changeable] for part in parts])
    kept = np.random.default_rng(0).permutation(len(table))[:MOST_SAMPLES]
    return perceptron.fit(table[kept], truth[kept], HIDDEN, epochs=EPOCHS, decay=0.03)


def _log_odds(table: np.ndarray, found: np.ndarray, classifiers: list[Layers], weight: float) -> np.ndarray:
    learned = np.mean([perceptron.log_odds(layers, table) for layers in classifiers], axis=0)
    return weight * learned + (1 - weight) * np.where(found, BUILTIN_ODDS, -BUILTIN_ODDS)


def _dice_gain(part: _Samples, classifiers: list[Layers], weight: float) -> float:
    corrected = part.found.copy()
    corrected[part.changeable] = _log_odds(part.table, part.found[part.changeable], classifiers, weight) > 0
    return dice(corrected, part.labelled) - dice(part.found, part.labelled)
