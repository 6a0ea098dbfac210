"""Keeps what is generated from the model between runs. It never holds anything of a patient's."""

import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

import numpy as np
from platformdirs import user_cache_path

from .head_model import MODEL_FILE

_LIBRARY = MODEL_FILE.parents[1]
_MAKERS = ("model/render.py", "model/generate.py", "model/templates.py", "registration/template.py", "registration/matching.py")


@cache
def model_id() -> str:
    return sha256(MODEL_FILE.read_bytes()).hexdigest()[:12]


@cache
def _edition() -> str:
    """Changes with the model and with the code that draws from it, so that nothing stale is ever used."""
    return model_id() + sha256(b"".join((_LIBRARY / name).read_bytes() for name in _MAKERS)).hexdigest()[:8]


def cached(name: str, make: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The arrays stored under ``name``, made first if need be. A cache that cannot be used only costs time."""
    folder = Path(os.environ.get("CBCTJAWSEG_CACHE") or user_cache_path("CBCTJawSeg", appauthor=False))
    path = folder / _edition() / f"{name}.npz"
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
