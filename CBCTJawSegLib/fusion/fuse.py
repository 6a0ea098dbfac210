"""Fuses atlases that are already aligned with the scan: by Eq. 2, or by one of the paper's two baselines."""

from dataclasses import dataclass

import numpy as np

from ..core.errors import InputError
from ..core.filters import dilate
from ..core.intensity import STEPS, to_bytes
from ..core.parameters import Parameters, radius_voxels
from ..core.progress import SILENT, Progress
from ..core.structures import NO_DATA
from ..core.system.threads import in_chunks, kernel, thread_map
from ..geometry import Volume, indices_of
from .patches import vote_with_patches

SLAB = 6
"""The number of planes that one thread works on at a time."""
LARGEST_DICTIONARY = 3e7
"""The largest number of values in one patch's dictionary."""
VOTE_WEIGHT = 0.01
"""The weight of the majority vote. It decides only where no patch votes, or where a code is all zero."""


@dataclass(frozen=True)
class AlignedAtlases:
    """Atlases on the scan's grid: uint8 arrays (atlas, z, y, x) of stored grey values and of labels."""

    greys: np.ndarray
    labels: np.ndarray
    classes: int


def majority_vote(atlases: AlignedAtlases) -> np.ndarray:
    """Return the share (class, z, y, x) of the atlases that give each label. It is 0 where none has data."""
    probabilities = np.zeros((atlases.classes, *atlases.labels.shape[1:]), np.float32)
    in_chunks(lambda a, b: _count(atlases.labels, probabilities, a, b), probabilities.shape[1], 16)
    return probabilities


@kernel
def _count(labels: np.ndarray, probabilities: np.ndarray, start: int, stop: int) -> None:
    seen = np.empty(labels.shape[3], np.float32)
    for z in range(start, stop):
        for y in range(labels.shape[2]):
            seen[:] = 0
            for atlas in range(len(labels)):
                for x in range(labels.shape[3]):
                    if labels[atlas, z, y, x] != NO_DATA:
                        probabilities[labels[atlas, z, y, x], z, y, x] += 1
                        seen[x] += 1
            for label in range(len(probabilities)):
                for x in range(labels.shape[3]):
                    probabilities[label, z, y, x] /= max(seen[x], 1)


def fuse(
    grey: Volume,
    atlases: AlignedAtlases,
    parameters: Parameters,
    *,
    where: np.ndarray | None = None,
    exact: bool = False,
    progress: Progress = SILENT,
) -> np.ndarray:
    """The probability (class, z, y, x) of each label at each voxel of a normalised scan.

    Args:
        where: Limits the patch-based methods to these voxels; the others keep the plain vote.
        exact: Take no shortcut: code every voxel against every atlas, and let a code vote on its centre
            alone. This is the paper's own procedure, and only affordable on small blocks.
    """
    probabilities = majority_vote(atlases)
    if parameters.method == "vote":
        return probabilities
    scan = to_bytes(grey.array)
    spacing = grey.grid.spacing_mm
    patch, search = (
        np.array([radius_voxels(mm, s) for s in spacing])
        for mm in (parameters.patch_mm, parameters.search_mm)
    )
    offsets = np.indices(2 * patch + 1).reshape(3, -1).T - patch
    if exact:
        chosen = np.ones(scan.shape, bool)
        taper = ~offsets.any(axis=1)
    else:
        chosen = _in_question(scan, probabilities, search)
        chosen = chosen if spacing.max() > 2 else _strided(chosen, patch)
        taper = np.exp(-((offsets / (patch + 0.5)) ** 2).sum(axis=1))
    centres = np.ascontiguousarray(indices_of(chosen if where is None else chosen & where))
    keep = len(atlases.greys) if exact else min(parameters.local_atlases, len(atlases.greys))
    if keep * np.prod(2 * search + 1) * len(taper) > LARGEST_DICTIONARY:
        raise InputError(
            "patch_mm and search_mm are too large for these voxels: lower them, or raise fusion_voxel_mm."
        )

    def slab(start: int) -> tuple[int, np.ndarray]:
        low, high = np.searchsorted(centres[:, 0], [start, start + SLAB])
        first = max(start - patch[0], 0)
        planes = min(start + SLAB + patch[0], len(scan)) - first if high > low else 0
        tally = np.zeros((atlases.classes, planes, *scan.shape[1:]), np.float32)
        vote_with_patches(
            scan,
            atlases.greys,
            atlases.labels,
            centres[low:high],
            patch,
            search,
            taper.astype(np.float32),
            keep,
            parameters.method != "patch",
            float(parameters.lambda1),
            float(parameters.lambda2),
            first,
            tally,
        )
        return first, tally

    probabilities *= VOTE_WEIGHT
    for first, tally in thread_map(slab, range(0, len(scan), SLAB), progress):
        probabilities[:, first : first + tally.shape[1]] += tally
    probabilities /= np.maximum(probabilities.sum(axis=0), 1e-9)
    return probabilities


def _in_question(scan: np.ndarray, probabilities: np.ndarray, search: np.ndarray) -> np.ndarray:
    """Return where the atlases disagree, or where the scan has dense tissue just outside their bone."""
    top = probabilities.max(axis=0)
    bone = (top > 0) & (probabilities[0] < 1)
    dense = scan > 1.3 * STEPS
    return ((top > 0) & (top < 0.999)) | (dense & ~bone & dilate(bone, search))


def _strided(mask: np.ndarray, patch: np.ndarray) -> np.ndarray:
    """Return patch centres on a body-centred lattice, such that their patches overlap and cover the mask."""
    lattice = np.zeros(mask.shape, bool)
    lattice[:: 2 * patch[0], :: 2 * patch[1], :: 2 * patch[2]] = True
    lattice[patch[0] :: 2 * patch[0], patch[1] :: 2 * patch[1], patch[2] :: 2 * patch[2]] = True
    return lattice & dilate(mask, (patch + 1) // 2)
