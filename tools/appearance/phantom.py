"""A whole head in Hounsfield units, with exact labels: painted, or one of the real CTs as it is."""

from functools import partial

import numpy as np

from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import MANDIBLE, MAXILLA, OTHER_DENSE
from CBCTJawSegLib.geometry import Grid
from CBCTJawSegLib.model.distances import model_distances_mm
from CBCTJawSegLib.model.head_model import head_model
from CBCTJawSegLib.model.render import occlusal_height_mm

from .anatomy import SOFT_HU
from .bones import hollow_out, paint_bone, paint_canals
from .fields import drift, smoothly
from .hardware import paint_dental_hardware, paint_plates, paint_supports
from .person import Person, Placed
from .teeth import paint_teeth, row_of, teeth_distance_mm
from .truth import AIR, Canvas

GRAFT_MM = {"upper": 9.0, "lower": 13.0}
"""Up to this far from the model's teeth, the bone is the dentition's rather than the head's."""
MOUTH = Grid.spanning((-68, -45, -58), (68, 75, 52), 30).points_mm().reshape(-1, 3)
"""Points of the model that span both jaws."""


def real_head(person: Person, grid: Grid) -> Canvas:
    """The person's head CT, reshaped but not repainted."""
    head = person.head["upper"]
    onto = head.onto(grid)
    hu = onto.values(head.source.maps["hu"], outside=-1000).array
    canvas = Canvas(
        grid, hu, onto.labels(head.source.maps["labels"], outside=AIR).array, np.zeros(grid.shape, np.uint8)
    )
    paint_supports(canvas, person)
    return canvas


def painted_head(person: Person, grid: Grid, *, dry: bool = False) -> Canvas:
    """A ``dry`` skull has no soft tissue."""
    head, rng, canvas = person.head["upper"], person.dice("head"), Canvas.blank(grid)

    def wavy(size_mm: float, on: Grid = grid) -> np.ndarray:
        field = drift(rng, size_mm)
        return smoothly(on, lambda coarse: Resampler(coarse).values(field).array)

    lining = wavy(9.0)
    bulk = np.float32(rng.uniform(-0.08, 0.15) if rng.random() < 0.75 else rng.uniform(0.15, 0.6))
    sinus, skull = (
        head.distance_mm("sinus", grid, exact_mm=1.3),
        head.distance_mm("upper", grid, exact_mm=2.4) - bulk,
    )
    faintness = np.clip(head.distance_mm("thickness", grid, exact_mm=0) * 1.6 + 2 - bulk, 0, 1)
    # Every sinus has a wall, though the CTs are too blurred to show it.
    wall_mm = rng.uniform(0.28, 0.45)
    skull = np.minimum(
        np.maximum(skull, 0.1 - sinus), np.abs(sinus - np.float32(0.1 + wall_mm)) - np.float32(wall_mm)
    )
    air = head.distance_mm("air", grid, beyond=0, exact_mm=1.3)
    swollen_mm = rng.choice([0, 1.5, 5], p=[0.4, 0.35, 0.25]) * np.maximum(
        lining + np.float32(rng.uniform(0, 1.2)), 0
    )
    air += np.where(
        sinus < 0.5,
        swollen_mm,
        (head.distance_mm("hollows", grid, exact_mm=0) < 0)
        * np.minimum(swollen_mm, 1)
        * np.float32(rng.uniform(-0.5, 1)),
    )
    if rng.random() < 0.7:
        septum = _septum_mm(head, grid, rng)
        skull, air = np.minimum(skull, septum), np.maximum(air, np.float32(rng.uniform(0.4, 2.5)) - septum)
    soft = smoothly(
        grid, lambda coarse: head.onto(coarse).values(head.source.maps["soft"], outside=SOFT_HU + 30).array
    )
    soft = (soft - (SOFT_HU + 30)) * np.float32(rng.uniform(0.4, 2)) + 30

    box = grid.box_around(np.concatenate([person.place(jaw, MOUTH) for jaw in GRAFT_MM]), 0)
    mouth, rows = canvas.crop(box), {jaw: row_of(person, jaw) for jaw in GRAFT_MM}
    bones, teeth, numbers = {}, {}, {}
    if mouth.hu.size:
        pockets, cover_mm, lips_mm = wavy(8.0, mouth.grid), rng.uniform(2, 9), rng.uniform(5, 12)
        for jaw, arch in person.arches.items():
            beyond = smoothly(mouth.grid, partial(_beyond_graft_mm, arch))
            graft = arch.distance_mm("bone", mouth.grid, exact_mm=2.4)
            if jaw == "upper":  # Thin walls would cancel out in a mean, so the two overlap a little instead.
                bones[jaw] = np.minimum(np.maximum(skull[box], -1 - beyond), np.maximum(graft, beyond - 1))
                faintness[box] *= np.clip(beyond / 2 + 1, 0, 1)
            else:
                own = person.head[jaw].distance_mm("lower", mouth.grid) - np.float32(rng.uniform(-0.1, 0.5))
                share = np.clip(0.5 - beyond / 8, 0, 1) * np.clip((9 - graft + own.clip(0)) / 6, 0, 1)
                bones[jaw] = np.maximum(
                    own + share * (graft - own), np.float32(rng.uniform(1.0, 3.6)) - bones["upper"]
                )
            hollow_out(mouth, person, jaw, rows[jaw], bones[jaw])
            teeth[jaw], numbers[jaw] = teeth_distance_mm(person, jaw, rows[jaw], mouth.grid)
            to_teeth = arch.distance_mm("teeth", mouth.grid, exact_mm=0)
            # The heads are mostly toothless, so lips and cheeks are made to cover the new jaws.
            air[box] = np.maximum(air[box], np.where(sinus[box] < 2, -9, lips_mm - to_teeth))
        air[box] = np.maximum(air[box], cover_mm - bones["lower"])
        air[box] = np.minimum(air[box], _mouth_air_mm(mouth, person, pockets, np.minimum(*bones.values())))
        skull[box] = bones["upper"]
    air = np.maximum(air, np.float32(rng.uniform(0, 0.6)) - skull)
    canvas.hu[...] = -1000 if dry else soft + canvas.inside(air) * (-1000 - soft)
    canvas.labels[...] = 0 if dry else AIR * (air < 0)

    spine = np.maximum(head.distance_mm("spine", grid) - bulk, 0.6 - skull)
    to_upper_teeth = np.full(grid.shape, 9, np.float32)
    if mouth.hu.size:
        spine[box], to_upper_teeth[box] = np.maximum(spine[box], 1 - bones["lower"]), teeth["upper"]
    paint_bone(canvas, person, "spine", OTHER_DENSE, spine)
    paint_bone(canvas, person, "upper", MAXILLA, skull, faintness=faintness, teeth_mm=to_upper_teeth)
    if mouth.hu.size:
        paint_bone(mouth, person, "lower", MANDIBLE, bones["lower"], teeth_mm=teeth["lower"])
        paint_canals(mouth, person)
        for jaw, opposite in (("upper", "lower"), ("lower", "upper")):
            paint_teeth(mouth, person, jaw, rows[jaw], teeth[jaw], numbers[jaw], teeth[opposite])
        for jaw, row in rows.items():
            paint_dental_hardware(mouth, person, jaw, row)
            paint_plates(mouth, person, jaw, bones[jaw])
    paint_supports(canvas, person)
    return canvas


