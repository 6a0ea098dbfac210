"""Painting the teeth: enamel, dentine and pulp, and what dentists put in them."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from CBCTJawSegLib.anatomy.parting import ROWS
from CBCTJawSegLib.core.sampling import sample
from CBCTJawSegLib.geometry import Box, Grid, Volume

from .fields import drift
from .person import Person
from .rows import CROWN_MM, Tooth, teeth_of
from .truth import Canvas, points_at

FAR_MM = 9.0
"""Stands for any distance beyond those that a tooth's map holds."""
SEPTUM_MM = 0.25
"""Half of the least gap between two roots."""


@dataclass(frozen=True)
class ToothInCanvas:
    """A tooth's signed distance in a box of a canvas, and how far from its tip each voxel there lies."""

    tooth: Tooth
    box: Box
    distance_mm: np.ndarray
    along_mm: np.ndarray


def teeth_on(grid: Grid, person: Person) -> list[ToothInCanvas]:
    """The teeth and the healing sockets that reach a grid. Two that would overlap share a facet instead."""
    found = []
    nearest_mm = np.full(grid.shape, FAR_MM, np.float32)
    second_mm = nearest_mm.copy()
    for tooth in teeth_of(person):
        box = grid.box_around(tooth.corners_mm(), 2.5)
        if (tooth.is_present or tooth.state == "socket") and nearest_mm[box].size:
            distance_mm = tooth.distance_mm(grid.crop(box))
            second_mm[box] = np.minimum(second_mm[box], np.maximum(nearest_mm[box], distance_mm))
            nearest_mm[box] = np.minimum(nearest_mm[box], distance_mm)
            found.append(ToothInCanvas(tooth, box, distance_mm, tooth.along_mm(grid.crop(box).points_mm())))
    for one in found:
        other_mm = np.where(one.distance_mm == nearest_mm[one.box], second_mm[one.box], nearest_mm[one.box])
        gap_mm = np.float32(SEPTUM_MM) * np.clip((one.along_mm - CROWN_MM) / 2, 0, 1)
        np.maximum(one.distance_mm, (one.distance_mm - other_mm) / 2 + gap_mm, out=one.distance_mm)
    return found


def distance_to_teeth_mm(grid: Grid, teeth: list[ToothInCanvas], jaw: str) -> np.ndarray:
    distance_mm = np.full(grid.shape, FAR_MM, np.float32)
    for one in (one for one in teeth if one.tooth.jaw == jaw):
        distance_mm[one.box] = np.minimum(distance_mm[one.box], one.distance_mm)
    return distance_mm


def paint_tooth(canvas: Canvas, person: Person, one: ToothInCanvas) -> None:
    part = canvas.crop(one.box)
    tooth = one.tooth
    if tooth.state == "buried":
        _paint_follicle(part, person, one)
    at = np.nonzero(one.distance_mm < canvas.voxel_mm / 2)
    points = points_at(part.grid, at)
    voxels = _Voxels(
        depth_mm=-one.distance_mm[at],
        along_mm=one.along_mm[at],
        centre_line=sample(tooth.shape.pulp, tooth.to_shape(points)),
        wobble=sample(_wobble(person), points),
    )
    crown_mm = person.rng("crowns").uniform(6, 9) + person.rng(f"crown {tooth.number}").normal(0, 0.6)
    hu = _sound_tooth_hu(part, person, tooth, voxels, crown_mm)
    if tooth.state == "erupted" and not person.is_child:
        hu = _restored(part, person, tooth, voxels, crown_mm, hu)
    part.paint(at, -voxels.depth_mm, hu, ROWS[tooth.jaw])
    part.teeth[at] = np.where(voxels.depth_mm > 0, tooth.number, part.teeth[at])


@lru_cache(maxsize=2)
def _wobble(person: Person) -> Volume:
    return drift(person.rng("wobble"), 4.0)


@dataclass(frozen=True)
class _Voxels:
    """Of one tooth. ``centre_line`` is high along its root canals, and ``wobble`` is smooth noise."""

    depth_mm: np.ndarray
    along_mm: np.ndarray
    centre_line: np.ndarray
    wobble: np.ndarray

    def in_pulp(self, canvas: Canvas, chamber_depth_mm: float, narrowness: float) -> np.ndarray:
        """The share of each voxel in the pulp chamber or a root canal."""
        chamber = canvas.inside(np.maximum(chamber_depth_mm - self.depth_mm, 5 - self.along_mm))
        canals = np.clip(self.centre_line / narrowness - 0.15, 0, 1) * np.clip(self.along_mm - 5, 0, 1)
        return np.maximum(chamber, canals)


