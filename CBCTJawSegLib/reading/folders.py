"""Lists the files in a user's folder, and takes their names apart."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import InputError
from .files import VOLUME_SUFFIXES

MARKUPS_SUFFIXES = (".mrk.json", ".fcsv")
_SUFFIXES = (".seg.nrrd", *VOLUME_SUFFIXES, *MARKUPS_SUFFIXES, ".csv", ".zip", ".dcm")
_SYSTEM_NAMES = ("__macosx", "desktop.ini", "thumbs.db", "$recycle.bin", "system volume information")


def stem_of(path: Path) -> str:
    """The name without an ending that we know, such as ".nii.gz". Other dots stay."""
    suffix = next((suffix for suffix in _SUFFIXES if path.name.lower().endswith(suffix)), "")
    return path.name[: len(path.name) - len(suffix)]


def visible(folder: Path) -> list[Path]:
    """Lists a folder without hidden and system files, in natural order: case 2 comes before case 10."""

    def order(path: Path) -> tuple[list[str], str]:
        parts = re.split(r"(\d+)", path.name.casefold())
        return [part.zfill(20) if part.isdecimal() else part for part in parts], path.name

    try:
        paths = [p for p in folder.iterdir() if p.name[0] != "." and p.name.lower() not in _SYSTEM_NAMES]
    except OSError as error:
        raise InputError(f"A folder cannot be read: {error.strerror}.") from None
    # A link to a folder above would be followed for ever.
    return sorted((p for p in paths if not (p.is_symlink() and _loops(p))), key=order)


def visible_files(folder: Path) -> Iterator[Path]:
    """The files at any depth."""
    for path in visible(folder):
        yield from visible_files(path) if path.is_dir() else [path]


def _loops(link: Path) -> bool:
    return link.is_dir() and any(parent.resolve().is_relative_to(link.resolve()) for parent in link.parents)
