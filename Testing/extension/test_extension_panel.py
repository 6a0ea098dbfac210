"""The module's own widget and .ui file, clicked through. The worker is real; its pipeline is a stand-in."""

import csv
import json
import re
from dataclasses import fields

import numpy as np
import pytest
import SimpleITK as sitk
from jaw_phantom import LANDMARKS_MM, phantom
from scene_tools import mesh_points, move_point, paint, point, ras

from CBCTJawSegLib.core.landmark_types import DEFINITIONS
from CBCTJawSegLib.core.parameters import Parameters
from CBCTJawSegLib.scene import markups, mouth, preview, references, results
from CBCTJawSegLib.worker import packages

pytestmark = pytest.mark.usefixtures("worker")
LABELS = list(DEFINITIONS)


@pytest.fixture
def scan(app, load):
    volume = load()
    app.settle()
    return volume


def status(app, label):
    return app.reveal("landmarkTable").item(LABELS.index(label), 1).text()


def select(app, label):
    app.reveal("landmarkTable").setCurrentCell(LABELS.index(label), 0)
    app.settle()


def details(app):
    import qt

    app.click("copyDetailsButton")
    return qt.QApplication.clipboard().text()


def hang(app, worker):
    worker.behave("hang")
    app.click("segmentButton")
    app.wait_until(lambda: worker.hangs() and app.ui.progressBar.value == 25)


def test_an_empty_scene_offers_only_what_can_be_done(app):
    ui = app.ui
    assert ui.demoButton.enabled and ui.openFolderButton.enabled
    assert not any(
        button.enabled for button in (ui.segmentButton, ui.placeButton, ui.measureButton, ui.exportButton)
    )
    assert ui.scanStep.visible and not ui.advancedStep.visible and not ui.cancelButton.visible


def test_the_first_scan_that_is_opened_fills_the_slice_views(app, folder):
    sitk.WriteImage(image := phantom(), folder / "scan.nrrd")
    app.run("openFileButton", folder / "scan.nrrd")
    middle = image.TransformContinuousIndexToPhysicalPoint([(size - 1) / 2 for size in image.GetSize()])
    assert app.core.slice_position() == pytest.approx(ras(middle), abs=3.5)
    for name, logic in app.core.slices.items():
        assert logic.GetSliceNode().GetFieldOfView()[0] == pytest.approx(150, abs=15)
        assert (app.core.slice_image(name) > 0).mean() > 0.5 and app.core.slice_image(name).max() > 60
    camera = app.scene.AddNewNodeByClass("vtkMRMLCameraNode")
    app.run("segmentButton")
    assert np.linalg.norm(np.subtract(camera.GetFocalPoint(), ras((0, 47, 2)))) < 5
    assert 150 < np.linalg.norm(np.subtract(camera.GetPosition(), camera.GetFocalPoint())) < 300


def test_a_volume_that_another_module_has_yet_to_fill_leaves_the_views_alone(app):
    views = [logic.GetSliceNode() for logic in app.core.slices.values()]
    before = [view.GetFieldOfView() for view in views]
    app.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    assert app.finish() == "" and [view.GetFieldOfView() for view in views] == before


def test_the_table_shows_each_status_and_a_row_jumps_the_slices(app, scan):
    assert status(app, "Me") == "not placed"
    app.run("segmentButton")
    assert [status(app, label) for label in ("Me", "PNS", "LL6MB")] == ["automatic", "doubtful", "not found"]
    assert app.ui.landmarkTable.rowCount == 26
    select(app, "RGo")
    assert app.core.slice_position() == pytest.approx(ras(LANDMARKS_MM["RGo"]))
    assert DEFINITIONS["RGo"].where in app.ui.definitionText.plainText
    move_point(markups.landmarks_node(scan), "RGo", [0, 2, 0])
    assert status(app, "RGo") == "edited"
    app.click("skipAction")
    assert status(app, "RGo") == "skipped"
    app.click("resetButton")
    assert status(app, "RGo") == "automatic"


