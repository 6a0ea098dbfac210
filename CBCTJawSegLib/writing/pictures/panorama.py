"""Draws the teeth's numbers and the canals on a panoramic view. Slicer imports this, so it loads no numba."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from ...core.result import Anatomy
from ...core.structures import CANALS, EXTRAS

COLOURS = {"automatic": "#ffe14d", "doubtful": "#ff7a45", "edited": "#7dffa0"}
_SECTION_COLOUR = "#58b7ff"


@dataclass(frozen=True)
class Panorama:
    """A thick layer along the dental arch, unrolled, with the patient's right on the left.

    Attributes:
        film: The picture, as 8-bit grey values.
        sheet_mm: The middle of the layer, as points (rows, columns, 3) in the scan. Each row is level.
    """

    film: np.ndarray
    sheet_mm: np.ndarray

    def pixel_of(self, point_mm: ArrayLike) -> tuple[float, float]:
        """Return the column and the row of the picture that show a point of the scan."""
        sheet = self.sheet_mm
        down_mm = sheet[1, 0] - sheet[0, 0]
        row = float((point_mm - sheet[0, 0]) @ down_mm / (down_mm @ down_mm))
        level = sheet[np.clip(round(row), 0, len(sheet) - 1)]
        scale = len(self.film) / len(sheet)
        return int(np.linalg.norm(point_mm - level, axis=1).argmin()) * scale, row * scale

    def picture(self, anatomy: Anatomy, section_mm: ArrayLike | None = None, size: int = 20) -> Image.Image:
        """Draw the canals, the numbers in letters of that ``size``, and a line where a section lies."""
        image = Image.fromarray(self.film).convert("RGB")
        draw = ImageDraw.Draw(image)
        if section_mm is not None:
            x, _ = self.pixel_of(section_mm)
            draw.line((x, 0, x, image.height), _SECTION_COLOUR, 4)
        for canal in anatomy.canals:
            pixels = map(self.pixel_of, canal.points_mm)
            for ends, seen in zip(pairwise(pixels), pairwise(canal.seen), strict=True):
                x, y = ends[0]
                shares = EXTRAS["canals"][CANALS[canal.side][not all(seen)]].colour
                fill = tuple(round(255 * part) for part in shares)
                if all(seen):
                    draw.line(ends, fill, 3)
                else:
                    draw.ellipse((x - 2, y - 2, x + 2, y + 2), fill)
        for tooth in anatomy.teeth:
            name = str(tooth.value) if tooth.value < 100 else "-" if tooth.value < 200 else "I"
            colour = COLOURS["doubtful" if tooth.guess else "automatic"]
            x, y = self.pixel_of(tooth.centre_mm)
            # Neighbouring numbers are drawn alternately higher and lower, so that those of the incisors do
            # not overlap.
            y += 0.6 * size * (-1) ** (tooth.value + tooth.value // 10)
            tag(draw, (x, y), name + "?" * tooth.guess, "mm", colour, size)
        tag(draw, (10, 10), "R", "la", "white", size + 8)
        tag(draw, (image.width - 10, 10), "L", "ra", "white", size + 8)
        return image


def tag(
    draw: ImageDraw.ImageDraw, at: tuple[float, float], text: str, anchor: str, colour: str, size: int = 24
) -> None:
    """Draws text with a black outline that is thick enough for it to be read on enamel."""
    draw.text(at, text, colour, ImageFont.load_default(size), anchor, stroke_width=3, stroke_fill="black")
