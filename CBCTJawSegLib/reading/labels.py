"""Label maps and correction strokes, as plain images or as Slicer segmentations with named segments."""

import re
from collections.abc import Callable, Iterator
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..structures import JAW_OF, LOWER_TEETH, MANDIBLE, MAXILLA, NOT_BONE_STROKE, UPPER_TEETH
from .files import header_fields, is_volume_file, read_volume_file, reading
from .grid import HeaderGrid, Stated, right_angled

# The first that matches wins. The canal belongs to the mandible, as bones are solid; a sinus does not.
_NAMES = (
    (r"\b(not|non|no) ?bone\b|^background$", NOT_BONE_STROKE),
    (r"sinus|nerve|airway|fossa|joint|disc\b|glands?\b|plate|implant|splint|guide|\b(not|non)\b", None),
    (r"(upper|maxilla).*(teeth|tooth)|(teeth|tooth).*(upper|maxilla)", UPPER_TEETH),
    (r"(lower|mandib).*(teeth|tooth)|(teeth|tooth).*(lower|mandib)", LOWER_TEETH),
    (r"^(?!.*(maxilla|skull)).*(\bmandib|lower ?jaw)", MANDIBLE),
    (r"^(?!.*mandib).*(maxilla|skull|cranium|upper ?jaw)", MAXILLA),
)


class _Segment(NamedTuple):
    number: int
    meaning: int | None
    layer: int
    value: int


def read_labels(path: str | PathLike[str], *, by_name: bool = True, **stated: Any) -> sitk.Image:
    """A 3D label map with whole values from 0 up, in the narrowest unsigned type, without metadata.

    Args:
        by_name: If a ``.seg.nrrd`` has segments named as our structures (see :func:`has_named_segments`),
            give them our values and the other segments 0. Otherwise the file's own values are kept.
        stated: ``spacing_mm``, ``slice_spacing_mm`` or ``orientation``, as for a scan.
    """
    with reading(path, "label file") as file:
        values, grid = _read(file, "label file", stated)
        if by_name and has_named_segments(file):
            segments = [s for s in _segments(file) if s.meaning not in (None, NOT_BONE_STROKE)]
            values = _painted(values, segments, np.maximum)  # Teeth win over the bone around them.
        return _image(values, grid, "label file")


def has_named_segments(path: str | PathLike[str]) -> bool:
    """Whether the file is a Slicer segmentation with a segment named as one of our structures."""
    with reading(path, "label file") as file:
        return any(segment.meaning not in (None, NOT_BONE_STROKE) for segment in _segments(file))


def read_strokes(path: str | PathLike[str]) -> sitk.Image:
    """Strokes as an 8-bit image: 0 unpainted, 1 maxilla, 2 mandible, 5 not bone.

    A ``.seg.nrrd`` is read by its segments' names, and any other file by its values.
    """
    with reading(path, "strokes file") as file:
        values, grid = _read(file, "strokes file", {})
        if segments := list(_segments(file)):
            values = _named_strokes(values, segments)
        image = _image(values, grid, "strokes file")
    painted = sitk.GetArrayViewFromImage(image)
    if strange := set(np.unique(painted[painted != 0]).tolist()) - {MAXILLA, MANDIBLE, NOT_BONE_STROKE}:
        raise InputError(
            f"The strokes file holds the value {min(strange)}; strokes are {MAXILLA} for maxilla, "
            f"{MANDIBLE} for mandible and {NOT_BONE_STROKE} for not bone."
        )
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
        words = re.sub(r"[\W_]+", " ", name).strip().lower()
        meaning = next((value for pattern, value in _NAMES if re.search(pattern, words)), None)
        # Before Slicer 4.11, each segment had a layer to itself.
        layer = fields.get(f"segment{number}_layer", str(number))
        value = fields.get(f"segment{number}_labelvalue", "1")
        if not (layer.isdecimal() and value.isdecimal()):
            raise InputError(f"Segment {number + 1} of the segmentation has no valid layer and label value.")
        yield _Segment(number + 1, meaning, int(layer), int(value))


def _mask(values: np.ndarray, segment: _Segment) -> np.ndarray:
    if values.ndim == 3:
        return values == segment.value
    if segment.layer >= values.shape[3]:
        raise InputError(f"Segment {segment.number} of the segmentation lies in a layer that the file lacks.")
    return values[..., segment.layer] == segment.value


def _painted(values: np.ndarray, segments: list[_Segment], blend: Callable[..., np.ndarray]) -> np.ndarray:
    painted = np.zeros(values.shape[:3], np.uint8)
    for segment in segments:
        mask = _mask(values, segment)
        painted[mask] = blend(painted[mask], segment.meaning)
    return painted


def _named_strokes(values: np.ndarray, segments: list[_Segment]) -> np.ndarray:
    def without_conflict(earlier: np.ndarray, meaning: int) -> np.ndarray:
        stroke = meaning if meaning == NOT_BONE_STROKE else JAW_OF[meaning]
        if not np.isin(earlier, (0, stroke)).all():
            raise InputError("Strokes of different kinds overlap. Erase one of them where they do.")
        return np.full_like(earlier, stroke)

    for segment in segments:
        if segment.meaning is None and _mask(values, segment).any():
            raise InputError(
                f'Segment {segment.number} of the strokes must be named "Mandible", "Maxilla" or "Not bone".'
            )
    return _painted(values, [segment for segment in segments if segment.meaning], without_conflict)
