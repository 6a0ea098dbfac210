"""Opens the mouth in the 3D view. The segments are not touched: copies of the lower surfaces are turned.

The copies are ordinary nodes, so a scene that is saved with the mouth open comes back that way.
"""

import numpy as np
import slicer.util
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from ..anatomy.hinge import Hinge, find_hinge
from ..core.structures import STRUCTURES
from . import references, results
from .volumes import RAS_TO_LPS, Node

ROLE = "OpenedMouth"
_TURN = "CBCTJawSegMouthTurn"
_COPY = "CBCTJawSegMouthCopy"
_FLIP = RAS_TO_LPS[:3, :3]
"""Converts a point or a direction between RAS and LPS, either way."""


def opening_degrees(segmentation: Node) -> float:
    turn = segmentation.GetNodeReference(_TURN)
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
    hidden = references.record(segmentation).get("hidden_for_mouth")
    if hidden is None:
        return
    references.update_record(segmentation, hidden_for_mouth=None)
    if display := segmentation.GetDisplayNode():
        for segment_id in hidden:
            display.SetSegmentVisibility3D(segment_id, True)
    for node in filter(None, [*copies(segmentation), segmentation.GetNodeReference(_TURN)]):
        references.remove(node)


def close_others(scene: Node, segmentation: Node | None) -> None:
    """Close every mouth except this segmentation's, including any whose segmentation has been deleted."""
    for node in references.all_nodes(scene):
        if node is not segmentation and references.role_of(node) == results.ROLE:
            close_mouth(node)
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
    display = segmentation.GetDisplayNode()
    turn = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode", "Opened mouth")
    references.give_role(turn, ROLE)
    segmentation.SetNodeReferenceID(_TURN, turn.GetID())
    segmentation.CreateClosedSurfaceRepresentation()
    hidden = []
    points = []
    for segment_id, value in results.structure_values(segmentation).items():
        shown = display.GetSegmentVisibility(segment_id) and display.GetSegmentVisibility3D(segment_id)
        if STRUCTURES[value].jaw != "lower" or not shown:
            continue
        surface = _in_world(segmentation, segment_id)
        segment = segmentation.GetSegmentation().GetSegment(segment_id)
        if not surface.GetNumberOfPoints():
            continue
        model = scene.AddNewNodeByClass("vtkMRMLModelNode", f"Opened mouth - {segment.GetName()}")
        references.give_role(model, ROLE)
        model.SetAndObservePolyData(surface)
        model.CreateDefaultDisplayNodes()
        model.GetDisplayNode().SetColor(segment.GetColor())
        model.GetDisplayNode().SetScalarVisibility(False)
        model.SetAndObserveTransformNodeID(turn.GetID())
        segmentation.AddNodeReferenceID(_COPY, model.GetID())
        display.SetSegmentVisibility3D(segment_id, False)
        hidden.append(segment_id)
        points.append(vtk_to_numpy(surface.GetPoints().GetData()))
    references.update_record(segmentation, hidden_for_mouth=hidden)
    hinge = find_hinge(np.concatenate(points or [np.zeros((1, 3))]) @ _FLIP)
    references.update_record(turn, hinge=(np.array([hinge.point_mm, hinge.axis]) @ _FLIP).tolist())
    return turn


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
