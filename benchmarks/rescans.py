"""Second scans of a real patient, with known motions: turned, noisier, in a small field, or operated on."""

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from CBCTJawSegLib.anatomy.cephalometry.placement import Placement
from CBCTJawSegLib.core.filters import dilate
from CBCTJawSegLib.core.landmark_types import ALL_DEFINITIONS, Landmark
from CBCTJawSegLib.core.numerics.labels import jaw_mask
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.result import Result
from CBCTJawSegLib.core.sampling import Resampler, sample
from CBCTJawSegLib.core.structures import LOWER_TEETH, MANDIBLE
from CBCTJawSegLib.geometry import Grid, Volume, about, apply

NOISE = 0.1
"""Added noise, as a share of the contrast between soft tissue and the mandible."""
MISFIT = (2.0, 2.0)
"""Degrees and millimetres: several times what two fits of the model to one head differ by."""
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

    def carried(self, result: Result, scan: sitk.Image) -> Result:
        """The source's result on this ``scan``, with a fit of the head model that is deliberately off."""
        grid = Grid.of(scan)
        motion = self.motion(result)
        back = np.linalg.inv(motion)
        shift = self.advance_mm * forward(result)
        labels = Resampler(grid, lambda points: apply(back, points)).labels(Volume.of(result.labels))
        if self.advance_mm:
            lower = Resampler(grid, lambda points: apply(back, points) - shift).labels(
                Volume.of(result.labels)
            )
            front = np.argwhere(
                (labels.array == MANDIBLE) | (labels.array == LOWER_TEETH) | (lower.array > 0)
            )
            behind = Placement.of(result, MANDIBLE).to_model(apply(back @ grid.index_to_mm, front))[:, 1]
            moved = tuple(front[behind < SPLIT_IN_MODEL_MM].T)
            stays, comes = (np.isin(v.array[moved], (MANDIBLE, LOWER_TEETH)) for v in (labels, lower))
            labels.array[moved] = np.where(comes, lower.array[moved], labels.array[moved] * ~stays)
        if self.small:
            labels.array[sitk.GetArrayViewFromImage(scan) == 0] = 0
        rng = np.random.default_rng(self.seed)
        fields = {}
        turn, slip = (
            size * v / np.linalg.norm(v) for size, v in zip(MISFIT, rng.normal(size=(2, 3)), strict=True)
        )
        wrong = about(_bite_mm(result), rotation(*turn), slip) @ back
        coarse = grid.scaled(4 / grid.spacing_mm)
        for key, field in result.transforms.items():
            source = apply(wrong, coarse.points_mm()) - (shift * (key == "mandible")).astype(np.float32)
            fields[key] = Volume(
                source + sample(Volume.of(field), source) - coarse.points_mm(), coarse
            ).to_image()
        landmarks = {}
        for label, point in result.landmarks.items():
            there = apply(motion, np.add(point.position_mm or (np.nan,) * 3, shift * _advances(label)))
            seen = grid.contains(there)
            landmarks[label] = (
                replace(point, position_mm=tuple(there)) if seen else Landmark(None, "absent", 0.0)
            )
        return replace(result, labels=labels.to_image(), landmarks=landmarks, transforms=fields)


def _advances(label: str) -> bool:
    return ALL_DEFINITIONS[label].jaw == "lower" and not label.endswith(("Go", "Co"))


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
