"""The mean head, in the form that registration needs."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ..filters import distance_mm, shrink
from ..geometry import Arrays, Volume
from ..intensity import from_bytes
from ..registration.jaws import SIDES
from ..registration.matching import LEVELS_MM, Samples, boneness
from ..registration.template import Template, make_template
from ..sampling import Resampler, sample
from ..structures import LOWER_TEETH, MANDIBLE, MAXILLA, OTHER_DENSE, UPPER_TEETH
from .cache import cached
from .head_model import head_model
from .render import Person, render

FLOORS = {"upper": -1.0, "lower": 0.0, "head": -1.0}
"""Air spaces help to place the skull. Around the mandible, air says nothing."""
SOURCES = ("model/render.py", "model/templates.py", "registration/template.py", "registration/matching.py")
HOLLOW_MM = 14.0
REGIONS = {
    "upper": (MAXILLA, UPPER_TEETH), "lower": (MANDIBLE, LOWER_TEETH), "spine": (OTHER_DENSE,),
    "upper_teeth": (UPPER_TEETH,), "lower_teeth": (LOWER_TEETH,),
}  # fmt: skip


@dataclass(frozen=True)
class Templates:
    """``head`` is both jaws in closed bite. ``distances_mm`` are to each of REGIONS, and to "hollows": the
    skull with its sinuses, nose and orbits filled."""

    head: Template
    jaws: dict[str, Template]
    distances_mm: dict[str, Volume]


@cache
def templates() -> Templates:
    arrays, modes = cached("templates", _draw, SOURCES), head_model().modes
    jaws = {side: _template(arrays, side, modes[side]) for side in SIDES}
    distances = {name: Volume.from_arrays(arrays, f"to_{name}") for name in (*REGIONS, "hollows")}
    in_mm = {name: volume.holding(volume.array * np.float32(0.2)) for name, volume in distances.items()}
    return Templates(_template(arrays, "head", None), jaws, in_mm)


def _template(arrays: Arrays, name: str, modes: Volume | None) -> Template:
    samples = {}
    for level in LEVELS_MM:
        table = arrays[f"{name}_{level}"]
        samples[level] = Samples(table[:, :3].copy(), table[:, 3].copy(), table[:, 4].copy(), FLOORS[name])
    return Template(
        samples,
        Volume.from_arrays(arrays, f"{name}_distance"),
        Volume.from_arrays(arrays, f"{name}_image"),
        modes,
    )


def _draw() -> dict[str, np.ndarray]:
    model = head_model()
    arrays: dict[str, np.ndarray] = {}
    drawn = {side: render(model, side, Person()) for side in SIDES}
    (skull, skull_labels), (jaw, jaw_labels) = drawn["upper"], drawn["lower"]
    onto = Resampler(skull.grid)
    both = np.maximum(skull_labels.array, onto.labels(jaw_labels).array)
    grey = onto.values(jaw, outside=0).array
    drawn["head"] = (
        skull.holding(np.where(from_bytes(grey) > 0.02, np.maximum(grey, skull.array), skull.array)),
        skull.holding(both),
    )
    for name, values in REGIONS.items():
        labels = drawn["lower" if name.startswith("lower") else "upper"][1]
        share = shrink(labels.holding(np.isin(labels.array, values)), 1.6)
        away_mm = distance_mm(share.holding(share.array > 0.25)) + 1.2 * np.clip(0.5 - share.array, 0, 0.25)
        arrays |= share.holding(np.round(np.minimum(away_mm, 50) / 0.2).astype(np.uint8)).to_arrays(
            f"to_{name}"
        )
    to_skull = Volume.from_arrays(arrays, "to_upper")
    hollows = distance_mm(to_skull.holding(to_skull.array > HOLLOW_MM / 0.2)) > HOLLOW_MM
    arrays |= to_skull.holding(
        np.round(np.minimum(distance_mm(to_skull.holding(hollows)), 50) / 0.2).astype(np.uint8)
    ).to_arrays("to_hollows")
    for name, (stored, labels) in drawn.items():
        coarse = stored.grid.scaled(5)
        points = coarse.points_mm()
        # The face matters most. The neck bends, so it counts only just under the skull.
        importance = np.clip(1.7 - np.linalg.norm(points - (0, 15, 15), axis=-1) / 90, 0.2, 1)
        if name == "head":
            importance = np.exp(-np.square(np.linalg.norm(points - (0, 10, 0), axis=-1) / 62)) + 0.02
        if name != "lower":
            neck = sample(Volume.from_arrays(arrays, "to_spine"), points) < np.minimum(
                *(
                    sample(Volume.from_arrays(arrays, f"to_{side}"), points, outside=250)
                    for side in (name.replace("head", "lower"), "upper")
                )
            )
            importance = (
                np.where(neck, np.clip((points[..., 2] + 30) / 50, 0.1, 0.6) * (points[..., 1] > 50), 1)
                * importance
            )
        feature = stored.holding(boneness(from_bytes(stored.array)))
        template = make_template(
            feature,
            labels.holding(labels.array > 0),
            importance=Volume(importance.astype(np.float32), coarse),
            floor=FLOORS[name],
        )
        arrays |= template.distance_mm.to_arrays(f"{name}_distance") | template.image.to_arrays(
            f"{name}_image"
        )
        for level, samples in template.samples.items():
            arrays[f"{name}_{level}"] = np.column_stack([samples.points_mm, samples.values, samples.weights])
    return arrays
