"""Describes a scan's geometry and grey values, without anything that identifies the patient."""

from typing import Any

import numpy as np
import SimpleITK as sitk

from .grid import direction_of
from .scan import Scan


def summarise(scan: Scan) -> dict[str, Any]:
    """Plain values for JSON. Lists of three are in x, y, z order."""
    image = scan.image
    voxels = sitk.GetArrayViewFromImage(image)
    return {
        "size": list(image.GetSize()),
        "spacing_mm": _rounded(image.GetSpacing()),
        "extent_mm": _rounded(np.multiply(image.GetSize(), image.GetSpacing()), 3),
        "origin_mm": _rounded(image.GetOrigin(), 4),
        "orientation": sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(image.GetDirection()),
        "direction": _rounded(image.GetDirection()),
        "handedness": "right" if np.linalg.det(direction_of(image)) > 0 else "left",
        "value_range": [voxels.min().item(), voxels.max().item()],
        "voxel_type": voxels.dtype.name,
        "notes": list(scan.notes),
    }


def _rounded(values: Any, digits: int = 6) -> list[float]:
    return [round(float(value), digits) + 0.0 for value in values]
