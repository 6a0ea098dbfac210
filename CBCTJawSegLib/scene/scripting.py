"""The functions for scripts. Each blocks until it is done, and none ever shows a dialog.

Those that calculate take ``progress(stage, fraction)`` and ``cancel() -> bool``. Their failures are
subclasses of :class:`CBCTJawSegLib.JawSegError`.
"""

import logging
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import slicer

from ..analysis import catalogue
from ..analysis.findings import ASYMMETRY_MAP, Findings
from ..anatomy.cephalometry.measurements import Measurements
from ..anatomy.workup.implants import Cylinder, Surroundings
from ..anatomy.workup.types import Site, Workup
from ..core.errors import InputError
from ..core.progress import CancelCheck, ProgressCallback
from ..worker import packages
from . import (
    analyses,
    cephalometry,
    comparing,
    cylinders,
    distance_maps,
    exports,
    intraoral,
    operations,
    results,
    segmenting,
)
from .canal_editing import draw_canal as draw_canal
from .cases import anatomy_of as anatomy_of
from .cases import structures_of as structures_of
from .head_position import nudge_frame as nudge_frame
from .head_position import restore_views as restore_views
from .head_position import show_planes as show_planes
from .head_position import straighten_views as straighten_views
from .intraoral import arches_of as arches_of
from .markups import GivenLandmarks
from .numbering import merge_teeth as merge_teeth
from .numbering import renumber_tooth as renumber_tooth
from .numbering import split_tooth as split_tooth
from .presets import show_preset as show_preset
from .results import quality_of as quality_of
from .results import volumes_mm3 as volumes_mm3
from .segmenting import end_worker as end_worker
from .strokes import strokes_for as strokes_for
from .volumes import Node

_Path = str | PathLike[str]
_Progress = ProgressCallback | None
_Cancel = CancelCheck | None


def segment_volume(
    volume_node: Node,
    landmarks: GivenLandmarks = None,
    *,
    progress: _Progress = None,
    cancel: _Cancel = None,
    **options: Any,
) -> Node:
    """Segment a scan. Returns a new vtkMRMLSegmentationNode in the scan's own scene.

    Args:
        landmarks: A point list node, a file, or LPS positions by label; any subset. By default, the edits
            in the scan's own point list.
        options: ``strokes`` (a segmentation node; by default that of :func:`strokes_for`), ``keep_edits``
            (false drops what was edited in the scan's current result), ``atlases`` (a library folder),
            ``with_builtin``, ``probabilities`` (add the maps as volumes), ``threads``,
            ``parameters``, or any field of :class:`CBCTJawSegLib.Parameters`, such as ``teeth=True``.
    """
    return segmenting.start_segment(volume_node, landmarks, **options).wait(progress, cancel)


def detect_landmarks(
    volume_node: Node, *, threads: int | None = None, progress: _Progress = None, cancel: _Cancel = None
) -> Node:
    """Find the landmarks. Returns the scan's vtkMRMLMarkupsFiducialNode, in which edited points are kept."""
    return segmenting.start_detect(volume_node, threads=threads).wait(progress, cancel)


def export_segmentation(
    segmentation_node: Node,
    folder: _Path,
    formats: str | Iterable[str] = ("stl",),
    *,
    dicom_source: _Path | None = None,
    overwrite: bool = False,
    progress: _Progress = None,
    cancel: _Cancel = None,
    **options: Any,
) -> list[Path]:
    """Write the segmentation as it is now. ``formats`` and ``options`` are those of ``export_result``.

    For "dicom", ``dicom_source`` names the scan's files, unless :func:`open_scan` has read them.
    """
    order = exports.order_for(segmentation_node, formats, **options)
    run = exports.start_export(
        segmentation_node, folder, order, dicom_source=dicom_source, overwrite=overwrite
    )
    return run.wait(progress, cancel)


def analyse(
    analysis: catalogue.Analysis,
    segmentation_node: Node,
    folder: _Path | None = None,
    *,
    progress: _Progress = None,
    cancel: _Cancel = None,
    **options: Any,
) -> Findings:
    """Run an analysis of :mod:`CBCTJawSegLib.analysis.catalogue`, and show any maps and points it finds."""
    return analyses.start_analysis(analysis, segmentation_node, folder, **options).wait(progress, cancel)


def measure_segmentation(
    segmentation_node: Node, *, progress: _Progress = None, cancel: _Cancel = None
) -> Measurements:
    """Return the measurements by key. After an edit, the automatic points are found again first."""
    if cephalometry.is_outdated(segmentation_node):
        analyse(catalogue.POINTS, segmentation_node, progress=progress, cancel=cancel)
    return cephalometry.LiveMeasurements(segmentation_node).measurements()


def show_asymmetry(segmentation_node: Node, *, progress: _Progress = None, cancel: _Cancel = None) -> Node:
    """Add the mandible as a model that is coloured by its distance from its mirror image."""
    volume = results.scan_of(segmentation_node)
    analyse(catalogue.ASYMMETRY, segmentation_node, progress=progress, cancel=cancel)
    return distance_maps.maps_of(volume)[ASYMMETRY_MAP]


def save_measurements(segmentation_node: Node, folder: _Path, **options: Any) -> list[Path]:
    """Write the measurements, points, planes and a report. ``options`` are ``label`` and ``overwrite``."""
    return analyse(catalogue.MEASUREMENTS, segmentation_node, folder, **options).files


