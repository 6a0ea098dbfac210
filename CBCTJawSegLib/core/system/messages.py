"""Carries one value between a process and its child, through their private folder.

Slicer and its worker have different versions of numpy and SimpleITK, so arrays and images cross as .npy
files. Only Python's own types and ours are pickled, and nothing is kept once it is read.
"""

import pickle
import shutil
from pathlib import Path
from typing import IO, Any

import numpy as np
import SimpleITK as sitk

from ...geometry import Box, bounding_box
from ..voxels import blank_voxels, image_of

AHEAD = Path("tmp", "ahead")
"""Where, in the private folder, a job may send one value ahead of its answer."""
_ALL_VOXELS: Box = ()
_NO_VOXELS: Box = (slice(0),)


def send(value: Any, folder: Path) -> None:
    """Writes ``value`` into a new folder. :func:`arrived` becomes true once it is complete."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with (folder / "value").open("wb") as file:
        _Writer(file, folder).dump(value)
    (folder / "whole").touch()


def arrived(folder: Path) -> bool:
    return (folder / "whole").exists()


def receive(folder: Path) -> Any:
    """Reads what was sent and deletes it, so that a scan stays on disk no longer than it must."""
    try:
        with (folder / "value").open("rb") as file:
            return _Reader(file, folder).load()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class _Writer(pickle.Pickler):
    def __init__(self, file: IO[bytes], folder: Path) -> None:
        super().__init__(file)
        self._folder = folder
        self._arrays = 0

    def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        if isinstance(value, np.generic):
            return "number", value.item()
        if isinstance(value, np.ndarray):
            self._arrays += 1
            np.save(self._folder / f"{self._arrays}.npy", value, allow_pickle=False)
            return "array", f"{self._arrays}.npy"
        if isinstance(value, sitk.Image):
            metadata = {key: value.GetMetaData(key) for key in value.GetMetaDataKeys()}
            geometry = value.GetOrigin(), value.GetSpacing(), value.GetDirection()
            voxels = sitk.GetArrayViewFromImage(value)
            # Most of a label map is empty, so only the box around the rest is sent.
            is_label_map = voxels.dtype == np.uint8 and voxels.ndim == value.GetDimension() == 3
            box = (bounding_box(voxels) or _NO_VOXELS) if is_label_map else _ALL_VOXELS
            return "image", voxels.shape, box, voxels[box], *geometry, metadata
        return None


class _Reader(pickle.Unpickler):
    def __init__(self, file: IO[bytes], folder: Path) -> None:
        super().__init__(file)
        self._folder = folder

    def persistent_load(self, stored: tuple[Any, ...]) -> Any:
        match stored:
            case "array", name:
                return np.load(self._folder / name, allow_pickle=False)
            case "image", shape, box, part, origin, spacing, direction, metadata:
                if box != _ALL_VOXELS:
                    voxels = blank_voxels(shape, part.dtype)
                    voxels[box] = part
                    image = image_of(voxels)
                else:
                    image = sitk.GetImageFromArray(part, isVector=part.ndim > len(origin))
                image.SetOrigin(origin)
                image.SetSpacing(spacing)
                image.SetDirection(direction)
                for key, text in metadata.items():
                    image.SetMetaData(key, text)
                return image
        return stored[1]
