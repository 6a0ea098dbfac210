import pytest
from pydicom import Dataset
from pydicom.uid import CTImageStorage, generate_uid

from CBCTJawSegLib.cohort.cases import find_cases
from CBCTJawSegLib.core.errors import InputError


def found(folder, names, **options):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    cases, unused = find_cases(folder, **options)

    def short(paths):
        return [path.relative_to(folder).as_posix() for path in paths]

    return {case.name: short([case.scan, *case.landmarks, *case.strokes]) for case in cases}, short(unused)


def test_scans_are_found_and_the_rest_is_left_alone(tmp_path):
    scans = ["2.nii.gz", "10.mhd", "a/only/scan.nrrd", "b/after.zip", "b/before.NII", "c.d.mha"]
    rest = ["10.raw", "2.seg.nrrd", "2.json", "._2.nii.gz", "Thumbs.db", "patients.csv", "e/x/IM1", "e/x/IM2"]
    results = ["out/.batch.json", "out/2/labels.nii.gz", "a/only/state.npz", "a/only/labels.nii.gz"]
    cases, unused = found(tmp_path, scans + rest + results)
    assert list(cases) == ["2", "10", "a", "b_after", "b_before", "c.d", "e"]
    assert list(cases.values()) == [[path] for path in [*scans, "e"]]
    assert unused == []


def test_no_two_cases_share_a_folder_on_any_system(tmp_path):
    cases, _ = found(tmp_path, ["a.nii", "A.nrrd", "a_nii.mha", "a/IM1", "summary.csv.nii"])
    assert len({name.casefold() for name in [*cases, "summary.csv"]}) == 6


def test_landmarks_and_strokes_go_to_their_own_case_only(tmp_path):
    expected = {
        "p1": ["p1.nii", "P1.mrk.json", "p1_strokes.seg.nrrd"],
        "p2": ["p2", "p2/F.mrk.json"],
        "p3": ["p3/scan.nii", "p3/landmarks.csv", "p3/strokes.nii.gz"],
        "p4": ["p4.nii", "marks/p4.fcsv"],
        "p11": ["p11.nii", "p11_landmarks.csv"],
        "p12": ["p12.nii"],
    }
    names = [name for files in expected.values() for name in files if name != "p2"]
    extra = ["p2/IM1", "p2/dose.csv", "p21.mrk.json", "landmarks.fcsv"]
    cases, unused = found(tmp_path, names + extra, landmarks_folder=tmp_path / "marks")
    assert cases == expected
    assert unused == ["landmarks.fcsv", "p21.mrk.json"]


def test_a_pattern_does_not_hand_one_scans_landmarks_to_another(tmp_path):
    names = ["p/before.nii", "p/after.nii", "p/before.mrk.json", "p/F.mrk.json"]
    assert found(tmp_path, names, pattern="AFTER*") == ({"p": ["p/after.nii"]}, ["p/F.mrk.json"])
    with pytest.raises(InputError, match="matches"):
        find_cases(tmp_path, pattern="during*")


def test_loose_dicom_files_make_one_case_for_each_series_or_multi_frame_file(tmp_path):
    first = generate_uid()
    second = generate_uid()
    for name, series, frames in [("a1", first, 1), ("a2", first, 1), ("b", second, 9), ("c.dcm", second, 9)]:
        header = Dataset()
        header.SOPClassUID = CTImageStorage
        header.SeriesInstanceUID = series
        header.Rows = 4
        header.NumberOfFrames = frames
        header.save_as(tmp_path / name, implicit_vr=True, little_endian=True)
    assert list(found(tmp_path, ["broken.dcm", "notes.txt"])[0]) == ["a1", "b", "broken", "c"]
