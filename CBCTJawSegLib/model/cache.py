"""Keeps what is generated from the model between runs. It never holds anything of a patient's."""

import os
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

import numpy as np
from platformdirs import user_cache_path

from .head_model import MODEL_FILE

_LIBRARY = MODEL_FILE.parents[1]


@cache
def model_id() -> str:
    return sha256(MODEL_FILE.read_bytes()).hexdigest()[:12]


def cached(
    name: str, make: Callable[[], dict[str, np.ndarray]], sources: Sequence[str]
) -> dict[str, np.ndarray]:
    """The arrays stored under ``name``, made first if need be. A cache that cannot be used only costs time.

    They are made again when the model changes, or any of the library's ``sources`` that make them.
    """
    code = sha256(b"".join((_LIBRARY / source).read_bytes() for source in sources)).hexdigest()[:8]
    folder = Path(os.environ.get("CBCTJAWSEG_CACHE") or user_cache_path("CBCTJawSeg", appauthor=False))
    path = folder / model_id() / f"{name}-{code}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        return dict(stored)
    arrays, partial = make(), path.with_name(f"{uuid4().hex}.npz")
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            np.savez_compressed(partial, allow_pickle=False, **arrays)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    return arrays
