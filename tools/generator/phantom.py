"""A whole head in Hounsfield units, with exact labels: painted, or one of the real CTs as it is."""

from dataclasses import dataclass

import numpy as np

from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import JAWS, MANDIBLE, MAXILLA, OTHER_DENSE
from CBCTJawSegLib.geometry import Box, Grid

from .airways import air_labels, airway_mm, mouth_air_mm
from .bones import has_fatty_marrow, paint_bone
from .canals import cover_canals, paint_canals
from .fields import coarse_points_mm, drift, smoothly
from .hardware import paint_braces, paint_implants, paint_supports
from .heads import SOFT_HU
from .jaws import beyond_graft_mm, mandible_mm, maxilla_mm, shape_ridge
from .person import Person
from .surgery import paint_block_graft, paint_lesions, paint_plates, paint_socket, resect
from .teeth import FAR_MM, ToothInCanvas, distance_to_teeth_mm, paint_tooth, teeth_on
from .truth import AIR, Canvas

MOUTH = Grid.spanning((-62, -35, -48), (62, 72, 50), 10).points_mm().reshape(-1, 3)
"""Points of the model that span both jaws."""
SOLID_CELLS = {
    "sphenoid": (0.25, (0, 39, 49), (21, 16, 13)),
    "frontal": (0.25, (0, -13, 82), (30, 10, 15)),
    "ethmoid": (0.1, (0, 10, 56), (15, 22, 11)),
}
"""The share of people in whom these air cells are spongy bone, and their centre and radii in the model.

All the CTs have air there. Without this, a network learns from the place alone that there is no bone.
"""


@dataclass
class _Shapes:
    """Signed distances on the canvas's grid. ``faintness`` is as for :func:`paint_bone`."""

    skull_mm: np.ndarray
    faintness: np.ndarray
    sinus_mm: np.ndarray
    air_mm: np.ndarray


def real_head(person: Person, grid: Grid) -> Canvas:
    """The person's head CT, reshaped but not repainted."""
    head = person.head["upper"]
    onto = head.onto(grid)
    hu = onto.values(head.source.maps["hu"], outside=-1000).array
    labels = onto.labels(head.source.maps["labels"], outside=AIR).array
    as_air = air_labels(person, grid, head.distance_mm("sinus", grid), airway_mm(person, grid))
    labels = np.where(labels == AIR, as_air, labels)
    canvas = Canvas(grid, hu, labels, np.zeros(grid.shape, np.uint8))
    paint_supports(canvas, person)
    return canvas


def painted_head(person: Person, grid: Grid, *, dry: bool = False) -> Canvas:
    """A ``dry`` skull has no soft tissue."""
    canvas = Canvas.blank(grid)
    shapes = _skull_and_air(person, grid)
    box = grid.box_around(np.concatenate([person.place(jaw, MOUTH) for jaw in JAWS]), 0)
    mouth = canvas.crop(box)
    teeth = teeth_on(mouth.grid, person) if mouth.hu.size else []
    jaws_mm = _graft_jaws(person, mouth.grid, box, shapes, teeth) if mouth.hu.size else {}
    spine_mm = np.maximum(
        _spine_mm(person, grid), np.float32(person.rng("neck").uniform(0.8, 2)) - shapes.skull_mm
    )
    to_upper_teeth_mm = np.full(grid.shape, FAR_MM, np.float32)
    if jaws_mm:
        spine_mm[box] = np.maximum(spine_mm[box], 1 - jaws_mm["lower"])
        to_upper_teeth_mm[box] = distance_to_teeth_mm(mouth.grid, teeth, "upper")
    if dry:
        canvas.hu[...] = -1000
    else:
        _paint_soft_tissue(canvas, person, shapes, spine_mm)
    paint_bone(canvas, person, "spine", OTHER_DENSE, spine_mm)
    paint_bone(
        canvas,
        person,
        "upper",
        MAXILLA,
        shapes.skull_mm,
        faintness=shapes.faintness,
        teeth_mm=to_upper_teeth_mm,
    )
    if jaws_mm:
        _paint_mouth(mouth, person, jaws_mm, teeth)
    paint_supports(canvas, person)
    return canvas


def _wavy(person: Person, topic: str, size_mm: float, grid: Grid) -> np.ndarray:
    field = drift(person.rng(topic), size_mm)
    return smoothly(grid, lambda coarse: Resampler(coarse).values(field).array)


def _bulk_mm(person: Person) -> np.float32:
    """How much thicker than in the CT this person's bones are."""
    rng = person.rng("bulk")
    return np.float32(rng.uniform(-0.12, 0.12) if rng.random() < 0.8 else rng.uniform(0.12, 0.5))


