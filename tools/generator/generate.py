"""Seeded scans with their truth: an imagined person in an imagined scanner."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from CBCTJawSegLib.core.structures import JAWS
from CBCTJawSegLib.geometry import Grid, Volume

from .person import Donors, Person, imagine, with_the_cts_own_mandible
from .phantom import painted_head, real_head
from .scanner import Protocol, export, scan
from .source import Source, load_source
from .truth import AIR, Canvas

HELD_OUT_SEEDS = 1_000_000
HELD_OUT = ("visible-female", "case-06", "case-14")
"""Seeds from HELD_OUT_SEEDS on get this head and these dentitions, and lower seeds never do."""
MOST_VOXELS = 7e6
"""A wide field is cut in height to stay under this, so that more people can be generated in the same time."""


@dataclass(frozen=True)
class Generated:
    """A scan as its file would hold it, with its truth on the grid that it was painted on.

    Attributes:
        seen: On that grid, the share of the scanner's views that saw each voxel; 0 in the padding. The truth
            holds the anatomy wherever this is over 0, however smeared the scan is there.
    """

    scan: Volume
    truth: Canvas
    seen: np.ndarray
    person: Person


def sources_of(folder: Path, kind: str, *, held_out: bool) -> list[Source]:
    """Load the sources of one kind: "head", "mandible", loose "teeth", or the "upper" or "lower" arches."""
    paths = sorted(folder.glob(f"{kind}-*.npz"))
    return [load_source(path) for path in paths if path.stem.endswith(HELD_OUT) == held_out]


def someone(sources: Path, seed: int, *, upright: bool = False) -> Person:
    rng = np.random.default_rng([seed, 0])

    allowed = partial(sources_of, sources, held_out=seed >= HELD_OUT_SEEDS)

    def pick(choices: list[Source]) -> Source:
        return choices[rng.integers(len(choices))]

    head = pick(allowed("head"))
    donors = Donors(
        head=head,
        mandible=pick([head, head, *allowed("mandible")]),
        arches={jaw: pick(allowed(jaw)) for jaw in JAWS},
        teeth={jaw: allowed(jaw) + 3 * [s for s in allowed("teeth") if _is_of(s, jaw)] for jaw in JAWS},
    )
    return imagine(seed, donors, upright=upright)


def _is_of(source: Source, jaw: str) -> bool:
    return (min(source.frames) < 30) == (jaw == "upper")


def generate(
    sources: Path, seed: int, *, voxels_mm: tuple[float, float] = (0, 9), **changes: Any
) -> Generated:
    """``changes`` are to the seed's :class:`Protocol`, and ``voxels_mm`` limit its voxel size."""
    return scanned(someone(sources, seed), voxels_mm=voxels_mm, **changes)


def scanned(
    person: Person, *, voxels_mm: tuple[float, float] = (0, 9), painted: bool = False, **changes: Any
) -> Generated:
    """Unless it must be ``painted``, the head may be a real CT as it is, or a dry skull."""
    rng = np.random.default_rng([person.seed, 1])
    protocol = _protocol(person, rng)
    protocol = replace(protocol, voxel_mm=float(np.clip(protocol.voxel_mm, *voxels_mm)))
    shows_teeth = protocol.voxel_mm < 0.35
    kind = (
        "painted" if shows_teeth or painted else rng.choice(["painted", "real", "dry"], p=[0.8, 0.17, 0.03])
    )
    protocol = replace(protocol, **changes)
    if kind == "real":
        person = with_the_cts_own_mandible(person)

    def head(grid: Grid) -> Canvas:
        return real_head(person, grid) if kind == "real" else painted_head(person, grid, dry=kind == "dry")

    truth = head(protocol.grid)
    hu, seen = scan(protocol, truth.hu, lambda grid: head(grid).hu, rng)
    inside = seen > rng.choice([0, 0.5, 0.9], p=[0.7, 0.1, 0.2])
    truth.labels[~inside] = AIR
    truth.teeth[~inside] = 0
    return Generated(export(hu, inside, rng), truth, seen * inside, person)


def _protocol(person: Person, rng: np.random.Generator) -> Protocol:
    """One of the usual fields: some teeth, both arches, the jaws, the face, or a joint."""
    field = rng.choice(["teeth", "arches", "jaws", "face", "joint"], p=[0.14, 0.28, 0.2, 0.16, 0.22])
    side = np.array([rng.choice([-1, 1]), 1, 1])
    if field == "teeth":
        diameter_mm = rng.uniform(48, 62)
        voxel_mm = rng.uniform(0.22, 0.3)
        angle = rng.uniform(0, 1.8)
        centre_mm = np.array([22 * np.sin(angle), 10 - 22 * np.cos(angle), rng.normal(-2, 8)])
    elif field == "arches":
        diameter_mm = rng.uniform(72, 88)
        voxel_mm = rng.uniform(0.3, 0.4)
        centre_mm = rng.normal((0, 8, -1), (3, 3, 5))
    elif field == "joint":
        diameter_mm = rng.uniform(60, 80)
        voxel_mm = rng.uniform(0.3, 0.42)
        centre_mm = rng.normal((40, 50, 36), 3)
    else:
        is_face = field == "face"
        diameter_mm = rng.uniform(135, 170) if is_face else rng.uniform(95, 130)
        voxel_mm = rng.uniform(0.45, 0.6) if is_face else rng.uniform(0.4, 0.5)
        height = rng.uniform(-10, 60) if is_face else rng.normal(0, 10)
        centre_mm = np.array([rng.normal(0, 3), diameter_mm / 2 - rng.uniform(32, 48), height])
    height_mm = min(diameter_mm * rng.uniform(0.75, 1), max(MOST_VOXELS * voxel_mm**3 / diameter_mm**2, 42))
    is_medical = voxel_mm >= 0.4 and rng.random() < 0.2
    is_clean = rng.random() < 0.7
    return Protocol(
        person.place("upper", centre_mm * side),
        diameter_mm,
        height_mm,
        voxel_mm,
        source_mm=3000 if is_medical else rng.uniform(330, 600) * min(height_mm / 80, 1) ** 0.7,
        plane=rng.uniform(0.1, 0.6),
        reach=rng.uniform(0.92, 1.05) if rng.random() < 0.55 and not is_medical else 1.35,
        haze_hu=rng.uniform(100, 1100) * (rng.random() < 0.6),
        flaws=rng.uniform(0, 0.4) if is_medical else rng.uniform(0.2, 0.7 if is_clean else 1),
        photons=np.exp(rng.uniform(*np.log((3e4, 4e5)))),
        noise=rng.uniform(0.012, 0.04) if is_clean else rng.uniform(0.04, 0.12),
    )
