"""NIfTI, NRRD and MetaImage, with ITK as the independent writer."""

import gzip
import os
import struct
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from CBCTJawSegLib.core.errors import InputError
from CBCTJawSegLib.reading import limits
from CBCTJawSegLib.reading.scan import SIMULATED_KEY, check_scan, read_scan

from .marked_scan import (
    MARKER_MM,
    ORIGIN,
    SIZE,
    SPACING,
    assert_is_the_scan,
    image,
    marker_mm,
    refusal,
    values,
)

FORMATS = ["nii", "nii.gz", "nrrd", "nhdr", "mha", "mhd"]
NIFTI_FIELDS = {
    "dim": (40, "h"),
    "pixdim": (80, "f"),
    "scl": (112, "f"),
    "units": (123, "B"),
    "quatern": (256, "f"),
    "codes": (252, "h"),
    "srow": (280, "f"),
}
SROW_Y = (0, -0.5, 0, 9)
AXES = "space directions: (0.4,0,0) (0,0.5,0) (0,0,0.6)"


def written(path, made=None, compress=False):
    sitk.WriteImage(image() if made is None else made, path, compress)
    return path


def nifti(folder, made=None, **fields):
    """A file of ITK's, with some header fields overwritten."""
    path = written(folder / "scan.nii", made)
    data = bytearray(path.read_bytes())
    for name, numbers in fields.items():
        offset, kind = NIFTI_FIELDS[name]
        struct.pack_into(f"<{len(numbers)}{kind}", data, offset, *numbers)
    path.write_bytes(data)
    return path


def nrrd(folder, *lines, sizes="40 36 16"):
    start = f"NRRD0004\ntype: short\ndimension: {len(sizes.split())}\nsizes: {sizes}\nendian: little"
    header = "\n".join([start, "encoding: raw", *lines, "\n"])
    (folder / "scan.nrrd").write_bytes(header.encode() + values().tobytes())
    return folder / "scan.nrrd"


def metaimage(folder, *lines, sizes="40 36 16"):
    header = [
        "NDims = 3",
        f"DimSize = {sizes}",
        *lines,
        "ElementType = MET_SHORT",
        "ElementDataFile = LOCAL\n",
    ]
    (folder / "scan.mha").write_bytes("\n".join(header).encode() + values().tobytes())
    return folder / "scan.mha"


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("axes", ["LPS", "RPS", "SAL"])
def test_every_format_and_handedness_under_a_non_ascii_path(tmp_path, suffix, axes):
    stored = sitk.DICOMOrient(image(), axes)
    stored.SetMetaData("PatientName", "Zzyzx")
    (tmp_path / "plain").mkdir()
    written(tmp_path / "plain" / f"scan.{suffix}", stored, compress=axes == "RPS")
    folder = (tmp_path / "plain").rename(tmp_path / "Müller 患者")
    read = read_scan((folder / f"scan.{suffix}").rename(folder / f"Schädel.{suffix.title()}"))
    assert_is_the_scan(read)
    assert read.GetDirection() == pytest.approx(stored.GetDirection())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
@pytest.mark.parametrize("suffix", ["nii.gz", "nrrd", "mhd"])
def test_a_name_that_is_not_unicode(tmp_path, suffix):
    path = written(tmp_path / f"scan.{suffix}").rename(tmp_path / (os.fsdecode(b"M\xfcller.") + suffix))
    assert_is_the_scan(read_scan(path))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("codes", [(1, 1), (1, 0), (0, 2), (1, 2)])
def test_random_nifti_grids_agree_with_itk(tmp_path, seed, codes):
    rng = np.random.default_rng(seed)
    made = image()
    made.SetDirection((Rotation.random(random_state=seed).as_matrix() * rng.choice([-1, 1], 3)).ravel())
    made.SetSpacing(rng.uniform(0.1, 4, 3))
    made.SetOrigin(rng.uniform(-500, 500, 3))
    path = nifti(tmp_path, made, codes=codes)
    ours = read_scan(path)
    theirs = sitk.ReadImage(path)
    assert ours.GetSpacing() == theirs.GetSpacing() and ours.GetOrigin() == theirs.GetOrigin()
    assert ours.GetDirection() == pytest.approx(theirs.GetDirection(), abs=1e-4 if codes == (1, 2) else 1e-6)


