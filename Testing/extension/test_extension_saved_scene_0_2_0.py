"""A scene that release 0.2.0 saved opens whole.

That release segmented a 1.5 mm demo scan with all structures. Then RGo was moved, a stroke was painted, the
result was painted on, and the scan was segmented again. Finally it was measured, point B was moved, and tooth
37 was renumbered to 38. A demo scan shows no canal, so a left one was drawn in with that release's functions.
The figures are those that 0.2.0 gave. Nothing is segmented again, so they do not depend on the weights.
"""

from pathlib import Path

import numpy as np
import pytest
from scene_tools import point

from CBCTJawSegLib import scene
from CBCTJawSegLib.scene import cephalometry, extras, markups, references, results, strokes

VOXEL_MM3 = 1.5**3
VOXELS = {"maxilla": 29391, "mandible": 14903, "upper_teeth": 1727, "lower_teeth": 1815}


@pytest.fixture
def scan(app, real_worker):
    app.core.reopen(Path(__file__).with_name("data") / "saved-by-0.2.0.mrb")
    assert app.finish() == ""
    return app.ui.scanSelector.currentNode()


def test_the_results_open_with_their_corrections(app, scan, folder):
    edited, latest = references.nodes_of(scan, results.ROLE)
    assert results.is_edited(edited) and results.is_guided(latest)
    assert scene.volumes_mm3(edited)["mandible"] == pytest.approx(15151 * VOXEL_MM3)
    assert scene.volumes_mm3(latest) == pytest.approx({key: n * VOXEL_MM3 for key, n in VOXELS.items()})
    assert (results.labels_of(latest)[1:3, 20:22, 42:44] == 2).all()
    painted = strokes.painted_strokes(scan, None)
    assert (painted[54:56, 58:60, 5:7] == 5).all() and np.count_nonzero(painted) == 8

    given = markups.landmarks_for(scan)
    assert (given.pop("N").status, given.pop("RGo").status) == ("absent", "edited")
    assert [mark.status for mark in given.values()] == ["automatic"] * 13
    assert point(markups.landmarks_node(scan), "RGo") == pytest.approx([46.582, -17.353, -30.951], abs=1e-3)

    quality = scene.quality_of(latest)
    assert [region.name for region in quality.regions if region.status != "fine"] == ["Lower teeth"]
    assert quality.verdict == "good" and app.lines("doubtList")[-1].startswith("1.")
    assert "simulated" in app.ui.scanText.plainText
    (report,) = scene.export_segmentation(latest, folder / "out", "html")
    assert "Metal: streaks may distort the surface here." in report.read_text("utf-8")


def test_the_teeth_the_canal_and_the_air_open_as_edited(scan):
    nodes = scene.structures_of(scan)
    voxels = {name: np.count_nonzero(extras.labels_of(node, name)) for name, node in nodes.items()}
    assert voxels == {"teeth": 3542, "canals": 101, "air": 7418}
    anatomy = scene.anatomy_of(scan)
    teeth = {tooth.value: tooth for tooth in anatomy.teeth}
    assert len(teeth) == 28 and 37 not in teeth and teeth[38].centre_mm == (25.6, -14.5, -21.3)
    (canal,) = anatomy.canals
    assert (canal.side, canal.radius_mm) == ("Left", 1.5)
    assert canal.points_mm[0] == pytest.approx((40.4, 5.9, -15.6))
    assert canal.seen == (False,) * 4 + (True,) * 8


def test_the_measurements_open_with_the_moved_point(scan):
    assert cephalometry.landmarks_of(scan)["B"].status == "edited"
    assert point(cephalometry.points_of(scan), "B") == pytest.approx([0.559, 53.75, -37.838], abs=1e-3)
    gauge = cephalometry.LiveMeasurements(references.current(scan, results.ROLE))
    assert gauge.measurements()["Wits_mm"].value == pytest.approx(-7.822, abs=1e-3)


def test_a_result_that_was_not_edited_does_not_open_as_edited(scan):
    latest = references.current(scan, results.ROLE)
    assert not results.is_edited(latest) and not cephalometry.LiveMeasurements(latest).is_outdated()
