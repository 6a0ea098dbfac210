"""The tasks of the resident worker, which keeps one scan and its last result in memory between runs."""

from dataclasses import replace
from typing import Any

from ..anatomy.cephalometry.placement import Unplaced
from ..anatomy.cephalometry.points import with_cephalometric_points
from ..core.landmark_types import Landmarks
from ..core.result import Result
from ..core.system.child import Reporter
from ..pipeline.reuse import without_stored_labels
from ..pipeline.segment import find_landmarks, segment
from ..pipeline.workbench import Workbench

_held: dict[str, Any] = {"workbench": Workbench(), "clear": "all"}
"""The arguments that every run gets. Slicer sends the scan and the previous result only the first time.

The previous result's corrections are cleared, because the scene sends all that still hold with each run.
"""


def segment_held_scan(progress: Reporter, with_preview: bool, **arguments: Any) -> tuple[Result, Landmarks]:
    """Return the result, and its landmarks with the cephalometric points, if those can be looked for."""
    preview = progress.send_ahead if with_preview else None
    result = segment(**_with_held(arguments), progress=progress, preview=preview)
    _held["previous"] = result
    # The labels that a rerun starts from are large, and stay here.
    sent = replace(result, state=without_stored_labels(result.state))
    try:
        return sent, with_cephalometric_points(result, _held["scan"])
    except Unplaced:
        return sent, {}


def find_landmarks_in_held_scan(**arguments: Any) -> Landmarks:
    return find_landmarks(**_with_held(arguments))


def _with_held(arguments: dict[str, Any]) -> dict[str, Any]:
    _held.update({name: arguments[name] for name in ("scan", "previous") if name in arguments})
    return _held | arguments
