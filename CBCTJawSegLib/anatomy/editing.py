"""Corrects the numbered teeth and the canals. Slicer's own process uses this module, so it loads no numba."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.errors import InputError
from ..core.numerics.labels import structure_boxes
from ..core.result import Canal, Tooth
from ..core.structures import EXTRAS, FDI
from ..geometry import Grid, Volume, apply, bounding_box
from .tubes import described_tooth, draw_tube

_TEETH = EXTRAS["teeth"]
_CUT_STEP_MM = 0.5
"""The spacing of the cuts that are tried when a tooth is split."""
_CUT_PERCENTILES = (25, 75)
"""A tooth is split between these percentiles of its extent along the arch."""
_VIEWPOINT_BEHIND_MM = 15.0
"""Seen from this far behind the centre of a row, its teeth appear in their order from right to left."""


@dataclass(frozen=True)
class NumberedTeeth:
    """The label map of single teeth, and the values in it that are guesses. Each edit returns a new one."""

    labels: Volume
    guesses: frozenset[int] = frozenset()

    def renumbered(self, tooth: int, number: int) -> "NumberedTeeth":
        """Give a tooth another number. A tooth that has that number gets the first one's, as a guess."""
        self._check(tooth, number)
        array = self.labels.array.copy()
        displaced = array == number
        array[displaced] = tooth
        array[self.labels.array == tooth] = number
        guesses = self.guesses - {tooth, number}
        if tooth != number and displaced.any():
            guesses |= {tooth}
        return NumberedTeeth(self.labels.with_array(array), guesses)

    def merged(self, tooth: int, number: int) -> "NumberedTeeth":
        """Make a tooth part of the one that has ``number``."""
        self._check(tooth, number)
        if tooth == number or not self._has(number):
            raise InputError(f"There is no other tooth {number} to merge it with.")
        array = self.labels.array.copy()
        array[array == tooth] = number
        return NumberedTeeth(self.labels.with_array(array), self.guesses - {tooth, number})

    def split(self, tooth: int, number: int) -> "NumberedTeeth":
        """Cut a tooth across the arch at its narrowest. The part where ``number`` belongs gets that."""
        self._check(tooth, number)
        if self._has(number):
            raise InputError(f"There is a tooth {number} already. Renumber that one first.")
        array = self.labels.array.copy()
        order = FDI[_TEETH[tooth].jaw]
        voxels = np.argwhere(array == tooth)
        to_mm = self.labels.grid.index_to_mm
        row_mm = apply(to_mm, np.argwhere(np.isin(array, (tooth, *order))))
        left_part = _left_of_narrowest_cut(apply(to_mm, voxels), row_mm.mean(axis=0))
        belongs_right = tooth in order and number in order and order.index(number) < order.index(tooth)
        array[tuple(voxels[~left_part if belongs_right else left_part].T)] = number
        return NumberedTeeth(self.labels.with_array(array), self.guesses - {tooth})

    def numbered_as(self, earlier: "NumberedTeeth") -> "NumberedTeeth":
        """Carry the numbers of an earlier map on the same grid over to these teeth.

        A voxel that is tooth in both maps keeps its earlier number. The rest of each tooth takes the earlier
        number that is commonest within that tooth.
        """
        array = self.labels.array.copy()
        if (box := bounding_box(array)) is not None:
            new = array[box]
            old = earlier.labels.array[box]
            commonest = np.arange(256, dtype=np.uint8)
            for value in np.unique(new[new > 0]):
                if (overlapped := old[(new == value) & (old > 0)]).size:
                    commonest[value] = np.bincount(overlapped).argmax()
            array[box] = np.where((new > 0) & (old > 0), old, commonest[new])
        return NumberedTeeth(self.labels.with_array(array), earlier.guesses)

    def described(self, canals: Sequence[Canal]) -> tuple[Tooth, ...]:
        """List the teeth, each with its centre and its distance from a canal that is near."""
        grid = self.labels.grid
        teeth = []
        for value, box in structure_boxes(self.labels.array, _TEETH).items():
            points_mm = apply(grid.crop(box).index_to_mm, np.argwhere(self.labels.array[box] == value))
            guess = value in self.guesses
            teeth.append(described_tooth(value, points_mm, guess, canals, grid.spacing_mm.min()))
        return tuple(teeth)

    def _has(self, value: int) -> bool:
        return bool((self.labels.array == value).any())

    def _check(self, tooth: int, number: int) -> None:
        if tooth not in _TEETH or not self._has(tooth):
            raise InputError(f"There is no tooth {tooth}.")
        if number not in _TEETH or _TEETH[number].jaw != _TEETH[tooth].jaw:
            raise InputError(f"{number} is no number for a tooth of that jaw.")


def _left_of_narrowest_cut(points_mm: np.ndarray, row_centre_mm: np.ndarray) -> np.ndarray:
    """Return which of a tooth's points lie beyond its narrowest section, going from right to left.

    Two teeth that were labelled as one are longest along the arch, so that is the direction that is cut.
    """
    x, y, _ = points_mm.mean(axis=0) - row_centre_mm - (0, _VIEWPOINT_BEHIND_MM, 0)
    longest_axis = np.linalg.eigh(np.cov(points_mm[:, :2].T))[1][:, -1]
    along_mm = points_mm[:, :2] @ longest_axis * np.sign(longest_axis @ (-y, x))
    low, high = np.percentile(along_mm, _CUT_PERCENTILES)
    cuts = np.arange(low, high + _CUT_STEP_MM, _CUT_STEP_MM)
    return along_mm > min(cuts, key=lambda cut: np.count_nonzero(np.abs(along_mm - cut) < _CUT_STEP_MM))


def canal_labels(canals: Iterable[Canal], grid: Grid) -> Volume:
    """Draw the label map of the canals from their centre lines."""
    canvas = Volume(np.zeros(grid.shape, np.uint8), grid)
    for canal in canals:
        draw_tube(canvas, canal)
    return canvas
