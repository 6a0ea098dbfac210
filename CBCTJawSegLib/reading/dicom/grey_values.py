"""Converts a series' stored values to grey values in which dense tissue is bright."""

import struct

import numpy as np
from pydicom.pixels import apply_modality_lut

from ...core.errors import InputError
from ..header_numbers import EXPORT_AGAIN, not_understood
from ..voxels import rescaled
from .frames import Frame
from .pixels import in_low_bits, stored_type, transfer_syntax

_IS_INVERTED = {"": False, "MONOCHROME2": False, "MONOCHROME1": True}


def grey_values(stored: np.ndarray, frames: list[Frame], notes: list[str]) -> np.ndarray:
    """Returns the grey values. ``stored`` has a plane for each frame, and may be overwritten."""
    polarities = {
        _IS_INVERTED.get(f.text("PhotometricInterpretation").upper().replace(" ", "")) for f in frames
    }
    if polarities not in ({False}, {True}):
        raise not_understood("PhotometricInterpretation")
    inverted = polarities.pop()
    if stored.dtype.kind != "f":
        _keep_stored_bits(stored, frames, notes)
    if any(frame.file.get("ModalityLUTSequence") for frame in frames):
        padding = _padding(stored, frames[0])
        values = _looked_up(stored, frames)
        values = rescaled(values, -1, values.max()) if inverted else values
        if padding:
            values[(padding[0] <= stored) & (stored <= padding[1])] = values.min()
        return values

    slopes = _for_all(frames, "RescaleSlope", 1)
    intercepts = _for_all(frames, "RescaleIntercept", 0)
    if not slopes.all():
        notes.append("RescaleSlope is 0, and was taken for 1.")
        slopes[slopes == 0] = 1
    if inverted:  # Mirrored within the range of the stored type, as in ITK and Slicer.
        ends = (
            2 ** frames[0].number("BitsStored", 8 * stored.itemsize) - 1 if stored.dtype.kind == "u" else -1
        )
        intercepts = slopes[0] * ends + 2 * intercepts[0] - intercepts
        slopes = -slopes
    if padding := _padding(stored, frames[0]):
        _darken(stored, *padding, rising=slopes[0] > 0)
    return rescaled(stored, slopes, intercepts)


def _for_all(frames: list[Frame], keyword: str, default: float) -> np.ndarray:
    values = np.array([frame.number(keyword) for frame in frames])
    lacking = np.isnan(values)
    if lacking.any() and (values[~lacking] != default).any():
        raise InputError(f"{lacking.sum()} of {len(frames)} DICOM slices have no {keyword}. {EXPORT_AGAIN}")
    return np.where(lacking, default, values)


def _keep_stored_bits(stored: np.ndarray, frames: list[Frame], notes: list[str]) -> None:
    """Clears the bits beyond BitsStored, in place, because they may hold an overlay.

    Values that exceed BitsStored are kept in two cases: if they were compressed, since a codestream holds no
    overlay, and if the upper bits only extend the sign of negative values.
    """
    low = int(stored.min())
    high = int(stored.max())
    dropped = False
    for plane, frame in zip(stored, frames, strict=True):
        dtype = stored_type(frame.file)
        allocated = 8 * dtype.itemsize
        bits = int(frame.number("BitsStored", allocated))
        if not 0 < bits <= allocated:
            raise not_understood("BitsStored")
        half = 2 ** (bits - 1)
        exceeds = low < -half or high >= (half if low < 0 else 2 * half)
        is_believed = -half <= low < 0 or transfer_syntax(frame.file.header).is_encapsulated
        if bits == allocated or (exceeds and is_believed):
            continue
        below = int(frame.number("HighBit", 0)) + 1 - bits
        # Such a HighBit is usually a mistake in the header, so the values must confirm it.
        if exceeds and below > 0:
            if (plane % 2**below).any():
                raise InputError(f"The DICOM pixels do not fit their BitsStored and HighBit. {EXPORT_AGAIN}")
            plane >>= below
        else:
            dropped |= exceeds
            plane[:] = in_low_bits(plane, bits, signed=dtype.kind == "i")
    if dropped:
        notes.append("Some pixels have bits set above BitsStored, as by an overlay. Those bits were dropped.")


def _looked_up(stored: np.ndarray, frames: list[Frame]) -> np.ndarray:
    values = np.empty(stored.shape, np.uint16)
    for k, frame in enumerate(frames):
        if not frame.file.get("ModalityLUTSequence"):
            raise InputError(f"Only some of the DICOM slices have a ModalityLUTSequence. {EXPORT_AGAIN}")
        try:
            values[k] = apply_modality_lut(stored[k].astype(np.int64), frame.file.header)
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError, struct.error):
            raise not_understood("ModalityLUTSequence") from None
    return values


def _padding(stored: np.ndarray, frame: Frame) -> list[int]:
    """Returns the lowest and the highest stored value that mark padding, or an empty list."""
    value = frame.number("PixelPaddingValue")
    if np.isnan(value) or stored.dtype.kind == "f":
        return []
    limits = np.array([value, frame.number("PixelPaddingRangeLimit", value)])
    # The cast corrects a padding value that was stored with the wrong sign.
    return sorted(limits.astype(np.int64).astype(stored.dtype).tolist())


def _darken(stored: np.ndarray, low: int, high: int, *, rising: bool) -> None:
    """Sets the padding to the darkest value, in place, if it would otherwise be the brightest in the scan."""
    darkest, brightest = (stored.min(), stored.max())[:: 1 if rising else -1]
    corners = stored[:, [0, -1]][:, :, [0, -1]]
    if low <= brightest <= high and ((low <= corners) & (corners <= high)).any():
        for plane in stored:
            plane[(low <= plane) & (plane <= high)] = darkest
