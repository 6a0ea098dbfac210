"""A cylinder at an implant site: a line whose two ends the user drags, and a model that follows it."""

from collections.abc import Container

import numpy as np
import slicer.util
import vtk

from ..anatomy.workup.implants import Cylinder
from ..anatomy.workup.types import Site
from ..core.structures import FDI
from ..geometry import apply
from . import references
from .volumes import Node, node_to_lps

_HANDLE = "Handle"
_COLOUR = (1.0, 0.85, 0.2)


def handle_of(volume: Node, tooth: int) -> Node | None:
    """Return the line node of a site's cylinder. Its first point is the top, and its second the tip."""
    return references.current(volume, f"{_HANDLE}{tooth}")


def handles_of(volume: Node) -> list[Node]:
    nodes = references.all_nodes(volume.GetScene())
    return [
        one for one in nodes if _HANDLE in str(references.role_of(one)) and references.scan_of(one) is volume
    ]


def show_only(volume: Node, teeth: Container[int]) -> None:
    """Hide the cylinders at places that are no longer sites, as after a tooth has been renumbered."""
    for tooth in (*FDI["upper"], *FDI["lower"]):
        if model := references.current(volume, f"{references.CYLINDER}{tooth}"):
            model.SetDisplayVisibility(tooth in teeth)


def cylinder_of(handle: Node) -> Cylinder:
    """Return the cylinder as it stands now, in the library's coordinates."""
    top_mm, tip_mm = apply(node_to_lps(handle), slicer.util.arrayFromMarkupsControlPoints(handle))
    record = references.record(handle)
    axis = (tip_mm - top_mm) / max(np.linalg.norm(tip_mm - top_mm), 1e-9)
    return Cylinder(top_mm, axis, record["diameter_mm"], record["length_mm"])


def show_cylinder(volume: Node, tooth: int, cylinder: Cylinder) -> Node:
    """Add a site's cylinder, or move the one that it has. Returns its line node."""
    handle = handle_of(volume, tooth) or _add_handle(volume, tooth)
    ends = apply(np.linalg.inv(node_to_lps(handle)), np.array([cylinder.top_mm, cylinder.tip_mm]))
    references.update_record(handle, diameter_mm=cylinder.diameter_mm, length_mm=cylinder.length_mm)
    with slicer.util.NodeModify(handle):
        for index, end in enumerate(ends.tolist()):
            if index == handle.GetNumberOfControlPoints():
                handle.AddControlPoint(end)
            handle.SetNthControlPointPosition(index, *end)
    handle.SetFixedNumberOfControlPoints(True)
    _draw(volume, tooth, ends, cylinder.diameter_mm)
    return handle


def dragged(before: Cylinder, now: Cylinder) -> Cylinder:
    """Dragging the top moves the whole cylinder, and dragging the tip turns it about its top."""
    is_moved = not np.allclose(now.top_mm, before.top_mm, atol=1e-3) or not now.axis.any()
    return Cylinder(now.top_mm, before.axis if is_moved else now.axis, now.diameter_mm, now.length_mm)


def section_through(site: Site, point_mm: np.ndarray) -> np.ndarray:
    """Return the cross-section of a site's ridge through a point, as ``sections.show_section`` takes it."""
    _, outward, deeper = site.place.axes
    up = deeper if site.place.jaw == "upper" else -deeper
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([-outward, up, np.cross(-outward, up), point_mm])
    return matrix


def _add_handle(volume: Node, tooth: int) -> Node:
    handle = references.add_node(volume, "vtkMRMLMarkupsLineNode", f"{_HANDLE}{tooth}", f"site {tooth}")
    display = handle.GetDisplayNode()
    display.SetSelectedColor(_COLOUR)
    display.SetPropertiesLabelVisibility(False)
    display.SetSnapMode(display.SnapModeUnconstrained)
    display.SetVisibility3D(False)  # There a drag is meant to turn the skull.
    return handle


def _draw(volume: Node, tooth: int, ends: np.ndarray, diameter_mm: float) -> None:
    role = f"{references.CYLINDER}{tooth}"
    model = references.current(volume, role)
    if model is None:
        model = references.add_node(volume, "vtkMRMLModelNode", role, f"cylinder {tooth}")
        model.GetDisplayNode().SetColor(_COLOUR)
        model.GetDisplayNode().SetVisibility2D(True)
        model.GetDisplayNode().SetSliceIntersectionThickness(2)
    line = vtk.vtkLineSource()
    line.SetPoint1(ends[0])
    line.SetPoint2(ends[1])
    tube = vtk.vtkTubeFilter()
    tube.SetInputConnection(line.GetOutputPort())
    tube.SetRadius(diameter_mm / 2)
    tube.SetNumberOfSides(48)
    tube.CappingOn()
    tube.Update()
    model.SetAndObservePolyData(tube.GetOutput())
