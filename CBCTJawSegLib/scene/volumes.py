"""Converts between volume nodes and SimpleITK images, and between Slicer's RAS and the library's LPS."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
import slicer.util
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from ..core.errors import InputError
from ..core.landmark_types import Landmark, Point
from ..core.voxels import image_of
from ..geometry import Grid, apply
from ..reading.scan import SIMULATED_KEY

Node = Any
"""An MRML node or scene. Slicer's classes come without type information."""

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])

_REVERSED = [2, 1, 0, 3]
"""The columns that turn a matrix for Slicer's index (i, j, k) into one for an array's, and back."""
_WINDOW_PERCENTILES = [2, 99.7]
"""The display window runs from air to enamel. Slicer's automatic one would show bone and teeth as white."""
_MAX_IGNORED_WARP_VOXELS = 0.5
"""A smaller warp than this changes no label, and is ignored.

Slicer's DICOM loader adds such a warp as soon as a slice's position is 0.001 mm off.
"""
_WARP_SAMPLES = 9
"""A warp is measured at this many points along each side of every slice, which is quick enough to repeat."""
_MAX_SHEAR = 1e-4
"""Two axes count as perpendicular if their cosine is below this, which allows for a rounded matrix."""


def check_volume(volume: Node) -> None:
    if not isinstance(volume, slicer.vtkMRMLScalarVolumeNode):
        raise InputError("The scan must be a volume node.")
    if volume.GetScene() is None:
        raise InputError("The scan is not in a scene.")
    if volume.IsA("vtkMRMLLabelMapVolumeNode"):
        raise InputError("This volume is a label map, not a scan.")
    data = volume.GetImageData()
    if data is None or data.GetPointData().GetScalars() is None or not data.GetNumberOfPoints():
        raise InputError("The scan is empty.")
    if data.GetNumberOfScalarComponents() != 1 or volume.IsA("vtkMRMLTensorVolumeNode"):
        raise InputError("The volume holds colours or vectors, not the grey values of a scan.")


def is_simulated(volume: Node) -> bool:
    return volume.GetAttribute(SIMULATED_KEY) is not None


def ijk_to_ras(volume: Node) -> np.ndarray:
    """Return the matrix from a voxel index to the volume's own coordinates, before any parent transform."""
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    start = np.eye(4)
    start[:3, 3] = volume.GetImageData().GetExtent()[::2]
    return slicer.util.arrayFromVTKMatrix(matrix) @ start


def is_warped(volume: Node) -> bool:
    """Whether a parent transform bends or shears the voxel grid."""
    return _parent_matrix(volume) is None


def node_to_lps(volume: Node) -> np.ndarray:
    """Return the matrix from the volume's own RAS coordinates to the LPS coordinates of the library.

    A parent transform that moves, turns, mirrors or scales the scan is applied, so that up and left are
    where the user sees them. A warp is not: the scan is segmented as it is, and the result is warped with it.
    """
    parent = _parent_matrix(volume)
    return RAS_TO_LPS if parent is None else RAS_TO_LPS @ parent


def moved_point(matrix: np.ndarray, point: Sequence[float] | np.ndarray) -> Point:
    x, y, z = apply(matrix, tuple(point)).tolist()
    return x, y, z


def moved_landmark(matrix: np.ndarray, mark: Landmark) -> Landmark:
    return (
        mark if mark.position_mm is None else replace(mark, position_mm=moved_point(matrix, mark.position_mm))
    )


def image_from_volume(volume: Node, to_lps: np.ndarray) -> sitk.Image:
    image = image_on_grid(voxels_of(volume), volume, to_lps)
    if is_simulated(volume):
        image.SetMetaData(SIMULATED_KEY, volume.GetAttribute(SIMULATED_KEY))
    return image


def image_on_grid(voxels: np.ndarray, volume: Node, to_lps: np.ndarray) -> sitk.Image:
    """An image of ``voxels`` (k, j, i), which lie on the volume's grid. See :func:`image_of`."""
    return grid_of(volume, to_lps).place(image_of(voxels))


def grid_of(volume: Node, to_lps: np.ndarray) -> Grid:
    ijk_to_lps = to_lps @ ijk_to_ras(volume)
    if not (np.isfinite(ijk_to_lps).all() and np.linalg.matrix_rank(ijk_to_lps[:3, :3]) == 3):
        raise InputError("The scan's voxels have no size. Check its spacing and its transform.")
    return Grid(voxels_of(volume).shape, ijk_to_lps[:, _REVERSED])


