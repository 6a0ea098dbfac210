"""The mandibular canals. Each lies in its own mandible's marrow, clear of the roots, between two foramina."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

from CBCTJawSegLib.core.sampling import sample
from CBCTJawSegLib.core.structures import MANDIBLE
from CBCTJawSegLib.geometry import Grid, Volume
from CBCTJawSegLib.model.coordinates import CANAL_COURSE_MM, MENTAL_FORAMEN_MM

from .fields import drift
from .jaws import mandible_mm
from .person import Person
from .rows import teeth_of
from .truth import CANAL, Canvas, points_at

STEP_MM = 0.5
WALL_MM = 0.45
COVER_MM = 1.2
"""Where the jaw is thick enough, so much bone lies between the canal and the surface."""
ROOFLESS_SHARE = 0.35
"""In so many people, the wall fades toward the canal's roof, so that little but its floor is seen."""
HIDDEN_SHARE = 0.2
"""In so many people, stretches of the canal or all of it look like the marrow around them.

Without these, a network learns that some dark streak in the marrow must be the canal, and is sure of it.
"""
INCISIVE_MM = np.array([(14.0, -12.0, -23.5), (7.0, -15.0, -25.0)])
"""The course in the model of the thin branch that goes on toward the incisors. It counts as bone."""


@dataclass(frozen=True)
class CanalCourse:
    """Points along one canal from back to front.

    ``line_mm`` is the stretch inside the bone. ``with_exits_mm`` goes on through both foramina.
    """

    line_mm: np.ndarray
    with_exits_mm: np.ndarray
    incisive_mm: np.ndarray
    radius_mm: float


@lru_cache(maxsize=2)
def canals_of(person: Person) -> tuple[CanalCourse, ...]:
    """The right canal and the left one."""
    rng = person.rng("canal courses")
    radius_mm = rng.uniform(1, 1.7)
    return tuple(_canal(person, side, radius_mm * rng.uniform(0.93, 1.07), rng) for side in (-1, 1))


def _canal(person: Person, side: int, radius_mm: float, rng: np.random.Generator) -> CanalCourse:
    mirror = np.array([side, 1, 1])
    # The model's course starts above the one foramen, and ends past the other.
    knots = np.vstack([CANAL_COURSE_MM[1:-2], MENTAL_FORAMEN_MM + np.array([-3, 0, -2])])
    middle = np.sin(np.linspace(0, np.pi, len(knots)))[:, None]
    knots = knots + middle * rng.normal(0, (1.2, 1, 2.2)) + rng.normal(0, (0.4, 0.8, 0.7), knots.shape)
    line = _spline(person.place("lower", knots * mirror))
    grid = Grid.spanning(line.min(axis=0) - 12, line.max(axis=0) + 12, 0.8)
    bone = Volume(mandible_mm(person, grid), grid)
    line = _settled(line, bone, _to_roots_mm(person, grid), radius_mm)

    def way_out(start: np.ndarray, direction: tuple[float, float, float]) -> np.ndarray:
        heading = person.axes @ (mirror * direction) / np.linalg.norm(direction)
        ray = start + np.outer(np.arange(STEP_MM, 14, STEP_MM), heading)
        return ray[: np.argmax(np.append(sample(bone, ray) > radius_mm, True)) + 1]

    entrance = way_out(line[0], (-0.6, 0.45, 0.7))[::-1]
    mental_exit = way_out(line[-1], (1.0, rng.uniform(-0.3, 0.4), rng.uniform(0.3, 0.8)))
    whole = ndimage.gaussian_filter1d(np.vstack([entrance, line, mental_exit]), 2, axis=0, mode="nearest")
    incisive = _spline(np.vstack([line[-1], person.place("lower", INCISIVE_MM * mirror)]))
    return CanalCourse(whole[sample(bone, whole) < 0], whole, incisive, radius_mm)


def _spline(knots: np.ndarray) -> np.ndarray:
    lengths = np.cumsum([0, *np.linalg.norm(np.diff(knots, axis=0), axis=1)])
    return CubicSpline(lengths, knots, bc_type="natural")(np.arange(0, lengths[-1], STEP_MM))


