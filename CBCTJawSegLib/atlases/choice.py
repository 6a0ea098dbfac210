"""Decides which of the user's atlases take part in a run, and how."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike

import numpy as np

from ..convex.labelling import Labelled
from ..convex.refine import Segmentation
from ..core.errors import InputError
from ..core.landmark_types import Landmarks
from ..core.parameters import Parameters
from ..core.progress import SILENT, Progress
from ..core.structures import STRUCTURES
from ..fusion.probabilities import AtlasLoader
from ..geometry import apply
from ..model.atlas import Atlas
from ..registration.head import AlignedHead
from ..registration.linear import fit_landmarks
from .correction_cache import learned_corrections
from .entry import Entry
from .learned_correction import apply_learned_correction
from .library import Library
from .training_data import FoundStructure

LARGEST_VOXEL_RATIO = 2.0
"""An atlas corrects a scan only if their voxel sizes differ by no more than this factor."""


@dataclass(frozen=True)
class OwnAtlases:
    """The user's atlases for one run. There may be none.

    If ``alone`` is true, they are fused as in the paper, in place of the generated atlases. Otherwise a
    correction is learned from them, and is applied to the built-in result.
    """

    entries: Sequence[Entry]
    parameters: Parameters
    alone: bool

    @classmethod
    def of(
        cls,
        atlases: Library | str | PathLike[str] | Sequence[Entry] | None,
        parameters: Parameters,
        with_builtin: bool,
        progress: Progress = SILENT,
    ) -> "OwnAtlases":
        """Opens the atlases. Those that were prepared with other code or weights are prepared again first."""
        if atlases is None:
            return cls((), parameters, False)
        if isinstance(atlases, str | PathLike):
            atlases = Library(atlases)
        entries = (
            atlases.refresh(progress=lambda _, done: progress(done), cancel=progress.cancel)
            if isinstance(atlases, Library)
            else list(atlases)
        )
        if not entries:
            raise InputError("The atlas library holds no atlases. Add one with: cbctjawseg atlas add")
        # The paper's other methods and its registration only affect the fusion, so the atlases must be fused.
        alone = not with_builtin or parameters.method != "full" or parameters.registration == "paper"
        return cls(entries, parameters, alone)

    def identity(self) -> list[str]:
        return [entry.identity for entry in self.entries]

    def fused_identity(self) -> list[str]:
        return self.identity() if self.alone else []

    def fused(self, landmarks: Landmarks) -> list[AtlasLoader]:
        """Returns the atlases to fuse. Of a large library, it picks those with the most similar landmarks."""
        chosen = self.entries if self.alone else ()
        most = self.parameters.max_atlases
        if len(chosen) > most:
            chosen = sorted(chosen, key=lambda entry: _landmark_mismatch_mm(entry.landmarks, landmarks))[
                :most
            ]
        return [partial(_load, entry) for entry in chosen]

    def correct(
        self, ready: AlignedHead, builtin: Labelled, progress: Progress = SILENT
    ) -> tuple[Segmentation, str]:
        """Applies the learned corrections. Returns the labels, and a sentence on which atlases were used."""
        generated = f"{self.parameters.generated_atlases} generated from the built-in head model"
        if not self.entries:
            return builtin.labels, generated
        library = f"from a library of {len(self.entries)}"
        most = self.parameters.max_atlases
        if self.alone:
            used = min(most, len(self.entries))
            return builtin.labels, f"{used} {library}; for what they do not label, {generated}"
        progress(0)
        voxel_mm = _working_voxel_mm(ready.whole_scan.grey.grid.spacing_mm)
        alike = [
            e
            for e in self.entries
            if abs(np.log(_working_voxel_mm(e.spacing_mm) / voxel_mm)) <= np.log(LARGEST_VOXEL_RATIO)
        ]
        if not (alike := alike[:most]):
            return builtin.labels, f"{generated}; none {library}, whose voxels are too unlike this scan's"
        labels = Segmentation(
            builtin.labels.array.copy(), builtin.labels.grid, builtin.labels.confidence.copy()
        )
        words = []
        for value, correction in learned_corrections(alike).items():
            gain = (
                "leave-one-out Dice {:.3f} to {:.3f}".format(*correction.dice)
                if correction.layers
                else "no gain"
            )
            words.append(f"{STRUCTURES[value].key.replace('_', ' ')}: {gain}")
            if correction.layers and STRUCTURES[value].jaw in ready.alignment.jaws:
                apply_learned_correction(correction, FoundStructure(ready, builtin, value), labels)
        return labels, f"{generated}, and {len(alike)} {library} ({'; '.join(words)})"


def _working_voxel_mm(spacing_mm: Sequence[float] | np.ndarray) -> float:
    """Returns the mean voxel size that the method works at. It averages finer voxels to its own size."""
    return float(np.cbrt(np.prod(np.maximum(spacing_mm, Parameters.voxel_mm))))


def _load(entry: Entry) -> Atlas:
    return Atlas.from_arrays(entry.arrays(), entry.structures)


def _landmark_mismatch_mm(a: Landmarks, b: Landmarks) -> float:
    """Returns the mean residual of an affine fit, plus 1 mm for each landmark that only one set has."""
    ours, theirs = (
        {name: m.position_mm for name, m in marks.items() if m.position_mm is not None} for marks in (a, b)
    )
    shared = [name for name in ours if name in theirs]
    if len(shared) < 4:
        return np.inf
    source, goal = (np.array([points[name] for name in shared]) for points in (ours, theirs))
    residual_mm = np.linalg.norm(apply(fit_landmarks(source, goal), source) - goal, axis=1).mean()
    return float(residual_mm) + len(ours.keys() ^ theirs.keys())
