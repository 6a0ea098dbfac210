"""Stored values to real ones, in the narrowest type that holds them."""

import numpy as np


def rescaled(
    stored: np.ndarray, slope: float | np.ndarray = 1, intercept: float | np.ndarray = 0
) -> np.ndarray:
    """``slope * stored + intercept``, with one slope and intercept for all slices or one for each.

    Whole values get an integer type, and others float32. ``stored`` may be overwritten.
    """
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
