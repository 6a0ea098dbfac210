"""A file's stored pixel values. pydicom finds them, and GDCM, inside SimpleITK, decompresses them."""

import io
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import Dataset, encaps, uid
from pydicom.dataset import FileMetaDataset

from .files import DicomFile

_END_OF_JPEG = b"\xff\xd9"
_JPEG_FRAME_MARKERS = (0xFFC0, 0xFFC1, 0xFFC2, 0xFFC3)
_PIXEL_FORMAT = ("Rows", "Columns", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation")


def stored_type(file: DicomFile) -> np.dtype:
    bits = file.get("BitsAllocated")
    if bits == 64 or (bits == 32 and file.get("BitsStored") is None):  # Float pixels have no BitsStored.
        return np.dtype(f"f{bits // 8}")
    kind = "i" if file.get("PixelRepresentation") == 1 else "u"
    return np.dtype(f"{kind}{bits // 8 if bits in (8, 32) else 2}")


def transfer_syntax(dataset: Dataset) -> uid.UID:
    meta = getattr(dataset, "file_meta", Dataset())
    return meta.get("TransferSyntaxUID") or uid.ImplicitVRLittleEndian


def stored_frames(file: DicomFile) -> Iterator[np.ndarray]:
    """Each frame in turn, before any rescale. Raises whatever the libraries do if the file is damaged."""
    with file.open() as stream:
        dataset = pydicom.dcmread(io.BytesIO(stream.read()), force=True)  # To its end, for a zip's checksum.
    syntax, dtype = transfer_syntax(dataset), stored_type(file)
    shape = (max(1, int(dataset.get("NumberOfFrames") or 1)), dataset.Rows, dataset.Columns)
    frames: Iterator[np.ndarray]
    if is_compressed(syntax):
        frames = _decompressed(dataset, shape[0])
    else:
        data = dataset.get("PixelData") or dataset.get("FloatPixelData") or dataset.DoubleFloatPixelData
        ordered = dtype.newbyteorder(">" if syntax == uid.ExplicitVRBigEndian else "<")
        frames = iter(np.frombuffer(data, ordered, np.prod(shape)).reshape(shape))
    unused = 8 * dtype.itemsize - (dataset.get("BitsStored") or 8 * dtype.itemsize)
    for frame in frames:
        # The bits above BitsStored may hold an overlay. Shifting them out also extends the sign.
        yield (frame.astype(dtype) << unused) >> unused if unused > 0 else frame.astype(dtype, copy=False)


def is_compressed(syntax: uid.UID) -> bool:
    return syntax not in uid.UncompressedTransferSyntaxes


def _check_jpeg(stream: bytes, dataset: Dataset) -> None:
    """GDCM crashes the process on a frame header that is at odds with the DICOM one."""
    at = 2
    while (segment := struct.unpack_from(">HHBHHB", stream, at))[0] not in _JPEG_FRAME_MARKERS:
        at += 1 if segment[0] == 0xFFFF else 2 + segment[1]
    if not 2 <= segment[2] <= 16 or segment[3:] != (dataset.Rows, dataset.Columns, 1):
        raise ValueError("The JPEG frame header is damaged.")


def _decompressed(dataset: Dataset, count: int) -> Iterator[np.ndarray]:
    """GDCM wants a file. It gets each frame with no patient, rescale or polarity, and so applies none."""
    bare = Dataset()
    bare.preamble, bare.file_meta = bytes(128), FileMetaDataset()
    bare.file_meta.FileMetaInformationGroupLength = 0  # Filled in on writing.
    bare.file_meta.TransferSyntaxUID = syntax = transfer_syntax(dataset)
    bare.SOPClassUID = bare.file_meta.MediaStorageSOPClassUID = uid.SecondaryCaptureImageStorage
    bare.SOPInstanceUID = bare.file_meta.MediaStorageSOPInstanceUID = uid.generate_uid(prefix=None)
    bare.SamplesPerPixel, bare.PhotometricInterpretation = 1, "MONOCHROME2"
    for keyword in _PIXEL_FORMAT:
        setattr(bare, keyword, dataset[keyword].value)
    if hasattr(encaps, "generate_frames"):
        streams = encaps.generate_frames(dataset.PixelData, number_of_frames=count)
    else:  # pydicom 2, in Slicer 5.10.
        streams = encaps.generate_pixel_data_frame(dataset.PixelData, count)
        bare.is_little_endian, bare.is_implicit_VR = True, False
    with tempfile.TemporaryDirectory(prefix="cbctjawseg-") as folder:
        path = Path(folder, "frame.dcm")
        for stream in streams:
            if syntax != uid.RLELossless and _END_OF_JPEG not in stream[-64:]:
                raise EOFError  # The decoders would fill in the rest.
            if syntax in uid.JPEGTransferSyntaxes:
                _check_jpeg(stream, dataset)
            bare.PixelData = encaps.encapsulate([stream])
            bare["PixelData"].VR, bare["PixelData"].is_undefined_length = "OB", True
            bare.save_as(path)
            yield sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))[0]
