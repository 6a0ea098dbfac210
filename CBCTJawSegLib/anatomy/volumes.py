"""The volumes that we show, each with what must be said of it. The rule is that of :mod:`.grounds`."""

import numpy as np
import SimpleITK as sitk

from ..core.result import Result
from ..core.structures import EXTRAS, MANDIBLE, MAXILLA, STRUCTURES, Structure
from ..geometry import Volume, apply
from ..model.coordinates import VERDICT_REGIONS_MM
from .cephalometry.field import Field
from .cephalometry.measurements import Measurement, Measurements
from .grounds import Standing, standing_on

SAMPLE_MM = 1.5
MARGIN_MM = 1.5
"""A structure this near the edge of the field is cut off by it."""
RIM_MM = 3.0
"""No air is labelled this near the field's sides, where it cannot be told from the padding."""
LEAST_CUT_MM3 = 40.0
PARTLY = "only the part that is in the scan"


def volume_figures(result: Result, volumes_mm3: dict[str, float], field: Field) -> Measurements:
    """Return the volumes of the jaws, the rows of teeth, the canals and the air spaces, by their keys.

    A jaw that the field cuts is marked, since most fields cut the skull. An air space is then not given.
    """
    figures = {}
    cut = _cut_off(result.labels, field, 0)
    for structure in STRUCTURES.values():
        standing = standing_on(_regions_of(structure), result.quality)
        missing = tuple(reason for reason in standing.withheld if "outside" not in reason)
        marked = (
            missing + standing.marked + (PARTLY,) * (structure.value in cut or missing != standing.withheld)
        )
        figures[structure.key] = Standing((), marked), structure
    if "canals" in result.extras:
        for structure in EXTRAS["canals"].values():
            figures[structure.key] = Standing((), ("only a stretch of the canal",)), structure
    if "air" in result.extras:
        cut = _cut_off(result.extras["air"], field, RIM_MM)
        for structure in EXTRAS["air"].values():
            reason = f"the scan cuts the {structure.name.lower()} off"
            figures[structure.key] = Standing((reason,) * (structure.value in cut)), structure
    return {
        key: Measurement.with_standing(structure.name, "cm³", volumes_mm3[key] / 1000, standing)
        for key, (standing, structure) in figures.items()
        if key in volumes_mm3
    }


def _regions_of(structure: Structure) -> list[str]:
    is_bone = structure.value in (MAXILLA, MANDIBLE)
    return [
        name
        for name, (jaw, _) in VERDICT_REGIONS_MM.items()
        if jaw == structure.jaw and (is_bone or name.endswith("teeth"))
    ]


def _cut_off(image: sitk.Image, field: Field, rim_mm: float) -> set[int]:
    """Return the values of a label map that reach the field's edge, or come ``rim_mm`` from its sides."""
    labels = Volume.view_of(image)
    strides = np.maximum(np.round(SAMPLE_MM / labels.grid.spacing_mm), 1).astype(int)
    coarse = labels.array[:: strides[0], :: strides[1], :: strides[2]]
    points_mm = apply(labels.grid.index_to_mm, np.argwhere(coarse) * strides)
    sideways_mm = np.unique(rim_mm * np.array([(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)]), axis=0)
    at_edge = ~np.all([field.holds(points_mm + shift_mm, MARGIN_MM) for shift_mm in sideways_mm], axis=0)
    volumes_mm3 = np.bincount(coarse[coarse != 0][at_edge]) * np.prod(strides * labels.grid.spacing_mm)
    return set(np.flatnonzero(volumes_mm3 > LEAST_CUT_MM3).tolist())
