"""DICOM grey values: compression, sign, rescale, polarity and padding."""

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import encaps, uid

from CBCTJawSegLib.reading.scan import read_scan

from .marked_scan import assert_is_the_scan, enhanced, item, refusal, save, slices, values

COMPRESSED = [uid.JPEGLosslessSV1, uid.JPEG2000Lossless]
SYNTAXES = [*uid.UncompressedTransferSyntaxes, *COMPRESSED]


def read(datasets, folder):
    save(datasets, folder)
    return read_scan(folder)


@pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize(("dtype", "intercept"), [(np.int16, 0), (np.int16, 500), (np.uint16, -1024)])
def test_signed_and_unsigned_values_in_every_syntax(tmp_path, syntax, dtype, intercept):
    stored = (values() - intercept).astype(dtype)
    image = read(slices(stored, syntax=syntax, RescaleSlope=1, RescaleIntercept=intercept), tmp_path)
    assert_is_the_scan(image)
    assert image.GetPixelID() == sitk.sitkInt16


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLSLossless], ids=lambda syntax: syntax.keyword)
def test_what_pydicom_compresses(tmp_path, syntax):
    datasets = slices()
    for dataset in datasets:
        dataset.compress(syntax)
    assert_is_the_scan(read(datasets, tmp_path))


@pytest.mark.parametrize("syntax", COMPRESSED, ids=lambda syntax: syntax.keyword)
def test_compressed_multi_frame_leaves_no_temporary_file(tmp_path, temporary_folder, syntax):
    assert_is_the_scan(read([enhanced(range(15, -1, -1), syntax=syntax)], tmp_path))
    assert not list(temporary_folder.iterdir())


def test_eight_bits_stay_eight_bits(tmp_path):
    stored = ((values() + 1000) // 14).astype(np.uint8)
    image = read(slices(stored), tmp_path)
    assert_is_the_scan(image, stored)
    assert image.GetPixelID() == sitk.sitkUInt8


def test_a_fractional_slope_gives_float32(tmp_path):
    image = read(slices(RescaleSlope=0.25, RescaleIntercept=-0.5), tmp_path)
    assert_is_the_scan(image, values() * 0.25 - 0.5)
    assert image.GetPixelID() == sitk.sitkFloat32


def test_each_slice_has_its_own_rescale(tmp_path):
    intercepts = -1000 - 50 * np.arange(16)
    stored = (values() - intercepts[:, None, None]).astype(np.uint16)
    datasets, multi = slices(stored), enhanced(range(16))
    multi.PixelData = stored.tobytes()
    for dataset, groups, at in zip(datasets, multi.PerFrameFunctionalGroupsSequence, intercepts, strict=True):
        dataset.RescaleIntercept = int(at)
        groups.PixelValueTransformationSequence = [item(RescaleSlope=1, RescaleIntercept=int(at))]
    assert_is_the_scan(read(datasets, tmp_path / "series"))
    assert_is_the_scan(read([multi], tmp_path / "enhanced"))


def test_twelve_signed_bits_under_an_overlay_bit(tmp_path):
    expected = values().clip(max=2000)
    stored = (expected & 0x0FFF) | 0x2000
    assert_is_the_scan(read(slices(stored, BitsStored=12), tmp_path), expected)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, *COMPRESSED], ids=lambda s: s.keyword)
@pytest.mark.parametrize("signed", [False, True])
def test_monochrome1_is_inverted_once(tmp_path, syntax, signed):
    stored = -1 - (values() + 1024) if signed else (65535 - (values().astype(int) + 1024)).astype(np.uint16)
    datasets = slices(stored, syntax=syntax, PhotometricInterpretation="MONOCHROME1", RescaleIntercept=-1024)
    assert_is_the_scan(read(datasets, tmp_path))


@pytest.mark.parametrize("tagged", [False, True])
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, *COMPRESSED], ids=lambda s: s.keyword)
def test_padding_and_a_few_very_bright_voxels_keep_their_values(tmp_path, tagged, syntax):
    expected = values()
    expected[:, :4, :4] = -3024
    expected[5, 20, 20:23] = 30_000
    datasets = slices(expected + 1024, syntax=syntax, RescaleIntercept=-1024)
    for dataset in datasets * tagged:
        dataset.add_new("PixelPaddingValue", "SS", -2000)
    image = read(datasets, tmp_path)
    assert_is_the_scan(image, expected)
    assert image.GetPixelID() == sitk.sitkInt16


def test_values_past_16_bits_do_not_wrap(tmp_path):
    stored = (values() + 1000).astype(np.uint16)
    stored[5, 20, 20] = 60_000
    assert_is_the_scan(read(slices(stored, RescaleIntercept=-1000), tmp_path), stored.astype(int) - 1000)


def test_padding_that_would_be_brightest_becomes_darkest(tmp_path):
    stored, expected = (values() + 1024).astype(np.uint16), values()
    stored[:, :4, :4], expected[:, :4, :4] = 63536, values().min()
    datasets = slices(stored, RescaleIntercept=-1024)
    for dataset in datasets:
        dataset.add_new("PixelPaddingValue", "SS", -2000)
    assert_is_the_scan(read(datasets, tmp_path), expected)


@pytest.mark.parametrize("syntax", COMPRESSED, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize(
    "damage", [lambda s: s[: len(s) // 2], lambda s: bytes(60) + s[60:]], ids=["cut", "head"]
)
def test_a_damaged_stream_is_refused_quietly(tmp_path, capfd, temporary_folder, syntax, damage):
    datasets = slices(syntax=syntax)
    stream = next(encaps.generate_frames(datasets[7].PixelData, number_of_frames=1))
    datasets[7].PixelData = encaps.encapsulate([damage(stream)])
    save(datasets, tmp_path)
    assert "truncated or damaged" in refusal(tmp_path)
    assert capfd.readouterr().err == ""
    assert not list(temporary_folder.iterdir())


def test_a_jpeg_of_impossible_depth_is_refused(tmp_path):
    datasets = slices(syntax=uid.JPEGLosslessSV1)
    datasets[7].PixelData = datasets[7].PixelData.replace(b"\xff\xc3\0\x0b\x10", b"\xff\xc3\0\x0b\x63")
    save(datasets, tmp_path)
    assert "truncated or damaged" in refusal(tmp_path)


def test_an_unknown_compression_is_refused_by_name(tmp_path):
    datasets = slices(syntax=uid.JPEG2000Lossless)
    for dataset in datasets:
        dataset.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    save(datasets, tmp_path)
    assert "MPEG2" in refusal(tmp_path)
