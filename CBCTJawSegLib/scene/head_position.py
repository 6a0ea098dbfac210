"""Turns the views to a head, and draws its reference planes. The scan itself is never touched."""

import numpy as np
import slicer.util

from ..anatomy.cephalometry.planes import PLANE_MM, HeadFrame, plane_poses
from ..case.corrections import Corrections
from ..core.errors import InputError
from . import cases, cephalometry, references, results
from .volumes import RAS_TO_LPS, Node

_PLANES = {
    "frankfort": (0.3, 0.6, 1.0),
    "midsagittal": (1.0, 0.85, 0.2),
    "occlusal": (0.3, 0.85, 0.45),
    "mandibular": (0.95, 0.4, 0.35),
}
_PLANE_OPACITY = 0.25
_STRAIGHT = "CBCTJawSegStraight"
_ORIENTATIONS = ("Axial", "Sagittal", "Coronal")


def straighten_views(volume: Node, frame: str | None = None) -> HeadFrame:
    """Turn the views into the "frankfort" or the "occlusal" frame; by default, the first that is defined."""
    head = cephalometry.frame_of(volume, frame)
    flip = RAS_TO_LPS[:3, :3]
    _turn(volume.GetScene(), flip @ head.axes.T @ flip, flip @ head.head_to_scan[:3, 3])
    for view in references.nodes_by_class(volume.GetScene(), "vtkMRMLSliceNode"):
        view.SetAttribute(_STRAIGHT, _direction_of(view))
        view.SetNodeReferenceID(_STRAIGHT, volume.GetID())
    return head


def nudge_frame(volume: Node, pitch_deg: float = 0.0, roll_deg: float = 0.0, yaw_deg: float = 0.0) -> None:
    """Turn the head in its frame. The angles count from the automatic frame, so zeros bring that back."""
    jaws = references.current(volume, results.ROLE)
    if jaws is None:
        raise InputError("The scan has no result. Press Segment first.")
    nudged = cases.case_of(jaws).corrected(Corrections(nudge=(pitch_deg, roll_deg, yaw_deg)))
    cases.show_case(jaws, nudged, [])


def restore_views(scene: Node) -> None:
    """Turn the views back to the scanner's axes."""
    _turn(scene, np.eye(3), None)
    for view in references.nodes_by_class(scene, "vtkMRMLSliceNode"):
        view.RemoveAttribute(_STRAIGHT)


def straightened_scan(scene: Node) -> Node | None:
    """Return the scan whose head frame the views are in. Slicer and the user can turn the views too."""
    views = references.nodes_by_class(scene, "vtkMRMLSliceNode")
    as_we_left_them = all(view.GetAttribute(_STRAIGHT) == _direction_of(view) for view in views)
    return views[0].GetNodeReference(_STRAIGHT) if views and as_we_left_them else None


def _direction_of(view: Node) -> str:
    return str((slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, :3].round(3) + 0.0).tolist())


def _turn(scene: Node, head_to_ras: np.ndarray, origin_ras: np.ndarray | None) -> None:
    """Turn the views to the head's axes, and move the slices through the origin if one is given.

    Each slice view becomes axial, sagittal or coronal, whichever it is nearest to.
    """
    for node in references.nodes_by_class(scene, "vtkMRMLSliceNode"):
        now = slicer.util.arrayFromVTKMatrix(node.GetSliceToRAS())
        presets = [
            slicer.util.arrayFromVTKMatrix(node.GetSliceOrientationPreset(name)) for name in _ORIENTATIONS
        ]
        now[:3, :3] = head_to_ras @ max(presets, key=lambda preset: abs(preset[:, 2] @ now[:3, 2]))
        if origin_ras is not None:
            now[:3, 3] += now[:3, 2] * ((origin_ras - now[:3, 3]) @ now[:3, 2])
        slicer.util.updateVTKMatrixFromArray(node.GetSliceToRAS(), now)
        node.UpdateMatrices()
    for node in references.nodes_by_class(scene, "vtkMRMLCameraNode"):
        camera = node.GetCamera()
        camera.SetPosition(camera.GetFocalPoint() + camera.GetDistance() * head_to_ras[:, 1])
        camera.SetViewUp(head_to_ras[:, 2])
        node.ResetClippingRange()


def planes_of(volume: Node) -> dict[str, Node]:
    return {name: node for name in _PLANES if (node := references.current(volume, _role(name)))}


def show_planes(volume: Node, shown: bool = True) -> dict[str, Node]:
    """Draw the planes that the landmarks give as they are now, or remove them. Returns them by name."""
    return place_planes(volume, plane_poses(*cephalometry.construction_inputs(volume)) if shown else {})


def place_planes(volume: Node, poses: dict[str, np.ndarray]) -> dict[str, Node]:
    """Draw the planes that have these poses, by name, and remove the others."""
    nodes = planes_of(volume)
    for name in nodes.keys() - poses.keys():
        references.remove(nodes.pop(name))
    for name, pose in poses.items():
        node = nodes.get(name) or _add_plane(volume, name)
        nodes[name] = node
        node.GetDisplayNode().SetVisibility2D(
            False
        )  # A plane that lies in a slice view would tint all of it.
        x, y, normal, centre = (RAS_TO_LPS @ pose)[:3].T.tolist()
        if references.record(node).get("pose") != [x, y, normal, centre]:
            node.SetCenterWorld(centre)
            node.SetAxesWorld(x, y, normal)
            references.update_record(node, pose=[x, y, normal, centre])
    return nodes


def _role(name: str) -> str:
    return f"{name.title()}Plane"


def _add_plane(volume: Node, name: str) -> Node:
    node = references.add_node(volume, "vtkMRMLMarkupsPlaneNode", _role(name), f"{name} plane")
    node.SetPlaneType(node.PlaneTypePointNormal)
    node.SetCenterWorld([0.0, 0.0, 0.0])
    node.SetSizeMode(node.SizeModeAbsolute)
    node.SetSize(PLANE_MM, PLANE_MM)
    node.SetLocked(True)
    node.SetNthControlPointVisibility(0, False)
    display = node.GetDisplayNode()
    display.SetSelectedColor(_PLANES[name])
    display.SetFillOpacity(_PLANE_OPACITY)
    display.SetHandlesInteractive(False)
    display.SetPropertiesLabelVisibility(False)
    display.SetNormalVisibility(False)
    return node
