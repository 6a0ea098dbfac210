"""The scripting functions on real MRML. The worker is real; its pipeline is a quick stand-in."""

import json
import re

import numpy as np
import pytest
import SimpleITK as sitk
import slicer.util
import vtk
from jaw_phantom import LANDMARKS_MM, centre_mm, labels_in, phantom
from scene_tools import (
    add_acquisition_transform,
    add_transform,
    add_warp,
    mesh_points,
    move_point,
    paint,
    point,
    ras,
    segment_points,
    voxel_points,
)

from CBCTJawSegLib import scene
from CBCTJawSegLib.core.errors import InputError
from CBCTJawSegLib.core.landmark_types import DEFINITIONS
from CBCTJawSegLib.core.structures import STRUCTURES
from CBCTJawSegLib.scene import markups, mouth, references, reruns, results

pytestmark = pytest.mark.usefixtures("worker")
CORNER = np.s_[1:4, 2:6, 3:8]


def test_the_result_has_names_terminology_colours_and_surfaces(load):
    node = scene.segment_volume(load(), teeth=True)
    segmentation = node.GetSegmentation()
    assert list(segmentation.GetSegmentIDs()) == ["maxilla", "mandible", "upper_teeth", "lower_teeth"]
    truth = sitk.GetArrayFromImage(labels_in(phantom(), teeth=True))
    for value, structure in STRUCTURES.items():
        segment = segmentation.GetSegment(structure.key)
        terminology = vtk.reference("")
        segment.GetTag("TerminologyEntry", terminology)
        assert (segment.GetName(), str(terminology)) == (structure.name, structure.terminology)
        assert segment.GetColor() == pytest.approx(structure.colour)
        assert node.GetClosedSurfaceInternalRepresentation(structure.key).GetNumberOfPolys() > 0
        assert scene.volumes_mm3(node)[structure.key] == pytest.approx((truth == value).sum() * 2.5 * 3 * 3.5)


def oblique(volume):
    volume.ApplyTransformMatrix(
        add_transform(volume.GetScene(), turn=25, shift=(9, 8, 7)).GetMatrixTransformToParent()
    )


def left_handed(volume):
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    reverse = np.diag([1.0, 1.0, -1.0, 1.0])
    reverse[2, 3] = volume.GetImageData().GetDimensions()[2] - 1
    slicer.util.updateVolumeFromArray(volume, slicer.util.arrayFromVolume(volume)[::-1].copy())
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(slicer.util.arrayFromVTKMatrix(matrix) @ reverse))


def under(**how):
    return lambda volume: volume.SetAndObserveTransformNodeID(add_transform(volume.GetScene(), **how).GetID())


def warped(volume):
    volume.SetAndObserveTransformNodeID(add_warp(volume.GetScene()).GetID())


def sheared(volume):
    oblique(volume)
    under(scale=(1.3, 1, 0.8))(volume)


def rounded_and_moved(volume):
    moving = add_transform(volume.GetScene(), turn=20, shift=(30, -20, 10))
    add_acquisition_transform(volume, 0.05).SetAndObserveTransformNodeID(moving.GetID())


PLACEMENTS = {
    "oblique": oblique,
    "left-handed": left_handed,
    "moved": under(turn=20, shift=(30, -20, 10)),
    "mirrored and scaled": under(shift=(5, 0, 0), scale=(-1.1, 1.1, 1.1)),
    "warped": warped,
    "sheared": sheared,
    "DICOM with rounded positions, moved": rounded_and_moved,
    "DICOM that lacks a slice": lambda volume: add_acquisition_transform(volume, 3.5),
}


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_results_lie_where_the_scan_is_seen(load, folder, placement):
    volume = load()
    PLACEMENTS[placement](volume)
    node = scene.segment_volume(volume)
    grey = slicer.util.arrayFromVolume(volume) // 1000
    seen = voxel_points(volume, (grey == 1) | (grey == 3))
    np.testing.assert_allclose(segment_points(node, "maxilla"), seen, atol=1e-3)
    np.testing.assert_allclose(
        results.doubts_in_world(node), [point(markups.landmarks_node(volume), "RGo")], atol=1e-3
    )
    assert not markups.edited_labels(markups.landmarks_node(volume))
    if placement in ("warped", "sheared", "DICOM that lacks a slice"):
        with pytest.raises(InputError, match="harden"):
            scene.export_segmentation(node, folder / "out")
        return
    scene.export_segmentation(node, folder / "out", ["stl", "nifti"])
    exported = sitk.ReadImage(folder / "out" / "labels.nii.gz")
    np.testing.assert_allclose(ras(centre_mm(exported == 1)), seen.mean(axis=0), atol=0.01)
    mesh = ras(mesh_points(folder / "out" / "maxilla.stl"))
    np.testing.assert_allclose(
        [mesh.min(axis=0), mesh.max(axis=0)], [seen.min(axis=0), seen.max(axis=0)], atol=4
    )


