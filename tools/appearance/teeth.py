"""Painting one row of teeth: enamel, dentine and pulp, what dentists put in them, and buried teeth."""

from dataclasses import dataclass

import numpy as np

from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.sampling import Resampler, sample
from CBCTJawSegLib.core.structures import LOWER_TEETH, UPPER_TEETH
from CBCTJawSegLib.geometry import Grid, about, apply

from .anatomy import to_mm
from .fields import drift
from .person import Person
from .truth import Canvas

NUMBERS = 256
TEETH = {"upper": UPPER_TEETH, "lower": LOWER_TEETH}


@dataclass(frozen=True)
class Row:
    """A jaw's teeth in the scanner. The arrays are by tooth number; ``numbers`` are those that exist."""

    numbers: np.ndarray
    tips_mm: np.ndarray
    apices_mm: np.ndarray
    missing: np.ndarray
    implanted: np.ndarray

    @property
    def axes(self) -> np.ndarray:
        """Unit vectors from tip to apex."""
        along = self.apices_mm - self.tips_mm
        return along / (np.linalg.norm(along, axis=1, keepdims=True) + 1e-6)


def row_of(person: Person, jaw: str) -> Row:
    rng, arch = person.dice(f"row {jaw}"), person.arches[jaw]
    numbers = np.flatnonzero(arch.source.axes.any(axis=(1, 2)))
    ends = np.zeros((NUMBERS, 2, 3), np.float32)
    ends[numbers] = arch.from_source(arch.source.axes[numbers])
    missing = rng.random(NUMBERS) < rng.choice([0, 0.12, 0.4, 1], p=[0.5, 0.3, 0.1, 0.1])
    if rng.random() < 0.15:
        missing |= (ends[:, 0, 1] > rng.uniform(-5, 8)) & (ends[:, 0, 0] * rng.choice([-1, 0, 1]) >= 0)
    implanted = missing & (rng.random(NUMBERS) < rng.choice([0, 0.4], p=[0.6, 0.4]))
    return Row(numbers, ends[:, 0], ends[:, 1], missing, implanted)