def _to_roots_mm(person: Person, grid: Grid) -> Volume:
    distance_mm = np.full(grid.shape, 9, np.float32)
    for tooth in (tooth for tooth in teeth_of(person) if tooth.jaw == "lower" and tooth.state != "healed"):
        box = grid.box_around(tooth.corners_mm(), 3)
        if distance_mm[box].size:
            distance_mm[box] = np.minimum(distance_mm[box], tooth.distance_mm(grid.crop(box)))
    return Volume(distance_mm, grid)


def _settled(line: np.ndarray, bone: Volume, roots: Volume, radius_mm: float) -> np.ndarray:
    """The smooth line near the given one that keeps best inside the bone and away from the roots."""
    cost = np.square(np.maximum(bone.array + radius_mm + COVER_MM, 0))
    cost += 3 * np.square(np.maximum(radius_mm + WALL_MM - roots.array, 0))
    slopes = bone.with_array(np.stack(np.gradient(cost, *bone.grid.spacing_mm)[::-1], axis=-1))
    for _ in range(80):
        step = np.clip(-0.25 * sample(slopes, line), -0.5, 0.5)
        line = line + ndimage.gaussian_filter1d(step, 5, axis=0, mode="nearest")
    return line


def cover_canals(grid: Grid, person: Person, bone_mm: np.ndarray) -> None:
    """Thicken a mandible that is too thin for its canals. In place."""
    for canal in canals_of(person):
        between_foramina = canal.line_mm[16:-12]
        box = grid.box_around(between_foramina, 4)
        at = np.nonzero(np.abs(bone_mm[box]) < 3)
        away_mm = _away_mm(between_foramina, points_at(grid.crop(box), at))
        bone_mm[box][at] = np.minimum(bone_mm[box][at], away_mm - canal.radius_mm - WALL_MM)


def paint_canals(canvas: Canvas, person: Person) -> None:
    """Paint each canal with a wall that is dense in some places and missing in others."""
    rng = person.rng("canals")
    wall_hu = np.exp(rng.uniform(np.log(130), np.log(1100)))
    patches = drift(rng, 9.0)
    incisive_radius_mm = rng.uniform(0.3, 0.9)
    roof = person.rng("canal roofs")
    fading = roof.uniform(0.6, 1.6) * (roof.random() < ROOFLESS_SHARE)
    up = person.axes[:, 2]
    hiding = person.rng("hidden canals")
    mean_visibility = hiding.uniform(-2, 0.5) if hiding.random() < HIDDEN_SHARE else np.inf
    shown = drift(hiding, 14.0)
    for canal in canals_of(person):
        branches = (
            (canal.incisive_mm, incisive_radius_mm, MANDIBLE),
            (canal.with_exits_mm, canal.radius_mm, CANAL),
        )
        for line, radius_mm, label in branches:
            part = canvas.crop(canvas.grid.box_around(line, 3))
            at = np.nonzero(part.labels == MANDIBLE)
            points = points_at(part.grid, at)
            away_mm, nearest = KDTree(line).query(points, distance_upper_bound=6)
            away_mm = away_mm.clip(0, 6) - radius_mm
            here_hu = wall_hu * (1 + 0.4 * sample(patches, points)).clip(0)
            above_mm = (points - line.take(nearest, axis=0, mode="clip")) @ up
            here_hu *= np.clip(1 - fading * np.clip(0.7 + 0.7 * above_mm / radius_mm, 0, 1), 0, 1)
            marrow_hu = part.hu[at]
            part.hu[at] += part.inside(away_mm - WALL_MM) * np.maximum(here_hu - part.hu[at], 0)
            part.paint(at, away_mm, 40.0, label)
            part.hu[at] += np.clip(1 - mean_visibility - sample(shown, points), 0, 1) * (
                marrow_hu - part.hu[at]
            )


def _away_mm(line: np.ndarray, points: np.ndarray) -> np.ndarray:
    return KDTree(line).query(points, distance_upper_bound=6)[0].clip(0, 6)
