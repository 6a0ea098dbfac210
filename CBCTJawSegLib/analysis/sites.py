"""The tooth chart and the implant sites of one result, and their files."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from ..anatomy.cephalometry.measurements import Measurements
from ..anatomy.workup.implants import Cylinder, Surroundings
from ..anatomy.workup.ridge import NAMES
from ..anatomy.workup.sites import work_up
from ..anatomy.workup.types import Place, Workup
from ..case.folder import ResultLike, open_case
from ..core.errors import InputError
from ..core.formats import names
from ..core.progress import ProgressCallback
from ..core.result import Result
from ..reading.scan import as_image
from ..writing.cephalometry import describe_measurements
from ..writing.tables import write_rows
from ..writing.workup_report import write_workup_report
from . import files
from .findings import Findings
from .output import Output, write_record

_CYLINDER_COLUMNS = ("to_canal_mm", "to_roots_mm", "to_surface_mm")


@dataclass(frozen=True)
class Sites(Workup):
    """What :func:`find_sites` finds, with the ``result`` as edited and its ``scan``, if that was given."""

    result: Result
    scan: sitk.Image | None

    @classmethod
    def of(cls, result: Result, scan: sitk.Image | None) -> "Sites":
        return cls(**vars(work_up(result)), result=result, scan=scan)

    def cylinder_at(self, tooth: int, diameter_mm: float, length_mm: float) -> Cylinder:
        """Return a cylinder on the axis of a site's ridge, with its top level with the crest."""
        if tooth not in self.sites:
            raise InputError(f"There is no site at tooth {tooth}.")
        return Cylinder.at(self.sites[tooth], diameter_mm, length_mm)

    def distances_of(self, tooth: int, cylinder: Cylinder) -> Measurements:
        """Return the distances of a cylinder at a site from the canal, the roots and the bone's surface."""
        return Surroundings(self.result, self.sites[tooth]).distances(cylinder)


def find_sites(result: ResultLike, scan: sitk.Image | str | PathLike[str] | None = None) -> Sites:
    """Chart the teeth of a result or its folder, as edited, and measure each gap. A report needs a scan."""
    case = open_case(result)
    return Sites.of(case.result, None if scan is None else case.checked_scan(as_image(scan)))


def save_sites(
    found: Sites,
    folder: str | PathLike[str],
    *,
    cylinder_mm: tuple[float, float] | None = None,
    label: str = "",
    overwrite: bool = False,
) -> Output:
    """Write the tables and, given the scan, the report.

    Args:
        cylinder_mm: A diameter and a length. Each site then also gets the distances of such a cylinder.
        label: Names the case in the report.
    """
    output = Output(folder, files.OF_SITES, overwrite)
    cylinders = {tooth: _of_cylinder(found, tooth, *cylinder_mm) for tooth in found.sites if cylinder_mm}
    record = {
        "coordinate_system": "LPS",
        "verdict": found.result.quality.verdict,
        "chart": {n: {"status": place.status, "doubt": place.remark} for n, place in found.chart.items()},
        "cylinder_mm": cylinder_mm,
        "sites": {
            tooth: {
                "limit": site.middle.limit,
                "crest_mm": site.middle.crest_mm.round(2).tolist() if site.middle.has_ridge else None,
                "axis": site.middle.axis.round(4).tolist(),
                "figures": describe_measurements(site.figures | cylinders.get(tooth, {})),
            }
            for tooth, site in found.sites.items()
        },
        "buried": {number: describe_measurements(tooth.figures) for number, tooth in found.buried.items()},
    }
    with output.writing() as path_for:
        write_tables(found, cylinders, path_for)
        write_record("sites", record, path_for(files.SITES), simulated=found.result.simulated)
        if found.scan is not None:
            write_report(found, cylinders, path_for(names.HTML_REPORT), label)
    return output


def _of_cylinder(found: Sites, tooth: int, diameter_mm: float, length_mm: float) -> Measurements:
    figures = found.distances_of(tooth, found.cylinder_at(tooth, diameter_mm, length_mm))
    name = f"Cylinder of {diameter_mm:g} x {length_mm:g} mm"
    return {key: replace(one, name=f"{name} {one.name.lower()}") for key, one in figures.items()}


def write_tables(found: Sites, cylinders: dict[int, Measurements], path_for: Callable[[str], Path]) -> None:
    """``cylinders`` are the distances of a cylinder at each site, if one was asked for."""
    chart = [(number, place.status, place.remark) for number, place in found.chart.items()]
    write_rows([("tooth", "status", "note"), *chart], path_for(files.CHART))
    columns = [*NAMES, "gap_mm", *(_CYLINDER_COLUMNS if cylinders else ())]
    rows = [
        (tooth, site.middle.limit, *_cells(site.place, site.figures | cylinders.get(tooth, {}), columns))
        for tooth, site in found.sites.items()
    ]
    write_rows([("tooth", "limit", *columns, "doubtful", "note"), *rows], path_for(files.SITES_TABLE))


def write_report(found: Sites, cylinders: dict[int, Measurements], path: Path, label: str) -> None:
    write_workup_report(found, cylinders, found.scan, found.result, path, label)


def _cells(place: Place, figures: Measurements, columns: list[str]) -> list[object]:
    """Return the values, the columns that are marked, and the reasons for marks and for empty cells."""
    values = [figures[key].value if key in figures else None for key in columns]
    remarks = [place.remark, *(figure.note for figure in figures.values())]
    notes = dict.fromkeys(note for remark in remarks for note in remark.split("; ") if note)
    doubtful = ["tooth"] * place.is_guess + [
        key for key in columns if key in figures and figures[key].doubtful
    ]
    return [
        *(None if value is None else round(value, 1) + 0.0 for value in values),
        " ".join(doubtful),
        "; ".join(notes),
    ]


def run_workup(result: Result, progress: ProgressCallback) -> Findings:
    progress("Measuring the gaps", 0.0)
    return Findings(workup=work_up(result))


def run_sites(result: Result, scan: sitk.Image, progress: ProgressCallback, **options: Any) -> Findings:
    """Run :func:`save_sites` for Slicer."""
    progress("Writing the sites and their report", 0.0)
    output = save_sites(find_sites(result, scan), **options)
    return Findings(files=output.files, backups=output.backups)
