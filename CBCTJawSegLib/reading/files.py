"""Paths as users give them, and the formats that keep a whole volume in one file."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np

from ..errors import InputError
from .grid import HeaderGrid, Stated
from .itk_files import read_header, read_itk_file
from .nifti import read_nifti
from .quiet import quiet

_NIFTI_SUFFIXES = (".nii", ".nii.gz")
VOLUME_SUFFIXES = (*_NIFTI_SUFFIXES, ".nrrd", ".nhdr", ".mha", ".mhd")


def is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(VOLUME_SUFFIXES) and not path.is_dir()


def read_volume_file(path: Path, stated: Stated) -> tuple[np.ndarray, HeaderGrid]:
    """The voxels of a NIfTI, NRRD or MetaImage file as (z, y, x) or (z, y, x, channel), and their grid."""
    return (read_nifti if path.name.lower().endswith(_NIFTI_SUFFIXES) else read_itk_file)(path, stated)


def header_fields(path: Path) -> dict[str, str]:
    """The fields of an NRRD or MetaImage header, under lower-case names; none for other formats."""
    has_text = is_volume_file(path) and not path.name.lower().endswith(_NIFTI_SUFFIXES)
    return read_header(path).fields if has_text else {}


@contextmanager
def reading(path: str | PathLike[str], what: str) -> Iterator[Path]:
    """Turn the system's failures into one line about ``what``, without the path: it may name the patient."""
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
