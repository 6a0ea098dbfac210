"""DICOM grey values: compression, sign, rescale, polarity and padding."""

import imagecodecs
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import encaps, uid

from CBCTJawSegLib.reading.scan import open_scan, read_scan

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
def test_compressed_multi_frame(tmp_path, syntax):
    assert_is_the_scan(read([enhanced(range(15, -1, -1), syntax=syntax)], tmp_path))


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
    datasets = slices(stored)
    multi = enhanced(range(16))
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
    stored = (values() + 1024).astype(np.uint16)
    expected = values()
    stored[:, :4, :4] = 63536
    expected[:, :4, :4] = values().min()
    datasets = slices(stored, RescaleIntercept=-1024)
    for dataset in datasets:
        dataset.add_new("PixelPaddingValue", "SS", -2000)
    assert_is_the_scan(read(datasets, tmp_path), expected)


@pytest.mark.parametrize("syntax", COMPRESSED, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize(
    "damage", [lambda s: s[: len(s) // 2], lambda s: bytes(60) + s[60:]], ids=["cut", "head"]
)
def test_a_damaged_stream_is_refused_quietly(tmp_path, capfd, syntax, damage):
    datasets = slices(syntax=syntax)
    stream = next(encaps.generate_frames(datasets[7].PixelData, number_of_frames=1))
    datasets[7].PixelData = encaps.encapsulate([damage(stream)])
    save(datasets, tmp_path)
    assert "truncated or damaged" in refusal(tmp_path)
    assert capfd.readouterr().err == ""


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


ENCODERS = {
    "jpeg": lambda plane, bits: imagecodecs.jpeg8_encode(plane, lossless=True, bitspersample=bits),
    "j2k": lambda plane, bits: imagecodecs.jpeg2k_encode(plane, codecformat="j2k", bitspersample=bits),
    "jp2": lambda plane, bits: imagecodecs.jpeg2k_encode(plane, codecformat="jp2", bitspersample=bits),
    "jpeg-ls": lambda plane, bits: imagecodecs.jpegls_encode(plane),
}


def recoded(coded, codec="j2k", bits=16, tail=b"", header=np.int16, **attributes):
    """Slices that say they are lossless JPEG of the ``header`` type, and hold ``coded`` in any codec."""
    datasets = slices(values().astype(header), **attributes)
    for dataset, plane in zip(datasets, coded, strict=True):
        dataset.file_meta.TransferSyntaxUID = uid.JPEGLosslessSV1
        dataset.add_new("PixelData", "OB", encaps.encapsulate([bytes(ENCODERS[codec](plane, bits)) + tail]))
    return datasets


@pytest.mark.parametrize("codec", ["jpeg", "j2k", "jp2"])
@pytest.mark.parametrize(("used", "precision", "stored"), [(13, 13, 16), (13, 16, 13), (16, 16, 12)])
def test_signed_values_in_a_codestream_of_another_precision(tmp_path, codec, used, precision, stored):
    coded = values().view(np.uint16) & (2**used - 1)
    assert_is_the_scan(read(recoded(coded, codec, precision, BitsStored=stored), tmp_path))


@pytest.mark.parametrize("codec", ENCODERS)
def test_bytes_after_the_codestream_do_no_harm(tmp_path, codec):
    assert_is_the_scan(read(recoded(values().view(np.uint16), codec, tail=bytes(300)), tmp_path))


@pytest.mark.parametrize("header", [np.uint8, np.uint16])
def test_a_codestream_of_few_bits(tmp_path, header):
    coded = ((values() + 1000) // 30).astype(np.uint8)
    assert_is_the_scan(read(recoded(coded, bits=7, header=header, BitsStored=7), tmp_path), coded)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"Rows": 40, "Columns": 36}, "Rows, Columns"),
        ({"header": np.uint8}, "BitsAllocated"),
        ({"header": np.uint16}, "PixelRepresentation"),
        ({"tail": bytes(ENCODERS["j2k"](values()[0], 16))}, "NumberOfFrames"),
    ],
)
def test_a_codestream_that_contradicts_its_header_is_refused_by_name(tmp_path, options, cause):
    save(recoded(values(), **options), tmp_path)
    assert cause in refusal(tmp_path)


def test_a_cut_rle_stream_is_refused(tmp_path):
    datasets = slices()
    datasets[7].compress(uid.RLELossless)
    stream = next(encaps.generate_frames(datasets[7].PixelData, number_of_frames=1))
    datasets[7].PixelData = encaps.encapsulate([stream[:-200]])
    save(datasets, tmp_path)
    assert "truncated or damaged" in refusal(tmp_path)


@pytest.mark.parametrize("attributes", [{"Columns": 39}, {"BitsAllocated": 8, "BitsStored": 8}])
def test_more_pixels_than_the_header_describes_are_refused(tmp_path, attributes):
    save(slices(**attributes), tmp_path)
    assert "more data than its header describes" in refusal(tmp_path)


@pytest.mark.parametrize("shift", [0, 4])
def test_twelve_bits_under_a_high_bit_of_fifteen(tmp_path, shift):
    expected = (values() + 1000).astype(np.uint16)
    assert_is_the_scan(read(slices(expected << shift, BitsStored=12, HighBit=15), tmp_path), expected)


def test_signed_values_that_outgrow_bits_stored_do_not_wrap(tmp_path):
    assert_is_the_scan(read(slices(BitsStored=12), tmp_path))


def test_a_look_up_table_in_place_of_the_rescale(tmp_path):
    table = item(ModalityLUTType="US")
    table.add_new("LUTDescriptor", "US", [3601, 100, 16])
    table.add_new("LUTData", "OW", (7200 - 2 * np.arange(3601)).astype("<u2").tobytes())
    datasets = slices((2700 - values()).astype(np.uint16), ModalityLUTSequence=[table])
    assert_is_the_scan(read(datasets, tmp_path), 2 * values() + 2000)
    table.LUTData = table.LUTData[:100]
    save(datasets, tmp_path)
    assert "ModalityLUTSequence" in refusal(tmp_path)


def test_a_rescale_that_one_slice_lacks_is_refused(tmp_path):
    datasets = slices(RescaleIntercept=-1024)
    datasets[3].RescaleIntercept = None
    save(datasets, tmp_path)
    assert "1 of 16 DICOM slices have no RescaleIntercept" in refusal(tmp_path)


def test_a_slope_of_zero_is_noted(tmp_path):
    save(slices(RescaleSlope=0), tmp_path)
    scan = open_scan(tmp_path)
    assert_is_the_scan(scan.image)
    assert "RescaleSlope is 0" in scan.notes[0]
