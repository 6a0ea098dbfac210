"""The steps of the click-through, in the order of a clinician's visit to the module."""

import gc
import os
import re
import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from hands import LAPTOP_WINDOW, Hands, is_in_sight, pixel_in_3d, screenshot, slice_pixel, wait, wait_until

from CBCTJawSegLib import scene
from CBCTJawSegLib.anatomy.cephalometry.placement import Placement
from CBCTJawSegLib.core.landmark_types import ALL_DEFINITIONS
from CBCTJawSegLib.core.structures import MANDIBLE
from CBCTJawSegLib.model.coordinates import CANAL_COURSE_MM
from CBCTJawSegLib.scene import (
    cephalometry,
    curves,
    cylinders,
    extras,
    head_position,
    intraoral,
    markups,
    mouth,
    references,
    results,
    segments,
    views,
    volumes,
)
from CBCTJawSegLib.worker import packages

ROOT = Path(__file__).resolve().parents[2]
MOST_GROWTH_MB = 15
"""What one more opened, segmented and closed scan may add to the memory. The scan alone takes more."""
STEPS = []
step = STEPS.append


class Visit:
    def __init__(self, folder, real_scan, pictures):
        self.folder = folder / "Zoë's files"
        self.folder.mkdir()
        self.real_scan = real_scan
        self.pictures = pictures
        self.hands = Hands()
        self._usual_folder = slicer.app.defaultScenePath
        self._working_folder = Path.cwd()
        slicer.app.defaultScenePath = str(self.folder)
        os.chdir(self.folder)
        window = slicer.util.mainWindow()
        window.showNormal()
        window.resize(*LAPTOP_WINDOW)
        slicer.util.setPythonConsoleVisible(False)
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        self.come_back()

    def leave(self):
        slicer.mrmlScene.Clear()
        slicer.app.defaultScenePath = self._usual_folder
        os.chdir(self._working_folder)

    def recover(self, name):
        self.hands.dialogs.answers.clear()
        if self.pictures:
            screenshot(self.pictures / f"failed-{name}.png")
        self.come_back()
        wait_until(self.is_idle)

    def come_back(self):
        slicer.util.selectModule("CBCTJawSeg")
        wait()

    @property
    def panel(self):
        return slicer.util.getModuleWidget("CBCTJawSeg").panel

    @property
    def ui(self):
        return self.panel.context.ui

    @property
    def scan(self):
        return self.panel.context.scan

    @property
    def jaws(self):
        return self.panel.context.segmentation

    @property
    def said(self):
        return self.ui.statusText.plainText

    def is_idle(self):
        return not (self.panel.progress.busy or self.panel.waiting)

    def finish(self):
        wait_until(self.is_idle)
        wait(0.3)
        wait_until(self.is_idle)
        assert not self.panel.progress.failure, self.panel.progress.failure

    def run(self, button, *answers):
        self.hands.click(button, *answers)
        self.finish()

    def open(self, step, page=None):
        self.hands.open_tab(self.ui.steps, step)
        if page is not None:
            self.hands.open_tab(
                self.ui.checkPages if step == self.ui.checkStep else self.ui.measurePages, page
            )
        self.finish()

    def look(self, name):
        """Check that the whole panel is in sight and that no label is cut off, and take a screenshot."""
        wait()
        if self.pictures:
            self.pictures.mkdir(parents=True, exist_ok=True)
            screenshot(self.pictures / f"{name}.png")
        window = slicer.util.mainWindow()
        assert window.width <= LAPTOP_WINDOW[0] and window.height <= LAPTOP_WINDOW[1]
        assert is_in_sight(self.ui.statusText) and is_in_sight(self.ui.steps), "The panel needs scrolling."
        assert self.ui.steps.width < 0.4 * window.width, "The panel has grown too wide."
        for kind in ("QLabel", "QCheckBox", "QPushButton"):
            for one in slicer.util.findChildren(self.ui.steps, className=kind):
                is_cut = one.visible and one.text and one.width < one.minimumSizeHint.width()
                assert not is_cut, f"{one.objectName} is cut off."

    def point(self, label):
        return np.array(markups.world_position(self.point_list(label), label))

    def point_list(self, label):
        return (
            markups.landmarks_node(self.scan)
            if label in markups.DEFINITIONS
            else cephalometry.points_of(self.scan)
        )

    def choose_point(self, label):
        self.open(self.ui.checkStep, self.ui.pointsPage)
        self.hands.click_row(self.ui.landmarkTable, list(ALL_DEFINITIONS).index(label))

    def choose_scan(self, node):
        box = self.ui.scanSelector.findChild("QComboBox")
        self.hands.pick(box, box.findText(node.GetName()))

    def assert_one_patient(self, scan):
        assert self.scan is scan and self.ui.scanSelector.currentNode() is scan
        assert all(views.background_of(view) is scan for view in views.scan_views(slicer.mrmlScene))
        shown = [n for n in references.all_nodes(slicer.mrmlScene) if n.IsA("vtkMRMLDisplayableNode")]
        assert all(references.scan_of(node) is scan for node in shown if node.GetDisplayVisibility())


