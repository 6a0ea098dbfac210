"""What is bright but no part of the patient: implants, braces, bite blocks, rests and tubes."""

from itertools import pairwise

import numpy as np

from CBCTJawSegLib.anatomy.parting import ROWS
from CBCTJawSegLib.core.structures import FDI, JAWS

from .person import Person
from .rows import teeth_of
from .solids import paint_rod, paint_solid, to_segment_mm
from .truth import AIR, IMPLANT, NOT_SOLID, Canvas


def paint_implants(canvas: Canvas, person: Person) -> None:
    """Most carry a crown, which counts as tooth."""
    for tooth in (tooth for tooth in teeth_of(person) if tooth.state == "implant"):
        rng = person.rng(f"implant {tooth.number}")
        ends = tooth.at(0, 0, 9), tooth.at(0, 0, rng.uniform(14, 18))
        paint_rod(canvas, *ends, rng.uniform(1.6, 2.4), rng.uniform(4500, 10000), label=IMPLANT)
        if rng.random() < 0.7:
            ends = tooth.at(0, 0, 3.5), tooth.at(0, 0, 5)
            radius_mm = min(rng.uniform(2.8, 4), tooth.shape.width_mm / 2)
            hu = rng.uniform(3000, 16000)
            paint_rod(canvas, *ends, radius_mm, hu, over=NOT_SOLID, label=ROWS[tooth.jaw])


def paint_braces(canvas: Canvas, person: Person, jaw: str) -> None:
    """A bracket on the outer face of each erupted tooth, some with hooks, and a wire through them."""
    by_number = {tooth.number: tooth for tooth in teeth_of(person) if tooth.state == "erupted"}
    row = [by_number[number] for number in FDI[jaw] if number in by_number]
    if person.rng("braces").random() > 0.3 or len(row) < 4:
        return
    rng = person.rng(f"braces {jaw}")
    steel_hu = rng.uniform(6000, 22000)
    bracket_hu = steel_hu if rng.random() < 0.8 else 2800
    radius_mm = rng.uniform(0.7, 1.2)
    height_mm = rng.uniform(3, 4.5)
    wings_mm = rng.uniform(0, 1)
    hooked = rng.choice([0, 0.4])
    wire = []
    for tooth in row:
        steps = np.arange(0, 9, 0.2)
        ray = np.array([tooth.at(0, step, height_mm) for step in steps], np.float32)
        out_mm = steps[np.argmax(tooth.distance_mm(ray) > 0.7 * radius_mm)]
        for wing_mm in (-wings_mm, wings_mm):
            ends = tooth.at(wing_mm, out_mm, height_mm - 0.9), tooth.at(wing_mm, out_mm, height_mm + 0.9)
            paint_rod(canvas, *ends, radius_mm, bracket_hu, over=NOT_SOLID)
        if rng.random() < hooked:
            ends = tooth.at(0, out_mm, height_mm), tooth.at(0, out_mm + 1, height_mm + 4)
            paint_rod(canvas, *ends, 0.4, steel_hu, over=NOT_SOLID)
        wire.append(tooth.at(0, out_mm + 0.5, height_mm))
    for start, end in pairwise(wire):
        paint_rod(canvas, start, end, 0.3, steel_hu * 0.7, over=NOT_SOLID)


def paint_supports(canvas: Canvas, person: Person) -> None:
    """The scanner's plastic, some of it filled and as bright as bone, and an airway tube."""
    rng = person.rng("supports")

    def plastic() -> float:
        return float(rng.uniform(-100, 400) if rng.random() < 0.5 else rng.uniform(400, 1300))

    def block(
        centre: np.ndarray, half_mm: np.ndarray, hu: float, over: tuple[int, ...], wall_mm: float = 99
    ) -> None:
        def distance(points: np.ndarray) -> np.ndarray:
            outer = np.maximum.reduce([np.abs(points[..., n] - centre[n]) - half_mm[n] for n in range(3)])
            return np.maximum(outer, -outer - wall_mm)

        paint_solid(canvas, np.array([centre - half_mm, centre + half_mm]), 0, distance, hu, over=over)

    if person.opening_mm > 1.4 and rng.random() < 0.8:
        bite = np.mean([person.place(jaw, np.array([0, -20.0, -1])) for jaw in JAWS], axis=0)
        half = np.array([rng.uniform(5, 22), rng.uniform(15, 30), person.opening_mm / 2 + rng.uniform(0, 2)])
        block(bite - (0, half[1] - rng.uniform(3, 20), 0), half, plastic(), NOT_SOLID)
        if rng.random() < 0.3:
            tube = bite + rng.normal(0, (8, 0, 0))
            radius_mm = rng.uniform(3, 6)
            ends = tube + np.array([(0, -40, 0), (0, 60, 5)])
            paint_solid(
                canvas,
                ends,
                7,
                lambda p: np.abs(to_segment_mm(p, *ends) - radius_mm) - 0.7,
                plastic(),
                over=NOT_SOLID,
            )
    if rng.random() < 0.5:
        chin = person.place("lower", np.array([0, -16.0, -47]))
        block(chin, rng.uniform((15, 15, 8), (35, 30, 16)), plastic(), (AIR,), rng.choice([2, 4, 99]))
    if rng.random() < 0.3:
        radius_mm = rng.uniform(2, 6)
        hu = plastic()
        for side in (-1, 1):
            top = person.place("upper", np.array([side * 80.0, rng.uniform(10, 50), 70]))
            paint_rod(canvas, top, top - (0, 0, 130), radius_mm, hu, over=(AIR,))
