"""DICOM SEG, read back with GDCM (through SimpleITK) and pydicom, never with highdicom."""

import json

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from writing_samples import MIRRORED, OBLIQUE, dataset, jaws, result_of, slices_of

from CBCTJawSegLib import save_result
from CBCTJawSegLib.core.errors import InputError
from CBCTJawSegLib.core.system.code import weights_digest
from CBCTJawSegLib.writing.dicom_seg import write_dicom_seg


def written(folder, labels, sources, **options):
    write_dicom_seg(labels, sources, folder / "seg.dcm", **options)
    return pydicom.dcmread(folder / "seg.dcm")


def references(seg):
    """Each frame's position, with its reference to a source."""
    for frame in seg.PerFrameFunctionalGroupsSequence:
        position = [float(v) for v in frame.PlanePositionSequence[0].ImagePositionPatient]
        yield pytest.approx(position, abs=1e-3), frame.DerivationImageSequence[0].SourceImageSequence[0]


def painted(seg, frames, like):
    """Segment numbers on the grid of ``like``, placed by nothing but the file's own geometry."""
    shared = seg.SharedFunctionalGroupsSequence[0]
    across, down = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))
    row_mm, column_mm = shared.PixelMeasuresSequence[0].PixelSpacing
    image = like * 0
    for pixels, frame in zip(frames, seg.PerFrameFunctionalGroupsSequence, strict=True):
        (segment,) = frame.get("SegmentIdentificationSequence") or shared.SegmentIdentificationSequence
        for row, column in np.argwhere(pixels):
            point = frame.PlanePositionSequence[0].ImagePositionPatient
            point = np.array(point) + row * row_mm * down + column * column_mm * across
            image[image.TransformPhysicalPointToIndex(point.tolist())] = segment.ReferencedSegmentNumber
    return sitk.GetArrayFromImage(image)


@pytest.mark.parametrize("direction", [OBLIQUE, MIRRORED], ids=["right-handed", "left-handed"])
def test_every_voxel_comes_back_in_its_place(tmp_path, direction):
    # GDCM leaves the last one-bit pixels unset unless they fill a byte, so it gets rows of 32.
    labels = jaws(teeth=True, direction=direction)[1][2:34]
    seg = written(tmp_path, labels, slices_of(labels))
    frames = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "seg.dcm", imageIO="GDCMImageIO"))
    assert np.array_equal(painted(seg, frames, labels), sitk.GetArrayViewFromImage(labels))
    codes = [s.SegmentedPropertyTypeCodeSequence[0].CodeValue for s in seg.SegmentSequence]
    assert codes == ["89546000", "91609006", "38199008", "38199008"]


def test_one_jaw_on_an_odd_grid_is_segment_one(tmp_path):
    labels = jaws()[1]
    seg = written(tmp_path, labels * (labels == 2), slices_of(labels), edited=True)
    (segment,) = seg.SegmentSequence
    assert (segment.SegmentLabel, segment.SegmentAlgorithmType) == ("Mandible", "SEMIAUTOMATIC")
    assert np.array_equal(painted(seg, seg.pixel_array, labels), sitk.GetArrayViewFromImage(labels) == 2)


