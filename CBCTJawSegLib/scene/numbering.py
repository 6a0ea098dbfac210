"""Putting a tooth's number right: renumbering, splitting and merging, in the scan's map of teeth."""

import numpy as np

from ..core.errors import InputError
from ..core.structures import EXTRAS, FDI
from ..geometry import apply
from . import extras, references
from .volumes import Node, grid_of, node_to_lps

_STEP_MM = 0.5
_MIDDLE = (25, 75)
"""A tooth is split between these percentiles of its length along the arch."""
_BEHIND_MM = 15.0
"""From a point this far behind a row's centre, its teeth lie in their order from right to left."""


def renumber_tooth(volume: Node, tooth: int, number: int) -> None:
    """Give a tooth another value of the map of teeth. If a tooth has that one, the two change places."""
    node, labels = _teeth(volume, tooth, number)
    own = labels == tooth
    other = labels == number
    labels[other] = tooth
    labels[own] = number
    guesses = extras.guesses_of(node) - {tooth, number} | (
        {tooth} if other.any() and tooth != number else set()
    )
    extras.fill(node, "teeth", labels, guesses)


def merge_teeth(volume: Node, tooth: int, number: int) -> None:
    """Make a tooth a part of the one that has ``number``."""
    node, labels = _teeth(volume, tooth, number)
    if tooth == number or not (labels == number).any():
        raise InputError(f"There is no other tooth {number} to merge it with.")
    labels[labels == tooth] = number
    extras.fill(node, "teeth", labels, extras.guesses_of(node) - {tooth, number})


def split_tooth(volume: Node, tooth: int, number: int) -> None:
    """Cut a tooth across the arch where it is narrowest. The part on the side of ``number`` gets that."""
    node, labels = _teeth(volume, tooth, number)
    if (labels == number).any():
        raise InputError(f"There is a tooth {number} already. Renumber that one first.")
    grid = grid_of(volume, node_to_lps(volume))
    order = FDI[EXTRAS["teeth"][tooth].jaw]
    voxels = np.argwhere(labels == tooth)
    points, row = (
        apply(grid.index_to_mm, v) for v in (voxels, np.argwhere(np.isin(labels, (tooth, *order))))
    )
    x, y, _ = points.mean(axis=0) - row.mean(axis=0) - (0, _BEHIND_MM, 0)
    direction = np.linalg.eigh(np.cov(points[:, :2].T))[1][:, -1]
    along = points[:, :2] @ direction * np.sign(direction @ (-y, x))
    low, high = np.percentile(along, _MIDDLE)
    cuts = np.arange(low, high + _STEP_MM, _STEP_MM)
    beyond = along > min(cuts, key=lambda cut: np.count_nonzero(np.abs(along - cut) < _STEP_MM))
    before = tooth in order and number in order and order.index(number) < order.index(tooth)
    labels[tuple(voxels[beyond != before].T)] = number
    extras.fill(node, "teeth", labels, extras.guesses_of(node) - {tooth})


def _teeth(volume: Node, tooth: int, number: int) -> tuple[Node, np.ndarray]:
    node = references.current(volume, extras.ROLES["teeth"])
    if node is None:
        raise InputError('The scan has no numbered teeth. Segment it with structures="teeth".')
    labels = extras.labels_of(node, "teeth")
    if tooth not in EXTRAS["teeth"] or not (labels == tooth).any():
        raise InputError(f"There is no tooth {tooth}.")
    if number not in EXTRAS["teeth"] or EXTRAS["teeth"][number].jaw != EXTRAS["teeth"][tooth].jaw:
        raise InputError(f"{number} is no number for a tooth of that jaw.")
    return node, labels