def test_big_endian_nifti_2(tmp_path):
    header = bytearray(544)
    struct.pack_into(">i8shh8q", header, 0, 540, b"n+2\0\r\n\x1a\n", 4, 16, 3, *SIZE, 1, 1, 1, 1)
    struct.pack_into(">8dq", header, 104, 1, *SPACING, 0, 0, 0, 0, 544)
    struct.pack_into(">2i6d12d", header, 344, 0, 1, *[0] * 6, -0.4, 0, 0, 8, *SROW_Y, 0, 0, 0.6, 20)
    (tmp_path / "scan.nii").write_bytes(header + values().astype(">i2").tobytes())
    assert_is_the_scan(read_scan(tmp_path / "scan.nii"))


def test_a_nii_beside_a_nii_gz_is_not_taken_for_it(tmp_path):
    written(tmp_path / "scan.nii", image(-values()))
    assert_is_the_scan(read_scan(written(tmp_path / "scan.nii.gz")))


@pytest.mark.parametrize("suffix", ["nii", "nrrd"])
@pytest.mark.parametrize(
    ("voxels", "kept"),
    [
        (values().astype(np.float64), sitk.sitkInt16),
        (values().astype(np.int64), sitk.sitkInt16),
        (values() / 4, sitk.sitkFloat32),
        (values().astype(np.int32) + 60_000, sitk.sitkUInt16),
        (values().astype(np.uint8), sitk.sitkUInt8),
    ],
)
def test_voxels_are_no_wider_than_needed(tmp_path, suffix, voxels, kept):
    read = read_scan(written(tmp_path / f"scan.{suffix}", image(voxels)))
    assert_is_the_scan(read, voxels)
    assert read.GetPixelID() == kept


@pytest.mark.parametrize(
    ("scl", "slope", "intercept"), [((2, -24), 2, -24), ((0, 7), 1, 0), ((np.nan,) * 2, 1, 0)]
)
def test_nifti_rescale(tmp_path, scl, slope, intercept):
    assert_is_the_scan(read_scan(nifti(tmp_path, scl=scl)), values() * slope + intercept)


@pytest.mark.parametrize(("code", "per_mm"), [(1, 0.001), (3, 1000), (0, 1), (10, 1)])
def test_nifti_units(tmp_path, code, per_mm):
    made = image()
    made.SetSpacing(np.multiply(SPACING, per_mm).tolist())
    made.SetOrigin(np.multiply(ORIGIN, per_mm).tolist())
    assert_is_the_scan(read_scan(nifti(tmp_path, made, units=[code])))


def test_nrrd_and_metaimage_units(tmp_path):
    axes = "space directions: (-0.04,0,0) (0,-0.05,0) (0,0,0.06)"
    lines = ["space: RAS", axes, "space origin: (0.8,0.9,2)"]
    assert_is_the_scan(read_scan(nrrd(tmp_path, *lines, 'space units: "cm" "cm" "cm"')))
    assert "known unit" in refusal(nrrd(tmp_path, *lines, 'space units: "ell" "ell" "ell"'))
    lines = ["TransformMatrix = 1 0 0 0 1 0 0 0 1", "ElementSpacing = 400 500 600", "DistanceUnits = um"]
    assert_is_the_scan(read_scan(metaimage(tmp_path, *lines)), origin=None)


