"""The population model of the head. ``tools/head_model`` learns it; docs/head-model.md describes it.

Its frame is LPS millimetres, with the origin between the dental arches and the bite closed. It is
symmetric about x = 0, so only one half of each map is stored.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

import numpy as np

from ..core.landmark_types import DEFINITIONS
from ..geometry import Arrays, Grid, Volume

MODEL_FILE = Path(__file__).with_name("head_model.npz")
PARTS = ("upper", "lower", "spine")
DISTANCE_STEP_MM = 0.1


@dataclass(frozen=True)
class Part:
    """The skull, the mandible, or the vertebrae with the hyoid.

    ``bone`` (teeth included) and ``teeth`` are int8 signed distances, in steps of DISTANCE_STEP_MM.
    ``cortex`` and ``interior`` are the mean grey values of the densest layer and of all the bone, in 8 bits.
    """

    bone: Volume
    teeth: Volume
    cortex: Volume
    interior: Volume


@dataclass(frozen=True)
class HeadModel:
    """The mean head and its variation.

    ``air`` is the share of subjects that have air at each place, from 0 to 255. ``modes`` holds each jaw's
    shape modes.
    """

    parts: Mapping[str, Part]
    air: Volume
    modes: dict[str, Volume]
    landmarks_mm: dict[str, np.ndarray]
    hinge_mm: np.ndarray

    def save(self, path: Path) -> None:
        arrays = {
            "hinge_mm": self.hinge_mm,
            "landmarks_mm": np.array([self.landmarks_mm[n] for n in DEFINITIONS]),
        }
        maps = {
            f"{name}_{f.name}": getattr(part, f.name)
            for name, part in self.parts.items()
            for f in fields(Part)
        }
        for name, volume in {**maps, "air": self.air}.items():
            width = volume.grid.shape[2]
            arrays |= volume.with_array(volume.array[:, :, : (width + 1) // 2]).to_arrays(name)
            arrays[f"{name}_width"] = np.array(width)
        for jaw, modes in self.modes.items():
            arrays |= modes.with_array(modes.array.astype(np.float16)).to_arrays(f"{jaw}_modes")
        np.savez_compressed(path, allow_pickle=False, **arrays)


def _whole(arrays: Arrays, name: str) -> Volume:
    """Complete a stored half of a map with its mirror image."""
    half = Volume.from_arrays(arrays, name)
    array = np.concatenate(
        [half.array, half.array[:, :, : int(arrays[f"{name}_width"]) // 2][:, :, ::-1]], axis=2
    )
    return Volume(array, Grid(array.shape, half.grid.index_to_mm))


@cache
def _part(name: str) -> Part:
    with np.load(MODEL_FILE) as arrays:
        return Part(*(_whole(arrays, f"{name}_{f.name}") for f in fields(Part)))


class _StoredParts(Mapping[str, Part]):
    """Loads each part when it is first asked for. A run whose atlases are in the cache needs none."""

    def __getitem__(self, name: str) -> Part:
        return _part(name)

    def __iter__(self) -> Iterator[str]:
        return iter(PARTS)

    def __len__(self) -> int:
        return len(PARTS)


@cache
def head_model() -> HeadModel:
    with np.load(MODEL_FILE) as arrays:
        modes = {jaw: Volume.from_arrays(arrays, f"{jaw}_modes") for jaw in PARTS[:2]}
        return HeadModel(
            _StoredParts(),
            _whole(arrays, "air"),
            {jaw: volume.with_array(volume.array.astype(np.float32)) for jaw, volume in modes.items()},
            dict(zip(DEFINITIONS, arrays["landmarks_mm"], strict=True)),
            arrays["hinge_mm"],
        )
