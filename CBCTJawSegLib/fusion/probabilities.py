"""Carries the generated atlases and the user's own into the scan, and fuses them into label probabilities."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..core.filters import blur, dilate
from ..core.parameters import Parameters
from ..core.progress import SILENT, Progress
from ..core.structures import BACKGROUND, NO_DATA, OTHER_DENSE, TEETH_OF
from ..core.system.threads import thread_map
from ..geometry import Volume, bounding_box
from ..model.atlas import Atlas, Carrier
from ..model.generate import generated_atlas
from .fuse import AlignedAtlases, fuse, majority_vote

CLASSES = OTHER_DENSE + 1
POPULATION_BLUR_MM = 1.0
"""The paper's baseline is one template with fixed probabilities.

Here it is the mean head, blurred this much.
"""
AtlasLoader = Callable[[], Atlas]


def generated(parameters: Parameters) -> list[AtlasLoader]:
    count = 1 if parameters.population_atlas else parameters.generated_atlases
    return [partial(generated_atlas, number) for number in range(count)]


def carry_all(
    carrier: Carrier, loaders: Sequence[AtlasLoader], progress: Progress = SILENT
) -> tuple[AlignedAtlases, list[frozenset[int]]]:
    """Carry each atlas into the scan, and return them with the structures that each labels.

    Each is loaded only while it is carried, to save memory.
    """
    greys, labels = np.empty((2, len(loaders), *carrier.near.shape), np.uint8)

    def carry(number: int) -> frozenset[int]:
        atlas = loaders[number]()
        carrier.carry(atlas, greys[number], labels[number])
        return atlas.structures

    return AlignedAtlases(greys, labels, CLASSES), thread_map(carry, range(len(loaders)), progress)


def fused_probabilities(
    grey: Volume,
    carrier: Carrier,
    parameters: Parameters,
    *,
    own: Sequence[AtlasLoader] = (),
    progress: Progress = SILENT,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the probability (class, z, y, x) of each label, and the mask where ``own`` atlases decide it.

    The user's atlases decide the structures that they label. The generated atlases decide the other
    structures, and everything outside the fields of view of the user's.
    """
    first = progress.part(0, 0.5 if own else 1)
    builtin, _ = carry_all(carrier, generated(parameters), first.part(0, 0.35))
    if parameters.population_atlas:
        probabilities = np.stack(
            [blur(grey.with_array(share), POPULATION_BLUR_MM).array for share in majority_vote(builtin)]
        )
    else:
        probabilities = fuse(grey, builtin, parameters, progress=first.part(0.35, 1))
    probabilities[BACKGROUND] = np.maximum(1 - probabilities[1:].sum(axis=0), 0)
    from_library = np.zeros(grey.grid.shape, bool)
    if not own:
        return probabilities, from_library

    mine, structures = carry_all(carrier, own, progress.part(0.5, 0.7))
    box = bounding_box((mine.labels != NO_DATA).any(axis=0))
    if box is None:
        return probabilities, from_library
    every = (slice(None), *box)
    greys = mine.greys[every].copy()
    labels = mine.labels[every].copy()
    kinds = sorted(set(structures), key=sorted)
    # Atlases that label different structures get separate classes, because their 0 means different things.
    for marks, kind in zip(labels, structures, strict=True):
        marks[marks != NO_DATA] += CLASSES * (1 + kinds.index(kind))
    stack = AlignedAtlases(greys, labels, CLASSES * (1 + len(kinds)))
    theirs = fuse(grey.crop(box), stack, parameters, progress=progress.part(0.7, 1))

    merged = theirs[:CLASSES] + probabilities[every] * np.maximum(1 - theirs.sum(axis=0), 0)
    for number, kind in enumerate(kinds, 1):
        part = theirs[CLASSES * number : CLASSES * (number + 1)]
        merged += _completed(part, kind, probabilities[every])
        covered = [value for jaw, teeth in TEETH_OF.items() if jaw in kind for value in (jaw, teeth)]
        from_library[box] |= dilate(
            (part[1:].sum(axis=0) + probabilities[every][covered].sum(axis=0)) > 0.02, 1
        ) & part.any(axis=0)
    probabilities[every] = merged
    return probabilities, from_library


def _completed(
    partial_probabilities: np.ndarray, structures: frozenset[int], model: np.ndarray
) -> np.ndarray:
    """Complete the probabilities from atlases that label only ``structures``, with those of the ``model``."""
    out = partial_probabilities.copy()
    rest = model.copy()
    for jaw, teeth in TEETH_OF.items():
        if jaw in structures:
            # Where only the model has this jaw, as on crowns, the tissue is dense but gets no label.
            rest[OTHER_DENSE] += rest[jaw] + rest[teeth]
            rest[jaw] = rest[teeth] = 0
            if teeth not in structures:
                out[teeth] = out[jaw] * model[teeth] / (model[jaw] + model[teeth] + 1e-3)
                out[jaw] -= out[teeth]
        elif teeth in structures:
            rest[jaw] += rest[teeth]
            rest[teeth] = 0
    out[BACKGROUND] = 0
    return out + partial_probabilities[BACKGROUND] * rest
