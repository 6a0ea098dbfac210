"""Our files, opened and saved again by 3D Slicer's own storage nodes."""

import numpy as np
import pytest
import SimpleITK as sitk
from writing_samples import MIRRORED, centre_mm, jaws, landmarks

from CBCTJawSegLib import Landmark, read_landmarks
from CBCTJawSegLib.core.structures import STRUCTURES
from CBCTJawSegLib.writing.landmarks import write_landmarks
from CBCTJawSegLib.writing.meshes import write_meshes
from CBCTJawSegLib.writing.volumes import write_segmentation

slicer = pytest.importorskip("slicer")
LPS_TO_RAS = np.array([-1, -1, 1])


@pytest.fixture
def load(tmp_path, monkeypatch):
    """By a relative name: on Windows, only Slicer's own program opens paths with letters outside ASCII."""
    scene = slicer.vtkMRMLScene()
    monkeypatch.chdir(tmp_path)

    def read(node, storage, path):
        scene.AddNode(node)
        scene.AddNode(storage)
        storage.SetFileName(str(path.relative_to(tmp_path)))
        assert storage.ReadData(node)
        return node, storage

    return read


def test_landmarks_come_back_as_they_were(tmp_path):
    write_landmarks(landmarks(), tmp_path / "a.mrk.json")
    assert read_landmarks(tmp_path / "a.mrk.json") == landmarks()


def test_after_slicer_only_the_points_that_were_touched_count_as_edits(tmp_path, load):
    path = tmp_path / "a.mrk.json"
    expected = landmarks()
    write_landmarks(expected, path)
    node, storage = load(slicer.vtkMRMLMarkupsFiducialNode(), slicer.vtkMRMLMarkupsJsonStorageNode(), path)
    index = node.GetControlPointIndexByLabel
    assert node.GetNthControlPointPosition(index("Me")) == pytest.approx((-0.5, 30, 118))
    for label, position in (("N", (1.0, 2.0, 170.0)), ("PNS", (1.5, -2.25, 130.1))):
        node.SetNthControlPointPosition(index(label), *(LPS_TO_RAS * position))
        expected[label] = Landmark(position, "edited")
    node.UnsetNthControlPointPosition(index("LOr"))
    node.SetNthControlPointPositionMissing(index("LGo"))
    expected["LOr"] = expected["LGo"] = Landmark(None, "skipped")
    storage.SetFileName(path.name)
    assert storage.WriteData(node)
    assert read_landmarks(path) == expected


def test_slicer_finds_each_segment_with_its_name_colour_code_and_place(tmp_path, load):
    labels = jaws(teeth=True, direction=MIRRORED)[1]
    labels = labels * (labels != 3)
    write_segmentation(labels, tmp_path / "a.seg.nrrd")
    node, _ = load(
        slicer.vtkMRMLSegmentationNode(), slicer.vtkMRMLSegmentationStorageNode(), tmp_path / "a.seg.nrrd"
    )
    assert node.GetSegmentation().GetSegmentIDs() == ("maxilla", "mandible", "lower_teeth")
    for structure in (STRUCTURES[1], STRUCTURES[2], STRUCTURES[4]):
        segment = node.GetSegmentation().GetSegment(structure.key)
        assert (segment.GetName(), segment.GetColor()) == (structure.name, structure.colour)
        assert segment.GetTerminology() == structure.terminology
        points = np.array(voxels_ras(node, structure.key))
        assert len(points) == np.count_nonzero(sitk.GetArrayViewFromImage(labels) == structure.value)
        assert points.mean(axis=0) * LPS_TO_RAS == pytest.approx(centre_mm(labels, structure.value))


def voxels_ras(node, segment_id):
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonMath import vtkMatrix4x4

    image = slicer.vtkOrientedImageData()
    matrix = vtkMatrix4x4()
    node.GetBinaryLabelmapRepresentation(segment_id, image)
    image.GetImageToWorldMatrix(matrix)
    mask = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
    indices = np.argwhere(mask)[:, ::-1] + image.GetExtent()[::2]
    return [matrix.MultiplyPoint((*index, 1))[:3] for index in indices.tolist()]


@pytest.mark.parametrize("mesh_format", ["stl", "obj"])
def test_slicer_takes_the_coordinate_system_from_the_mesh_file(tmp_path, load, mesh_format):
    labels = jaws()[1]
    storage = slicer.vtkMRMLModelStorageNode()
    storage.SetCoordinateSystem(storage.CoordinateSystemRAS)
    node, _ = load(slicer.vtkMRMLModelNode(), storage, write_meshes(labels, tmp_path, [mesh_format])[0])
    assert storage.GetCoordinateSystem() == storage.CoordinateSystemLPS
    assert node.GetMesh().GetCenter() * LPS_TO_RAS == pytest.approx(centre_mm(labels, 1), abs=3)
