"""A person's teeth: whose shape each one has, how it stands in the scanner, and what has become of it."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.sampling import Resampler, sample
from CBCTJawSegLib.core.structures import JAWS
from CBCTJawSegLib.geometry import Grid, Volume, about, apply

from .person import Person, Placed
from .source import Source, to_mm

CROWN_MM = 8.0
"""From a tooth's tip to about where it enters the bone."""
SHORTEST_MM = 14.0
"""A source's tooth that is shorter than this is broken or lies crosswise, so its shape is not used."""
MILK = 40
"""Added to the FDI number of a tooth, this gives that of the milk tooth before it."""
_OTHER_SIDE = {1: 2, 2: 1, 3: 4, 4: 3}

State = Literal["erupted", "buried", "healed", "socket", "implant"]
"""The last three are for a tooth that is gone: its ridge has healed, is healing, or carries an implant."""


@dataclass(frozen=True, eq=False)
class ToothShape:
    """One tooth of a source, in its own frame: x is distal, y out of the arch, and z from tip to apex."""

    distance: Volume
    pulp: Volume

    @cached_property
    def points_mm(self) -> np.ndarray:
        voxels = np.argwhere(to_mm(self.distance.array) < 0)[::5].astype(np.float32)
        return apply(self.distance.grid.index_to_mm, voxels)

    @cached_property
    def length_mm(self) -> float:
        return float(self.points_mm[:, 2].max())

    @cached_property
    def width_mm(self) -> float:
        """Of the crown, along the arch."""
        return float(np.ptp(self.points_mm[self.points_mm[:, 2] < CROWN_MM, 0]))


@dataclass(frozen=True, eq=False)
class Tooth:
    """A shape in the scanner.

    Attributes:
        frame: The matrix from the tooth's own frame to the scanner.
        stretch: How much longer the root is than the shape's.
        bend_mm: How far the apex is bent aside, in x and y.
        girth_mm: Added all round.
        taper_mm: Taken off around the apex, which makes it pointed.
        formed_mm: The tooth ends this far from its tip, if it is still growing or its root is resorbed.
    """

    number: int
    shape: ToothShape
    frame: np.ndarray
    state: State = "erupted"
    stretch: float = 1.0
    bend_mm: tuple[float, float] = (0.0, 0.0)
    girth_mm: float = 0.0
    taper_mm: float = 0.0
    formed_mm: float = 99.0

    @property
    def jaw(self) -> str:
        return "upper" if self.number % MILK // 10 in (1, 2) else "lower"

    @property
    def kind(self) -> int:
        """From 1 for a central incisor to 8 for a wisdom tooth."""
        return self.number % 10

    @property
    def is_present(self) -> bool:
        return self.state in ("erupted", "buried")

    @property
    def length_mm(self) -> float:
        return min(CROWN_MM + self.stretch * (self.shape.length_mm - CROWN_MM), self.formed_mm)

    def at(self, distal_mm: float, outward_mm: float, along_mm: float) -> np.ndarray:
        """The scanner point at a place in the tooth's own frame."""
        return apply(self.frame, (distal_mm, outward_mm, along_mm))

    def moved(self, degrees: np.ndarray | tuple[float, ...], shift_mm: np.ndarray | float = 0.0) -> "Tooth":
        """Turned about the crown's centre, and shifted. A positive second angle swings the root distally."""
        return replace(self, frame=self.frame @ about((0, 0, CROWN_MM / 2), rotation(*degrees), shift_mm))

    def scaled(self, factors: np.ndarray | float) -> "Tooth":
        return replace(self, frame=self.frame @ about(np.zeros(3), np.eye(3) * factors))

    def to_shape(self, points_mm: np.ndarray) -> np.ndarray:
        """Take points of the scanner to the straight, unstretched shape."""
        local = apply(np.linalg.inv(self.frame), points_mm)
        in_root = np.maximum(local[..., 2] - CROWN_MM, 0)
        local[..., 2] += in_root * (1 / self.stretch - 1)
        share = np.minimum(in_root / self.stretch / (self.shape.length_mm - CROWN_MM), 1.3) ** 2
        local[..., :2] -= share[..., None] * np.array(self.bend_mm, np.float32)
        return local

    def corners_mm(self) -> np.ndarray:
        """Of a box that holds the tooth."""
        low = self.shape.points_mm.min(axis=0) + np.minimum([*self.bend_mm, 0], 0)
        high = self.shape.points_mm.max(axis=0) + np.maximum([*self.bend_mm, 0], 0)
        return apply(self.frame, Grid.spanning(low, (*high[:2], self.length_mm), 1.0).corners_mm())

    def along_mm(self, points_mm: np.ndarray) -> np.ndarray:
        """How far points lie from the tip, along the axis."""
        row = np.linalg.inv(self.frame)[2].astype(np.float32)
        return points_mm @ row[:3] + row[3]

    def distance_mm(self, where: Grid | np.ndarray) -> np.ndarray:
        """The signed distance on a grid or at points. It is exact up to about 2.5 mm outside."""
        if isinstance(where, Grid):
            stored = Resampler(where, self.to_shape).values(self.shape.distance, outside=255).array
            along_mm = self.along_mm(where.points_mm())
        else:
            stored = sample(self.shape.distance, self.to_shape(where), outside=255)
            along_mm = self.along_mm(where)
        taper_mm = np.float32(self.taper_mm) * np.clip((along_mm - self.length_mm) / 7 + 1, 0, 1)
        return np.maximum(to_mm(stored) + taper_mm - np.float32(self.girth_mm), along_mm - self.formed_mm)


