"""A scene that release 0.1.0 saved opens whole.

Its panel segmented the demo scan at 2.5 mm with teeth. That result was painted on, Me was moved, N was
skipped, a stroke was painted, the scan was segmented again, and the mouth was left open. The figures are
those that 0.1.0 gave.
"""

from pathlib import Path

import numpy as np
import pytest
from scene_tools import point

from CBCTJawSegLib import scene
from CBCTJawSegLib.scene import markups, references, reruns, results, strokes

VOXEL_MM3 = 2.5**3
VOXELS = {"maxilla": 9754, "mandible": 3096, "upper_teeth": 312, "lower_teeth": 362}


def test_a_scene_of_0_1_0_opens_whole(app, real_worker, folder):
    app.core.reopen(Path(__file__).with_name("data") / "saved-by-0.1.0.mrb")
    assert app.finish() == ""
    ui = app.ui
    scan = app.ui.scanSelector.currentNode()
    assert "simulated" in ui.scanText.plainText and app.core.slice_image("Red").max() > 100
    parameters = app.widget.panel.settings.parameters()
    assert (parameters.teeth, parameters.generated_atlases, parameters.beta) == (True, 4, 0.5)

    edited, latest = references.nodes_of(scan, results.ROLE)
    assert results.is_edited(edited) and not results.is_edited(latest)
    assert scene.volumes_mm3(edited)["mandible"] == pytest.approx(3263 * VOXEL_MM3)
    assert scene.volumes_mm3(latest) == pytest.approx({key: n * VOXEL_MM3 for key, n in VOXELS.items()})
    verdict, *_, first, _, _, last = app.lines("doubtList")
    assert "passes" in verdict and first[:2] + last[:2] == "1.4." and ui.mouthSlider.value == 10
    ui.doubtList.setCurrentRow(ui.doubtList.count - 4)
    assert app.core.slice_position() == pytest.approx([26.2, 18.8, -28.8])

    given = markups.landmarks_for(scan)
    assert (given.pop("N").status, given.pop("Me").status) == ("skipped", "edited")
    assert [mark.status for mark in given.values()] == ["automatic"] * 13
    assert point(markups.landmarks_node(scan), "Me") == pytest.approx([1.111, 48.666, -56.872], abs=1e-3)
    painted = strokes.painted_strokes(scan, None)
    assert (painted[15:17, 24:26, 20:22] == 5).all() and np.count_nonzero(painted) == 8
    assert results.is_guided(latest)

    (report,) = scene.export_segmentation(latest, folder / "out", "html")
    assert "Metal: streaks may distort the surface here." in report.read_text("utf-8")
    reruns.retire_earlier(latest, None)
    assert references.nodes_of(scan, results.ROLE) == [edited, latest]
