"""The stored form of the real anatomy that people are put together from."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from CBCTJawSegLib.core.filters import blur, signed_distance_mm
from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.core.structures import JAWS
from CBCTJawSegLib.geometry import Arrays, Volume, bounding_box

STEP_MM = 0.08
DEEPEST_MM = 7.0
"""Signed distances are stored in 8 bits, in steps of STEP_MM from this depth. They reach 13 mm outward."""


@dataclass(frozen=True, eq=False)
class Source:
    """Named maps of one subject in its own space, and for each jaw the warp from the head model to them.

    A head has ``hu``, ``labels``, ``soft`` and ``thickness``, and the distances ``upper``, ``lower``,
    ``spine``, ``air``, ``sinus`` and ``hollows``. A mandible has the distance ``lower``.

    An arch has the distances ``bone`` and ``teeth``, and the FDI ``numbers``. For tooth 36 it also has the
    distance ``tooth36`` and the centre lines ``pulp36``, both in that tooth's own frame.

    Attributes:
        frames: By FDI number, the matrix from a tooth's own frame to the subject's space. That frame starts
            at the tip of the crown. Its x points distally, y out of the arch, and z to the apex.
    """

    maps: dict[str, Volume]
    warps: dict[str, Warp]
    frames: dict[int, np.ndarray] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        arrays = {f"frame_{number}": matrix for number, matrix in self.frames.items()}
        for name, volume in self.maps.items():
            arrays |= volume.to_arrays(f"map_{name}")
        for jaw, warp in self.warps.items():
            arrays |= warp.to_arrays(jaw)
        np.savez(path, allow_pickle=False, **arrays)


@cache
def load_source(path: Path) -> Source:
    with np.load(path) as stored:
        arrays: Arrays = dict(stored)
    names = [key for key in arrays if key.startswith("map_") and not key.endswith("_to_mm")]
    return Source(
        {name.removeprefix("map_"): Volume.from_arrays(arrays, name) for name in names},
        {jaw: Warp.from_arrays(arrays, jaw) for jaw in JAWS if f"{jaw}_matrix" in arrays},
        {int(key.removeprefix("frame_")): arrays[key] for key in arrays if key.startswith("frame_")},
    )


def to_mm(stored: np.ndarray) -> np.ndarray:
    return stored * np.float32(STEP_MM) - np.float32(DEEPEST_MM)


def in_steps(distance: Volume) -> Volume:
    return distance.with_array(((distance.array + DEEPEST_MM) / STEP_MM + 0.5).clip(0, 255).astype(np.uint8))


def stored_distances(mask: Volume, sigma_mm: float, reach_mm: float = 13.0) -> Volume:
    """Stored signed distances around a mask, smoothed so that its voxels leave no terraces."""
    box = bounding_box(mask.array, reach_mm / mask.grid.spacing_mm)
    assert box is not None
    return in_steps(blur(signed_distance_mm(mask.crop(box)), sigma_mm))