@lru_cache(maxsize=2)
def teeth_of(person: Person) -> tuple[Tooth, ...]:
    """All the teeth that a person has or has had."""
    if person.given_teeth:
        return person.given_teeth
    teeth: list[Tooth] = []
    for jaw in JAWS:
        rng = person.rng(f"row {jaw}")
        row = _tipped(_varied(_grafted(person, jaw, rng), person, rng), rng)
        if person.is_child:
            teeth += _in_childhood(row, person, rng)
        else:
            teeth += _after_losses(row, rng) + _wisdom_teeth(row, person, rng)
    return tuple(teeth)


@lru_cache(maxsize=1024)
def _shape(source: Source, number: int) -> ToothShape:
    return ToothShape(source.maps[f"tooth{number}"], source.maps[f"pulp{number}"])


def _borrowed(person: Person, jaw: str, kind: int, rng: np.random.Generator) -> ToothShape:
    shapes = [
        _shape(source, number)
        for source in person.donors.teeth[jaw]
        for number in source.frames
        if number % 10 == kind
    ]
    whole = [shape for shape in shapes if shape.length_mm > SHORTEST_MM]
    return whole[rng.integers(len(whole))]


def _grafted(person: Person, jaw: str, rng: np.random.Generator) -> list[Tooth]:
    """The arch's teeth in their places, wisdom teeth aside. Some have the shape of another person's."""
    arch = person.arches[jaw]
    borrowing = rng.choice([0, 0.4, 1])
    row = []
    for number, frame in arch.source.frames.items():
        quadrant, kind = divmod(number, 10)
        if kind == 8:
            continue
        shape = _shape(arch.source, number)
        tooth = Tooth(10 * (_OTHER_SIDE[quadrant] if arch.flip[0, 0] < 0 else quadrant) + kind, shape, frame)
        if shape.length_mm < SHORTEST_MM or rng.random() < borrowing:
            other = _borrowed(person, jaw, kind, rng)
            fitting = np.clip(shape.width_mm / other.width_mm, 0.85, 1.15)
            tooth = replace(tooth, shape=other).scaled(np.array([fitting, 1, 1]))
        row.append(replace(tooth, frame=_carried(tooth.frame, arch)))
    return row


def _carried(frame: np.ndarray, arch: Placed) -> np.ndarray:
    """The affine frame in the scanner that comes closest to the warped one."""
    local = Grid.spanning((-4, -4, 0), (4, 4, 16), 8).points_mm().reshape(-1, 3)
    placed = arch.from_source(apply(frame, local))
    fitted = np.linalg.lstsq(np.column_stack([local, np.ones(len(local))]), placed)[0]
    return np.vstack([fitted.T, (0, 0, 0, 1)])


def _varied(row: list[Tooth], person: Person, rng: np.random.Generator) -> list[Tooth]:
    """Make the roots longer or shorter, bent and pointed."""
    whole_mouth = person.rng("roots")
    girth_mm = whole_mouth.uniform(-0.1, 0.2)
    stretch = whole_mouth.uniform(0.92, 1.22)
    taper_mm = whole_mouth.uniform(0, 0.45)
    return [
        replace(
            tooth,
            stretch=stretch * rng.uniform(0.9, 1.1),
            bend_mm=(rng.normal(0.5, 1.2 if tooth.kind > 5 else 0.6), rng.normal(0, 0.6)),
            girth_mm=girth_mm,
            taper_mm=taper_mm * rng.uniform(0.5, 1.2),
        )
        for tooth in row
    ]


