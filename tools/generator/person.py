"""An imagined person: whose head and teeth they have, and how those lie in the scanner.

The ranges here and in the painting modules are the generator's model of who is scanned. They are wider than
life on purpose, so that real patients fall inside them.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from CBCTJawSegLib.core.numerics.radial_basis import RadialBasis
from CBCTJawSegLib.core.numerics.rotations import rigid_part, rotation
from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.core.sampling import Resampler, sample
from CBCTJawSegLib.geometry import Grid, Volume, about, apply
from CBCTJawSegLib.model.generate import vary_shape
from CBCTJawSegLib.model.head_model import head_model

from .dentitions import GAP_MM
from .fields import ROOM, smoothly
from .source import Source, to_mm

if TYPE_CHECKING:
    from .rows import Tooth

MIRROR = np.diag([-1.0, 1, 1, 1])
MOST_TILT_DEG = 35.0


@dataclass(frozen=True)
class Placed:
    """A source in the scanner.

    Attributes:
        backward: A warp with the roles exchanged: its "model" is the scanner, and its "scan" the head model.
            Use :meth:`in_model` and :meth:`in_scanner` instead of its own methods.
        flip: Mirrors the model's points, or leaves them.
    """

    source: Source
    jaw: str
    backward: Warp
    flip: np.ndarray

    @property
    def pose(self) -> np.ndarray:
        """The affine matrix from the model to the scanner."""
        return np.linalg.inv(self.backward.matrix)

    def in_model(self, scanner_mm: ArrayLike) -> np.ndarray:
        return self.backward.to_scan(scanner_mm)

    def in_scanner(self, model_mm: ArrayLike) -> np.ndarray:
        return self.backward.to_model(model_mm)

    def to_source(self, points_mm: np.ndarray) -> np.ndarray:
        return self.source.warps[self.jaw].to_scan(apply(self.flip, self.in_model(points_mm)))

    def from_source(self, points_mm: np.ndarray) -> np.ndarray:
        return self.in_scanner(apply(self.flip, self.source.warps[self.jaw].to_model(points_mm)))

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
class Donors:
    """The sources that one person is put together from.

    Attributes:
        head: Gives the skull, the neck, the soft tissue and the air.
        mandible: Gives the mandible behind the chin. It may be the same head.
        arches: By jaw, the places of the teeth and the bone around them.
        teeth: By jaw, all the sources whose teeth the person may borrow.
    """

    head: Source
    mandible: Source
    arches: dict[str, Source]
    teeth: dict[str, list[Source]]


@dataclass(frozen=True, eq=False)
class Person:
    """``head`` and ``arches`` are by jaw. ``opening_mm`` is the gap between the incisors.

    ``given_teeth`` take the place of those that would be imagined.
    """

    seed: int
    donors: Donors
    head: dict[str, Placed]
    mandible: Placed
    arches: dict[str, Placed]
    opening_mm: float
    is_child: bool
    given_teeth: tuple["Tooth", ...] = ()

    def rng(self, topic: str) -> np.random.Generator:
        """The same numbers each time, so that a person looks the same on any grid."""
        return np.random.default_rng([self.seed, *topic.encode()])

    @property
    def cortex_hu(self) -> float:
        return float(self.rng("cortex").uniform(1100, 1800))

    @property
    def has_plain_teeth(self) -> bool:
        """As in old age, the teeth show no pulp, no ligament and no lamina dura, and are denser than bone."""
        return bool(self.rng("plain teeth").random() < 0.2)

    @property
    def axes(self) -> np.ndarray:
        """Columns: the head's left, back and top in the scanner."""
        return rigid_part(self.head["upper"].pose)[:3, :3]

    def place(self, jaw: str, model_mm: ArrayLike) -> np.ndarray:
        """Where points of the model lie in the scanner."""
        return self.head[jaw].in_scanner(model_mm)

    def in_model(self, jaw: str, points_mm: ArrayLike) -> np.ndarray:
        """The inverse of :meth:`place`."""
        return self.head[jaw].in_model(points_mm)


