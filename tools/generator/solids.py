"""Simple solids, painted from their signed distances."""

from collections.abc import Callable

import numpy as np

from .truth import FOREIGN, Canvas


def to_segment_mm(points: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    along = (end - start).astype(np.float32)
    offsets = points - start.astype(np.float32)
    offsets -= np.clip(offsets @ along / (along @ along + 1e-6), 0, 1)[..., None] * along
    return np.sqrt(np.einsum("...i,...i", offsets, offsets))


def paint_solid(
    canvas: Canvas, around: np.ndarray, reach_mm: float, distance: Callable[[np.ndarray], np.ndarray],
    hu: float, *, over: tuple[int, ...] = (), label: int = FOREIGN,
) -> None:  # fmt: skip
    """Paint a solid that lies within reach of some points; if ``over`` names labels, on those alone."""
    part = canvas.crop(canvas.grid.box_around(around, reach_mm + 1))
    if part.hu.size:
        away = distance(part.grid.points_mm())
        at = np.nonzero((away < part.voxel_mm) & (np.isin(part.labels, over) if over else True))
        part.paint(at, away[at], hu, label)


def paint_rod(
    canvas: Canvas, start: np.ndarray, end: np.ndarray, radius_mm: float, hu: float,
    *, over: tuple[int, ...] = (), label: int = FOREIGN,
) -> None:  # fmt: skip
    def distance(points: np.ndarray) -> np.ndarray:
        return to_segment_mm(points, start, end) - radius_mm

    paint_solid(canvas, np.array([start, end]), radius_mm, distance, hu, over=over, label=label)
