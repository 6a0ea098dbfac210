"""Starts the analyses of a segmentation as it has been edited. Each function returns a :class:`Run`."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer.util

from ..analysis import files
from ..analysis.output import Output
from ..anatomy.cephalometry.planes import head_frame
from ..core.errors import InputError
from ..core.result import Result
from ..worker.analyses import ColouredSurface, Written
from ..worker.job import Job
from . import cephalometry, distance_maps, operations, references, results, segments
from .run import Run
from .volumes import RAS_TO_LPS, Node, check_volume, image_from_volume, image_on_grid, is_warped, node_to_lps

_Path = str | PathLike[str]
_SUPERIMPOSITION = "Superimposition"


@dataclass(frozen=True)
class Compared:
    """What comparing leaves in the scene and on disk.

    Attributes:
        transform: The node that lays the second scan over the first.
        applied: Whether the second scan was put under it. It is not, if it was under another transform.
        maps: The distance maps' model nodes.
        lines: What has moved, in words.
        backups: Which edited files had to make way, in words.
    """

    transform: Node
    applied: bool
    maps: list[Node]
    lines: list[str]
    files: list[Path]
    backups: list[str]


def _target(folder: _Path, names: Collection[str], overwrite: bool) -> dict[str, Any]:
    """Refuses a folder at once, rather than after the worker has started."""
    return {
        "folder": Output(Path(folder).expanduser().absolute(), names, overwrite).folder,
        "overwrite": overwrite,
    }


def edited_result(segmentation: Node) -> Result:
    """The result behind a segmentation, with its labels and all the landmarks as they are now."""
    volume = results.scan_of(segmentation)
    if is_warped(volume):
        raise InputError(
            "The scan is under a transform that bends or shears it. Remove or harden that first."
        )
    labels = image_on_grid(results.labels_of(segmentation), volume, node_to_lps(volume))
    stored = results.stored_result(segmentation, labels)
    if stored is None:
        raise InputError("This segmentation was not made by CBCTJawSeg. Press Segment first.")
    if not (landmarks := stored.landmarks | cephalometry.landmarks_of(volume)):
        raise InputError("The scan has been moved or changed since it was segmented. Press Segment again.")
    return replace(stored, landmarks=landmarks, transforms=_model_fit(volume, stored))


def _model_fit(volume: Node, result: Result) -> dict[str, sitk.Image]:
    """A saved scene does not hold the fit of the head model."""
    latest = operations.latest_result(volume)
    return latest.transforms if latest and latest.labels.IsSameImageGeometryAs(result.labels) else {}


def start_measure(segmentation: Node) -> Run:
    """Find the cephalometric points on the segmentation as it is now. Gives their list."""
    volume = results.scan_of(segmentation)
    case = _case(segmentation)
    if cephalometry.by_hand_on_another_scan(volume):
        raise InputError(
            "The cephalometric points were placed before the scan was changed. Reset or delete them."
        )
    to_lps = node_to_lps(volume)
    fingerprint = segments.fingerprint(segmentation)
    job = Job("cephalometric_points", **case)
    return Run(job, lambda found: cephalometry.show_found(volume, found, to_lps, fingerprint), volume=volume)


def _case(segmentation: Node) -> dict[str, Any]:
    result = edited_result(segmentation)
    volume = results.scan_of(segmentation)
    return {"result": result, "scan": image_from_volume(volume, node_to_lps(volume))}


def start_asymmetry(segmentation: Node) -> Run:
    volume = results.scan_of(segmentation)
    to_lps = node_to_lps(volume)
    job = Job("asymmetry", **_case(segmentation))
    return Run(job, lambda maps: distance_maps.show_maps(volume, maps, to_lps)[0], volume=volume)


def start_save_measurements(
    segmentation: Node, folder: _Path, *, label: str = "", overwrite: bool = False
) -> Run:
    target = _target(folder, files.OF_MEASURING, overwrite)
    edited = results.is_edited(segmentation)
    return Run(Job("save_measurements", **_case(segmentation), **target, edited=edited, label=label))


def start_export_in_frame(
    segmentation: Node,
    folder: _Path,
    frame: str | None = None,
    *,
    mesh_formats: Iterable[str] = ("stl",),
    overwrite: bool = False,
) -> Run:
    name = head_frame(cephalometry.landmarks_of(results.scan_of(segmentation)), frame).name
    target = _target(folder, files.of_exporting(name), overwrite)
    return Run(
        Job("export_in_frame", **_case(segmentation), **target, frame=name, mesh_formats=list(mesh_formats))
    )


def start_print(segmentation: Node, folder: _Path, *, overwrite: bool = False, **options: Any) -> Run:
    target = _target(folder, files.OF_PRINTING, overwrite)
    return Run(Job("print_models", result=edited_result(segmentation), **target, **options))


def start_compare(
    first: Node,
    second: Node,
    folder: _Path | None = None,
    *,
    on: str = "cranial-base",
    label: str = "",
    overwrite: bool = False,
) -> Run:
    """``first`` and ``second`` are volume nodes. One without a segmentation is segmented on the way."""
    for volume in (first, second):
        check_volume(volume)
        if is_warped(volume):
            raise InputError(
                "A scan is under a transform that bends or shears it. Remove or harden that first."
            )
    if first is second:
        raise InputError("Choose another scan to compare with.")
    saving = None if folder is None else _target(folder, files.OF_COMPARING, overwrite) | {"label": label}
    _undo_superimposition(second)
    arguments = {}
    to_lps = node_to_lps(first)
    for which, volume in (("first", first), ("second", second)):
        segmentation = references.current(volume, results.ROLE)
        arguments[f"{which}_result"] = segmentation and edited_result(segmentation)
        arguments[which] = image_from_volume(volume, node_to_lps(volume))

    def finish(outcome: tuple[np.ndarray, dict[str, ColouredSurface], list[str], Written]) -> Compared:
        first_to_second, maps, lines, written = outcome
        if not first.GetScene().IsNodePresent(second):
            raise InputError("The second scan is no longer in the scene.")
        transform = _add_transform(second, RAS_TO_LPS @ np.linalg.inv(first_to_second) @ RAS_TO_LPS)
        if applied := second.GetParentTransformNode() is None:
            second.SetAndObserveTransformNodeID(transform.GetID())
            references.follow_scan(second)
        models = distance_maps.show_maps(first, maps, to_lps)
        return Compared(transform, applied, models, lines, written.files, written.lines)

    return Run(Job("compare", saving=saving, on=on, **arguments), finish, volume=first)


def other_scans(volume: Node) -> list[Node]:
    """The volumes that could be a second scan: not label maps, and not our probability maps."""
    nodes = volume.GetScene().GetNodesByClass("vtkMRMLScalarVolumeNode")
    plain = [
        node for node in nodes if node.GetClassName() == "vtkMRMLScalarVolumeNode" and node is not volume
    ]
    return [node for node in plain if not (references.role_of(node) or node.GetHideFromEditors())]


def overlay(first: Node, second: Node) -> None:
    """Show the second scan half through the first, in the slice views that show the first."""
    for view in first.GetScene().GetNodesByClass("vtkMRMLSliceCompositeNode"):
        if view.GetBackgroundVolumeID() == first.GetID():
            view.SetForegroundVolumeID(second.GetID())
            view.SetForegroundOpacity(0.5)


def _add_transform(second: Node, matrix: np.ndarray) -> Node:
    scene = second.GetScene()
    node = scene.AddNewNodeByClass(
        "vtkMRMLLinearTransformNode", scene.GenerateUniqueName(f"{second.GetName()} superimposed")
    )
    slicer.util.updateTransformMatrixFromArray(node, matrix)
    references.give_role(node, _SUPERIMPOSITION)
    return node


def _undo_superimposition(second: Node) -> None:
    """So that the new transform is again that between the scans as they were made. The old node stays."""
    parent = second.GetParentTransformNode()
    if parent is not None and references.role_of(parent) == _SUPERIMPOSITION:
        second.SetAndObserveTransformNodeID(None)
        references.follow_scan(second)
