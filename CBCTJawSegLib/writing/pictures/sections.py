"""Draws cross-sections of the scan with the outlines of its labels, and the lines that were measured."""

from collections.abc import Iterable

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw
from scipy import ndimage

from ...anatomy.cephalometry.probing import Block
from ...anatomy.workup.types import BuriedTooth, RidgeSection, Site
from ...core.result import Result
from ...core.structures import EXTRAS
from ...geometry import Volume
from .panorama import tag
from .radiographs import tissue_levels
from .views import Picture

PIXEL_MM = 0.1
SITE_MM = (34, 48)
"""The width and the height of a site's section. Five of them fit across a page of A4."""
TOOTH_MM = (44, 44)
_BONE_COLOUR = (88, 160, 230)
_TOOTH_COLOUR = (110, 230, 180)
_LINE_COLOURS = {"height_mm": "#ffe14d", "undercut_mm": "#ff7ad9"}
_WIDTH_COLOUR = "#7dffa0"


class SectionPainter:
    def __init__(self, scan: sitk.Image, result: Result) -> None:
        self._scan = scan
        self._result = result
        self._soft, self._contrast = tissue_levels(Volume.view_of(scan), result.labels)

    def of_site(self, site: Site, section: RidgeSection) -> Picture:
        """The head is upright, and the cheek or the lip is on the left."""
        along, outward, deeper = site.place.axes
        down = deeper if site.place.jaw == "lower" else -deeper
        centre_mm = site.middle.crest_mm + (SITE_MM[1] / 2 - 9) * (site.middle.axis + deeper) / 2
        block = _block(centre_mm + section.offset_mm * along, -outward, down, SITE_MM)
        image = self._picture(block, range(1, 256))
        draw = ImageDraw.Draw(image)
        for key, line_mm in section.lines_mm.items():
            draw.line([_pixel(block, end_mm) for end_mm in line_mm], _LINE_COLOURS.get(key, _WIDTH_COLOUR), 3)
        _name_sides(
            draw,
            image,
            "cheek" if site.place.kind > 3 else "lip",
            "tongue" if site.place.jaw == "lower" else "palate",
        )
        return Picture("Middle" if not section.offset_mm else _offset_text(site, section.offset_mm), image)

    def of_tooth(self, tooth: BuriedTooth) -> list[Picture]:
        along, outward, deeper = tooth.place.axes
        down = deeper if tooth.place.jaw == "lower" else -deeper
        backward = along if tooth.place.side == "Left" else -along
        inner = "tongue" if tooth.place.jaw == "lower" else "palate"
        pictures = []
        for caption, right, below, sides in (
            ("Along the arch", backward, down, ("front", "back")),
            ("Across the arch", -outward, down, ("cheek", inner)),
            ("Level, with the front at the top", -outward, backward, ("cheek", inner)),
        ):
            image = self._picture(_block(tooth.centre_mm, right, below, TOOTH_MM), [tooth.place.number])
            _name_sides(ImageDraw.Draw(image), image, *sides)
            pictures.append(Picture(caption, image))
        return pictures

    def _picture(self, block: Block, teeth: Iterable[int]) -> Image.Image:
        grey = (section_of(self._scan, block, outside=np.nan) - self._soft) / self._contrast
        pixels = np.repeat(255 * np.nan_to_num((grey + 0.35) / 1.9).clip(0, 1)[..., None], 3, axis=2)
        extras = self._result.extras
        outlines: list[tuple[sitk.Image, Iterable[int], ArrayLike]] = [
            (self._result.labels, range(1, 256), _BONE_COLOUR),
            (extras["teeth"], teeth, _TOOTH_COLOUR),
        ]
        if "canals" in extras:
            outlines += [
                (extras["canals"], [value], np.multiply(one.colour, 255))
                for value, one in EXTRAS["canals"].items()
            ]
        for image, values, colour in outlines:
            inside = section_of(image, block, values) > 0.5
            pixels[inside & ~ndimage.binary_erosion(inside, border_value=1)] = colour
        return Image.fromarray(pixels.astype(np.uint8))


def section_of(
    image: sitk.Image, block: Block, values: Iterable[int] | None = None, outside: float = 0.0
) -> np.ndarray:
    """Sample an image on a flat block. With ``values``, sample the mask of those labels instead."""
    whole = Volume.view_of(image)
    part = whole.crop(whole.grid.box_around(block.grid.corners_mm(), 1))
    array = part.array if values is None else np.isin(part.array, list(values))
    return block.values(part.with_array(array.astype(np.float32)), outside)[0]


def _block(centre_mm: np.ndarray, right: np.ndarray, down: np.ndarray, size_mm: tuple[int, int]) -> Block:
    return Block(
        centre_mm,
        np.array([np.cross(down, right), down, right]),
        (0, size_mm[1] / 2, size_mm[0] / 2),
        PIXEL_MM,
    )


def _pixel(block: Block, point_mm: np.ndarray) -> tuple[float, float]:
    _, row, column = (block.axes @ (point_mm - block.centre_mm) + block.reach_mm) / PIXEL_MM
    return column, row


def _name_sides(draw: ImageDraw.ImageDraw, image: Image.Image, left: str, right: str) -> None:
    tag(draw, (6, image.height - 6), left, "ld", "white", 22)
    tag(draw, (image.width - 6, image.height - 6), right, "rd", "white", 22)


def _offset_text(site: Site, offset_mm: float) -> str:
    is_distal = (offset_mm > 0) == (site.place.side == "Left")
    return f"{abs(offset_mm):.0f} mm {'distal' if is_distal else 'mesial'}"
