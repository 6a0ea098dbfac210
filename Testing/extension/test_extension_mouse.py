"""Dragging and placing landmarks with the mouse, in a real slice view, in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from slicer_host import views


@pytest.mark.skipif(bool(views.why_no_display()), reason=views.why_no_display())
def test_landmarks_are_dragged_and_placed_with_the_mouse(folder):
    pytest.importorskip("slicer_host.application", exc_type=ImportError)
    testing = Path(__file__).parents[1]
    with views.display() as environment:
        environment["PYTHONPATH"] = os.pathsep.join([str(testing), str(testing.parent)])
        subprocess.run([sys.executable, __file__, folder], env=environment, check=True)


def use_the_mouse(folder):
    import numpy as np
    from jaw_phantom import landmarks_in, phantom
    from scene_tools import point
    from slicer_host.application import Application
    from slicer_host.core import Core

    from CBCTJawSegLib.scene import markups, volumes

    app = Application(Core(folder), pytest.MonkeyPatch()).open_module()
    view = views.SliceView(app.core, "Yellow")
    scan = volumes.add_volume(app.scene, phantom(), "Phantom")
    points = markups.show_found(scan, landmarks_in(phantom()), volumes.RAS_TO_LPS)
    app.reveal("landmarkTable").setCurrentCell(6, 0)
    app.settle()
    chin = point(points, "Me")
    lower = chin - np.array([0, 0, 8])
    skull = views.ThreeDView(app.core)
    skull.look_from((0, 1, 0))
    for one in (skull, view):
        one.drag(chin, lower)
    assert markups.edited_labels(points) == []
    app.click("dragButton")
    skull.drag(chin, lower)
    assert markups.edited_labels(points) == ["Me"]
    app.click("resetButton")
    view.drag(chin, lower)
    app.settle()
    assert point(points, "Me") == pytest.approx(lower, abs=1)
    assert app.ui.landmarkTable.item(6, 1).text() == "edited"

    app.click("placeButton")
    view.click(chin)
    app.wait_until(lambda: not app.ui.placingBox.visible, 30)
    assert point(points, "Me") == pytest.approx(chin, abs=1)

    app.click("guideAction")
    clicked = {}
    for step, label in enumerate(["N", "ROr"], 2):
        clicked[label] = np.array(app.core.slice_position()) + np.array([0, -10, 5])
        view.click(clicked[label])
        app.wait_until(lambda step=step: f"{step} of 15" in app.ui.definitionText.plainText, 30)
    view.mouse("MouseMove", app.core.slice_position())
    app.click("keepButton")
    view.mouse("MouseMove", np.array(app.core.slice_position()) + np.array([0, 9, 9]))
    app.click("stopPlacingButton")
    assert markups.edited_labels(points) == ["N", "ROr", "Me"] and points.GetNumberOfControlPoints() == 15
    for label, position in clicked.items():
        assert point(points, label) == pytest.approx(position, abs=1)


if __name__ == "__main__":
    use_the_mouse(Path(sys.argv[1]))
    os._exit(0)  # VTK's windows and Qt do not agree on the order of shutting down
