"""Where the head model lies in a segmented scan, and where that scan has any data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull, QhullError

from ...core.errors import InputError
from ...core.landmark_types import DEFINITIONS
from ...core.numerics.rotations import fit_rigid
from ...core.result import Result
from ...core.structures import MAXILLA, STRUCTURES
from ...geometry import Grid, Volume, apply
from ...model.head_model import head_model

HEAD_SIZES = (0.45, 1.6)
"""From an infant to well over any adult, as a share of the model."""
_FACE_MM = {"upper": ((0.0, 25.0, 35.0), 65.0), "lower": ((0.0, 15.0, -5.0), 55.0)}
"""The centre and radius of the part of the model that a jaw's pose is taken from."""
_NEIGHBOURHOOD_MM = 5.0
"""About the spacing of a result's displacement fields."""
_FIELD_STEP_MM = 1.5
_CELL_MM = 4.0


class Unplaced(InputError):
    """The result does not say where the head lies."""


@dataclass(frozen=True)
class Placement:
    """One jaw of the model in a scan, from pairs of points (n, 3) that correspond."""

    model_mm: np.ndarray
    scan_mm: np.ndarray

    @classmethod
    def of(cls, result: Result, bone: int = MAXILLA) -> "Placement":
        """From the result's displacement field for that bone, or without one from its landmarks."""
        placement = cls._paired(result, bone)
        if not HEAD_SIZES[0] <= placement.size <= HEAD_SIZES[1]:
            raise Unplaced("The head's position is not known: its landmarks do not lie as on a head.")
        return placement

    @classmethod
    def _paired(cls, result: Result, bone: int) -> "Placement":
        structure = STRUCTURES[bone]
        if structure.key in result.transforms:
            field = Volume.of(result.transforms[structure.key])
            scan = field.grid.points_mm().reshape(-1, 3).astype(float)
            model = scan + field.array.reshape(-1, 3)
            centre, radius = _FACE_MM[structure.jaw]
            near = np.linalg.norm(model - centre, axis=1) < radius + 15
            if near.sum() >= 3:
                return cls(model[near], scan[near])
        placed = {
            n: p for n, point in result.landmarks.items() if n in DEFINITIONS and (p := point.position_mm)
        }
        own = [label for label in placed if DEFINITIONS[label].jaw == structure.jaw]
        labels = own if len(own) >= 4 else list(placed)
        if len(labels) < 3:
            raise Unplaced("The head's position is not known: segment the scan, or place three landmarks.")
        return cls(
            np.array([head_model().landmarks_mm[n] for n in labels]), np.array([placed[n] for n in labels])
        )

    @cached_property
    def similarity(self) -> np.ndarray:
        """The 4 x 4 matrix from model to scan that only turns, shifts and enlarges."""
        return fit_rigid(self.model_mm, self.scan_mm, scaled=True)

    @property
    def size(self) -> float:
        """Of this head, over the model's."""
        return float(np.linalg.norm(self.similarity[:3, 0]))

    @property
    def axes(self) -> np.ndarray:
        """Rows: the model's left, back and up, as directions in the scan."""
        return self.similarity[:3, :3].T / self.size

    def to_scan(self, model_mm: ArrayLike) -> np.ndarray:
        """One point, by the similarity and by how the pairs around it depart from that."""
        weights = (1 + ((self.model_mm - model_mm) ** 2).sum(axis=1) / _NEIGHBOURHOOD_MM**2) ** -4.0
        return apply(self.similarity, model_mm) + weights @ self._departures_mm / weights.sum()

    def to_model(self, scan_mm: ArrayLike) -> np.ndarray:
        """Any number of points, by the similarity alone."""
        return apply(np.linalg.inv(self.similarity), scan_mm)

    @cached_property
    def _departures_mm(self) -> np.ndarray:
        return self.scan_mm - apply(self.similarity, self.model_mm)


@dataclass(frozen=True)
class Field:
    """The convex region that a scan has data for: its box, less the padding around a cylinder or a ball."""

    faces: np.ndarray
    """Rows of an outward unit normal and an offset."""

    @classmethod
    def of_grid(cls, grid: Grid) -> "Field":
        return cls(
            ConvexHull(grid.crop(tuple(slice(0, max(n, 2)) for n in grid.shape)).corners_mm()).equations
        )

    @classmethod
    def of(cls, scan: sitk.Image) -> "Field":
        grid = Grid.of(scan)
        array = sitk.GetArrayViewFromImage(scan)
        values, counts = np.unique(array[np.ix_(*[[0, -1]] * 3)], return_counts=True)
        z, y = (
            np.linspace(0, n - 1, int(n * mm / _FIELD_STEP_MM) + 2).round().astype(int)
            for n, mm in zip(grid.shape[:2], grid.spacing_mm, strict=False)
        )
        rows = array[np.ix_(z, y)]
        measured = (rows != values[counts.argmax()]) & np.isfinite(rows)
        k, j = np.nonzero(measured.any(axis=2))
        ends = measured[k, j].argmax(axis=1), grid.shape[2] - 1 - measured[k, j, ::-1].argmax(axis=1)
        index = np.concatenate([np.column_stack([z[k], y[j], x]) for x in ends])
        try:
            return cls(np.unique(ConvexHull(apply(grid.index_to_mm, index)).equations.round(6), axis=0))
        except (QhullError, ValueError):
            return cls.of_grid(grid)

    def depth_mm(self, points_mm: ArrayLike) -> np.ndarray:
        """How far inside each point is; negative outside."""
        points = np.asarray(points_mm, np.float32)
        faces = self.faces.astype(np.float32)
        rows = points.reshape(-1, 3)
        parts = np.array_split(rows, 1 + len(rows) // 4096)
        depths = [-(part @ faces[:, :3].T + faces[:, 3]).max(axis=1) for part in parts]
        return np.concatenate(depths).reshape(points.shape[:-1])

    def holds(self, points_mm: np.ndarray, margin_mm: float) -> np.ndarray:
        """Whether each of many points (n, 3) is that far inside. Only those near the edge take time."""
        if not len(points_mm):
            return np.zeros(0, bool)
        low = points_mm.min(axis=0)
        cells = ((points_mm - low) / _CELL_MM).astype(int)
        centres = low + (np.moveaxis(np.indices(cells.max(axis=0) + 1), 0, -1) + 0.5) * _CELL_MM
        depths = self.depth_mm(centres)[tuple(cells.T)]
        unsure = np.abs(depths - margin_mm) < _CELL_MM
        depths[unsure] = self.depth_mm(points_mm[unsure])
        return depths > margin_mm