@pytest.mark.parametrize("suffix", ["nii.gz", "nrrd", "mha"])
def test_4d_is_read_if_it_is_one_volume(tmp_path, suffix):
    assert_is_the_scan(read_scan(written(tmp_path / f"one.{suffix}", sitk.JoinSeries([image()]))))
    assert "4D" in refusal(written(tmp_path / f"two.{suffix}", sitk.JoinSeries([image(), image()])))


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: nifti(folder, codes=(0, 0)),
        lambda folder: nifti(folder, srow=(0.4, 0, 0, 8)),
        lambda folder: nrrd(folder, "spacings: 0.4 0.5 0.6"),
        lambda folder: nrrd(folder, "space: scanner-xyz", AXES),
        lambda folder: metaimage(folder, "ElementSpacing = 0.4 0.5 0.6"),
    ],
    ids=["no form", "mirrored forms", "nrrd without space", "nrrd in scanner space", "metaimage"],
)
def test_a_missing_orientation_is_refused_until_stated(tmp_path, make):
    path = make(tmp_path)
    assert "--orientation" in refusal(path) and "--spacing" not in refusal(path)
    assert_is_the_scan(read_scan(path, orientation="LPS"), origin=None)
    assert_is_the_scan(read_scan(path, orientation="RPS"), values()[..., ::-1], origin=None)


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: nifti(folder, codes=(1, 0), pixdim=(0, 0, 0)),
        lambda folder: nifti(folder, codes=(0, 1), pixdim=(1, 1, 1)),
        lambda folder: nrrd(folder),
        lambda folder: metaimage(folder, "TransformMatrix = 1 0 0 0 1 0 0 0 1"),
    ],
    ids=["zero", "two sizes", "nrrd", "metaimage"],
)
def test_a_missing_voxel_size_is_refused_until_stated(tmp_path, make):
    path = make(tmp_path)
    assert "--spacing" in refusal(path)
    assert_is_the_scan(read_scan(path, spacing_mm=SPACING, orientation="LPS"), origin=None)


@pytest.mark.parametrize(
    "stated",
    [
        {"spacing_mm": 0},
        {"spacing_mm": (1, 1)},
        {"slice_spacing_mm": np.nan},
        {"orientation": "LRS"},
        {"orientation": "LP"},
    ],
)
def test_what_is_stated_must_make_sense(tmp_path, stated):
    assert "it must be" in refusal(nifti(tmp_path), **stated)


def test_a_sheared_grid_is_resampled_with_the_marker_in_place(tmp_path):
    lines = ["space: LPS", AXES.replace("(0,0,0.6)", "(0,0.2,0.6)"), "space origin: (-8,-9,20)"]
    for path in (nifti(tmp_path, srow=(-0.4, 0, 0, 8, 0, -0.5, -0.2, 9)), nrrd(tmp_path, *lines)):
        read = read_scan(path)
        assert read.GetDirection() == pytest.approx(np.eye(3).ravel()) and read.GetSize() == (40, 42, 16)
        assert marker_mm(read) == pytest.approx(np.add(MARKER_MM, (0, 12 * 0.2, 0)), abs=0.1)


@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "nrrd", "mha"])
@pytest.mark.parametrize("compress", [False, True])
def test_broken_files_are_refused_quietly(tmp_path, capfd, suffix, compress):
    path = written(tmp_path / f"scan.{suffix}", compress=compress)
    data = path.read_bytes()
    damaged = data[:9000] + bytes([data[9000] ^ 1]) + data[9001:]
    cases = [(data[: len(data) // 2], "truncated"), (data[:-2], "truncated"), (b"", "empty")]
    cases += [(b"Some text.\n" * 99, "unreadable"), (data[:100], "truncated|unreadable")]
    cases += [(damaged, "damaged")] * (len(data) < values().nbytes)
    for content, cause in cases:
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            read_scan(path)
    assert capfd.readouterr().err == ""


def test_a_truncated_nifti_in_a_sound_gzip(tmp_path):
    (tmp_path / "cut.nii.gz").write_bytes(gzip.compress(nifti(tmp_path).read_bytes()[:-500]))
    assert "truncated" in refusal(tmp_path / "cut.nii.gz")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"scl": (np.inf, 0)}, "scl_slope"),
        ({"scl": (np.nan, -1024)}, "scl_slope"),
        ({"scl": (1, np.nan)}, "scl_inter"),
        ({"units": [6]}, "xyzt_units"),
        ({"srow": [np.nan]}, "sform"),
        ({"codes": (1, 0), "quatern": (1, 1, 1)}, "qform"),
        ({"codes": (1, 0), "pixdim": [np.nan]}, "pixdim"),
        ({"dim": (3, 39, 36, 16)}, "more data"),
    ],
)
def test_nifti_numbers_that_make_no_sense_are_refused_by_name(tmp_path, fields, cause):
    assert cause in refusal(nifti(tmp_path, **fields))


