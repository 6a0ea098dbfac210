"""Opens the mouth in the 3D view. The segments are not touched: copies of the lower surfaces are turned.

The copies are ordinary nodes, so a scene that is saved with the mouth open comes back that way.
"""

import numpy as np
import slicer.util
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from ..anatomy.hinge import Hinge, find_hinge
from ..core.structures import EXTRAS, STRUCTURES
from . import extras, references, results, segments
from .volumes import RAS_TO_LPS, Node

ROLE = "OpenedMouth"
_TURN = "CBCTJawSegMouthTurn"
_COPY = "CBCTJawSegMouthCopy"
_FLIP = RAS_TO_LPS[:3, :3]
"""Converts a point or a direction between RAS and LPS, either way."""


def opening_degrees(segmentation: Node | None) -> float:
    turn = segmentation and segmentation.GetNodeReference(_TURN)
    return 0.0 if turn is None else references.record(turn)["degrees"]


def open_mouth(segmentation: Node, degrees: float) -> None:
    if not degrees:
        close_mouth(segmentation)
        return
    turn = segmentation.GetNodeReference(_TURN) or _copy_lower_jaw(segmentation)
    references.update_record(turn, degrees=degrees)
    point, axis = np.array(references.record(turn)["hinge"]) @ _FLIP
    opening = RAS_TO_LPS @ Hinge(point, axis).opening(degrees) @ RAS_TO_LPS
    slicer.util.updateTransformMatrixFromArray(turn, opening)


def close_mouth(segmentation: Node) -> None:
    if references.record(segmentation).get("hidden_for_mouth") is None:
        return
    scan = references.scan_of(segmentation)
    for node in (segmentation, *(extras.current(scan).values() if scan else ())):
        _show_hidden_segments(node)
    for node in filter(None, [*copies(segmentation), segmentation.GetNodeReference(_TURN)]):
        references.remove(node)


def _show_hidden_segments(node: Node) -> None:
    hidden = references.record(node).get("hidden_for_mouth")
    if hidden is not None:
        references.update_record(node, hidden_for_mouth=None)
        for segment_id in hidden if node.GetDisplayNode() else ():
            node.GetDisplayNode().SetSegmentVisibility3D(segment_id, True)


def close_others(scene: Node, segmentation: Node | None) -> None:
    """Close every mouth except this segmentation's, including any whose segmentation has been deleted."""
    for node in references.all_nodes(scene):
        if node is not segmentation and references.role_of(node) == results.ROLE:
            close_mouth(node)
    if not opening_degrees(segmentation):
        for node in references.all_nodes(scene):
            _show_hidden_segments(node)
    ours = [*copies(segmentation), segmentation.GetNodeReference(_TURN)] if segmentation else []
    for node in references.all_nodes(scene):
        if references.role_of(node) == ROLE and node not in ours:
            references.remove(node)


def copies(segmentation: Node) -> list[Node]:
    count = segmentation.GetNumberOfNodeReferences(_COPY)
    return [segmentation.GetNthNodeReference(_COPY, index) for index in range(count)]


def _copy_lower_jaw(segmentation: Node) -> Node:
    """Replace the lower surfaces in 3D with copies under a new transform, and return that transform."""
    close_mouth(segmentation)  # Copies may be left over if the user has deleted the transform.
    scene = segmentation.GetScene()
    turn = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode", "Opened mouth")
    references.give_role(turn, ROLE)
    segmentation.SetNodeReferenceID(_TURN, turn.GetID())
    segments.show_in_3d(segmentation)
    lower = [
        key
        for key, value in results.structure_values(segmentation).items()
        if STRUCTURES[value].jaw == "lower"
    ]
    models = _copy_segments(segmentation, lower)
    for name, node in extras.current(results.scan_of(segmentation)).items():
        values = extras.values_of(node, name)
        models += _copy_segments(
            node, [key for key, value in values.items() if EXTRAS[name][value].jaw == "lower"]
        )
    for model in models:
        model.SetAndObserveTransformNodeID(turn.GetID())
        segmentation.AddNodeReferenceID(_COPY, model.GetID())
    surfaces = [_in_world(segmentation, segment_id) for segment_id in lower]
    points = [vtk_to_numpy(one.GetPoints().GetData()) for one in surfaces if one.GetNumberOfPoints()]
    hinge = find_hinge(np.concatenate(points or [np.zeros((1, 3))]) @ _FLIP)
    references.update_record(turn, hinge=(np.array([hinge.point_mm, hinge.axis]) @ _FLIP).tolist())
    return turn


def _copy_segments(node: Node, segment_ids: list[str]) -> list[Node]:
    """Hide those of the segments that are shown in 3D, and return a model that looks like each."""
    display = node.GetDisplayNode()
    is_shown = display.GetVisibility() and display.GetVisibility3D()
    shown = [
        key
        for key in segment_ids
        if is_shown and display.GetSegmentVisibility(key) and display.GetSegmentVisibility3D(key)
    ]
    references.update_record(node, hidden_for_mouth=shown)
    models = []
    for segment_id in shown:
        segments.show_in_3d(node)
        segment = node.GetSegmentation().GetSegment(segment_id)
        model = node.GetScene().AddNewNodeByClass("vtkMRMLModelNode", f"Opened mouth - {segment.GetName()}")
        references.give_role(model, ROLE)
        model.SetAndObservePolyData(_in_world(node, segment_id))
        model.CreateDefaultDisplayNodes()
        model.GetDisplayNode().SetColor(segment.GetColor())
        model.GetDisplayNode().SetOpacity(display.GetOpacity3D())
        model.GetDisplayNode().SetFrontfaceCulling(display.GetFrontfaceCulling())
        model.GetDisplayNode().SetScalarVisibility(False)
        display.SetSegmentVisibility3D(segment_id, False)
        models.append(model)
    return models


def _in_world(segmentation: Node, segment_id: str) -> Node:
    surface = vtk.vtkPolyData()
    to_world = vtk.vtkGeneralTransform()
    segmentation.GetClosedSurfaceRepresentation(segment_id, surface)
    parent = segmentation.GetParentTransformNode()
    if parent is None or not surface.GetNumberOfPoints():
        return surface
    parent.GetTransformToWorld(to_world)
    in_world = vtk.vtkTransformPolyDataFilter()
    in_world.SetInputData(surface)
    in_world.SetTransform(to_world)
    in_world.Update()
    return in_world.GetOutput()