def test_a_warp_that_is_hardened_exports_as_it_is_seen(load, folder):
    volume = load()
    warped(volume)
    node = scene.segment_volume(volume)
    seen = segment_points(node, "maxilla").mean(axis=0)
    volume.HardenTransform()
    node.HardenTransform()
    (path,) = scene.export_segmentation(node, folder / "out", "nifti", structures="jaws")
    np.testing.assert_allclose(ras(centre_mm(sitk.ReadImage(path) == 1)), seen, atol=1.5)


def test_edits_survive_a_detection_and_reach_the_next_run(load, worker):
    volume = load()
    under(turn=10, shift=(30, -20, 10))(volume)
    points = scene.detect_landmarks(volume)
    assert [points.GetNthControlPointLabel(n) for n in range(15)] == list(DEFINITIONS)
    found = point(points, "Me")
    move_point(points, "Me", [0, 0, -4])
    markups.skip(points, "UR6MB")
    assert scene.detect_landmarks(volume) is points
    np.testing.assert_allclose(point(points, "Me"), found + np.array([0, 0, -4]))
    scene.segment_volume(volume)
    assert worker.given["landmarks"] == {"Me": pytest.approx(ras(point(points, "Me"))), "UR6MB": None}
    markups.reset(points, "Me")
    np.testing.assert_allclose(point(points, "Me"), found)
    assert markups.edited_labels(points) == ["UR6MB"]


def test_any_point_list_is_matched_by_label_in_world_coordinates(core, load, worker):
    points = core.scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    for label, ours in [("me", "Me"), ("OrR", "ROr"), ("N", "N"), ("LGo", "LGo"), ("Sella", "PNS")]:
        points.AddControlPoint(ras(LANDMARKS_MM[ours]).tolist(), label)
    points.UnsetNthControlPointPosition(2)
    points.SetNthControlPointPositionMissing(3)
    points.SetAndObserveTransformNodeID(add_transform(core.scene, shift=(0, 0, 2)).GetID())
    volume = load()
    scene.segment_volume(volume, points)
    assert worker.given["landmarks"] == {"Me": [0, 14, -38], "ROr": [-33, 20, 52], "LGo": None}
    scene.segment_volume(volume)
    assert worker.given["landmarks"] == {}


def test_swapped_sides_are_caught_before_the_worker_starts(load, worker):
    with pytest.raises(InputError, match="Left and right"):
        scene.segment_volume(load(), {"RGo": LANDMARKS_MM["LGo"], "LGo": LANDMARKS_MM["RGo"]})
    assert not (worker.notes / "given.json").exists()


def test_landmarks_of_one_scan_are_not_applied_to_another(load, worker):
    first = load()
    second = load(phantom(seed=1), "Other")
    points = scene.detect_landmarks(first)
    move_point(points, "Me", [0, 0, -4])
    scene.segment_volume(second)
    assert worker.given["landmarks"] == {}
    with pytest.raises(InputError, match="another scan"):
        scene.segment_volume(second, points)
    first.SetAndObserveImageData(second.GetImageData())
    with pytest.raises(InputError, match="another scan"):
        scene.segment_volume(first)
    markups.reset_all(first)
    assert scene.detect_landmarks(first) is points
    assert markups.landmark_of(points, "Me").status == "automatic"