def _septum_mm(head: Placed, grid: Grid, rng: np.random.Generator) -> np.ndarray:
    """The rough signed distance to the nasal septum's bone, which the CTs do not show either."""
    coarse = grid.scaled(3)
    x, y, z = np.moveaxis(head.to_model.to_scan(coarse.points_mm()), -1, 0)
    aside = x - rng.normal(0, 1.5) * np.sin((z - 21) * np.pi / 42)
    front, back = np.interp(z, (21, 38, 63), (-12, 4, -12)), np.interp(z, (21, 42, 63), (27, 36, 24))
    outline = np.maximum.reduce([front - y, y - back, np.abs(z - 42) - 21])
    plate = np.abs(smoothly(grid, lambda _: aside)) - np.float32(rng.uniform(0.25, 0.6))
    return np.maximum(plate, smoothly(grid, lambda _: outline))


def _beyond_graft_mm(arch: Placed, grid: Grid) -> np.ndarray:
    to_teeth = model_distances_mm()[f"{arch.jaw}_teeth"]
    return Resampler(grid, arch.to_model.to_scan).values(to_teeth, outside=50).array - GRAFT_MM[arch.jaw]


def _mouth_air_mm(mouth: Canvas, person: Person, pockets: np.ndarray, bone_mm: np.ndarray) -> np.ndarray:
    """The rough signed distance to the air around the crowns and over the tongue. Gums cover the bone."""
    rng, coarse = person.dice("mouth"), mouth.grid.scaled(3)
    points = person.head["upper"].to_model.to_scan(coarse.points_mm())
    height = occlusal_height_mm(head_model(), points) + person.opening_mm / 2
    outward = (np.hypot(points[..., 0] / 31, (points[..., 1] - 8) / 33) - 1) * 30
    arches = np.maximum(
        np.abs(outward + 5) - rng.uniform(5, 11), np.abs(height) - person.opening_mm / 2 - rng.uniform(2, 8)
    )
    palate = np.maximum(outward + 10, rng.uniform(2, 30) - height - person.opening_mm / 2)
    cavity = np.minimum(arches + rng.uniform(-1, 6), np.maximum(palate, height - 17 - person.opening_mm / 2))
    cavity_mm = smoothly(mouth.grid, lambda _: cavity)
    return np.maximum(cavity_mm + 2 * pockets, np.float32(rng.uniform(1, 2.5)) - bone_mm)
