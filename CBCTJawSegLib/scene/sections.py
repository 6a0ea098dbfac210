"""Shows a cross-section in the yellow slice view, and the panoramic view beside it in the green one.

The panoramic view is a picture in a hidden volume. That lies far outside the scan, so that no segment or
point is drawn over it. Each view records how it was before, so it can be put back even in a saved scene.
"""

import json

import numpy as np
import slicer
import slicer.util
from PIL import Image

from . import references, views
from .volumes import Node, in_world

_SECTION_VIEW = "Yellow"
_PANORAMA_VIEW = "Green"
_PANORAMA = "Panorama"
_BEFORE = "CBCTJawSegBefore"
_FAR_MM = 5000.0
_OWN_VIEW_GROUP = 31
"""Slicer moves the slices of a view group together, and this view must not follow the others."""


def show_section(volume: Node, section: np.ndarray, height_mm: float | None = None) -> None:
    """Show a section, which is a matrix as :meth:`..anatomy.sections.Route.section` gives it.

    The view is zoomed to ``height_mm``. Without that, it keeps its zoom.
    """
    scene = volume.GetScene()
    centre_mm = section[:3, 3]
    to_ras = np.eye(4)
    to_ras[:3, 3] = in_world(volume, centre_mm)
    for axis in range(3):
        direction = in_world(volume, centre_mm + section[:3, axis]) - to_ras[:3, 3]
        to_ras[:3, axis] = direction / np.linalg.norm(direction)
    for view in views.scan_views(scene):
        if view.GetLayoutName() == _SECTION_VIEW:
            _take(view, to_ras, (0.0, height_mm or view.GetFieldOfView()[1]))
        else:
            view.JumpSliceByOffsetting(*to_ras[:3, 3])


def show_panorama(volume: Node, picture: Image.Image) -> None:
    scene = volume.GetScene()
    view = scene.GetSingletonNode(_PANORAMA_VIEW, "vtkMRMLSliceNode")
    if view is None:
        return
    node = references.current(volume, _PANORAMA) or _add_panorama(volume)
    slicer.util.updateVolumeFromArray(node, np.asarray(picture)[None, ::-1].copy())
    node.Modified()
    if views.background_of(view) is not node:
        to_ras = np.eye(4)
        to_ras[:3, 3] = picture.width / 2, picture.height / 2, _FAR_MM
        _take(view, to_ras, picture.size)
        view.SetViewGroup(_OWN_VIEW_GROUP)
        views.composite_of(view).SetBackgroundVolumeID(node.GetID())


def is_shown(scene: Node) -> bool:
    return any(view.GetAttribute(_BEFORE) for view in references.nodes_by_class(scene, "vtkMRMLSliceNode"))


def end_sections(scene: Node, volume: Node | None) -> None:
    """Put the two views back as they were, with this scan in place of the panoramic view."""
    for view in references.nodes_by_class(scene, "vtkMRMLSliceNode"):
        if before := json.loads(view.GetAttribute(_BEFORE) or "null"):
            view.RemoveAttribute(_BEFORE)
            view.SetViewGroup(before["group"])
            _place(view, np.array(before["to_ras"]), (0.0, before["height_mm"]))
            if not references.is_scan(views.background_of(view)):
                views.composite_of(view).SetBackgroundVolumeID(volume and volume.GetID())
    for node in references.all_nodes(scene):
        if references.role_of(node) == _PANORAMA:
            references.remove(node)


def _take(view: Node, to_ras: np.ndarray, least_size_mm: tuple[float, float]) -> None:
    """Move a view, and record the first time how it was before."""
    if not view.GetAttribute(_BEFORE):
        before = {
            "to_ras": slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS()).tolist(),
            "height_mm": view.GetFieldOfView()[1],
            "group": view.GetViewGroup(),
        }
        view.SetAttribute(_BEFORE, json.dumps(before))
    _place(view, to_ras, least_size_mm)


def _place(view: Node, to_ras: np.ndarray, least_size_mm: tuple[float, float]) -> None:
    columns, rows, _ = view.GetDimensions()
    pixel_mm = max(least_size_mm[0] / columns, least_size_mm[1] / rows)
    with slicer.util.NodeModify(view):
        slicer.util.updateVTKMatrixFromArray(view.GetSliceToRAS(), to_ras)
        view.SetXYZOrigin(0, 0, 0)
        view.SetFieldOfView(columns * pixel_mm, rows * pixel_mm, view.GetFieldOfView()[2])
        view.UpdateMatrices()


def _add_panorama(volume: Node) -> Node:
    node = slicer.vtkMRMLVectorVolumeNode()
    node.SetName(f"{volume.GetName()} panoramic view")
    node.SetHideFromEditors(True)
    node.SetOrigin(0, 0, _FAR_MM)
    node.SetVoxelVectorType(node.VoxelVectorTypeColorRGB)
    volume.GetScene().AddNode(node)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().AutoWindowLevelOff()
    node.GetDisplayNode().SetWindowLevelMinMax(0, 255)
    references.attach(node, volume, _PANORAMA)
    node.SetAndObserveTransformNodeID(None)
    return node
