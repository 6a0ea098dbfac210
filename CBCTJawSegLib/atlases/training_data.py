"""Training data for the learned correction: how an atlas's labels differ from its built-in result."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ..convex.labelling import Labelled
from ..core.filters import blur, dilate
from ..core.numerics.labels import mask_of
from ..core.sampling import Resampler, sample
from ..core.structures import NO_DATA, STRUCTURES, TEETH_OF
from ..geometry import Grid, Volume, apply, bounding_box, indices_of
from ..model.distances import model_distances_mm
from ..registration.head import AlignedHead

MAP_MM = 1.5
"""The voxel size of the maps in model space, in which the atlases are averaged."""
AROUND_MM = 6.0
"""The learned correction applies within this distance of the model's structure."""
SAMPLES = 60_000
"""An atlas stores the features of about this many voxels for each structure."""
LABELLED, FOUND, GREY, KNOWN = range(4)
"""The channels of a map, from 0 to 255: the atlas's label, the built-in result, the scan, and the field."""
NEAR_SHARE = 0
"""The column of the feature that tells how much of a voxel's neighbourhood the built-in result fills."""


@cache
def map_grid(value: int) -> Grid:
    """Returns the grid of a structure's map. It is symmetric, so reversing x mirrors the map."""
    away_mm = _model_distance_mm(value)
    points = apply(away_mm.grid.index_to_mm, indices_of(away_mm.array < AROUND_MM))
    low = points.min(axis=0)
    high = points.max(axis=0)
    high[0] = max(high[0], -low[0])
    low[0] = -high[0]
    return Grid.spanning(low, high, MAP_MM)


def _model_distance_mm(value: int) -> Volume:
    jaw = STRUCTURES[value].jaw
    return model_distances_mm()[jaw if STRUCTURES[value].part_of is None else f"{jaw}_teeth"]


@dataclass(frozen=True)
class FoundStructure:
    """One structure in one scan, as the built-in method found it."""

    ready: AlignedHead
    builtin: Labelled
    value: int

    @cached_property
    def box(self) -> tuple[slice, ...]:
        warp = self.ready.alignment.head[STRUCTURES[self.value].jaw]
        return self.builtin.labels.grid.box_around(
            warp.to_scan(map_grid(self.value).scaled(5).points_mm()), 0
        )

    @cached_property
    def found(self) -> Volume:
        part = self.builtin.labels.crop(self.box)
        return part.with_array(mask_of(part.array, self.value))

    @cached_property
    def to_model(self) -> Resampler:
        return Resampler(self.found.grid, self.ready.alignment.head[STRUCTURES[self.value].jaw].to_model)

    @cached_property
    def within_reach(self) -> np.ndarray:
        by_model = self.to_model.values(_model_distance_mm(self.value), outside=50).array < AROUND_MM
        measured = self.ready.scan.field.contains_voxels(Resampler(self.found.grid))
        return (by_model | dilate(self.found.array, 1)) & measured

    def blurred(self, array: np.ndarray, voxels: float) -> np.ndarray:
        """Blurs by a number of voxels and not of millimetres, since a coarse scan shows wider edges."""
        return blur(self.found.with_array(array), voxels * np.cbrt(self.found.grid.spacing_mm.prod())).array

    def features(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns a row of features for each ``chosen`` voxel, and that voxel's position in the model."""
        labels = self.builtin.labels.array[self.box]
        jaw = STRUCTURES[self.value].jaw
        grey = self.ready.scan.grey.crop(self.box).array.clip(-1, 2)
        found = self.found.array
        confidence = self.builtin.labels.confidence[self.box][chosen] / np.float32(127)
        points = apply(self.found.grid.index_to_mm, indices_of(chosen).astype(np.float32))
        columns = [
            self.blurred(found, 0.8)[chosen],
            self.blurred(found, 2)[chosen],
            np.where(found[chosen], confidence, -confidence),
            sample(self.builtin.probabilities["mandible" if jaw == "lower" else "maxilla"], points),
            self.blurred(np.isin(labels, list(TEETH_OF.values())), 0.8)[chosen],
            self.blurred((labels > 0) & ~found, 1.5)[chosen],
            grey[chosen],
            *(self.blurred(grey, voxels)[chosen] for voxels in (0.6, 1.5)),
            dilate(grey, 1)[chosen],
        ]
        lattice = self.found.grid.scaled(np.maximum(3 / self.found.grid.spacing_mm, 1))
        warp = self.ready.alignment.head[jaw]
        shifts = Volume(warp.to_model(lattice.points_mm()) - lattice.points_mm(), lattice)
        return np.stack(columns, axis=1, dtype=np.float32), points + sample(shifts, points)


def training_arrays(structure: FoundStructure, labels: Volume) -> dict[str, np.ndarray]:
    """Returns what an atlas stores for one structure. ``labels`` are on the grid of the built-in result."""
    theirs = labels.array[structure.box]
    key = STRUCTURES[structure.value].key
    labelled = mask_of(theirs, structure.value)
    known = structure.within_reach & (theirs != NO_DATA)
    if bounding_box(known) is None:
        return {}
    share = min(SAMPLES / np.count_nonzero(known), 1)
    chosen = known & (np.random.default_rng(0).random(known.shape, np.float32) < share)
    features, model_mm = structure.features(chosen)
    into_model = Resampler(
        map_grid(structure.value), structure.ready.alignment.head[STRUCTURES[structure.value].jaw].to_scan
    )
    grey = (structure.ready.scan.grey.crop(structure.box).array.clip(-1, 2) + 1) / 3
    width_mm = np.sqrt(np.maximum(MAP_MM**2 - structure.found.grid.spacing_mm**2, 0) / 12)
    channels = [
        into_model.values(blur(structure.found.with_array(array), width_mm), outside=0).array
        for array in (labelled & known, structure.found.array & known, grey * known, known)
    ]
    return {
        f"{key}_features": features.astype(np.float16),
        f"{key}_model_mm": model_mm.astype(np.float16),
        f"{key}_labelled": labelled[chosen],
        f"{key}_found": structure.found.array[chosen],
        f"{key}_map": (255 * np.stack(channels, axis=-1) + 0.5).astype(np.uint8),
    }
