"""Finds the DICOM series that a scan came from.

A DICOM SEG names a patient, so the series that it refers to must be shown to hold that very scan.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..reading.dicom.series import SeveralSeries
from ..reading.scan import Scan, open_scan
from ..writing.dicom_seg import check_sources

_MIN_CORRELATION = 0.995
"""Two readings of one series differ only by rounding; a head that is one voxel aside falls below this."""
_MIN_OVERLAP = 0.5
"""The series must cover this share of the scan. Less would be too little to tell one head from another."""
_SAMPLES = 64
"""The scans are compared at about this many points along each axis."""


def find_series(scan: sitk.Image, source: Path, options: Mapping[str, Any]) -> Scan:
    """Open the series in ``source`` whose voxels are those of the scan, or refuse if there is none."""
    series = next((series for series in _series_in(source, options) if _is_same(series.image, scan)), None)
    if series is None:
        raise InputError(
            "These DICOM files are not the scan that was segmented, or the scan was moved or filtered since."
        )
    check_sources(series.dicom_sources)
    return series


def _series_in(source: Path, options: Mapping[str, Any]) -> Iterator[Scan]:
    try:
        yield open_scan(source, **options)
    except SeveralSeries as several:
        for key in several.choices:
            yield open_scan(source, **{**options, "series": key})


def _is_same(series: sitk.Image, scan: sitk.Image) -> bool:
    """Compare by correlation, because another reader may scale the grey values or reorder the slices."""
    sample = scan[tuple(slice(None, None, max(1, size // _SAMPLES)) for size in scan.GetSize())]
    there = sitk.Resample(series, sample, sitk.Transform(), sitk.sitkLinear, np.nan, sitk.sitkFloat32)
    theirs = sitk.GetArrayFromImage(there)
    ours = sitk.GetArrayFromImage(sample)
    both = np.isfinite(theirs)
    if both.mean() < _MIN_OVERLAP:
        return False
    # Readers differ on the padding outside the field of view, which lies far below air.
    upper_half = [np.maximum(values[both], np.median(values[both])) for values in (theirs, ours)]
    with np.errstate(invalid="ignore"):
        return bool(np.corrcoef(upper_half)[0, 1] > _MIN_CORRELATION)
