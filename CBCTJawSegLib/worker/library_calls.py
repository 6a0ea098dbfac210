"""Calls the library in the worker, and reduces what it returns to values that Slicer's process can read.

Each function imports what it needs itself, so that no task waits for the imports of another.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from ..core.progress import ProgressCallback


def simulate_scan(
    progress: ProgressCallback, with_truth: bool = False, **options: Any
) -> tuple[sitk.Image, sitk.Image | None]:
    """Return the demo scan and, on request, its true labels."""
    progress("Simulating a scan", 0.0)
    from ..model.demo import demo_scan

    scan = demo_scan(**options)
    return scan.image, scan.labels if with_truth else None


def open_scan(path: Path, options: Mapping[str, Any], progress: ProgressCallback) -> dict[str, Any]:
    """Return the image and the reader's notes or, if there are several series, the choices."""
    progress("Reading the scan", 0.0)
    from ..reading import scan
    from ..reading.dicom.series import SeveralSeries

    try:
        opened = scan.open_scan(path, **options)
    except SeveralSeries as several:
        return {"message": str(several), "choices": several.choices}
    return {"image": opened.image, "notes": opened.notes, "is_dicom": bool(opened.dicom_sources)}


def add_atlas(library: Path, scan: sitk.Image, labels: sitk.Image, **options: Any) -> str:
    """Add a scan to an atlas library, and return the name of the new atlas."""
    from ..atlases.library import Library

    return Library(library).add(scan, labels, **options).name


def run_batch(folder: Path, output: Path, **options: Any) -> dict[str, int]:
    """Count the scans that were good, doubtful and failed, and the correction files that match no scan."""
    from ..cohort import batch

    done = batch.run_batch(folder, output, **options)
    good = done.done - done.doubtful
    return {"good": good, "doubtful": done.doubtful, "failed": done.failed, "unused_files": len(done.unused)}
