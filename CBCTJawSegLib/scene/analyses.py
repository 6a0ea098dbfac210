"""Starts any analysis of the catalogue on a segmentation as it has been edited, and shows its findings."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from ..analysis.catalogue import Analysis
from ..analysis.findings import Findings
from ..analysis.output import Output
from ..core.errors import InputError
from ..core.result import Result
from ..worker.job import Job
from ..worker.tasks import Task
from . import cases, cephalometry, distance_maps, intraoral, results, segmenting, segments
from .run import Run
from .volumes import Node, image_from_volume, is_warped, node_to_lps

Folder = str | PathLike[str]


def start_analysis(
    analysis: Analysis,
    segmentation: Node,
    folder: Folder | None = None,
    *,
    overwrite: bool = False,
    **options: Any,
) -> Run:
    """Start an analysis. The run's outcome is its :class:`Findings`, whose models and points are shown."""
    if analysis.files and folder is None:
        raise InputError("This analysis writes files, so it needs a folder.")
    output = output_arguments(analysis, folder, overwrite)
    volume = results.scan_of(segmentation)
    to_lps = node_to_lps(volume)
    suppliers: dict[str, Callable[[], object]] = {
        "result": lambda: edited_result(segmentation),
        "scan": lambda: image_from_volume(volume, to_lps),
        "edited": lambda: cases.has_edited_maps(segmentation),
    }
    inputs = {name: suppliers[name]() for name in analysis.takes}
    if analysis.finds_points and cephalometry.has_misplaced_edits(volume):
        raise InputError(
            "The cephalometric points were placed before the scan was changed. Reset or delete them."
        )
    fingerprint = segments.fingerprint(segmentation) if analysis.finds_points else ""

    def show(findings: Findings) -> Findings:
        if volume.GetScene() is None or segmentation.GetScene() is None:
            return findings
        if findings.points:
            cephalometry.show_found(segmentation, findings.points, to_lps, fingerprint)
        if findings.maps:
            distance_maps.show_maps(volume, findings.maps, to_lps)
        if findings.arches:
            intraoral.show_arches(volume, findings.arches, to_lps)
        return findings

    # An analysis that writes files goes on even if the scan is deleted or the scene is closed meanwhile.
    watched = None if analysis.files else volume
    return Run(job_for(analysis, **inputs, **output, **options), show, volume=watched)


def job_for(analysis: Analysis, **arguments: Any) -> Job:
    """Start the worker on an analysis."""
    return Job(Task(analysis.function, writes_files=bool(analysis.files)), **arguments)


def output_arguments(analysis: Analysis, folder: Folder | None, overwrite: bool) -> dict[str, Any]:
    """Return the arguments that tell an analysis where to write. An unusable folder is refused at once."""
    if folder is None or not analysis.files:
        return {}
    output = Output(Path(folder).expanduser().absolute(), analysis.files, overwrite)
    return {"folder": output.folder, "overwrite": overwrite}


def edited_result(segmentation: Node) -> Result:
    """Return the result behind a segmentation, with its labels and all its landmarks as they are now."""
    volume = results.scan_of(segmentation)
    if is_warped(volume):
        raise InputError(
            "The scan is under a transform that bends or shears it. Remove or harden that first."
        )
    result = cephalometry.measured_result(segmentation)
    if not result.landmarks:
        raise InputError("The scan has been moved or changed since it was segmented. Press Segment again.")
    return segmenting.with_model_transforms(volume, cases.without_stored_case(result))
