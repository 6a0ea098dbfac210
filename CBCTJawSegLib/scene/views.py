"""Moves the slice views and the camera."""

from collections.abc import Sequence

import numpy as np
import slicer.util

from ..core.structures import MANDIBLE
from . import references, results, segments
from .volumes import Node

_FROM_FRONT_RIGHT = np.array([0.5, 0.85, 0.15])
"""The RAS direction from the jaws to the camera."""
_MARGIN = 0.85
"""The camera shows a ball this many times as wide as the diagonal of the mandible's box."""


def composite_of(view: Node) -> Node:
    """Return the node that says which volumes a slice view shows."""
    composites = references.nodes_by_class(view.GetScene(), "vtkMRMLSliceCompositeNode")
    return next((one for one in composites if one.GetLayoutName() == view.GetLayoutName()), None)


def background_of(view: Node) -> Node | None:
    composite = composite_of(view)
    node_id = composite and composite.GetBackgroundVolumeID()
    return view.GetScene().GetNodeByID(node_id) if node_id else None


def scan_views(scene: Node) -> list[Node]:
    """Return the slice views, apart from one that shows the panoramic view."""
    views = references.nodes_by_class(scene, "vtkMRMLSliceNode")
    return [view for view in views if not (shown := background_of(view)) or not shown.GetHideFromEditors()]


def jump_to(scene: Node, point_ras: Sequence[float]) -> None:
    for view in scan_views(scene):
        view.JumpSliceByCentering(*point_ras)


def look_at_jaws(jaws: Node) -> None:
    """Fill the 3D view and the slice views with the jaws."""
    scene = jaws.GetScene()
    boxes = segments.corners_of(jaws)
    values = {key: value for key, value in results.structure_values(jaws).items() if key in boxes}
    if not values:
        return
    mandibles = [key for key, value in values.items() if value == MANDIBLE]
    own = np.concatenate([boxes[key] for key in mandibles or values])
    corners = np.zeros((2, 3))
    for corner, end in zip(corners, (own.min(axis=0), own.max(axis=0)), strict=True):
        jaws.TransformPointToWorld(end, corner)
    centre = corners.mean(axis=0)
    radius_mm = _MARGIN * np.linalg.norm(corners[1] - corners[0]) / 2
    for view in scan_views(scene):
        view.JumpSliceByCentering(*centre)
        width_mm, height_mm, depth_mm = view.GetFieldOfView()
        zoom = min(2 * radius_mm / min(width_mm, height_mm), 1)
        view.SetFieldOfView(zoom * width_mm, zoom * height_mm, depth_mm)
    for view in references.nodes_by_class(scene, "vtkMRMLViewNode"):
        view.SetBoxVisible(False)
        view.SetAxisLabelsVisible(False)
    aim_camera(scene, centre, radius_mm)


def aim_camera(scene: Node, centre: np.ndarray, radius_mm: float) -> None:
    """Fill the 3D view with a ball, seen from the front and the right."""
    for node in references.nodes_by_class(scene, "vtkMRMLCameraNode"):
        distance_mm = radius_mm / np.tan(np.radians(node.GetViewAngle() / 2))
        with slicer.util.NodeModify(node):
            node.SetFocalPoint(centre)
            node.SetPosition(centre + distance_mm * _FROM_FRONT_RIGHT / np.linalg.norm(_FROM_FRONT_RIGHT))
            node.SetViewUp(0, 0, 1)
            node.SetParallelScale(radius_mm)
        node.ResetClippingRange()


def show_all_depths(scene: Node) -> None:
    """A saved scene's camera may cut off what is near or far."""
    for node in references.nodes_by_class(scene, "vtkMRMLCameraNode"):
        node.ResetClippingRange()
