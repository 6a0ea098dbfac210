"""Finds the mandible and the maxilla in a dental cone-beam CT. Research software, not a medical device.

Names load on first use: Slicer imports this package at start-up, and must never import numba or itk.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "segment": "pipeline",
    "find_landmarks": "pipeline",
    "Result": "result",
    "Parameters": "parameters",
    "Landmark": "landmarks.definitions",
    "JawSegError": "errors",
    "InputError": "errors",
    "AnatomyError": "errors",
    "Cancelled": "errors",
    "read_scan": "reading.scan",
    "read_landmarks": "reading.landmarks",
    "save_result": "writing.folder",
    "load_result": "reading.result",
    "Library": "atlases.library",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
