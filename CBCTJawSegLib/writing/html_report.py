"""The surgeon's report of one segmented scan, in one HTML file."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from html import escape
from os import PathLike

import SimpleITK as sitk

from ..anatomy.cephalometry.condyles import measure_result
from ..anatomy.cephalometry.field import Field
from ..anatomy.cephalometry.measurements import Measurement, Measurements
from ..anatomy.cephalometry.placement import Unplaced
from ..anatomy.cephalometry.points import with_all_points
from ..anatomy.volumes import narrowest_section, volume_figures
from ..anatomy.workup.chart import tooth_chart
from ..core.errors import InputError
from ..core.formats.notices import CANAL_NOTICE
from ..core.landmark_types import ALL_DEFINITIONS, Landmarks, Point
from ..core.numerics.labels import label_array
from ..core.result import Doubt, Quality, Region, Result, volumes_of
from ..core.structures import EXTRAS, STRUCTURES, WITH_VOLUMES
from ..core.system.threads import all_at_once, side_by_side, using_threads
from . import page
from .page import Row
from .pictures.gaps import gap_picture
from .pictures.radiographs import Radiographs
from .pictures.views import FROM_BELOW, FROM_FRONT, FROM_LEFT, NOTHING_TO_SHOW, Picture, Views
from .workup_report import chart_html

PICTURED_DOUBTS = 12
PICTURED_GAPS = 12
_VERDICTS = {
    "good": "The result as a whole passed the automatic checks. Look at the pictures all the same.",
    "doubtful": "The automatic checks doubt this result. Check it before you use it.",
}


def write_html_report(
    scan: sitk.Image,
    labels: sitk.Image,
    path: str | PathLike[str],
    *,
    result: Result | None = None,
    edited: bool = False,
    label: str = "",
) -> None:
    """Write the report. Pictures and volumes come from ``labels``.

    Args:
        result: Supplies the verdict, the doubts, the landmarks and the settings. Its labels are not used.
        edited: The user has corrected the labels. The report then says that the verdict came before that.
        label: Names the case. Without it the report holds nothing that names the patient.
    """
    if not label_array(labels).max():
        raise InputError(NOTHING_TO_SHOW)
    volumes = replace(result, labels=labels).volumes_mm3() if result else volumes_of(labels, STRUCTURES)
    measured = result and with_all_points(replace(result, labels=labels), scan)

    def drawn() -> tuple[Views, list[Picture]]:
        views = Views(scan, labels)
        return views, views.overview(result.landmarks if result else None)

    write_page(scan, drawn, volumes, path, result=measured, edited=edited, label=label)


def write_page(
    scan: sitk.Image,
    draw_overview: Callable[[], tuple[Views, Sequence[Picture]]],
    volumes_mm3: dict[str, float],
    path: str | PathLike[str],
    *,
    result: Result | None = None,
    edited: bool = False,
    label: str = "",
    notes: Sequence[str] = (),
) -> None:
    """Write the report. The radiographs and the chart are drawn while ``draw_overview`` runs."""
    regions = result.quality.regions if result else ()
    volumes = {
        structure.key: Measurement(structure.name, "cm³", volumes_mm3[structure.key] / 1000)
        for structure in STRUCTURES.values()
        if structure.key in volumes_mm3
    }
    if result:
        volumes = volume_figures(result, volumes_mm3, Field.of_result(result, scan))
    # SimpleITK copies a shared image when a view of it is taken, which invalidates the other threads' views.
    scan.MakeUnique()
    with using_threads(None):
        (views, pictures), radiographs, dental = all_at_once(
            draw_overview,
            lambda: _radiographs(scan, result) if result else [],
            lambda: _dental_parts(scan, result, volumes) if result else [],
        )
    parts = [_verdict(result.quality, edited)] if result else []
    parts += map(page.paragraph, notes)
    overview = [_regions(regions)] * bool(regions) + [_volumes(volumes)]
    parts += [f'<div class="tables">{"".join(overview)}</div>', *radiographs[:1]]
    parts += dental
    if result:
        measurements = measure_result(result)
        parts.append(page.section("Measurements", *radiographs[1:], _measurements(measurements)))
    sides = "R, L, A, P and I mark the patient's right, left, front, back and underside."
    rows = [page.figures(pictures[start : start + 2], 2) for start in range(0, len(pictures), 2)]
    parts += [page.section("Pictures", page.paragraph(sides), *rows[:1]), *rows[1:]]
    if result:
        parts += ["<h2>Places to check</h2>", _doubts(result.quality.doubts, views)]
        parts.append(page.folded("Landmarks", _landmarks(result.landmarks)))
        parts.append(page.folded("Parameters and timings", _settings(result)))
    facts = f"Voxels of {page.voxel_size(scan)}."
    simulated = bool(result and result.simulated)
    page.write_html(path, "Jaw segmentation report", parts, facts=facts, label=label, simulated=simulated)


def _radiographs(scan: sitk.Image, result: Result) -> list[str]:
    try:
        films = Radiographs(scan, result)
        return [page.figures([film], 1) for film in side_by_side(films.panorama, films.cephalogram)]
    except Unplaced:
        return []


def _dental_parts(scan: sitk.Image, result: Result, volumes: Measurements) -> list[str]:
    parts = []
    if "teeth" in result.extras:
        # There is no chart if the scan is too coarse for single teeth, or the head's position is unknown.
        with suppress(InputError):
            parts.append(chart_html(tooth_chart(result)))
    if result.extras:
        parts.append(_anatomy(scan, result, volumes))
    return parts


def _verdict(quality: Quality, edited: bool) -> str:
    text = f"<p><strong>Verdict: {escape(quality.verdict)}.</strong> {_VERDICTS[quality.verdict]}</p>"
    if quality.concerns:
        text += "<ul>" + "".join(f"<li>{escape(concern)}</li>" for concern in quality.concerns) + "</ul>"
    if quality.doubts:
        text += f"<p>Places to check, listed under the pictures: {len(quality.doubts)}.</p>"
    if edited:
        text += (
            "<p>The segmentation was edited after this verdict. Volumes and pictures show it as edited.</p>"
        )
    return f'<div class="banner {escape(quality.verdict)}">{text}</div>'


def _volumes(volumes: Measurements) -> str:
    rows = []
    for structure in STRUCTURES.values():
        if figure := volumes.get(structure.key):
            colour = "#" + "".join(f"{round(255 * part):02x}" for part in structure.colour)
            name = f'<span class="swatch" style="background:{colour}"></span>{structure.name}'
            remark = f"<br><small>{escape(figure.remark)}</small>" * bool(figure.remark)
            rows.append(f'<tr><td>{name}{remark}</td><td class="number">{figure.text}</td></tr>')
    head = '<tr><th>Structure</th><th class="number">Volume</th></tr>'
    note = "<p><small>Of the part in the scan, marrow included.</small></p>"
    return f"<div><table>{head}{''.join(rows)}</table>{note}</div>"


def _regions(regions: Sequence[Region]) -> str:
    styles = {"fine": "", "check": "marked", "absent": "faint"}
    rows = (Row((region.name, region.text), styles[region.status]) for region in regions)
    return page.table(("Region", "Automatic checks"), rows)


def _anatomy(scan: sitk.Image, result: Result, volumes: Measurements) -> str:
    """Returns the section on the teeth, the canals and the air spaces."""
    anatomy = result.anatomy
    teeth = EXTRAS["teeth"]
    parts = list(map(page.paragraph, anatomy.notes))
    if guesses := [teeth[tooth.value].name for tooth in anatomy.teeth if tooth.guess]:
        parts.append(page.paragraph(f"These numbers are guesses: {', '.join(guesses)}."))
    further = [structure for name in WITH_VOLUMES for structure in EXTRAS[name].values()]
    rows = [page.figure_row(volumes[structure.key]) for structure in further if structure.key in volumes]
    if narrowest := narrowest_section(anatomy, volumes):
        rows.append(page.figure_row(narrowest))
    near = [tooth for tooth in anatomy.teeth if tooth.canal_mm is not None]
    roots = [
        Row(
            (
                teeth[tooth.value].name + "?" * tooth.guess,
                f"{tooth.canal_mm:.1f} mm",
                "; ".join(tooth.canal_doubts),
            ),
            "marked" if tooth.canal_doubts else "",
        )
        for tooth in near
    ]
    tables = [page.table(("Structure", "Size", ""), rows, numbers=[1])] * bool(rows)
    tables += [page.table(("Root", "From the canal", ""), roots, numbers=[1])] * bool(roots)
    parts.append(f'<div class="tables halves">{"".join(tables)}</div>')
    pictures = [gap_picture(scan, result, tooth) for tooth in near if tooth.canal_at_mm][:PICTURED_GAPS]
    parts += [page.figures(pictures[start : start + 6], 6) for start in range(0, len(pictures), 6)]
    return page.section(
        "Teeth, canals and air", *parts, *[page.paragraph(CANAL_NOTICE)] * bool(anatomy.canals)
    )


def _measurements(measurements: Measurements) -> str:
    rows = list(map(page.figure_row, measurements.values()))
    half = (len(rows) + 1) // 2
    tables = "".join(
        page.table(("Measurement", "Value", ""), part, numbers=[1]) for part in (rows[:half], rows[half:])
    )
    note = (
        "Yellow points were found automatically, orange ones are doubtful, and green ones were placed by "
        "hand. Check them before you rely on a value."
    )
    return f'<div class="tables halves">{tables}</div><p><small>{note}</small></p>'


def _doubts(doubts: Sequence[Doubt], views: Views) -> str:
    if not doubts:
        return "<p>The automatic checks marked no place.</p>"

    def entry(number: int, doubt: Doubt) -> str:
        item = f"<p>{escape(doubt.reason)} <small>At LPS {_position(doubt.position_mm)} mm.</small></p>"
        if number < PICTURED_DOUBTS:
            planes = ("Axial", FROM_BELOW), ("Coronal", FROM_FRONT), ("Sagittal", FROM_LEFT)
            item += page.figures((views.close_up(name, doubt.position_mm, axes) for name, axes in planes), 3)
        return f"<li>{item}</li>"

    return f"<ol>{''.join(map(entry, range(len(doubts)), doubts))}</ol>"


def _landmarks(landmarks: Landmarks) -> str:
    rows = []
    for label, definition in ALL_DEFINITIONS.items():
        if point := landmarks.get(label):
            status = f"{point.status}: {point.note}" if point.note else point.status
            confidence = f"{point.confidence:.2f}" if point.status in ("automatic", "doubtful") else ""
            position = _position(point.position_mm) if point.position_mm is not None else ""
            rows.append((label, definition.name, status, confidence, position))
    return _table(("Label", "Landmark", "Status", "Confidence", "Position (LPS, mm)"), rows)


def _settings(result: Result) -> str:
    tables = (
        _table(("Evidence", "Score"), ((name, f"{v:.3g}") for name, v in result.quality.scores.items())),
        _table(("Stage", "Seconds"), ((name, f"{v:.1f}") for name, v in result.seconds.items())),
        _table(("Parameter", "Value"), result.parameters.to_dict().items()),
    )
    strokes = "<p>A person's strokes corrected the labels.</p>" * result.strokes
    return f'<p>Atlases: {escape(result.atlases)}</p>{strokes}<div class="tables">{"".join(tables)}</div>'


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return page.table(heads, map(Row, rows))


def _position(point: Point) -> str:
    return ", ".join(f"{value:.1f}" for value in point)
