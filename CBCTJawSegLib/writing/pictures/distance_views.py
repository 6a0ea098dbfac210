"""Draws a surface that is coloured by its signed distances."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from ...core.meshes.surfaces import Surface
from .shading import BACKDROP, Cloud, shade
from .views import FROM_FRONT, FROM_LEFT, FROM_RIGHT, Axes, draw_text

PIXELS = 480
LIMITS_MM = (1, 2, 3, 5, 8, 12, 20)
"""The colour scale ends at the smallest of these that covers 98% of the distances, so noise stays pale."""
_STOPS = np.array(
    [(0.1, 0.25, 0.8), (0.45, 0.7, 0.95), (0.93, 0.93, 0.9), (0.98, 0.65, 0.35), (0.8, 0.1, 0.1)]
)
_BAR = 56
_VIEWS = ("the right", FROM_RIGHT), ("the front", FROM_FRONT), ("the left", FROM_LEFT)


def colour_limit_mm(distances_mm: np.ndarray) -> float:
    most = np.percentile(np.abs(distances_mm), 98)
    return float(next((limit for limit in LIMITS_MM if limit >= most), LIMITS_MM[-1]))


def distance_colours(shares: np.ndarray) -> np.ndarray:
    """Returns RGB colours that run from blue at -1, through pale at 0, to red at 1."""
    return np.stack([np.interp(shares, np.linspace(-1, 1, len(_STOPS)), part) for part in _STOPS.T], axis=-1)


def distance_picture(
    surface: Surface,
    distances_mm: np.ndarray,
    axes: np.ndarray,
    limit_mm: float,
    views: Sequence[tuple[str, Axes]] = _VIEWS,
) -> Image.Image:
    """Draws the surface in three ``views``, above a colour bar.

    The rows of ``axes`` are the head's left, posterior and superior directions.
    """
    cloud = Cloud.coloured(surface, distance_colours(distances_mm / limit_mm), PIXELS)
    sheet = Image.new("RGB", (3 * PIXELS, PIXELS + _BAR), tuple(int(255 * part) for part in BACKDROP))
    draw = ImageDraw.Draw(sheet)
    for number, (side, view) in enumerate(views):
        right, down = np.array(view) @ axes
        sheet.paste(Image.fromarray(shade(cloud, right, down, PIXELS)), (number * PIXELS, 0))
        draw_text(draw, (number * PIXELS + 10, 8), f"From {side}", "la", 20)
    bar = 255 * distance_colours(np.tile(np.linspace(-1, 1, PIXELS), (16, 1)))
    sheet.paste(Image.fromarray(bar.astype(np.uint8)), (PIXELS, PIXELS + 4))
    for share, text in ((0, f"-{limit_mm:g} mm"), (0.5, "0"), (1, f"+{limit_mm:g} mm")):
        draw_text(draw, (PIXELS * (1 + share), PIXELS + 24), text, "ma", 20)
    return sheet