def test_each_landmark_has_a_diagram_of_its_own(app, scan):
    diagrams = set()
    for label in LABELS:
        select(app, label)
        picture = app.ui.diagramLabel.pixmap.toImage()
        assert picture.width() >= 100
        diagrams.add(picture.bits().asstring(picture.byteCount()))
    assert len(diagrams) == 15


def test_landmarks_are_saved_and_loaded_and_edits_are_not_lost_unasked(app, scan, folder):
    app.run("segmentButton")
    points = markups.landmarks_node(scan)
    move_point(points, "Me", [0, 0, -3])
    app.click("saveLandmarksAction", folder / "points")
    app.click("resetAllAction", False)
    assert status(app, "Me") == "edited"
    app.click("resetAllAction", True)
    assert status(app, "Me") == "automatic"
    app.click("loadLandmarksAction", folder / "points.mrk.json")
    assert (status(app, "Me"), status(app, "N")) == ("edited", "automatic")
    assert point(points, "Me") == pytest.approx([0, -14, -43])


def test_a_failed_detection_offers_the_guide_which_steps_through_the_landmarks(app, scan, worker):
    worker.behave("no jaws")
    app.click("segmentButton")
    assert app.finish() == "No jaws were found in this scan."
    app.click("offerGuideButton")
    points = markups.landmarks_node(scan)
    interaction = app.core.logic.GetInteractionNode()
    assert (
        interaction.GetCurrentInteractionMode() == interaction.Place
        and "1 of 15" in app.ui.definitionText.plainText
    )
    points.SetNthControlPointPositionWorld(
        points.GetControlPointPlacementStartIndex(), *ras(LANDMARKS_MM["N"])
    )
    app.wait_until(lambda: "Right orbitale" in app.ui.definitionText.plainText)
    app.click("cannotPlaceButton")
    app.click("keepButton")
    assert "4 of 15" in app.ui.definitionText.plainText
    app.click("stopPlacingButton")
    assert (
        interaction.GetCurrentInteractionMode() == interaction.ViewTransform and not app.ui.placingBox.visible
    )
    assert [status(app, label) for label in LABELS[:4]] == ["edited", "skipped", "not placed", "not placed"]
    worker.behave("")
    app.run("segmentButton")
    assert worker.given["landmarks"] == {"N": [0, 8, 78], "ROr": None}


def test_escape_while_placing_puts_the_point_back(app, scan):
    app.run("segmentButton")
    select(app, "Me")
    app.click("placeButton")
    app.core.logic.GetInteractionNode().SwitchToViewTransformMode()
    app.wait_until(lambda: not app.ui.placingBox.visible)
    assert status(app, "Me") == "automatic"


def test_closing_the_scene_ends_the_guide(app, scan):
    app.click("guideAction")
    app.scene.Clear()
    app.wait_until(lambda: not app.ui.placingBox.visible)
    assert app.finish() == "" and not references.all_nodes(app.scene)


def test_swapped_landmarks_stop_the_run_with_their_cause(app, scan):
    app.run("segmentButton")
    points = markups.landmarks_node(scan)
    move_point(points, "RGo", [-94, 0, 0])
    move_point(points, "LGo", [94, 0, 0])
    app.click("segmentButton")
    assert not app.ui.cancelButton.visible and "Left and right" in app.finish()


def test_the_result_lists_doubts_and_volumes_and_opens_the_mouth(app, scan):
    app.run("segmentButton")
    ui = app.ui
    node = references.current(scan, results.ROLE)
    verdict, concern, *_, place = app.lines("doubtList")
    assert "Doubtful" in verdict and "The fit is poor" in concern and place == "1. The atlases disagree here."
    ui.doubtList.setCurrentRow(ui.doubtList.count - 1)
    assert app.core.slice_position() == pytest.approx(ras(LANDMARKS_MM["RGo"]))
    before = app.rows("measurementTable")["Mandible"]
    assert before[0] == f"{results.volumes_mm3(node)['mandible'] / 1000:.2f} cm³"
    app.reveal("mouthSlider").value = 15
    app.settle()
    assert mouth.opening_degrees(node) == 15 and ui.mouthSlider.value == 15 and not results.is_edited(node)
    paint(node, "mandible", scan, np.s_[1:4, 2:6, 3:8])
    app.wait_until(lambda: ui.mouthSlider.value == 0, 30)
    assert not mouth.copies(node) and app.rows("measurementTable")["Mandible"] != before
    app.reveal("mouthSlider")
    ui.mouthSlider.value = 15
    app.scene.RemoveNode(node)
    app.settle()
    assert not ui.exportStep.enabled and not app.scene.GetFirstNodeByName("Opened mouth - Mandible")