def test_landmarks_and_results_follow_a_transform_that_is_applied_later(load, worker):
    volume = load()
    node = scene.segment_volume(volume)
    volumes = scene.volumes_mm3(node)
    move_point(markups.landmarks_node(volume), "Me", [0, 0, -4])
    under(shift=(0, 0, 25))(volume)
    assert scene.volumes_mm3(node) == volumes
    scene.detect_landmarks(volume)
    assert worker.given["landmarks"] == {"Me": pytest.approx([0, 14, -19])}
    volume.HardenTransform()
    assert scene.volumes_mm3(node) == pytest.approx(volumes)
    with pytest.raises(InputError, match="moved"):
        scene.segment_volume(volume)


def test_landmark_files_keep_the_statuses_and_belong_to_their_scan(load, folder):
    volume = load()
    again = load(name="Again")
    points = scene.detect_landmarks(volume)
    move_point(points, "Me", [0, 0, -4])
    markups.skip(points, "N")
    markups.save(volume, folder / "points.mrk.json")
    markups.load(again, folder / "points.mrk.json")
    for label in DEFINITIONS:
        saved, loaded = (markups.landmark_of(markups.landmarks_node(scan), label) for scan in (volume, again))
        assert (loaded.status, loaded.position_mm) == (saved.status, pytest.approx(saved.position_mm))
    again.SetOrigin(500, 500, 500)
    with pytest.raises(InputError, match="inside this scan"):
        markups.load(again, folder / "points.mrk.json")


def test_strokes_and_the_earlier_state_reach_the_rerun(load, worker):
    volume = load()
    under(turn=15, shift=(4, 5, 6))(volume)
    strokes = scene.strokes_for(volume)
    scene.segment_volume(volume)
    assert (worker.given["strokes"], worker.given["earlier_runs"]) == ({}, 0)
    boxes = {"maxilla": CORNER, "mandible": np.s_[9:12, 2:6, 3:8], "not_bone": np.s_[30:33, 20:26, 3:8]}
    for key, box in boxes.items():
        paint(strokes, key, volume, box)
    scene.segment_volume(volume)
    assert worker.given["earlier_runs"] == 1
    for value, key in [("1", "maxilla"), ("2", "mandible"), ("5", "not_bone")]:
        np.testing.assert_allclose(
            ras(worker.given["strokes"][value]), segment_points(strokes, key).mean(axis=0), atol=1e-3
        )
    other = load(phantom(seed=1), "Other")
    scene.segment_volume(other)
    assert (worker.given["strokes"], worker.given["earlier_runs"]) == ({}, 0)
    with pytest.raises(InputError, match="another scan"):
        scene.segment_volume(other, strokes=strokes)


def test_exports_and_volumes_use_the_segmentation_as_edited(load, folder):
    volume = load()
    node = scene.segment_volume(volume)
    before = scene.volumes_mm3(node)
    paint(node, "mandible", volume, CORNER)
    node.GetSegmentation().RemoveSegment("maxilla")
    assert scene.volumes_mm3(node) == {"mandible": pytest.approx(before["mandible"] + 60 * 2.5 * 3 * 3.5)}
    paths = scene.export_segmentation(
        node, folder / "out", ["stl", "OBJ", "gltf", "nifti", "html"], structures="jaws"
    )
    assert {path.name for path in paths} == {
        "mandible.stl",
        "mandible.obj",
        "mandible.glb",
        "labels.nii.gz",
        "report.html",
    }
    expected = 2 * (sitk.GetArrayFromImage(labels_in(phantom())) == 2)
    expected[CORNER] = 2
    np.testing.assert_array_equal(
        sitk.GetArrayFromImage(sitk.ReadImage(folder / "out" / "labels.nii.gz")), expected
    )
    assert mesh_points(folder / "out" / "mandible.stl")[:, 2].min() < -55
    report = re.sub(r'base64,[^"]*', "", (folder / "out" / "report.html").read_text("utf-8"))
    assert "was edited" in report and "The atlases disagree here." in report and "Doe" not in report
    with pytest.raises(InputError, match=r"already holds mandible\.stl"):
        scene.export_segmentation(node, folder / "out")


