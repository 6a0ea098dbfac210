"""The panel at a laptop's size, the presets, the cross-sections, and correcting a canal in them."""

import pytest
import slicer.util
import vtk
from scene_tools import ras

from CBCTJawSegLib import InputError, scene
from CBCTJawSegLib.scene import curves, extras, mouth, references, results
from CBCTJawSegLib.scene.volumes import in_world

pytestmark = pytest.mark.usefixtures("worker")
PAGES = ("demoButton", "doubtList", "toothTable", "canalText", "landmarkTable", "paintButton")
PAGES += ("measurementTable", "fitTable", "compareButton", "exportButton", "libraryEdit")


@pytest.fixture
def scan(app, load):
    volume = load(name="A scan with a very long name " * 5)
    app.run("segmentButton")
    return volume


def test_every_step_fits_a_laptop_even_with_a_long_error(app, scan):
    error = InputError("A" * 300 + " very long error." * 30)
    app.widget.panel.progress.fail(error)
    for name in PAGES:
        assert app.reveal(name).visible and not app.needs_scrolling(), name
        assert app.ui.copyDetailsButton.visible and "very long error" in app.said
    # Opening the sites starts their measurement, whose progress replaces the error.
    app.reveal("siteTable")
    app.finish()
    app.widget.panel.progress.fail(error)
    app.widget.panel.progress.refresh()
    assert app.ui.siteTable.visible and not app.needs_scrolling()
    assert app.ui.copyDetailsButton.visible and "very long error" in app.said


def test_a_failed_export_does_not_look_like_a_successful_one(app, scan, folder):
    app.export(folder)
    assert "Written" in app.said and not [path for path in folder.iterdir() if path.name.startswith(".")]
    written = app.ui.statusText.styleSheet
    (folder / "bad" / "mandible.stl").mkdir(parents=True)
    app.click("folderButton", folder / "bad")
    app.click("exportButton", True)
    assert "folder named mandible.stl" in app.finish() and app.ui.statusText.styleSheet != written


def test_an_export_holds_only_what_is_ticked(app, scan, folder):
    app.ui.jawsCheckBox.checked = False
    app.click("exportButton")
    assert "nothing to export" in app.finish()
    app.ui.teethCheckBox.checked = True
    app.export(folder / "teeth")
    assert {path.name for path in (folder / "teeth").iterdir()} == {f"tooth_{n}.stl" for n in (31, 41, 42)}


def test_no_preset_shows_two_opaque_surfaces_in_one_place_or_fills_a_canal(app, scan):
    seen = set()
    for row in range(3):
        app.pick("presetSelector", row)
        app.run("segmentButton")
        jaws = references.current(scan, results.ROLE).GetDisplayNode()
        teeth, canals = (extras.current(scan)[name].GetDisplayNode() for name in ("teeth", "canals"))
        assert app.ui.presetSelector.currentIndex == row and not canals.GetVisibility2DFill()
        assert teeth.GetVisibility3D() == canals.GetVisibility3D() == (jaws.GetOpacity3D() < 1)
        seen.add((jaws.GetOpacity3D(), jaws.GetVisibility2DFill()))
    assert len(seen) == 3


def test_the_teeth_and_the_canal_open_with_the_mouth(app, scan):
    app.pick("presetSelector", 1)
    app.ui.mouthSlider.value = 20
    app.settle()
    jaws = references.current(scan, results.ROLE)
    teeth = extras.current(scan)["teeth"].GetDisplayNode()
    turned = {model.GetName().removeprefix("Opened mouth - ") for model in mouth.copies(jaws)}
    assert turned >= {"Mandible", "Tooth FDI 31", "Right mandibular canal"}
    assert not teeth.GetSegmentVisibility3D("tooth_31")
    app.reveal("landmarkTable")
    assert not mouth.copies(jaws) and teeth.GetSegmentVisibility3D("tooth_31")


def reopen_with_oblique_views(app, path):
    """Slicer itself logs one error for each oblique view in a scene that it reads. No other is allowed."""
    usual = vtk.vtkOutputWindow.GetInstance()
    window = vtk.vtkStringOutputWindow()
    vtk.vtkOutputWindow.SetInstance(window)
    app.core.reopen(path)
    vtk.vtkOutputWindow.SetInstance(usual)
    assert window.GetOutput().count("ERROR") == window.GetOutput().count("preset name: Reformat")