def test_a_rerun_replaces_an_untouched_result_and_keeps_an_edited_one(app, scan, folder):
    for _ in range(3):
        app.run("segmentButton")
    _, first = references.nodes_of(scan, results.ROLE)
    app.click("editButton")
    assert app.selected_module == "SegmentEditor"
    assert app.editor.segmentationNode() is first and app.editor.state.GetSourceVolumeNode() is scan
    app.widget.exit()
    paint(first, "maxilla", scan, np.s_[1:2, 2:3, 3:4])
    app.widget.enter()
    labels = results.labels_of(first)
    app.run("segmentButton")
    assert (
        references.nodes_of(scan, results.ROLE)[0] is first
        and len(references.nodes_of(scan, results.ROLE)) == 2
    )
    assert np.array_equal(results.labels_of(first), labels)
    app.run("segmentButton")
    assert app.reveal("resultSelector").visible and not first.GetDisplayVisibility()
    app.pick("resultSelector", 0)
    app.export(folder)
    assert first.GetDisplayVisibility() and mesh_points(folder / "maxilla.stl")[:, 2].min() < -55


def test_strokes_are_painted_in_segment_editor_and_used_until_cleared(app, scan, worker):
    app.run("segmentButton")
    app.pick("brushSelector", 3)
    app.click("paintButton")
    assert (app.editor.state.GetSelectedSegmentID(), app.editor.effect) == ("not_bone", "Paint")
    paint(app.editor.segmentationNode(), "not_bone", scan, np.s_[1:4, 2:6, 3:8])
    app.run("segmentButton")
    assert list(worker.given["strokes"]) == ["5"] and worker.given["earlier_runs"] == 1
    app.click("clearStrokesButton", True)
    app.run("segmentButton")
    assert worker.given["strokes"] == {}


def test_an_export_asks_before_it_replaces_files(app, scan, folder):
    app.run("segmentButton")
    (folder / "mandible.stl").write_text("mine")
    app.export(folder, False)
    assert (folder / "mandible.stl").read_text() == "mine" and not app.ui.cancelButton.visible
    app.export(folder, True)
    assert (folder / "mandible.stl").stat().st_size > 1000 and "maxilla.stl" in app.said
    app.export(folder, True)
    assert {path.name: path.read_text() for path in folder.glob("*.backup*")} == {
        "mandible.backup-1.stl": "mine"
    }


def test_other_tools_names_are_mapped_or_left_out_and_never_in_silence(app, scan, folder, caplog):
    app.run("segmentButton")
    node = references.current(scan, results.ROLE)
    before = results.volumes_mm3(node)
    for row, name in enumerate(["Mandibular cyst", "Lower Right First Molar", "Doe Jane"]):
        paint(node, node.GetSegmentation().AddEmptySegment("", name), scan, np.s_[row : row + 1, 2:6, 3:8])
    assert results.volumes_mm3(node) == pytest.approx(before | {"lower_teeth": 20 * 2.5 * 3 * 3.5})
    app.export(folder)
    assert '"Mandibular cyst" is no known structure, and is left out.' in app.said
    assert '"Lower Right First Molar" counts as Lower teeth.' in app.said
    assert (
        (folder / "lower_teeth.stl").exists()
        and "Mandibular cyst" in caplog.text
        and "Doe" not in caplog.text
    )


