"""An atlas as the pipeline uses it, and how it is carried into a scan."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..core.filters import dilate
from ..core.intensity import STEPS
from ..core.numerics.warp import Warp
from ..core.sampling import Resampler
from ..core.structures import JAWS, LOWER_TEETH, MANDIBLE, MAXILLA, NO_DATA, UPPER_TEETH
from ..core.system.threads import kernel
from ..geometry import Arrays, Grid, Volume

REACH_MM = 7.0
"""Atlases are carried this far out from the model's bones. Beyond, there is only background."""


@dataclass(frozen=True)
class Layer:
    """The 8-bit grey values and the labels around one jaw, and the warp from the model to them."""

    grey: Volume
    labels: Volume
    warp: Warp


@dataclass(frozen=True)
class Atlas:
    """A layer for each jaw, so that the two can move separately, and the ``structures`` that are labelled."""

    layers: dict[str, Layer]
    structures: frozenset[int]

    def whole(self) -> tuple[Volume, Volume]:
        """Return the grey values and the labels of both layers, merged into one head."""
        if len(self.layers) == 1:
            (layer,) = self.layers.values()
            return layer.grey, layer.labels
        corners = np.concatenate([layer.grey.grid.corners_mm() for layer in self.layers.values()])
        voxel_mm = float(self.layers["lower"].grey.grid.spacing_mm.min())
        onto = Resampler(Grid.spanning(corners.min(axis=0), corners.max(axis=0), voxel_mm))
        (grey, marks), (lower_grey, lower) = (
            (onto.values(layer.grey, outside=STEPS), onto.labels(layer.labels, outside=NO_DATA))
            for layer in (self.layers[jaw] for jaw in JAWS)
        )
        own = dilate(np.isin(lower.array, (MANDIBLE, LOWER_TEETH)), 1) & (marks.array == 0)
        own |= marks.array == NO_DATA
        grey.array[own] = lower_grey.array[own]
        marks.array[own] = lower.array[own]
        return grey, marks

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays: dict[str, np.ndarray] = {}
        for jaw, layer in self.layers.items():
            field = layer.warp.field
            arrays |= layer.grey.to_arrays(f"{jaw}_grey") | layer.labels.to_arrays(f"{jaw}_labels")
            arrays |= Warp(layer.warp.matrix, field.with_array(field.array.astype(np.float16))).to_arrays(jaw)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays, structures: frozenset[int]) -> "Atlas":
        layers = {
            jaw: Layer(
                Volume.from_arrays(arrays, f"{jaw}_grey"),
                Volume.from_arrays(arrays, f"{jaw}_labels"),
                Warp.from_arrays(arrays, jaw),
            )
            for jaw in ("upper", "lower")
            if f"{jaw}_grey" in arrays
        }
        return cls(layers, structures)


class Carrier(Protocol):
    """Carries atlases on to a grid of the scan, as :class:`Placement` does."""

    near: np.ndarray

    def carry(self, atlas: Atlas, grey: np.ndarray, labels: np.ndarray) -> None: ...


class Placement:
    """The registered model on a grid of the scan. It carries any atlas there, through that one registration.

    A jaw that has no warp is not in the scan. ``away_mm`` holds each voxel's distance from the parts of the
    model, and ``near`` is the mask of the voxels that atlases are carried to.
    """

    def __init__(self, grid: Grid, warps: Mapping[str, Warp], distances_mm: Mapping[str, Volume]) -> None:
        self._to_model = {jaw: Resampler(grid, warp.to_model) for jaw, warp in warps.items()}
        self.away_mm = {
            name: self._to_model[jaw].values(distances_mm[name], outside=50).array
            if jaw in warps
            else np.full(grid.shape, 50, np.float32)
            for jaw, names in (("upper", ("upper", "spine", "hollows")), ("lower", ("lower",)))
            for name in names
        }
        rows = (onto.values(distances_mm[f"{jaw}_teeth"], outside=50) for jaw, onto in self._to_model.items())
        self.away_mm["teeth"] = np.minimum.reduce([row.array for row in rows])
        self._near_lower = self.away_mm["lower"] < REACH_MM
        self._lower_is_nearer = self.away_mm["lower"] < np.minimum(
            self.away_mm["upper"], self.away_mm["spine"]
        )
        self.near = self._near_lower | (
            np.minimum(self.away_mm["upper"], self.away_mm["hollows"] + 4) < REACH_MM
        )

    def carry(self, atlas: Atlas, grey: np.ndarray, labels: np.ndarray) -> None:
        """Fill ``grey`` and ``labels`` with the atlas, each jaw moved by its own warp."""
        pulled = {}
        grey[...] = STEPS
        labels[...] = NO_DATA
        for jaw in atlas.layers.keys() & self._to_model.keys():
            layer = atlas.layers[jaw]
            onto = self._to_model[jaw].then(layer.warp.to_scan)
            where = self._near_lower if jaw == "lower" else self.near
            pulled[jaw] = (
                onto.values(layer.grey, outside=STEPS, where=where).array,
                onto.labels(layer.labels, outside=NO_DATA, where=where).array,
            )
        if len(pulled) == 1:
            grey[...], labels[...] = next(iter(pulled.values()))
        elif pulled:
            flat = (
                a.reshape(-1)
                for a in (*pulled["upper"], *pulled["lower"], self._lower_is_nearer, grey, labels)
            )
            _compose(*flat)


@kernel
def _compose(
    upper_grey: np.ndarray, upper: np.ndarray, lower_grey: np.ndarray, lower: np.ndarray,
    lower_is_nearer: np.ndarray, grey: np.ndarray, labels: np.ndarray,
) -> None:  # fmt: skip
    """Merge the two layers, each without the other's jaw.

    Bone wins over soft tissue, and else the nearer jaw.
    """
    for n in range(len(grey)):
        skull = upper[n]
        skull_grey = upper_grey[n]
        mandible = lower[n]
        mandible_grey = lower_grey[n]
        if skull in (MANDIBLE, LOWER_TEETH):
            skull = 0
            skull_grey = STEPS
        if mandible in (MAXILLA, UPPER_TEETH):
            mandible = 0
            mandible_grey = STEPS
        skull_is_bone = 0 < skull < NO_DATA
        mandible_is_bone = 0 < mandible < NO_DATA
        take_lower = mandible != NO_DATA and (
            mandible_is_bone if skull_is_bone != mandible_is_bone else lower_is_nearer[n] or skull == NO_DATA
        )
        grey[n], labels[n] = (mandible_grey, mandible) if take_lower else (skull_grey, skull)
