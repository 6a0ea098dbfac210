"""Makes the files of an export. In Slicer, the worker does this."""

from pathlib import Path

import numpy as np

from ..anatomy.cephalometry.condyles import measure_result
from ..anatomy.cephalometry.planes import HeadFrame, head_frame
from ..anatomy.cephalometry.points import with_all_points
from ..core.errors import InputError
from ..core.formats import names
from ..core.numerics.labels import on_grid
from ..core.progress import Progress, ProgressCallback
from ..core.result import Result
from ..core.structures import JAWS_MAP, STRUCTURES
from ..core.system.scratch import scratch_folder
from ..writing.cephalometry import write_measurements
from ..writing.label_maps import write_label_map
from ..writing.landmarks import write_landmarks
from ..writing.transforms import write_transform
from ..writing.volumes import write_image
from . import files
from .exporting import Content, DicomContent, Order


def make_files(order: Order, content: Content, progress: ProgressCallback) -> dict[str, bytes]:
    """Return the content of each file by its name."""
    result = content.result
    if result and order.needs_result:
        result = with_all_points(result, content.scan)
    head = head_frame(result.landmarks, order.frame, result) if result and order.frame else None
    with scratch_folder() as folder:

        def path_for(name: str) -> Path:
            return folder / order.in_frame(name)

        if content.dicom is not None:
            progress("Writing the DICOM SEG", 0.0)
            _write_dicom(order, content.dicom, folder)
        for map_name, labels in content.maps.items():
            if formats := [name for name in order.formats_of(map_name) if name != "dicom"]:
                progress("Writing the structures", 0.2)
                write_label_map(map_name, labels, formats, path_for, frame=head)
        if head and order.writes_scan:
            write_image(content.scan, path_for(files.SCAN), moved_by=head.scan_to_head)
            write_transform(head.head_to_scan, path_for(files.HEAD_FRAME))
        if result and "measurements" in order.formats:
            write_measurements(measure_result(result), folder / files.MEASUREMENTS_TABLE)
            points = head.moved_landmarks(result.landmarks) if head else result.landmarks
            write_landmarks(points, path_for(names.LANDMARKS))
        if "html" in order.formats:
            from ..writing.html_report import write_html_report  # Like the printer's models, it loads numba.

            progress("Drawing the report", 0.4)
            page = folder / names.HTML_REPORT
            jaws = content.maps[JAWS_MAP]
            write_html_report(
                content.scan, jaws, page, result=result, edited=content.edited, label=order.label
            )
        if result and "sites" in order.formats:
            from .sites import Sites, write_report, write_tables

            progress("Measuring the gaps", 0.5)
            sites = Sites.of(result, content.scan)
            write_tables(sites, {}, folder.joinpath)
            write_report(sites, {}, folder / files.SITES_REPORT, order.label)
        if result and order.arches:
            from .intraoral import measured_again, write_arches

            found = measured_again(order.arches, result, content.scan)
            write_arches(found, path_for, head.scan_to_head if head else np.eye(4), order.frame)
        if result and "print" in order.formats:
            _write_models(order, result, head, folder, Progress(progress, start=0.6))
        made = {path.name: path.read_bytes() for path in sorted(folder.iterdir())}
    if not made:
        raise InputError("There is nothing to export: the result holds none of the chosen structures.")
    return made


def _write_models(
    order: Order, result: Result, head: HeadFrame | None, folder: Path, progress: Progress
) -> None:
    from ..writing.meshes import write_surface
    from .printing import printable_jaws

    to_frame = head.scan_to_head if head else np.eye(4)
    scans = {jaw: arch.mesh for jaw, arch in order.arches.items()}
    for bone, jaw in printable_jaws(result, order.printed, progress, scans=scans, **order.printing).items():
        for name, surface in jaw.surfaces.items():
            write_surface(surface.moved(to_frame), STRUCTURES[bone], folder / name, frame=order.frame)


def _write_dicom(order: Order, content: DicomContent, folder: Path) -> None:
    from .source_series import find_series

    series = find_series(content.scan, content.source, content.read_options)
    for map_name, labels in content.maps.items():
        if map_name in order.maps:
            write_label_map(
                map_name,
                on_grid(labels, series.image),
                ["dicom"],
                folder.joinpath,
                dicom_sources=series.dicom_sources,
                edited=content.edited,
                guesses=content.guesses,
            )
