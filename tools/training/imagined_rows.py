"""Imagined rows of teeth, put together from the numbered dentitions, and spoilt as segmentations are."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from CBCTJawSegLib.core.filters import blur, dilate, rescale
from CBCTJawSegLib.core.numerics.rotations import rigid_part, rotation
from CBCTJawSegLib.geometry import Grid, Volume, about, apply
from CBCTJawSegLib.networks.parting import FLATTENED, VOXEL_MM

from ..generator.fields import smooth_noise
from ..generator.source import Source
from .tooth_statistics import numbered_teeth

SHAPE = (40, 72, 88)
GRID = Grid.spanning((0, 0, 0), (np.array(SHAPE[::-1]) * 2 - 1) * VOXEL_MM / 2, VOXEL_MM / 2)
"""Rows are drawn on voxels half as large as the network's."""
NO_KIND = -1


@dataclass(frozen=True, eq=False)
class Tooth:
    """``local_mm`` are its points around the crown's centre, along the rows of ``frame``.

    Those are toward the patient's left along the arch, outward, and toward the root.
    """

    number: int
    local_mm: np.ndarray
    centre_mm: np.ndarray
    frame: np.ndarray

    @cached_property
    def place(self) -> int:
        """Along the arch: -8 to -1 on the right, and 1 to 8 on the left."""
        return self.number % 10 * (-1 if self.number // 10 in (1, 4) else 1)

    def changed(self, linear: np.ndarray, shift_mm: np.ndarray) -> "Tooth":
        return replace(self, local_mm=apply(about(np.zeros(3), linear, shift_mm), self.local_mm))

    def points_mm(self) -> np.ndarray:
        return apply(about(np.zeros(3), self.frame.T, self.centre_mm), self.local_mm)


def dentition(arch: Source) -> list[Tooth]:
    """One jaw's teeth, held straight."""
    teeth = []
    for number, shape in numbered_teeth(arch).items():
        straight = np.linalg.inv(rigid_part(shape.warp.matrix))
        centre = shape.crown_mm.mean(axis=0)
        local = ((shape.points_mm - centre) @ shape.frame.T).astype(np.float32)
        teeth.append(Tooth(number, local, apply(straight, centre), shape.frame @ straight[:3, :3].T))
    return teeth


def _borrowed(tooth: Tooth, kind: int, people: list[list[Tooth]], rng: np.random.Generator) -> Tooth:
    """Anyone's tooth of this kind, in this one's place."""
    like = [other for teeth in people for other in teeth if abs(other.place) == kind] or [tooth]
    other = like[rng.integers(len(like))]
    side = np.array([np.sign(other.place * tooth.place), 1, 1], np.float32)
    return replace(tooth, number=tooth.number // 10 * 10 + kind, local_mm=other.local_mm * side)


def _arranged(people: list[list[Tooth]], rng: np.random.Generator) -> list[Tooth]:
    """Someone's row, with others' teeth, wisdom teeth, crowding, gaps, and drift into those."""
    mixed = rng.choice([0, 0.3, 0.9])
    crowding = rng.choice([0.3, 1, 2], p=[0.4, 0.4, 0.2])
    teeth = [
        _borrowed(tooth, abs(tooth.place), people, rng) if rng.random() < mixed else tooth
        for tooth in people[rng.integers(len(people))]
    ]
    places = {tooth.place for tooth in teeth}
    for last in [tooth for tooth in teeth if abs(tooth.place) == 7]:
        side = np.sign(last.place)
        tilt = rng.uniform(20, 95) if rng.random() < 0.4 else rng.normal(0, 12)
        if 8 * side not in places and rng.random() < 0.4:
            wisdom = _borrowed(last, rng.choice([7, 8]), people, rng)
            shift = side * rng.uniform(9.5, 11.5), rng.normal(0, 1), max(rng.normal(abs(tilt) / 15, 3), -1)
            turn = rotation(0, side * tilt) * rng.uniform(0.85, 1.05, 3)
            teeth.append(replace(wisdom, number=last.number + 1).changed(turn, np.array(shift)))
    lost = rng.choice([0, 0.1, 0.3, 0.6], p=[0.3, 0.35, 0.25, 0.1])
    gone = {t.place for t in teeth if rng.random() < lost * (1.4 if abs(t.place) > 3 else 0.7)}
    for side in (-1, 1):
        gone |= {side * n for n in range(rng.integers(5, 8), 9)} if rng.random() < 0.12 else set()
    row = []
    for tooth in (tooth for tooth in teeth if tooth.place not in gone):
        side = np.sign(tooth.place)
        forward = (tooth.place - side in gone) - 0.4 * (tooth.place + side in gone)
        drift = side * forward * rng.uniform(0, 1) * (1 if abs(tooth.place) > 5 else 0.4)
        turn = rotation(*rng.normal((0, 22 * drift, 0), crowding * np.array([3.5, 2, 7])))
        moved = rng.normal((-5 * drift, 0, 0), crowding * np.array([0.15, 0.5, 0.5]))
        row.append(tooth.changed(turn * rng.uniform((0.95, 0.92, 0.85), (1.07, 1.1, 1.15)), moved))
    return row


def _worn(tooth: Tooth, share: float, rng: np.random.Generator) -> Tooth:
    """A ``share`` of teeth lose their root's end or all of it, their crown, or a slice between."""
    if rng.random() > share:
        return tooth
    depth = tooth.local_mm[:, 2] + rng.normal(0, 0.2) * tooth.local_mm[:, 1]
    at = rng.uniform(3, 11)
    kept = [depth < at, depth > rng.uniform(-1, 4), np.abs(depth - at + 2) > rng.uniform(0.4, 1.5)]
    return replace(tooth, local_mm=tooth.local_mm[kept[rng.choice(3, p=[0.55, 0.15, 0.3])]])


def imagine_row(people: list[list[Tooth]], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """On the network's voxels: the share that is tooth; the offset (3) to that tooth's centre; its kind.

    ``people`` are rows of one jaw. The offset is NaN where there is no tooth.
    """
    wear = rng.choice([0, 0.1, 0.4])
    teeth = [_worn(tooth, wear, rng) for tooth in _arranged(people, rng)] or people[0]
    kinds = [abs(tooth.place) - 1 for tooth in teeth]
    for _ in range(rng.choice([0, 1, 3], p=[0.85, 0.1, 0.05])):  # Buds and buried teeth.
        above = teeth[rng.integers(len(teeth))]
        bud = _borrowed(above, int(rng.integers(1, 6)), people, rng)
        bud = replace(bud, local_mm=bud.local_mm[bud.local_mm[:, 2] < rng.uniform(3, 16)])
        teeth.append(bud.changed(rotation(*rng.normal(0, 25, 3)), rng.normal((0, -2, 17), (2, 3, 2))))
        kinds.append(NO_KIND)
    size = rng.uniform(0.8, 0.95) if rng.random() < 0.15 else rng.uniform(0.95, 1.2)
    linear = (
        rotation(*rng.normal(0, (6, 3, 4))) * size * rng.uniform(0.94, 1.06, 3) * (rng.choice([-1, 1]), 1, 1)
    )
    middle = np.mean([tooth.points_mm()[::50].mean(axis=0) for tooth in people[0]], axis=0)
    shift = GRID.corners_mm().mean(axis=0) - middle + rng.normal((0, -6, 0), 2)
    to_index = GRID.mm_to_index @ about(middle, linear, shift)
    owners = np.zeros(GRID.shape, np.uint8)
    for number in rng.permutation(len(teeth)):
        index = np.rint(apply(to_index, teeth[number].points_mm())).astype(np.int32)
        owners[tuple(index[((index >= 0) & (index < GRID.shape)).all(axis=1)].T)] = number + 1
    crowns = [apply(about(middle, linear, shift), tooth.centre_mm) for tooth in teeth]
    return _targets(_spoilt(owners > 0, np.array(crowns), rng), owners, np.array(kinds))


def _spoilt(mask: np.ndarray, crowns_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blurred until neighbours fuse, swollen by metal, with brackets, and cut by a small field."""
    smooth = blur(Volume(mask, GRID), rng.uniform(0.3, 0.75) * np.array([rng.uniform(1, 1.5), 1, 1])).array
    smooth += np.minimum(4 * smooth, 1) * rng.uniform(0, 0.09) * smooth_noise(GRID, rng.uniform(1.5, 5), rng)
    z, y, x = (GRID.spacing_mm[0] * a.astype(np.float32) for a in np.ogrid[tuple(map(slice, GRID.shape))])
    level = rng.uniform(0.25, 0.55)
    bite_mm = float(crowns_mm[:, 2].mean())
    row = smooth > level * (1 - rng.choice([0, rng.uniform(0, 0.85)]) * np.exp(-np.square((z - bite_mm) / 4)))
    for crown in crowns_mm[rng.random(len(crowns_mm)) < rng.choice([0, 0.2, 1], p=[0.4, 0.4, 0.2])]:
        at = crown + rng.normal(0, (3, 3, 1))
        reach = rng.uniform(0.6, (3.5, 3.5, 1.8))
        box = GRID.box_around([at], 4)
        row[box] |= np.square((GRID.crop(box).points_mm() - at) / reach).sum(axis=-1) < 1
    if rng.random() < 0.3:
        at = crowns_mm[rng.integers(len(crowns_mm))] + rng.normal(0, 7, 3)
        row &= np.hypot(x - at[0], y - at[1]) < rng.uniform(18, 40)
    if rng.random() < 0.2:
        row &= (z - bite_mm - rng.normal(0, 7) + rng.normal(0, 0.15) * (y - 30)) * rng.choice([-1, 1]) > -4
    return row


def _targets(row: np.ndarray, owners: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, ...]:
    share = rescale(Volume(row, GRID), 2)
    owners = np.where(owners > 0, owners, dilate(owners, 1))[::2, ::2, ::2]
    owners = np.where(owners > 0, owners, dilate(owners, 1)) * (share.array > 0)
    at = np.nonzero(owners)
    points = apply(share.grid.index_to_mm, np.transpose(at)) * FLATTENED
    own = owners[at]
    sums = [np.bincount(own, share.array[at] * part) for part in (*points.T, 1)]
    offsets = np.full((*SHAPE, 3), np.nan, np.float32)
    offsets[at] = np.transpose(sums[:3])[own] / sums[3][own, None] - points
    return share.array, offsets, np.append(NO_KIND, kinds)[owners]
