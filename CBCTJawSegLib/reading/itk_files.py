"""NRRD and MetaImage: ITK reads them, and their text headers tell what it would silently assume."""

import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from .grid import ASK_SPACING, HeaderGrid, Stated
from .limits import check_size
from .units import unit_mm
from .voxels import rescaled

_PATIENT_SPACE = re.compile(r"ras|las|lps|(right|left)[- ]?(anterior|posterior)[- ]?superior", re.IGNORECASE)
_LONGEST_HEADER = 1 << 22


@dataclass(frozen=True)
class Header:
    """A text header's fields, under lower-case names without spaces, and the byte at which it ends."""

    kind: str
    fields: dict[str, str]
    end: int

    def first(self, *names: str) -> str:
        return next((self.fields[name] for name in names if name in self.fields), "")

    @property
    def data_file(self) -> str:
        name = self.first("datafile", "elementdatafile")
        return "" if name.upper() == "LOCAL" else name


def read_header(path: Path) -> Header:
    with path.open("rb") as file:
        kind = "NRRD" if file.peek(4)[:4] == b"NRRD" else "MetaImage"
        fields: dict[str, str] = {}
        while file.tell() < _LONGEST_HEADER and "elementdatafile" not in fields:
            line = file.readline(_LONGEST_HEADER).decode(errors="replace")
            if not line or (kind == "NRRD" and not line.strip()):
                break
            if match := re.match(r"([\w ]+)(?::=|:|=)(.*)", line):
                fields[match[1].replace(" ", "").lower()] = match[2].strip()
        return Header(kind, fields, file.tell())


def read_itk_file(path: Path, stated: Stated) -> tuple[np.ndarray, HeaderGrid]:
    """The voxels as (z, y, x), with a fourth axis if there are several channels, and their grid."""
    header = read_header(path)
    if not header.first("sizes", "dimsize"):
        raise InputError("The file is unreadable: it has no complete NRRD or MetaImage header.")
    data = path.parent / header.data_file if header.data_file else path
    if not data.is_file() and not re.search(r"^LIST|%", header.data_file):
        raise InputError(f"The data file that the {header.kind} header names is not beside it.")
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if header.kind == "NRRD" else "MetaImageIO")
    try:
        with _plainly_named(path, header) as name:
            reader.SetFileName(name)
            reader.ReadImageInformation()
            _check_shape(reader)
            grid = _grid(reader, header).completed(stated)
            _check_compression(data, header)
            image = reader.Execute()
    except (RuntimeError, zlib.error):
        # ITK's message is left out: it quotes the path, which may name the patient.
        raise InputError(
            f"The {header.kind} file is truncated or damaged. Copy or export it again."
        ) from None
    x, y, z = image.GetSize()[:3]
    voxels = sitk.GetArrayFromImage(image).reshape(z, y, x, -1)
    del image
    if voxels.dtype.kind == "c":
        raise InputError("The file holds complex voxels; grey values are needed.")
    return rescaled(voxels[..., 0] if voxels.shape[3] == 1 else voxels), grid


def _check_shape(reader: sitk.ImageFileReader) -> None:
    size = reader.GetSize()
    if len(size) < 3:
        raise InputError("The image is 2D; a 3D volume is needed.")
    if min(size) < 1:
        raise InputError("The image is empty: it has no voxels.")
    if (volumes := np.prod(size[3:])) > 1:
        raise InputError(f"The file is 4D, with {volumes} volumes; one 3D volume is needed.")
    component_bytes = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    check_size(size[:3], component_bytes * reader.GetNumberOfComponents())


def _grid(reader: sitk.ImageFileReader, header: Header) -> HeaderGrid:
    if header.kind == "NRRD":
        has_spacing = header.first("spacedirections", "spacings")
        # ITK writes a fourth axis without naming the space, which is its own: LPS.
        space = header.first("space") or ("LPS" if header.first("spacedimension") == "4" else "")
        has_direction = bool(header.first("spacedirections") and _PATIENT_SPACE.match(space))
        units = re.findall(r'"([^"]+)"', header.first("spaceunits", "units"))[:3]
    else:
        has_spacing = header.first("elementspacing", "elementsize")
        has_direction = bool(header.first("transformmatrix", "rotation", "orientation"))
        units = [header.first("distanceunits")]
    scales = {unit_mm(unit) for unit in units or ["mm"]}
    scale = scales.pop() if len(scales) == 1 else None
    if "nan" in header.first("spacings").lower().split()[:3] and len(reader.GetSize()) == 3:
        has_spacing = ""

    spacing = np.array(reader.GetSpacing()[:3])
    direction = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1))[:3, :3] * np.sign(spacing)
    return HeaderGrid(
        spacing_mm=np.abs(spacing) * (scale if scale and has_spacing else np.nan),
        direction=direction if has_direction else direction * np.nan,
        origin_mm=np.array(reader.GetOrigin()[:3]) * (scale or 1),
        no_spacing=f"The file gives no voxel size in a known unit. {ASK_SPACING}",
    )


def _check_compression(data: Path, header: Header) -> None:
    """ITK stops short of the checksum, and so reads damaged data as if it were sound."""
    if header.first("encoding", "compresseddata").lower() not in ("gzip", "gz", "true") or not data.is_file():
        return
    if header.first("lineskip", "headersize") not in ("", "0"):
        return
    with data.open("rb") as file:
        file.seek(0 if header.data_file else header.end)
        inflater = zlib.decompressobj(zlib.MAX_WBITS + 32)
        while not inflater.eof:
            if not (chunk := file.read(1 << 16)):
                raise zlib.error
            inflater.decompress(chunk)


@contextmanager
def _plainly_named(path: Path, header: Header) -> Iterator[str]:
    """The path or, if ITK cannot open it (not UTF-8; on Windows, not ASCII), that of a short-lived copy."""
    name = str(path)
    if name.encode("ascii" if os.name == "nt" else "utf-8", "ignore").decode() == name:
        yield name
        return
    with tempfile.TemporaryDirectory(prefix="cbctjawseg-") as folder:
        if header.data_file:
            shutil.copyfile(path.parent / header.data_file, Path(folder, Path(header.data_file).name))
        yield shutil.copyfile(path, os.path.join(folder, "image"))
