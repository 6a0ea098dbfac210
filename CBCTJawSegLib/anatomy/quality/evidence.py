"""Signs that a piece of a jaw is missing or invented, as masks on one coarse grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...convex.labelling import Labelled
from ...core.filters import blur, dilate, downsample
from ...core.landmark_types import Point
from ...core.sampling import Resampler
from ...core.structures import JAW_OF, MANDIBLE, MAXILLA
from ...geometry import Grid, Volume, apply
from ...model.coordinates import CONDYLES_MM
from ...model.distances import model_distances_mm
from ...networks.odds import STEP
from ...networks.tissues import Tissues, region_of
from ...registration.head import AlignedHead
from ...registration.templates import templates
from .regions import regions_at

VOXEL_MM = 1.6
BONES = {"upper": ("maxilla", MAXILLA), "lower": ("mandible", MANDIBLE)}
LEAST_MM3 = 300.0
"""Less of a region is too little to judge."""
CRUSHED = 0.3
"""The fit has had to squeeze the model's bone to less than this share of its volume."""
JOINT_MM = 16.0
"""Around the middle of a fossa."""
Sureness = tuple[float, dict[str, tuple[float, Point]]]
_WRONG = (255 / (1 + np.exp(STEP * np.arange(256)))).astype(np.uint8)


def joints(head: AlignedHead) -> list[tuple[np.ndarray, Grid]]:
    """Return the centre of each jaw joint that the scan holds, and the part of the scan's grid around it."""
    grid = head.scan.grey.grid
    fossae_mm = head.alignment.head["upper"].to_scan(CONDYLES_MM)
    around = [(fossa_mm, grid.crop(grid.box_around([fossa_mm], JOINT_MM))) for fossa_mm in fossae_mm]
    return [(fossa_mm, part) for fossa_mm, part in around if min(part.shape) > 1]


@dataclass(frozen=True)
class Evidence:
    """Compares the labels with the atlases and the scan. ``tissues`` is None unless they drew the labels."""

    head: AlignedHead
    labelled: Labelled
    tissues: Tissues | None

    @cached_property
    def _onto(self) -> Resampler:
        grid = self.labelled.labels.grid
        return Resampler(grid.scaled(np.maximum(VOXEL_MM / grid.spacing_mm, 1)))

    def volume(self, array: np.ndarray) -> Volume:
        return Volume(array, self._onto.grid)

    @cached_property
    def jaws(self) -> np.ndarray:
        return np.array(JAW_OF, np.uint8)[self._onto.labels(self.labelled.labels).array]

    @cached_property
    def grey(self) -> np.ndarray:
        return self._onto.values(self.head.scan.grey).array

    @cached_property
    def measured(self) -> np.ndarray:
        return self.head.scan.field.measured_voxels(self._onto)

    @cached_property
    def expected(self) -> dict[str, np.ndarray]:
        """For each jaw, the fused atlases' probability."""
        return {
            jaw: self._onto.values(downsample(self.labelled.probabilities[name], VOXEL_MM)).array
            * self.measured
            for jaw, (name, _) in BONES.items()
        }

    @cached_property
    def _to_model(self) -> dict[str, Resampler]:
        return {
            jaw: Resampler(self._onto.grid, warp.to_model) for jaw, warp in self.head.alignment.head.items()
        }

    def away_mm(self, jaw: str, part: str = "") -> np.ndarray:
        """From a jaw of the fitted model, or from another part that moves with it."""
        return self._to_model[jaw].values(model_distances_mm()[part or jaw], outside=50).array

    @cached_property
    def by_teeth(self) -> np.ndarray:
        return np.minimum(*(self.away_mm(jaw, f"{jaw}_teeth") for jaw in BONES)) < 6

    def found(self, jaw: str) -> np.ndarray:
        return self.jaws == BONES[jaw][1]

    def lacking(self, jaw: str) -> np.ndarray:
        """Where the atlases have bone, and the result has none nearby."""
        return (self.expected[jaw] > 0.5) & ~dilate(self.found(jaw), 1) & (self.grey > -0.4)

    def surplus(self, jaw: str) -> np.ndarray:
        """Where the result has bone, and no atlas has any nearby. Walls inside the skull are none of that."""
        surplus = self.found(jaw) & ~dilate(self.expected[jaw] > 0.1, 1)
        return surplus & (self.away_mm(jaw, "hollows") > 2 * VOXEL_MM) if jaw == "upper" else surplus

    def disputed(self, jaw: str) -> np.ndarray:
        """In the joints: skull by the mandible that the network takes for mandible, as a lost condyle is."""
        grid = self._onto.grid
        like_mandible = np.zeros(self.jaws.shape, bool)
        if jaw == "upper" or self.tissues is None:
            return like_mandible
        for fossa_mm, part in joints(self.head):
            jaw_classes = self.tissues.odds(part, region_of(part)).jaw_classes
            assert jaw_classes is not None
            mandible = jaw_classes.with_array(jaw_classes.array[..., 1])
            box = grid.box_around([fossa_mm], JOINT_MM)
            like_mandible[box] = Resampler(grid.crop(box)).values(mandible).array > 230
        return like_mandible & self.found("upper") & dilate(self.found("lower"), 6)

    @cached_property
    def sureness(self) -> dict[str, Sureness]:
        """By jaw. Only the network's margins are calibrated, so without it there is none."""
        return {jaw: self._sureness(jaw) for jaw in BONES} if self.tissues else {}

    def _sureness(self, jaw: str) -> Sureness:
        """What the jaw's Dice would be if each voxel were wrong as often as its margin says.

        Also that of each region, with its least sure place. Tooth against bone is left out.
        """
        found = self.found(jaw)
        near = dilate(found, 1) & self.measured & ~(self.by_teeth & ~dilate(self.jaws == 0, 1))
        points = apply(self._onto.grid.index_to_mm, np.argwhere(near))
        wrong = self._wrong[near]
        inside = found[near]
        names = regions_at(points, {jaw: self.head.alignment.head[jaw]})
        spread = blur(self.volume(self._wrong), 2.5).array[near]
        regions = {}
        for name in np.unique(names).tolist():
            own = names == name
            if inside[own].sum() * VOXEL_MM**3 > LEAST_MM3:
                x, y, z = points[own][spread[own].argmax()].round(1).tolist()
                regions[name] = 1 - float(wrong[own].sum() / (2 * inside[own].sum())), (x, y, z)
        return 1 - float(wrong.sum() / max(2 * inside.sum(), 1)), regions

    @cached_property
    def _wrong(self) -> np.ndarray:
        labels = self.labelled.labels
        return downsample(labels.with_array(labels.confidence), VOXEL_MM, table=_WRONG).array / 255

    def crushed(self, jaw: str) -> Volume:
        """In the model: bone, away from the teeth, for which the fit found no room in the scan."""
        warp = self.head.alignment.head[jaw]
        to_teeth_mm = Resampler(warp.field.grid).values(model_distances_mm()[f"{jaw}_teeth"]).array
        body = (templates().jaws[jaw].distance_mm.array < 1) & (to_teeth_mm > 6)
        seen = self.head.scan.field.measured_voxels(Resampler(warp.field.grid, warp.to_scan))
        return warp.field.with_array(body & seen & (warp.squeeze.array < CRUSHED))