def _tipped(row: list[Tooth], rng: np.random.Generator) -> list[Tooth]:
    """The back teeth lean together, the molars most. Each tooth is also tipped and turned by itself."""
    forward_deg = rng.uniform(5, 28) if rng.random() < 0.4 else rng.normal(0, 4)
    inward_deg = rng.normal(0, 6)
    crowding = rng.choice([0.4, 1, 2], p=[0.45, 0.4, 0.15])
    tipped = []
    for tooth in row:
        share = np.clip((tooth.kind - 2) / 4, 0, 1)
        degrees = rng.normal((share * inward_deg, share * forward_deg, 0), crowding * np.array([3, 2, 6]))
        tipped.append(tooth.moved(degrees, rng.normal(0, crowding * np.array([0.1, 0.4, 0.25]))))
    return tipped


def _after_losses(row: list[Tooth], rng: np.random.Generator) -> list[Tooth]:
    """Some teeth are gone, the tooth behind a gap has tipped into it, and a canine may be impacted."""
    share = rng.choice([0, 0.12, 0.4, 1], p=[0.38, 0.42, 0.13, 0.07])
    lost = {tooth.number for tooth in row if rng.random() < share}
    for quadrant in range(1, 5):
        if rng.random() < 0.08:
            lost |= {10 * quadrant + kind for kind in range(rng.integers(4, 8), 8)}
    healing = rng.choice([0, 0.6])
    implanting = rng.choice([0, 0.5], p=[0.6, 0.4])
    teeth = []
    for tooth in row:
        if tooth.number in lost:
            state: State = "healed"
            if rng.random() < healing:
                state = "socket"
            elif rng.random() < implanting:
                state = "implant"
            tooth = replace(tooth, state=state)
        elif tooth.number - 1 in lost and tooth.kind > 4 and rng.random() < 0.5:
            drift = rng.random()
            tooth = tooth.moved((0, 28 * drift, 0), np.array([-3.5 * drift, 0, 0.5 * drift]))
        elif tooth.kind == 3 and rng.random() < 0.05:
            teeth.append(replace(tooth, state="healed"))
            shift_mm = np.array([-3, -rng.uniform(2, 6), rng.uniform(9, 14)])
            tooth = replace(tooth, state="buried").moved((0, rng.uniform(15, 65), 0), shift_mm)
        teeth.append(tooth)
    return teeth


def _wisdom_teeth(row: list[Tooth], person: Person, rng: np.random.Generator) -> list[Tooth]:
    """Behind the second molars: erupted, or buried at any angle, and perhaps not yet fully formed."""
    share = person.rng("wisdom teeth").choice([0, 0.75])
    teeth = []
    for last in (tooth for tooth in row if tooth.kind == 7 and rng.random() < share):
        shape = _borrowed(person, last.jaw, 7, rng)
        tooth = replace(last, number=last.number + 1, shape=shape, stretch=rng.uniform(0.65, 1))
        size = rng.uniform(0.85, 1.03)
        behind_mm = (last.shape.width_mm + size * shape.width_mm) / 2
        if rng.random() < 0.3:
            tooth = tooth.moved(rng.normal((0, 6, 0), 6), np.array([behind_mm, 0, rng.uniform(0, 1.5)]))
        else:
            is_upper = last.jaw == "upper"
            forward_deg = rng.normal(0, 20) if is_upper else rng.uniform(-5, 85)
            depth_mm = rng.uniform(6, 13) if is_upper else rng.uniform(2, 6)
            shift_mm = np.array([behind_mm - 1.2 * is_upper, rng.normal(0, 1), depth_mm])
            tooth = replace(tooth, state="buried", formed_mm=rng.choice([8, 12, 99, 99]))
            tooth = tooth.moved((rng.normal(0, 12), forward_deg, rng.normal(0, 15)), shift_mm)
        teeth.append(tooth.scaled(size))
    return teeth


def _in_childhood(row: list[Tooth], person: Person, rng: np.random.Generator) -> list[Tooth]:
    """A mixed dentition: milk teeth with their successors' buds under them, and buried second molars."""
    first_milk_kind = person.rng("age").integers(2, 6)
    teeth = []
    for tooth in row:
        bud = replace(tooth, state="buried", formed_mm=rng.uniform(7.5, 13))
        if tooth.kind == 7:
            teeth.append(bud.moved(rng.normal(0, 10, 3), np.array([0, 0, rng.uniform(6, 11)])))
        elif first_milk_kind <= tooth.kind <= 5:
            shape = _borrowed(person, tooth.jaw, 6, rng) if tooth.kind > 3 else tooth.shape
            milk = replace(tooth, number=tooth.number + MILK, shape=shape, formed_mm=rng.uniform(11, 16))
            teeth.append(milk.scaled(np.array([min(tooth.shape.width_mm / shape.width_mm, 0.9), 0.8, 0.75])))
            teeth.append(bud.moved(rng.normal(0, 8, 3), np.array([0, -0.5, 0.75 * milk.length_mm + 0.5])))
        else:
            teeth.append(replace(tooth, formed_mm=tooth.length_mm - rng.uniform(-2, 3)))
    return teeth
