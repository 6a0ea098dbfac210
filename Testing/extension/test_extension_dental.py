"""Implant sites and intraoral scans in the panel and the console, on the made-up mouth."""

import made_up_mouth as known
import numpy as np
import pytest
import SimpleITK as sitk
import slicer.util
from scene_tools import ras

from CBCTJawSegLib import InputError, scene
from CBCTJawSegLib.geometry import apply
from CBCTJawSegLib.scene import cylinders, intraoral, references
from CBCTJawSegLib.writing.meshes import write_stl

pytestmark = pytest.mark.usefixtures("worker")
POSE = known.motion_of(3)
CUSPS_MM = np.array([known.balls_of(number)[1][0] for number in (47, 41, 37)])


@pytest.fixture
def scan(app, load):
    volume = load(known.mouth(None, 0.5).scan)
    app.run("segmentButton")
    return volume


@pytest.fixture
def mesh(folder):
    write_stl(known.intraoral_scan("lower").moved(POSE), "lower", folder / "lower.stl")
    return folder / "lower.stl"


def to_canal_mm(app):
    return float(app.ui.distanceText.plainText.split()[3])


def choose_site(app, name):
    app.reveal("siteTable")
    app.wait_until(lambda: app.finish() or app.rows("siteTable"))
    app.click_row("siteTable", list(app.rows("siteTable")).index(name))


def test_a_cylinder_is_dragged_in_its_sites_section_and_is_saved_with_the_scene(app, scan, folder, load):
    choose_site(app, "Site 46")
    assert "Unerupted: 48." in app.ui.chartText.plainText
    app.run("cylinderButton")
    (handle,) = cylinders.handles_of(scan)
    top, tip = slicer.util.arrayFromMarkupsControlPoints(handle)
    assert app.core.pose("Yellow")[:3, 3] == pytest.approx((top + tip) / 2)
    assert to_canal_mm(app) == pytest.approx(known.CANAL_MM - 10, abs=0.4)
    before_mm = to_canal_mm(app)
    handle.SetNthControlPointPosition(0, *(top - (0, 0, 2)))
    assert to_canal_mm(app) == pytest.approx(before_mm - 2, abs=0.11)
    app.ui.lengthSpinBox.value = 11
    assert to_canal_mm(app) == pytest.approx(before_mm - 3, abs=0.11)
    handle.SetNthControlPointPosition(1, *np.add(top, (20, 0, -22)))
    ends = slicer.util.arrayFromMarkupsControlPoints(handle)
    assert ends[1] - ends[0] == pytest.approx(11 * np.array([1, 0, -1]) / np.sqrt(2), abs=1e-3)
    shown = app.ui.distanceText.plainText
    app.reveal("exportButton")
    assert handle.GetLocked()
    app.core.save(folder / "scene.mrb")
    model = references.current(scan, "Cylinder46")
    app.ui.scanSelector.setCurrentNode(load(name="Next"))
    app.settle()
    assert not model.GetDisplayVisibility()
    app.core.reopen(folder / "scene.mrb")
    app.settle()
    choose_site(app, "Site 46")
    assert app.ui.distanceText.plainText == shown and app.ui.lengthSpinBox.value == 11
    scene.renumber_tooth(app.ui.scanSelector.currentNode(), 47, 46)
    app.settle()
    app.finish()
    assert "Site 47" in app.rows("siteTable") and "Site 46" not in app.rows("siteTable")
    assert not references.current(app.ui.scanSelector.currentNode(), "Cylinder46").GetDisplayVisibility()


def test_a_guided_scan_is_placed_and_exported_with_its_transform(app, scan, mesh, folder):
    app.pick("archSelector", 1)
    app.click("guideArchButton", mesh)
    app.click("finishPairsButton")
    assert "Six points" in app.finish()
    shown = slicer.util.arrayFromModelPoints(references.current(scan, "IntraoralScanGuided"))
    shift = shown[0] - ras(
        apply(POSE, known.intraoral_scan("lower").vertices_mm[known.intraoral_scan("lower").triangles[0, 0]])
    )
    sketch = references.current(scan, "Sketch")
    for point in (*(ras(apply(POSE, CUSPS_MM)) + shift), *ras(CUSPS_MM)):
        sketch.AddControlPoint(point.tolist())
    app.run("finishPairsButton")
    assert "The lower scan is placed" in app.said
    assert len(app.rows("fitTable")) == 12 and references.current(scan, "IntraoralScanGuided") is None
    app.core.save(folder / "scene.mrb")
    app.core.reopen(folder / "scene.mrb")
    app.settle()
    app.reveal("exportButton")
    app.ui.intraoralCheckBox.checked = app.ui.sitesCheckBox.checked = True
    app.export(folder / "export")
    transform = sitk.ReadTransform(folder / "export" / "lower.tfm")
    assert transform.TransformPoint(CUSPS_MM[0].tolist()) == pytest.approx(apply(POSE, CUSPS_MM[0]), abs=0.1)
    assert (folder / "export" / "sites.html").exists()
    (model,) = intraoral.models_of(app.ui.scanSelector.currentNode()).values()
    app.reveal("fitTable")
    assert "moved" not in str(app.rows("fitTable"))
    slicer.util.arrayFromModelPoints(model)[:, 2] += 1
    app.reveal("exportButton")
    app.reveal("fitTable")
    assert "moved" in str(app.rows("fitTable"))


def test_the_console_gives_sites_and_places_a_scan(load, mesh):
    volume = load(known.mouth(None, 0.5).scan)
    jaws = scene.segment_volume(volume)
    site = scene.find_sites(jaws).sites[46]
    scene.add_cylinder(jaws, site, 4, 8)
    assert scene.cylinder_distances(jaws, site)["to_canal_mm"].value == pytest.approx(
        known.CANAL_MM - 8, abs=0.4
    )
    model = scene.place_intraoral(jaws, lower=mesh)["lower"]
    assert apply(scene.arches_of(volume)["lower"].to_mesh, CUSPS_MM) == pytest.approx(
        apply(POSE, CUSPS_MM), abs=0.1
    )
    slicer.util.arrayFromModelPoints(model)[:, 0] *= -1
    with pytest.raises(InputError, match="mirrored"):
        intraoral.arches_of(volume)