def test_missing_and_unknown_files(tmp_path):
    assert "not found" in refusal(tmp_path / "scan.nii.gz")
    assert "format is not known" in refusal(written(tmp_path / "photo.png", sitk.Image(9, 9, sitk.sitkUInt8)))
    header = written(tmp_path / "scan.mhd")
    (tmp_path / "scan.raw").unlink()
    assert "data file" in refusal(header)


def with_voxel(value):
    voxels = values().astype(np.float32)
    voxels[3, 4, 5] = value
    return image(voxels)


@pytest.mark.parametrize(
    ("made", "cause"),
    [
        (image()[:, :, 0], "2D"),
        (image()[:, :, :1], "2D"),
        (image()[:1], "2D"),
        (image() * 0, "empty"),
        (with_voxel(np.nan), "non-finite"),
        (with_voxel(-np.inf), "non-finite"),
        (sitk.Compose([image()] * 3), "4D"),
        (sitk.Cast(with_voxel(0), sitk.sitkComplexFloat32), "complex"),
    ],
)
def test_what_is_no_scan_is_refused_in_a_file_and_in_memory(tmp_path, made, cause):
    with pytest.raises(InputError, match=cause):
        check_scan(made)
    for suffix in ("nii.gz", "nrrd", "mha")[: 2 if cause == "complex" else 3]:
        assert cause in refusal(written(tmp_path / f"scan.{suffix}", made))


def test_the_size_limit_is_applied_to_the_header(tmp_path):
    sizes = "1300 1300 1300"
    for path in (
        nifti(tmp_path, dim=(3, 1300, 1300, 1300)),
        nrrd(tmp_path, sizes=sizes),
        metaimage(tmp_path, sizes=sizes),
    ):
        assert "1300 x 1300 x 1300 voxels, and the limit is 1200^3" in refusal(path)


def test_the_memory_limit_is_applied_to_the_header(tmp_path, monkeypatch):
    assert limits.memory_bytes() > 1e9
    path = nifti(tmp_path, dim=(3, 800, 800, 800))
    monkeypatch.setattr(limits, "memory_bytes", lambda: 4e9)
    assert "memory" in refusal(path)
    monkeypatch.setattr(limits, "memory_bytes", lambda: 8e9)
    assert "truncated" in refusal(path)


@pytest.mark.parametrize("suffix", ["nrrd", "mha"])
def test_only_the_simulated_mark_survives(tmp_path, suffix):
    made = image()
    made.SetMetaData(SIMULATED_KEY, "1")
    made.SetMetaData("PatientName", "Zzyzx")
    read = read_scan(written(tmp_path / f"scan.{suffix}", made))
    assert {key: read.GetMetaData(key) for key in read.GetMetaDataKeys()} == {SIMULATED_KEY: "1"}


def test_the_readers_import_nothing_that_slicer_lacks(tmp_path):
    code = (
        "import sys; from CBCTJawSegLib.reading import labels, landmarks, scan; scan.read_scan(sys.argv[1]);"
        "print(*{'pydicom', 'nibabel', 'imagecodecs', 'numba', 'itk', 'sklearn', 'vtk', 'psutil'}"
        " & sys.modules.keys())"
    )
    path = written(tmp_path / "scan.nrrd")
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).strip() == ""
