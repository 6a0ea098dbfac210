"""What the worker can be asked to do. Each task is given ``progress``, which raises once it is cancelled.

Imports are inside, as "install" runs before the packages are there.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from ..core.landmark_types import Landmarks
from ..core.progress import ProgressCallback
from ..core.result import Result
from ..pipeline.workbench import Workbench
from .analyses import asymmetry as asymmetry
from .analyses import cephalometric_points as cephalometric_points
from .analyses import compare as compare
from .analyses import export_in_frame as export_in_frame
from .analyses import print_models as print_models
from .analyses import save_measurements as save_measurements


def install(**arguments: Any) -> None:
    from . import installer

    installer.install(**arguments)


_held: dict[str, Any] = {"workbench": Workbench(), "clear": "all"}
"""What this process keeps of the scan that it was started for. The scene is the record of all corrections."""


def segment(**arguments: Any) -> Result:
    from ..pipeline.segment import segment

    _held["previous"] = result = segment(**_with_held(arguments))
    return result


def find_landmarks(**arguments: Any) -> Landmarks:
    from ..pipeline.segment import find_landmarks

    return find_landmarks(**_with_held(arguments))


def _with_held(arguments: dict[str, Any]) -> dict[str, Any]:
    _held.update({name: arguments[name] for name in ("scan", "previous") if name in arguments})
    return _held | arguments


def demo(
    progress: ProgressCallback, with_truth: bool = False, **options: Any
) -> tuple[sitk.Image, sitk.Image | None]:
    progress("Simulating a scan", 0.0)
    from ..model.demo import demo_scan

    scan = demo_scan(**options)
    return scan.image, scan.labels if with_truth else None


def open_scan(path: Path, options: Mapping[str, Any], progress: ProgressCallback) -> dict[str, Any]:
    """The image and the reader's notes; or, where there are several series, the choices."""
    progress("Reading the scan", 0.0)
    from ..reading import scan
    from ..reading.dicom.series import SeveralSeries

    try:
        opened = scan.open_scan(path, **options)
    except SeveralSeries as several:
        return {"message": str(several), "choices": several.choices}
    return {"image": opened.image, "notes": opened.notes, "is_dicom": bool(opened.dicom_sources)}


def export(**arguments: Any) -> dict[str, bytes]:
    from ..analysis.exporting import make_files

    return make_files(**arguments)


def add_atlas(library: Path, scan: sitk.Image, labels: sitk.Image, **options: Any) -> str:
    from ..atlases.library import Library

    return Library(library).add(scan, labels, **options).name


def batch(folder: Path, output: Path, **options: Any) -> dict[str, int]:
    """How many scans were good, doubtful and failed, and how many landmark or strokes files fit none."""
    from ..cohort.batch import run_batch

    done = run_batch(folder, output, **options)
    good = done.done - done.doubtful
    return {"good": good, "doubtful": done.doubtful, "failed": done.failed, "unused_files": len(done.unused)}
