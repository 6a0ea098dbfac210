"""One slice of a DICOM file, with the same attributes whether the file is single-frame, enhanced or old."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydicom import DataElement, Dataset, Sequence
from pydicom.multival import MultiValue

from ...core.errors import InputError
from ..grid import is_length
from ..header_numbers import EXPORT_AGAIN, not_understood, numbers_in, words_of
from ..limits import check_size
from .files import DicomFile, value_of

_NOT_SCANS = ("RTDOSE", "RTIMAGE", "SEG", "SR", "PR", "DOC")
_NOT_SCAN_CLASSES = ("1.2.840.10008.5.1.4.1.1.481.", "1.2.840.10008.5.1.4.1.1.66.")  # Radiotherapy; labels.
_MOST_FRAMES = 20_000
_COUNTS = {"PixelSpacing": 2, "ImagePositionPatient": 3, "ImageOrientationPatient": 6}
_GROUPS = {
    **dict.fromkeys(("PixelSpacing", "SliceThickness", "SpacingBetweenSlices"), "PixelMeasuresSequence"),
    **dict.fromkeys(("RescaleSlope", "RescaleIntercept"), "PixelValueTransformationSequence"),
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "TemporalPositionIndex": "FrameContentSequence",
    "FrameType": "CTImageFrameTypeSequence",
}


@dataclass(frozen=True, eq=False)
class Frame:
    file: DicomFile
    index: int

    def text(self, keyword: str) -> str:
        """An attribute from this frame's functional groups, the shared ones, or the top level."""
        return _as_text(value_of(self._holder(keyword), keyword))

    def numbers(self, keyword: str, count: int = 0, advice: str = EXPORT_AGAIN) -> np.ndarray:
        """The attribute's numbers: NaN if it is absent. Raises InputError if it cannot be understood."""
        count = count or _COUNTS.get(keyword, 1)
        text = self.text(keyword)
        return numbers_in(text, count, keyword, advice) if text else np.full(count, np.nan)

    def number(self, keyword: str, default: float = np.nan, advice: str = EXPORT_AGAIN) -> float:
        return float(self.numbers(keyword, 1, advice)[0]) if self.text(keyword) else default

    def hint(self, keyword: str, default: float = np.nan) -> np.ndarray:
        """Like :meth:`numbers`, but never raises.

        It is for sorting files that may turn out not to be needed.
        """
        count = _COUNTS.get(keyword, 1)
        try:
            return numbers_in(self.text(keyword), count, keyword)
        except InputError:
            return np.full(count, default)

    def mend(self, keyword: str) -> None:
        """Rewrites a decimal attribute in its standard form, or deletes it if it is invalid.

        The DICOM SEG writer can then rely on the header.
        """
        holder = self._holder(keyword)
        numbers = self.hint(keyword)
        if np.isfinite(numbers).all():
            holder[keyword] = DataElement(keyword, "DS", numbers.tolist())
        elif keyword in holder:
            del holder[keyword]

    def _holder(self, keyword: str) -> Dataset:
        groups = self._groups if keyword in _GROUPS else []
        items = (item for group in groups for item in _items(group, _GROUPS[keyword]))
        return next((item for item in items if _as_text(value_of(item, keyword))), self.file.header)

    @cached_property
    def _groups(self) -> list[Dataset]:
        own = _items(self.file.header, "PerFrameFunctionalGroupsSequence")[self.index : self.index + 1]
        return [*own, *_items(self.file.header, "SharedFunctionalGroupsSequence")]

    @cached_property
    def shape(self) -> tuple[int, int]:
        return int(self.hint("Rows", 0)[0]), int(self.hint("Columns", 0)[0])

    @cached_property
    def pixel_mm(self) -> np.ndarray:
        """The pixel size as x, y. DICOM stores it the other way round."""
        spacing = self.hint("PixelSpacing")[::-1]
        return np.where(is_length(spacing), spacing, np.nan)

    @cached_property
    def orientation(self) -> np.ndarray:
        return self.hint("ImageOrientationPatient")

    @cached_property
    def position_mm(self) -> np.ndarray:
        """The position of the first pixel. In an old-style multi-frame file, it is the first frame's."""
        return self.hint("ImagePositionPatient")

    @cached_property
    def instance_number(self) -> float:
        return float(self.hint("InstanceNumber")[0])

    @cached_property
    def identity(self) -> tuple[Any, ...]:
        """A key that is equal for the same frame in copies of a file."""
        return self.file.sop_instance, self.text("InstanceNumber"), self.index, self.position_mm.tobytes()

    @property
    def kind(self) -> str:
        """The image type, such as "ORIGINAL PRIMARY AXIAL"."""
        return (self.text("FrameType") or self.text("ImageType")).upper()


def frames_of(file: DicomFile) -> list[Frame]:
    """Returns the file's grey slices, without scouts. A dose, a label map or a colour picture has none."""
    first = Frame(file, 0)
    is_colour = first.hint("SamplesPerPixel")[0] > 1 or "PALETTE" in file.text("PhotometricInterpretation")
    is_other = file.text("Modality") in _NOT_SCANS or file.sop_class.startswith(_NOT_SCAN_CLASSES)
    if not file.has_pixels or is_colour or is_other:
        return []
    count = max(1, int(first.number("NumberOfFrames", 1)))
    if count > _MOST_FRAMES:
        check_size([*first.shape[::-1], count], 2)
        raise InputError(f"The image is too large: {count} frames, and the limit is {_MOST_FRAMES}.")
    frames = (Frame(file, index) for index in range(count))
    return [f for f in frames if not any(word in f.kind for word in ("LOCALIZER", "SCOUT", "TOPOGRAM"))]


def _items(dataset: Dataset, keyword: str) -> Any:
    items = value_of(dataset, keyword) or ()
    if items and not isinstance(items, Sequence):
        raise not_understood(keyword)
    return items


def _as_text(value: Any) -> str:
    """The values with spaces between them, whichever value representation they were stored under."""
    parts = value if isinstance(value, list | MultiValue) else [value]
    texts = (p.decode("latin-1") if isinstance(p, bytes) else str(p) for p in parts if p is not None)
    return " ".join(words_of(" ".join(texts)))
