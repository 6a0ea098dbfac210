"""What a user does to nodes, by Slicer's own calls, and measurements that avoid our code."""

import json
import time

import numpy as np
import psutil
import slicer
import slicer.util
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

LOGIC = slicer.vtkSlicerSegmentationsModuleLogic


def ras(lps):
    return np.multiply(lps, [-1, -1, 1])


def point(node, label):
    position = [0.0, 0.0, 0.0]
    node.GetNthControlPointPositionWorld(node.GetControlPointIndexByLabel(label), position)
    return np.array(position)


def move_point(node, label, by_mm):
    node.SetNthControlPointPositionWorld(
        node.GetControlPointIndexByLabel(label), *(point(node, label) + by_mm)
    )


def add_transform(scene, *, turn=0.0, shift=(0, 0, 0), scale=(1, 1, 1)):
    transform = vtk.vtkTransform()
    transform.Translate(shift)
    transform.RotateWXYZ(turn, 1, 2, 3)
    transform.Scale(scale)
    node = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    node.SetMatrixTransformToParent(transform.GetMatrix())
    return node


def add_warp(scene):
    corners = np.array(
        [[x, y, z] for x in (-90, 90) for y in (-140, 40) for z in (-80, 110)] + [[0, -40, 10]], float
    )
    source = vtk.vtkPoints()
    target = vtk.vtkPoints()
    source.SetData(numpy_to_vtk(corners, deep=True))
    corners[-1] += [12, 0, 6]
    target.SetData(numpy_to_vtk(corners + np.array([0, 15, 0]), deep=True))
    spline = vtk.vtkThinPlateSplineTransform()
    spline.SetBasisToR()
    spline.SetSourceLandmarks(source)
    spline.SetTargetLandmarks(target)
    node = scene.AddNewNodeByClass("vtkMRMLTransformNode")
    node.SetAndObserveTransformToParent(spline)
    return node


def add_acquisition_transform(volume, error_mm):
    """Add the warp that Slicer's DICOM loader adds for a slice that is off: a vector at each
    slice's corners.
    """
    columns, rows, slices = volume.GetImageData().GetDimensions()
    shifts = np.zeros((slices, 4, 3))
    shifts[slices // 3, :, 2] = error_mm
    grid = vtk.vtkImageData()
    axes = vtk.vtkMatrix4x4()
    grid.SetDimensions(2, 2, slices)
    grid.SetOrigin(volume.GetOrigin())
    grid.SetSpacing(np.multiply(volume.GetSpacing(), [columns, rows, 1]))
    grid.GetPointData().SetScalars(numpy_to_vtk(shifts.reshape(-1, 3), deep=True))
    volume.GetIJKToRASDirectionMatrix(axes)
    transform = slicer.vtkOrientedGridTransform()
    transform.SetGridDirectionMatrix(axes)
    transform.SetDisplacementGridData(grid)
    node = volume.GetScene().AddNewNodeByClass("vtkMRMLGridTransformNode")
    node.SetAndObserveTransformToParent(transform)
    volume.SetAndObserveTransformNodeID(node.GetID())
    return node


def world_points(node, mask, ijk_to_ras):
    local = np.c_[np.argwhere(mask)[:, ::-1], np.ones(mask.sum())] @ ijk_to_ras[:3].T
    world = np.zeros_like(local)
    for here, there in zip(local, world, strict=True):
        node.TransformPointToWorld(here, there)
    return world


def voxel_points(volume, mask):
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return world_points(volume, mask, slicer.util.arrayFromVTKMatrix(matrix))


def segment_points(node, segment_id):
    """Where the voxels of a segment are in the views."""
    labelmap = slicer.vtkOrientedImageData()
    matrix = vtk.vtkMatrix4x4()
    node.GetBinaryLabelmapRepresentation(segment_id, labelmap)
    labelmap.GetImageToWorldMatrix(matrix)
    start = np.eye(4)
    start[:3, 3] = labelmap.GetExtent()[::2]
    mask = vtk_to_numpy(labelmap.GetPointData().GetScalars()).reshape(labelmap.GetDimensions()[::-1]) > 0
    return world_points(node, mask, slicer.util.arrayFromVTKMatrix(matrix) @ start)


def paint(node, segment_id, volume, box):
    """Add a box of the volume's voxels (k, j, i slices) to a segment, as Segment Editor's brush does."""
    brush = slicer.vtkOrientedImageData()
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    brush.SetImageToWorldMatrix(matrix)
    brush.SetExtent([end for side in box[::-1] for end in (side.start, side.stop - 1)])
    brush.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    brush.GetPointData().GetScalars().Fill(1)
    assert LOGIC.SetBinaryLabelmapToSegment(brush, node, segment_id, LOGIC.MODE_MERGE_MASK)


def mesh_points(path):
    reader = vtk.vtkSTLReader()
    reader.SetFileName(str(path))
    reader.Update()
    return vtk_to_numpy(reader.GetOutput().GetPoints().GetData()).copy()


class StandIn:
    """Tells stand_in/sitecustomize.py how to behave, and reads what it was given."""

    def __init__(self, notes, temporary):
        self.notes = notes
        self.temporary = temporary
        self.behave("")

    def behave(self, word):
        (self.notes / "behaviour").write_text(word)

    @property
    def given(self):
        return json.loads((self.notes / "given.json").read_text())

    def hangs(self):
        return (self.notes / "pids.json").exists()

    def left_behind(self):
        """Return the worker's processes and files that remain once the system has had time to carry out a
        kill.
        """
        pids = json.loads((self.notes / "pids.json").read_text()) if self.hangs() else []
        for _ in range(300):
            if not (left := [*filter(is_alive, pids), *self.temporary.iterdir()]):
                break
            time.sleep(0.1)
        return left


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