def rows_of(table):
    return [
        [table.item(row, column).text() for column in range(table.columnCount)]
        for row in range(table.rowCount)
    ]


def view_named(name):
    return slicer.app.layoutManager().sliceWidget(name).mrmlSliceNode()


def pose_of(name):
    return slicer.util.arrayFromVTKMatrix(view_named(name).GetSliceToRAS())


def editor():
    return slicer.util.getModuleWidget("SegmentEditor").editor


@step
def open_the_demo(visit):
    visit.look("01-empty")
    visit.run(visit.ui.demoButton, *[True] * (not packages.available()))
    visit.assert_one_patient(visit.scan)
    visit.look("02-scan")


@step
def cancel(visit):
    visit.hands.click(visit.ui.segmentButton)
    wait(2)
    visit.look("03-running")
    visit.run(visit.ui.cancelButton)
    assert visit.said == "Cancelled." and visit.jaws is None


@step
def export_meshes_in_three_clicks(visit):
    ui = visit.ui
    visit.hands.clicks = 0
    visit.run(ui.segmentButton)
    visit.look("04-segmented")
    assert extras.current(visit.scan).keys() == {"teeth", "canals", "air"}
    view = slicer.app.layoutManager().threeDWidget(0).threeDView()
    (x, y), (_, top) = pixel_in_3d(visit.point("Me")), pixel_in_3d(visit.point("LCo"))
    assert 0 < x < view.width and 0 < top < y < view.height and y - top > 0.35 * view.height
    assert not visit.point_list("Me").GetDisplayVisibility()
    visit.open(ui.exportStep)
    visit.run(ui.exportButton)
    visit.look("05-exported")
    assert visit.hands.clicks == 3
    assert sorted(path.name for path in Path(ui.folderEdit.text).iterdir()) == ["mandible.stl", "maxilla.stl"]


@step
def look_at_the_result(visit):
    ui = visit.ui
    visit.open(ui.checkStep, ui.placesPage)
    if places := results.doubts_in_world(visit.jaws):
        visit.hands.click_row(ui.doubtList, ui.doubtList.count - 1)
        assert np.allclose(pose_of("Red")[:3, 3], places[-1], atol=0.1)
    visit.hands.pick(ui.presetSelector, 2)
    visit.look("06-outlines")
    visit.hands.pick(ui.presetSelector, 1)
    visit.look("07-see-through")
    visit.hands.slide(ui.mouthSlider, 0.7)
    visit.look("08-open-mouth")
    teeth = extras.current(visit.scan)["teeth"].GetDisplayNode()
    assert mouth.opening_degrees(visit.jaws) > 15 and not teeth.GetSegmentVisibility3D("tooth_31")
    visit.hands.slide(ui.mouthSlider, -0.2)
    assert teeth.GetSegmentVisibility3D("tooth_31")
    visit.hands.pick(ui.presetSelector, 0)


