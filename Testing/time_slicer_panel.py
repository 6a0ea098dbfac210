"""Times the panel's buttons on a scan, in the test host: python Testing/time_slicer_panel.py SCAN."""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]


def time_buttons(path, folder):
    from slicer_host.application import Application
    from slicer_host.core import Core

    app = Application(Core(folder), pytest.MonkeyPatch()).open_module()

    from extension.scene_tools import move_point, paint

    from CBCTJawSegLib import scene
    from CBCTJawSegLib.scene import markups, references, results

    def timed(name, button, *answers):
        """Print the total time, and the longest time between two turns of the event loop."""
        turns = [time.perf_counter()]
        app.click(button, *answers)
        while not app.is_idle():
            turns.append(time.perf_counter())
            time.sleep(0.01)
            app.process_events()
        assert not (failure := app.finish()), failure
        turns.append(time.perf_counter())
        print(f"{name}: {turns[-1] - turns[0]:.1f} s, held for {np.diff(turns).max():.1f} s", flush=True)

    scan = scene.open_scan(path, app.scene)
    app.ui.scanSelector.setCurrentNode(scan)
    timed("Segment", "segmentButton")
    inside = np.argwhere(results.labels_of(references.current(scan, results.ROLE)) == 2)
    paint(
        scene.strokes_for(scan), "not_bone", scan, tuple(slice(at, at + 6) for at in inside[len(inside) // 2])
    )
    timed("After a stroke", "segmentButton")
    move_point(markups.landmarks_node(scan), "RGo", (0, 3, 4))
    timed("After a landmark", "segmentButton")
    app.ui.niftiCheckBox.checked = app.ui.htmlCheckBox.checked = True
    timed("Export", "exportButton", folder / "exported")
    app.ui.measureSection.collapsed = app.ui.printSection.collapsed = False
    timed("Measure", "measureButton")
    timed("Print", "printButton", folder / "printed")
    scene.end_worker()


if __name__ == "__main__":
    sys.path.insert(0, str(ROOT))
    with tempfile.TemporaryDirectory() as temporary:
        time_buttons(Path(sys.argv[1]), Path(temporary))
    os._exit(0)  # VTK and Qt do not agree on the order of shutting down
