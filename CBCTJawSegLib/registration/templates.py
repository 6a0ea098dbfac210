"""The mean head, in the form that registration needs."""

from functools import cache

import numpy as np

from ..core.intensity import from_bytes
from ..core.sampling import sample
from ..core.structures import JAWS
from ..core.system.threads import thread_map
from ..geometry import Arrays, Volume
from ..model.cache import cached
from ..model.coordinates import FACE_CENTRE_MM
from ..model.distances import model_distances_mm
from ..model.generate import generated_atlas
from ..model.head_model import head_model
from .matching import LEVELS_MM, Samples, boneness
from .template import Template, make_template

FLOORS = {"upper": -1.0, "lower": 0.0}
"""The lowest feature that counts. Air spaces help to place the skull, but not the mandible."""
SOURCES = (
    "model/render.py",
    "registration/templates.py",
    "registration/template.py",
    "registration/matching.py",
)


@cache
def templates() -> dict[str, Template]:
    """Return the template of each jaw."""
    arrays = cached("templates", _draw, SOURCES)
    modes = head_model().modes
    return {jaw: _template(arrays, jaw, modes[jaw]) for jaw in JAWS}


def _template(arrays: Arrays, name: str, modes: Volume) -> Template:
    samples = {}
    for level in LEVELS_MM:
        table = arrays[f"{name}_{level}"]
        samples[level] = Samples(table[:, :3].copy(), table[:, 3].copy(), table[:, 4].copy(), FLOORS[name])
    return Template(
        samples,
        Volume.from_arrays(arrays, f"{name}_distance"),
        modes,
    )


def _draw() -> dict[str, np.ndarray]:
    distances = model_distances_mm()
    drawn = {jaw: (layer.grey, layer.labels) for jaw, layer in generated_atlas(0).layers.items()}

    def tables(name: str) -> dict[str, np.ndarray]:
        stored, labels = drawn[name]
        coarse = stored.grid.scaled(5)
        points = coarse.points_mm()
        # The face matters most. The neck bends, so it counts only just under the skull.
        importance = np.clip(1.7 - np.linalg.norm(points - FACE_CENTRE_MM, axis=-1) / 90, 0.2, 1)
        if name == "upper":
            neck = sample(distances["spine"], points) < sample(distances["upper"], points, outside=50)
            importance = (
                np.where(neck, np.clip((points[..., 2] + 30) / 50, 0.1, 0.6) * (points[..., 1] > 50), 1)
                * importance
            )
        feature = stored.with_array(boneness(from_bytes(stored.array)))
        template = make_template(
            feature,
            labels.with_array(labels.array > 0),
            importance=Volume(importance.astype(np.float32), coarse),
            floor=FLOORS[name],
        )
        arrays = template.distance_mm.to_arrays(f"{name}_distance")
        for level, samples in template.samples.items():
            arrays[f"{name}_{level}"] = np.column_stack([samples.points_mm, samples.values, samples.weights])
        return arrays

    return {key: array for arrays in thread_map(tables, list(drawn)) for key, array in arrays.items()}
