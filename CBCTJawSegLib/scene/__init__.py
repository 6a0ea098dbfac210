"""CBCTJawSeg on MRML nodes, for Slicer's console and for plain ``slicer-core``. No widget is needed.

Slicer's RAS becomes the library's LPS here and nowhere else. Names load on first use.
"""

from importlib import import_module
from typing import Any

__all__ = [
    "add_to_library",
    "detect_landmarks",
    "export_segmentation",
    "install_packages",
    "load_demo",
    "open_scan",
    "quality_of",
    "segment_folder",
    "segment_volume",
    "strokes_for",
    "volumes_mm3",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.scripting"), name)
