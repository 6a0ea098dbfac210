"""Builds the head model: about ten minutes on two cores."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from CBCTJawSegLib.core.landmark_types import DEFINITIONS
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.system.threads import using_threads
from CBCTJawSegLib.geometry import Volume, about, apply
from CBCTJawSegLib.model.head_model import DISTANCE_STEP_MM, MODEL_FILE, HeadModel, Part

from .appearance import air_share, bone_greys, shape_modes
from .average import Member, Shape, improve
from .landmarks import model_landmarks, with_cusps_snapped
from .population import gather
from .seed import HINGE_MM

Averaged = tuple[Shape, list[Member], Volume]
MODES = {"upper": (12, 8.0), "lower": (20, 5.0)}
"""How many modes of shape each jaw keeps, and the voxel size that they are stored at."""
CONTACT_MM3 = 10.0
JOINT_SPACE_MM = 1.0


def close_bite(upper: Shape, lower: Shape) -> tuple[Shape, np.ndarray]:
    """Rotates the mandible about its hinge until the teeth just touch. Returns it, and the rotation."""
    grid = lower.bone.grid
    opposite = Resampler(grid).values(upper.teeth).array < 0
    for degrees in np.arange(-3, 3, 0.1):
        matrix = about(HINGE_MM, rotation(-degrees))
        onto = Resampler(grid, partial(apply, matrix))
        if np.sum(opposite & (onto.values(lower.teeth).array < 0)) * np.prod(grid.spacing_mm) < CONTACT_MM3:
            break
    print(f"The mean mandible is opened by {degrees:.1f} degrees to close the bite.")
    return replace(lower, bone=onto.values(lower.bone), teeth=onto.values(lower.teeth)), np.linalg.inv(matrix)


def open_joints(upper: Shape, lower: Shape) -> Shape:
    """Shortens the rami by up to 5 mm, until the condyles are clear of the skull.

    The two means come from different people, so they do not meet in a joint by themselves.
    """
    grid = lower.bone.grid
    skull = (Resampler(grid).values(upper.bone).array < JOINT_SPACE_MM) & (grid.points_mm()[..., 1] > 40)

    def source(drop_mm: float, points: np.ndarray) -> np.ndarray:
        return points + np.clip(points[..., 2:] / 35, 0, 1) * np.clip(
            (points[..., 1:2] - 25) / 20, 0, 1
        ) * np.array([0, 0, drop_mm], np.float32)

    for drop_mm in np.arange(0, 5, 0.25):
        bone = Resampler(grid, partial(source, drop_mm)).values(lower.bone)
        if np.sum(skull & (bone.array < 0)) * np.prod(grid.spacing_mm) < CONTACT_MM3:
            break
    print(f"The mean condyles are lowered by {drop_mm} mm.")
    return replace(lower, bone=bone)


def assemble(averaged: dict[str, Averaged]) -> HeadModel:
    shapes = {part: mean for part, (mean, _, _) in averaged.items()}
    shapes["lower"], closing = close_bite(shapes["upper"], shapes["lower"])
    shapes["lower"] = open_joints(shapes["upper"], shapes["lower"])
    parts = {}
    for name, (mean, members, teeth_mm) in averaged.items():
        print(name, "draws on", len(members), "subjects")
        steps = (
            np.round(d.array.clip(-3, 3) / DISTANCE_STEP_MM).astype(np.int8)
            for d in (shapes[name].bone, shapes[name].teeth)
        )
        bone, teeth = (
            mean.bone.with_array(np.where(array > 20, 30, array).astype(np.int8)) for array in steps
        )
        parts[name] = Part(bone, teeth, *bone_greys(members, name, mean, teeth_mm))
    modes = {jaw: shape_modes(averaged[jaw][1], averaged[jaw][0], *size) for jaw, size in MODES.items()}
    mean, members, teeth_mm = averaged["upper"]
    landmarks = model_landmarks({jaw: averaged[jaw][1] for jaw in MODES})
    landmarks |= {
        name: apply(closing, p) for name, p in landmarks.items() if DEFINITIONS[name].jaw == "lower"
    }
    return HeadModel(parts, air_share(members, mean, teeth_mm), modes, landmarks, HINGE_MM)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.head_model", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with heads/ and anatomy/; see docs/head-model.md")
    parser.add_argument("-o", "--output", type=Path, default=MODEL_FILE)
    args = parser.parse_args()
    with using_threads(None):
        population = gather(args.data)
        averaged = {}
        for part, first in population.first.items():
            mean, members, _ = improve(first, population.members[part], part)
            averaged[part] = improve(mean, members, part)
        with_cusps_snapped(assemble(averaged)).save(args.output)


if __name__ == "__main__":
    main()