@step
def move_a_landmark_only_on_purpose(visit):
    ui = visit.ui
    visit.choose_point("Me")
    visit.look("09-points")
    chin = visit.point("Me")
    camera = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCameraNode")
    before = camera.GetPosition()
    visit.hands.drag_in_3d(chin, (30, -10))
    visit.hands.drag_in_slice("Yellow", chin, np.add(chin, (0, 3, 4)))
    assert camera.GetPosition() != before and (visit.point("Me") == chin).all()
    visit.hands.click(ui.dragButton)
    visit.hands.drag_in_slice("Yellow", chin, np.add(chin, (0, 3, 4)))
    assert np.allclose(visit.point("Me") - chin, (0, 3, 4), atol=1.2)
    visit.hands.click(ui.dragButton)
    visit.choose_point("B")
    visit.hands.click(ui.placeButton)
    placed = visit.point("Pog") * (0, 1, 1) + (pose_of("Yellow")[0, 3], -2, 10)
    visit.hands.click_in_slice("Yellow", placed)
    assert np.allclose(visit.point("B"), placed, atol=1.2) and not ui.placingBox.visible
    visit.hands.click(ui.resetButton)
    assert not np.allclose(visit.point("B"), placed, atol=1.2)
    visit.hands.dialogs.answers.append(True)
    ui.resetAllAction.trigger()
    assert np.allclose(visit.point("Me"), chin, atol=0.01)


@step
def paint_rerun_and_undo(visit):
    ui = visit.ui
    before = scene.volumes_mm3(visit.jaws)
    spot = visit.point("RGo") + np.array([0, 6, 15])
    views.jump_to(slicer.mrmlScene, spot)
    visit.open(ui.checkStep, ui.paintPage)
    visit.look("10-paint")
    visit.hands.pick(ui.brushSelector, 3)
    visit.hands.click(ui.paintButton)
    assert editor().activeEffect().name == "Paint"
    visit.hands.drag_in_slice("Red", np.add(spot, (0, -6, 0)), np.add(spot, (0, 8, 0)))
    visit.come_back()
    visit.run(ui.segmentButton)
    visit.look("11-rerun")
    assert scene.volumes_mm3(visit.jaws)["mandible"] < before["mandible"] - 50
    visit.run(ui.undoButton)
    assert scene.volumes_mm3(visit.jaws) == before and not cephalometry.is_outdated(visit.jaws)
    visit.open(ui.checkStep, ui.paintPage)
    visit.hands.click(ui.clearStrokesButton, True)


@step
def keep_edits_and_an_added_segment(visit):
    ui = visit.ui
    before = scene.volumes_mm3(visit.jaws)
    chin = visit.point("Me")
    views.jump_to(slicer.mrmlScene, chin)
    visit.open(ui.checkStep, ui.paintPage)
    visit.hands.click(ui.editButton)
    editor().setCurrentSegmentID("mandible")
    editor().setActiveEffectByName("Paint")
    visit.hands.drag_in_slice("Yellow", np.add(chin, (0, 8, 0)), np.add(chin, (0, 10, 6)))
    edited = scene.volumes_mm3(visit.jaws)
    assert edited["mandible"] > before["mandible"]
    editor().setCurrentSegmentID(visit.jaws.GetSegmentation().AddEmptySegment("cyst", "Cyst"))
    editor().setActiveEffectByName("Paint")
    visit.hands.drag_in_slice("Yellow", np.add(chin, (0, -25, 0)), np.add(chin, (0, -30, 0)))
    visit.come_back()
    visit.run(ui.segmentButton)
    assert scene.volumes_mm3(visit.jaws) == edited and segments.voxel_counts(visit.jaws)["cyst"]
    slicer.util.selectModule("SegmentEditor")
    assert editor().segmentationNode() is visit.jaws
    visit.come_back()


@step
def renumber_a_tooth(visit):
    ui = visit.ui
    visit.open(ui.checkStep, ui.teethPage)
    visit.hands.click_row(ui.toothTable, [row[0] for row in rows_of(ui.toothTable)].index("Tooth FDI 17"))
    visit.hands.pick(ui.numberSelector, ui.numberSelector.findText("Tooth FDI 18"))
    visit.run(ui.changeToothButton)
    visit.look("12-teeth")
    assert rows_of(ui.toothTable)[ui.toothTable.currentRow()][0] == "Tooth FDI 18"


@step
def draw_a_canal(visit):
    """The demo scan shows no canal, so one is drawn where the head model has it."""
    ui = visit.ui
    visit.open(ui.checkStep, ui.canalsPage)
    mandible = Placement.of(visit.panel.context.live.result, MANDIBLE)
    visit.hands.click(ui.drawCanalButton)
    for in_model in CANAL_COURSE_MM[1:-1]:
        point = volumes.in_world(visit.scan, mandible.to_scan(in_model))
        views.jump_to(slicer.mrmlScene, point)
        visit.hands.click_in_slice("Green", point)
    visit.look("13-drawing")
    visit.run(ui.finishCanalButton)
    assert "Left" in [canal.side for canal in scene.anatomy_of(visit.scan).canals]
    drag_the_left_canal(visit, "14-drawn")


