"""The air in a head, as signed distances. Three of the four CTs are of cadavers, whose airways are shut."""

import numpy as np

from CBCTJawSegLib.geometry import Grid
from CBCTJawSegLib.model.head_model import head_model
from CBCTJawSegLib.model.render import occlusal_height_mm

from .fields import coarse_points_mm, smoothly
from .person import Person
from .truth import AIR, PHARYNX, SINUS

PHARYNX_MM = np.array(
    [(-75, 50, 62, 7), (-45, 45, 58, 13), (-22, 42, 56, 15), (-5, 45, 55, 11), (8, 43, 55, 11),
     (18, 36, 54, 13), (25, 26, 52, 14), (33, 24, 45, 13), (39, 28, 32, 8)]
)  # fmt: skip
"""Model-labelled. At each height in the model: the front wall, the back wall, and half the width."""


def airway_mm(person: Person, grid: Grid) -> np.ndarray:
    """The rough signed distance to the pharynx and to the passages of the nose."""
    rng = person.rng("airway")
    heights, front, back, half_width = PHARYNX_MM.T
    depth = (back - front) * rng.uniform(0.55, 1.3) * rng.uniform(0.75, 1.25, len(heights))
    front = np.where(heights < 20, back - depth, front)
    back = back + rng.normal(-1, 1.2, len(heights))
    half_width = half_width * rng.uniform(0.75, 1.3) * rng.uniform(0.85, 1.15, len(heights))
    passage_mm = rng.uniform(0.8, 2.2)

    def on(coarse: Grid) -> np.ndarray:
        x, y, z = np.moveaxis(person.in_model("upper", coarse.points_mm()), -1, 0)
        half_depth = np.maximum(np.interp(z, heights, (back - front) / 2), 1)
        behind = (y - np.interp(z, heights, (back + front) / 2)) / half_depth
        aside = x / np.interp(z, heights, half_width)
        pharynx_mm = (np.cbrt(np.abs(behind) ** 3 + np.abs(aside) ** 3) - 1) * half_depth
        # On each side: a slit beside the septum, and a passage under each of two conchae.
        slit_mm = np.maximum(np.abs(np.abs(x) - 4) - passage_mm, np.abs(z - 40) - 16)
        under_conchae_mm = np.minimum(np.abs(z - 26), np.abs(z - 38)) - passage_mm
        nose_mm = np.minimum(slit_mm, np.maximum(under_conchae_mm, np.abs(np.abs(x) - 8) - 5))
        outline_mm = np.maximum(np.interp(z, (24, 38, 56), (-30, -26, -10)) - y, y - 30)
        return np.minimum(np.maximum(pharynx_mm, z - heights[-1]), np.maximum(nose_mm, outline_mm))

    return smoothly(grid, on)


def mouth_air_mm(person: Person, grid: Grid) -> np.ndarray:
    """The rough signed distance to the air around the crowns and over the tongue."""
    rng = person.rng("mouth")
    half_open_mm = person.opening_mm / 2

    def on(coarse: Grid) -> np.ndarray:
        points = person.in_model("upper", coarse.points_mm())
        height = occlusal_height_mm(head_model(), points) + half_open_mm
        outward = (np.hypot(points[..., 0] / 31, (points[..., 1] - 8) / 33) - 1) * 30
        across = np.abs(outward + 5) - rng.uniform(5, 11)
        arches = np.maximum(across, np.abs(height) - half_open_mm - rng.uniform(2, 8))
        palate = np.maximum(outward + 10, rng.uniform(2, 30) - height - half_open_mm)
        return np.minimum(arches + rng.uniform(-1, 6), np.maximum(palate, height - 17 - half_open_mm))

    return smoothly(grid, on)


def air_labels(person: Person, grid: Grid, sinus_mm: np.ndarray, airway: np.ndarray) -> np.ndarray:
    """The label that air would have at each voxel. The pharynx begins at the palate's rear end."""
    x, y, z = np.moveaxis(person.in_model("upper", coarse_points_mm(grid)), -1, 0)
    behind_palate = smoothly(grid, lambda _: y - head_model().landmarks_mm["PNS"][1]) > 0
    in_maxilla = smoothly(grid, lambda _: np.minimum.reduce([np.abs(x) - 11, 30 - y, 52 - z])) > 0
    labels = np.full(grid.shape, AIR, np.uint8)
    labels[behind_palate & (airway < 3)] = PHARYNX
    labels[in_maxilla & (sinus_mm < 0.5)] = SINUS
    return labels
