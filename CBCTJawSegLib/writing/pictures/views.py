"""The views to judge a segmentation by: shaded surfaces, and slices through the joints and the teeth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import SimpleITK as sitk
from PIL import Image, ImageDraw, ImageFont

from ...core.errors import InputError
from ...core.landmark_types import Landmarks
from ...core.meshes.surfaces import Surfaces, build_surfaces
from ...core.structures import STRUCTURES
from ...core.system.threads import all_at_once, using_threads
from .shading import Cloud, shade
from .sites import find_sites
from .slices import SliceCutter

PIXELS = 420

Axes = tuple[Sequence[float], Sequence[float]]
"""The LPS directions of a picture's right and down."""
FROM_FRONT: Axes = (1, 0, 0), (0, 0, -1)
FROM_RIGHT: Axes = (0, -1, 0), (0, 0, -1)
FROM_LEFT: Axes = (0, 1, 0), (0, 0, -1)
FROM_BELOW: Axes = (1, 0, 0), (0, 1, 0)
FROM_ABOVE: Axes = (-1, 0, 0), (0, 1, 0)
_FROM_ABOVE_RIGHT: Axes = (0.866, -0.5, 0), (-0.171, -0.296, -0.94)
NOTHING_TO_SHOW = "The segmentation is empty, so there is nothing to show."


@dataclass(frozen=True)
class Picture:
    """One view, with the patient's sides marked on it."""

    caption: str
    image: Image.Image


class Views:
    """Draws the pictures of one segmented scan, along the patient's axes whatever its stored orientation.

    Without ``surfaces`` it builds rougher ones, so a slice may lie a fraction of a voxel elsewhere.
    """

    def __init__(self, scan: sitk.Image, labels: sitk.Image, surfaces: Surfaces | None = None) -> None:
        self.surfaces = build_surfaces(labels, for_shading=True) if surfaces is None else surfaces
        if not self.surfaces:
            raise InputError(NOTHING_TO_SHOW)
        vertices = [surface.vertices_mm for surface in self.surfaces.values()]
        stride = 1 + sum(map(len, vertices)) // 50_000
        self._cutter = SliceCutter(scan, labels, np.concatenate([v[::stride] for v in vertices]))

    def overview(self, landmarks: Landmarks | None = None) -> list[Picture]:
        """The twelve pictures of the preview."""
        sites = find_sites(self.surfaces, landmarks or {})
        whole = Cloud.on(self.surfaces, PIXELS)
        lower = {value: s for value, s in self.surfaces.items() if STRUCTURES[value].jaw == "lower"}
        alone = ("Mandible alone", Cloud.on(lower, PIXELS)) if lower else ("From above", whole)
        x, y, z = sites.centre
        joints_y = (sites.right_joint[1] + sites.left_joint[1]) / 2
        across = sites.left_joint - sites.right_joint
        turn = np.clip(np.arctan2(across[1], across[0]), -0.5, 0.5)
        through_joints: Axes = (np.cos(turn), np.sin(turn), 0), FROM_FRONT[1]
        wide = partial(partial, self.slice, width_mm=sites.width_mm)
        close = partial(partial, self.slice, width_mm=min(80, sites.width_mm))
        jobs = [
            partial(_shaded, "From the right", whole, FROM_RIGHT),
            partial(_shaded, "From the front", whole, FROM_FRONT),
            partial(_shaded, "From the left", whole, FROM_LEFT),
            partial(_shaded, "From below", whole, FROM_BELOW),
            partial(_shaded, *alone, _FROM_ABOVE_RIGHT),
            close("Sagittal, right rear", sites.right_joint - (0, 10, 10), FROM_RIGHT),
            wide("Coronal, rear", (x, joints_y, z), through_joints),
            close("Sagittal, left rear", sites.left_joint - (0, 10, 10), FROM_LEFT),
            wide("Sagittal, midline", (sites.midline_x, y, z), FROM_LEFT),
            wide("Coronal, molars", (x, sites.molars_y, z), FROM_FRONT),
            wide("Axial, above the bite", (x, y, sites.upper_teeth_z), FROM_BELOW),
            wide("Axial, below the bite", (x, y, sites.lower_teeth_z), FROM_BELOW),
        ]
        with using_threads(None):
            return all_at_once(*jobs)

    def slice(
        self,
        caption: str,
        centre_mm: Sequence[float] | np.ndarray,
        axes: Axes,
        *,
        width_mm: float,
        pixels: int = PIXELS,
    ) -> Picture:
        """A slice with outlines and a 10 mm bar."""
        image = _with_sides(self._cutter.cut(centre_mm, *axes, width_mm, pixels), axes)
        draw = ImageDraw.Draw(image)
        end = pixels - 10
        draw.line((end - min(10 * pixels / width_mm, end), end, end, end), "white", 2)
        draw_text(draw, (end, end - 4), "10 mm", "rd", 12)
        return Picture(caption, image)

    def close_up(self, caption: str, point_mm: Sequence[float], axes: Axes) -> Picture:
        """A small slice with a ring around the point."""
        picture = self.slice(caption, point_mm, axes, width_mm=50, pixels=280)
        ImageDraw.Draw(picture.image).ellipse((110, 110, 169, 169), outline="#ff4dd2", width=2)
        return picture


def _shaded(caption: str, cloud: Cloud, axes: Axes) -> Picture:
    return Picture(caption, _with_sides(shade(cloud, *axes, PIXELS), axes))


def _with_sides(pixels: np.ndarray, axes: Axes) -> Image.Image:
    image = Image.fromarray(pixels)
    draw = ImageDraw.Draw(image)
    size = len(pixels)
    right, down = np.array(axes)
    draw_text(draw, (5, size / 2), _side(-right), "lm")
    draw_text(draw, (size - 5, size / 2), _side(right), "rm")
    draw_text(draw, (size / 2, size - 4), _side(down), "md")
    return image


def _side(direction: np.ndarray) -> str:
    axis = int(np.abs(direction).argmax())
    return ("LPS" if direction[axis] > 0 else "RAI")[axis]


def draw_text(
    draw: ImageDraw.ImageDraw,
    at: tuple[float, float],
    text: str,
    anchor: str,
    size: int = 15,
    fill: str = "white",
) -> None:
    draw.text(at, text, fill, ImageFont.load_default(size), anchor, stroke_width=1, stroke_fill="black")