def drag_the_left_canal(visit, picture):
    ui = visit.ui
    visit.open(ui.checkStep, ui.canalsPage)
    visit.hands.pick(ui.routeSelector, 3)
    visit.finish()
    visit.hands.slide(ui.sectionSlider, 0.45)
    curve = references.current(visit.scan, "LeftCanal")
    before = slicer.util.arrayFromMarkupsControlPoints(curve, world=True)
    section = pose_of("Yellow")
    index = np.linalg.norm(before - section[:3, 3], axis=1).argmin()
    along = before[index + 2] - before[index - 2]
    assert abs(section[:3, 2] @ along) > 0.99 * np.linalg.norm(along)
    visit.look(picture)
    visit.hands.drag_in_slice("Yellow", before[index], before[index] - 2 * section[:3, 1])
    visit.finish()
    moved = np.linalg.norm(slicer.util.arrayFromMarkupsControlPoints(curve, world=True) - before, axis=1)
    assert 1.5 < moved[index] < 2.5 and moved[index] > moved[index + 1] > moved[index + 2] > moved[0] == 0
    assert not curves.dragged_canals(visit.scan, volumes.node_to_lps(visit.scan)), (
        "The tube has not followed."
    )


@step
def measure(visit):
    ui = visit.ui
    visit.open(ui.measureStep, ui.facePage)
    assert views.background_of(view_named("Green")) is visit.scan
    assert not ui.measureButton.visible and not ui.straightCheckBox.checked
    assert {"SNA", "Mandible"} <= {row[0] for row in rows_of(ui.measurementTable)}
    visit.hands.tick(ui.straightCheckBox)
    visit.hands.tick(ui.planesCheckBox)
    views.jump_to(slicer.mrmlScene, visit.point("A"))
    visit.look("15-measure")
    assert ui.straightCheckBox.checked and len(planes := head_position.planes_of(visit.scan)) >= 3
    assert not any(plane.GetDisplayNode().GetVisibility2D() for plane in planes.values())
    visit.hands.tick(ui.planesCheckBox, False)
    visit.hands.tick(ui.asymmetryCheckBox)
    visit.finish()
    visit.look("16-asymmetry")
    visit.hands.tick(ui.asymmetryCheckBox, False)


@step
def look_at_an_implant_site(visit):
    ui = visit.ui
    visit.open(ui.measureStep, ui.sitesPage)
    assert "Missing" in ui.chartText.plainText and rows_of(ui.siteTable)[0][0].startswith("Site")
    visit.hands.click_row(ui.siteTable, 0)
    visit.run(ui.cylinderButton)
    visit.look("site")
    (handle,) = cylinders.handles_of(visit.scan)
    before = slicer.util.arrayFromMarkupsControlPoints(handle, world=True)
    distances = ui.distanceText.plainText
    visit.hands.drag_in_slice("Yellow", before[0], before[0] + 2 * pose_of("Yellow")[:3, 0])
    visit.finish()
    moved = np.linalg.norm(slicer.util.arrayFromMarkupsControlPoints(handle, world=True) - before, axis=1)
    assert abs(moved - 2).max() < 0.5 and ui.distanceText.plainText != distances
    visit.look("site-dragged")


