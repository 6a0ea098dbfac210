"""Painting one bone from its signed distance: cortex, marrow, trabeculae, and the walls around roots."""

from functools import cache

import numpy as np
from scipy import ndimage

from CBCTJawSegLib.core.sampling import sample

from .fields import drift
from .person import Person
from .truth import Canvas, points_at

TEXTURE = 96
FAINT_MM = {"upper": [(23, 20, 14), (22, 50, 45), (49, 52, 47)], "lower": [(47, 55, 35)], "spine": []}
"""Where thin shells around fatty marrow are common: tuberosity, sphenoid, fossa and condyle."""
BARE_MM = (49, 56, 41)
"""In many young people, the condyle has no cortex around this point."""
CORTEX_MM = {"upper": (0.5, 1.7), "lower": (1.0, 3.2), "spine": (0.5, 1.3)}
FATTY_SHARE = 0.15
"""So many people have plain, fatty marrow. It is as dark as soft tissue, and only its cortex shows it."""


@cache
def _texture(grain: float) -> np.ndarray:
    """A block of noise that tiles, with blobs about ``grain`` voxels in radius."""
    white = np.random.default_rng(0).standard_normal((TEXTURE,) * 3, np.float32)
    noise = ndimage.gaussian_filter(white, grain, mode="wrap")
    return noise / noise.std()


def texture_at(canvas: Canvas, at: tuple[np.ndarray, ...], rng: np.random.Generator) -> np.ndarray:
    """Noise of unit spread at some voxels, with a grain like that of trabeculae."""
    grain = round(rng.choice([0.25, 0.35, 0.5, 0.8]) / canvas.voxel_mm, 1)
    return _texture(grain)[tuple((index + rng.integers(TEXTURE)) % TEXTURE for index in at)]


def _to_either_side_mm(points: np.ndarray, person: Person, part: str, site: tuple[int, ...]) -> np.ndarray:
    """Return the distances to a place of the model's left side, or to its fellow on the right."""
    centres = person.place(
        "lower" if part == "lower" else "upper", np.multiply(site, [(1, 1, 1), (-1, 1, 1)])
    )
    offsets = points - centres[:, None]
    return np.sqrt(np.einsum("sij,sij->si", offsets, offsets).min(axis=0))


def has_fatty_marrow(person: Person) -> bool:
    return person.rng("fatty marrow").random() < FATTY_SHARE


def paint_bone(
    canvas: Canvas, person: Person, part: str, label: int, distance: np.ndarray,
    *, faintness: np.ndarray | None = None, teeth_mm: np.ndarray | None = None,
) -> None:  # fmt: skip
    """``faintness``, from 0 to 1, marks walls that are thinner than the voxels can be painted."""
    at = np.nonzero(distance < canvas.voxel_mm / 2)
    depth_mm = -distance[at]
    points = points_at(canvas.grid, at)
    whole_body = person.rng("bone")
    rng = person.rng(f"bone {part}")
    usual_marrow_hu = whole_body.uniform(-80, 520)
    unevenness = whole_body.choice([0.25, 1], p=[0.2, 0.8])
    by_cortex, by_marrow, by_density = (unevenness * sample(drift(rng, 14.0, 3), points)).T
    cortex_mm = rng.uniform(*CORTEX_MM[part]) * np.exp(0.3 * by_cortex)
    cortex = person.cortex_hu * (1 if part == "lower" else rng.uniform(0.6, 1)) * np.exp(0.1 * by_density)
    marrow = np.clip(usual_marrow_hu + rng.normal(0, 70) + 140 * by_marrow, -110, 0.7 * cortex)
    for site in FAINT_MM[part]:
        strength = min(rng.uniform(0, 1.2) * unevenness, 1)
        near = strength * np.clip(1.8 - _to_either_side_mm(points, person, part, site) / 11, 0, 1)
        cortex_mm += near * (0.5 - cortex_mm)
        cortex *= 1 - 0.45 * near
        marrow += near * (0.3 * marrow - 40 - marrow)
    if part == "lower" and (young := person.rng("bare condyles")).random() < 0.45:
        near = np.clip((young.uniform(12, 22) - _to_either_side_mm(points, person, part, BARE_MM)) / 8, 0, 1)
        spongy_hu = young.uniform(90, 420)
        marrow += near * (spongy_hu - marrow)
        cortex += near * (spongy_hu + young.uniform(0, 260) - cortex)
    noise = texture_at(canvas, at, rng)
    # Trabeculae are plates around holes, or a plain mottle. Some marrow shows none at all.
    pattern = noise if rng.random() < 0.5 else 1.33 - 1.66 * np.abs(noise)
    contrast = rng.uniform(0.15, 0.65) * (rng.random() < 0.85)
    marrow = np.maximum(marrow + pattern * contrast * (marrow + 200), -120)
    if has_fatty_marrow(person):
        fat = person.rng("fat")
        marrow = marrow * fat.uniform(0, 0.12) + fat.uniform(-70, 50)
    if teeth_mm is not None:
        to_root_mm = teeth_mm[at]
        # Bone is denser where it carries teeth, at times as dense as their roots.
        denser = max(whole_body.uniform(-0.2, 0.7), 0)
        marrow += np.clip(1.5 - to_root_mm / 2, 0, 1) * denser * (cortex - marrow)
        # The crest between the teeth has little cortex. The lamina dura lines each socket.
        thinned_mm = 0.6 + rng.uniform(0.5, 4) * np.where(to_root_mm < 1.5, to_root_mm.clip(0), 9)
        cortex_mm = np.minimum(cortex_mm, thinned_mm)
        lamina_dura = whole_body.uniform(0, 0.9) * (not person.has_plain_teeth)
        marrow += canvas.inside(to_root_mm - 0.6) * lamina_dura * (cortex - marrow)
    in_cortex = np.clip(0.5 - (depth_mm - cortex_mm) / (canvas.voxel_mm * rng.uniform(1, 2.5)), 0, 1)
    hu = marrow + in_cortex * (cortex * (1 + 0.03 * noise) - marrow)
    if faintness is not None:
        hu *= 1 - faintness[at] * np.clip(whole_body.uniform(0.1, 0.72) + 0.13 * by_density, 0, 0.8)
    if teeth_mm is not None and not person.has_plain_teeth:
        ligament_mm = whole_body.uniform(0.03, 0.3)
        in_root = canvas.inside(to_root_mm)
        hu += (canvas.inside(to_root_mm - ligament_mm) - in_root) / (1.001 - in_root) * (60 - hu)
    canvas.paint(at, -depth_mm, hu, label)