def _skull_and_air(person: Person, grid: Grid) -> _Shapes:
    """The CT's skull and air, with the thin walls that it is too blurred to show, and swollen linings."""
    head = person.head["upper"]
    rng = person.rng("head")
    sinus_mm = head.distance_mm("sinus", grid, exact_mm=1.3)
    skull_mm = head.distance_mm("upper", grid, exact_mm=2.4) - _bulk_mm(person)
    faintness = np.clip(head.distance_mm("thickness", grid, exact_mm=0) * 1.6 + 2 - _bulk_mm(person), 0, 1)
    # A wall is painted as thin as the voxels allow, and its faintness makes it thinner still.
    half_wall_mm = np.float32(rng.uniform(0.65, 1.1) * min(grid.spacing_mm[0], 0.4))
    wall_mm = np.abs(sinus_mm - (0.1 + half_wall_mm)) - half_wall_mm
    skull_mm = np.minimum(np.maximum(skull_mm, 0.1 - sinus_mm), wall_mm)

    air_mm = head.distance_mm("air", grid, beyond=0, exact_mm=1.3)
    lining = np.maximum(_wavy(person, "lining", 9.0, grid) + np.float32(rng.uniform(0, 1.2)), 0)
    swollen_mm = np.float32(rng.choice([0, 1.5, 5], p=[0.45, 0.35, 0.2])) * lining
    hollows_mm = head.distance_mm("hollows", grid, exact_mm=0)
    in_nose_mm = (hollows_mm < 0) * np.minimum(swollen_mm, 1) * np.float32(rng.uniform(-0.5, 1))
    air_mm += np.where(sinus_mm < 0.5, swollen_mm, in_nose_mm)
    if rng.random() < 0.85:
        septum_mm = _septum_mm(person, grid, half_wall_mm * np.float32(rng.uniform(1, 1.8)))
        skull_mm = np.minimum(skull_mm, septum_mm)
        air_mm = np.maximum(air_mm, np.float32(rng.uniform(0.4, 2.5)) - septum_mm)
    # Cells that were filled with plain fat would look like a sinus that is full of fluid.
    for name, (share, centre_mm, radii_mm) in () if has_fatty_marrow(person) else SOLID_CELLS.items():
        if (cells := person.rng(f"solid {name}")).random() < share:
            solid_mm = _ellipsoid_mm(
                person, grid, centre_mm, np.multiply(radii_mm, cells.uniform(0.8, 1.25, 3))
            )
            solid_mm += 2.5 * _wavy(person, f"outline of {name}", 5.0, grid)
            solid_mm = np.maximum(solid_mm, 4 * hollows_mm - 4)  # That distance is 0 inside the skull.
            skull_mm = np.minimum(skull_mm, solid_mm)
            faintness = faintness * np.clip(solid_mm, 0, 1)
    return _Shapes(skull_mm, faintness, sinus_mm, air_mm)


def _ellipsoid_mm(person: Person, grid: Grid, centre_mm: tuple[int, ...], radii_mm: np.ndarray) -> np.ndarray:
    """The rough signed distance to an ellipsoid of the model."""
    offsets = (person.in_model("upper", coarse_points_mm(grid)) - centre_mm) / radii_mm
    return smoothly(grid, lambda _: (np.linalg.norm(offsets, axis=-1) - 1) * radii_mm.min())


def _septum_mm(person: Person, grid: Grid, half_thickness_mm: np.float32) -> np.ndarray:
    """The rough signed distance to the nasal septum's bone."""
    x, y, z = np.moveaxis(person.in_model("upper", coarse_points_mm(grid)), -1, 0)
    aside = x - person.rng("septum").normal(0, 1.5) * np.sin((z - 21) * np.pi / 42)
    front = np.interp(z, (21, 38, 63), (-12, 4, -12))
    back = np.interp(z, (21, 42, 63), (27, 36, 24))
    outline = np.maximum.reduce([front - y, y - back, np.abs(z - 42) - 21])
    plate = np.abs(smoothly(grid, lambda _: aside)) - half_thickness_mm
    return np.maximum(plate, smoothly(grid, lambda _: outline))


def _spine_mm(person: Person, grid: Grid) -> np.ndarray:
    """The vertebrae and the hyoid. The CTs' labels fuse the vertebrae, so discs are cut between them."""
    rng = person.rng("discs")
    _, y, z = np.moveaxis(person.in_model("upper", coarse_points_mm(grid)), -1, 0)
    pitch_mm = rng.uniform(15, 18)
    level = smoothly(grid, lambda _: z - rng.uniform(0.1, 0.35) * (y - 68) - rng.normal(-19, 3))
    to_disc_mm = np.maximum(np.abs((level + pitch_mm / 2) % pitch_mm - pitch_mm / 2), level)
    discs_mm = np.asarray(np.interp(y, (50, 58, 76, 82), (-2, 2, 2, 0.7))) * rng.uniform(0.6, 1.2)
    gap_mm = smoothly(grid, lambda _: discs_mm)
    spine_mm = person.head["upper"].distance_mm("spine", grid) - _bulk_mm(person)
    return np.maximum(spine_mm, gap_mm - to_disc_mm, dtype=np.float32)


