"""Reruns, and correcting teeth and canals. The worker is real, and its pipeline is a stand-in."""

import numpy as np
import pytest
import SimpleITK as sitk
from jaw_phantom import phantom
from scene_tools import is_alive, paint, ras
from stand_in_core.fixtures import until

from CBCTJawSegLib import InputError, scene
from CBCTJawSegLib.scene import curves, edits, references, results
from CBCTJawSegLib.worker import job

pytestmark = pytest.mark.usefixtures("worker")
CORNER = np.s_[1:4, 2:6, 3:8]
OTHER_CORNER = np.s_[40:42, 2:6, 3:8]


def wait_for_the_end_of(pid):
    """Slicer waits only for the launcher. The worker behind it is killed too, but may die a moment later.

    The wait is far shorter than a worker's usual idle time, so one that was not killed fails the test.
    """
    until(lambda: not is_alive(pid))


def test_the_worker_stays_with_its_scan_and_ends_with_the_scene(core, load, worker):
    volume = load()
    scene.segment_volume(volume)
    first = worker.given["pid"]
    scene.segment_volume(volume)
    assert worker.given["pid"] == first and worker.given["earlier_runs"] == 1
    assert worker.given["scan_was_held"]
    assert not list(worker.temporary.rglob("*.npy"))
    scene.segment_volume(load(phantom(1), "Another"))
    second = worker.given["pid"]
    wait_for_the_end_of(first)
    assert is_alive(second) and worker.given["earlier_runs"] == 0
    core.scene.Clear()
    wait_for_the_end_of(second)
    assert not worker.left_behind()


def test_an_idle_worker_ends_by_itself_and_the_next_run_starts_another(load, worker, monkeypatch):
    monkeypatch.setattr(job, "IDLE_SECONDS", 2.0)
    volume = load()
    scene.segment_volume(volume)
    first = worker.given["pid"]
    wait_for_the_end_of(first)
    scene.segment_volume(volume)
    assert worker.given["pid"] != first and worker.given["earlier_runs"] == 1


def test_edits_add_up_through_reruns_and_a_saved_scene_until_they_are_dropped(core, load, folder):
    volume = load()
    paint(scene.segment_volume(volume), "mandible", volume, CORNER)
    scene.segment_volume(volume)
    core.save(folder / "scene.mrb")
    core.reopen(folder / "scene.mrb")
    volume = core.scene.GetFirstNodeByName("Doe Jane")
    paint(references.current(volume, results.ROLE), "maxilla", volume, OTHER_CORNER)
    labels = results.labels_of(scene.segment_volume(volume))
    assert (labels[CORNER] == 2).all() and (labels[OTHER_CORNER] == 1).all()
    paint(scene.strokes_for(volume), "not_bone", volume, CORNER)
    labels = results.labels_of(scene.segment_volume(volume))
    assert not labels[CORNER].any() and (labels[OTHER_CORNER] == 1).all()
    assert not results.labels_of(scene.segment_volume(volume, keep_edits=False))[OTHER_CORNER].any()


def test_a_rerun_shows_what_it_changed_and_can_be_undone(app, load):
    volume = load()
    app.run("segmentButton")
    assert not app.ui.undoButton.visible and not app.reveal("dropEditsButton").enabled
    first = references.current(volume, results.ROLE)
    paint(first, "mandible", volume, CORNER)
    app.settle()
    app.click("dropEditsButton", True)
    app.run("segmentButton")
    assert f"removed {60 * 2.5 * 3 * 3.5 / 1000:.2f} cm³" in app.said
    (changes,) = references.nodes_of(volume, edits.CHANGES)
    assert list(changes.GetSegmentation().GetSegmentIDs()) == ["removed"]
    app.click("undoButton")
    assert references.nodes_of(volume, results.ROLE) == [first] and first.GetDisplayVisibility()
    assert not references.nodes_of(volume, edits.CHANGES) and not app.ui.undoButton.visible


def test_teeth_are_renumbered_merged_and_split_in_the_panel_and_a_rerun_keeps_that(app, load):
    volume = load()
    ui = app.ui
    app.settle()
    app.run("segmentButton")

    def teeth():
        return {tooth.value: tooth for tooth in scene.anatomy_of(volume).teeth}

    def change(kind, tooth, number):
        app.click_row("toothTable", list(teeth()).index(tooth))
        assert app.core.slice_position() == pytest.approx(ras(teeth()[tooth].centre_mm))
        ui.numberSelector.currentIndex = ui.numberSelector.findText(f"Tooth FDI {number}")
        app.pick("changeSelector", ui.changeSelector.findText(kind))
        app.run("changeToothButton")
        assert ui.toothTable.item(ui.toothTable.currentRow(), 0).text() == f"Tooth FDI {number}"

    assert app.rows("toothTable")["Tooth FDI 41"] == ["", "its number is a guess"]
    assert "cannot be seen" in app.reveal("canalText").plainText
    change("Renumber as", 31, 32)
    change("Merge into", 41, 42)
    assert list(teeth()) == [32, 42] and ui.toothTable.rowCount == 2
    change("Split off", 42, 43)
    corrected = teeth()
    assert corrected[43].centre_mm[0] < corrected[42].centre_mm[0] < corrected[32].centre_mm[0]
    for _ in range(2):
        app.run("segmentButton")
        assert teeth() == corrected
    with pytest.raises(InputError, match="no number for a tooth of that jaw"):
        scene.renumber_tooth(volume, 32, 11)


def test_the_tube_follows_a_dragged_canal_into_exports_and_reruns(load, folder):
    volume = load()
    node = scene.segment_volume(volume, structures="teeth,canals")
    (curve,) = curves.curves_of(volume)
    assert [curve.GetNthControlPointSelected(n) for n in range(4)] == [True, True, True, False]
    curve.SetNthControlPointPositionWorld(1, *ras((-46, 60, -14)))
    node = scene.segment_volume(volume, structures="teeth,canals")
    paths = scene.export_segmentation(node, folder / "out", ["nifti", "stl", "html"])
    assert {"right_canal.stl", "right_canal_inferred.stl", "tooth_41.stl", "teeth.nii.gz"} < {
        p.name for p in paths
    }
    tubes = sitk.ReadImage(folder / "out" / "canals.nii.gz")
    at = [
        tubes[tubes.TransformPhysicalPointToIndex(p)]
        for p in ((-46, 60, -14), (-46, 60, -28), (-46, 25, -28))
    ]
    assert at == [1, 0, 3]
    assert "These numbers are guesses: Tooth FDI 41" in (folder / "out" / "report.html").read_text("utf-8")
