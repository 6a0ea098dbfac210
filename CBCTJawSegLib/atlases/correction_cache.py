"""Keeps the learned corrections in the library, so that each set of atlases is learned from only once."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..core.errors import JawSegError
from ..core.structures import STRUCTURES
from ..core.system.atomic import atomic_file
from ..core.system.code import imported_code_digest
from ..core.system.digests import digest
from .entry import Entry
from .learned_correction import LearnedCorrection, learn
from .library import LEARNED_FOLDER

KEPT_FILES = 8
"""Each set of atlases has a file of its own. Only this many of the newest files are kept."""


def learned_corrections(entries: Sequence[Entry]) -> dict[int, LearnedCorrection]:
    """Returns the learned correction for each structure that the atlases label, with the jaws first.

    They are read from the library if it has them. Otherwise they are learned now, and stored if the library
    can be written.
    """
    values = sorted(frozenset().union(*(entry.structures for entry in entries)))
    keys = {value: STRUCTURES[value].key for value in values}
    code = imported_code_digest("atlases/correction_cache.py")
    name = digest(code, [entry.identity for entry in entries])[:16]
    path = entries[0].folder.parents[1] / LEARNED_FOLDER / f"{name}.npz"
    # A damaged file raises many kinds of error, from zipfile, zlib and numpy's header parser.
    with suppress(Exception), path.open("rb") as file:
        stored = dict(np.load(file))
        return {
            value: LearnedCorrection.from_arrays(stored, key)
            for value, key in keys.items()
            if f"{key}_facts" in stored
        }
    prepared = [entry.arrays() for entry in entries]
    learned = {}
    for value, key in keys.items():
        if atlases := [arrays for arrays in prepared if f"{key}_map" in arrays]:
            learned[value] = learn(atlases, value)
    with suppress(OSError, JawSegError):
        _store(learned, path)
    return learned


def _store(learned: dict[int, LearnedCorrection], path: Path) -> None:
    arrays = dict[str, np.ndarray]()
    for value, correction in learned.items():
        arrays |= correction.to_arrays(STRUCTURES[value].key)
    with atomic_file(path) as partial_file:
        np.savez(partial_file, allow_pickle=False, **arrays)
    oldest_first = sorted(path.parent.glob("*.npz"), key=lambda file: file.stat().st_mtime)
    for stale in oldest_first[:-KEPT_FILES]:
        stale.unlink()
