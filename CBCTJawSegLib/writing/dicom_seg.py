"""A DICOM Segmentation that belongs to the scan's own patient, study and series.

highdicom builds the object. It insists on source images that follow the standard to the letter, which dental
scanners often do not, and on their geometry, which the reader may have corrected. So it is given one clean
stand-in with the labels' geometry, and the patient, the study and the references are then taken from the real
sources.
"""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import SimpleITK as sitk
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.valuerep import DSfloat

from .. import __version__
from ..core.errors import InputError
from ..core.formats.notices import DISCLAIMER
from ..core.numerics.labels import label_array, structure_boxes
from ..core.structures import GUESS, JAWS_MAP, LABEL_MAPS, SIDE_CODES, STRUCTURES, Structure, Structures
from ..core.system.atomic import atomic_file
from ..geometry import Grid, apply
from .dicom_references import refer_to_sources

FIRST_SERIES_NUMBER = 900
_NEEDED = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
_ALSO_COPIED = (
    "SpecificCharacterSet",
    *("StudyInstanceUID", "StudyDescription", "ReferringPhysicianName", "IssuerOfPatientID"),
    *("PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence"),
)


def check_sources(sources: Sequence[Dataset]) -> None:
    """Refuses sources that a segmentation cannot refer to."""
    if not sources:
        raise InputError(
            "A DICOM SEG must refer to its source series, but this scan is not DICOM, or the geometry that "
            "you stated contradicts its headers."
        )
    for keyword in _NEEDED:
        if not all(source.get(keyword) for source in sources):
            raise InputError(f"A DICOM SEG must refer to its source series, and this one has no {keyword}.")


def copied_values(sources: Sequence[Dataset]) -> list[str]:
    """Returns every value but geometry that a segmentation copies from its sources. They name the patient."""
    shared = (*_MAY_BE_EMPTY, *_ALSO_COPIED, "FrameOfReferenceUID")
    values = [sources[0].get(keyword) for keyword in shared]
    return list(map(str, values + [source.get(keyword) for source in sources for keyword in _NEEDED]))


def write_dicom_seg(
    labels: sitk.Image,
    sources: Sequence[Dataset],
    path: str | PathLike[str],
    *,
    edited: bool = False,
    structures: Structures = STRUCTURES,
    guesses: Collection[int] = (),
) -> None:
    """Write one binary segment for each structure that is present. The file names the patient, as DICOM must.

    Args:
        sources: The scan's headers: ``open_scan(...).dicom_sources``.
        edited: The user has guided or corrected the labels, so the segments are marked as semi-automatic.
        guesses: The values whose names are to be marked as guesses.
    """
    import highdicom as hd

    check_sources(sources)
    name = next((name for name, ours in LABEL_MAPS.items() if ours is structures), JAWS_MAP)
    structures = {v: replace(one, name=one.name + GUESS * (v in guesses)) for v, one in structures.items()}
    array = label_array(labels, structures)
    grid = Grid.of(labels)
    boxes = structure_boxes(array, structures)
    if not boxes:
        raise InputError("The segmentation is empty, so there is nothing to write.")
    first = min(box[0].start for box in boxes.values())
    stop = max(box[0].stop for box in boxes.values())
    numbers = np.zeros(max(structures) + 1, np.uint8)
    numbers[list(boxes)] = range(1, len(boxes) + 1)
    frames = np.empty(array[first:stop].shape, np.uint8)
    for frame, plane in zip(frames, array[first:stop], strict=True):
        numbers.take(plane, out=frame)
    corners = apply(grid.index_to_mm, np.arange(first, stop)[:, None] * np.array([1, 0, 0]))
    stand_in = _stand_in(labels, sources[0])
    segmentation = hd.seg.Segmentation(
        source_images=[stand_in],
        pixel_array=frames,
        segmentation_type="BINARY",
        segment_descriptions=[_segment(n, structures[value], edited) for n, value in enumerate(boxes, 1)],
        series_instance_uid=uid.generate_uid(prefix=None),
        series_number=FIRST_SERIES_NUMBER + list(LABEL_MAPS).index(name),
        sop_instance_uid=uid.generate_uid(prefix=None),
        instance_number=1,
        manufacturer="CBCTJawSeg",
        manufacturer_model_name="CBCTJawSeg",
        software_versions=__version__,
        device_serial_number="0",
        content_label=name.upper(),
        content_description=DISCLAIMER,
        series_description=f"{name.capitalize()} (CBCTJawSeg, research use)",
        pixel_measures=hd.PixelMeasuresSequence(
            stand_in.PixelSpacing, stand_in.SliceThickness, stand_in.SliceThickness
        ),
        plane_orientation=hd.PlaneOrientationSequence("PATIENT", stand_in.ImageOrientationPatient),
        plane_positions=[hd.PlanePositionSequence("PATIENT", _decimals(corner)) for corner in corners],
    )
    # Copy the source's character set even if it is absent or wrong, so that names keep their exact bytes.
    segmentation.pop("SpecificCharacterSet", None)
    for keyword in (*_MAY_BE_EMPTY, *_ALSO_COPIED):
        if keyword in sources[0]:
            segmentation.add(copy(sources[0][keyword]))
    refer_to_sources(segmentation, sources)
    with atomic_file(path) as partial:
        segmentation.save_as(partial)


def _decimals(values: Any) -> list[DSfloat]:
    return [DSfloat(round(float(value), 9), auto_format=True) for value in values]


def _stand_in(labels: sitk.Image, source: Dataset) -> Dataset:
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    for keyword in _MAY_BE_EMPTY:
        setattr(image, keyword, None)
    for keyword in _NEEDED:
        setattr(image, keyword, uid.generate_uid(prefix=None))
    image.SOPClassUID = uid.CTImageStorage
    image.Modality = "CT"
    image.FrameOfReferenceUID = source.get("FrameOfReferenceUID") or uid.generate_uid(prefix=None)
    image.Columns, image.Rows = labels.GetSize()[:2]
    image.PixelSpacing = _decimals(labels.GetSpacing()[1::-1])
    (image.SliceThickness,) = _decimals(labels.GetSpacing()[2:])
    image.ImagePositionPatient = _decimals(labels.GetOrigin())
    image.ImageOrientationPatient = _decimals(np.reshape(labels.GetDirection(), (3, 3)).T[:2].ravel())
    return image


def _segment(number: int, structure: Structure, edited: bool) -> Any:
    import highdicom as hd

    code = hd.sr.CodedConcept
    segment = hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=structure.name,
        segmented_property_category=code(structure.category[0], "SCT", structure.category[1]),
        segmented_property_type=code(structure.snomed_code, "SCT", structure.snomed_meaning),
        algorithm_type="SEMIAUTOMATIC" if edited else "AUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            "CBCTJawSeg", code("123110", "DCM", "Artificial Intelligence"), __version__
        ),
        display_color=hd.color.CIELabColor.from_rgb(*(round(255 * part) for part in structure.colour)),
    )
    if structure.side:
        side = code(SIDE_CODES[structure.side], "SCT", structure.side)
        segment.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = [side]
    return segment
