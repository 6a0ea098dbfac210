"""Compares two scans of one patient in the scene, and lays the second over the first."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import slicer.util

from ..analysis.catalogue import COMPARISON
from ..analysis.findings import Findings, describe_backups
from ..core.errors import InputError
from . import analyses, distance_maps, references, results
from .run import Run
from .volumes import RAS_TO_LPS, Node, check_volume, image_from_volume, is_warped, node_to_lps

_SUPERIMPOSITION = "Superimposition"


@dataclass(frozen=True)
class Compared:
    """What a comparison leaves in the scene and on disk.

    Attributes:
        transform: The node that lays the second scan over the first.
        applied: Whether the second scan was put under it. A scan that is under another transform is not.
        maps: The model nodes of the distance maps.
        lines: What has moved, in words.
        files: The files that were written.
        backups: Which edited files had to make way, in words.
    """

    transform: Node
    applied: bool
    maps: list[Node]
    lines: list[str]
    files: list[Path]
    backups: list[str]


def start_compare(
    first: Node,
    second: Node,
    folder: analyses.Folder | None = None,
    *,
    on: str = "cranial-base",
    same_patient: bool = False,
    label: str = "",
    overwrite: bool = False,
) -> Run:
    """Start comparing two volume nodes. One that has no segmentation is segmented on the way."""
    for volume in (first, second):
        check_volume(volume)
        if is_warped(volume):
            raise InputError(
                "A scan is under a transform that bends or shears it. Remove or harden that first."
            )
    if first is second:
        raise InputError("Choose another scan to compare with.")
    arguments = analyses.output_arguments(COMPARISON, folder, overwrite)
    _undo_superimposition(second)
    to_lps = node_to_lps(first)
    for which, volume in (("first", first), ("second", second)):
        segmentation = references.current(volume, results.ROLE)
        arguments[f"{which}_result"] = segmentation and analyses.edited_result(segmentation)
        arguments[which] = image_from_volume(volume, node_to_lps(volume))

    def show(findings: Findings) -> Compared:
        if not first.GetScene().IsNodePresent(second):
            raise InputError("The second scan is no longer in the scene.")
        transform = _add_transform(second, RAS_TO_LPS @ np.linalg.inv(findings.first_to_second) @ RAS_TO_LPS)
        if applied := second.GetParentTransformNode() is None:
            second.SetAndObserveTransformNodeID(transform.GetID())
            references.follow_scan(second)
        models = distance_maps.show_maps(first, findings.maps, to_lps)
        backups = describe_backups(findings.backups)
        return Compared(transform, applied, models, list(findings.lines), findings.files, backups)

    job = analyses.job_for(COMPARISON, on=on, same_patient=same_patient, label=label, **arguments)
    return Run(job, show, volume=first)


def other_scans(volume: Node) -> list[Node]:
    """Return the volumes that could be a second scan."""
    return [node for node in volume.GetScene().GetNodes() if references.is_scan(node) and node is not volume]


def overlay(first: Node, second: Node) -> None:
    """Blend the second scan over the first, in the slice views that show the first."""
    for view in references.nodes_by_class(first.GetScene(), "vtkMRMLSliceCompositeNode"):
        if view.GetBackgroundVolumeID() == first.GetID():
            view.SetForegroundVolumeID(second.GetID())
            view.SetForegroundOpacity(0.5)


def _add_transform(second: Node, matrix: np.ndarray) -> Node:
    scene = second.GetScene()
    name = scene.GenerateUniqueName(f"{second.GetName()} superimposed")
    node = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode", name)
    slicer.util.updateTransformMatrixFromArray(node, matrix)
    references.give_role(node, _SUPERIMPOSITION)
    return node


def _undo_superimposition(second: Node) -> None:
    """Take the scan out of an earlier comparison's transform, whose node stays in the scene.

    The new transform is then again the one between the scans as they were acquired.
    """
    parent = second.GetParentTransformNode()
    if parent is not None and references.role_of(parent) == _SUPERIMPOSITION:
        second.SetAndObserveTransformNodeID(None)
        references.follow_scan(second)