def test_a_cross_section_goes_along_a_canal_beside_the_panorama_until_the_step_is_left(app, scan, folder):
    before = [app.core.pose(name)[:3, :3] for name in ("Green", "Yellow")]
    app.pick("routeSelector", 2)
    assert app.finish() == ""
    pictures = []
    for station, y in ((0, 80), (3, 20)):
        app.ui.sectionSlider.value = station
        app.settle()
        assert app.core.pose("Yellow")[:3, 3] == pytest.approx(ras((-46, y, -28)))
        assert app.core.pose("Yellow")[:3, 2] == pytest.approx((0, 1, 0))
        pictures.append(slicer.util.arrayFromVolume(references.current(scan, "Panorama")).copy())
    assert app.core.slice_image("Green").max() > 200 and (pictures[0] != pictures[1]).any()
    app.core.save(folder / "scene.mrb")
    app.pick("routeSelector", 3)
    assert "was not found" in app.finish()
    app.reveal("exportButton")
    for _ in range(2):
        for name, axes in zip(("Green", "Yellow"), before, strict=True):
            assert app.core.pose(name)[:3, :3] == pytest.approx(axes)
        shown = app.core.slices["Green"].GetSliceCompositeNode().GetBackgroundVolumeID()
        assert shown == app.ui.scanSelector.currentNode().GetID()
        reopen_with_oblique_views(app, folder / "scene.mrb")
        app.settle()


def test_a_dragged_point_takes_its_neighbours_along_and_a_roots_distance_jumps_to_its_gap(app, scan):
    scene.draw_canal(scan, ras([(-46, 60, -28), (-15, 14, -22), (-44, 22, -26)]))
    (curve,) = curves.curves_of(scan)
    app.settle()
    assert curve.GetLocked()
    app.reveal("canalText")
    assert not curve.GetLocked()
    before = slicer.util.arrayFromMarkupsControlPoints(curve)
    curve.InvokeEvent(curve.PointStartInteractionEvent)
    for up_mm in (1, 3):
        curve.SetNthControlPointPosition(10, *(before[10] + (0, 0, up_mm)))
    curve.InvokeEvent(curve.PointEndInteractionEvent)
    risen = (slicer.util.arrayFromMarkupsControlPoints(curve) - before)[:, 2]
    assert risen[10] == pytest.approx(3) and 3 > risen[9] > risen[8] > risen[7] > 0 == risen[5] == risen[15]
    tooth = scene.anatomy_of(scan).teeth[-1]
    assert app.rows("toothTable")["Tooth FDI 42"][0] == f"{tooth.canal_mm:.1f} mm"
    app.ui.toothTable.setCurrentCell(2, 0)
    assert app.finish() == "" and app.ui.routeSelector.currentIndex == 2
    assert app.core.pose("Yellow")[:3, 3] == pytest.approx(in_world(scan, tooth.canal_at_mm))


def test_a_canal_that_was_not_found_is_drawn_and_kept(app, scan):
    app.click("drawCanalButton")
    app.click("finishCanalButton")
    assert "at least two points" in app.finish()
    sketch = app.scene.GetNodeByID(app.core.logic.GetSelectionNode().GetActivePlaceNodeID())
    for y in (50, 20, 80):
        sketch.AddControlPoint(ras((46, y, -28)).tolist())
    app.run("finishCanalButton")
    app.run("segmentButton")
    right, left = scene.anatomy_of(scan).canals
    assert (right.side, left.side, sketch.GetScene()) == ("Right", "Left", None)
    assert (left.points_mm[0], left.points_mm[-1]) == ((46, 80, -28), (46, 20, -28))
    assert (extras.labels_of(extras.current(scan)["canals"], "canals") == 2).any()


@pytest.mark.parametrize(
    ("points_mm", "cause"),
    [
        ([(46, 20, -28), (-46, 20, -28)], "both sides"),
        ([(0, 60, -28), (9, 80, -28)], "in the mandible"),
        ([(46, 20, -28), (46, 20, 5000)], "outside the scan"),
    ],
)
def test_points_that_are_no_canal_are_refused(load, points_mm, cause):
    scene.segment_volume(volume := load())
    with pytest.raises(InputError, match=cause):
        scene.draw_canal(volume, ras(points_mm))