@step
def place_an_intraoral_scan(visit):
    """The mesh is made of the result's own upper teeth, and is turned and shifted."""
    ui = visit.ui
    teeth = extras.current(visit.scan)["teeth"]
    joined = vtk.vtkAppendPolyData()
    for key, value in extras.values_of(teeth, "teeth").items():
        if value < 30:
            joined.AddInputData(teeth.GetClosedSurfaceInternalRepresentation(key))
    pose = vtk.vtkTransform()
    pose.RotateWXYZ(130, 1, 2, 3)
    pose.Translate(40, 0, -70)
    moved = vtk.vtkTransformPolyDataFilter()
    moved.SetInputConnection(joined.GetOutputPort())
    moved.SetTransform(pose)
    writer = vtk.vtkSTLWriter()
    writer.SetInputConnection(moved.GetOutputPort())
    writer.SetFileName(str(visit.folder / "upper.stl"))
    writer.Write()
    visit.open(ui.measureStep, ui.intraoralPage)
    visit.run(ui.guideArchButton, visit.folder / "upper.stl")
    visit.look("intraoral-guide")
    visit.run(ui.dropPairsButton)
    visit.run(ui.placeArchButton, visit.folder / "upper.stl")
    views.look_at_jaws(visit.jaws)
    placed = slicer.util.arrayFromModelPoints(intraoral.models_of(visit.scan)["upper"])
    assert abs(placed.min(axis=0) - joined.GetOutput().GetBounds()[::2]).max() < 0.5
    assert len(rows_of(ui.fitTable)) > 9
    visit.look("intraoral")
    visit.hands.tick(ui.fitCheckBox)
    visit.finish()
    visit.look("intraoral-fit")
    visit.hands.tick(ui.fitCheckBox, False)


@step
def export_everything_in_one_frame(visit):
    ui = visit.ui
    boxes = (ui.canalsCheckBox, ui.niftiCheckBox, ui.htmlCheckBox, ui.measurementsCheckBox, ui.printCheckBox)
    visit.open(ui.exportStep)
    for box in boxes:
        visit.hands.tick(box)
    visit.hands.pick(ui.positionSelector, 1)
    (folder := visit.folder / "straight").mkdir()
    visit.hands.click(ui.folderButton, folder)
    visit.run(ui.exportButton)
    visit.look("17-export")
    names = {path.name for path in folder.iterdir()}
    assert {re.sub(r"_frankfort|_occlusal", "", name) for name in names} >= {
        "mandible_print.stl",
        "left_canal.stl",
    }
    assert {name for name in names if not re.search("frankfort|occlusal", name)} == {
        "report.html",
        "measurements.csv",
    }
    for box in boxes:
        visit.hands.tick(box, False)
    visit.hands.pick(ui.positionSelector, 0)
    (folder / "mandible.stl").mkdir()
    visit.hands.click(ui.exportButton, True)
    visit.look("18-failure")
    assert "folder named mandible.stl" in visit.said and is_in_sight(ui.copyDetailsButton)
    visit.panel.progress.say("")
    visit.open(ui.advancedStep)
    visit.look("19-advanced")


@step
def compare_with_a_later_scan(visit):
    ui = visit.ui
    first = visit.scan
    later = sitk.BinShrink(volumes.image_from_volume(first, volumes.RAS_TO_LPS), [2, 2, 2])
    later.SetOrigin(np.add(later.GetOrigin(), (4, -3, 6)).tolist())
    sitk.WriteImage(later, "later.nrrd")
    second = slicer.util.loadVolume(str(visit.folder / "later.nrrd"))
    wait()
    visit.assert_one_patient(second)
    visit.choose_scan(first)
    visit.open(ui.measureStep, ui.comparePage)
    (folder := visit.folder / "compared").mkdir()
    visit.run(ui.compareButton, folder)
    visit.look("20-compare")
    visit.assert_one_patient(first)
    assert views.composite_of(view_named("Red")).GetForegroundVolumeID() == second.GetID()


@step
def go_on_to_the_next_patient(visit):
    ui = visit.ui
    first = visit.scan
    visit.open(ui.measureStep, ui.facePage)
    visit.hands.tick(ui.straightCheckBox)
    ui.caseEdit.text = "The first patient"
    first_folder = ui.folderEdit.text
    if visit.real_scan is None:
        other = scene.load_demo(slicer.vtkMRMLScene(), seed=1)
        sitk.WriteImage(volumes.image_from_volume(other, volumes.RAS_TO_LPS), "next.nrrd")
    slicer.util.selectModule("Data")
    second = slicer.util.loadVolume(str(visit.real_scan or visit.folder / "next.nrrd"))
    wait()
    visit.assert_one_patient(second)
    visit.come_back()
    visit.look("21-next-patient")
    assert views.composite_of(view_named("Red")).GetForegroundVolumeID() is None
    assert view_named("Red").GetOrientation() == "Axial" or not head_position.straightened_scan(
        slicer.mrmlScene
    )
    assert not ui.exportStep.enabled and not ui.measureStep.enabled
    visit.run(ui.segmentButton)
    visit.look("22-second-result")
    visit.assert_one_patient(second)
    visit.open(ui.measureStep, ui.facePage)
    visit.look("23-second-measurements")
    assert not ui.straightCheckBox.checked
    visit.open(ui.exportStep)
    assert ui.caseEdit.text == "" and ui.folderEdit.text != first_folder
    visit.hands.tick(ui.niftiCheckBox)
    visit.run(ui.exportButton)
    visit.hands.tick(ui.niftiCheckBox, False)
    os.chdir(ui.folderEdit.text)
    assert np.array_equal(
        sitk.GetArrayFromImage(sitk.ReadImage("labels.nii.gz")), results.labels_of(visit.jaws)
    )
    os.chdir(visit.folder)
    visit.choose_scan(first)
    visit.assert_one_patient(first)
    visit.choose_scan(second)
    visit.assert_one_patient(second)


