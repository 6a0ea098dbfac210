"""Head position, measurements, before and after, and printing, clicked through in the panel."""

import csv
import json

import numpy as np
import pytest
import SimpleITK as sitk
import slicer.util
from analysis.made_up_head import TRUE_MM, head
from scene_tools import mesh_points, move_point, point, ras

from CBCTJawSegLib import read_landmarks, scene
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.geometry import Volume, about, apply
from CBCTJawSegLib.scene import cephalometry, distance_maps, head_position, markups, results, segmenting
from CBCTJawSegLib.scene.volumes import RAS_TO_LPS, add_volume

TILT = about((0, 25, 20), rotation(8, -4, 6))


def test_a_surgeon_clicks_through(app, real_worker, folder, monkeypatch):
    ui = app.ui
    segmented = {}
    monkeypatch.setattr(segmenting, "latest_result", lambda volume: segmented[volume.GetID()])

    def add(case, name):
        volume = add_volume(app.scene, case.scan, name)
        segmented[volume.GetID()] = case.result
        markups.show_found(volume, case.result.landmarks, RAS_TO_LPS)
        return volume, results.add_result(volume, case.result, RAS_TO_LPS)

    def shown(name):
        return app.rows("measurementTable")[name]

    assert not ui.measureStep.enabled
    scan, jaws = add(head(TILT), "Before")
    assert "SNB" not in app.rows("measurementTable")
    app.run("measureButton")
    points = cephalometry.points_of(scan)
    assert point(points, "Pog") == pytest.approx(ras(apply(TILT, TRUE_MM["Pog"])), abs=1.5)

    snb = float(shown("SNB")[0][:-1])
    move_point(points, "B", (0, 6, 0))
    app.settle()
    assert float(shown("SNB")[0][:-1]) == pytest.approx(snb + 4, abs=0.6)
    app.reveal("landmarkTable").setCurrentCell(15, 0)
    app.run("skipAction")
    assert shown("SNB") == ["not given", "you have left out the sella (S)"]
    app.run("resetButton")
    app.run("placeButton")
    assert "click on “Sella”" in ui.definitionText.plainText
    points.SetNthControlPointPosition(0, *ras(apply(TILT, TRUE_MM["S"])))
    app.wait_until(lambda: ui.placeButton.visible)
    assert app.rows("landmarkTable")["Sella (S)"] == ["edited"]

    voxels = slicer.util.arrayFromVolume(scan).copy()
    up = ras(TILT[:3, 2])
    app.run("straightCheckBox")
    axial = slicer.util.arrayFromVTKMatrix(app.core.slices["Red"].GetSliceNode().GetSliceToRAS())
    assert axial[:3, 2] == pytest.approx(up, abs=0.02)
    assert scan.GetParentTransformNode() is None and np.array_equal(slicer.util.arrayFromVolume(scan), voxels)
    app.run("planesCheckBox")
    planes = head_position.planes_of(scan)
    assert len(planes) == 4 and planes["frankfort"].GetNormalWorld() == pytest.approx(up, abs=0.02)
    assert not any(plane.GetDisplayNode().GetVisibility2D() for plane in planes.values())
    cant = float(shown("Occlusal cant (+ left down)")[0][:-1])
    ui.rollSpinBox.value = 3
    app.settle()
    assert float(shown("Occlusal cant (+ left down)")[0][:-1]) == pytest.approx(cant - 3, abs=0.15)
    axial = slicer.util.arrayFromVTKMatrix(app.core.slices["Red"].GetSliceNode().GetSliceToRAS())
    assert axial[:3, 2] == pytest.approx(ras(TILT[:3, :3] @ rotation(0, 3, 0)[:, 2]), abs=0.02)
    ui.rollSpinBox.value = 0
    app.settle()
    app.run("asymmetryCheckBox")
    assert list(distance_maps.maps_of(scan)) == ["asymmetry"] and not jaws.GetDisplayNode().GetVisibility3D()
    for box in ("asymmetryCheckBox", "planesCheckBox", "straightCheckBox"):
        app.run(box)
    assert jaws.GetDisplayNode().GetVisibility3D() and not head_position.planes_of(scan)
    assert app.core.slices["Red"].GetSliceNode().GetOrientation() == "Axial"

    ui.caseEdit.text = "Case <1>"
    ui.htmlCheckBox.checked = ui.measurementsCheckBox.checked = True
    app.export(folder / "reported")
    assert "Case &lt;1&gt;" in (folder / "reported" / "report.html").read_text("utf-8")
    with (folder / "reported" / "measurements.csv").open(encoding="utf-8-sig") as table:
        exported = {row["name"]: row["value"] for row in csv.DictReader(table)}
    assert float(exported["SNB"]) == pytest.approx(float(shown("SNB")[0][:-1]), abs=0.051)
    scene.save_measurements(jaws, folder / "measured", label="Case <1>")
    saved = json.loads((folder / "measured" / "measurements.json").read_text())
    assert f"{saved['measurements']['SNB_deg']['value']:.1f}°" == shown("SNB")[0]
    assert "Case &lt;1&gt;" in (folder / "measured" / "report.html").read_text("utf-8")
    loaded = app.core.modules["Markups"].LoadMarkups(str(folder / "measured" / "planes.mrk.json"))
    assert app.scene.GetNodeByID(loaded).GetNormalWorld() == pytest.approx(up, abs=0.02)
    ui.htmlCheckBox.checked = False
    ui.niftiCheckBox.checked = ui.printCheckBox.checked = ui.cropCheckBox.checked = True
    app.pick("positionSelector", 1)
    app.export(straight := folder / "straight")
    in_frame = "mandible.stl maxilla.stl mandible_print.stl maxilla_print.stl labels.nii.gz scan.nii.gz"
    names = [*in_frame.split(), "landmarks.mrk.json", "head_frame.tfm"]
    assert {path.name for path in straight.iterdir()} == {
        "measurements.csv",
        *(name.replace(".", "_frankfort.", 1) for name in names),
    }
    chin_mm = read_landmarks(straight / "landmarks_frankfort.mrk.json", cephalometric=True)["Pog"].position_mm
    assert abs(chin_mm[0]) < 1.5
    for mesh in ("mandible_frankfort.stl", "mandible_print_frankfort.stl"):
        assert np.linalg.norm(mesh_points(straight / mesh) - chin_mm, axis=1).min() < 2
    labels = Volume.of(sitk.ReadImage(straight / "labels_frankfort.nii.gz"))
    assert np.linalg.norm(labels.nonzero_mm() - chin_mm, axis=1).min() < 2

    later, _ = add(head(advance_mm=6, seed=1), "After")
    app.run("compareButton", folder / "compared")
    assert "Mandible at LR1O: +6.0 mm forward" in ui.movementText.plainText.replace("+5.9", "+6.0")
    laid_over = [0.0, 0.0, 0.0]
    later.TransformPointToWorld(ras((0, -20, 0)), laid_over)
    assert laid_over == pytest.approx(ras(apply(TILT, (0, -20, 0))), abs=0.2)
    assert app.core.shown_volumes() == (scan, later)
    assert len(distance_maps.maps_of(scan)) == 2 and (folder / "compared" / "transform.tfm").exists()

    before = shown("SNB")
    app.core.save(folder / "scene.mrb")
    app.scene.Clear()
    app.settle()
    app.core.reopen(folder / "scene.mrb")
    app.settle()
    assert shown("SNB") == before and not ui.measureButton.visible
    assert scene.straighten_views(ui.scanSelector.currentNode()).name == "frankfort"
    assert list(real_worker.iterdir()) == []
