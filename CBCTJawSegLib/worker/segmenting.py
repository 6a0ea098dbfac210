"""The tasks of the resident worker, which keeps one scan and its last result in memory between runs."""

from typing import Any

from ..core.landmark_types import Landmarks
from ..core.result import Result
from ..pipeline.segment import find_landmarks, segment
from ..pipeline.workbench import Workbench

_held: dict[str, Any] = {"workbench": Workbench(), "clear": "all"}
"""The arguments that every run gets. Slicer sends the scan and the previous result only the first time.

The previous result's corrections are cleared, because the scene sends all that still hold with each run.
"""


def segment_held_scan(**arguments: Any) -> Result:
    result = segment(**_with_held(arguments))
    _held["previous"] = result
    return result


def find_landmarks_in_held_scan(**arguments: Any) -> Landmarks:
    return find_landmarks(**_with_held(arguments))


def _with_held(arguments: dict[str, Any]) -> dict[str, Any]:
    _held.update({name: arguments[name] for name in ("scan", "previous") if name in arguments})
    return _held | arguments
