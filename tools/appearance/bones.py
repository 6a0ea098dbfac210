"""Painting one bone from its signed distance: cortex, marrow and trabeculae, sockets, canals and cysts."""

from functools import cache

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

from CBCTJawSegLib.core.sampling import sample
from CBCTJawSegLib.core.structures import MANDIBLE

from .fields import drift
from .hardware import to_segment_mm
from .person import Person
from .teeth import Row, points_at
from .truth import CANAL, Canvas

TEXTURE = 96
CANAL_MM = np.array(
    [(39, 37, 13), (41, 33, 4), (38.5, 26, -7), (33, 15, -17), (26, 4, -22), (21, -3, -22), (23, -8, -19)]
)
"""The usual course of the left mandibular canal in the model, from foramen to foramen."""
FAINT_MM = {"upper": [(23, 20, 14), (22, 50, 45)], "lower": [(47, 55, 35)], "spine": []}
"""Where thin shells around fatty marrow are common: tuberosity, sphenoid and condyle."""


@cache
def _texture(grain: float) -> np.ndarray:
    """A block of noise that tiles, with blobs about ``grain`` voxels in radius."""
    noise = ndimage.gaussian_filter(
        np.random.default_rng(0).standard_normal((TEXTURE,) * 3, np.float32), grain, mode="wrap"
    )
    return noise / noise.std()


def paint_bone(
    canvas: Canvas, person: Person, part: str, label: int, distance: np.ndarray,
    *, faintness: np.ndarray | None = None, teeth_mm: np.ndarray | None = None,
) -> None:  # fmt: skip
    """``faintness``, from 0 to 1, marks walls that are thinner than the voxels can be painted."""
    at = np.nonzero(distance < canvas.voxel_mm / 2)
    depth, points = -distance[at], points_at(canvas.grid, at)
    body, rng = person.dice("bone"), person.dice(f"bone {part}")
    dense, fatty, even = (
        person.cortex_hu,
        body.uniform(-80, 520),
        body.choice([0.25, 1], p=[0.2, 0.8]),
    )
    by_cortex, by_marrow, by_density = (even * sample(drift(rng, 14.0, 3), points)).T
    cortex_mm = rng.uniform(*{"upper": (0.6, 1.7), "lower": (1.0, 2.6), "spine": (0.5, 1.3)}[part]) * np.exp(
        0.3 * by_cortex
    )
    cortex = dense * (1 if part == "lower" else rng.uniform(0.6, 1)) * np.exp(0.1 * by_density)
    marrow = np.clip(fatty + rng.normal(0, 70) + 140 * by_marrow, -110, 0.7 * cortex)
    jaw = "lower" if part == "lower" else "upper"
    for site in FAINT_MM[part]:
        strength = rng.uniform(0, 1.2) * even
        for centre in person.place(jaw, np.array([site, np.multiply(site, (-1, 1, 1))], float)):
            offsets = points - centre
            near = min(strength, 1) * np.clip(
                1.8 - np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) / 11, 0, 1
            )
            cortex_mm += near * (0.5 - cortex_mm)
            cortex *= 1 - 0.45 * near
            marrow += near * (0.3 * marrow - 40 - marrow)
    grain = rng.choice([0.7, 1.0, 1.5, 2.2])
    noise = _texture(grain)[tuple((index + rng.integers(TEXTURE)) % TEXTURE for index in at)]
    # Trabeculae are plates around holes, or a plain mottle.
    pattern = noise if rng.random() < 0.5 else 1.33 - 1.66 * np.abs(noise)
    marrow = np.maximum(marrow + pattern * rng.uniform(0.15, 0.65) * (marrow + 200), -120)
    if teeth_mm is not None:
        to_root = teeth_mm[at]
        # Bone is denser where it carries teeth, at times as dense as their roots.
        marrow += np.clip(1.5 - to_root / 4, 0, 1) * max(body.uniform(-0.2, 0.55), 0) * (cortex - marrow)
        cortex_mm = np.minimum(
            cortex_mm, 0.6 + rng.uniform(0.3, 2) * np.where(to_root < 1.5, to_root.clip(0), 9)
        )
        marrow += canvas.inside(to_root - 0.65) * body.uniform(0, 0.8) * (cortex - marrow)
    soft_edge = np.clip(0.5 - (depth - cortex_mm) / (canvas.voxel_mm * rng.uniform(1, 2.5)), 0, 1)
    hu = marrow + soft_edge * (cortex * (1 + 0.03 * noise) - marrow)
    if faintness is not None:
        hu *= 1 - faintness[at] * np.clip(body.uniform(0.1, 0.72) + 0.13 * by_density, 0, 0.8)
    if teeth_mm is not None:
        ligament_mm = body.choice([0, body.uniform(0.08, 0.35)], p=[0.25, 0.75])
        hu += (
            (canvas.inside(to_root - ligament_mm) - canvas.inside(to_root))
            / (1.001 - canvas.inside(to_root))
            * (60 - hu)
        )
    canvas.paint(at, -depth, hu, label)