def _paint_follicle(canvas: Canvas, person: Person, one: ToothInCanvas) -> None:
    """The soft sac around a buried crown. It counts as bone, like the ligament around a root."""
    width_mm = person.rng(f"follicle {one.tooth.number}").uniform(0.3, 1.3)
    around = one.distance_mm - np.where(one.along_mm < CROWN_MM, np.float32(width_mm), np.float32(0.1))
    canvas.hu[...] += (canvas.teeth == 0) * canvas.inside(around) * np.minimum(50 - canvas.hu, 0)


def _sound_tooth_hu(
    canvas: Canvas, person: Person, tooth: Tooth, voxels: _Voxels, crown_mm: float
) -> np.ndarray:
    rng = person.rng("tooth tissues")
    dentine_hu = person.cortex_hu * (rng.uniform(0.75, 1.25) + 0.25 * person.has_plain_teeth)
    enamel_hu = dentine_hu * rng.uniform(1.3, 1.9)
    toward_apex = np.clip(voxels.along_mm / (tooth.length_mm + 1), 0, 1) ** 2
    hu = dentine_hu * (1 + 0.03 * voxels.wobble - rng.uniform(0, 0.22) * toward_apex)
    enamel_mm = rng.uniform(0.8, 1.9) * np.clip((crown_mm - voxels.along_mm) / 4, 0, 1)
    hu += canvas.inside(voxels.depth_mm - enamel_mm) * (enamel_mm > 0) * (enamel_hu - dentine_hu)
    pulp = voxels.in_pulp(canvas, rng.uniform(1.7, 3.2), rng.uniform(40, 260))
    pulp_hu = rng.uniform(50, 500)
    if tooth.formed_mm < 50:
        # A growing root is a thin tube, wide open at its end.
        wall_mm = 0.3 + 0.3 * (tooth.formed_mm - voxels.along_mm)
        side_mm = np.where(voxels.depth_mm < tooth.formed_mm - voxels.along_mm - 0.05, voxels.depth_mm, 9)
        return hu + np.maximum(pulp, canvas.inside(wall_mm - side_mm) * (voxels.along_mm > 5)) * (
            pulp_hu - hu
        )
    return hu if person.has_plain_teeth else hu + pulp * (pulp_hu - hu)


def _restored(
    canvas: Canvas, person: Person, tooth: Tooth, voxels: _Voxels, crown_mm: float, hu: np.ndarray
) -> np.ndarray:
    """Return the tooth's values with a filling, a crown, a root filling or a post, if it has any."""
    share = person.rng("dentistry").choice([0, 0.12, 0.4], p=[0.35, 0.45, 0.2])
    rng = person.rng(f"dentistry {tooth.number}")
    filled, crowned, root_filled = rng.random(3) < share * np.array([1, 0.7, 0.7])
    material_hu = rng.uniform(7000, 28000) if rng.random() < 0.55 else rng.uniform(1500, 5000)
    if root_filled or (crowned and rng.random() < 0.5):
        # A filled canal has been widened, and may hold a metal post. Such a root looks much like a screw.
        widened = voxels.in_pulp(canvas, rng.uniform(1.0, 2.8), rng.uniform(25, 160))
        in_post = voxels.along_mm < rng.uniform(0, 0.8) * tooth.length_mm
        hu = hu + widened * (np.where(in_post, material_hu, rng.uniform(2500, 10000)) - hu)
    if filled:
        wall_mm = rng.uniform(-0.5, 1.8) + 0.4 * voxels.wobble
        to_wall_mm = wall_mm - voxels.depth_mm * np.clip(voxels.along_mm, 2, 3) / 2
        hu = hu + canvas.inside(np.maximum(to_wall_mm, voxels.along_mm - rng.uniform(2.5, 7))) * (
            material_hu - hu
        )
    if crowned:
        shell_mm = np.maximum(voxels.depth_mm - rng.uniform(0.4, 2.0), voxels.along_mm - crown_mm)
        hu = hu + canvas.inside(shell_mm) * (material_hu - hu)
    return hu
