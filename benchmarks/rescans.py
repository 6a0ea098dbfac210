"""Second scans of a real patient, with known motions: turned, noisier, in a small field, or operated on."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from CBCTJawSegLib.anatomy.cephalometry.placement import Placement
from CBCTJawSegLib.core.filters import dilate
from CBCTJawSegLib.core.numerics.labels import jaw_mask
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.result import Result
from CBCTJawSegLib.core.sampling import Resampler, sample
from CBCTJawSegLib.core.structures import MANDIBLE
from CBCTJawSegLib.geometry import Grid, Volume, about, apply

NOISE = 0.1
"""Added noise, as a share of the contrast between soft tissue and the mandible."""
SPLIT_IN_MODEL_MM = 24.0
"""How far back the mandible is cut for an advancement: behind the last molars."""


@dataclass(frozen=True)
class Rescan:
    """``turn_deg`` is pitch, roll and yaw about the bite. ``small`` is an 8-bit field of 12 x 9 cm."""

    turn_deg: tuple[float, float, float]
    shift_mm: tuple[float, float, float]
    seed: int
    small: bool = False
    advance_mm: float = 0.0

    def motion(self, result: Result) -> np.ndarray:
        """From the source scan to this one."""
        return about(_bite_mm(result), rotation(*self.turn_deg), self.shift_mm)

    def of(self, scan: sitk.Image, result: Result) -> sitk.Image:
        source = Volume.of(scan)
        mandible = jaw_mask(result.labels, MANDIBLE)
        assert mandible is not None
        near = Resampler(mandible.grid).values(source).array
        air = float(source.array.min())
        soft = np.median(near[~mandible.array])
        bone = np.median(near[mandible.array])
        if self.advance_mm:
            source = _advanced(source, result, mandible, self.advance_mm, float(soft))
        grid = source.grid
        back = np.linalg.inv(self.motion(result))
        if self.small:
            half = np.array([60.0, 60.0, 45.0])
            grid = Grid.spanning(_bite_mm(result) - half, _bite_mm(result) + half, 0.4)
        values = Resampler(grid, lambda points: apply(back, points)).values(source, outside=air).array
        measured = values > air
        noise = np.random.default_rng(self.seed).standard_normal(values.shape, np.float32)
        values += np.float32(NOISE * (bone - soft)) * noise * measured
        if not self.small:
            return Volume(values.astype(np.int16), grid).to_image()
        y, x = np.indices(grid.shape[1:]) - (grid.shape[1] - 1) / 2
        values = ((values - air) * 170 / (bone - air)).clip(0, 255) * (np.hypot(x, y) < grid.shape[1] / 2)
        return Volume(values.astype(np.uint8), grid).to_image()


def _bite_mm(result: Result) -> np.ndarray:
    return Placement.of(result).to_scan((0, 20, 0))


def forward(result: Result) -> np.ndarray:
    return -Placement.of(result).axes[1]


def _advanced(scan: Volume, result: Result, mandible: Volume, advance_mm: float, soft: float) -> Volume:
    """The tooth-bearing mandible is cut out with a millimetre around it, and set in further forward."""
    part = scan.crop(scan.grid.box_around(mandible.grid.corners_mm(), advance_mm + 2))
    points = part.grid.points_mm()
    shift = (advance_mm * forward(result)).astype(np.float32)
    segment = Resampler(part.grid).labels(mandible.with_array(mandible.array.view(np.uint8))).array > 0
    segment = dilate(segment, np.round(1 / part.grid.spacing_mm))
    segment &= Placement.of(result, MANDIBLE).to_model(points)[..., 1] < SPLIT_IN_MODEL_MM
    arrived = sample(part.with_array(segment.view(np.uint8)), points - shift, outside=0) > 0.5
    values = sample(part, points[arrived] - shift)
    part.array[segment] = soft
    part.array[arrived] = values
    return scan
