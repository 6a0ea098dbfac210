"""The real pipeline in the real worker, on a coarse demo scan."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import slicer.util
from scene_tools import mesh_points, move_point, paint, point, ras

from CBCTJawSegLib import scene
from CBCTJawSegLib.atlases.library import Library
from CBCTJawSegLib.core.numerics.labels import dice
from CBCTJawSegLib.core.structures import JAW_OF
from CBCTJawSegLib.scene import references, results

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.usefixtures("real_worker")


@pytest.fixture(scope="module")
def demo():
    from CBCTJawSegLib.model.demo import demo_scan

    return demo_scan(voxel_mm=1.5)


def test_a_new_user_clicks_through(app, demo, folder, real_worker):
    sitk.WriteImage(demo.image, folder / "scan.nrrd")
    app.run("openFileButton", folder / "scan.nrrd")
    scan = app.ui.scanSelector.currentNode()
    assert "simulated" in app.ui.scanText.plainText

    points = scene.detect_landmarks(scan)
    true_chin = ras(demo.landmarks["Me"].position_mm)
    assert np.linalg.norm(point(points, "Me") - true_chin) < 6
    move_point(points, "Me", true_chin - point(points, "Me"))

    app.run("segmentButton")
    first = references.current(scan, results.ROLE)
    truth = np.take(JAW_OF, sitk.GetArrayFromImage(demo.labels))
    assert min(dice(results.labels_of(first) == jaw, truth == jaw) for jaw in (1, 2)) > 0.75
    assert point(points, "Me") == pytest.approx(true_chin)

    inside = np.argwhere(results.labels_of(first) == 2)
    stroke = tuple(slice(at, at + 2) for at in inside[len(inside) // 2])
    app.pick("brushSelector", 3)
    app.click("paintButton")
    paint(app.editor.segmentationNode(), "not_bone", scan, stroke)
    app.run("segmentButton")
    second = references.current(scan, results.ROLE)
    labels = results.labels_of(second)
    assert not labels[stroke].any()

    app.ui.niftiCheckBox.checked = app.ui.htmlCheckBox.checked = True
    app.export(folder / "out")
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(folder / "out" / "labels.nii.gz")), labels)
    assert np.linalg.norm(ras(mesh_points(folder / "out" / "mandible.stl")) - true_chin, axis=1).min() < 3
    report = (folder / "out" / "report.html").read_text("utf-8")
    assert "SIMULATED" in report and "<td>Me</td><td>Menton</td><td>edited</td>" in report

    app.run("addAtlasButton", folder / "library", True)
    (entry,) = Library(folder / "library").entries()
    assert entry.structures == {1, 2} and app.ui.libraryEdit.text == str(folder / "library")

    measured = app.rows("measurementTable")
    assert {"SNB", "Mandible", "Pharynx"} <= measured.keys() and len(app.rows("toothTable")) > 20
    voxels = slicer.util.arrayFromVolume(scan).copy()
    app.core.save(folder / "scene.mrb")
    app.scene.Clear()
    app.settle()
    assert not app.ui.exportStep.enabled
    app.core.reopen(folder / "scene.mrb")
    app.settle()
    scan = app.ui.scanSelector.currentNode()
    assert np.array_equal(slicer.util.arrayFromVolume(scan), voxels)
    assert app.rows("measurementTable") == measured
    assert app.rows("landmarkTable")["Menton (Me)"] == ["edited"]
    assert list(real_worker.iterdir()) == []


def test_reload_and_test_passes_and_leaves_the_scene_alone(app):
    nodes = app.scene.GetNumberOfNodes()
    app.module.CBCTJawSegTest().runTest()
    assert app.scene.GetNumberOfNodes() == nodes


def test_the_docs_examples_and_those_of_0_1_0_run_on_a_bare_scene(folder):
    """They run in a new process without Qt, in which nothing has been registered with Slicer beforehand."""
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "slicer.md").read_text("utf-8"), re.DOTALL)
    earlier = (Path(__file__).with_name("data") / "console-0.1.0.txt").read_text("utf-8")
    examples = (
        examples if earlier in examples else [earlier, "import shutil; shutil.rmtree('jaws')", *examples]
    )
    start = (
        f"import sys, slicer; sys.path.insert(0, {str(ROOT)!r}); slicer.mrmlScene = slicer.vtkMRMLScene()\n"
    )
    checks = (
        "assert jaws.GetScene() is slicer.mrmlScene\n"
        "assert jaws.GetClosedSurfaceInternalRepresentation('lower_teeth').GetNumberOfPolys()\n"
        "assert not {'numba', 'qt', 'PyQt5'} & sys.modules.keys()\n"
    )
    script = start + "\n".join(examples) + checks
    ran = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, check=True, stdout=subprocess.PIPE, text=True
    )
    assert "'mandible':" in ran.stdout
    assert {path.name for path in (folder / "jaws").iterdir()} >= {
        "mandible.stl",
        "lower_teeth.stl",
        "labels.nii.gz",
    }
