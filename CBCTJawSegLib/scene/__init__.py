"""Turns MRML nodes into the library's values and back, for the panel, Slicer's console and ``slicer-core``.

Slicer's RAS coordinates become the library's LPS here and nowhere else. The functions for scripts are in
:mod:`.scripting`, which is imported only when one of them is first used.
"""

from importlib import import_module
from typing import Any

__all__ = [
    "add_cylinder",
    "add_to_library",
    "analyse",
    "anatomy_of",
    "arches_of",
    "compare_volumes",
    "cylinder_distances",
    "detect_landmarks",
    "draw_canal",
    "end_worker",
    "export_in_frame",
    "export_segmentation",
    "find_sites",
    "install_packages",
    "load_demo",
    "measure_segmentation",
    "merge_teeth",
    "nudge_frame",
    "open_scan",
    "place_intraoral",
    "print_models",
    "quality_of",
    "renumber_tooth",
    "restore_views",
    "save_measurements",
    "save_sites",
    "segment_folder",
    "segment_volume",
    "show_asymmetry",
    "show_planes",
    "show_preset",
    "split_tooth",
    "straighten_views",
    "strokes_for",
    "structures_of",
    "volumes_mm3",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.scripting"), name)
