"""Says of each of the 32 teeth whether it is there, and where a missing one would stand."""

from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from scipy.spatial import KDTree

from ...core.errors import InputError
from ...core.filters import dilate
from ...core.numerics.labels import structure_boxes
from ...core.result import Result
from ...core.structures import FDI, IMPLANTS, JAWS, MANDIBLE, MAXILLA, UNNUMBERED
from ...geometry import Volume
from ..arch import arch_curve
from ..cephalometry.field import Field
from ..cephalometry.occlusion import plane_of_row
from ..cephalometry.placement import Placement
from ..numbering import usual_teeth
from ..teeth import COARSEST_VOXEL_MM
from ..tooth_points import CROWN_MM
from .types import Chart, Place, Status

BONE_OF = {"upper": MAXILLA, "lower": MANDIBLE}
UNERUPTED_MM = 5.0
"""A tooth whose top lies further than this from the plane of its row's tips has not erupted."""
UNCLEAR_MM = 1.0
"""Within this distance of that limit, the status is marked."""
PARTLY_COVERED_SHARE = 0.2
"""If bone covers over this share of a tooth's top, its status is marked."""
COVERED_SHARE = 0.45
"""If bone covers over this share of a tooth's top, it has not erupted."""
EDGE_MM = 2.0
"""A tooth that comes this near the edge of the field may be cut off by it."""
SPECK_MM3 = 20.0
"""Less than this is no tooth, but what is left after one was erased."""
REMNANT_SHARES = dict.fromkeys(range(1, 7), 0.55) | {7: 0.3, 8: 0.0}
"""A tooth below the row with less than this share of its usual volume is a root remnant or dense bone.

It is charted as missing. The share is lower for the last molars, which may be germs. A germ under a milk
tooth is exempt.
"""
IMPLANT_REACH_MM = 9.0
"""An implant takes the number of an empty place only if it stands this near to it."""
NECK_MM = 9.0
"""The ridge of a missing tooth begins about this far from the middle of its crown."""
_CURVE_STEP = 8
"""Every so many points of the model's arch are used, which puts them about 1.5 mm apart."""
_FOLLOWING_MM = 9.0
"""The arch follows the crowns within about this distance along it."""


@dataclass(frozen=True)
class _Curve:
    """The arch of one jaw in the scan, as points (n, 3) from right to left, level with the crowns."""

    points_mm: np.ndarray
    deeper: np.ndarray

    @property
    def lengths_mm(self) -> np.ndarray:
        return np.cumsum([0, *np.linalg.norm(np.diff(self.points_mm, axis=0), axis=1)])

    def along_mm(self, points_mm: np.ndarray) -> np.ndarray:
        """Return the arc length at which each point lies."""
        nearest = KDTree(self.points_mm).query(points_mm)[1]
        tangents = np.gradient(self.points_mm, self.lengths_mm, axis=0)[nearest]
        return self.lengths_mm[nearest] + ((points_mm - self.points_mm[nearest]) * tangents).sum(axis=-1)

    def at(self, along_mm: float) -> np.ndarray:
        return np.array([np.interp(along_mm, self.lengths_mm, axis) for axis in self.points_mm.T])

    def axes_at(self, along_mm: float, jaw: str) -> np.ndarray:
        along_mm = float(np.clip(along_mm, 0, self.lengths_mm[-1]))
        tangent = self.at(along_mm + 4) - self.at(along_mm - 4)
        tangent -= (tangent @ self.deeper) * self.deeper
        tangent /= np.linalg.norm(tangent)
        return np.array(
            [tangent, np.cross(tangent, self.deeper) * (1 if jaw == "upper" else -1), self.deeper]
        )


@dataclass(frozen=True)
class _Standing:
    """A tooth or an implant in the row: its crown's voxels, and their span along the arch."""

    crown_mm: np.ndarray
    start_mm: float
    end_mm: float


def voxels_of_teeth(result: Result) -> dict[int, np.ndarray]:
    """Return the centres (n, 3) of the voxels of each tooth and implant, by its value."""
    if "teeth" not in result.extras:
        raise InputError(
            "The result has no numbered teeth. Segment the scan again, with the default structures."
        )
    teeth = Volume.view_of(result.extras["teeth"])
    parts = {value: teeth.crop(box) for value, box in structure_boxes(teeth.array, range(256)).items()}
    return {value: part.with_array(part.array == value).nonzero_mm() for value, part in parts.items()}


def deeper_in(result: Result, jaw: str) -> np.ndarray:
    """Return the direction from the bite into a jaw."""
    return Placement.of(result, BONE_OF[jaw]).axes[2] * (1 if jaw == "upper" else -1)


