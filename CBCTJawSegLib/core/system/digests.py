"""Digests that tell whether two things are the same, without revealing anything about the patient."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ...geometry import Grid, apply


def digest(*values: Any) -> str:
    """Returns the digest of any values that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def voxel_digest(image: sitk.Image) -> str:
    """Returns a digest of the voxels that does not depend on file format, number type or axis order."""
    upright = sitk.DICOMOrient(image, "LPS")
    total = hashlib.sha256(str(upright.GetSize()).encode())
    for plane in sitk.GetArrayViewFromImage(upright):
        total.update(np.ascontiguousarray(plane, "<f4").data)
    return total.hexdigest()


def image_digest(image: sitk.Image) -> str:
    """Returns a digest of the voxels and of their position, to a micrometre."""
    grid = Grid.of(image)
    corners_mm = apply(grid.index_to_mm, np.vstack([np.zeros(3), np.diag(grid.shape)[::-1]]))
    return digest(voxel_digest(image), np.rint(corners_mm * 1000).astype(int).tolist())
