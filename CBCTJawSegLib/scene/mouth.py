"""Opens the mouth in the 3D view. The segments are not touched: copies of the lower surfaces are turned.

The copies are ordinary nodes, so a scene that is saved with the mouth open comes back that way.
"""

import numpy as np
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from ..core.structures import STRUCTURES
from . import references, results
from .volumes import Node

ROLE = "OpenedMouth"
_TURN = "CBCTJawSegMouthTurn"
_COPY = "CBCTJawSegMouthCopy"
_LEAST_CONDYLE_DISTANCE_MM = 60.0
"""Narrower than a small child's jaw: two points that are closer are not both condyles."""
_LEAST_SIDEWAYS_RATIO = 3
"""The line between the condyles runs sideways, to within about 20 degrees."""


def opening_degrees(segmentation: Node) -> float:
    turn = segmentation.GetNodeReference(_TURN)
    return 0.0 if turn is None else references.record(turn)["degrees"]


def open_mouth(segmentation: Node, degrees: float) -> None:
    if not degrees:
        close_mouth(segmentation)
        return
    turn = segmentation.GetNodeReference(_TURN) or _hang_lower_jaw(segmentation)
    references.note(turn, degrees=degrees)
    pivot, axis = np.array(references.record(turn)["hinge"])
    rotation = vtk.vtkTransform()
    rotation.Translate(pivot)
    rotation.RotateWXYZ(-degrees, axis)
    rotation.Translate(-pivot)
    turn.SetMatrixTransformToParent(rotation.GetMatrix())


def close_mouth(segmentation: Node) -> None:
    hidden = references.record(segmentation).get("hidden_for_mouth")
    if hidden is None:
        return
    references.note(segmentation, hidden_for_mouth=None)
    if display := segmentation.GetDisplayNode():
        for segment_id in hidden:
            display.SetSegmentVisibility3D(segment_id, True)
    for node in filter(None, [*copies(segmentation), segmentation.GetNodeReference(_TURN)]):
        results.remove(node)


def close_others(scene: Node, segmentation: Node | None) -> None:
    """Close every mouth but this one, also those whose segmentation has been deleted."""
    for node in references.all_nodes(scene):
        if node is not segmentation and references.role_of(node) == results.ROLE:
            close_mouth(node)
    ours = [*copies(segmentation), segmentation.GetNodeReference(_TURN)] if segmentation else []
    for node in references.all_nodes(scene):
        if references.role_of(node) == ROLE and node not in ours:
            results.remove(node)


def copies(segmentation: Node) -> list[Node]:
    count = segmentation.GetNumberOfNodeReferences(_COPY)
    return [segmentation.GetNthNodeReference(_COPY, index) for index in range(count)]


def _hang_lower_jaw(segmentation: Node) -> Node:
    close_mouth(segmentation)  # in case somebody has deleted the transform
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
    references.note(segmentation, hidden_for_mouth=hidden)
    references.note(turn, hinge=np.array(_hinge(np.concatenate(points or [np.zeros((1, 3))]))).tolist())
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


def _hinge(points_ras: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A point on the axis through both condyles, and its direction, which is to the patient's right.

    A condyle is the point of its side that is furthest up and back. Where the scan has cut them off, the
    top of the ramus serves.
    """
    up_and_back = points_ras @ [0.0, -1.0, 1.0]
    sideways = points_ras[:, 0] - (points_ras[:, 0].min() + points_ras[:, 0].max()) / 2
    right, left = (
        points_ras[np.where(side, up_and_back, -np.inf).argmax()] for side in (sideways > 0, sideways <= 0)
    )
    across = (right - left).astype(float)
    if across[0] < max(_LEAST_CONDYLE_DISTANCE_MM, _LEAST_SIDEWAYS_RATIO * np.abs(across[1:]).max()):
        return points_ras[up_and_back.argmax()].astype(float), np.array([1.0, 0.0, 0.0])
    return (right + left).astype(float) / 2, across / np.linalg.norm(across)
