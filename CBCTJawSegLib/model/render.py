"""Draws the model as grey values and labels, for the mean head or for one random person."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.filters import blur
from ..core.intensity import BRIGHTEST, from_bytes, to_bytes
from ..core.sampling import Resampler, sample
from ..core.structures import LOWER_TEETH, MANDIBLE, MAXILLA, OTHER_DENSE, UPPER_TEETH
from ..geometry import Grid, Volume, apply
from .coordinates import ARCH_CENTRE_MM
from .head_model import DISTANCE_STEP_MM, HeadModel

LABELS = {
    "upper": (MAXILLA, UPPER_TEETH),
    "lower": (MANDIBLE, LOWER_TEETH),
    "spine": (OTHER_DENSE, OTHER_DENSE),
}
DENTINE = 1.15
ENAMEL = 1.7
CROWN_MM = 8.5


@dataclass(frozen=True)
class Person:
    """How one head differs from the mean. Teeth are picked by their angle from the front, in degrees.

    Attributes:
        seed: For the smooth random changes of thickness, density and air.
        spread: How strong those are; 0 gives the mean.
        missing: For each jaw, ranges of angles without teeth.
        resorbed_mm: How far the ridge has sunk where teeth are missing.
        metal: For each jaw, the angles of metal crowns.
        mouth_air: Whether air lies against the crowns.
        faint_condyles: Whether they are thin shells around fatty marrow, as is common in the old.
    """

    seed: int = 0
    spread: float = 0.0
    missing: tuple[tuple[str, float, float], ...] = ()
    resorbed_mm: float = 0.0
    metal: tuple[tuple[str, float], ...] = ()
    mouth_air: bool = False
    faint_condyles: bool = False


def occlusal_height_mm(model: HeadModel, points_mm: np.ndarray) -> np.ndarray:
    """Return the height of model points above the occlusal plane."""
    front, back = ((model.landmarks_mm[f"U{n}"] + model.landmarks_mm[f"L{n}"]) / 2 for n in ("R1O", "R6MB"))
    return (
        points_mm[..., 2]
        - front[2]
        - (points_mm[..., 1] - front[1]) * (back[2] - front[2]) / (back[1] - front[1])
    )


def render(model: HeadModel, jaw: str, person: Person) -> tuple[Volume, Volume]:
    """Draw the 8-bit grey values and the labels of the skull with the neck ("upper"), or of the mandible."""
    grid = model.parts[jaw].bone.grid
    rng = np.random.default_rng([person.seed, jaw == "upper"])
    grey = np.zeros(grid.shape, np.float32)
    labels = np.zeros(grid.shape, np.uint8)
    if jaw == "upper":
        drift = Resampler(model.air.grid).values(_noise(rng, grid, 25)).array * np.float32(50 * person.spread)
        air = (model.air.array - np.clip(drift + 128, 35, 220)) / np.float32(-60) - np.float32(0.5)
        grey = Resampler(grid).values(model.air.with_array(air.clip(-1, 0))).array
        _paint(model, "spine", person, rng, Volume(grey, grid), labels)
    _paint(model, jaw, person, rng, Volume(grey, grid), labels)
    _streak(model, person, Volume(grey, grid))
    return Volume(to_bytes(grey), grid), Volume(labels, grid)


def _noise(rng: np.random.Generator, grid: Grid, size_mm: float) -> Volume:
    coarse = grid.scaled(size_mm / grid.spacing_mm)
    return Volume(rng.standard_normal(coarse.shape, np.float32) * 1.4, coarse)


def _paint(
    model: HeadModel, name: str, person: Person, rng: np.random.Generator, grey: Volume, labels: np.ndarray
) -> None:
    """Draw one part over what is there."""
    part = model.parts[name]
    near = np.nonzero(
        (part.bone.array < 1.2 / DISTANCE_STEP_MM) | (part.teeth.array < 2.1 / DISTANCE_STEP_MM)
    )
    points = apply(part.bone.grid.index_to_mm, np.stack(near, axis=1).astype(np.float32))
    index = np.round(apply(grey.grid.mm_to_index, points)).astype(np.intp)
    at = tuple(index.clip(0, np.array(grey.grid.shape) - 1).T)
    bone_mm, teeth_mm = (d.array[near] * np.float32(DISTANCE_STEP_MM) for d in (part.bone, part.teeth))

    noises = [_noise(rng, part.bone.grid, 18) for _ in range(5)]
    changes = person.spread * sample(
        noises[0].with_array(np.stack([n.array for n in noises], axis=-1)), points
    )
    thickening, cortex_change, marrow_change, density, pockets = changes.T
    bone_mm -= 0.25 * thickening
    teeth_mm -= 0.25 * thickening
    cortex, interior = (from_bytes(sample(v, points)) for v in (part.cortex, part.interior))
    cortex_mm = (1.7 if name == "lower" else 1.1) * np.exp(0.3 * cortex_change)
    shell = np.clip(0.5 + (bone_mm + cortex_mm) / 0.8, 0, 1)
    marrow = np.minimum(interior * 0.75 * np.exp(0.45 * marrow_change), cortex)
    value = marrow + shell * (cortex * np.exp(0.12 * density) - marrow)
    if name == "lower" and person.faint_condyles:
        head = np.clip((points[:, 2] - 20) / 8, 0, 1) * (points[:, 1] > 42)
        value += head * (0.45 * np.clip(1.6 + bone_mm / 0.8, 0, 1) - value)

    around = grey.array[at]
    if name != "spine":
        depth_mm = occlusal_height_mm(model, points) * (1 if name == "upper" else -1)
        angle = np.degrees(np.arctan2(points[:, 0] - ARCH_CENTRE_MM[0], ARCH_CENTRE_MM[1] - points[:, 1]))
        arch = (points[:, 1] < 26) & (np.abs(points[:, 0]) < 38) & (depth_mm < 25)
        for _, low, high in (gap for gap in person.missing if gap[0] == name):
            gone = arch & (angle > low) & (angle < high)
            bone_mm[gone] = np.maximum(bone_mm, CROWN_MM + person.resorbed_mm - depth_mm)[gone]
            teeth_mm[gone] = 9
        crown = np.clip(CROWN_MM - 1 - depth_mm, 0, 1)
        tooth = (DENTINE + (ENAMEL - DENTINE) * crown * np.clip(2 + teeth_mm, 0, 1)) * np.exp(0.1 * density)
        for _, middle in (crown for crown in person.metal if crown[0] == name):
            tooth[(np.abs(angle - middle) < 9) & (depth_mm < 6)] = BRIGHTEST
        value += np.clip(0.5 - teeth_mm / 0.8, 0, 1) * (tooth - value)
        if person.mouth_air:
            around = np.minimum(around, -crown * arch * np.clip(0.5 + pockets, 0, 1))
    grey.array[at] = around + np.clip(0.5 - bone_mm / 1.1, 0, 1) * (value - around)
    labels[at] = np.where(bone_mm < 0, np.where(teeth_mm < 0, *LABELS[name][::-1]), labels[at])


def _streak(model: HeadModel, person: Person, grey: Volume) -> None:
    """Add bright and dark streaks around each metal crown, in the planes that hold it."""
    for number, (jaw, angle) in enumerate(person.metal):
        source = np.array([*ARCH_CENTRE_MM, 0]) + 27 * np.array(
            [np.sin(np.radians(angle)), -np.cos(np.radians(angle)), 0]
        )
        source[2] = (3 if jaw == "upper" else -3) - occlusal_height_mm(model, source)
        slab = grey.crop(grey.grid.box_around([source - (70, 70, 5), source + np.array([70, 70, 5])], 0))
        x, y, z = np.moveaxis(slab.grid.points_mm() - source.astype(np.float32), -1, 0)
        rays = ndimage.gaussian_filter1d(
            np.random.default_rng([person.seed, number]).normal(size=180), 1.5, mode="wrap"
        )
        pattern = rays[(np.degrees(np.arctan2(x, y)) % 180).astype(int) % 180] * 9 / (8 + np.hypot(x, y))
        slab.array[...] += blur(slab.with_array(pattern * np.clip(4 - np.abs(z), 0, 1)), 0.5).array
