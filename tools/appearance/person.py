"""An imagined person: whose head and teeth they have, and how those lie in the scanner.

The ranges here and in the painting modules are the generator's model of who is scanned. They are wider than
life on purpose, so that real patients fall inside them.
"""

from dataclasses import dataclass

import numpy as np

from CBCTJawSegLib.core.numerics.radial_basis import RadialBasis
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.core.sampling import Resampler, sample
from CBCTJawSegLib.geometry import Grid, Volume, about, apply
from CBCTJawSegLib.model.generate import vary_shape
from CBCTJawSegLib.model.head_model import head_model

from .anatomy import Source, to_mm
from .fields import ROOM, smoothly

MIRROR = np.diag([-1.0, 1, 1, 1])


@dataclass(frozen=True)
class Placed:
    """A source in the scanner. ``to_model`` is a backward warp: its ``to_scan`` leads to the model."""

    source: Source
    jaw: str
    to_model: Warp
    flip: np.ndarray

    def to_source(self, points_mm: np.ndarray) -> np.ndarray:
        return self.source.warps[self.jaw].to_scan(apply(self.flip, self.to_model.to_scan(points_mm)))

    def from_source(self, points_mm: np.ndarray) -> np.ndarray:
        return self.to_model.to_model(apply(self.flip, self.source.warps[self.jaw].to_model(points_mm)))

    def onto(self, grid: Grid) -> Resampler:
        return Resampler(grid, self.to_source)

    def distance_mm(self, name: str, grid: Grid, *, beyond: int = 255, exact_mm: float = 1.8) -> np.ndarray:
        """One of the source's signed distances. Beyond ``exact_mm`` from its surface, it is rough."""
        stored = self.source.maps[name]
        distance = smoothly(
            grid, lambda coarse: to_mm(self.onto(coarse).values(stored, outside=beyond).array)
        )
        if exact_mm:
            close = np.abs(distance) < exact_mm
            distance[close] = to_mm(self.onto(grid).values(stored, outside=beyond, where=close).array[close])
        return distance


@dataclass(frozen=True)
class Person:
    """``head`` and ``arches`` are by jaw. ``opening_mm`` is the gap between the incisors."""

    seed: int
    head: dict[str, Placed]
    arches: dict[str, Placed]
    opening_mm: float

    def dice(self, topic: str) -> np.random.Generator:
        """The same numbers each time, so that a person looks the same on any grid."""
        return np.random.default_rng([self.seed, *topic.encode()])

    @property
    def cortex_hu(self) -> float:
        return float(self.dice("cortex").uniform(1100, 1800))

    def place(self, jaw: str, model_mm: np.ndarray) -> np.ndarray:
        """Where points of the model lie in the scanner."""
        return self.head[jaw].to_model.to_model(model_mm)


def imagine(seed: int, head: Source, arches: dict[str, Source]) -> Person:
    rng = np.random.default_rng(seed)
    size = rng.uniform(0.78, 0.92) if rng.random() < 0.15 else rng.uniform(0.96, 1.16)
    turn = rotation(*rng.normal(0, (11, 4, 6))) * size * rng.uniform(0.94, 1.06, 3)
    matrix = np.linalg.inv(about(np.zeros(3), turn))
    points = apply(matrix, ROOM.points_mm())
    moved = points + sample(vary_shape(head_model(), "upper", rng, 0.55, 0).field, points)
    for width_mm, size_mm in ((30.0, 1.5), (12.0, 0.5)):
        bumps = RadialBasis(ROOM, width_mm, size_mm)
        moved += bumps.field(rng.normal(size=bumps.shape), ROOM)

    def backward(model_mm: np.ndarray) -> Warp:
        return Warp(matrix, Volume(apply(np.linalg.inv(matrix), model_mm) - ROOM.points_mm(), ROOM))

    flips = [MIRROR if rng.random() < 0.5 else np.eye(4) for _ in range(3)]
    bumps = RadialBasis(ROOM, 16.0, 1.0)
    # The mandible's own changes spare the joints, which must stay seated.
    below_joints = np.clip((30 - moved[..., 2:]) / 30, 0, 1)
    shift = (
        rng.normal((0, -2.5, 0), (1.2, 2.5, 0)) if rng.random() < 0.7 else rng.uniform(-1, 1, 3) * (7, 10, 0)
    )
    jaw = moved + below_joints * (
        shift
        + bumps.field(rng.normal(size=bumps.shape), ROOM)
        * np.clip(np.linalg.norm(moved - (0, 0, 0), axis=-1, keepdims=True) / 25 - 0.8, 0.2, 1)
    )
    upper = Placed(arches["upper"], "upper", backward(moved), flips[1])
    teeth = upper.source.maps["teeth"]
    crowns = upper.from_source(
        apply(teeth.grid.index_to_mm, np.argwhere(to_mm(teeth.array[::3, ::3, ::3]) < 0.15) * 3)
    )
    contact = rng.uniform(0.002, 0.035)
    for drop_mm in np.arange(8, -6, -0.4):
        closed = jaw + below_joints * np.array([0, 0, drop_mm])
        lower = Placed(arches["lower"], "lower", backward(closed.astype(np.float32)), flips[2])
        if (
            np.mean(to_mm(sample(lower.source.maps["teeth"], lower.to_source(crowns), outside=255)) < 0.15)
            > contact
        ):
            break
    degrees = 0.0 if rng.random() < 0.6 else float(min(rng.exponential(4) + 1, 16))
    hinge = about(head_model().hinge_mm, rotation(degrees), (0, -0.4 * degrees, -0.25 * degrees))
    warps = {
        "upper": upper.to_model,
        "lower": backward(apply(np.linalg.inv(hinge), closed.astype(np.float32))),
    }
    return Person(
        seed,
        {jaw: Placed(head, jaw, warp, flips[0]) for jaw, warp in warps.items()},
        {
            jaw: Placed(arches[jaw], jaw, warp, flip)
            for (jaw, warp), flip in zip(warps.items(), flips[1:], strict=True)
        },
        1.5 * degrees,
    )
