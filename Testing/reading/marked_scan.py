"""A tiny scan with a marker on the patient's left, and DICOM files of it as scanners write them."""

import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom import Dataset, encaps, uid
from pydicom.dataset import FileMetaDataset

from CBCTJawSegLib.core.errors import InputError
from CBCTJawSegLib.reading.scan import read_scan

SIZE = (40, 36, 16)
SPACING = (0.4, 0.5, 0.6)
ORIGIN = (-8.0, -9.0, 20.0)
MARKER = 2500
MARKER_MM = np.add(ORIGIN, np.multiply((31, 7, 12), SPACING))  # Left, front and top.
PATIENT = {"PatientName": "Zzyzx^Quill", "PatientID": "ID774411", "PatientBirthDate": "19700203"}


def values():
    """Hounsfield units as (z, y, x), with x to the left, y to the back and z to the top."""
    voxels = np.random.default_rng(0).integers(-1000, 200, SIZE[::-1]).astype(np.int16)
    voxels[11:14, 6:9, 30:33] = MARKER
    return voxels


def image(voxels=None):
    made = sitk.GetImageFromArray(values() if voxels is None else voxels)
    made.SetSpacing(SPACING)
    made.SetOrigin(ORIGIN)
    return made


def assert_is_the_scan(read, expected=None, origin=ORIGIN):
    """Every voxel has its value and its place in the patient, whatever the axis order."""
    upright = sitk.DICOMOrient(read, "LPS")
    assert upright.GetSize() == SIZE
    assert upright.GetSpacing() == pytest.approx(SPACING, abs=1e-3)
    assert upright.GetDirection() == pytest.approx(np.eye(3).ravel(), abs=1e-5)
    assert origin is None or upright.GetOrigin() == pytest.approx(origin, abs=1e-3)
    np.testing.assert_allclose(sitk.GetArrayFromImage(upright), values() if expected is None else expected)
    assert not read.GetMetaDataKeys()


def marker_mm(read, floor=600):
    weights = (sitk.GetArrayFromImage(read).astype(float) - floor).clip(0).T
    centre = np.average(np.argwhere(weights), axis=0, weights=weights[weights > 0])
    return np.array(read.TransformContinuousIndexToPhysicalPoint(centre.tolist()))


def refusal(path, reader=read_scan, **options):
    """The message with which the path is refused. It is one line, and does not quote the path."""
    with pytest.raises(InputError) as caught:
        reader(path, **options)
    message = str(caught.value)
    assert "\n" not in message and str(Path(path).parent) not in message
    return message


def item(**attributes):
    """A data set with these attributes, but for those that are None."""
    dataset = Dataset()
    dataset.update({keyword: value for keyword, value in attributes.items() if value is not None})
    return dataset


def instance(stored, *, syntax=uid.ExplicitVRLittleEndian, **attributes):
    """One file's data set, for one plane or several."""
    bits = 8 * stored.itemsize
    defaults = PATIENT | {
        "SOPClassUID": uid.CTImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "StudyInstanceUID": "2.25.1",
        "SeriesInstanceUID": "2.25.2",
        "SeriesNumber": 2,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "ImagePositionPatient": list(ORIGIN),
        "PixelSpacing": [SPACING[1], SPACING[0]],
        "SliceThickness": SPACING[2],
        "Rows": stored.shape[-2],
        "Columns": stored.shape[-1],
        "NumberOfFrames": len(stored) if stored.ndim == 3 else None,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": attributes.get("BitsStored", bits) - 1,
        "PixelRepresentation": int(stored.dtype.kind == "i"),
    }
    dataset = item(**defaults | attributes)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    if syntax in _ENCODERS:
        planes = stored.reshape(-1, *stored.shape[-2:])
        dataset.add_new("PixelData", "OB", encaps.encapsulate([_ENCODERS[syntax](p) for p in planes]))
    else:
        ordered = stored.byteswap() if syntax == uid.ExplicitVRBigEndian else stored
        dataset.add_new("PixelData", "OW", ordered.tobytes())
    return dataset


def slices(stored=None, depths_mm=None, **attributes):
    stored = values() if stored is None else stored
    depths_mm = np.arange(len(stored)) * SPACING[2] if depths_mm is None else depths_mm
    own = [{"ImagePositionPatient": position(z), "InstanceNumber": k + 1} for k, z in enumerate(depths_mm)]
    return [instance(plane, **fields | attributes) for plane, fields in zip(stored, own, strict=True)]


def position(depth_mm):
    return [*ORIGIN[:2], round(ORIGIN[2] + depth_mm, 4)]


def enhanced(order, **attributes):
    """An enhanced multi-frame file, with the slices in this order and all geometry in functional groups."""
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=[SPACING[1], SPACING[0]], SliceThickness=SPACING[2])],
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-1024)],
    )
    frames = [
        item(PlanePositionSequence=[item(ImagePositionPatient=position(k * SPACING[2]))]) for k in order
    ]
    fields = dict.fromkeys(
        ["ImageOrientationPatient", "ImagePositionPatient", "PixelSpacing", "SliceThickness"]
    )
    fields |= {
        "SOPClassUID": uid.EnhancedCTImageStorage,
        "SharedFunctionalGroupsSequence": [shared],
        "PerFrameFunctionalGroupsSequence": frames,
    }
    return instance((values()[list(order)] + 1024).astype(np.uint16), **fields | attributes)


def save(datasets, folder, name="{:03}.dcm"):
    """Write the files, and return their paths."""
    paths = [folder / name.format(number) for number in range(len(datasets))]
    for dataset, path in zip(datasets, paths, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        pydicom.dcmwrite(path, dataset, enforce_file_format=True)
    return paths


def _jpeg_lossless(plane):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # for an ASCII path
        writer = sitk.ImageFileWriter()
        writer.SetImageIO("GDCMImageIO")
        writer.SetCompressor("JPEG")
        writer.Execute(sitk.GetImageFromArray(plane), "plane.dcm", True, 100)
        written = pydicom.dcmread("plane.dcm")
    assert written.file_meta.TransferSyntaxUID == uid.JPEGLosslessSV1
    return next(encaps.generate_frames(written.PixelData, number_of_frames=1))


def _jpeg_2000(plane):
    stream = io.BytesIO()
    signed = plane.dtype.kind == "i"
    unsigned = (plane.astype(int) + 32768).astype(np.uint16) if signed else plane
    Image.fromarray(unsigned).save(stream, "JPEG2000", no_jp2=True)
    data = bytearray(stream.getvalue())
    data[42] |= 0x80 * signed  # The sign flag in the SIZ segment: decoders then leave out the level shift.
    return bytes(data)


_ENCODERS = {uid.JPEGLosslessSV1: _jpeg_lossless, uid.JPEG2000Lossless: _jpeg_2000}
