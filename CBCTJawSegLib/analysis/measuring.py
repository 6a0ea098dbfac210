"""Head position and cephalometric measurements of one result, and their files."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from ..anatomy.cephalometry.condyles import measure_result
from ..anatomy.cephalometry.measurements import Measurements
from ..anatomy.cephalometry.placement import Placement
from ..anatomy.cephalometry.planes import HeadFrame, Plane, Undefined, head_axes, head_frame, reference_planes
from ..anatomy.cephalometry.points import with_all_points, with_cephalometric_points
from ..case.folder import ResultLike, open_case
from ..core.formats import names
from ..core.landmark_types import DEFINITIONS, Landmarks
from ..core.progress import ProgressCallback
from ..core.result import Result
from ..core.system.threads import side_by_side, using_threads
from ..reading.scan import as_image
from ..writing.cephalometry import describe_measurements, write_measurements, write_planes
from ..writing.landmarks import write_landmarks
from ..writing.meshes import write_distance_surface
from ..writing.pictures.distance_views import colour_limit_mm, distance_picture
from ..writing.transforms import write_transform
from . import files
from .distances import DistanceMap, asymmetry_map
from .findings import Findings
from .output import Output, write_record


@dataclass(frozen=True)
class Measured:
    """What :func:`measure` finds. ``result`` is as edited, and ``edited`` says whether its labels were."""

    result: Result
    scan: sitk.Image | None
    measurements: Measurements
    edited: bool = False

    @property
    def landmarks(self) -> Landmarks:
        """The 15 landmarks and the 11 cephalometric points."""
        return self.result.landmarks

    @property
    def planes(self) -> dict[str, Plane]:
        return reference_planes(self.landmarks, self.result)

    @property
    def frame(self) -> HeadFrame | None:
        """The Frankfort frame, or else the occlusal one, or else None."""
        try:
            return head_frame(self.landmarks, None, self.result)
        except Undefined:
            return None

    def asymmetry(self) -> DistanceMap | None:
        """The mandible against its mirror image."""
        return asymmetry_map(self.result, self.scan)


def measure(result: ResultLike, scan: sitk.Image | str | PathLike[str] | None = None) -> Measured:
    """Measure a result or its folder, as edited.

    Cephalometric points that the user has not placed are found on the labels as they are now. With the
    ``scan``, its grey values and its field of view are used too. A report needs the scan.
    """
    case = open_case(result)
    image = None if scan is None else case.checked_scan(as_image(scan))
    measured = replace(case.result, landmarks=with_cephalometric_points(case.result, image))
    return Measured(measured, image, measure_result(measured), case.edited)


def measure_as_shown(result: Result, scan: sitk.Image, edited: bool = False) -> Measured:
    """Measure with the result's own points. Unlike :func:`measure`, it does not look for them again."""
    result = with_all_points(result, scan)
    return Measured(result, scan, measure_result(result), edited)


def save_measurements(
    measured: Measured, folder: str | PathLike[str], *, label: str = "", overwrite: bool = False
) -> Output:
    """Write the table, the points, the planes, the asymmetry map and, given the scan, a report.

    ``label`` names the case in the report.
    """
    output = Output(folder, files.OF_MEASURING, overwrite)
    result = measured.result
    frame = measured.frame
    record: dict[str, Any] = {
        "coordinate_system": "LPS",
        "measurements": describe_measurements(measured.measurements),
        "landmarks": {name: asdict(point) for name, point in measured.landmarks.items()},
        "planes": {
            name: {"point_mm": plane.point_mm.tolist(), "normal": plane.normal.tolist()}
            for name, plane in measured.planes.items()
        },
        "frame": frame and {"name": frame.name, "scan_to_head": frame.scan_to_head.tolist()},
        "verdict": result.quality.verdict,
        "concerns": result.quality.concerns,
        "anatomy": asdict(result.anatomy),
    }
    with using_threads(None), output.writing() as path_for:
        write_measurements(measured.measurements, path_for(files.MEASUREMENTS_TABLE))
        write_landmarks(measured.landmarks, path_for(names.LANDMARKS))
        if measured.planes:
            write_planes(result, path_for(files.PLANES))
        if frame is not None:
            write_transform(frame.head_to_scan, path_for(files.HEAD_FRAME))
        _, record["asymmetry"] = side_by_side(
            lambda: _write_report(measured, path_for, label), lambda: _write_asymmetry(measured, path_for)
        )
        write_record("measurements", record, path_for(files.MEASUREMENTS), simulated=result.simulated)
    return output


def _write_report(measured: Measured, path_for: Callable[[str], Path], label: str) -> None:
    if measured.scan is not None:
        from ..writing.html_report import write_html_report  # An export can do without this slow import.

        result = measured.result
        page = path_for(names.HTML_REPORT)
        write_html_report(
            measured.scan, result.labels, page, result=result, edited=measured.edited, label=label
        )


def _write_asymmetry(measured: Measured, path_for: Callable[[str], Path]) -> dict[str, Any] | None:
    """Write the map and its picture, and return its figures. There are none without both sides."""
    if (asymmetry := measured.asymmetry()) is None:
        return None
    surface = asymmetry.surface
    distances = asymmetry.distances_mm
    axes = head_axes(measured.result, Placement.of(measured.result).axes)[1]
    write_distance_surface(surface, distances, path_for(files.ASYMMETRY))
    picture = distance_picture(surface, distances, axes, colour_limit_mm(distances))
    picture.save(path_for(files.ASYMMETRY_PICTURE))
    return {"against": asymmetry.against, **asymmetry.summary()}


def run_points(result: Result, scan: sitk.Image, progress: ProgressCallback) -> Findings:
    """Find the cephalometric points for Slicer. Edited ones are found too, so that they can be reset."""
    progress("Finding the cephalometric points", 0.0)
    landmarks = {label: point for label, point in result.landmarks.items() if label in DEFINITIONS}
    transforms = result.transforms
    if not transforms:
        from ..pipeline.segment import segment

        # A saved scene lacks the transforms to the head model. Majority voting is the quickest way to them.
        quick = replace(result.parameters, method="vote", structures=())
        transforms = segment(scan, landmarks=landmarks, parameters=quick, progress=progress).transforms
    result = replace(result, landmarks=landmarks, transforms=transforms)
    return Findings(points=with_cephalometric_points(result, scan))


def run_panorama(result: Result, scan: sitk.Image, progress: ProgressCallback) -> Findings:
    from ..writing.pictures.radiographs import Radiographs  # An export can do without this slow import.

    progress("Drawing the panoramic view", 0.0)
    return Findings(panorama=Radiographs(scan, result).unrolled())


def run_measurements(
    result: Result, scan: sitk.Image, edited: bool, progress: ProgressCallback, **options: Any
) -> Findings:
    """Run :func:`save_measurements` for Slicer, with the points that the user sees there."""
    progress("Writing the measurements and the report", 0.0)
    output = save_measurements(measure_as_shown(result, scan, edited), **options)
    return Findings(files=output.files, backups=output.backups)