@step
def go_through_the_cross_sections(visit):
    ui = visit.ui
    visit.open(ui.checkStep, ui.teethPage)
    visit.hands.pick(ui.presetSelector, 1)
    visit.hands.pick(ui.routeSelector, 1)
    visit.finish()
    front = pose_of("Yellow")
    visit.hands.slide(ui.sectionSlider, 0.3)
    visit.look("24-arch")
    assert abs(front[0, 2]) > 0.9 and pose_of("Yellow")[0, 3] > front[0, 3] + 15
    assert references.role_of(views.background_of(view_named("Green"))) == "Panorama"
    teeth = scene.anatomy_of(visit.scan).teeth
    near = [tooth for tooth in teeth if tooth.canal_mm is not None]
    assert near or visit.real_scan is None
    if near:
        tooth = min(near, key=lambda one: abs(one.canal_mm - 1.5))
        visit.hands.click_row(ui.toothTable, teeth.index(tooth))
        visit.look("25-gap")
        widget, (x, y) = slice_pixel("Yellow", volumes.in_world(visit.scan, tooth.canal_at_mm))
        assert np.allclose((x, y), (widget.width / 2, widget.height / 2), atol=3)
        drag_the_left_canal(visit, "26-canal")


@step
def save_close_and_reopen(visit):
    def state():
        visit.open(visit.ui.measureStep, visit.ui.facePage)
        teeth = [(one.value, one.canal_mm) for one in scene.anatomy_of(visit.scan).teeth]
        return visit.scan.GetName(), rows_of(visit.ui.measurementTable), teeth, results.is_edited(visit.jaws)

    assert slicer.util.saveScene(str(visit.folder / "scene.mrb"))
    before = state()
    slicer.mrmlScene.Clear()
    wait()
    assert visit.scan is None
    slicer.util.loadScene(str(visit.folder / "scene.mrb"))
    visit.finish()
    visit.look("27-reopened")
    assert state() == before
    visit.assert_one_patient(visit.scan)


@step
def run_the_console_example(visit):
    slicer.mrmlScene.Clear()
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/slicer.md").read_text("utf-8"), re.DOTALL)[1], {})
    assert (visit.folder / "jaws" / "mandible.stl").exists()


@step
def open_and_close_five_scans(visit):
    ui = visit.ui
    slicer.mrmlScene.Clear()
    sitk.WriteImage(volumes.image_from_volume(scene.load_demo(), volumes.RAS_TO_LPS), "again.nrrd")
    used_mb = []
    freed = []
    for _ in range(5):
        slicer.mrmlScene.Clear()
        slicer.util.loadVolume(str(visit.folder / "again.nrrd")).AddObserver(
            "DeleteEvent", lambda *_: freed.append(True)
        )
        wait()
        visit.run(ui.segmentButton)
        visit.open(ui.measureStep, ui.facePage)
        slicer.mrmlScene.Clear()
        wait()
        gc.collect()
        used_mb.append(memory_mb())
    print("Memory after each closed scan, MB:", *used_mb)
    assert len(freed) >= 4, "Closed scans stay in memory."
    assert used_mb[-1] - used_mb[1] < 3 * MOST_GROWTH_MB


def memory_mb():
    """Slicer has no psutil, but the module's own packages do."""
    sys.path.append(str(packages.private_folder()))
    try:
        import psutil
    finally:
        sys.path.pop()
    return psutil.Process().memory_info().rss // 2**20
