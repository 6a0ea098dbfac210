"""What clinics scan, imitated on head CTs: small tilted fields, 8 bits, padding, a chin rest, metal."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.geometry import Grid, Volume, about, apply


@dataclass(frozen=True, kw_only=True)
class Degradation:
    """A cylinder around a point of the head. Grey values are in Hounsfield units until the window is applied.

    Attributes:
        shift_mm: Of the cylinder's centre from the point.
        tilt_deg: Pitch, roll and yaw of the head in the new scan.
        window: The values that become 0 and 255; None keeps 16 bits and pads with -3024.
        shading: How much darker the middle of the field is than its rim.
    """

    diameter_mm: float = 120.0
    height_mm: float = 90.0
    voxel_mm: float = 0.8
    shift_mm: tuple[float, float, float] = (0.0, 15.0, 0.0)
    tilt_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)
    window: tuple[float, float] | None = (-700.0, 2200.0)
    noise: float = 40.0
    shading: float = 120.0
    chin_rest: bool = True

    def scan_to_source(self, centre_mm: ArrayLike) -> np.ndarray:
        return about(np.zeros(3), rotation(*self.tilt_deg).T, np.add(centre_mm, self.shift_mm))

    def grid(self) -> Grid:
        half = np.array([self.diameter_mm, self.diameter_mm, self.height_mm]) / 2
        return Grid.spanning(-half, half, self.voxel_mm)

    def inside(self, points_mm: np.ndarray) -> np.ndarray:
        within = np.hypot(points_mm[..., 0], points_mm[..., 1]) < self.diameter_mm / 2
        return within & (np.abs(points_mm[..., 2]) <= self.height_mm / 2 + self.voxel_mm)

    def labels(self, source: Volume, centre_mm: ArrayLike) -> Volume:
        pulled = self._onto(centre_mm).labels(source)
        return pulled.with_array(pulled.array * self.inside(pulled.grid.points_mm()))

    def scan(self, source: Volume, centre_mm: ArrayLike) -> Volume:
        scan = self._onto(centre_mm).values(source, outside=-1000)
        points = scan.grid.points_mm()
        values = np.maximum(scan.array, -1000)
        if self.chin_rest:
            values[
                (values < -600) & (points[..., 2] < 14 - self.height_mm / 2) & (np.abs(points[..., 0]) < 25)
            ] = 250
        values -= self.shading * (1 - (points[..., :2] ** 2).sum(axis=-1) / (self.diameter_mm / 2) ** 2)
        values += np.random.default_rng(0).normal(0, self.noise, values.shape)
        if self.window is None:
            return scan.with_array(np.where(self.inside(points), values, -3024).astype(np.int16))
        stretched = (values - self.window[0]) * 255 / (self.window[1] - self.window[0])
        return scan.with_array((stretched.clip(0, 255) * self.inside(points)).astype(np.uint8))

    def _onto(self, centre_mm: ArrayLike) -> Resampler:
        return Resampler(self.grid(), lambda points: apply(self.scan_to_source(centre_mm), points))
