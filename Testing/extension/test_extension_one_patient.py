"""Whatever is shown, edited, measured and exported belongs to one patient and to one result."""

import gc
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import vtk
from jaw_phantom import phantom
from scene_tools import add_transform, paint

from CBCTJawSegLib import InputError, scene
from CBCTJawSegLib.core.landmark_types import Landmark
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.scene import (
    cephalometry,
    comparing,
    extras,
    head_position,
    markups,
    references,
    results,
    segments,
)

pytestmark = pytest.mark.usefixtures("worker")
CORNER = np.s_[1:4, 2:6, 3:8]


def next_patient():
    image = phantom(seed=1)
    image.SetDirection(rotation(0, 0, 12).ravel().tolist())
    return image


def straighten(app):
    """The phantom has no basion, so one is placed."""
    points = cephalometry.points_of(app.ui.scanSelector.currentNode())
    markups.set_point(points, "Ba", Landmark((0, 88, 30)))
    app.run("straightCheckBox")


def scans_of_what_is_shown(app):
    app.settle()
    drawn = [node for node in references.all_nodes(app.scene) if node.IsA("vtkMRMLDisplayableNode")]
    return {references.scan_of(node).GetName() for node in drawn if node.GetDisplayVisibility()}


@pytest.mark.parametrize("is_in_the_module", [True, False])
def test_a_scan_that_slicer_loads_becomes_the_one_that_is_segmented_and_exported(app, load, is_in_the_module):
    load(name="First")
    app.run("segmentButton")
    app.run("exportButton")
    first_folder = app.ui.folderEdit.text
    app.ui.caseEdit.text = "Case 1"
    if not is_in_the_module:
        app.widget.exit()
    second = load(next_patient(), "Second")
    assert scans_of_what_is_shown(app) == set()
    app.widget.enter()
    assert app.ui.scanSelector.currentNode() is second and not app.ui.exportStep.enabled
    assert "First" not in app.said and app.ui.caseEdit.text == ""
    app.ui.niftiCheckBox.checked = True
    app.run("segmentButton")
    app.run("exportButton")
    folder = Path(app.ui.folderEdit.text)
    assert scans_of_what_is_shown(app) == {"Second"} and folder == Path(first_folder).with_name("Second")
    direction = sitk.ReadImage(folder / "labels.nii.gz").GetDirection()
    assert direction == pytest.approx(next_patient().GetDirection(), abs=1e-5)


def test_the_next_patient_inherits_neither_the_head_frame_nor_the_overlay(app, load):
    later = load(phantom(seed=2), "Later")
    first = load(name="First")
    app.run("segmentButton")
    straighten(app)
    comparing.overlay(first, later)
    assert app.ui.straightCheckBox.checked and app.core.shown_volumes() == (first, later)
    app.ui.scanSelector.setCurrentNode(later)
    app.settle()
    assert app.core.shown_volumes() == (later, None) and head_position.straightened_scan(app.scene) is None
    assert app.core.slices["Red"].GetSliceNode().GetOrientation() == "Axial"
    load(next_patient(), "Oblique")
    app.run("segmentButton")
    assert app.core.slices["Red"].GetSliceNode().GetOrientation() == "Reformat"
    assert not app.reveal("straightCheckBox").checked


def test_a_run_that_ends_after_the_next_scan_has_come_stays_out_of_sight(app, load, worker):
    first = load(name="First")
    worker.behave("hang")
    app.click("segmentButton")
    app.wait_until(worker.hangs)
    second = load(phantom(seed=1), "Second")
    app.settle()
    worker.behave("go on")
    assert app.finish() == "" and "First is segmented" in app.said
    assert scans_of_what_is_shown(app) == set() and app.core.shown_volumes() == (second, None)
    app.ui.scanSelector.setCurrentNode(first)
    assert scans_of_what_is_shown(app) == {"First"}


