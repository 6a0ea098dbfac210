"""Records which scan each of our nodes belongs to, and what its role is. All of it is saved with the scene.

A node refers to its scan's volume node. But a volume's voxels or geometry can be replaced in place, so the
node also keeps *probes*: a few of the scan's grey values, with their positions. The probes, and anything else
that we store in a node, are in its *record*, which is an attribute that holds JSON.
"""

import json
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..geometry import apply
from .volumes import Node, ijk_to_ras, voxels_of

FORMAT_VERSION = 2
"""Version 2 added the anatomy, and the corrections of the further label maps, to the jaws' node. It also
stores the copy of a label map without its empty surroundings."""
CYLINDER = "Cylinder"
INTRAORAL_SCAN = "IntraoralScan"
"""The roles of these two kinds of model start so, and end in a tooth's number or a jaw."""
_ROLE = "CBCTJawSeg.Role"
_RECORD = "CBCTJawSeg.Record"
_SCAN = "CBCTJawSegScan"
_SCAN_TRANSFORM = "CBCTJawSegScanTransform"
_PROBES = 24
"""The number of probes. Noise alone makes it all but impossible for two scans to agree in so many voxels."""
_MIDDLE = (0.25, 0.75)
"""Probes are taken from this part of each axis. Outside it, two scans may hold the same padding."""
_TOLERANCE_VOXELS = 0.1
"""How far a probe may be from a voxel's centre: more than saving rounds by, and less than any real move."""

Probes = list[list[float]]


def add_node(volume: Node, class_name: str, role: str, suffix: str) -> Node:
    """Add a node for this scan, named after it and under its transform. It becomes the current one."""
    scene = volume.GetScene()
    node = scene.AddNewNodeByClass(class_name, scene.GenerateUniqueName(f"{volume.GetName()} {suffix}"))
    node.CreateDefaultDisplayNodes()
    attach(node, volume, role)
    make_current(node)
    return node


def give_role(node: Node, role: str) -> None:
    node.SetAttribute(_ROLE, role)


def attach(node: Node, volume: Node, role: str) -> None:
    """Tie a node to the scan as it is now."""
    give_role(node, role)
    node.SetNodeReferenceID(_SCAN, volume.GetID())
    _take_transform(node, volume)
    update_record(node, probes=probes_of(volume))


def nodes_by_class(scene: Node, class_name: str) -> list[Node]:
    """The scene's own ``GetNodesByClass`` returns a collection that is never freed, nor any scan in it."""
    return [node for node in scene.GetNodes() if node.IsA(class_name)]


def all_nodes(scene: Node) -> list[Node]:
    return [node for node in scene.GetNodes() if role_of(node)]


def nodes_of(volume: Node, role: str) -> list[Node]:
    """The scan's nodes with this role, oldest first."""
    nodes = all_nodes(volume.GetScene())
    return [node for node in nodes if role_of(node) == role and scan_of(node) is volume]


def current(volume: Node, role: str) -> Node | None:
    """The scan's node with this role that was made or chosen last."""
    return max(nodes_of(volume, role), key=lambda node: record(node).get("turn", 0), default=None)


def make_current(node: Node) -> None:
    update_record(node, turn=1 + max(record(other).get("turn", 0) for other in all_nodes(node.GetScene())))


def role_of(node: Node) -> str | None:
    return node.GetAttribute(_ROLE)


def scan_of(node: Node) -> Node | None:
    return node.GetNodeReference(_SCAN)


def record(node: Node) -> dict[str, Any]:
    """Return what we have stored in a node."""
    values = json.loads(node.GetAttribute(_RECORD) or "{}")
    check_version(values.get("version", FORMAT_VERSION))
    return values


def update_record(node: Node, **values: Any) -> None:
    node.SetAttribute(_RECORD, json.dumps(record(node) | values | {"version": FORMAT_VERSION}))


