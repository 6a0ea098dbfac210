"""A file's stored pixel values. pydicom finds them and imagecodecs decompresses them, all in memory."""

import io
import re
import struct
from collections.abc import Callable, Iterator

import numpy as np
import pydicom
from pydicom import Dataset, encaps, uid
from pydicom.pixels.utils import get_j2k_parameters

from ...core.errors import InputError
from ..header_numbers import not_understood
from ..voxels import check_surplus
from .files import DicomFile
from .frames import Frame

_READABLE = (
    *uid.UncompressedTransferSyntaxes,
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    *uid.JPEG2000TransferSyntaxes,
    uid.RLELossless,
)
_START_OF_JPEG = b"\xff\xd8"
_END_OF_JPEG = b"\xff\xd9"
_START_OF_J2K = b"\xff\x4f\xff\x51"
_START_OF_JP2 = b"\0\0\0\x0cjP  "
_NEXT_FRAME = re.compile(rb"\xff\xd9\0?\xff[\xd8\x4f]")
_FILL_BYTE = 0xFFFF
_JPEG_LS_FRAME = 0xFFF7
_FRAME_MARKERS = (0xFFC0, 0xFFC1, 0xFFC2, 0xFFC3, _JPEG_LS_FRAME)


def stored_type(file: DicomFile) -> np.dtype:
    frame = Frame(file, 0)
    bits = frame.number("BitsAllocated")
    signed = frame.number("PixelRepresentation", 0)
    if bits not in (8, 16, 32, 64) or signed not in (0, 1):
        raise not_understood("BitsAllocated" if signed in (0, 1) else "PixelRepresentation")
    is_float = bits == 64 or (bits == 32 and not frame.text("BitsStored"))  # Floats have no BitsStored.
    return np.dtype(f"{'f' if is_float else 'i' if signed else 'u'}{int(bits) // 8}")


def transfer_syntax(dataset: Dataset) -> uid.UID:
    meta = getattr(dataset, "file_meta", Dataset())
    return meta.get("TransferSyntaxUID") or uid.ImplicitVRLittleEndian


def stored_frames(file: DicomFile) -> Iterator[np.ndarray]:
    """Yields each frame before any rescaling. A damaged file raises the libraries' own errors."""
    if (syntax := transfer_syntax(file.header)) not in _READABLE:
        raise InputError(f"The DICOM compression ({syntax.name}) cannot be read. Export it uncompressed.")
    with file.open() as stream:
        # The file is read to its end, so that a zip's checksum is verified.
        dataset = pydicom.dcmread(io.BytesIO(stream.read()), force=True)
    first = Frame(file, 0)
    dtype = stored_type(file)
    count = max(1, int(first.number("NumberOfFrames", 1)))
    element = next(
        dataset[k] for k in ("PixelData", "FloatPixelData", "DoubleFloatPixelData") if k in dataset
    )
    if element.is_undefined_length:  # This marks compressed frames, whatever the transfer syntax says.
        streams = list(encaps.generate_frames(element.value, number_of_frames=count))
        if len(streams) > count:
            raise _disagreement("more frames than NumberOfFrames says")
        yield from (_decoded(stream, first.shape, dtype) for stream in streams)
    else:
        ordered = dtype.newbyteorder(">" if syntax == uid.ExplicitVRBigEndian else "<")
        frames = np.frombuffer(element.value, ordered, count * np.prod(first.shape)).reshape(-1, *first.shape)
        check_surplus(element.value[frames.nbytes :], frames)
        yield from frames


def in_low_bits(values: np.ndarray, bits: int, *, signed: bool) -> np.ndarray:
    """The number that the lowest ``bits`` of each value hold, in two's complement if it is signed."""
    words = values.view(f"{'i' if signed else 'u'}{values.itemsize}")
    unused = 8 * values.itemsize - bits
    return (words << unused) >> unused if unused > 0 else words


def _decoded(stream: bytes, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    """Decompresses one frame. The codec and precision come from the stream, and the sign from the header."""
    import imagecodecs  # It is slow to load, and most scans are not compressed.

    decode: Callable[[bytes], np.ndarray]
    if stream.startswith((_START_OF_J2K, _START_OF_JP2)):
        precision = int(get_j2k_parameters(stream[stream.index(_START_OF_J2K) :])["precision"])
        decode = imagecodecs.jpeg2k_decode
    elif stream.startswith(_START_OF_JPEG):
        marker, precision = _frame_header(stream)
        decode = imagecodecs.jpegls_decode if marker == _JPEG_LS_FRAME else imagecodecs.jpeg8_decode
    else:
        return np.frombuffer(imagecodecs.dicomrle_decode(stream, dtype), dtype).reshape(shape)
    if _NEXT_FRAME.search(stream):
        raise _disagreement("more frames than NumberOfFrames says")
    # A stream without an end marker is truncated. rindex then raises, where a decoder would invent the rest.
    plane = decode(stream[: stream.rindex(_END_OF_JPEG) + len(_END_OF_JPEG)])
    if plane.shape != shape:
        raise _disagreement("another size than Rows, Columns and SamplesPerPixel say")
    if precision > 8 * dtype.itemsize:
        raise _disagreement("more bits than BitsAllocated says")
    if dtype.kind == "u" and plane.min() < 0:
        raise _disagreement("negative values, which PixelRepresentation rules out")
    return in_low_bits(plane, precision, signed=dtype.kind == "i")


def _frame_header(stream: bytes) -> tuple[int, int]:
    """Returns the start-of-frame marker of a JPEG stream, and its precision in bits."""
    at = len(_START_OF_JPEG)
    while (segment := struct.unpack_from(">HHB", stream, at))[0] not in _FRAME_MARKERS:
        at += 1 if segment[0] == _FILL_BYTE else 2 + segment[1]
    return segment[0], segment[2]


def _disagreement(what: str) -> InputError:
    return InputError(
        f"The DICOM header disagrees with the compressed pixels: they have {what}. Export the scan again."
    )
