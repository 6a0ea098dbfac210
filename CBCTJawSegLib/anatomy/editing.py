"""Corrects the numbered teeth. Slicer's own process uses this module, so it loads no numba."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..core.errors import InputError
from ..core.numerics.labels import nearest_labels, structure_boxes
from ..core.result import Anatomy, Tooth
from ..core.structures import EXTRAS, FDI, UNNUMBERED
from ..geometry import Volume, apply, indices_of
from .tubes import described_tooth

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
        voxels = indices_of(array == tooth)
        to_mm = self.labels.grid.index_to_mm
        row_mm = apply(to_mm, indices_of(np.isin(array, (tooth, *order))))
        left_part = _left_of_narrowest_cut(apply(to_mm, voxels), row_mm.mean(axis=0))
        belongs_right = tooth in order and number in order and order.index(number) < order.index(tooth)
        array[tuple(voxels[~left_part if belongs_right else left_part].T)] = number
        return NumberedTeeth(self.labels.with_array(array), self.guesses - {tooth})

    def shifted(self, tooth: int, number: int) -> "NumberedTeeth":
        """Give a tooth another number, and push its neighbours along the row as far as the next gap."""
        self._check(tooth, number)
        order = FDI[_TEETH[tooth].jaw]
        if tooth not in order or number not in order:
            raise InputError("Only teeth with FDI numbers can be shifted along their row.")
        present = set(structure_boxes(self.labels.array, order))
        way = 1 if order.index(number) > order.index(tooth) else -1
        row = order[::way]
        new_numbers = {tooth: number}
        taken = row.index(number)
        for other in (other for other in row[row.index(tooth) + 1 :] if other in present):
            if row.index(other) > taken:
                break
            taken += 1
            if taken == len(row):
                raise InputError(f"The row cannot be shifted: there is no number left for tooth {other}.")
            new_numbers[other] = row[taken]
        table = np.arange(256, dtype=np.uint8)
        table[list(new_numbers)] = list(new_numbers.values())
        guesses = self.guesses - {*new_numbers, *new_numbers.values()}
        return NumberedTeeth(self.labels.with_array(table[self.labels.array]), guesses)

    def numbered_as(self, numbers: Volume, guesses: frozenset[int]) -> "NumberedTeeth":
        """Apply the ``numbers`` that the user has set, perhaps on an earlier run's slightly different teeth.

        A tooth that they mostly cover takes them wholly, each voxel from the nearest. Any other tooth that
        has one of those numbers loses it.
        """
        array = self.labels.array.copy()
        grid = self.labels.grid
        set_by_hand = set(np.unique(numbers.array[numbers.array > 0]).tolist())
        boxes = structure_boxes(self.labels.array, _TEETH)
        kept_guesses = set(self.guesses - set_by_hand)
        for value, box in boxes.items():
            own = self.labels.array[box] == value
            wanted = nearest_labels(numbers, grid.crop(box)) * own
            if np.count_nonzero(wanted) > np.count_nonzero(own) / 2:
                nearest = ndimage.distance_transform_edt(
                    wanted == 0, return_distances=False, return_indices=True
                )
                array[box][own] = wanted[tuple(nearest)][own]
                kept_guesses.discard(value)
            elif value in set_by_hand:
                taken = set_by_hand | boxes.keys() | set(np.unique(array[array > 100]).tolist())
                array[box][own] = next(n for n in UNNUMBERED[_TEETH[value].jaw] if n not in taken)
        return NumberedTeeth(self.labels.with_array(array), frozenset(kept_guesses) | guesses)

    def changed_since(self, earlier: "NumberedTeeth") -> set[int]:
        """Return the values that have other voxels than in an earlier map on the same grid."""
        differs = self.labels.array != earlier.labels.array
        return {
            *np.unique(self.labels.array[differs]).tolist(),
            *np.unique(earlier.labels.array[differs]).tolist(),
        } - {0}

    def described(
        self, earlier: Anatomy, changed: Collection[int], *, every_distance: bool
    ) -> tuple[Tooth, ...]:
        """List the teeth. The ``changed`` ones are measured again, with the nearest earlier tooth's axes.

        Args:
            every_distance: The canals have changed, so every tooth's distance from them is measured again.
        """
        grid = self.labels.grid
        before = {tooth.value: tooth for tooth in earlier.teeth}
        teeth = []
        for value, box in structure_boxes(self.labels.array, _TEETH).items():
            tooth = before.get(value)
            if tooth is None or value in changed or every_distance:
                points_mm = apply(grid.crop(box).index_to_mm, indices_of(self.labels.array[box] == value))
                like = _nearest_in_jaw(earlier.teeth, _TEETH[value].jaw, points_mm.mean(axis=0))
                start = replace(like, value=value) if like else Tooth(value, (0, 0, 0))
                tooth = described_tooth(start, points_mm, earlier.canals, grid.spacing_mm.min())
            teeth.append(replace(tooth, guess=value in self.guesses))
        return tuple(teeth)

    def _has(self, value: int) -> bool:
        return bool((self.labels.array == value).any())

    def _check(self, tooth: int, number: int) -> None:
        if tooth not in _TEETH or not self._has(tooth):
            raise InputError(f"There is no tooth {tooth}.")
        if number not in _TEETH or _TEETH[number].jaw != _TEETH[tooth].jaw:
            raise InputError(f"{number} is no number for a tooth of that jaw.")


def _nearest_in_jaw(teeth: Sequence[Tooth], jaw: str, point_mm: np.ndarray) -> Tooth | None:
    own = [tooth for tooth in teeth if _TEETH[tooth.value].jaw == jaw]
    return min(own, key=lambda tooth: math.dist(tooth.centre_mm, point_mm), default=None)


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