def export_in_frame(
    segmentation_node: Node,
    folder: _Path,
    *,
    frame: str | None = None,
    mesh_formats: Iterable[str] = ("stl",),
    **options: Any,
) -> list[Path]:
    """Write a measured segmentation and its scan with the head straight. ``overwrite`` is an option too."""
    name = cephalometry.frame_of(results.scan_of(segmentation_node), frame).name
    options |= {"frame": name, "mesh_formats": list(mesh_formats)}
    return analyse(catalogue.straightening(name), segmentation_node, folder, **options).files


def print_models(segmentation_node: Node, folder: _Path, **options: Any) -> list[Path]:
    """Write each jaw as one closed shell. ``options`` are those of :func:`CBCTJawSegLib.print_models`."""
    return analyse(catalogue.printing(options.get("frame")), segmentation_node, folder, **options).files


def find_sites(segmentation_node: Node, **options: Any) -> Workup:
    """Return the tooth chart, the implant sites and the buried teeth."""
    workup = analyse(catalogue.WORKUP, segmentation_node, **options).workup
    assert workup is not None
    return workup


def save_sites(segmentation_node: Node, folder: _Path, **options: Any) -> list[Path]:
    """Write the chart, the sites and a report. ``options`` are those of :func:`CBCTJawSegLib.save_sites`."""
    return analyse(catalogue.SITES, segmentation_node, folder, **options).files


def add_cylinder(segmentation_node: Node, site: Site, diameter_mm: float, length_mm: float) -> Node:
    """Put a cylinder on the axis of a site. Returns the line node whose ends can be dragged."""
    cylinder = Cylinder.at(site, diameter_mm, length_mm)
    return cylinders.show_cylinder(results.scan_of(segmentation_node), site.place.number, cylinder)


def cylinder_distances(segmentation_node: Node, site: Site) -> Measurements:
    """Return the distances of a site's cylinder, where it stands now."""
    handle = cylinders.handle_of(results.scan_of(segmentation_node), site.place.number)
    if handle is None:
        raise InputError(f"Site {site.place.number} has no cylinder.")
    surroundings = Surroundings(cephalometry.measured_result(segmentation_node), site)
    return surroundings.distances(cylinders.cylinder_of(handle))


def place_intraoral(segmentation_node: Node, **options: Any) -> dict[str, Node]:
    """Lay intraoral scans on the teeth, as :func:`CBCTJawSegLib.place_intraoral` does. Returns the models."""
    placed = analyse(catalogue.PLACING, segmentation_node, **options).arches
    models = intraoral.models_of(results.scan_of(segmentation_node))
    return {jaw: models[jaw] for jaw in placed}


def compare_volumes(
    first: Node,
    second: Node,
    folder: _Path | None = None,
    *,
    progress: _Progress = None,
    cancel: _Cancel = None,
    **options: Any,
) -> comparing.Compared:
    """Lay the second scan of a patient over the first, and add the distance maps.

    Their segmentations are used as edited. ``options`` are ``on``, ``same_patient``, ``label`` and
    ``overwrite``.
    """
    return comparing.start_compare(first, second, folder, **options).wait(progress, cancel)


def add_to_library(
    segmentation_node: Node,
    library: _Path,
    *,
    progress: _Progress = None,
    cancel: _Cancel = None,
    **options: Any,
) -> str:
    """Store the scan and its segmentation, as it is now, in an atlas library. Returns the entry's name.

    ``options`` are ``name``, ``replace`` for a scan that the library already holds, and ``accept_doubts``.
    """
    return exports.start_add_to_library(segmentation_node, library, **options).wait(progress, cancel)


def open_scan(
    path: _Path,
    scene: Node | None = None,
    *,
    progress: _Progress = None,
    cancel: _Cancel = None,
    **options: Any,
) -> Node:
    """Load a scan through our reader; ``options`` are those of ``reading.scan.open_scan``."""
    opened = operations.start_open(_scene_or_default(scene), path, **options).wait(progress, cancel)
    if opened.volume is None:
        raise InputError(opened.notes[0].replace("--series ", "series="))
    for note in opened.notes:
        logging.getLogger(__name__).warning(note)
    return opened.volume


def load_demo(
    scene: Node | None = None, *, progress: _Progress = None, cancel: _Cancel = None, **options: Any
) -> Node:
    """Add a scan that is simulated from the head model; ``options`` are ``seed`` and ``voxel_mm``."""
    return operations.start_demo(_scene_or_default(scene), **options).wait(progress, cancel)


def segment_folder(
    folder: _Path, output: _Path, *, progress: _Progress = None, cancel: _Cancel = None, **options: Any
) -> dict[str, int]:
    """Run :func:`CBCTJawSegLib.cohort.batch.run_batch`. Returns how many were good, doubtful and failed."""
    return operations.start_batch(folder, output, **options).wait(progress, cancel)


def install_packages(
    wheels: _Path | None = None, *, progress: _Progress = None, cancel: _Cancel = None
) -> None:
    """Install the worker's packages, if they are missing: by download, or from a folder of wheels."""
    if not packages.available():
        operations.start_install(wheels).wait(progress, cancel)


def _scene_or_default(scene: Node | None) -> Node:
    scene = scene or getattr(slicer, "mrmlScene", None)
    if scene is None:
        raise InputError("Outside the Slicer application, give the scene as well.")
    return scene
