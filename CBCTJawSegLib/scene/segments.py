"""Segmentation nodes to and from label arrays on a scan's grid."""

import zlib
from collections.abc import Mapping

import numpy as np
import slicer
import slicer.util
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from .volumes import Node, ijk_to_ras, voxels_of

LABELMAP = "Binary labelmap"


def oriented(voxels: np.ndarray, volume: Node) -> Node:
    """A labelmap of ``voxels`` (k, j, i) in the volume's own coordinates."""
    labelmap = slicer.vtkOrientedImageData()
    labelmap.SetDimensions(voxels.shape[::-1])
    labelmap.GetPointData().SetScalars(numpy_to_vtk(voxels.astype(np.uint8, copy=False).ravel(), deep=True))
    labelmap.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(ijk_to_ras(volume)))
    return labelmap


def labels_on_grid(node: Node, volume: Node, values: Mapping[str, int]) -> np.ndarray:
    """The segments as they are now, with the value given for each ID. Where two overlap, the later wins."""
    labels = np.zeros(voxels_of(volume).shape, np.uint8)
    between = vtk.vtkGeneralTransform()
    parents = node.GetParentTransformNode(), volume.GetParentTransformNode()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, between)
    grid = slicer.vtkOrientedImageData()
    grid.SetDimensions(labels.shape[::-1])
    grid.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(ijk_to_ras(volume)))
    resample = slicer.vtkOrientedImageDataResample
    if values and not node.GetSegmentation().ContainsRepresentation(LABELMAP):
        node.CreateBinaryLabelmapRepresentation()
    for segment_id, value in values.items():
        segment = node.GetSegmentation().GetSegment(segment_id)
        labelmap = segment.GetRepresentation(LABELMAP)
        if labelmap is None or labelmap.IsEmpty():
            continue
        if parents[0] is not parents[1] or not resample.DoGeometriesMatch(labelmap, grid):
            source, labelmap = slicer.vtkOrientedImageData(), slicer.vtkOrientedImageData()
            source.DeepCopy(segment.GetRepresentation(LABELMAP))
            if parents[0] is not parents[1]:
                resample.TransformOrientedImage(source, between)
            if not resample.ResampleOrientedImageToReferenceOrientedImage(source, grid, labelmap):
                continue  # it lies wholly outside the scan
        start = np.array(labelmap.GetExtent()[4::-2])
        voxels = _voxels(labelmap)
        low, high = np.clip(start, 0, labels.shape), np.clip(start + voxels.shape, 0, labels.shape)
        if (high > low).all():
            inside = voxels[tuple(map(slice, low - start, high - start))] == segment.GetLabelValue()
            labels[tuple(map(slice, low, high))][inside] = value
    return labels


def fingerprint(node: Node) -> str:
    """Changes with any edit of a segment, but not when the scene is saved and opened again."""
    segmentation = node.GetSegmentation()
    parts: list[object] = [node.GetName()]
    for segment_id in segmentation.GetSegmentIDs():
        segment = segmentation.GetSegment(segment_id)
        parts += [segment_id, segment.GetName(), [round(share * 100) for share in segment.GetColor()]]
        labelmap = segment.GetRepresentation(LABELMAP)
        if labelmap is None or labelmap.IsEmpty():
            continue
        mask = _voxels(labelmap) == segment.GetLabelValue()
        spans = [np.flatnonzero(mask.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        if len(spans[0]):
            box = mask[tuple(slice(span[0], span[-1] + 1) for span in spans)]
            corner = [0.0, 0.0, 0.0, 1.0]
            matrix = vtk.vtkMatrix4x4()
            labelmap.GetImageToWorldMatrix(matrix)
            first = [
                int(span[0]) + low for span, low in zip(spans[::-1], labelmap.GetExtent()[::2], strict=True)
            ]
            matrix.MultiplyPoint([*first, 1], corner)
            parts += [box.shape, zlib.crc32(np.packbits(box).data), [round(mm * 7) for mm in corner]]
    return f"{zlib.crc32(repr(parts).encode()):08x}"


def _voxels(labelmap: Node) -> np.ndarray:
    return vtk_to_numpy(labelmap.GetPointData().GetScalars()).reshape(labelmap.GetDimensions()[::-1])
