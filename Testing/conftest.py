"""What all tests share.

The tests use ITK's readers and writers as a second opinion. The product itself never calls them.
On Windows they cannot open a path with letters outside ASCII, so there they are given a name that they can.
"""

import contextlib
import gc
import os
import shutil
import sys
from functools import partial
from hashlib import sha256
from pathlib import Path

import pytest
import SimpleITK as sitk

from CBCTJawSegLib.core.system.memory import tune_allocator

# As in the command line, so that less time goes to clearing memory and to collecting garbage.
tune_allocator()
gc.set_threshold(100_000)
sys.setswitchinterval(0.0005)

_write_image = sitk.WriteImage


@contextlib.contextmanager
def _by_ascii_name(path):
    path = Path(path).absolute()
    alias = path.name.encode("ascii", "replace").decode().replace("?", "_")
    with contextlib.chdir(path.parent):
        if alias != path.name and path.exists():
            shutil.copy(path, alias)
        try:
            yield alias
        finally:
            if alias != path.name and os.path.exists(alias):
                os.replace(alias, path)


def _read(reader, path, *arguments, **options):
    with _by_ascii_name(path) as name:
        return reader(name, *arguments, **options)


def _write(image, path, *arguments, **options):
    with _by_ascii_name(path) as name:
        _write_image(image, name, *arguments, **options)


if sys.platform == "win32":
    sitk.ReadImage = partial(_read, sitk.ReadImage)
    sitk.ReadTransform = partial(_read, sitk.ReadTransform)
    sitk.WriteImage = _write


@pytest.fixture(scope="module")
def tiles():
    """Most of a file's tests segment the same scan, or one that differs in a few tiles.

    Each tile is classified once.
    """
    from CBCTJawSegLib.networks import tissues

    real = tissues.classify_block
    known = {}

    def classify_block(network, grey, in_model_mm):
        key = (
            grey.shape,
            sha256(b"".join(array.tobytes() for array in (grey, *in_model_mm.values()))).digest(),
        )
        if key not in known:
            known[key] = real(network, grey, in_model_mm)
        return known[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tissues, "classify_block", classify_block)
        yield known
