"""Converts between segmentation nodes and label arrays on a scan's grid."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import slicer
import slicer.util
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from ..core.numerics.labels import structure_boxes
from ..core.structures import Structures
from ..geometry import apply, bounding_box
from .volumes import Node, ijk_to_ras, voxels_of

LABELMAP = "Binary labelmap"
SURFACE = "Closed surface"
_FEW_SEGMENTS = 6
"""Up to this many segments of a label map are found more quickly one by one than in a single pass."""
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
    fill_on_grid(node, ijk_to_ras(volume), labels, structures)


def fill_on_grid(node: Node, to_ras: np.ndarray, labels: np.ndarray, structures: Structures) -> None:
    """Like :func:`fill`, for labels whose indices (i, j, k) the matrix ``to_ras`` puts in place."""
    segmentation = node.GetSegmentation()
    segmentation.RemoveRepresentation(SURFACE)
    remove(node, [structure.key for structure in structures.values()])
    if (box := bounding_box(labels, 1)) is None:
        return
    voxels = labels[box].astype(np.uint8, order="C")
    labelmap = _labelmap(voxels, [side.start for side in box], slicer.util.vtkMatrixFromArray(to_ras))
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


def remove(node: Node, segment_ids: Collection[str]) -> None:
    """Remove those of these segments that the node has.

    Slicer cuts each one out of the label map that it shares with others, which is slow. That is spared where
    all the segments of a label map go.
    """
    segmentation = node.GetSegmentation()
    for own in _layers(node).values():
        if set(own) <= set(segment_ids):
            for segment_id in own:
                segmentation.GetSegment(segment_id).AddRepresentation(LABELMAP, slicer.vtkOrientedImageData())
    for segment_id in [key for key in names(node) if key in segment_ids]:
        segmentation.RemoveSegment(segment_id)


def copy(source: Node, target: Node, segment_ids: Collection[str]) -> None:
    """Copy segments into another node, such as a cyst that the user has outlined."""
    for segment_id in (key for key in names(source) if key in segment_ids):
        target.GetSegmentation().CopySegmentFromSegmentation(source.GetSegmentation(), segment_id)


def _layers(node: Node) -> dict[int, list[str]]:
    """Return the IDs of the segments, grouped by the label map that they share."""
    layers: dict[int, list[str]] = {}
    labelmaps = {
        key: node.GetSegmentation().GetSegment(key).GetRepresentation(LABELMAP) for key in names(node)
    }
    for segment_id, labelmap in labelmaps.items():
        if labelmap is not None and not labelmap.IsEmpty():
            layers.setdefault(id(labelmap), []).append(segment_id)
    return layers


class _Piece(NamedTuple):
    """A segment's voxels within their box. ``start`` is the box's first index (k, j, i) in the label map."""

    mask: np.ndarray
    start: np.ndarray
    labelmap: Node


def _pieces(node: Node) -> dict[str, _Piece]:
    """Return the voxels of each segment that has any, by its ID."""
    pieces = {}
    for own in _layers(node).values():
        parts = {key: node.GetSegmentation().GetSegment(key) for key in own}
        labelmap = parts[own[0]].GetRepresentation(LABELMAP)
        voxels = _voxels(labelmap)
        values = [segment.GetLabelValue() for segment in parts.values()]
        if len(values) > _FEW_SEGMENTS:
            boxes = structure_boxes(voxels, values)
        else:
            boxes = {value: box for value in values if (box := bounding_box(voxels == value))}
        for segment_id, value in zip(own, values, strict=True):
            if box := boxes.get(value):
                start = np.add([side.start for side in box], labelmap.GetExtent()[4::-2])
                pieces[segment_id] = _Piece(voxels[box] == value, start, labelmap)
    return pieces


def corners_of(node: Node) -> dict[str, np.ndarray]:
    """Return two opposite corners of each segment's box, in the node's own RAS coordinates."""
    return {
        segment_id: apply(
            slicer.util.arrayFromVTKMatrix(_to_world(piece.labelmap)),
            np.array([piece.start, piece.start + piece.mask.shape])[:, ::-1],
        )
        for segment_id, piece in _pieces(node).items()
    }


def voxel_counts(node: Node) -> dict[str, int]:
    return {segment_id: int(np.count_nonzero(piece.mask)) for segment_id, piece in _pieces(node).items()}


def _labelmap(voxels: np.ndarray, start: Sequence[int], to_world: Node) -> Node:
    labelmap = slicer.vtkOrientedImageData()
    sides = zip(start[::-1], voxels.shape[::-1], strict=True)
    labelmap.SetExtent([int(end) for first, size in sides for end in (first, first + size - 1)])
    labelmap.GetPointData().SetScalars(numpy_to_vtk(voxels.ravel(), deep=True))
    labelmap.SetImageToWorldMatrix(to_world)
    return labelmap


def _to_world(labelmap: Node) -> Node:
    matrix = vtk.vtkMatrix4x4()
    labelmap.GetImageToWorldMatrix(matrix)
    return matrix


def _cut_out(piece: _Piece) -> Node:
    """Return a small label map of its own for a segment, with the value 1 and an empty rim."""
    return _labelmap(
        np.pad(piece.mask, 1).view(np.uint8), (piece.start - 1).tolist(), _to_world(piece.labelmap)
    )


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
    pieces = _pieces(node)
    for segment_id, value in values.items():
        if (piece := pieces.get(segment_id)) is None:
            continue
        mask = piece.mask
        start = piece.start
        if parents[0] is not parents[1] or not resample.DoGeometriesMatch(piece.labelmap, grid):
            source = _cut_out(piece)
            resampled = slicer.vtkOrientedImageData()
            if parents[0] is not parents[1]:
                resample.TransformOrientedImage(source, between)
            if not resample.ResampleOrientedImageToReferenceOrientedImage(source, grid, resampled):
                continue  # The segment lies wholly outside the scan.
            mask = _voxels(resampled) > 0
            start = np.array(resampled.GetExtent()[4::-2])
        low = np.clip(start, 0, labels.shape)
        high = np.clip(start + mask.shape, 0, labels.shape)
        if (high > low).all():
            labels[tuple(map(slice, low, high))][mask[tuple(map(slice, low - start, high - start))]] = value
    return labels


def fingerprint(node: Node) -> str:
    """Return a checksum that changes with any edit of a segment, but not when the scene is saved.

    Saved scenes hold these checksums, so the way in which it is calculated must not change.
    """
    segmentation = node.GetSegmentation()
    parts: list[object] = [node.GetName()]
    pieces = _pieces(node)
    for segment_id in segmentation.GetSegmentIDs():
        segment = segmentation.GetSegment(segment_id)
        parts += [segment_id, segment.GetName(), [round(100 * c) for c in segment.GetColor()]]
        if piece := pieces.get(segment_id):
            corner_mm = _to_world(piece.labelmap).MultiplyPoint([*piece.start[::-1], 1])
            # Saving adds rounding errors, which must not tip a corner that lies halfway between two steps.
            corner = [round(round(mm * _STEPS_PER_MM, 6)) for mm in corner_mm]
            parts += [piece.mask.shape, zlib.crc32(np.packbits(piece.mask).data), corner]
    return f"{zlib.crc32(repr(parts).encode()):08x}"


def _voxels(labelmap: Node) -> np.ndarray:
    return vtk_to_numpy(labelmap.GetPointData().GetScalars()).reshape(labelmap.GetDimensions()[::-1])


def show_in_3d(node: Node) -> None:
    """Build the 3D surfaces, which blocks the application.

    It uses surface nets, which are five times as fast as Slicer's default. Each segment is cut out first,
    because Slicer would go through the whole label map of the teeth for each tooth.
    """
    register_surface_conversion()
    segmentation = node.GetSegmentation()
    if segmentation.ContainsRepresentation(SURFACE):
        return
    _use_surface_nets(segmentation)
    pieces = _pieces(node)
    with slicer.util.NodeModify(node):
        for segment_id in names(node):
            surface = _surface(pieces[segment_id]) if segment_id in pieces else vtk.vtkPolyData()
            segmentation.GetSegment(segment_id).AddRepresentation(SURFACE, surface)
        segmentation.InvokeEvent(segmentation.ContainedRepresentationNamesModified)


def _surface(piece: _Piece) -> Node:
    segment = slicer.vtkSegment()
    segment.AddRepresentation(LABELMAP, _cut_out(piece))
    alone = slicer.vtkSegmentation()
    _use_surface_nets(alone)
    alone.AddSegment(segment, "alone")
    alone.CreateRepresentation(SURFACE)
    return segment.GetRepresentation(SURFACE)


def _use_surface_nets(segmentation: Node) -> None:
    rule = slicer.vtkBinaryLabelmapToClosedSurfaceConversionRule
    segmentation.SetConversionParameter(rule.GetConversionMethodParameterName(), "1")
    segmentation.SetConversionParameter(rule.GetSurfaceNetInternalSmoothingParameterName(), "1")


def register_surface_conversion() -> None:
    """Register the conversion from labels to surfaces, which the application does but slicer-core not."""
    factory = slicer.vtkSegmentationConverterFactory.GetInstance()
    rule = slicer.vtkBinaryLabelmapToClosedSurfaceConversionRule
    if not any(isinstance(known, rule) for known in factory.GetConverterRules()):
        factory.RegisterConverterRule(rule())
