"""What is bright but no part of the patient: braces, implants, plates, bite blocks, rests and tubes."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from CBCTJawSegLib.core.sampling import sample
from CBCTJawSegLib.model.coordinates import ARCH_CENTRE_MM

from .anatomy import to_mm
from .person import Person
from .teeth import TEETH, Row
from .truth import AIR, FOREIGN, Canvas


def to_segment_mm(points: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    along = (end - start).astype(np.float32)
    offsets = points - start.astype(np.float32)
    offsets -= np.clip(offsets @ along / (along @ along + 1e-6), 0, 1)[..., None] * along
    return np.sqrt(np.einsum("...i,...i", offsets, offsets))


def _solid(
    canvas: Canvas, around: np.ndarray, reach_mm: float, distance: Callable[[np.ndarray], np.ndarray],
    hu: float, *, over: tuple[int, ...] = (), label: int = FOREIGN,
) -> None:  # fmt: skip
    """Paint a solid that lies within reach of some points; if ``over`` names labels, on those alone."""
    part = canvas.crop(canvas.grid.box_around(around, reach_mm + 1))
    if part.hu.size:
        away = distance(part.grid.points_mm())
        at = np.nonzero((away < part.voxel_mm) & (np.isin(part.labels, over) if over else True))
        part.paint(at, away[at], hu, label)


def rod(
    canvas: Canvas, start: np.ndarray, end: np.ndarray, radius_mm: float, hu: float,
    *, over: tuple[int, ...] = (), label: int = FOREIGN,
) -> None:  # fmt: skip
    ends = np.array([start, end])
    _solid(canvas, ends, radius_mm, lambda p: to_segment_mm(p, *ends) - radius_mm, hu, over=over, label=label)


def paint_dental_hardware(canvas: Canvas, person: Person, jaw: str, row: Row) -> None:
    rng = person.dice(f"hardware {jaw}")
    for number in row.numbers[row.implanted[row.numbers]]:
        tip, axis = row.tips_mm[number], row.axes[number]
        rod(
            canvas,
            tip + 9 * axis,
            tip + rng.uniform(15, 20) * axis,
            rng.uniform(1.6, 2.4),
            rng.uniform(4500, 10000),
        )
        if rng.random() < 0.7:
            rod(
                canvas,
                tip + 3.5 * axis,
                tip + 5 * axis,
                rng.uniform(2.8, 4),
                rng.uniform(3000, 16000),
                over=(0, AIR),
                label=TEETH[jaw],
            )
    present = row.numbers[~row.missing[row.numbers]]
    if person.dice("braces").random() > 0.35 or len(present) < 4:
        return
    arch, steel = person.arches[jaw], rng.uniform(6000, 22000)
    bracket, radius_mm = steel if rng.random() < 0.8 else 2800, rng.uniform(0.7, 1.2)
    middles = row.tips_mm[present] + rng.uniform(3, 4.5) * row.axes[present]
    outward = middles - person.place(jaw, np.array([*ARCH_CENTRE_MM, 0]))
    outward[:, 1] = np.minimum(outward[:, 1], 0)
    outward[:, 2] = 0
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    steps = np.arange(0, 8, 0.2)
    rays = middles[:, None] + steps[:, None] * outward[:, None]
    beyond = to_mm(sample(arch.source.maps["teeth"], arch.to_source(rays), outside=255)) > 0.2 + radius_mm
    places = rays[np.arange(len(rays)), beyond.argmax(axis=1)]
    wings_mm, hooked = rng.uniform(0, 1), rng.choice([0, 0.4])
    for place, axis, out in zip(places, row.axes[present], outward, strict=True):
        for wing in place + np.outer((-wings_mm, wings_mm), np.cross(axis, out)):
            rod(canvas, wing - 0.9 * axis, wing + 0.9 * axis, radius_mm, bracket, over=(0, AIR))
        if rng.random() < hooked:
            rod(canvas, place, place + 4 * axis + out, 0.4, steel, over=(0, AIR))
    wire = (places + 0.5 * outward)[
        np.argsort(np.arctan2(outward[:, 0], -outward[:, 1]) + 0.01 * np.sign(outward[:, 0]) * places[:, 1])
    ]
    for start, end in pairwise(wire):
        rod(canvas, start, end, 0.3, steel * 0.7, over=(0, AIR))


def paint_plates(canvas: Canvas, person: Person, jaw: str, bone_mm: np.ndarray) -> None:
    """Strips of titanium that follow the bone, whose signed distance on the canvas is given, with screws."""
    rng = person.dice(f"plates {jaw}")
    sites = {"upper": [(14, -17, 28), (30, -2, 26)], "lower": [(33, 5, -18), (8, -24, -28), (44, 30, -8)]}[
        jaw
    ]
    for _ in range(rng.integers(2, 5) if person.dice("plates").random() < 0.2 else 0):
        site = np.multiply(sites[rng.integers(len(sites))], (rng.choice([-1, 1]), 1, 1))
        inward = np.array([-site[0], 15 - site[1], 0]) / np.hypot(site[0], 15 - site[1])
        along = np.cross(inward, rng.normal(size=3))
        along *= rng.uniform(6, 12) / np.linalg.norm(along)
        centre, thick_mm, hu = person.place(jaw, site), rng.uniform(0.7, 2), rng.uniform(4000, 9000)
        box = canvas.grid.box_around([centre], 17)
        part, skin = canvas.crop(box), bone_mm[box]
        if not part.hu.size:
            continue
        offsets = part.grid.points_mm() - centre
        depth = offsets @ inward
        flat = offsets - depth[..., None] * inward
        plate = np.maximum.reduce(
            [
                to_segment_mm(flat, -along, along) - 2.3,
                np.abs(skin - thick_mm / 2) - thick_mm / 2,
                np.abs(depth + 2) - 5,
            ]
        )
        for share in (-0.9, -0.4, 0.4, 0.9):
            screw = np.maximum(
                np.linalg.norm(flat - share * along, axis=-1) - 0.9,
                np.maximum(skin - thick_mm, np.abs(depth) - 6),
            )
            plate = np.minimum(plate, screw)
        at = np.nonzero((plate < part.voxel_mm) & (part.teeth == 0))
        part.paint(at, plate[at], hu, FOREIGN)


def paint_supports(canvas: Canvas, person: Person) -> None:
    """The scanner's plastic, some of it filled and as bright as bone, and an airway tube."""
    rng = person.dice("supports")

    def plastic() -> float:
        return float(rng.uniform(-100, 400) if rng.random() < 0.5 else rng.uniform(400, 1300))

    def block(
        centre: np.ndarray, half_mm: np.ndarray, hu: float, over: tuple[int, ...], wall_mm: float = 99
    ) -> None:
        def distance(points: np.ndarray) -> np.ndarray:
            outer = np.maximum.reduce([np.abs(points[..., n] - centre[n]) - half_mm[n] for n in range(3)])
            return np.maximum(outer, -outer - wall_mm)

        _solid(canvas, np.array([centre - half_mm, centre + half_mm]), 0, distance, hu, over=over)

    if person.opening_mm > 1.4 and rng.random() < 0.8:
        bite = np.mean([person.place(jaw, np.array([0, -20.0, -1])) for jaw in TEETH], axis=0)
        half = np.array([rng.uniform(5, 22), rng.uniform(15, 30), person.opening_mm / 2 + rng.uniform(0, 2)])
        block(bite - (0, half[1] - rng.uniform(3, 20), 0), half, plastic(), (0, AIR))
        if rng.random() < 0.3:
            tube, radius_mm = bite + rng.normal(0, (8, 0, 0)), rng.uniform(3, 6)
            ends = tube + np.array([(0, -40, 0), (0, 60, 5)])
            _solid(
                canvas,
                ends,
                7,
                lambda p: np.abs(to_segment_mm(p, *ends) - radius_mm) - 0.7,
                plastic(),
                over=(0, AIR),
            )
    if rng.random() < 0.5:
        chin = person.place("lower", np.array([0, -16.0, -47]))
        block(chin, rng.uniform((15, 15, 8), (35, 30, 16)), plastic(), (AIR,), rng.choice([2, 4, 99]))
    if rng.random() < 0.3:
        radius_mm, hu = rng.uniform(2, 6), plastic()
        for side in (-1, 1):
            top = person.place("upper", np.array([side * 80.0, rng.uniform(10, 50), 70]))
            rod(canvas, top, top - (0, 0, 130), radius_mm, hu, over=(AIR,))