@pytest.mark.parametrize("placement", ["oblique", "left-handed", "moved"])
def test_what_is_edited_is_still_known_after_saving_and_reopening(core, load, folder, placement):
    volume = load()
    PLACEMENTS[placement](volume)
    edited = scene.segment_volume(volume)
    plain = scene.segment_volume(volume)
    paint(edited, "mandible", volume, np.s_[20:21, 20:21, 1:2])
    move_point(markups.landmarks_node(volume), "Me", [0, 0, -4])
    markups.skip(markups.landmarks_node(volume), "N")
    volumes = scene.volumes_mm3(plain)
    quality = scene.quality_of(plain)
    core.save(folder / "scene.mrb")
    core.reopen(folder / "scene.mrb")

    volume = core.scene.GetFirstNodeByName("Doe Jane")
    edited, plain = references.nodes_of(volume, results.ROLE)
    assert scene.volumes_mm3(plain) == pytest.approx(volumes, rel=1e-4)
    assert scene.quality_of(plain).concerns == quality.concerns
    assert markups.edited_labels(markups.landmarks_node(volume)) == ["N", "Me"]
    newest = scene.segment_volume(volume)
    reruns.retire_earlier(newest, None)
    assert references.nodes_of(volume, results.ROLE) == [edited, newest]


def test_a_scene_of_a_newer_release_is_refused_by_name(load):
    volume = load()
    points = markups.landmarks_node(volume)
    points.SetAttribute("CBCTJawSeg.Record", json.dumps({"version": 99}))
    with pytest.raises(InputError, match="newer CBCTJawSeg"):
        scene.segment_volume(volume)


def test_opening_the_mouth_turns_a_copy_about_the_condyles(core, load, folder):
    volume = load()
    under(shift=(10, 20, 30))(volume)
    node = scene.segment_volume(volume, teeth=True)
    mouth.open_mouth(node, 20)

    def opened(lps):
        world = [0.0, 0.0, 0.0]
        mouth.copies(node)[0].TransformPointToWorld(ras(lps) + np.array([10, 20, 30]), world)
        return world - ras(lps) - np.array([10, 20, 30])

    assert len(mouth.copies(node)) == 2 and not node.GetDisplayNode().GetSegmentVisibility3D("mandible")
    assert opened(LANDMARKS_MM["Me"])[2] < -15
    assert max(np.linalg.norm(opened([side, 88, 43])) for side in (-46, 46)) < 2
    assert not results.is_edited(node) and not mouth.copies(node)[0].GetDisplayNode().GetScalarVisibility()
    core.save(folder / "scene.mrb")
    core.reopen(folder / "scene.mrb")
    node = core.scene.GetFirstNodeByName("Doe Jane jaws")
    assert mouth.opening_degrees(node) == 20 and opened(LANDMARKS_MM["Me"])[2] < -15
    mouth.open_mouth(node, 0)
    assert node.GetDisplayNode().GetSegmentVisibility3D("mandible")
    assert not [left for left in core.scene.GetNodes() if "mouth" in (left.GetName() or "")]


def test_probability_maps_become_volumes_over_the_scan(core, load):
    volume = load()
    under(turn=20, shift=(30, -20, 10))(volume)
    scene.segment_volume(volume, probabilities=True)
    core.scene.GetFirstNodeByName("Doe Jane mandible probability").SetName("Mine")
    node = scene.segment_volume(volume, probabilities=True)
    assert core.scene.GetNumberOfNodesByClass(
        "vtkMRMLScalarVolumeNode"
    ) == 4 and core.scene.GetFirstNodeByName("Mine")
    (chances,) = (
        found for found in references.all_nodes(core.scene) if "maxilla probability" in found.GetName()
    )
    likely = voxel_points(chances, slicer.util.arrayFromVolume(chances) > 0.5)
    np.testing.assert_allclose(likely.mean(axis=0), segment_points(node, "maxilla").mean(axis=0), atol=2.5)


@pytest.mark.parametrize(
    ("kind", "shape", "cause"),
    [
        ("ScalarVolume", None, "empty"),
        ("LabelMapVolume", (4, 4, 4), "label map"),
        ("VectorVolume", (4, 4, 4, 3), "colours"),
        ("Model", None, "volume node"),
    ],
)
def test_what_is_no_scan_is_refused(core, kind, shape, cause):
    node = core.scene.AddNewNodeByClass(f"vtkMRML{kind}Node")
    if shape:
        slicer.util.updateVolumeFromArray(node, np.ones(shape, np.uint8))
    with pytest.raises(InputError, match=cause):
        scene.segment_volume(node)
