"""Label maps and correction strokes, as plain images or as Slicer segmentations with named segments."""

from collections.abc import Iterator
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.structures import STROKE_NAMES, STROKES, STRUCTURES, stroke_named, value_named
from .files import header_fields, is_volume_file, read_volume_file, reading
from .grid import HeaderGrid, Stated, right_angled
from .label_names import report_names


class _Segment(NamedTuple):
    number: int
    name: str
    layer: int
    value: int
    key: str


def read_labels(
    path: str | PathLike[str], *, by_name: bool = True, for_atlas: bool = False, **stated: Any
) -> sitk.Image:
    """A 3D label map with whole values from 0 up, in the narrowest unsigned type, without metadata.

    Args:
        by_name: If a ``.seg.nrrd`` has segments named as our structures (see :func:`has_named_segments`),
            give them our values and the other segments 0, and log that. Otherwise its own values are kept.
        for_atlas: As for :func:`CBCTJawSegLib.core.structures.value_named`.
        stated: ``spacing_mm``, ``slice_spacing_mm`` or ``orientation``, as for a scan.
    """
    named = {}
    with reading(path, "label file") as file:
        values, grid = _read(file, "label file", stated)
        if by_name and has_named_segments(file):
            named = {segment: _value_of(segment, for_atlas) for segment in _segments(file)}
            values = _named_labels(values, named)
        image = _image(values, grid, "label file")
    report_names((segment.number, segment.name, value) for segment, value in named.items())
    return image


def has_named_segments(path: str | PathLike[str]) -> bool:
    """Whether the file is a Slicer segmentation with a segment named as one of our structures."""
    with reading(path, "label file") as file:
        return any(_value_of(segment) for segment in _segments(file))


def _value_of(segment: _Segment, for_atlas: bool = False) -> int | None:
    """A segment of ours that has been given a name that we do not know is still known by its ID."""
    ours = {structure.key: value for value, structure in STRUCTURES.items()}
    return value_named(segment.name, for_atlas=for_atlas) or ours.get(segment.key)


def read_strokes(path: str | PathLike[str]) -> sitk.Image:
    """Strokes as an 8-bit image of 0 (unpainted) and the values of ``STROKES``.

    A ``.seg.nrrd`` is read by its segments' names, and any other file by its values.
    """
    with reading(path, "strokes file") as file:
        values, grid = _read(file, "strokes file", {})
        if segments := list(_segments(file)):
            values = _named_strokes(values, segments)
        image = _image(values, grid, "strokes file")
    painted = sitk.GetArrayViewFromImage(image)
    if strange := set(np.unique(painted[painted != 0]).tolist()) - STROKES.keys():
        known = ", ".join(f"{value} for {name}" for value, name in STROKES.items())
        raise InputError(f"The strokes file holds the value {min(strange)}; strokes are {known}.")
    return image


def _read(file: Path, what: str, stated: dict[str, Any]) -> tuple[np.ndarray, HeaderGrid]:
    if not is_volume_file(file):
        raise InputError(f"The {what} must be NIfTI, NRRD or MetaImage.")
    try:
        return read_volume_file(file, Stated(**stated))
    except InputError as error:
        raise InputError(f"The {what} cannot be used. {error}") from error


def _image(values: np.ndarray, grid: HeaderGrid, what: str) -> sitk.Image:
    if values.ndim > 3:
        raise InputError(f"The {what} has several layers or channels; merge them, or name its segments.")
    if values.dtype.kind == "f" or values.min() < 0:
        raise InputError(f"The {what} holds values that are not whole numbers from 0 up. Is it a scan?")
    image = grid.place(sitk.GetImageFromArray(values.astype(np.min_scalar_type(values.max()), copy=False)))
    return right_angled(image, sitk.sitkNearestNeighbor, [])


def _segments(file: Path) -> Iterator[_Segment]:
    fields = header_fields(file)
    for number in count():
        if (name := fields.get(f"segment{number}_name")) is None:
            return
        # Before Slicer 4.11, each segment had a layer to itself.
        layer = fields.get(f"segment{number}_layer", str(number))
        value = fields.get(f"segment{number}_labelvalue", "1")
        if not (layer.isdecimal() and value.isdecimal()):
            raise InputError(f"Segment {number + 1} of the segmentation has no valid layer and label value.")
        yield _Segment(number + 1, name, int(layer), int(value), fields.get(f"segment{number}_id", ""))


def _mask(values: np.ndarray, segment: _Segment) -> np.ndarray:
    if values.ndim == 3:
        return values == segment.value
    if segment.layer >= values.shape[3]:
        raise InputError(f"Segment {segment.number} of the segmentation lies in a layer that the file lacks.")
    return values[..., segment.layer] == segment.value


def _named_labels(values: np.ndarray, named: dict[_Segment, int | None]) -> np.ndarray:
    """Paints the segments into one label map.

    Where they overlap the higher value wins, so teeth cover bone.
    """
    painted = np.zeros(values.shape[:3], np.uint8)
    for value, segment in sorted((value, segment) for segment, value in named.items() if value):
        painted[_mask(values, segment)] = value
    return painted


def _named_strokes(values: np.ndarray, segments: list[_Segment]) -> np.ndarray:
    painted = np.zeros(values.shape[:3], np.uint8)
    for segment in segments:
        mask = _mask(values, segment)
        stroke = stroke_named(segment.name) or 0
        if not stroke and mask.any():
            raise InputError(f"Segment {segment.number} of the strokes must be named {STROKE_NAMES}.")
        if not np.isin(painted[mask], (0, stroke)).all():
            raise InputError("Strokes of different kinds overlap. Erase one of them where they do.")
        painted[mask] = stroke
    return painted
