"""Generates the default atlases: random people who differ in shape, pose, teeth, walls and artefacts."""

import os
from functools import partial
from threading import Semaphore

import numpy as np

from ..core.numerics.radial_basis import RadialBasis, shape_field
from ..core.numerics.rotations import rotation
from ..core.numerics.warp import Warp
from ..core.sampling import sample
from ..core.structures import STRUCTURES
from ..geometry import Grid, Volume, about
from .atlas import Atlas, Layer
from .cache import cache_file, cached
from .head_model import HeadModel, head_model
from .render import Person, render

_SOURCES = ("model/render.py", "model/generate.py")
_DRAWING = Semaphore(2)
"""Limits how many heads are drawn at once, because each takes half a gigabyte."""


def generated_atlas(number: int) -> Atlas:
    """Return a generated atlas. The same number always gives the same one, and 0 gives the mean head."""
    arrays = cached(f"atlas-{number}", partial(_generate, number), _SOURCES)
    return Atlas.from_arrays(arrays, frozenset(STRUCTURES))


def generate_missing(numbers: range) -> None:
    """Put into the cache those of these atlases that it lacks. It gives up if the cache keeps nothing."""
    for number in numbers:
        file = cache_file(f"atlas-{number}", _SOURCES)
        if not os.path.exists(file):
            generated_atlas(number)
            if not os.path.exists(file):
                return


def _generate(number: int) -> dict[str, np.ndarray]:
    with _DRAWING:
        return _draw(number)


def _draw(number: int) -> dict[str, np.ndarray]:
    model = head_model()
    rng = np.random.default_rng(number)
    person = random_person(number) if number else Person()
    layers = {
        jaw: Layer(
            *render(model, jaw, person),
            vary_shape(model, jaw, rng, 0.12 * (number > 0), 0.6 * (number > 0)),
        )
        for jaw in model.modes
    }
    return Atlas(layers, frozenset(STRUCTURES)).to_arrays()


def random_person(number: int) -> Person:
    """Return a random person.

    The kinds of dentition alternate, so any five in a row include a toothless one.
    """
    rng = np.random.default_rng([number, 1])
    missing: tuple[tuple[str, float, float], ...] = ()
    if number % 5 == 4:
        missing = (("upper", -180, 180), ("lower", -180, 180))
    elif number % 5 == 2:
        starts = rng.uniform(-110, 90, 4)
        missing = tuple(zip(("upper", "lower") * 2, starts, starts + rng.uniform(15, 50, 4), strict=True))
    crowns = 4 * (number % 3 == 0 and number % 5 != 4)
    metal = tuple(
        (("upper", "lower")[n % 2], rng.choice([-1, 1]) * rng.uniform(40, 100)) for n in range(crowns)
    )
    return Person(
        number,
        1.0,
        missing,
        rng.uniform(0, 4),
        metal,
        mouth_air=number % 2 == 1,
        faint_condyles=number % 3 == 1,
    )


def vary_shape(
    model: HeadModel, jaw: str, rng: np.random.Generator, modes_sd: float, local_mm: float
) -> Warp:
    """Return a random change of one jaw's shape and pose.

    Atlases get only a small one. The registration has found the patient's shape already, and the change
    stands for the registration's error.
    """
    modes = model.modes[jaw]
    corners = model.parts[jaw].bone.grid.corners_mm()
    grid = Grid.spanning(corners.min(axis=0), corners.max(axis=0), 5.0)
    basis = RadialBasis(grid, 12.0, local_mm)
    field = sample(
        shape_field(modes, rng.normal(0, 1, modes.array.shape[3] // 3) * modes_sd), grid.points_mm()
    )
    field += basis.field(rng.normal(size=basis.shape), grid)
    pose = about(np.zeros(3), rotation(*rng.normal(0, 0.4, 3) * local_mm), rng.normal(0, 0.4, 3) * local_mm)
    return Warp(pose, Volume(field, grid))