def test_every_parameter_has_a_control_that_reaches_the_worker_and_is_saved(app, scan, load, worker, folder):
    other = load(phantom(seed=1), "Other")
    app.ui.scanSelector.setCurrentNode(other)
    expected = {"method": "vote", "structures": None}
    app.ui.methodControl.currentIndex = 0
    for field in fields(Parameters):
        if field.name not in expected:
            control = getattr(app.ui, f"{field.name}Control")
            if field.type is str:
                control.currentIndex = 1
                expected[field.name] = field.metadata["choices"][1]
            elif field.type is bool:
                assert control.checked == field.default
                control.checked = expected[field.name] = not field.default
            else:
                assert (control.minimum, control.maximum, control.value) == (
                    *field.metadata["range"],
                    field.default,
                )
                control.value = expected[field.name] = field.metadata["range"][1]
    app.click("libraryButton", folder / "library")
    app.ui.builtinCheckBox.checked = False
    app.core.save(folder / "scene.mrb")
    app.scene.Clear()
    app.settle()
    assert app.ui.methodControl.currentText == "The whole method" and not app.ui.segmentButton.enabled

    app.core.reopen(folder / "scene.mrb")
    app.run("segmentButton")
    assert app.ui.scanSelector.currentNode().GetName() == "Other" and app.ui.teethControl.checked
    assert worker.given["parameters"] == expected
    assert (worker.given["atlases"], worker.given["with_builtin"]) == (str(folder / "library"), False)
    app.click("defaultsButton")
    assert app.widget.panel.settings.parameters() == Parameters()


def test_choosing_another_scan_shows_only_its_own_landmarks_and_result(app, scan, load):
    app.run("segmentButton")
    app.ui.scanSelector.setCurrentNode(load(phantom(seed=1), "Other"))
    assert status(app, "Me") == "not placed" and not app.ui.exportStep.enabled
    assert not any(node.GetDisplayVisibility() for node in references.all_nodes(app.scene))
    app.ui.scanSelector.setCurrentNode(scan)
    assert status(app, "Me") == "automatic"
    assert markups.landmarks_node(scan).GetDisplayVisibility()
    assert references.current(scan, results.ROLE).GetDisplayVisibility()


@pytest.mark.parametrize("ending", ["cancel", "close the scene", "delete the scan", "quit Slicer"])
def test_a_run_that_is_cut_short_leaves_nothing_behind(app, scan, worker, ending):
    hang(app, worker)
    assert app.said.startswith("Registering") and not app.ui.segmentButton.enabled
    {
        "cancel": lambda: app.click("cancelButton"),
        "close the scene": app.scene.Clear,
        "delete the scan": lambda: app.scene.RemoveNode(scan),
        "quit Slicer": app.close_module,
    }[ending]()
    if app.widget:
        assert app.finish() == "" and app.said == "Cancelled."
    assert worker.left_behind() == []
    assert not references.all_nodes(app.scene)


def test_the_scene_can_be_used_while_the_worker_runs(app, scan, worker):
    app.run("segmentButton")
    hang(app, worker)
    move_point(markups.landmarks_node(scan), "Me", [0, 0, -3])
    assert status(app, "Me") == "edited"
    app.widget.exit()
    worker.behave("go on")
    app.wait_until(lambda: len(references.nodes_of(scan, results.ROLE)) == 2)
    app.widget.enter()
    assert status(app, "Me") == "edited" and app.ui.exportStep.enabled and app.finish() == ""


def test_a_worker_that_dies_is_reported_and_the_next_run_works(app, scan, worker):
    worker.behave("die")
    app.click("segmentButton")
    assert "was killed" in app.finish()
    assert "Stage: Registering" in details(app) and worker.left_behind() == []
    worker.behave("")
    app.run("segmentButton")
    assert references.nodes_of(scan, results.ROLE)


def test_the_details_of_a_failure_hold_no_names_or_paths(app, scan, worker, folder):
    worker.behave("fault")
    app.click("libraryButton", folder / "Doe Jane")
    app.click("segmentButton")
    assert "KeyError" in app.finish()
    text = details(app)
    assert "KeyError" in text and "in _behave" in text and "CBCTJawSeg 0." in text
    assert not re.search("Doe|Zoë|患者|/", text)
    app.click("loadLandmarksAction", folder / "Doe Jane.nrrd")
    assert app.finish() and not re.search("Doe|Zoë|患者|/", details(app))


