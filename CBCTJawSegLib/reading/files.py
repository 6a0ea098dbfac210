"""Opens the paths that users give, and picks the reader for NIfTI, NRRD and MetaImage files."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from .grid import HeaderGrid, Stated
from .metaimage import read_metaimage
from .nrrd import read_nrrd
from .quiet import quiet
from .text_header import read_header

_NIFTI_SUFFIXES = (".nii", ".nii.gz")
VOLUME_SUFFIXES = (*_NIFTI_SUFFIXES, ".nrrd", ".nhdr", ".mha", ".mhd")


def is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(VOLUME_SUFFIXES) and not path.is_dir()


def read_volume_file(path: Path, stated: Stated) -> tuple[np.ndarray, HeaderGrid]:
    """The voxels of a NIfTI, NRRD or MetaImage file as (z, y, x) or (z, y, x, channel), and their grid."""
    try:
        if path.name.lower().endswith(_NIFTI_SUFFIXES):
            from .nifti import read_nifti  # Slicer's own process imports this module, and has no nibabel.

            return read_nifti(path, stated)
        header = read_header(path)
        if not (header.first("sizes", "DimSize") and header.first("encoding", "ElementDataFile")):
            raise InputError("The file is unreadable: it has no complete NRRD or MetaImage header.")
        voxels, grid = (read_nrrd if header.kind == "NRRD" else read_metaimage)(header, stated)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("The file is truncated or damaged. Copy or export it again.") from None
    return voxels[..., 0] if voxels.shape[3] == 1 else voxels, grid


def header_fields(path: Path) -> dict[str, str]:
    """The fields of an NRRD or MetaImage header, under lower-case names; none for other formats."""
    if not is_volume_file(path) or path.name.lower().endswith(_NIFTI_SUFFIXES):
        return {}
    header = read_header(path)
    return header.extras | header.fields


@contextmanager
def reading(path: str | PathLike[str], what: str) -> Iterator[Path]:
    """Yields the path, and turns any failure to read it into a one-line InputError about ``what``.

    The message never holds the path, which may name the patient.
    """
    try:
        file = Path(path).expanduser()
        if not str(path) or not file.exists():
            raise InputError(f"The {what} was not found: no such file or folder.")
        if not file.is_dir() and not file.stat().st_size:
            raise InputError(f"The {what} is empty (0 bytes).")
        with quiet():
            yield file
    except OSError as error:
        raise InputError(f"The {what} cannot be read: {error.strerror or 'input failed'}.") from None
    except MemoryError:
        raise InputError(f"There is not enough free memory to read the {what}.") from None
