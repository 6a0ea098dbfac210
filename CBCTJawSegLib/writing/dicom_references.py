"""Ties a DICOM Segmentation, and each of its frames, to the images that it was made from."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pydicom import Dataset

_SAME_MM = 0.01


def refer_to_sources(segmentation: Dataset, sources: Sequence[Dataset]) -> None:
    """Replaces the segmentation's references by ones to ``sources``.

    A frame refers to the nearest source slice, and says whether their pixels coincide: they do not after the
    reader has evened out slice steps or undone a gantry tilt. If the sources give no slice positions, the
    segmentation refers to them only as a whole.
    """
    segmentation.SourceImageSequence = [_instance(source) for source in sources]
    segmentation.ReferencedSeriesSequence = [
        _item(
            SeriesInstanceUID=series,
            ReferencedInstanceSequence=[_instance(s) for s in sources if s.SeriesInstanceUID == series],
        )
        for series in dict.fromkeys(source.SeriesInstanceUID for source in sources)
    ]
    slices = [entry for source in sources for entry in _slices(source)]
    corners = np.array([corner for _, _, corner in slices]).reshape(-1, 3)
    orientation = _lookup(segmentation, 0, "PlaneOrientationSequence", "ImageOrientationPatient")
    normal = np.cross(orientation[:3], orientation[3:])
    for index, frame in enumerate(segmentation.PerFrameFunctionalGroupsSequence):
        frame.DerivationImageSequence = []
        if not slices:
            continue
        offsets = corners - _lookup(segmentation, index, "PlanePositionSequence", "ImagePositionPatient")
        nearest = int(np.abs(offsets @ normal).argmin())
        source, number, _ = slices[nearest]
        coincide = np.abs(offsets[nearest]).max() < _SAME_MM and _same_pixels(segmentation, source, number)
        reference = _instance(source)
        if "PerFrameFunctionalGroupsSequence" in source:
            reference.ReferencedFrameNumber = number + 1
        reference.SpatialLocationsPreserved = "YES" if coincide else "NO"
        reference.PurposeOfReferenceCodeSequence = _code(
            "121322", "Source image for image processing operation"
        )
        frame.DerivationImageSequence = [
            _item(SourceImageSequence=[reference], DerivationCodeSequence=_code("113076", "Segmentation"))
        ]


def _slices(source: Dataset) -> Iterator[tuple[Dataset, int, np.ndarray]]:
    """Each frame whose position the source states: the source, the frame's index and its first pixel."""
    frames = int(source.get("NumberOfFrames") or 1)
    if frames == len(source.get("PerFrameFunctionalGroupsSequence") or [None]):
        for index in range(frames):
            corner = _lookup(source, index, "PlanePositionSequence", "ImagePositionPatient")
            if corner.shape == (3,):
                yield source, index, corner


def _same_pixels(segmentation: Dataset, source: Dataset, index: int) -> bool:
    if (segmentation.Rows, segmentation.Columns) != (source.get("Rows"), source.get("Columns")):
        return False
    for where in (
        ("PlaneOrientationSequence", "ImageOrientationPatient"),
        ("PixelMeasuresSequence", "PixelSpacing"),
    ):
        ours = _lookup(segmentation, 0, *where)
        theirs = _lookup(source, index, *where)
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, atol=1e-4):
            return False
    return True


def _lookup(image: Dataset, index: int, group: str, keyword: str) -> np.ndarray:
    """A frame's numbers, from its functional groups, the shared ones or the top level; empty if unstated."""
    per_frame = image.get("PerFrameFunctionalGroupsSequence")
    groups = [
        *([per_frame[index]] if per_frame else []),
        *(image.get("SharedFunctionalGroupsSequence") or []),
    ]
    holders = [item for functional in groups for item in functional.get(group) or []]
    return np.array(next((h.get(keyword) for h in [*holders, image] if h.get(keyword)), ()), float)


def _instance(source: Dataset) -> Dataset:
    return _item(ReferencedSOPClassUID=source.SOPClassUID, ReferencedSOPInstanceUID=source.SOPInstanceUID)


def _code(value: str, meaning: str) -> list[Dataset]:
    return [_item(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)]


def _item(**attributes: Any) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item
