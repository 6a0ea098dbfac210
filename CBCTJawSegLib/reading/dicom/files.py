"""Finds the DICOM files in a folder or zip, whatever they are called, and reads their headers."""

import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any

from pydicom import Dataset
from pydicom.filereader import read_partial
from pydicom.uid import MediaStorageDirectoryStorage

from ...core.errors import InputError
from ..files import VOLUME_SUFFIXES, is_volume_file

_PIXEL_TAGS = range(0x7FE00008, 0x7FE00011)
_AFTER_THE_UIDS = range(0x00210000, 1 << 32)
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")  # How a file without a preamble begins.
_FORMATS = "A scan is NIfTI (.nii, .nii.gz), NRRD, MetaImage (.mha, .mhd) or DICOM."


@dataclass(frozen=True, eq=False)
class DicomFile:
    """A file with as much of its header as can be read. ``has_pixels`` is false if it ends before them."""

    open: Callable[[], IO[bytes]]
    name: PurePath
    header: Dataset
    has_pixels: bool

    def get(self, keyword: str) -> Any:
        return value_of(self.header, keyword)

    def text(self, keyword: str) -> str:
        value = self.get(keyword)
        return "" if value is None else str(value).strip()

    @property
    def folder(self) -> PurePath:
        return self.name.parent

    @property
    def sop_class(self) -> str:
        return str(self.get("SOPClassUID") or self._meta("MediaStorageSOPClassUID"))

    @property
    def is_directory(self) -> bool:
        return self.sop_class == MediaStorageDirectoryStorage or self.name.name.upper() == "DICOMDIR"

    @property
    def sop_instance(self) -> str:
        return str(self._meta("MediaStorageSOPInstanceUID") or self.text("SOPInstanceUID"))

    def _meta(self, keyword: str) -> str:
        return value_of(getattr(self.header, "file_meta", Dataset()), keyword) or ""


def value_of(dataset: Dataset, keyword: str) -> Any:
    """An attribute's value: None if it is absent, and its bytes if pydicom cannot convert them."""
    try:
        return dataset.get(keyword)
    except Exception:  # pydicom converts a value when it is accessed, and raises many kinds of error.
        return dataset.get_item(keyword, keep_deferred=True).value


@contextmanager
def dicom_files(path: Path, *, whole_folder: bool = False) -> Iterator[list[DicomFile]]:
    """Yields the DICOM files that a path may stand for. A zip is read in memory, and is never unpacked.

    A DICOMDIR or a single slice stands for its whole folder. A multi-frame file stands for itself and for the
    files beside it that might continue it, unless ``whole_folder`` is set.
    """
    if path.is_dir():
        yield _in_folder(path)
    elif (named := _on_disk(path)) is not None:
        if whole_folder or named.text("NumberOfFrames") in ("", "0", "1") or named.get("ConcatenationUID"):
            yield _in_folder(path.parent)
        else:
            beside = (other for other in sorted(path.parent.iterdir()) if other != path and other.is_file())
            yield [
                named,
                *(file for other in beside if _is_related(other, named) and (file := _on_disk(other))),
            ]
    elif path.suffix.lower() == ".zip" or zipfile.is_zipfile(path):
        with _opened_zip(path) as archive:
            yield _in_zip(archive)
    else:
        raise InputError(f"The file is unreadable: its format is not known. {_FORMATS}")


def _in_folder(folder: Path) -> list[DicomFile]:
    paths = []
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        paths += [path for name in names if (path := Path(parent, name)).is_file()]
    files = [file for path in sorted(paths) if (file := _on_disk(path))]
    if not files:
        inside = any(is_volume_file(path) or path.suffix.lower() == ".zip" for path in paths)
        hint = " To read a NIfTI, NRRD, MetaImage or zip file in it, name that file." if inside else ""
        raise InputError(f"The folder holds no DICOM files.{hint}" if paths else "The folder is empty.")
    return files


def _on_disk(path: Path) -> DicomFile | None:
    return _read(lambda: path.open("rb"), path)


def _is_related(path: Path, named: DicomFile) -> bool:
    """Tells whether a file shares the series or the frame of reference of ``named``.

    It reads no further than the UIDs, as the rest of an enhanced header is slow to parse.
    """
    start = _read(lambda: path.open("rb"), path, stop_at=_AFTER_THE_UIDS)
    uids = ("SeriesInstanceUID", "FrameOfReferenceUID")
    return start is not None and any(start.text(uid) == named.text(uid) != "" for uid in uids)


def _opened_zip(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
        raise InputError("The zip file is truncated or damaged. Copy it again.") from None


def _in_zip(archive: zipfile.ZipFile) -> list[DicomFile]:
    members = sorted((m for m in archive.infolist() if not m.is_dir()), key=lambda member: member.filename)
    if any(member.flag_bits & 1 for member in members):
        raise InputError("The zip file has a password. Unpack it, and give the folder.")
    known = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
    if any(member.compress_type not in known for member in members):
        raise InputError("The zip file's compression (such as Deflate64) cannot be read. Unpack it first.")
    files = [file for m in members if (file := _read(partial(archive.open, m), PurePosixPath(m.filename)))]
    if not files:
        inside = any(member.filename.lower().endswith((*VOLUME_SUFFIXES, ".zip")) for member in members)
        raise InputError("The zip file holds no DICOM files." + (" Unpack it first." if inside else ""))
    return files


def _read(
    open_file: Callable[[], IO[bytes]], name: PurePath, stop_at: range = _PIXEL_TAGS
) -> DicomFile | None:
    """Reads a file's header, or returns None if the file is not DICOM.

    A file that is named as DICOM, but ends too early to tell, counts as truncated.
    """
    reached_pixels = []

    def at_pixels(tag: int, *_: object) -> bool:
        reached_pixels.append(int(tag) in stop_at)
        return reached_pixels[-1]

    has_dicom_name = name.suffix.lower() == ".dcm" and not name.name.startswith(".")
    # Assume so until its start has been read. An unreadable slice must not pass for an unrelated file.
    is_dicom = True
    try:
        with open_file() as stream:
            start = stream.read(132)
            marked = start[128:] == b"DICM"
            if (
                not marked
                and start[:2] not in _FIRST_GROUPS
                and not (has_dicom_name and not any(start[:128]))
            ):
                return None
            is_dicom = has_dicom_name or marked
            stream.seek(0)
            header = read_partial(stream, at_pixels, force=True)  # type: ignore[arg-type]
    except Exception:  # pydicom and zipfile raise many kinds of error on a broken file.
        return DicomFile(open_file, name, Dataset(), False) if is_dicom else None
    header.filename = header.buffer = None  # type: ignore[assignment]
    file = DicomFile(open_file, name, header, any(reached_pixels))
    return file if is_dicom or file.sop_class else None
