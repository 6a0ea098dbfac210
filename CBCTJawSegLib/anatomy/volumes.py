"""The volumes that we show, each with what must be said of it. The rule is that of :mod:`.reliability`."""

import numpy as np
import SimpleITK as sitk

from ..core.result import Anatomy, Result
from ..core.structures import EXTRAS, STRUCTURES, TEETH_OF, WITH_VOLUMES, Structure
from ..geometry import Volume
from ..model.coordinates import VERDICT_REGIONS_MM
from .cephalometry.field import Field
from .cephalometry.measurements import Measurement, Measurements
from .reliability import Caveats, caveats_of
from .tooth_points import ROUGH, SHARP_VOXEL_MM

SAMPLE_MM = 1.5
MARGIN_MM = 1.5
"""A structure this near the edge of the field is cut off by it."""
RIM_MM = 3.0
"""No air is labelled this near the field's sides, where it cannot be told from the padding."""
LEAST_CUT_MM3 = 40.0
PARTLY = "only the part that is in the scan"


def volume_figures(result: Result, volumes_mm3: dict[str, float], field: Field) -> Measurements:
    """Return the volumes of the jaws, the rows of teeth, the canals and the air spaces, by their keys.

    A jaw that is cut off or resected is only marked, since most fields cut the skull. The volume of an air
    space that is cut off is not given.
    """
    figures = {}
    cut = _cut_off(result.labels, field, 0)
    for structure in STRUCTURES.values():
        regions = _regions_of(structure)
        outside = {region.name for region in result.quality.regions if region.status == "absent"}
        caveats = caveats_of([name for name in regions if name not in outside], result.quality)
        partly = outside | {region.name for region in result.quality.regions if region.is_cut}
        is_partly_outside = structure.value in cut or not partly.isdisjoint(regions)
        marked = caveats.withheld + caveats.marked + (PARTLY,) * is_partly_outside
        if structure.value in TEETH_OF.values() and _has_rough_roots(result, structure.jaw):
            marked += ("the roots are only roughly outlined",)
        figures[structure.key] = Caveats(marked=marked), structure
    for name in (name for name in WITH_VOLUMES if name in result.extras):
        cut = _cut_off(result.extras[name], field, RIM_MM)
        for structure in EXTRAS[name].values():
            if name == "canals":
                caveats = Caveats(marked=("only a stretch of the canal",))
            else:
                caveats = Caveats(
                    withheld=(f"the scan cuts the {structure.name.lower()} off",) * (structure.value in cut),
                    marked=("the air is faint in this scan",) * result.anatomy.is_air_faint,
                )
            figures[structure.key] = caveats, structure
    return {
        key: Measurement.with_caveats(structure.name, "cm³", volumes_mm3[key] / 1000, caveats)
        for key, (caveats, structure) in figures.items()
        if key in volumes_mm3
    }


def narrowest_section(anatomy: Anatomy, volumes: Measurements) -> Measurement | None:
    """Return the pharynx's narrowest section. It is marked unless ``volumes`` has a whole pharynx."""
    if anatomy.narrowest_mm2 is None:
        return None
    is_whole = "pharynx" in volumes and volumes["pharynx"].value is not None
    caveats = Caveats(marked=() if is_whole else (PARTLY,))
    return Measurement.with_caveats("Narrowest section of the pharynx", "mm²", anatomy.narrowest_mm2, caveats)


def _has_rough_roots(result: Result, jaw: str) -> bool:
    """The coarsest scans have no single teeth that could say so."""
    doubts = [one.root_doubt for one in result.anatomy.teeth if EXTRAS["teeth"][one.value].jaw == jaw]
    return ROUGH in doubts or max(result.labels.GetSpacing()) > SHARP_VOXEL_MM


def _regions_of(structure: Structure) -> list[str]:
    is_row = structure.value in TEETH_OF.values()
    return [
        name
        for name, (jaw, _) in VERDICT_REGIONS_MM.items()
        if jaw == structure.jaw and (name.endswith("teeth") or not is_row)
    ]


def _cut_off(image: sitk.Image, field: Field, rim_mm: float) -> set[int]:
    """Return the values of a label map that reach the field's edge, or come ``rim_mm`` from its sides."""
    coarse = Volume.view_of(image).subsampled(SAMPLE_MM)
    points_mm = coarse.nonzero_mm()
    sideways_mm = np.unique(rim_mm * np.array([(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)]), axis=0)
    at_edge = ~np.all([field.holds(points_mm + shift_mm, MARGIN_MM) for shift_mm in sideways_mm], axis=0)
    volumes_mm3 = np.bincount(coarse.array[coarse.array != 0][at_edge]) * np.prod(coarse.grid.spacing_mm)
    return set(np.flatnonzero(volumes_mm3 > LEAST_CUT_MM3).tolist())