def test_it_belongs_to_the_patient_and_each_frame_to_its_slice(tmp_path):
    labels = jaws(direction=OBLIQUE)[1]
    sources = slices_of(labels)[::-1]
    for number, source in enumerate(sources):
        source.save_as(tmp_path / "source", implicit_vr=True)
        sources[number] = pydicom.dcmread(tmp_path / "source", force=True)
    seg = written(tmp_path, labels, sources)
    for keyword in ("PatientName", "PatientID", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert seg[keyword].value == sources[0][keyword].value
    (series,) = seg.ReferencedSeriesSequence
    by_uid = {source.SOPInstanceUID: source for source in sources}
    assert series.SeriesInstanceUID == sources[0].SeriesInstanceUID != seg.SeriesInstanceUID
    assert [item.ReferencedSOPInstanceUID for item in series.ReferencedInstanceSequence] == list(by_uid)
    assert {e.value for e in seg.iterall() if e.keyword == "ReferencedSOPInstanceUID"} == set(by_uid)
    for position, reference in references(seg):
        assert list(by_uid[reference.ReferencedSOPInstanceUID].ImagePositionPatient) == position
        assert reference.SpatialLocationsPreserved == "YES"


def test_frames_of_a_resampled_scan_do_not_claim_to_coincide(tmp_path):
    labels = jaws()[1]
    sources = slices_of(labels)
    for number, source in enumerate(sources, 1):
        source.ImagePositionPatient[1] = round(source.ImagePositionPatient[1] + 0.2 * number, 4)
    assert {r.SpatialLocationsPreserved for _, r in references(written(tmp_path, labels, sources))} == {"NO"}


def test_an_enhanced_source_is_referred_to_by_frame_number(tmp_path):
    labels = jaws()[1]
    slices = slices_of(labels)[::-1]
    corners = [list(source.ImagePositionPatient) for source in slices]
    source = slices[0]
    source.SOPClassUID = uid.EnhancedCTImageStorage
    source.NumberOfFrames = len(slices)
    source.PerFrameFunctionalGroupsSequence = [
        dataset(PlanePositionSequence=[dataset(ImagePositionPatient=corner)]) for corner in corners
    ]
    for position, reference in references(written(tmp_path, labels, [source])):
        assert corners[reference.ReferencedFrameNumber - 1] == position


def test_an_old_multi_frame_source_without_positions_is_referred_to_as_a_whole(tmp_path):
    labels = jaws()[1]
    source = slices_of(labels)[0]
    source.NumberOfFrames = labels.GetDepth()
    del source.FrameOfReferenceUID, source.ImagePositionPatient
    seg = written(tmp_path, labels, [source])
    assert {e.value for e in seg.iterall() if e.keyword == "ReferencedSOPInstanceUID"} == {
        source.SOPInstanceUID
    }
    assert np.array_equal(painted(seg, seg.pixel_array, labels), sitk.GetArrayViewFromImage(labels))


def test_sources_that_cannot_be_referred_to_are_refused(tmp_path):
    labels = jaws()[1]
    sources = slices_of(labels)
    del sources[3].SOPInstanceUID
    with pytest.raises(InputError, match="no SOPInstanceUID"):
        written(tmp_path, labels, sources)
    with pytest.raises(InputError, match="not DICOM"):
        written(tmp_path, labels, [])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("stated", [None, "ISO_IR 144"])
def test_a_name_keeps_its_bytes_and_its_character_set(tmp_path, stated):
    labels = jaws()[1]
    name = "Выдуманов^Тест".encode("iso8859_5" if stated else "cp1251")
    sources = slices_of(labels)
    del sources[0].SpecificCharacterSet
    sources[0].update({"PatientName": name} | ({"SpecificCharacterSet": stated} if stated else {}))
    sources[0].save_as(tmp_path / "source", implicit_vr=True)
    sources[0] = pydicom.dcmread(tmp_path / "source", force=True)
    assert written(tmp_path, labels, sources).get("SpecificCharacterSet") == stated
    assert name in (tmp_path / "seg.dcm").read_bytes()


@pytest.mark.parametrize(("corners", "kind"), [(0, "AUTOMATIC"), (8, "SEMIAUTOMATIC")])
def test_a_result_that_strokes_corrected_says_so(tmp_path, corners, kind):
    scan, labels = jaws()
    result = result_of(labels, landmarks={}, state={"strokes_mm": np.ones((corners, 3))})
    save_result(result, tmp_path, scan=scan, dicom_sources=slices_of(labels))
    segments = pydicom.dcmread(tmp_path / "segmentation.dcm").SegmentSequence
    assert {segment.SegmentAlgorithmType for segment in segments} == {kind}
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["strokes"], report["model"]) == (bool(corners), weights_digest())