def check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"This scene was saved by a newer CBCTJawSeg (format {version}; this one reads "
            f"{FORMAT_VERSION}). Update the extension."
        )


def fits(node: Node, volume: Node) -> bool:
    """Return False if the node was made for another scan, or for this one before it was changed."""
    return role_of(node) is None or matches(record(node)["probes"], volume)


def follow_scan(volume: Node) -> None:
    """If the scan was put under another transform, put its nodes there too."""
    for node in all_nodes(volume.GetScene()):
        left_behind = node.GetNodeReference(_SCAN_TRANSFORM) is not volume.GetParentTransformNode()
        if scan_of(node) is volume and left_behind and fits(node, volume):
            _take_transform(node, volume)


def show_only(volume: Node) -> None:
    """Show the scan's current nodes, and hide all others, which would look like a part of its result."""
    for node in all_nodes(volume.GetScene()):
        if _is_drawn(node):
            node.SetDisplayVisibility(node is current(volume, node.GetAttribute(_ROLE)))


def hide_others(volume: Node) -> None:
    """Hide what belongs to other scans, or to earlier results. What the user has hidden stays hidden."""
    for node in all_nodes(volume.GetScene()):
        if _is_drawn(node) and node is not current(volume, node.GetAttribute(_ROLE)):
            node.SetDisplayVisibility(False)


def is_intraoral_scan(node: Node) -> bool:
    return str(role_of(node)).startswith(INTRAORAL_SCAN)


def _is_drawn(node: Node) -> bool:
    """Distance maps and the opened mouth are models too, but look after their own visibility."""
    is_model = is_intraoral_scan(node) or str(role_of(node)).startswith(CYLINDER)
    return is_model or node.IsA("vtkMRMLSegmentationNode") or node.IsA("vtkMRMLMarkupsNode")


def probes_of(volume: Node) -> Probes:
    """Sample the middle of the scan. Each row is a RAS position and the grey value there."""
    voxels = voxels_of(volume)
    ijk = (np.random.default_rng(0).uniform(*_MIDDLE, (_PROBES, 3)) * voxels.shape[::-1]).astype(int)
    ras = apply(ijk_to_ras(volume), ijk)
    return np.c_[ras, np.nan_to_num(voxels[tuple(ijk.T[::-1])])].tolist()


def matches(probes: Probes, volume: Node) -> bool:
    """Return whether the scan still has the probes' grey values.

    They are looked up by position, because Slicer reverses the slices of a left-handed volume on loading.
    """
    if volume.GetImageData() is None:
        return False
    voxels = voxels_of(volume)
    rows = np.array(probes)
    ijk = apply(np.linalg.pinv(ijk_to_ras(volume)), rows[:, :3])
    index = np.rint(ijk).astype(int)
    if (
        np.abs(ijk - index).max() > _TOLERANCE_VOXELS
        or index.min() < 0
        or (index >= voxels.shape[2::-1]).any()
    ):
        return False
    return np.array_equal(np.nan_to_num(voxels[tuple(index.T[::-1])]), rows[:, 3])


def _take_transform(node: Node, volume: Node) -> None:
    node.SetNodeReferenceID(_SCAN_TRANSFORM, volume.GetTransformNodeID())
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())


def is_scan(node: Node | None) -> bool:
    """Whether a node can be a patient's scan. Label maps and the volumes that we add cannot."""
    if node is None or node.GetClassName() != "vtkMRMLScalarVolumeNode":
        return False
    return not (role_of(node) or node.GetHideFromEditors())


def remove(node: Node) -> None:
    """Remove a node from the scene, with its display and storage nodes."""
    scene = node.GetScene()
    helpers = [node.GetNthDisplayNode(index) for index in range(node.GetNumberOfDisplayNodes())]
    for part in filter(None, [node, node.GetStorageNode(), *helpers]):
        if scene.IsNodePresent(part):
            scene.RemoveNode(part)
