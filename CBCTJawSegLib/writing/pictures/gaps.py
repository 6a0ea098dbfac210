"""The picture of a root's closest approach to the mandibular canal."""

import numpy as np
import SimpleITK as sitk
from PIL import Image, ImageDraw
from scipy import ndimage

from ...anatomy.cephalometry.probing import Block
from ...anatomy.tubes import centre_line, nearest_canal
from ...core.result import Result, Tooth
from ...core.structures import CANALS, EXTRAS
from .sections import section_of
from .views import Picture

PIXEL_MM = 0.08
HALF_MM = 12.0
TOOTH_COLOUR = (110, 230, 180)


def gap_picture(scan: sitk.Image, result: Result, tooth: Tooth) -> Picture:
    """Draw the section across the canal through the gap, with the root above the canal."""
    centre_mm = np.array(tooth.canal_at_mm)
    canal = nearest_canal(result.anatomy.canals, centre_mm)
    line, _ = centre_line(canal)
    nearest = int(np.linalg.norm(line - centre_mm, axis=1).argmin())
    along = line[min(nearest + 5, len(line) - 1)] - line[max(nearest - 5, 0)]
    along /= np.linalg.norm(along)
    down = line[nearest] - tooth.centre_mm
    down -= (down @ along) * along
    down /= np.linalg.norm(down)
    block = Block(centre_mm, np.array([along, down, np.cross(down, along)]), (0, HALF_MM, HALF_MM), PIXEL_MM)

    grey = section_of(scan, block)
    low, high = np.percentile(grey, (2, 99))
    pixels = np.repeat(255 * ((grey - low) / (high - low + 1e-6)).clip(0, 1)[..., None], 3, axis=2)
    if "teeth" in result.extras:
        inside = section_of(result.extras["teeth"], block, [tooth.value]) > 0.5
        pixels[inside & ~ndimage.binary_erosion(inside, border_value=1)] = TOOTH_COLOUR
    image = Image.fromarray(pixels.astype(np.uint8))
    row, column = (block.axes[1:] @ (line[nearest] - centre_mm) + HALF_MM) / PIXEL_MM
    radius = canal.radius_mm / PIXEL_MM
    colour = EXTRAS["canals"][CANALS[canal.side][not tooth.canal_seen]].colour
    ImageDraw.Draw(image).ellipse(
        (column - radius, row - radius, column + radius, row + radius),
        outline=tuple(round(255 * part) for part in colour),
    )
    return Picture(f"{EXTRAS['teeth'][tooth.value].name}: {tooth.canal_mm:.1f} mm", image)
