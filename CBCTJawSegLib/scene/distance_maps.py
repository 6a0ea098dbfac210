"""Shows distance maps as coloured models. While one is shown, the scan's segmentation is hidden in 3D."""

from collections.abc import Mapping

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from ..analysis.findings import ColouredSurface
from ..core.meshes.mesh import Mesh
from . import references
from .models import poly_data_of
from .volumes import Node

ROLE = "DistanceMap"


def maps_of(volume: Node) -> dict[str, Node]:
    """Return the scan's maps by name, which is ``ASYMMETRY_MAP`` or, for example, "mandible change"."""
    return {references.record(model)["shows"]: model for model in references.nodes_of(volume, ROLE)}


def legend_of(model: Node) -> str:
    return references.record(model)["legend"]


def show_maps(volume: Node, surfaces: Mapping[str, ColouredSurface], to_lps: np.ndarray) -> list[Node]:
    """Replace the scan's maps with these. ``to_lps`` is the matrix that the scan had when they were made."""
    remove_maps(volume)
    models = [_add_model(volume, name, surface, np.linalg.inv(to_lps)) for name, surface in surfaces.items()]
    show_only(volume)
    return models


def hide_maps(volume: Node) -> None:
    for model in references.nodes_of(volume, ROLE):
        model.SetDisplayVisibility(False)
    show_only(volume)


def remove_maps(volume: Node) -> None:
    for model in references.nodes_of(volume, ROLE):
        colours = model.GetDisplayNode() and model.GetDisplayNode().GetColorNode()
        references.remove(model)
        if colours is not None and references.role_of(colours):
            volume.GetScene().RemoveNode(colours)
    show_only(volume)


def show_only(volume: Node) -> None:
    """Hide other scans' maps, which could be taken for this one's, and the surfaces that would cover its own.

    What was hidden here is noted, so that a visibility that the user has chosen is otherwise left alone.
    """
    for node in references.all_nodes(volume.GetScene()):
        display = node.IsA("vtkMRMLDisplayableNode") and node.GetDisplayNode()
        ours = references.scan_of(node) is volume
        if display and references.role_of(node) == ROLE:
            if not ours and display.GetVisibility():
                references.update_record(node, set_aside=True)
                display.SetVisibility(False)
            elif ours and references.record(node).get("set_aside"):
                references.update_record(node, set_aside=False)
                display.SetVisibility(True)
        elif display and ours and (node.IsA("vtkMRMLSegmentationNode") or references.is_intraoral_scan(node)):
            covered = any(model.GetDisplayVisibility() for model in maps_of(volume).values())
            if covered and display.GetVisibility3D():
                references.update_record(node, behind_maps=True)
                display.SetVisibility3D(False)
            elif not covered and references.record(node).get("behind_maps"):
                references.update_record(node, behind_maps=False)
                display.SetVisibility3D(True)


def _add_model(volume: Node, name: str, surface: ColouredSurface, to_node: np.ndarray) -> Node:
    mesh = poly_data_of(Mesh(surface.vertices_mm, surface.triangles).moved(to_node))
    distances = numpy_to_vtk(surface.distances_mm, deep=True)
    distances.SetName("distance_mm")
    mesh.GetPointData().SetScalars(distances)
    model = references.add_node(volume, "vtkMRMLModelNode", ROLE, name)
    model.SetAndObservePolyData(mesh)
    references.update_record(model, shows=name, legend=surface.legend)
    display = model.GetDisplayNode()
    display.SetActiveScalar("distance_mm", vtk.vtkAssignAttribute.POINT_DATA)
    display.SetAndObserveColorNodeID(_add_colours(volume.GetScene(), surface).GetID())
    display.SetScalarRangeFlag(display.UseManualScalarRange)
    display.SetScalarRange(-surface.limit_mm, surface.limit_mm)
    display.SetScalarVisibility(True)
    display.SetVisibility2D(True)
    return model


def _add_colours(scene: Node, surface: ColouredSurface) -> Node:
    node = slicer.vtkMRMLColorTableNode()
    node.SetName(scene.GenerateUniqueName("Distance colours"))
    node.SetTypeToUser()
    node.SetNumberOfColors(len(surface.colours))
    for index, colour in enumerate(surface.colours.tolist()):
        node.SetColor(index, str(index), *colour, 1.0)
    references.give_role(node, f"{ROLE}Colours")
    return scene.AddNode(node)
