"""Finds the mandible and the maxilla in a dental cone-beam CT. Research software, not a medical device.

Names load on first use: Slicer imports this package at start-up, and must never import numba or itk.
"""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

_MODULES = {
    "segment": "pipeline.segment",
    "find_landmarks": "pipeline.segment",
    "normalise_scan": "registration.prepare",
    "locate_head": "registration.finding",
    "find_pose": "registration.finding",
    "classify_tissues": "networks.tissues",
    "register_jaws": "registration.automatic",
    "follow_landmarks": "registration.alignment",
    "fuse_atlases": "fusion.patient_atlas",
    "region_to_classify": "pipeline.steps",
    "draw_labels": "convex.labelling",
    "outline_teeth": "anatomy.outlines",
    "apply_corrections": "pipeline.corrections",
    "find_anatomy": "anatomy.survey",
    "judge_result": "anatomy.quality.judge",
    "using_threads": "core.system.threads",
    "Workbench": "pipeline.workbench",
    "Result": "core.result",
    "Parameters": "core.parameters",
    "Landmark": "core.landmark_types",
    "JawSegError": "core.errors",
    "InputError": "core.errors",
    "AnatomyError": "core.errors",
    "Cancelled": "core.errors",
    "read_scan": "reading.scan",
    "read_landmarks": "reading.landmarks",
    "save_result": "writing.folder",
    "load_result": "case.folder",
    "open_case": "case.folder",
    "measure": "analysis.measuring",
    "save_measurements": "analysis.measuring",
    "export_result": "analysis.exporting",
    "export_in_frame": "analysis.straightening",
    "renumber_tooth": "analysis.editing",
    "split_tooth": "analysis.editing",
    "merge_teeth": "analysis.editing",
    "redraw_canal": "analysis.editing",
    "draw_canal": "analysis.editing",
    "nudge_frame": "analysis.editing",
    "jaw_hinge": "analysis.editing",
    "find_sites": "analysis.sites",
    "save_sites": "analysis.sites",
    "place_intraoral": "analysis.intraoral",
    "save_intraoral": "analysis.intraoral",
    "compare_scans": "analysis.comparing",
    "save_change": "analysis.change_report",
    "print_models": "analysis.printing",
    "Library": "atlases.library",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
