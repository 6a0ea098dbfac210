"""The tooth chart, and the report of the implant sites and the buried teeth."""

from dataclasses import replace
from html import escape
from os import PathLike

import SimpleITK as sitk

from ..anatomy.cephalometry.measurements import Measurements
from ..anatomy.workup.types import WIDTH_DEPTHS_MM, BuriedTooth, Chart, RidgeSection, Site, Workup
from ..core.formats.notices import CANAL_NOTICE
from ..core.result import Result
from ..core.structures import FDI, JAWS
from . import page
from .pictures.radiographs import Radiographs
from .pictures.sections import PIXEL_MM, SectionPainter

_SIGNS = {
    "present": "●",
    "missing": "\N{MULTIPLICATION SIGN}",
    "unerupted": "U",
    "implant": "I",
    "outside the scan": "·",
}
_LIMITS = {
    "canal": "the canal's roof",
    "sinus": "the sinus's floor",
    "nose": "the nose's floor",
    "lower border": "the lower border",
}
_HOW_TO_READ = (
    "The sections are at true size when printed on A4 at 100%; check that with the ruler below. The yellow "
    "line is the height, the green ones are the widths at 1, 3 and 5 mm, and a pink one is an undercut. "
    "Under each section are its own height (H) and widths (W), where * marks a doubtful one. This report "
    "gives no advice on treatment."
)


def chart_html(chart: Chart) -> str:
    """Return the chart as a dentist writes it, with the patient's right on the left."""
    rows = []
    for jaw in JAWS:
        places = [chart[number] for number in FDI[jaw]]
        numbers = "".join(f"<th>{place.number}</th>" for place in places)
        signs = "".join(
            f'<td class="{place.status.split()[0]}">{_SIGNS[place.status]}{"?" * bool(place.remark)}</td>'
            for place in places
        )
        rows += [numbers, signs] if jaw == "upper" else [signs, numbers]
    legend = ", ".join(f"{sign} {status}" for status, sign in _SIGNS.items())
    doubts = [f"{place.number}: {place.doubt}." for place in chart.values() if place.doubt]
    if guesses := [str(place.number) for place in chart.values() if place.is_guess]:
        doubts.append(f"These numbers are guesses: {', '.join(guesses)}.")
    table = f'<table class="chart">{"".join(f"<tr>{row}</tr>" for row in rows)}</table>'
    return page.section(
        "Tooth chart",
        f'<div class="scroll">{table}</div>',
        f"<p><small>{escape(' '.join([f'{legend}.', *doubts]))}</small></p>",
    )


def write_workup_report(
    workup: Workup,
    cylinders: dict[int, Measurements],
    scan: sitk.Image,
    result: Result,
    path: str | PathLike[str],
    label: str,
) -> None:
    """``cylinders`` are the distances of a cylinder at each site, by the tooth's number."""
    painter = SectionPainter(scan, result)
    parts = [
        f'<div class="banner doubtful">{page.paragraph(" ".join(result.quality.warning()))}</div>'
    ] * bool(result.quality.warning())
    parts += [chart_html(workup.chart), page.figures([Radiographs(scan, result).panorama()], 1)]
    if not workup.sites:
        parts.append(page.paragraph("No tooth is missing in this scan, apart from any wisdom teeth."))
    if workup.sites or workup.buried:
        parts += [page.paragraph(_HOW_TO_READ), '<div class="ruler">50 mm</div>']
    parts += [_site(site, cylinders.get(number, {}), painter) for number, site in workup.sites.items()]
    parts += [_buried(tooth, painter) for tooth in workup.buried.values()]
    parts += [page.paragraph(CANAL_NOTICE)] * bool(result.anatomy.canals)
    facts = f"Voxels of {page.voxel_size(scan)}."
    page.write_html(
        path, "Tooth chart and implant sites", parts, facts=facts, label=label, simulated=result.simulated
    )


def _site(site: Site, cylinder: Measurements, painter: SectionPainter) -> str:
    pictures = [painter.of_site(site, section) for section in site.sections]
    pictures = [
        replace(one, caption=f"{one.caption}\n{_in_brief(section)}")
        for one, section in zip(pictures, site.sections, strict=True)
    ]
    height = replace(site.figures["height_mm"], name=f"Height to {_LIMITS[site.middle.limit]}")
    table = _figures(site.figures | {"height_mm": height} | cylinder)
    return page.section(
        f"Site {site.place.number}" + " (the number is a guess)" * site.place.is_guess,
        page.true_size_figures(pictures, PIXEL_MM),
        table,
    )


def _buried(tooth: BuriedTooth, painter: SectionPainter) -> str:
    title = (
        f"Tooth {tooth.place.number}: {'unerupted' if tooth.place.status == 'unerupted' else 'wisdom tooth'}"
    )
    return page.section(
        title, page.true_size_figures(painter.of_tooth(tooth), PIXEL_MM), _figures(tooth.figures)
    )


def _figures(figures: Measurements) -> str:
    return page.table(("Measurement", "Value", ""), map(page.figure_row, figures.values()), numbers=[1])


def _in_brief(section: RidgeSection) -> str:
    widths = " / ".join(section.figures[f"width_{depth}_mm"].brief for depth in WIDTH_DEPTHS_MM)
    return f"H {section.figures['height_mm'].brief} ({section.limit})\nW {widths}"