def _graft_jaws(
    person: Person, grid: Grid, box: Box, shapes: _Shapes, teeth: list[ToothInCanvas]
) -> dict[str, np.ndarray]:
    """The jaws' signed distances in the ``box`` around the mouth. It updates ``shapes`` to match them."""
    rng = person.rng("jaws")
    beyond_mm = beyond_graft_mm(person.arches["upper"], grid)
    jaws_mm = {
        "upper": maxilla_mm(person, grid, shapes.skull_mm[box], beyond_mm),
        "lower": mandible_mm(person, grid),
    }
    for jaw, bone_mm in jaws_mm.items():
        shape_ridge(grid, person, jaw, teeth, bone_mm)
    cover_canals(grid, person, jaws_mm["lower"])
    joint_space_mm = np.float32(rng.uniform(1.0, 3.6))
    jaws_mm["lower"] = np.maximum(jaws_mm["lower"], joint_space_mm - jaws_mm["upper"])
    shapes.skull_mm[box] = jaws_mm["upper"]
    shapes.faintness[box] *= np.clip(beyond_mm / 2 + 1, 0, 1)

    # The heads are mostly toothless, so lips and cheeks are made to cover the new jaws.
    to_teeth_mm = np.minimum(
        *(arch.distance_mm("teeth", grid, exact_mm=0) for arch in person.arches.values())
    )
    lips_mm = np.where(shapes.sinus_mm[box] < 2, -9, np.float32(rng.uniform(5, 12)) - to_teeth_mm)
    chin_mm = np.float32(rng.uniform(2, 9)) - jaws_mm["lower"]
    cavity_mm = mouth_air_mm(person, grid) + 2 * _wavy(person, "pockets", 8.0, grid)
    gums_mm = np.float32(rng.uniform(1, 2.5)) - np.minimum(*jaws_mm.values())
    covered_mm = np.maximum.reduce([shapes.air_mm[box], lips_mm, chin_mm])
    shapes.air_mm[box] = np.minimum(covered_mm, np.maximum(cavity_mm, gums_mm))
    return jaws_mm


def _paint_soft_tissue(canvas: Canvas, person: Person, shapes: _Shapes, spine_mm: np.ndarray) -> None:
    grid = canvas.grid
    head = person.head["upper"]
    rng = person.rng("soft tissue")
    usual = SOFT_HU + 30
    stored = smoothly(
        grid, lambda coarse: head.onto(coarse).values(head.source.maps["soft"], outside=usual).array
    )
    soft_hu = (stored - usual) * np.float32(rng.uniform(0.4, 2)) + 30
    airway = airway_mm(person, grid) + np.float32(0.7) * _wavy(person, "airway walls", 7.0, grid)
    walls_mm = np.maximum(np.float32(rng.uniform(0.8, 2)) - shapes.skull_mm, 3 - spine_mm)
    air_mm = np.minimum(shapes.air_mm, np.maximum(airway, walls_mm))
    air_mm = np.maximum(air_mm, np.float32(rng.uniform(0, 0.6)) - shapes.skull_mm)
    canvas.hu[...] = soft_hu + canvas.inside(air_mm) * (-1000 - soft_hu)
    canvas.labels[...] = air_labels(person, grid, shapes.sinus_mm, airway) * (air_mm < 0)


def _paint_mouth(
    mouth: Canvas, person: Person, jaws_mm: dict[str, np.ndarray], teeth: list[ToothInCanvas]
) -> None:
    """The mandible, and all that is in either jaw. The skull is there already."""
    to_teeth_mm = distance_to_teeth_mm(mouth.grid, teeth, "lower")
    paint_bone(mouth, person, "lower", MANDIBLE, jaws_mm["lower"], teeth_mm=to_teeth_mm)
    for jaw in JAWS:
        paint_lesions(mouth, person, jaw)
        paint_block_graft(mouth, person, jaw, jaws_mm[jaw])
    paint_canals(mouth, person)
    for one in teeth:
        (paint_tooth if one.tooth.is_present else paint_socket)(mouth, person, one)
    paint_implants(mouth, person)
    paint_braces(mouth, person, "lower")
    resect(mouth, person, jaws_mm["lower"])
    paint_braces(mouth, person, "upper")
    for jaw in JAWS:
        paint_plates(mouth, person, jaw, jaws_mm[jaw])
