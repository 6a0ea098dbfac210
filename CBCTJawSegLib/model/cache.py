"""Keeps what is generated from the model between runs. It never holds anything of a patient's."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import numpy as np
from platformdirs import user_cache_path

from ..core.formats.compression import compressing, decompressing
from ..core.system.code import imported_code_digest

UNUSED_SECONDS = 30 * 24 * 3600
"""Files that another version of the code made are kept this long, since installations may share the cache."""


def cache_file(name: str, sources: Sequence[str]) -> Path:
    folder = Path(os.environ.get("CBCTJAWSEG_CACHE") or user_cache_path("CBCTJawSeg", appauthor=False))
    return folder / "generated" / f"{name}-{imported_code_digest(*sources)[:16]}.gz"


def cached(
    name: str, make: Callable[[], dict[str, np.ndarray]], sources: Sequence[str]
) -> dict[str, np.ndarray]:
    """Return the arrays that are stored under ``name``, and make them first if they are not there.

    They are made again when the files in ``sources`` change, or any code or weights that those import. If the
    cache cannot be read or written, the arrays are simply made each time.
    """
    path = cache_file(name, sources)
    # Damage shows as many kinds of error, from gzip and from numpy's header parser.
    with suppress(Exception):
        return _read(path)
    arrays = make()
    partial = path.with_name(f"{name}-{uuid4().hex}.gz")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            _write(arrays, partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        for other in path.parent.glob(f"{name}-*"):
            if other.stat().st_mtime < time.time() - UNUSED_SECONDS:
                other.unlink()
    return arrays


def _write(arrays: dict[str, np.ndarray], path: Path) -> None:
    """The names come first, and then each array. That is far quicker to read than a numpy archive."""
    with path.open("wb") as file, compressing(file) as stream:
        for array in (np.array(list(arrays)), *arrays.values()):
            np.lib.format.write_array(stream, array, allow_pickle=False)


def _read(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file, decompressing(file) as stream:
        names = np.lib.format.read_array(stream).tolist()
        arrays = {name: np.lib.format.read_array(stream) for name in names}
        stream.read()  # This verifies the checksum.
    return arrays