def tooth_chart(result: Result) -> Chart:
    """Return the 32 places by FDI number, each jaw from the patient's right to their left."""
    voxels_mm = voxels_of_teeth(result)
    if max(result.labels.GetSpacing()) > COARSEST_VOXEL_MM:
        raise InputError(f"Teeth cannot be told apart on voxels over {COARSEST_VOXEL_MM} mm.")
    voxel_mm3 = np.prod(result.labels.GetSpacing())
    voxels_mm = {value: own for value, own in voxels_mm.items() if len(own) * voxel_mm3 >= SPECK_MM3}
    return {place.number: place for jaw in JAWS for place in _Row(result, jaw, voxels_mm).places()}


class _Row:
    def __init__(self, result: Result, jaw: str, voxels_mm: dict[int, np.ndarray]) -> None:
        self.result = result
        self.jaw = jaw
        self.voxels_mm = voxels_mm
        self.field = Field.of_result(result)
        self.numbers = FDI[jaw]
        self.teeth = {one.value: one for one in result.anatomy.teeth if one.value in self.numbers}
        placement = Placement.of(result, BONE_OF[jaw])
        self.deeper = deeper_in(result, jaw)
        self.sunk_mm = self._sunk_mm(placement)
        erupted = [n for n in self.numbers if n in self.sunk_mm and self.sunk_mm[n] <= UNERUPTED_MM]
        self.curve, usual_mm = self._arch(placement, [self._crown_mm(n) for n in erupted])
        self.usual_mm = dict(zip(self.numbers, usual_mm, strict=True))
        widths_mm = np.abs(np.gradient(usual_teeth(jaw)[0])) * placement.size
        self.width_mm = dict(zip(self.numbers, widths_mm, strict=True))
        self.standing = {number: self._standing(number) for number in erupted}
        self.remnants = {
            number for number in self.sunk_mm if number not in erupted and self._is_remnant(number)
        }

    def places(self) -> list[Place]:
        implants, strays_mm = self._place_implants()
        gaps = self._gaps()
        places = []
        for number in self.numbers:
            if number in self.sunk_mm and number not in self.remnants:
                places.append(self._of_tooth(number))
            elif number in implants:
                places.append(self._at(number, "implant", self.standing[number].crown_mm.mean(axis=0)))
            else:
                places.append(self._of_gap(gaps[number]))
        places_mm = self.curve.along_mm(np.array([place.crown_mm for place in places]))
        for along_mm in strays_mm:
            slot = int(np.abs(places_mm - along_mm).argmin())
            places[slot] = replace(places[slot], doubt="an implant without a number stands here")
        return [replace(place, is_guess=self._is_guess(place)) for place in places]

    def _is_remnant(self, number: int) -> bool:
        voxels_mm = self.voxels_mm[number]
        usual_mm3 = np.exp(3 * usual_teeth(self.jaw)[1][self.numbers.index(number), 0])
        is_small = (
            len(voxels_mm) * np.prod(self.result.labels.GetSpacing())
            < REMNANT_SHARES[number % 10] * usual_mm3
        )
        is_whole = self.field.depth_mm(voxels_mm[::10]).min() > EDGE_MM / 2
        return (
            is_small
            and is_whole
            and not self._has_unnumbered_at(float(self.curve.along_mm(voxels_mm.mean(axis=0))), 8)
        )

    def _is_guess(self, place: Place) -> bool:
        """A place without a tooth takes its number from the nearest teeth on each side."""
        slot = self.numbers.index(place.number)
        sides = (self.numbers[slot::-1], self.numbers[slot:])
        nearest = {next((number for number in side if number in self.sunk_mm), 0) for side in sides}
        return place.status != "outside the scan" and bool(nearest & self.result.anatomy.guesses)

    def _covered_share(self, number: int) -> float:
        """Return how much of the surroundings of a tooth's top is bone."""
        teeth = Volume.view_of(self.result.extras["teeth"])
        box = teeth.grid.box_around(self._crown_mm(number), 2)
        near = teeth.crop(box)
        shell = dilate(near.array == number, np.ceil(0.8 / near.grid.spacing_mm)) & (near.array == 0)
        depths_mm = near.with_array(shell).nonzero_mm() @ self.deeper
        is_bone = Volume.view_of(self.result.labels).array[box][shell] > 0
        return float(is_bone[depths_mm < depths_mm.min() + UNERUPTED_MM].mean()) if shell.any() else 0.0

    def _crown_mm(self, value: int) -> np.ndarray:
        depths_mm = self.voxels_mm[value] @ self.deeper
        return self.voxels_mm[value][depths_mm < depths_mm.min() + CROWN_MM]

    def _sunk_mm(self, placement: Placement) -> dict[int, float]:
        """Return how far each tooth's top lies from the plane of the row's tips, toward the jaw."""
        tops_mm = {
            number: self.voxels_mm[number][(self.voxels_mm[number] @ self.deeper).argmin()]
            for number in self.numbers
            if number in self.voxels_mm
        }
        plane = plane_of_row(self.jaw, list(self.teeth.values()), {})
        if plane is None:
            # There are too few teeth for a plane. Use the level of the most erupted tooth, but go no
            # deeper than UNERUPTED_MM from the model's bite.
            bite_mm = placement.to_scan((0, 0, 0)) + UNERUPTED_MM * self.deeper
            point_mm = min([bite_mm, *tops_mm.values()], key=lambda one: one @ self.deeper)
            return {number: float((top_mm - point_mm) @ self.deeper) for number, top_mm in tops_mm.items()}
        deeper = plane[1] * np.sign(plane[1] @ self.deeper)
        sunk_mm = {number: float((top_mm - plane[0]) @ deeper) for number, top_mm in tops_mm.items()}
        # The row curves away from its plane at the back, so the second and third molars are measured from the
        # tooth in front of them, if that has erupted.
        from_plane_mm = dict(sunk_mm)
        for number in sorted(sunk_mm):
            if number % 10 > 6 and sunk_mm.get(number - 1, np.inf) <= UNERUPTED_MM:
                sunk_mm[number] -= max(from_plane_mm[number - 1], 0)
        return sunk_mm

    def _arch(self, placement: Placement, crowns_mm: list[np.ndarray]) -> tuple[_Curve, np.ndarray]:
        """Return the model's arch, bent to pass through the crowns, and each tooth's usual place on it."""
        in_model_mm, flat_mm, _ = (values[::_CURVE_STEP] for values in arch_curve(self.jaw))
        height_mm = CROWN_MM / 2 * (1 if self.jaw == "upper" else -1)
        curve = _Curve(np.array([placement.to_scan((x, y, height_mm)) for x, y in flat_mm]), self.deeper)
        if crowns_mm:
            centres_mm = np.array([crown.mean(axis=0) for crown in crowns_mm])
            along_mm = curve.along_mm(centres_mm)
            offsets_mm = centres_mm - [curve.at(one) for one in along_mm]
            weights = (1 + np.square((curve.lengths_mm[:, None] - along_mm) / _FOLLOWING_MM)) ** -3.0
            curve = _Curve(curve.points_mm + weights @ offsets_mm / weights.sum(axis=1)[:, None], self.deeper)
        return curve, np.interp(usual_teeth(self.jaw)[0], in_model_mm, curve.lengths_mm)

    def _standing(self, value: int) -> _Standing:
        crown_mm = self._crown_mm(value)
        along_mm = self.curve.along_mm(crown_mm)
        return _Standing(crown_mm, *np.percentile(along_mm, (0.5, 99.5)))

    def _place_implants(self) -> tuple[set[int], list[float]]:
        """Give each implant the number of the nearest empty place.

        Returns those numbers, and the arc lengths of the implants that have no empty place nearby.
        """
        implants = [self._standing(value) for value in IMPLANTS[self.jaw] if value in self.voxels_mm]
        middles_mm = [(one.start_mm + one.end_mm) / 2 for one in implants]
        unerupted = self.sunk_mm.keys() - self.remnants
        expected_mm = {n: gap.along_mm for n, gap in self._gaps().items() if n not in unerupted}
        pairs = [
            (abs(middle_mm - along_mm), number, index)
            for index, middle_mm in enumerate(middles_mm)
            for number, along_mm in expected_mm.items()
            if abs(middle_mm - along_mm) < IMPLANT_REACH_MM
        ]
        taken: dict[int, int] = {}
        for _, number, index in sorted(pairs):
            if number not in taken and index not in taken.values():
                taken[number] = index
        self.standing |= {number: implants[index] for number, index in taken.items()}
        return set(taken), [mm for index, mm in enumerate(middles_mm) if index not in taken.values()]

    def _gaps(self) -> dict[int, "_Gap"]:
        """Share each stretch of the arch without a standing tooth among the teeth that belong there."""
        gaps = {}
        for is_standing, members in groupby(enumerate(self.numbers), lambda pair: pair[1] in self.standing):
            slots, numbers = zip(*members, strict=True)
            if is_standing:
                continue
            before = self.standing[self.numbers[slots[0] - 1]] if slots[0] > 0 else None
            after = self.standing[self.numbers[slots[-1] + 1]] if slots[-1] < 15 else None
            rooms_mm = np.array([self.width_mm[number] for number in numbers])
            length_mm = None
            if before and after:
                length_mm = self._between_mm(before, after)
                rooms_mm *= max(after.start_mm - before.end_mm, 0) / rooms_mm.sum()
            usual_start_mm = self.usual_mm[numbers[0]] - rooms_mm[0] / 2
            start_mm = (
                before.end_mm if before else after.start_mm - rooms_mm.sum() if after else usual_start_mm
            )
            middles_mm = start_mm + np.cumsum(rooms_mm) - rooms_mm / 2
            for number, middle_mm, room_mm in zip(numbers, middles_mm, rooms_mm, strict=True):
                gaps[number] = _Gap(number, float(middle_mm), float(room_mm), length_mm)
        return gaps

    def _between_mm(self, before: _Standing, after: _Standing) -> float:
        """The least distance between two crowns, plus what the arch's bend adds to it."""
        away_mm, nearest = KDTree(before.crown_mm).query(after.crown_mm)
        across = after.crown_mm[away_mm.argmin()] - before.crown_mm[nearest[away_mm.argmin()]]
        # The surfaces lie beyond the voxels' centres: half a voxel if they are along the grid, and else less.
        grid = Volume.view_of(self.result.labels).grid
        voxel_mm = 1 / np.abs(grid.mm_to_index[:3, :3] @ across / np.linalg.norm(across)).sum()
        chord_mm = np.linalg.norm(self.curve.at(after.start_mm) - self.curve.at(before.end_mm))
        return float(max(away_mm.min() - voxel_mm + max(after.start_mm - before.end_mm - chord_mm, 0), 0))

    def _at(self, number: int, status: Status, crown_mm: np.ndarray, doubt: str = "") -> Place:
        return Place(
            number,
            status,
            crown_mm,
            self.curve.axes_at(float(self.curve.along_mm(crown_mm)), self.jaw),
            doubt,
        )

    def _of_tooth(self, number: int) -> Place:
        sunk_mm = self.sunk_mm[number]
        voxels_mm = self.voxels_mm[number]
        top_mm = voxels_mm[(voxels_mm @ self.deeper).argmin()]
        middle_mm = self._crown_mm(number).mean(axis=0)
        covered = self._covered_share(number)
        is_buried = sunk_mm > UNERUPTED_MM or covered > COVERED_SHARE
        if is_buried and self.field.depth_mm(top_mm) < EDGE_MM:
            return self._at(number, "present", middle_mm, "its crown is outside the scan")
        is_unclear = abs(sunk_mm - UNERUPTED_MM) < UNCLEAR_MM or (
            not is_buried and covered > PARTLY_COVERED_SHARE
        )
        doubt = "it may have erupted only in part" * (is_unclear and covered <= COVERED_SHARE)
        return self._at(number, "unerupted" if is_buried else "present", middle_mm, doubt)

    def _of_gap(self, gap: "_Gap") -> Place:
        crown_mm = self.curve.at(gap.along_mm)
        place = Place(gap.number, "missing", crown_mm, self.curve.axes_at(gap.along_mm, self.jaw))
        if self.field.depth_mm(crown_mm + NECK_MM * self.deeper) < max(gap.room_mm / 4, 1):
            return replace(place, status="outside the scan")
        return replace(place, doubt=self._doubt_about(gap), gap_mm=gap.length_mm, room_mm=gap.room_mm)

    def _doubt_about(self, gap: "_Gap") -> str:
        if self._has_unnumbered_at(gap.along_mm, max(gap.room_mm, 6)):
            return "a tooth without a number, or a bridge, stands here"
        if gap.number in self.remnants:
            return "a root or dense bone lies here"
        is_cut_off = self.field.depth_mm(self.curve.at(gap.along_mm)) < 0
        return "its crown would lie outside the scan" * bool(is_cut_off)

    def _has_unnumbered_at(self, along_mm: float, room_mm: float) -> bool:
        crowns_mm = [
            self._crown_mm(value).mean(axis=0) for value in UNNUMBERED[self.jaw] if value in self.voxels_mm
        ]
        return any(abs(self.curve.along_mm(crown_mm) - along_mm) < room_mm / 2 for crown_mm in crowns_mm)


@dataclass(frozen=True)
class _Gap:
    """A tooth's place in a gap: the arc length of its middle, its own room, and the whole gap's length."""

    number: int
    along_mm: float
    room_mm: float
    length_mm: float | None