def test_a_second_scene_shows_only_its_own_patient(app, load, folder):
    load(name="First")
    app.run("segmentButton")
    app.core.save(folder / "first.mrb")
    app.scene.Clear()
    load(phantom(seed=1), "Second")
    app.run("segmentButton")
    app.core.reopen(folder / "first.mrb", clear=False)
    assert scans_of_what_is_shown(app) == {app.core.shown_volumes()[0].GetName()}
    assert app.ui.scanSelector.currentNode() is app.core.shown_volumes()[0]


def test_segment_editor_opens_on_the_current_result(app, load):
    volume = load()
    app.run("segmentButton")
    app.click("editButton")
    app.run("segmentButton")
    assert app.editor.segmentationNode() is references.current(volume, results.ROLE)
    other = load(phantom(seed=1), "Other")
    app.run("segmentButton")
    assert app.editor.segmentationNode() is references.current(other, results.ROLE)
    assert app.editor.state.GetSourceVolumeNode() is other


def test_an_earlier_result_comes_back_with_its_own_teeth_and_measurements(app, load):
    volume = load()
    app.run("segmentButton")
    paint(references.current(volume, results.ROLE), "mandible", volume, CORNER)
    assert "SNB" not in app.rows("measurementTable")
    app.run("measureButton")
    before = app.rows("measurementTable"), app.rows("toothTable")
    app.run("segmentButton")
    scene.renumber_tooth(volume, 31, 33)
    for _ in range(2):
        app.run("segmentButton")
    assert "Tooth FDI 33" in app.rows("toothTable")
    app.pick("resultSelector", 0)
    assert (app.rows("measurementTable"), app.rows("toothTable")) == before and "SNB" in before[0]
    assert sum(node.GetDisplayVisibility() for node in references.nodes_of(volume, "Teeth")) == 1


def test_reruns_keep_the_segments_that_the_user_has_added(app, load):
    volume = load()
    app.run("segmentButton")
    for node in (references.current(volume, results.ROLE), extras.current(volume)["teeth"]):
        paint(node, node.GetSegmentation().AddEmptySegment("cyst", "Cyst"), volume, CORNER)
    for _ in range(3):
        app.run("segmentButton")
    for node in (references.current(volume, results.ROLE), extras.current(volume)["teeth"]):
        assert segments.labels_on_grid(node, volume, {"cyst": 1})[CORNER].all()
        assert segments.voxel_counts(node)["cyst"] == 60


@pytest.mark.parametrize("correction", [None, "paint", "renumber"])
def test_hardening_a_transform_loses_no_correction_in_silence(load, correction):
    volume = load()
    node = scene.segment_volume(volume)
    if correction == "paint":
        paint(node, "mandible", volume, CORNER)
    if correction == "renumber":
        scene.renumber_tooth(volume, 31, 33)
    volume.SetAndObserveTransformNodeID(add_transform(volume.GetScene(), shift=(0, 0, 20)).GetID())
    references.follow_scan(volume)
    for one in (volume, node):
        one.HardenTransform()
    if correction:
        with pytest.raises(InputError, match="cannot keep those corrections"):
            scene.segment_volume(volume)
    assert scene.segment_volume(volume, keep_edits=not correction) is not node


def test_the_atlas_library_outlasts_the_scene(app, load, worker, folder):
    app.click("libraryButton", folder / "library")
    app.scene.Clear()
    load()
    app.run("segmentButton")
    assert worker.given["atlases"] == app.ui.libraryEdit.text == str(folder / "library")


def test_a_closed_scan_is_freed(app, load):
    freed = []
    load(name="Other")
    load().GetImageData().AddObserver(vtk.vtkCommand.DeleteEvent, lambda *_: freed.append(True))
    app.run("segmentButton")
    straighten(app)
    app.reveal("compareButton")
    app.scene.Clear()
    load(name="Next")
    app.settle()
    for name in app.core.slices:
        app.core.slice_image(name)
    gc.collect()
    assert freed
