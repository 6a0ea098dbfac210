"""The Slicer module's panel, on the tests' host: how soon results appear, and how long the GUI is held.

The host has Slicer's own libraries but renders nothing, so the application takes somewhat longer.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .bench import Bench, Figures
from .speed import scan_file

TESTING = Path(__file__).parents[1] / "Testing"
PAGES = ("measurementTable", "toothTable", "exportButton")
"""A widget on each page that reads the result when it opens."""


def _timed(app: Any, action: Callable[[], object], marks: dict[str, Callable[[], object]]) -> Figures:
    """Return the seconds until each mark is true and until all is done, and the longest hold."""
    start = time.perf_counter()
    action()
    holds = [time.perf_counter() - start]
    figures: Figures = {}
    while len(holds) < 3 or not app.is_idle():  # The panel first has to show that it is busy.
        time.sleep(0.01)
        before = time.perf_counter()
        app.process_events()
        holds.append(time.perf_counter() - before)
        for name in (name for name, is_met in marks.items() if name not in figures and is_met()):
            figures[name] = round(time.perf_counter() - start, 1)
    if failure := app.finish():
        raise RuntimeError(failure)
    return figures | {"done": round(time.perf_counter() - start, 1), "longest hold": round(max(holds), 2)}


def run(bench: Bench) -> Figures:
    sys.path[:0] = map(str, (TESTING, TESTING / "extension"))
    import pytest
    import vtk
    from scene_tools import move_point, paint
    from slicer_host.application import Application
    from slicer_host.core import Core

    from CBCTJawSegLib.core.structures import MANDIBLE
    from CBCTJawSegLib.scene import markups, preview, references, results

    # Slicer's VTK uses all cores, through TBB. That of the host uses one, unless it is given a back end.
    vtk.vtkSMPTools.SetBackend("STDThread")
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        app = Application(Core(Path(folder)), patch).open_module()
        scan = app.core.load_volume(scan_file(bench, "400"))

        def segmented() -> Figures:
            earlier = references.current(scan, results.ROLE)
            marks = {
                "jaws shown": lambda: references.current(scan, preview.ROLE),
                "result shown": lambda: references.current(scan, results.ROLE) is not earlier,
            }
            return _timed(app, app.reveal("segmentButton").click, marks)

        figures = {"first run": segmented()}
        inside = np.argwhere(results.labels_of(references.current(scan, results.ROLE)) == MANDIBLE)
        app.pick("brushSelector", 3)
        app.click("paintButton")
        stroke = tuple(slice(at, at + 4) for at in inside[len(inside) // 2])
        paint(app.editor.segmentationNode(), "not_bone", scan, stroke)
        figures["after a stroke"] = segmented()
        move_point(references.current(scan, markups.ROLE), "RGo", np.array([0, 3, 4]))
        figures["after moving a landmark"] = segmented()
        for name in PAGES:
            figures[name] = _timed(app, lambda name=name: app.reveal(name), {})  # type: ignore[misc]
        app.close_module()
    return figures
