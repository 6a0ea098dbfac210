"""Maps of the distance from each point of the model to the parts of the mean head."""

from functools import cache

import numpy as np

from ..core.filters import distance_mm, downsample
from ..core.structures import LOWER_TEETH, MANDIBLE, MAXILLA, OTHER_DENSE, UPPER_TEETH
from ..geometry import Volume
from .cache import cached
from .generate import generated_atlas

STEP_MM = 0.2
"""Distances are stored in 8 bits, in steps of this size."""
FURTHEST_MM = 50.0
"""Larger distances are stored as this one."""
HOLLOW_MM = 14.0
"""The radius of the closing that fills the skull's sinuses, nose and orbits."""
REGIONS = {
    "upper": (MAXILLA, UPPER_TEETH), "lower": (MANDIBLE, LOWER_TEETH), "spine": (OTHER_DENSE,),
    "upper_teeth": (UPPER_TEETH,), "lower_teeth": (LOWER_TEETH,),
}  # fmt: skip


@cache
def model_distances_mm() -> dict[str, Volume]:
    """Return the distance map of each of REGIONS, and of "hollows": the skull with its cavities filled."""
    arrays = cached("distances", _measure, ("model/render.py", "model/distances.py"))
    stored = {name: Volume.from_arrays(arrays, name) for name in (*REGIONS, "hollows")}
    return {name: volume.with_array(volume.array * np.float32(STEP_MM)) for name, volume in stored.items()}


def _measure() -> dict[str, np.ndarray]:
    layers = generated_atlas(0).layers
    arrays: dict[str, np.ndarray] = {}
    for name, values in REGIONS.items():
        labels = layers["lower" if name.startswith("lower") else "upper"].labels
        share = downsample(labels.with_array(np.isin(labels.array, values)), 1.6)
        away_mm = distance_mm(share.with_array(share.array > 0.25)) + 1.2 * np.clip(
            0.5 - share.array, 0, 0.25
        )
        arrays |= share.with_array(_in_steps(away_mm)).to_arrays(name)
    to_skull = Volume.from_arrays(arrays, "upper")
    hollows = distance_mm(to_skull.with_array(to_skull.array > HOLLOW_MM / STEP_MM)) > HOLLOW_MM
    return arrays | to_skull.with_array(_in_steps(distance_mm(to_skull.with_array(hollows)))).to_arrays(
        "hollows"
    )


def _in_steps(away_mm: np.ndarray) -> np.ndarray:
    return np.round(np.minimum(away_mm, FURTHEST_MM) / STEP_MM).astype(np.uint8)