def teeth_distance_mm(person: Person, jaw: str, row: Row, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The signed distance to the teeth that are present, and the number of the nearest."""
    arch = person.arches[jaw]
    distance = arch.distance_mm("teeth", grid) - np.float32(person.dice("girth").uniform(0.05, 0.35))
    numbers = arch.onto(grid).labels(arch.source.maps["numbers"], where=distance < 1.5).array
    np.maximum(distance, 1.5, out=distance, where=(row.missing | (np.arange(NUMBERS) == 0))[numbers])
    return distance, numbers


def paint_teeth(
    canvas: Canvas,
    person: Person,
    jaw: str,
    row: Row,
    distance: np.ndarray,
    numbers: np.ndarray,
    opposite: np.ndarray,
) -> None:
    """Where a tooth would enter the ``opposite`` ones, the two are worn to a common facet."""
    worn = np.maximum(distance, (distance - opposite) / 2)
    _paint(canvas, person, jaw, row, person.arches[jaw].onto(canvas.grid), worn, numbers, np.eye(4))
    rng = person.dice(f"impacted {jaw}")
    for _ in range(rng.choice(4, p=[0.6, 0.2, 0.15, 0.05])):
        _impact(canvas, person, jaw, row, rng)


def _impact(canvas: Canvas, person: Person, jaw: str, row: Row, rng: np.random.Generator) -> None:
    """A copy of a tooth, tilted and buried in its follicle: a wisdom tooth, a canine or a bud."""
    wisdom, side, up = rng.random() < 0.7, rng.choice([-1, 1]), 1 if jaw == "upper" else -1
    by_depth = row.numbers[np.argsort(row.tips_mm[row.numbers, 1])]
    number = rng.choice(by_depth[-3:] if wisdom else by_depth[:8])
    home = (
        {"upper": (24, 22, 16), "lower": (33, 24, -4)}[jaw] if wisdom else (rng.uniform(3, 16), -8, 20 * up)
    )
    centre = person.place(jaw, np.multiply(home, (side, 1, 1)) + rng.normal(0, 1.2, 3))
    middle = 0.6 * row.tips_mm[number] + 0.4 * row.apices_mm[number]
    back = about(centre, rotation(up * rng.uniform(-15, 85), rng.normal(0, 15)), middle - centre)
    length_mm, follicle_mm = rng.choice([9, 13, 30]), rng.uniform(0.3, 1.5)
    part = canvas.crop(canvas.grid.box_around([centre], 17))
    if not part.hu.size:
        return
    arch = person.arches[jaw]
    onto = Resampler(part.grid, lambda points: arch.to_source(apply(back, points)))
    numbers = onto.labels(arch.source.maps["numbers"]).array
    along = (apply(back, part.grid.points_mm()) - row.tips_mm[number]) @ row.axes[number]
    distance = np.where(
        numbers == number,
        np.maximum(
            to_mm(onto.values(arch.source.maps["teeth"], outside=255).array) - 0.15, along - length_mm
        ),
        3,
    )
    distance[part.teeth > 0] = 3
    at = np.nonzero((distance < 2) & (part.hu > 60))
    part.hu[at] += part.inside(distance[at] - np.where(along[at] < 8, follicle_mm, 0.2)) * (50 - part.hu[at])
    _paint(part, person, jaw, row, onto, distance, numbers, back, sound=True)


def _paint(
    canvas: Canvas, person: Person, jaw: str, row: Row, onto: Resampler, distance: np.ndarray,
    numbers: np.ndarray, to_row: np.ndarray, *, sound: bool = False,
) -> None:  # fmt: skip
    at = np.nonzero(distance < canvas.voxel_mm / 2)
    depth, number, points = -distance[at], numbers[at], apply(to_row, points_at(canvas.grid, at))
    along = np.einsum("ij,ij->i", points - row.tips_mm[number], row.axes[number])
    rng = person.dice("tooth tissues")
    dentine, enamel = person.cortex_hu * rng.uniform(0.8, 1.25), rng.uniform(1.3, 1.9)
    enamel_mm, chamber_mm, canal = rng.uniform(0.8, 1.9), rng.uniform(1.7, 3.2), rng.uniform(25, 200)
    solid = rng.random() < 0.15  # Pulps close with age.
    crown_mm = rng.uniform(6, 9) + rng.normal(0, 0.6, NUMBERS)[number]
    wobble = sample(drift(rng, 4.0), points)
    length = np.linalg.norm(row.apices_mm - row.tips_mm, axis=1)[number]
    # Dentine thins toward the apex.
    hu = dentine * (1 + 0.03 * wobble - rng.uniform(0, 0.22) * np.clip(along / (length + 1), 0, 1) ** 2)
    cap = enamel_mm * np.clip((crown_mm - along) / 4, 0, 1)
    hu += canvas.inside(depth - cap) * (cap > 0) * dentine * (enamel - 1)
    chamber = canvas.inside(np.maximum(chamber_mm - depth, 5 - along))
    centre_line = onto.values(person.arches[jaw].source.maps["pulp"], where=distance < 0).array[at]
    pulp = np.maximum(chamber, np.clip(centre_line / canal - 0.15, 0, 1) * np.clip(along - 5, 0, 1))

    care = person.dice(f"dentistry {jaw}")
    share = 0 if sound else person.dice("dentistry").choice([0, 0.15, 0.45], p=[0.2, 0.5, 0.3])
    filled, crowned, root_filled = (care.random((3, NUMBERS)) < share * np.c_[[1, 0.7, 0.7]])[:, number]
    root_filled |= crowned & (care.random(NUMBERS) < 0.5)[number]
    material = np.where(
        care.random(NUMBERS) < 0.65, care.uniform(7000, 28000, NUMBERS), care.uniform(1500, 5000, NUMBERS)
    )[number]
    hu += (not solid) * pulp * (care.uniform(50, 500) - hu)
    # A filled canal has been widened, and may hold a metal post. Such a root looks much like a screw.
    widened = np.maximum(
        np.clip(centre_line / care.uniform(15, 120, NUMBERS)[number] - 0.15, 0, 1) * np.clip(along - 5, 0, 1),
        canvas.inside(np.maximum(care.uniform(0.8, 2.6, NUMBERS)[number] - depth, 5 - along)),
    )
    post = along < care.uniform(0, 0.8, NUMBERS)[number] * length
    hu += root_filled * widened * (np.where(post, material, care.uniform(2500, 10000, NUMBERS)[number]) - hu)
    cavity = np.maximum(
        care.uniform(-0.5, 1.8, NUMBERS)[number] + 0.4 * wobble - depth * np.clip(along, 2, 3) / 2,
        along - care.uniform(2.5, 7, NUMBERS)[number],
    )
    shell = np.maximum(depth - care.uniform(0.4, 2.0, NUMBERS)[number], along - crown_mm)
    hu += np.maximum(filled * canvas.inside(cavity), crowned * canvas.inside(shell)) * (material - hu)
    canvas.paint(at, -depth, hu, TEETH[jaw])
    canvas.teeth[at] = np.where(depth > 0, number + 128 * sound, canvas.teeth[at])


def points_at(grid: Grid, at: tuple[np.ndarray, ...]) -> np.ndarray:
    return apply(grid.index_to_mm, np.stack(at, axis=1, dtype=np.float32))