def imagine(seed: int, donors: Donors, *, upright: bool = False) -> Person:
    """An ``upright`` person is not tilted, for a caller that turns the painted head itself."""
    rng = np.random.default_rng(seed)
    is_child = rng.random() < 0.12
    size = rng.uniform(0.8, 0.94) if is_child else rng.uniform(0.94, 1.16)
    tilt_deg = rng.normal(0, (11, 4, 6)) if rng.random() < 0.7 else rng.uniform(-1, 1, 3) * MOST_TILT_DEG
    turn = rotation(*tilt_deg * (not upright)) * size * rng.uniform(0.94, 1.06, 3)
    matrix = np.linalg.inv(about(np.zeros(3), turn))

    def backward(model_mm: np.ndarray) -> Warp:
        """From the model point that each point of the room shows."""
        field = apply(np.linalg.inv(matrix), model_mm.astype(np.float32)) - ROOM.points_mm()
        return Warp(matrix, Volume(field, ROOM))

    skull_mm = _reshaped(apply(matrix, ROOM.points_mm()), rng)
    flips = {part: MIRROR if rng.random() < 0.5 else np.eye(4) for part in ("head", "upper", "lower")}
    upper = Placed(donors.arches["upper"], "upper", backward(skull_mm), flips["upper"])

    # The mandible's own changes spare the joints, which must stay seated.
    below_joints = np.clip((30 - skull_mm[..., 2:]) / 30, 0, 1)
    mandible_mm = skull_mm + below_joints * _mandibles_own_change(skull_mm, rng)
    contact = rng.uniform(0.002, 0.035)
    crowns_mm = _points_in_teeth(upper)
    for drop_mm in np.arange(8, -6, -0.4):
        closed_mm = mandible_mm + below_joints * np.array([0, 0, drop_mm], np.float32)
        lower = Placed(donors.arches["lower"], "lower", backward(closed_mm), flips["lower"])
        stored = sample(lower.source.maps["teeth"], lower.to_source(crowns_mm), outside=255)
        if np.mean(to_mm(stored) < GAP_MM) > contact:
            break
    degrees = 0.0 if rng.random() < 0.6 else float(min(rng.exponential(4) + 1, 16))
    hinge = about(head_model().hinge_mm, rotation(degrees), (0, -0.4 * degrees, -0.25 * degrees))
    warps = {"upper": upper.backward, "lower": backward(apply(np.linalg.inv(hinge), closed_mm))}
    return Person(
        seed=seed,
        donors=donors,
        head={jaw: Placed(donors.head, jaw, warp, flips["head"]) for jaw, warp in warps.items()},
        mandible=Placed(donors.mandible, "lower", warps["lower"], flips["head"]),
        arches={jaw: Placed(donors.arches[jaw], jaw, warp, flips[jaw]) for jaw, warp in warps.items()},
        opening_mm=1.5 * degrees,
        is_child=is_child,
    )


def with_the_cts_own_mandible(person: Person) -> Person:
    """The person as their head CT shows them, for when that is not repainted and moves as one piece."""
    skull = person.head["upper"]
    model_mm = apply(skull.flip, skull.source.warps["lower"].to_model(skull.to_source(ROOM.points_mm())))
    backward = Warp(skull.backward.matrix, Volume(apply(skull.pose, model_mm) - ROOM.points_mm(), ROOM))
    return replace(person, head={"upper": skull, "lower": replace(skull, jaw="lower", backward=backward)})


def _reshaped(model_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Moved by the population's modes of shape, and by smooth random changes."""
    moved = model_mm + sample(vary_shape(head_model(), "upper", rng, 0.55, 0).field, model_mm)
    for width_mm, size_mm in ((30.0, 1.5), (12.0, 0.5)):
        bumps = RadialBasis(ROOM, width_mm, size_mm)
        moved += bumps.field(rng.normal(size=bumps.shape), ROOM)
    return moved


def _mandibles_own_change(model_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A shift, large in a jaw deformity; and a change of shape, which is least at the teeth."""
    usual = rng.random() < 0.7
    shift = rng.normal((0, -2.5, 0), (1.2, 2.5, 0)) if usual else rng.uniform(-1, 1, 3) * (7, 10, 0)
    bumps = RadialBasis(ROOM, 16.0, 1.0)
    share = np.clip(np.linalg.norm(model_mm, axis=-1, keepdims=True) / 25 - 0.8, 0.2, 1)
    return (shift + share * bumps.field(rng.normal(size=bumps.shape), ROOM)).astype(np.float32)


def _points_in_teeth(arch: Placed) -> np.ndarray:
    teeth = arch.source.maps["teeth"]
    voxels = 3 * np.argwhere(to_mm(teeth.array[::3, ::3, ::3]) < GAP_MM)
    return arch.from_source(apply(teeth.grid.index_to_mm, voxels))
