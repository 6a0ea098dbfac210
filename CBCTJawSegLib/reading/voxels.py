"""Turns a file's bytes into grey values, in the narrowest type that holds them."""

import io

import numpy as np

from ..core.errors import InputError

_CHUNK_BYTES = 1 << 20  # gzip makes a copy of all that is asked for at once.
_MOST_PADDING_BYTES = 1024  # Enough to fill a disk block, and less than a slice of any scan.


def fill(voxels: np.ndarray, stream: io.BufferedIOBase) -> None:
    """Reads the rest of the stream into ``voxels``, which verifies any checksum.

    Raises EOFError if it is short.
    """
    rest = voxels.reshape(-1).view(np.uint8).data
    while rest:
        if not (count := stream.readinto(rest[:_CHUNK_BYTES])):
            raise EOFError
        rest = rest[count:]
    check_surplus(stream.read(_MOST_PADDING_BYTES + 1), voxels)


def check_surplus(surplus: bytes, voxels: np.ndarray) -> None:
    """Raises InputError if the bytes after the voxels are more than padding.

    They then show that the header's size or type is wrong, which would scramble the voxels.
    """
    is_blank = len(surplus) <= _MOST_PADDING_BYTES and not surplus.strip(b"\0\r\n ")
    sides = np.array([side for side in voxels.shape if side > 1])
    widens_an_axis = (len(surplus) % (voxels.nbytes // sides) == 0).any()
    if surplus and (widens_an_axis or not is_blank):
        raise InputError(
            "The file holds more data than its header describes, so the header's size, voxel type or offset "
            "is wrong. Correct it, or export the scan again."
        )


def rescaled(
    stored: np.ndarray, slope: float | np.ndarray = 1, intercept: float | np.ndarray = 0
) -> np.ndarray:
    """``slope * stored + intercept``, with one slope and intercept for all slices or one for each.

    Whole values get an integer type, and others float32. ``stored`` may be overwritten.
    """
    if not stored.dtype.isnative:
        stored = stored.byteswap(inplace=True).view(stored.dtype.newbyteorder())
    slopes, intercepts = (np.broadcast_to(np.asarray(v, float), len(stored)) for v in (slope, intercept))
    unchanged = (slopes == 1).all() and not intercepts.any()
    if unchanged and stored.itemsize <= 2:
        return stored
    dtype = _narrowest(stored, slopes, intercepts)
    if unchanged and dtype == stored.dtype:
        return stored
    real = stored.view(dtype) if dtype.itemsize == stored.itemsize else np.empty(stored.shape, dtype)
    with np.errstate(over="ignore"):  # What float32 cannot hold is refused as infinite.
        for k, plane in enumerate(stored):
            real[k] = plane * slopes[k] + intercepts[k]
    return real


def _narrowest(stored: np.ndarray, slopes: np.ndarray, intercepts: np.ndarray) -> np.dtype:
    whole = not (slopes % 1).any() and not (intercepts % 1).any()
    if whole and (stored.dtype.kind in "iu" or all((plane == np.rint(plane)).all() for plane in stored)):
        planes = stored.reshape(len(stored), -1)
        ends = np.array([planes.min(1), planes.max(1)]) * slopes + intercepts
        for candidate in ("int16", "uint16", "int32"):
            if np.iinfo(candidate).min <= ends.min() and ends.max() <= np.iinfo(candidate).max:
                return np.dtype(candidate)
    return np.dtype("float32")
