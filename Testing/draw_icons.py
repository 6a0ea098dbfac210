"""Draws the module's icon and the landmark diagrams from the labels of the demo scan."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image, ImageDraw, ImageFont, ImageOps
from scipy import ndimage

from CBCTJawSegLib.core.landmark_types import DEFINITIONS
from CBCTJawSegLib.core.structures import JAW_OF, STRUCTURES

PIXELS = 256
SIDE = 128
BONE = (0.86, 0.8, 0.68)
TOOTH = (1.0, 1.0, 1.0)
FRONT = 0
RIGHT = 90
LEFT = -90
_VIEWS = {"RGo": RIGHT, "LGo": LEFT, "UR6MB": 65, "LR6MB": 65, "UL6MB": -65, "LL6MB": -65}
_CUT_OPEN = ("PNS", "UR1R", "LR1R", "UR1O", "LR1O")


def view_of(labels, centre_mm, width_mm, turn_degrees, colours, cut=False):
    """The labels seen from the front, or turned towards the right side; ``cut`` opens them at the centre."""
    sin = np.sin(np.radians(turn_degrees))
    cos = np.cos(np.radians(turn_degrees))
    axes = np.array([[cos, -sin, 0], [0, 0, -1], [sin, cos, 0]])  # right, down and away on the screen, in LPS
    step = width_mm / PIXELS
    near_mm = 0 if cut else 110
    corner = centre_mm - width_mm / 2 * (axes[0] + axes[1]) - near_mm * axes[2]
    size = [PIXELS, PIXELS, int((near_mm + 70) / 0.5)]
    grid = [
        size,
        sitk.Transform(),
        sitk.sitkLinear,
        corner.tolist(),
        [step, step, 0.5],
        axes.T.ravel().tolist(),
    ]

    smooth = sitk.SmoothingRecursiveGaussian(sitk.Cast(labels > 0, sitk.sitkFloat32), 0.6)
    solid = sitk.GetArrayFromImage(sitk.Resample(smooth, *grid))
    depth = (solid > 0.4).argmax(axis=0)
    hit = solid.max(axis=0) > 0.4
    at = (depth, *np.indices(depth.shape))
    slopes = [np.gradient(solid, spacing, axis=axis)[at] for axis, spacing in enumerate((0.5, step, step))]
    facing = np.abs(slopes[0]) / (np.linalg.norm(slopes, axis=0) + 1e-6)
    light = (0.45 + 0.55 * ndimage.gaussian_filter(facing, 1)) * np.interp(
        depth / 2 - near_mm, [0, 70], [1, 0.6]
    )
    light = np.where(depth == 0, 1.0, light * (0.7 if cut else 1))
    grid[2] = sitk.sitkNearestNeighbor
    values = sitk.GetArrayFromImage(sitk.Resample(labels, *grid))
    under = [values[np.minimum(depth + deeper, len(values) - 1), at[1], at[2]] for deeper in range(3)]
    value = np.maximum(np.max(under, axis=0), 1) - 1
    pixels = np.dstack([np.array(colours)[value] * light[..., None], hit])
    return Image.fromarray((255 * pixels).astype(np.uint8))


def diagram(labels, landmarks, label):
    at = np.array(landmarks[label].position_mm)
    cut = label in _CUT_OPEN
    turn = RIGHT if cut else _VIEWS.get(label, FRONT)
    close = DEFINITIONS[label].on_tooth
    middle = np.mean([landmarks[name].position_mm for name in ("N", "Me", "PNS")], axis=0)
    centre = at if close or cut else (2 * middle + at) / 3
    width_mm = 70 if close else 150
    colours = np.array([BONE, BONE, TOOTH, TOOTH])
    if close:  # the other jaw is dimmed, or an upper and a lower cusp would look the same
        colours[int(DEFINITIONS[label].jaw == "upper") :: 2] *= 0.45
    picture = Image.new("RGBA", (PIXELS, PIXELS), (44, 48, 60, 255))
    picture.alpha_composite(view_of(labels, centre, width_mm, turn, colours, cut))
    offset = (at - centre) * PIXELS / width_mm
    x = PIXELS / 2 + offset[0] * np.cos(np.radians(turn)) - offset[1] * np.sin(np.radians(turn))
    y = PIXELS / 2 - offset[2]
    draw = ImageDraw.Draw(picture)
    font = ImageFont.load_default(30)
    draw.ellipse([x - 12, y - 12, x + 12, y + 12], fill=(255, 40, 110), outline="black", width=2)
    sides = ("R", "L") if turn == FRONT else ("R" if turn > 0 else "L", "")
    sides = ("", "") if label == "PNS" else sides
    for text, place, anchor in zip(sides, (10, PIXELS - 10), ("ld", "rd"), strict=True):
        draw.text((place, PIXELS - 6), text, font=font, anchor=anchor, stroke_width=3, stroke_fill="black")
    return (
        picture.convert("RGB")
        .resize((SIDE, SIDE), Image.Resampling.LANCZOS)
        .quantize(64, Image.Quantize.MAXCOVERAGE, kmeans=4)
    )


def draw_icons(root):
    from CBCTJawSegLib.model.demo import demo_scan

    demo = demo_scan()
    icons = root / "CBCTJawSeg" / "Resources" / "Icons"
    for label in DEFINITIONS:
        diagram(demo.labels, demo.landmarks, label).save(icons / "Landmarks" / f"{label}.png", optimize=True)
    centre = np.mean(
        [demo.landmarks[label].position_mm for label in ("N", "Me", "PNS", "RGo", "LGo")], axis=0
    )
    colours = [STRUCTURES[JAW_OF[value]].colour if value < 3 else TOOTH for value in STRUCTURES]
    skull = view_of(demo.labels, centre, 220, 35, colours)
    icon = ImageOps.pad(skull.crop(skull.getbbox()), (SIDE, SIDE), Image.Resampling.LANCZOS)
    for path in (icons / "CBCTJawSeg.png", root / "Resources" / "CBCTJawSeg.png"):
        icon.save(path, optimize=True)


if __name__ == "__main__":
    draw_icons(Path(__file__).resolve().parents[1])
