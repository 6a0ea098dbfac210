"""One slice of a DICOM file, with the same attributes whether the file is single-frame, enhanced or old."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydicom import Dataset

from ...errors import InputError
from ..grid import is_length
from ..limits import check_size
from .files import DicomFile, value_of

_NOT_SCANS = ("RTDOSE", "RTIMAGE", "SEG", "SR", "PR", "DOC")
_NOT_SCAN_CLASSES = ("1.2.840.10008.5.1.4.1.1.481.", "1.2.840.10008.5.1.4.1.1.66.")  # Radiotherapy; labels.
_MOST_FRAMES = 20_000


@dataclass(frozen=True, eq=False)
class Frame:
    file: DicomFile
    index: int

    def value(self, keyword: str, group: str = "") -> Any:
        """An attribute from this frame's functional ``group``, the shared one, or the top level."""
        holders = [item for groups in self._groups if group for item in value_of(groups, group) or ()]
        values = (value_of(holder, keyword) for holder in [*holders, self.file.header])
        return next((value for value in values if value is not None and value != ""), None)

    def numbers(self, count: int, keyword: str, group: str = "") -> np.ndarray:
        """The attribute's numbers; NaN if it is absent or does not hold ``count`` of them."""
        try:
            return np.array(self.value(keyword, group), float).reshape(count)
        except (TypeError, ValueError):
            return np.full(count, np.nan)

    def number(self, keyword: str, group: str = "", default: float = np.nan) -> float:
        (number,) = self.numbers(1, keyword, group)
        return float(number) if np.isfinite(number) else default

    @cached_property
    def _groups(self) -> list[Dataset]:
        own = self.file.get("PerFrameFunctionalGroupsSequence") or []
        return [*own[self.index : self.index + 1], *(self.file.get("SharedFunctionalGroupsSequence") or ())]

    @cached_property
    def shape(self) -> tuple[int, int]:
        return int(self.number("Rows", default=0)), int(self.number("Columns", default=0))

    @cached_property
    def pixel_mm(self) -> np.ndarray:
        """As x, y. DICOM gives the step between rows first."""
        spacing = self.numbers(2, "PixelSpacing", "PixelMeasuresSequence")[::-1]
        return np.where(is_length(spacing), spacing, np.nan)

    @cached_property
    def orientation(self) -> np.ndarray:
        return self.numbers(6, "ImageOrientationPatient", "PlaneOrientationSequence")

    @cached_property
    def position_mm(self) -> np.ndarray:
        """Of the first pixel. In an old-style multi-frame file, all frames report that of the first frame."""
        return self.numbers(3, "ImagePositionPatient", "PlanePositionSequence")

    @property
    def is_scout(self) -> bool:
        kind = str(self.value("FrameType", "CTImageFrameTypeSequence") or self.value("ImageType")).upper()
        return any(word in kind for word in ("LOCALIZER", "SCOUT", "TOPOGRAM"))


def frames_of(file: DicomFile) -> list[Frame]:
    """The file's grey slices, without scouts; none if it is a dose, a label map or a colour picture."""
    first = Frame(file, 0)
    is_grey = first.number("SamplesPerPixel", default=1) == 1 and "PALETTE" not in file.text(
        "PhotometricInterpretation"
    )
    is_other = file.text("Modality") in _NOT_SCANS or file.sop_class.startswith(_NOT_SCAN_CLASSES)
    if not (file.has_pixels and is_grey and min(first.shape) > 0) or is_other:
        return []
    count = max(1, int(first.number("NumberOfFrames", default=1)))
    if count > _MOST_FRAMES:
        check_size([*first.shape[::-1], count], 2)
        raise InputError(f"The image is too large: {count} frames, and the limit is {_MOST_FRAMES}.")
    return [frame for index in range(count) if not (frame := Frame(file, index)).is_scout]
