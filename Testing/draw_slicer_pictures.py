"""Draws the pictures of docs/slicer.md by clicking through the module; with "icons", the module's icons."""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFont
from slicer_host import views

ROOT = Path(__file__).resolve().parents[1]
IMAGES = ROOT / "docs" / "images"
SIDE = 340


def save_small(picture, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=4).save(path, optimize=True)


def draw_walk_through(folder):
    from slicer_host.application import Application
    from slicer_host.core import SLICES, Core

    app = Application(Core(folder), pytest.MonkeyPatch()).open_module()
    slices = [views.SliceView(app.core, name, SIDE) for name in SLICES]
    three_d = views.ThreeDView(app.core, SIDE * 3 // 2)
    app.ui.teethCheckBox.checked = True
    for button in ("demoButton", "segmentButton"):
        app.click(button)
        assert not (failure := app.finish()), failure
    app.ui.landmarksSection.collapsed = False
    app.ui.landmarkTable.setCurrentCell(11, 0)
    molar = app.core.slice_position()
    for view, offset in zip(slices, (molar[2] - 12, molar[1], molar[0] - 22), strict=True):
        view.logic.SetSliceOffset(offset if view.node.GetOrientation() != "Sagittal" else -offset)
    app.ui.landmarkTable.scrollToTop()

    sheet = Image.new("RGB", (3 * SIDE, SIDE * 5 // 2))
    for column, view in enumerate(slices):
        sheet.paste(view.picture(), (column * SIDE, 0))
    three_d.look_from((1, 1.3, 0.05), zoom=1.22)
    for column, degrees in enumerate((0, 20)):
        app.ui.mouthSlider.value = degrees
        sheet.paste(three_d.picture(), (column * SIDE * 3 // 2, SIDE))
    save_small(sheet, IMAGES / "slicer-result.png")

    app.ui.landmarkTable.selectRow(4)
    save_small(panel_picture(app, folder), IMAGES / "slicer-panel.png")
    app.ui.mouthSlider.value = 0
    draw_analyses(app, folder, slices[2], three_d)


def panel_picture(app, folder):
    app.settle()
    app.window.resize(460, app.window.layout().totalHeightForWidth(460))
    app.settle()
    app.window.grab().save(str(folder / "panel.png"))
    return Image.open(folder / "panel.png").copy()


def draw_analyses(app, folder, sagittal, three_d):
    """The later scan is the demo scan with its mandible moved 6 mm forward."""
    import slicer

    from benchmarks.rescans import Rescan
    from CBCTJawSegLib.scene import analyses, cephalometry, markups, references, results, segmenting, volumes
    from CBCTJawSegLib.writing.pictures.radiographs import Radiographs

    def run(button, *answers):
        app.click(button, *answers)
        assert not (failure := app.finish()), failure

    def tile(view, caption):
        picture = view.picture().resize((SIDE + 40, SIDE + 40), Image.Resampling.LANCZOS)
        ImageDraw.Draw(picture).text(
            (8, 6), caption, "white", ImageFont.load_default(18), stroke_width=2, stroke_fill="black"
        )
        return picture

    ui = app.ui
    scan = app.ui.scanSelector.currentNode()
    jaws = references.current(scan, results.ROLE)
    image = volumes.image_from_volume(scan, volumes.RAS_TO_LPS)
    ui.scanSection.collapsed = ui.landmarksSection.collapsed = ui.resultSection.collapsed = True
    ui.measureSection.collapsed = ui.compareSection.collapsed = ui.printSection.collapsed = False
    for button in ("measureButton", "straightCheckBox"):
        run(button)
    result = analyses.edited_result(jaws)
    films = Radiographs(image, replace(result, anatomy=segmenting.latest_result(scan).anatomy))
    lateral, panorama = (
        film.image.resize((film.image.width * 420 // film.image.height, 420))
        for film in (films.cephalogram(), films.panorama())
    )
    sheet = Image.new("RGB", (lateral.width + panorama.width, 420))
    sheet.paste(lateral)
    sheet.paste(panorama, (lateral.width, 0))
    sheet.save(IMAGES / "report-radiographs.jpg", quality=85)

    sagittal.node.JumpSliceByOffsetting(*markups.world_position(cephalometry.points_of(scan), "A"))
    tiles = [tile(sagittal, "Head straight, with its points")]
    run("asymmetryCheckBox")
    three_d.look_from((1, 1.3, 0.3), zoom=1.3)
    tiles.append(tile(three_d, "Asymmetry"))

    operation = Rescan((3, -2, 2), (1, -2, 1), 1, advance_mm=6)
    later = volumes.add_volume(app.scene, moved := operation.of(image, result), "Demo, after surgery")
    results.add_result(later, operation.carried(result, moved), volumes.RAS_TO_LPS)
    references.show_only(scan)
    run("compareButton", folder / "compared")
    three_d.look_from((1, 1.3, 0.05), zoom=1.25)
    tiles.append(tile(three_d, "Before and after"))

    ui.cropCheckBox.checked = True
    run("printButton", folder / "printed")
    app.widget.panel.progress.say("")
    app.widget.panel.refreshSoon()
    panel = panel_picture(app, folder)
    run("changeCheckBox")
    jaws.SetDisplayVisibility(False)
    for name in ("mandible.stl", "maxilla.stl"):
        model = app.scene.AddNewNodeByClass("vtkMRMLModelNode")
        storage = slicer.vtkMRMLModelStorageNode()
        storage.SetFileName(str(folder / "printed" / name))
        app.scene.AddNode(storage).ReadData(model)
        model.CreateDefaultDisplayNodes()
        model.GetDisplayNode().SetColor(0.95, 0.93, 0.86)
    three_d.look_from((1, 1.3, 0.05), zoom=1.25)
    tiles.append(tile(three_d, "Models to print"))

    side = tiles[0].width
    sheet = Image.new(
        "RGB", (panel.width + 2 * side, max(panel.height, 2 * side)), panel.getpixel((0, 0))[:3]
    )
    sheet.paste(panel)
    for number, picture in enumerate(tiles):
        sheet.paste(
            picture, (panel.width + number % 2 * side, (sheet.height - 2 * side) // 2 + number // 2 * side)
        )
    sheet.save(IMAGES / "slicer-analyses.jpg", quality=88, subsampling=0)


if __name__ == "__main__":
    sys.path.insert(0, str(ROOT))
    if sys.argv[1:] == ["icons"]:
        from slicer_host.icons import draw_icons

        draw_icons(ROOT)
    elif sys.argv[1:] == ["here"]:
        with tempfile.TemporaryDirectory() as temporary:
            draw_walk_through(Path(temporary))
        os._exit(0)  # VTK's windows and Qt do not agree on the order of shutting down
    else:
        with views.display() as environment:
            subprocess.run([sys.executable, __file__, "here"], env=environment, check=True)
