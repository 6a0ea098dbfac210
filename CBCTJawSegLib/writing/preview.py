"""The preview: all the views of a segmentation on one sheet."""

from collections.abc import Sequence
from os import PathLike

import SimpleITK as sitk
from PIL import Image, ImageDraw

from ..core.formats.notices import DISCLAIMER, SIMULATED
from ..core.landmark_types import Landmarks
from ..core.structures import STRUCTURES
from ..core.system.atomic import atomic_file
from .pictures.views import PIXELS, Picture, Views, draw_text

COLUMNS = 4
_BAND = 36
_GAP = 4


def write_preview(
    scan: sitk.Image,
    labels: sitk.Image,
    path: str | PathLike[str],
    landmarks: Landmarks | None = None,
    *,
    simulated: bool = False,
) -> None:
    """Write the preview as PNG. ``landmarks`` help to place the slices."""
    views = Views(scan, labels)
    write_sheet(views.overview(landmarks), list(views.surfaces), path, simulated=simulated)


def write_sheet(
    pictures: Sequence[Picture], values: Sequence[int], path: str | PathLike[str], *, simulated: bool = False
) -> None:
    """Write the pictures side by side, under a legend of the label ``values``."""
    pitch = PIXELS + _GAP
    sheet = Image.new(
        "RGB", (COLUMNS * pitch + _GAP, _BAND + -(-len(pictures) // COLUMNS) * pitch), "#30343c"
    )
    draw = ImageDraw.Draw(sheet)
    for number, picture in enumerate(pictures):
        left = _GAP + number % COLUMNS * pitch
        top = _BAND + number // COLUMNS * pitch
        sheet.paste(picture.image, (left, top))
        draw_text(draw, (left + 8, top + 6), picture.caption, "la")
    left = 12
    for structure in (STRUCTURES[value] for value in values):
        draw.rectangle((left, 10, left + 16, 26), tuple(round(255 * part) for part in structure.colour))
        draw_text(draw, (left + 22, 18), structure.name, "lm")
        left += 40 + 8 * len(structure.name)
    notice = f"{SIMULATED} {DISCLAIMER}" if simulated else DISCLAIMER
    draw_text(draw, (sheet.width - 12, 18), notice, "rm", 16, "#ffe14d" if simulated else "white")
    with atomic_file(path) as file:
        sheet.save(file, "PNG", compress_level=1)