def test_a_declined_install_changes_nothing_and_can_be_retried(app, scan, monkeypatch, folder):
    monkeypatch.setattr(packages, "REQUIREMENTS", ("a-package-that-is-not-here>=1",))
    for _ in range(2):
        app.click("segmentButton", False)
        assert (
            f"{packages.DOWNLOAD_MB} MB" in app.dialogs.asked[-1]
            and str(packages.home()) in app.dialogs.asked[-1]
        )
        assert "Nothing was installed" in app.said and not packages.home().exists()
    app.click("offerWheelsButton", folder)
    assert "no packages" in app.finish() and app.ui.offerWheelsButton.visible
    assert list(packages.home().iterdir()) == []


def test_a_folder_of_scans_is_segmented_and_a_bad_one_does_not_stop_it(app, folder):
    (folder / "scans").mkdir()
    sitk.WriteImage(phantom(), folder / "scans" / "one.nrrd")
    (folder / "scans" / "bad.nii.gz").write_text("not a scan")
    app.ui.teethControl.checked = True
    app.run("batchButton", folder / "scans", folder / "results")
    assert app.said.startswith("0 good, 1 doubtful and 1 failed.")
    with (folder / "results" / "summary.csv").open(encoding="utf-8-sig") as table:
        assert {row["case"]: row["status"] for row in csv.DictReader(table)} == {
            "one": "done",
            "bad": "failed",
        }
    assert json.loads((folder / "results" / "one" / "report.json").read_bytes())["parameters"]["teeth"]


def test_what_the_code_writes_into_the_panel_is_translated(app, scan):
    app.close_module()
    app.translate = lambda text: f"«{text}»" if text else ""
    app.open_module()
    app.run("segmentButton")
    ui = app.ui
    texts = [app.reveal("landmarkTable").item(0, column).text() for column in range(2)]
    texts += [
        ui.definitionText.plainText,
        app.lines("doubtList")[0],
        *app.rows("measurementTable"),
        *app.rows("toothTable"),
        app.said,
        ui.methodControl.currentText,
    ]
    assert all(text.startswith("«") for text in texts)


def test_the_jaws_show_while_the_run_goes_on_and_are_not_saved(app, scan, worker, folder):
    worker.behave("hang")
    app.click("segmentButton")
    app.wait_until(lambda: references.current(scan, preview.ROLE), 60)
    early = references.current(scan, preview.ROLE)
    assert early.GetHideFromEditors() and references.current(scan, results.ROLE) is None
    early_mm = np.reshape(early.GetClosedSurfaceInternalRepresentation("mandible").GetBounds(), (3, 2))
    app.core.save(folder / "scene.mrb")
    worker.behave("go on")
    assert app.finish() == "" and references.current(scan, preview.ROLE) is None
    jaws = references.current(scan, results.ROLE)
    final_mm = np.reshape(jaws.GetClosedSurfaceInternalRepresentation("mandible").GetBounds(), (3, 2))
    assert np.abs(early_mm - final_mm).max() <= 2 * max(scan.GetSpacing())
    app.core.reopen(folder / "scene.mrb")
    assert not references.nodes_by_class(app.scene, "vtkMRMLSegmentationNode")


def test_cancelling_a_rerun_takes_its_preview_away_and_shows_the_result_again(app, scan, worker):
    app.run("segmentButton")
    jaws = references.current(scan, results.ROLE)
    worker.behave("hang")
    app.click("segmentButton")
    app.wait_until(lambda: references.current(scan, preview.ROLE), 60)
    assert not jaws.GetDisplayVisibility()
    app.click("cancelButton")
    assert references.current(scan, preview.ROLE) is None
    assert jaws.GetDisplayVisibility() and not results.is_edited(jaws)


def test_an_export_says_when_strokes_have_not_been_applied(app, scan, folder):
    app.run("segmentButton")
    app.click("paintButton")
    paint(app.editor.segmentationNode(), "mandible", scan, np.s_[4:6, 4:6, 4:6])
    app.export(folder / "before")
    assert "strokes are not in these files" in app.said
    app.run("segmentButton")
    app.export(folder / "after")
    assert "mandible.stl" in app.said and "strokes" not in app.said
