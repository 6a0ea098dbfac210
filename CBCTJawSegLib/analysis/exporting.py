"""Exports a segmentation in the formats that are asked for, in the scan's own coordinates.

All files are first made in memory and then put in place together, so an export that fails or is cancelled
leaves nothing behind. Slicer's own process does the second step, so this module loads no numba on import.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from ..case.folder import ResultLike, open_case
from ..core.errors import InputError
from ..core.formats import names
from ..core.numerics.labels import on_grid
from ..core.progress import CancelCheck, Progress, ProgressCallback
from ..core.result import Result
from ..core.structures import JAWS_MAP
from ..core.system.backups import keeping_edits
from ..core.system.scratch import scratch_folder
from ..writing.label_maps import LABEL_MAP_FORMATS, label_map_files, write_label_map

FORMATS = (*LABEL_MAP_FORMATS, "html")

LabelMaps = Mapping[str, sitk.Image]
"""Label maps by name: that of the jaws under ``JAWS_MAP``, and any further ones."""


@dataclass(frozen=True, kw_only=True)
class DicomContent:
    """What goes into the DICOM SEGs.

    Attributes:
        scan, maps: The scan and its label maps, in the coordinates of the series.
        source, read_options: Where the series is, and the options to open it with.
        edited: Whether a person has guided or corrected the labels.
        guesses: The teeth's numbers that are guesses.
    """

    scan: sitk.Image
    maps: LabelMaps
    source: Path
    read_options: Mapping[str, Any] = field(default_factory=dict)
    edited: bool
    guesses: frozenset[int] = frozenset()


@dataclass(frozen=True, kw_only=True)
class ReportContent:
    """What goes into the HTML report. ``result`` is None for labels that no run of ours made."""

    scan: sitk.Image
    result: Result | None
    edited: bool


def export_result(
    result: ResultLike,
    folder: str | PathLike[str],
    formats: str | Iterable[str] = ("stl",),
    *,
    scan: sitk.Image | None = None,
    dicom_source: str | PathLike[str] | None = None,
    edited: bool = False,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    cancel: CancelCheck | None = None,
) -> list[Path]:
    """Write a result or its folder, as edited, in any of ``FORMATS``. Returns the files.

    Args:
        scan: The scan that was segmented. It is needed for "html" and "dicom".
        dicom_source: The scan's DICOM files, which are needed for "dicom".
        edited: Whether you have changed the labels. Edits in a folder's label files are noticed anyway.
        overwrite: Replace files of the same names. One that was changed is kept as a backup.
    """
    formats = checked_formats(formats)
    case = open_case(result)
    edited = edited or case.edited
    result = case.result
    extras = {name: image for name, image in result.extras.items() if sitk.GetArrayViewFromImage(image).any()}
    maps = {JAWS_MAP: result.labels, **extras}
    dicom = None
    report = None
    if "html" in formats or "dicom" in formats:
        if scan is None:
            raise InputError("A report and a DICOM SEG need the scan that was segmented: give it as scan.")
        scan = case.checked_scan(scan)
        if "html" in formats:
            report = ReportContent(scan=scan, result=result, edited=edited)
        if "dicom" in formats:
            source = checked_dicom_source(dicom_source)
            dicom = DicomContent(
                scan=scan,
                maps=maps,
                source=source,
                edited=edited or result.guided,
                guesses=result.anatomy.guesses,
            )
    steps = Progress(progress, cancel)
    files = make_files(
        maps, formats, dicom=dicom, report=report, progress=lambda stage, done: steps.part(0, 1, stage)(done)
    )
    return put_files(files, Path(folder), overwrite)


def checked_formats(formats: str | Iterable[str]) -> list[str]:
    """Return the formats as a list in lower case, and refuse any that is unknown."""
    listed = [name.lower() for name in ([formats] if isinstance(formats, str) else formats)]
    for name in listed:
        if name not in FORMATS:
            raise InputError(f"Unknown format {name!r}. Known: {', '.join(FORMATS)}.")
    return listed


def checked_dicom_source(source: str | PathLike[str] | None) -> Path:
    if not source:
        raise InputError("A DICOM SEG must refer to its series: give the scan's files as dicom_source.")
    return Path(source)


def export_names(values: Mapping[str, Collection[int]], formats: Iterable[str]) -> list[str]:
    """Return the names of the files that an export writes, given the values in each label map."""
    files = []
    for file_format in checked_formats(formats):
        if file_format == "html":
            files.append(names.HTML_REPORT)
            continue
        for map_name, present in values.items():
            files += label_map_files(map_name, present, file_format)
    return files


def make_files(
    maps: LabelMaps,
    formats: Sequence[str],
    *,
    dicom: DicomContent | None,
    report: ReportContent | None,
    progress: ProgressCallback,
) -> dict[str, bytes]:
    """Make the files of an export, and return the content of each by its name."""
    from ..writing.html_report import write_html_report

    with scratch_folder() as folder:
        if dicom is not None:
            progress("Writing the DICOM SEG", 0.0)
            _write_dicom(dicom, folder)
        for map_name, labels in maps.items():
            if any(name in names.MESH_SUFFIXES for name in formats):
                progress("Building the surfaces", 0.2)
            write_label_map(map_name, labels, [name for name in formats if name != "dicom"], folder.joinpath)
        if report is not None:
            progress("Drawing the report", 0.6)
            path = folder / names.HTML_REPORT
            write_html_report(report.scan, maps[JAWS_MAP], path, result=report.result, edited=report.edited)
        return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def put_files(files: Mapping[str, bytes], folder: Path, overwrite: bool) -> list[Path]:
    """Write all the files into the folder, or none of them. Returns their paths."""
    check_names_free(folder, files, overwrite)
    with ExitStack() as all_or_none:
        for name, content in files.items():
            all_or_none.enter_context(keeping_edits(folder / name)).write_bytes(content)
    return [folder / name for name in files]


def check_names_free(folder: Path, files: Iterable[str], overwrite: bool) -> None:
    if not overwrite and (taken := [name for name in files if (folder / name).exists()]):
        raise InputError(f"The folder already holds {', '.join(taken)}. Choose another, or ask to overwrite.")


def _write_dicom(content: DicomContent, folder: Path) -> None:
    from .source_series import find_series

    series = find_series(content.scan, content.source, content.read_options)
    for map_name, labels in content.maps.items():
        write_label_map(
            map_name,
            on_grid(labels, series.image),
            ["dicom"],
            folder.joinpath,
            dicom_sources=series.dicom_sources,
            edited=content.edited,
            guesses=content.guesses,
        )
