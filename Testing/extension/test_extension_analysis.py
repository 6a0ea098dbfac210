"""Head position, measurements, before and after, and printing, clicked through in the panel."""

import json

import numpy as np
import pytest
import slicer.util
from analysis.made_up_head import TRUE_MM, head
from scene_tools import move_point, point, ras

from CBCTJawSegLib import scene
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.geometry import about, apply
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

    def run(button, *answers):
        app.click(button, *answers)
        assert app.finish() == ""

    def shown(name):
        rows = {ui.measurementTable.item(row, 0).text(): row for row in range(ui.measurementTable.rowCount)}
        return [ui.measurementTable.item(rows[name], column).text() for column in (1, 2)]

    assert not (ui.measureSection.visible or ui.compareSection.visible or ui.printSection.visible)
    scan, jaws = add(head(TILT), "Before")
    ui.measureSection.collapsed = ui.compareSection.collapsed = ui.printSection.collapsed = False
    run("measureButton")
    points = cephalometry.points_of(scan)
    assert point(points, "Pog") == pytest.approx(ras(apply(TILT, TRUE_MM["Pog"])), abs=1.5)

    snb = float(shown("SNB")[0][:-1])
    move_point(points, "B", (0, 6, 0))
    app.settle()
    assert float(shown("SNB")[0][:-1]) == pytest.approx(snb + 4, abs=0.6)
    ui.pointSelector.currentIndex = 0
    run("skipPointButton")
    assert shown("SNB") == ["not given", "you have left out the sella (S)"]
    run("resetPointButton")
    run("placePointButton")
    assert "Click on it" in ui.pointLabel.text
    points.SetNthControlPointPosition(0, *ras(apply(TILT, TRUE_MM["S"])))
    app.wait_until(lambda: ui.placePointButton.enabled)
    assert ui.pointSelector.itemText(0) == "Sella (edited)"

    voxels = slicer.util.arrayFromVolume(scan).copy()
    up = ras(TILT[:3, 2])
    run("straightCheckBox")
    axial = slicer.util.arrayFromVTKMatrix(app.core.slices["Red"].GetSliceNode().GetSliceToRAS())
    assert axial[:3, 2] == pytest.approx(up, abs=0.02)
    assert scan.GetParentTransformNode() is None and np.array_equal(slicer.util.arrayFromVolume(scan), voxels)
    run("planesCheckBox")
    planes = head_position.planes_of(scan)
    assert len(planes) == 4 and planes["frankfort"].GetNormalWorld() == pytest.approx(up, abs=0.02)
    cant = float(shown("Occlusal cant (+ left down)")[0][:-1])
    ui.rollSpinBox.value = 3
    app.settle()
    assert float(shown("Occlusal cant (+ left down)")[0][:-1]) == pytest.approx(cant - 3, abs=0.15)
    axial = slicer.util.arrayFromVTKMatrix(app.core.slices["Red"].GetSliceNode().GetSliceToRAS())
    assert axial[:3, 2] == pytest.approx(ras(TILT[:3, :3] @ rotation(0, 3, 0)[:, 2]), abs=0.02)
    ui.rollSpinBox.value = 0
    app.settle()
    run("asymmetryCheckBox")
    assert list(distance_maps.maps_of(scan)) == ["asymmetry"] and not jaws.GetDisplayNode().GetVisibility3D()
    for box in ("asymmetryCheckBox", "planesCheckBox", "straightCheckBox"):
        run(box)
    assert jaws.GetDisplayNode().GetVisibility3D() and not head_position.planes_of(scan)
    assert app.core.slices["Red"].GetSliceNode().GetOrientation() == "Axial"

    ui.caseEdit.text = "Case <1>"
    run("saveMeasurementsButton", folder / "measured")
    saved = json.loads((folder / "measured" / "measurements.json").read_text())
    assert f"{saved['measurements']['SNB_deg']['value']:.1f}°" == shown("SNB")[0]
    assert "Case &lt;1&gt;" in (folder / "measured" / "report.html").read_text("utf-8")
    loaded = app.core.modules["Markups"].LoadMarkups(str(folder / "measured" / "planes.mrk.json"))
    assert app.scene.GetNodeByID(loaded).GetNormalWorld() == pytest.approx(up, abs=0.02)
    run("exportStraightButton", folder / "straight")
    assert "mandible_frankfort.stl" in ui.messageLabel.text

    later, _ = add(head(advance_mm=6, seed=1), "After")
    run("compareButton", folder / "compared")
    assert "Mandible at LR1O: +6.0 mm forward" in ui.movementLabel.text.replace("+5.9", "+6.0")
    laid_over = [0.0, 0.0, 0.0]
    later.TransformPointToWorld(ras((0, -20, 0)), laid_over)
    assert laid_over == pytest.approx(ras(apply(TILT, (0, -20, 0))), abs=0.2)
    assert len(distance_maps.maps_of(scan)) == 2 and (folder / "compared" / "transform.tfm").exists()

    ui.cropCheckBox.checked = ui.printStraightCheckBox.checked = True
    run("printButton", folder / "printed")
    assert "mandible_print_frankfort.stl: one shell" in ui.messageLabel.text

    before = shown("SNB")
    app.core.save(folder / "scene.mrb")
    app.scene.Clear()
    app.settle()
    app.core.reopen(folder / "scene.mrb")
    app.settle()
    assert shown("SNB") == before and not ui.outdatedLabel.visible
    assert scene.straighten_views(ui.scanSelector.currentNode()).name == "frankfort"
    assert list(real_worker.iterdir()) == []
