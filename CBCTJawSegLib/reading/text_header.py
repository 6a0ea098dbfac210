"""The text header of an NRRD or MetaImage file, and the voxels that it describes.

ITK's readers are not used. They take a number that they cannot parse for 0, ignore surplus data and
checksums, and on Windows cannot open a path with a letter outside ASCII.
"""

import io
import re
import zlib
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np

from ..core.errors import InputError
from ..core.formats.compression import decompressing
from .header_numbers import EXPORT_AGAIN, not_understood, numbers_in
from .voxels import fill

Encoding = Literal["raw", "gzip", "zlib", "text"]
_Meaning = TypeVar("_Meaning")

_LONGEST_HEADER_BYTES = 1 << 22  # A segmentation with a thousand segments has a tenth of this.
_LINES = {"NRRD": re.compile(r"(.*?)(:=|:)(.*)"), "MetaImage": re.compile(r"(.*?)([=:])(.*)")}


@dataclass(frozen=True)
class TextHeader:
    """Names are in lower case and without spaces.

    Attributes:
        extras: NRRD's free ``key:=value`` pairs.
        listed: The lines that follow a data file called LIST.
        end: The byte at which the header ends.
    """

    path: Path
    kind: str
    fields: dict[str, str]
    extras: dict[str, str]
    listed: list[str]
    end: int

    def text(self, name: str) -> str:
        return self.fields.get(plain(name), "")

    def first(self, *names: str) -> str:
        """The first of these synonyms that the header uses; empty if it uses none."""
        return next((name for name in names if self.text(name)), "")

    def numbers(self, name: str, count: int, default: float, advice: str = EXPORT_AGAIN) -> np.ndarray:
        return (
            numbers_in(self.text(name), count, name, advice) if self.text(name) else np.full(count, default)
        )

    def integers(self, name: str, count: int = 1, default: float = np.nan, least: int = 0) -> list[int]:
        numbers = self.numbers(name, count, default)
        if not ((numbers >= least) & (numbers % 1 == 0)).all():
            raise not_understood(name)
        return [int(number) for number in numbers]

    def choice(self, name: str, meanings: Mapping[str, _Meaning]) -> _Meaning:
        if (word := plain(self.text(name))) not in meanings:
            raise not_understood(name)
        return meanings[word]


def plain(name: str) -> str:
    return "".join(name.split()).lower()


def read_header(path: Path) -> TextHeader:
    fields: dict[str, str] = {}
    extras: dict[str, str] = {}
    with path.open("rb") as file:
        kind = "NRRD" if file.peek(4).startswith(b"NRRD") else "MetaImage"
        data_file = ""
        while file.tell() < _LONGEST_HEADER_BYTES and not data_file.startswith("LIST"):
            line = file.readline(_LONGEST_HEADER_BYTES).decode("utf-8-sig", "replace")
            if not line or (kind == "NRRD" and not line.strip()):
                break
            if line.startswith(("#", "NRRD0")) or not line.strip():
                continue
            match = _LINES[kind].match(line)
            name, mark, value = match.groups() if match else (line, "", "")
            (extras if mark == ":=" else fields)[plain(name)] = value.strip()
            data_file = fields.get("datafile") or fields.get("elementdatafile", "")
            if "elementdatafile" in fields:
                break
        end = file.tell()
        rest = file.read(_LONGEST_HEADER_BYTES) if data_file.startswith("LIST") else b""
    listed = [line.strip() for line in rest.decode(errors="replace").splitlines() if line.strip()]
    return TextHeader(path, kind, fields, extras, listed, end)


def read_voxels(
    header: TextHeader, voxels: np.ndarray, encoding: Encoding, *, skip_lines: int = 0, skip_bytes: int = 0
) -> None:
    """Fill ``voxels`` from the header's data files. ``skip_bytes`` is -1 for data at the end of each."""
    paths = _data_files(header, len(voxels))
    if len(voxels) % len(paths):
        raise InputError(f"The header names {len(paths)} data files for {len(voxels)} slices. {EXPORT_AGAIN}")
    for path, part in zip(paths, np.split(voxels, len(paths)), strict=True):
        if not path.is_file():
            raise InputError(f"A data file that the {header.kind} header names is not beside it.")
        with path.open("rb") as file, ExitStack() as opened:
            file.seek(header.end if path == header.path else 0)
            for _ in range(skip_lines):
                file.readline()
            stream: io.BufferedIOBase = (
                opened.enter_context(decompressing(file)) if encoding == "gzip" else file
            )
            if skip_bytes < 0 and encoding == "raw":
                file.seek(max(file.tell(), path.stat().st_size - part.nbytes))
            stream.read(max(skip_bytes, 0))
            if encoding == "zlib":
                stream = io.BytesIO(zlib.decompress(file.read(), zlib.MAX_WBITS + 32, part.nbytes))
            elif encoding == "text":
                stream = io.BytesIO(_from_text(file.read(), part.dtype))
            fill(part, stream)


def _data_files(header: TextHeader, slices: int) -> list[Path]:
    """One file, a list, or a pattern such as ``slice%03d.raw 1 400 1``."""
    name = header.text(header.first("data file", "ElementDataFile"))
    if name.upper() in ("", "LOCAL"):
        return [header.path]
    names = header.listed
    if pattern := re.fullmatch(r"([^%]*%\d*d[^%]*?)(?:\s+(-?\d+)\s+(-?\d+)\s+(-?[1-9]\d*)(?:\s+\d)?)?", name):
        first, last, step = map(int, pattern.groups()[1:]) if pattern[2] else (1, slices, 1)
        names = [pattern[1] % number for number in range(first, last + np.sign(step), step)[: slices + 1]]
    return [header.path.parent / each for each in names or [name]]


def _from_text(data: bytes, dtype: np.dtype) -> bytes:
    try:
        return np.array(data.split()).astype(dtype).tobytes()
    except (ValueError, OverflowError):
        raise InputError("The file's voxels are text, but not all are numbers of the stated type.") from None
