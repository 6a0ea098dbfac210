"""Carries one value between a process and its child, through their private folder.

Slicer and its worker have different versions of numpy and SimpleITK, so arrays and images cross as .npy
files. Only Python's own types and ours are pickled, and nothing is kept once it is read.
"""

import pickle
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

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
        writer = _Writer(file, folder)
        writer.dump(value)
    (folder / "images").write_bytes(pickle.dumps(writer.images))
    (folder / "whole").touch()


def arrived(folder: Path) -> bool:
    return (folder / "whole").exists()


def receive(folder: Path, *, loaded: Sequence[sitk.Image] = ()) -> Any:
    """Reads what was sent and deletes it, so that a scan stays on disk no longer than it must.

    ``loaded`` holds the images that the caller has already taken from :func:`images_in`.
    """
    try:
        images = [*loaded, *images_in(folder, len(loaded))]
        with (folder / "value").open("rb") as file:
            return _Reader(file, folder, images).load()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def images_in(folder: Path, first: int = 0) -> Iterator[sitk.Image]:
    """Reads the images of a message one by one. They take nearly all the time that it takes to receive."""
    for sent in pickle.loads((folder / "images").read_bytes())[first:]:
        yield sent.load(folder)


class _SentImage(NamedTuple):
    """An image whose voxels in ``box`` are in ``file``. All others are 0."""

    file: str
    shape: tuple[int, ...]
    box: Box
    origin: tuple[float, ...]
    spacing: tuple[float, ...]
    direction: tuple[float, ...]
    metadata: dict[str, str]

    def load(self, folder: Path) -> sitk.Image:
        part = np.load(folder / self.file, allow_pickle=False)
        if self.box != _ALL_VOXELS:
            voxels = blank_voxels(self.shape, part.dtype)
            voxels[self.box] = part
            image = image_of(voxels)
        else:
            image = sitk.GetImageFromArray(part, isVector=part.ndim > len(self.origin))
        image.SetOrigin(self.origin)
        image.SetSpacing(self.spacing)
        image.SetDirection(self.direction)
        for key, text in self.metadata.items():
            image.SetMetaData(key, text)
        return image


class _Writer(pickle.Pickler):
    def __init__(self, file: IO[bytes], folder: Path) -> None:
        super().__init__(file)
        self._folder = folder
        self._arrays = 0
        self.images: list[_SentImage] = []

    def persistent_id(self, value: Any) -> tuple[str, Any] | None:
        if isinstance(value, np.generic):
            return "number", value.item()
        if isinstance(value, np.ndarray):
            return "array", self._saved(value)
        if isinstance(value, sitk.Image):
            metadata = {key: value.GetMetaData(key) for key in value.GetMetaDataKeys()}
            geometry = value.GetOrigin(), value.GetSpacing(), value.GetDirection()
            voxels = sitk.GetArrayViewFromImage(value)
            # Most of a label map is empty, so only the box around the rest is sent.
            is_label_map = voxels.dtype == np.uint8 and voxels.ndim == value.GetDimension() == 3
            box = (bounding_box(voxels) or _NO_VOXELS) if is_label_map else _ALL_VOXELS
            self.images.append(_SentImage(self._saved(voxels[box]), voxels.shape, box, *geometry, metadata))
            return "image", len(self.images) - 1
        return None

    def _saved(self, array: np.ndarray) -> str:
        self._arrays += 1
        name = f"{self._arrays}.npy"
        np.save(self._folder / name, array, allow_pickle=False)
        return name


class _Reader(pickle.Unpickler):
    def __init__(self, file: IO[bytes], folder: Path, images: Sequence[sitk.Image]) -> None:
        super().__init__(file)
        self._folder = folder
        self._images = images

    def persistent_load(self, stored: tuple[str, Any]) -> Any:
        match stored:
            case "array", name:
                return np.load(self._folder / name, allow_pickle=False)
            case "image", number:
                return self._images[number]
        return stored[1]
