"""Seeded training scans: an imagined person in an imagined scanner, normalised as the product would."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from CBCTJawSegLib.core.filters import dilate
from CBCTJawSegLib.core.intensity import normalise
from CBCTJawSegLib.core.landmark_types import DEFINITIONS
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import JAWS, LOWER_TEETH, MANDIBLE, MAXILLA, OTHER_DENSE, UPPER_TEETH
from CBCTJawSegLib.geometry import Grid, Volume
from CBCTJawSegLib.model.head_model import head_model
from CBCTJawSegLib.networks.cells import VOXEL_MM

from .anatomy import Source
from .person import Person, imagine
from .phantom import painted_head, real_head
from .scanner import Protocol, export, scan
from .truth import AIR, CANAL, FOREIGN, Canvas

HELD_OUT_SEEDS = 1_000_000
HELD_OUT_DENTITIONS = ("case-06", "case-14")
"""Seeds from HELD_OUT_SEEDS on get these dentitions, and lower seeds never do."""
LEAST_SEEN = 0.5
"""Bone that fewer of the views saw cannot be made out. It is labelled soft, so that none is invented."""
MOST_VOXELS = 9e6
"""A wide field is made lower instead: more people teach more than more of one person."""
JOINT_EVERY, JOINT_MM = 4, (40, 50, 36)
"""One seed in so many is a small field around a joint: its space is easily taken for fatty marrow."""
THIN = 16
"""Added to the stored label of a voxel in or beside a thin wall."""


@dataclass(frozen=True)
class Generated:
    """A scan as its file would hold it, with its truth on the grid that it was painted on.

    The landmarks are the model's, carried along: those on teeth are only as close as the graft is.
    """

    scan: Volume
    truth: Canvas
    landmarks_mm: dict[str, np.ndarray]
    person: Person


@cache
def source_at(path: Path) -> Source:
    return Source.load(path)


def someone(sources: Path, seed: int, rng: np.random.Generator | None = None) -> Person:
    rng = rng or np.random.default_rng([seed, 1])

    def pick(kind: str) -> Source:
        paths = [
            path
            for path in sorted(sources.glob(f"{kind}-*.npz"))
            if kind == "head" or path.stem.endswith(HELD_OUT_DENTITIONS) == (seed >= HELD_OUT_SEEDS)
        ]
        return source_at(paths[rng.integers(len(paths))])

    return imagine(seed, pick("head"), {jaw: pick(jaw) for jaw in JAWS})


def generate(sources: Path, seed: int, **changes: Any) -> Generated:
    """``changes`` are to the :class:`Protocol` that the seed gives."""
    rng = np.random.default_rng([seed, 1])
    person = someone(sources, seed, rng)
    kind = rng.choice(["painted", "real", "dry"], p=[0.81, 0.16, 0.03])

    def head(grid: Grid) -> Canvas:
        return real_head(person, grid) if kind == "real" else painted_head(person, grid, dry=kind == "dry")

    protocol = replace(_protocol(person, rng), **changes)
    truth = head(protocol.grid)
    hu, seen = scan(protocol, truth.hu, lambda grid: head(grid).hu, rng)
    inside = seen > rng.choice([0, 0.5, 0.9], p=[0.75, 0.1, 0.15])
    truth.labels[(seen < LEAST_SEEN) & (truth.labels != AIR)] = 0
    truth.labels[~inside] = AIR
    landmarks = {
        name: person.place(DEFINITIONS[name].jaw, p) for name, p in head_model().landmarks_mm.items()
    }
    return Generated(export(hu, inside, rng), truth, landmarks, person)


def _protocol(person: Person, rng: np.random.Generator) -> Protocol:
    diameter_mm = rng.choice(
        [rng.uniform(55, 90), rng.uniform(95, 130), rng.uniform(140, 175)], p=[0.2, 0.42, 0.38]
    )
    voxel_mm = 0.4 if rng.random() < (0.6 if diameter_mm < 135 else 0.3) else rng.uniform(*VOXEL_MM)
    height_mm = min(diameter_mm * rng.uniform(0.7, 1), max(MOST_VOXELS * voxel_mm**3 / diameter_mm**2, 42))
    height = (
        rng.normal(-3, 15) if rng.random() < (0.88 if diameter_mm < 135 else 0.4) else rng.uniform(25, 60)
    )
    centre = person.place(
        "upper",
        np.array(
            [
                rng.normal(0, 3 if diameter_mm > 90 else 12),
                max(diameter_mm / 2 - rng.uniform(30, 50), rng.normal(4, 5)),
                height,
            ]
        ),
    )
    if person.seed % JOINT_EVERY == 0:
        diameter_mm, height_mm = rng.uniform(66, 80), 48.0
        centre = person.place("upper", rng.normal(JOINT_MM, 3) * (rng.choice([-1, 1]), 1, 1))
    medical = rng.random() < 0.2
    return Protocol(
        centre, diameter_mm, height_mm, voxel_mm,
        source_mm=3000 if medical else rng.uniform(330, 600) * min(height_mm / 80, 1) ** 0.7,
        plane=rng.uniform(0.1, 0.6),
        reach=rng.uniform(0.92, 1.05) if rng.random() < 0.65 and not medical else 1.35,
        haze_hu=rng.uniform(200, 1100) * (rng.random() < 0.7),
        flaws=rng.uniform(0, 0.4) if medical else rng.uniform(0.5, 1),
    )  # fmt: skip


def store_example(sources: Path, seed: int, folder: Path) -> None:
    """What training reads: normalised greys and labels on one grid, and centres for patches."""
    made, rng = generate(sources, seed), np.random.default_rng([seed, 2])
    labels, grey = made.truth.labels, normalise(made.scan, voxel_mm=made.truth.voxel_mm).grey
    if grey.grid.shape != labels.shape:
        grey = Resampler(made.truth.grid).values(grey)
    skull = labels == MAXILLA
    thin = skull & ~dilate(~dilate(~(skull | (labels == UPPER_TEETH)), 1), 1)
    sparse = labels[::3, ::3, ::3]
    by_joint = dilate(sparse == MANDIBLE, 3) & (sparse == MAXILLA) | dilate(sparse == UPPER_TEETH, 1) & (
        sparse == LOWER_TEETH
    )
    decoys = (sparse == 0) & (grey.array[::3, ::3, ::3] > 0.25) & ~dilate((sparse > 0) & (sparse != AIR), 1)
    teeth = np.isin(sparse, (UPPER_TEETH, LOWER_TEETH))
    restored = teeth & (made.truth.hu[::3, ::3, ::3] > 3500)
    wanted = (
        (teeth, 22), (restored, 8), (np.isin(sparse, (MANDIBLE, CANAL)), 16), (sparse == MAXILLA, 16),
        (thin[::3, ::3, ::3], 18), (by_joint, 40), (sparse == OTHER_DENSE, 5), (sparse == FOREIGN, 5),
        (decoys, 10), (sparse == 0, 6),
    )  # fmt: skip
    centres = [3 * rng.choice(np.argwhere(mask), 20 * share) for mask, share in wanted if mask.sum() > 100]
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / f"{seed}-grey.npy", grey.array.astype(np.float16))
    np.save(folder / f"{seed}-labels.npy", labels + dilate(thin, 1) * np.uint8(THIN))
    np.save(folder / f"{seed}-centres.npy", np.concatenate(centres))
