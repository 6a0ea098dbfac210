"""Reads NRRD files (.nrrd and .nhdr)."""

import re

import numpy as np

from ..core.errors import InputError
from ..core.voxels import blank_voxels
from .grid import ASK_ORIENTATION, ASK_SPACING, HeaderGrid, Stated
from .header_numbers import EXPORT_AGAIN, not_understood, numbers_in
from .limits import check_volume
from .text_header import Encoding, TextHeader, plain, read_voxels
from .units import unit_mm
from .voxels import rescaled

_FIELDS = re.compile(
    "type|dimension|sizes|encoding|endian|datafile|(line|byte)skip|spacings|space(dimension|units|origin|"
    "directions)?|(sample)?units|kinds|labels|center(ing)?s|thicknesses|axism(in|ax)s|(old)?m(in|ax)|content|"
    "number|blocksize|measurementframe"
)
_TYPE_NAMES = {
    "i1": "signedchar int8 int8_t",
    "u1": "uchar unsignedchar uint8 uint8_t",
    "i2": "short shortint signedshort signedshortint int16 int16_t",
    "u2": "ushort unsignedshort unsignedshortint uint16 uint16_t",
    "i4": "int signedint int32 int32_t",
    "u4": "uint unsignedint uint32 uint32_t",
    "i8": "longlong longlongint signedlonglong signedlonglongint int64 int64_t",
    "u8": "ulonglong unsignedlonglong unsignedlonglongint uint64 uint64_t",
    "f4": "float",
    "f8": "double",
}
_TYPES = {name: np.dtype(code) for code, names in _TYPE_NAMES.items() for name in names.split()}
_ENCODINGS: dict[str, Encoding] = {"raw": "raw", "gzip": "gzip", "gz": "gzip"}
_ENCODINGS |= {"ascii": "text", "text": "text", "txt": "text"}
_TO_LPS = {
    **dict.fromkeys(("lps", "leftposteriorsuperior"), (1, 1, 1)),
    **dict.fromkeys(("las", "leftanteriorsuperior"), (1, -1, 1)),
    **dict.fromkeys(("ras", "rightanteriorsuperior"), (-1, -1, 1)),
}


def read_nrrd(header: TextHeader, stated: Stated) -> tuple[np.ndarray, HeaderGrid]:
    """The voxels as (z, y, x, channel), and their grid."""
    for number, name in enumerate(header.fields, 1):
        if not _FIELDS.fullmatch(name):
            raise InputError(f"Field {number} of the NRRD header has no known name. {EXPORT_AGAIN}")
    sizes = header.integers("sizes", *header.integers("dimension"))
    if "complex" in header.text("kinds"):
        raise InputError("The file holds complex voxels; grey values are needed.")
    vectors = re.findall(r"\([^)]*\)|\S+", header.text("space directions"))
    kinds = vectors or header.text("kinds").split() or ["space"] * len(sizes)
    if len(kinds) != len(sizes):
        raise not_understood("space directions" if vectors else "kinds")
    is_spatial = [kind != "none" if vectors else kind in ("domain", "space", "time", "???") for kind in kinds]
    spatial = np.flatnonzero(is_spatial)
    channels = np.flatnonzero(np.logical_not(is_spatial))

    dtype = header.choice("type", _TYPES)
    encoding = header.choice("encoding", _ENCODINGS)
    if dtype.itemsize > 1 and encoding != "text":
        dtype = header.choice("endian", {"little": dtype.newbyteorder("<"), "big": dtype.newbyteorder(">")})
    size = [sizes[axis] for axis in spatial]
    check_volume(size, dtype.itemsize * int(np.prod([sizes[axis] for axis in channels])))
    grid = _grid(header, spatial[:3], vectors, stated).completed(stated)

    stored = blank_voxels(sizes[::-1], dtype)
    (lines,) = header.integers("line skip", 1, 0)
    (skip,) = header.integers("byte skip", 1, 0, least=-1)
    read_voxels(header, stored, encoding, skip_lines=lines, skip_bytes=skip)
    return rescaled(stored.T.transpose(*spatial[::-1], *channels).reshape(*size[2::-1], -1)), grid


def _grid(header: TextHeader, axes: np.ndarray, vectors: list[str], stated: Stated) -> HeaderGrid:
    # ITK names no space when it writes a 4D file. Its space is always LPS.
    space = plain(header.text("space")).replace("-", "") or "lpst" * (header.text("space dimension") == "4")
    in_space = re.sub("t(ime)?$", "", space)
    (count,) = header.integers("space dimension", 1, 3 + (in_space != space), least=3)
    signs = np.array(_TO_LPS.get(in_space, (1, 1, 1)))

    def vector(text: str, field: str, advice: str = EXPORT_AGAIN) -> np.ndarray:
        return numbers_in(re.sub("[(,)]", " ", text), count, field, advice)[:3] * signs

    steps = np.full((3, 3), np.nan)
    spacing = np.full(3, np.nan)
    if vectors and not (stated.orientation and stated.spacing_mm):
        advice = f"{ASK_SPACING} {ASK_ORIENTATION}"
        steps = np.column_stack([vector(vectors[axis], "space directions", advice) for axis in axes])
        spacing = np.linalg.norm(steps, axis=0)
    elif (words := header.text("spacings").split()) and not stated.spacing_mm:
        wanted = " ".join(word for axis, word in enumerate(words) if axis in axes)
        spacing = np.abs(numbers_in(wanted, 3, "spacings", ASK_SPACING))
    origin = header.text("space origin")
    units = re.findall(r'[^"\s]+', header.text(header.first("space units", "units")))[:3]
    scales = {unit_mm(unit) for unit in units or ["mm"]}
    scale = scales.pop() if len(scales) == 1 else None
    return HeaderGrid(
        spacing_mm=spacing * (scale or np.nan),
        direction=steps / spacing * (1 if in_space in _TO_LPS else np.nan),
        origin_mm=vector(origin, "space origin") * (scale or 1) if origin else np.zeros(3),
        no_spacing=f'The file gives no voxel size in a known unit ("space units"). {ASK_SPACING}',
        no_direction=f'The file gives no orientation ("space", "space directions"). {ASK_ORIENTATION}',
    )
