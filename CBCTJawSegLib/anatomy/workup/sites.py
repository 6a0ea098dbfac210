"""The work-up of a result: its chart, a site for each missing tooth, and its unerupted and wisdom teeth."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from ...core.numerics.labels import mask_of
from ...core.result import Result
from ...core.structures import FDI
from ...core.system.threads import thread_map
from ...geometry import Volume
from ..cephalometry.field import Field
from ..cephalometry.measurements import Measurement
from ..reliability import Caveats, caveats_of
from .buried import buried_teeth
from .chart import BONE_OF, tooth_chart
from .ridge import HALF_WIDTH_MM, REACH_MM, Jaw, measure_section
from .types import Chart, Place, RidgeSection, Site, Workup

SECTION_STEP_MM = 2.0
STEADY_MM = 1.0
_VARIATIONS = ((0.42, -0.3, 0.3), (0.58, 0.3, -0.3))
"""Other levels for the bone's outline, each with a shift along the arch and one of the widths' depth."""
CLOSED_MM = 3.0
"""With less room than this, the neighbours have closed the gap."""


def work_up(result: Result) -> Workup:
    chart = tooth_chart(result)
    missing = [place for place in chart.values() if place.status == "missing" and place.kind < 8]
    sites = thread_map(lambda place: measure_site(result, chart, place), missing)
    return Workup(chart, {site.place.number: site for site in sites}, buried_teeth(result, chart))


def region_of(place: Place) -> str:
    """Return the region of the verdict that holds a tooth's place."""
    if place.jaw == "upper":
        return f"{place.side} maxilla"
    return "Chin" if place.kind <= 3 else f"{place.side} body"


def measure_site(result: Result, chart: Chart, place: Place) -> Site:
    jaw = _jaw_around(result, chart, place)
    # Whether the ridge is in the field is decided for each line, which is more exact than for its region.
    in_scan = [
        one.name for one in result.quality.regions if one.name == region_of(place) and one.status != "absent"
    ]
    of_region = caveats_of(in_scan, result.quality)
    caveats = of_region + Caveats(marked=(place.doubt,) * bool(place.doubt))
    if place.room_mm < CLOSED_MM:
        caveats += Caveats(marked=("the gap has closed",))
    reach = int(min(place.room_mm, 10) / 2 // SECTION_STEP_MM)
    offsets_mm = SECTION_STEP_MM * np.arange(-reach, reach + 1)
    sections = tuple(_steady_section(jaw, place, offset_mm, caveats) for offset_mm in offsets_mm.tolist())
    middle = sections[reach]
    of_gap = of_region + Caveats(
        withheld=("no tooth bounds the gap at one end",) * (place.gap_mm is None),
        marked=tuple(one.doubt for one in _gap_around(chart, place) if one.doubt),
    )
    length = Measurement.with_caveats("Length of the gap", "mm", place.gap_mm or 0.0, of_gap)
    caveats += Caveats(withheld=("no ridge was found here",) * (not middle.has_ridge))
    return Site(place, middle, sections, middle.figures | {"gap_mm": length}, caveats)


def _gap_around(chart: Chart, place: Place) -> list[Place]:
    """Return the run of missing teeth that a place belongs to."""
    row = (chart[number] for number in FDI[place.jaw])
    runs = (list(run) for _, run in groupby(row, lambda one: one.status == "missing"))
    return next(run for run in runs if place.number in [one.number for one in run])


def _steady_section(jaw: Jaw, place: Place, offset_mm: float, caveats: Caveats) -> RidgeSection:
    """Measure a section, and mark each figure that a slightly different section or outline would change."""
    section = measure_section(jaw, place, offset_mm, caveats)
    others = [
        measure_section(
            replace(jaw, level=level, deeper_mm=deeper_mm), place, offset_mm + shift_mm, caveats
        ).figures
        for level, shift_mm, deeper_mm in _VARIATIONS
    ]
    figures = dict(section.figures)
    for key, figure in section.figures.items():
        values = [figure.value, *(other[key].value for other in others if key in other)]
        if figure.value is not None and (None in values or np.ptp(np.array(values)) > STEADY_MM):
            note = "; ".join(
                filter(None, [figure.note, "it changes by over 1 mm if the section is moved slightly"])
            )
            figures[key] = replace(figure, doubtful=(figure.name,), note=note)
    return replace(section, figures=figures)


def _jaw_around(result: Result, chart: Chart, place: Place) -> Jaw:
    """Crop the bone and the teeth around a site. The remnant of a root counts as bone."""
    labels = Volume.view_of(result.labels)
    ends_mm = [place.crown_mm, place.crown_mm + 2 * REACH_MM * place.axes[2]]
    box = labels.grid.box_around(ends_mm, 2 * HALF_WIDTH_MM)
    part = labels.crop(box)
    is_jaw = mask_of(part.array, BONE_OF[place.jaw])
    numbers = Volume.view_of(result.extras["teeth"]).array[box]
    is_tooth = (numbers > 0) & ~np.isin(numbers, [n for n in chart if chart[n].status == "missing"])
    canal = next((one for one in result.anatomy.canals if one.side == place.side), None)
    bone, teeth = (part.with_array(mask.view(np.uint8)) for mask in (is_jaw & ~is_tooth, is_jaw & is_tooth))
    return Jaw(bone, teeth, Field.of_result(result), canal)
