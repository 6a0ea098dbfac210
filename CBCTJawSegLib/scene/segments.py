"""Converts between segmentation nodes and label arrays on a scan's grid."""

import zlib
from collections.abc import Mapping

import numpy as np
import slicer
import slicer.util
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from ..core.structures import Structures
from ..geometry import bounding_box
from .volumes import Node, ijk_to_ras, voxels_of

LABELMAP = "Binary labelmap"
SURFACE = "Closed surface"
_STEPS_PER_MM = 7
"""A fingerprint rounds positions to this many steps in a millimetre, so that saving does not change it.

It is a prime, so that few round coordinates lie halfway between two steps. One on half a millimetre does, and
there the rounding errors of saving can still change the fingerprint.
"""


def names(node: Node) -> dict[str, str]:
    """Each segment's name, by its ID."""
    segmentation = node.GetSegmentation()
    return {key: segmentation.GetSegment(key).GetName() for key in segmentation.GetSegmentIDs()}


def fill(node: Node, volume: Node, labels: np.ndarray, structures: Structures) -> None:
    """Give the node a segment for each structure in ``labels`` (k, j, i), in place of those it has."""
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    segmentation = node.GetSegmentation()
    segmentation.RemoveRepresentation(SURFACE)
    for structure in structures.values():
        if segmentation.GetSegment(structure.key) is not None:
            segmentation.RemoveSegment(structure.key)
    if (box := bounding_box(labels, 1)) is None:
        return
    labelmap = slicer.vtkOrientedImageData()
    voxels = labels[box].astype(np.uint8, order="C")
    labelmap.SetExtent([end for side in box[::-1] for end in (side.start, side.stop - 1)])
    labelmap.GetPointData().SetScalars(numpy_to_vtk(voxels.ravel(), deep=True))
    labelmap.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(ijk_to_ras(volume)))
    counts = np.bincount(voxels[voxels > 0], minlength=256)
    for structure in (structure for value, structure in structures.items() if counts[value]):
        segment = slicer.vtkSegment()
        segment.SetName(structure.name)
        segment.SetColor(structure.colour)
        if structure.snomed_code:
            segment.SetTag("TerminologyEntry", structure.terminology)
        segment.SetLabelValue(structure.value)
        segment.AddRepresentation(LABELMAP, labelmap)
        segmentation.AddSegment(segment, structure.key)


def labels_on_grid(node: Node, volume: Node, values: Mapping[str, int]) -> np.ndarray:
    """Return the segments as one array, each with the value given for its ID. The later one wins an
    overlap.
    """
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
            source = slicer.vtkOrientedImageData()
            labelmap = slicer.vtkOrientedImageData()
            source.DeepCopy(segment.GetRepresentation(LABELMAP))
            if parents[0] is not parents[1]:
                resample.TransformOrientedImage(source, between)
            if not resample.ResampleOrientedImageToReferenceOrientedImage(source, grid, labelmap):
                continue  # The segment lies wholly outside the scan.
        start = np.array(labelmap.GetExtent()[4::-2])
        voxels = _voxels(labelmap)
        low = np.clip(start, 0, labels.shape)
        high = np.clip(start + voxels.shape, 0, labels.shape)
        if (high > low).all():
            inside = voxels[tuple(map(slice, low - start, high - start))] == segment.GetLabelValue()
            labels[tuple(map(slice, low, high))][inside] = value
    return labels


def fingerprint(node: Node) -> str:
    """Return a checksum that changes with any edit of a segment, but not when the scene is saved.

    Saved scenes hold these checksums, so the way in which it is calculated must not change.
    """
    segmentation = node.GetSegmentation()
    parts: list[object] = [node.GetName()]
    for segment_id in segmentation.GetSegmentIDs():
        segment = segmentation.GetSegment(segment_id)
        parts += [segment_id, segment.GetName(), [round(100 * c) for c in segment.GetColor()]]
        labelmap = segment.GetRepresentation(LABELMAP)
        if labelmap is None or labelmap.IsEmpty():
            continue
        mask = _voxels(labelmap) == segment.GetLabelValue()
        if box := bounding_box(mask):
            matrix = vtk.vtkMatrix4x4()
            labelmap.GetImageToWorldMatrix(matrix)
            first = np.add([side.start for side in box[::-1]], labelmap.GetExtent()[::2])
            # Saving adds rounding errors, which must not tip a corner that lies halfway between two steps.
            corner = [round(round(mm * _STEPS_PER_MM, 6)) for mm in matrix.MultiplyPoint([*first, 1])]
            parts += [mask[box].shape, zlib.crc32(np.packbits(mask[box]).data), corner]
    return f"{zlib.crc32(repr(parts).encode()):08x}"


def _voxels(labelmap: Node) -> np.ndarray:
    return vtk_to_numpy(labelmap.GetPointData().GetScalars()).reshape(labelmap.GetDimensions()[::-1])


def show_in_3d(node: Node) -> None:
    """Build the 3D surfaces. That blocks the application, so it uses surface nets, which are five times as
    fast as Slicer's default.
    """
    register_surface_conversion()
    rule = slicer.vtkBinaryLabelmapToClosedSurfaceConversionRule
    for setting in (
        rule.GetConversionMethodParameterName(),
        rule.GetSurfaceNetInternalSmoothingParameterName(),
    ):
        node.GetSegmentation().SetConversionParameter(setting, "1")
    node.CreateClosedSurfaceRepresentation()


def register_surface_conversion() -> None:
    """Register the conversion from labels to surfaces. The application does so itself, but slicer-
    core not.
    """
    factory = slicer.vtkSegmentationConverterFactory.GetInstance()
    rule = slicer.vtkBinaryLabelmapToClosedSurfaceConversionRule
    if not any(isinstance(known, rule) for known in factory.GetConverterRules()):
        factory.RegisterConverterRule(rule())