def hollow_out(canvas: Canvas, person: Person, jaw: str, row: Row, distance: np.ndarray) -> None:
    """Take from a jaw's signed distance: ridges where teeth are lost, cysts, saw cuts and resections."""
    rng = person.dice(f"hollows {jaw}")

    def remove(start: np.ndarray, end: np.ndarray, radius_mm: float) -> None:
        box = canvas.grid.box_around([start, end], radius_mm + 3)
        if distance[box].size:
            np.maximum(
                distance[box],
                radius_mm - to_segment_mm(canvas.grid.crop(box).points_mm(), start, end),
                out=distance[box],
            )

    sunk_mm = rng.uniform(8, 14)
    for number in row.numbers[(row.missing & ~row.implanted)[row.numbers]]:
        tip, axis = row.tips_mm[number], row.axes[number]
        remove(tip - 4 * axis, tip + (sunk_mm - 11) * axis, 11)
        if rng.random() < 0.1:
            remove(tip, row.apices_mm[number] - 3 * axis, 2.5)
    for _ in range(rng.choice(3, p=[0.7, 0.2, 0.1])):
        apex = row.apices_mm[rng.choice(row.numbers)]
        remove(apex, apex + rng.normal(0, 1.5, 3), rng.uniform(2, 5.5))
    if jaw == "lower" and rng.random() < 0.15:
        centre = person.place(jaw, np.array([rng.choice([-1, 1]) * 30, rng.uniform(0, 25), -15]))
        half_mm, box = rng.choice([0.6, 1.5, 9]), canvas.grid.box_around([centre], 28)
        if distance[box].size:
            across = (canvas.grid.crop(box).points_mm() - centre) @ np.array(
                [rng.normal(0, 0.2), 1, rng.normal(0, 0.2)]
            )
            np.maximum(distance[box], half_mm - np.abs(across), out=distance[box])


def canal_courses(person: Person) -> list[np.ndarray]:
    """Points 0.5 mm apart along each canal. It may lie high or low, and toward the tongue or the cheek."""
    rng, courses = person.dice("canal courses"), []
    middle = np.sin(np.linspace(0, np.pi, len(CANAL_MM)))[:, None]
    for side in (-1, 1):
        knots = CANAL_MM + middle * rng.normal(0, (1, 1, 2)) + rng.normal(0, (0.5, 0.8, 1), CANAL_MM.shape)
        lengths = np.cumsum([0, *np.linalg.norm(np.diff(knots, axis=0), axis=1)])
        course = CubicSpline(lengths, knots, bc_type="natural")(np.arange(0, lengths[-1], 0.5))
        courses.append(person.place("lower", course * (side, 1, 1)))
    return courses


def paint_canals(canvas: Canvas, person: Person) -> None:
    """The mandibular canals, wherever their course lies in the bone, with a wall that comes and goes."""
    rng = person.dice("canals")
    radius_mm, wall, patches = rng.uniform(1, 1.8), rng.uniform(0, 1100), drift(rng, 9.0)
    for course in canal_courses(person):
        part = canvas.crop(canvas.grid.box_around(course, 3))
        at = np.nonzero(part.labels == MANDIBLE)
        points = points_at(part.grid, at)
        away = KDTree(course).query(points, distance_upper_bound=4)[0].clip(0, 4) - radius_mm
        here = wall * (1 + 0.4 * sample(patches, points)).clip(0)
        part.hu[at] += part.inside(away - 0.45) * np.maximum(here - part.hu[at], 0)
        part.paint(at, away, 40.0, CANAL)
