"""Writes numpy archives quickly."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np


def write_arrays(arrays: Mapping[str, np.ndarray], path: Path) -> None:
    """Write a file that ``numpy.load`` reads.

    ``numpy.savez_compressed`` compresses slowly, and spends most of its time on floats, which hardly shrink.
    """
    with zipfile.ZipFile(path, "w", compresslevel=1) as archive:
        for name, value in arrays.items():
            array = np.asarray(value)
            archive.compression = zipfile.ZIP_STORED if array.dtype.kind == "f" else zipfile.ZIP_DEFLATED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array, allow_pickle=False)