def image_to_ras(image: sitk.Image, to_lps: np.ndarray) -> np.ndarray:
    """Return the matrix from an image's index (i, j, k) to the coordinates of a node."""
    return np.linalg.inv(to_lps) @ Grid.of(image).index_to_mm[:, _REVERSED]


def add_volume(scene: Node, image: sitk.Image, name: str, to_lps: np.ndarray = RAS_TO_LPS) -> Node:
    voxels = sitk.GetArrayViewFromImage(image)
    if voxels.dtype.itemsize == 8 and voxels.dtype.kind in "iu":  # Slicer has no 64-bit integer volumes
        voxels = voxels.astype(np.float64)
    volume = slicer.vtkMRMLScalarVolumeNode()
    volume.SetName(scene.GenerateUniqueName(name))
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(image_to_ras(image, to_lps)))
    slicer.util.updateVolumeFromArray(volume, voxels)
    if image.HasMetaDataKey(SIMULATED_KEY):
        volume.SetAttribute(SIMULATED_KEY, image.GetMetaData(SIMULATED_KEY))
    # It is added only when complete, because a node selector takes it at once and the views are fitted to it.
    scene.AddNode(volume)
    volume.CreateDefaultDisplayNodes()
    sample = voxels[::3, ::3, ::3]
    if len(inside := sample[sample > sample.min()]):
        volume.GetDisplayNode().AutoWindowLevelOff()
        volume.GetDisplayNode().SetWindowLevelMinMax(*np.percentile(inside, _WINDOW_PERCENTILES).tolist())
    return volume


def voxels_of(volume: Node) -> np.ndarray:
    """A view of the voxels, indexed k, j, i."""
    return slicer.util.arrayFromVolume(volume)


def _parent_matrix(volume: Node) -> np.ndarray | None:
    """Combine the volume's linear transforms into one matrix. Returns None if the scan is bent or sheared."""
    to_world = np.eye(4)
    parent = volume.GetParentTransformNode()
    if parent is None:
        return to_world
    while parent is not None:
        if parent.IsLinear():
            to_world = slicer.util.arrayFromTransformMatrix(parent) @ to_world
        parent = parent.GetParentTransformNode()
    axes = (to_world @ ijk_to_ras(volume))[:3, :3]
    lengths = np.linalg.norm(axes, axis=0)
    perpendicular = np.all(
        np.abs(axes.T @ axes - np.diag(lengths**2)) <= _MAX_SHEAR * np.outer(lengths, lengths)
    )
    return to_world if perpendicular and _warp_voxels(volume, to_world) < _MAX_IGNORED_WARP_VOXELS else None


def _warp_voxels(volume: Node, to_world: np.ndarray) -> float:
    """How far the volume's transforms take its voxels from where the matrix ``to_world`` would."""
    if volume.GetParentTransformNode().IsTransformToWorldLinear():
        return 0.0
    columns, rows, slices = volume.GetImageData().GetDimensions()
    across = (np.linspace(0, size - 1, _WARP_SAMPLES) for size in (columns, rows))
    ijk = np.reshape(np.meshgrid(*across, np.arange(slices)), (3, -1)).T
    transform = vtk.vtkGeneralTransform()
    own = vtk.vtkPoints()
    seen = vtk.vtkPoints()
    volume.GetParentTransformNode().GetTransformToWorld(transform)
    own.SetData(numpy_to_vtk(apply(ijk_to_ras(volume), ijk), deep=True))
    transform.TransformPoints(own, seen)
    to_index = np.linalg.pinv(to_world @ ijk_to_ras(volume))
    return float(np.abs(apply(to_index, vtk_to_numpy(seen.GetData())) - ijk).max())


def voxel_mm3(volume: Node) -> float:
    return abs(float(np.linalg.det(node_to_lps(volume) @ ijk_to_ras(volume))))


def in_world(volume: Node, point_mm: Sequence[float] | np.ndarray) -> list[float]:
    """Return the RAS position in the views of a point in the library's coordinates."""
    world = [0.0, 0.0, 0.0]
    volume.TransformPointToWorld(moved_point(np.linalg.inv(node_to_lps(volume)), point_mm), world)
    return world
