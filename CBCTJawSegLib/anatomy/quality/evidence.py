"""Finds signs that a piece of a jaw is missing or invented, as masks on one coarse grid."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ...convex.labelling import Labelled
from ...core.bone_level import with_bone_at
from ...core.filters import blur, dilate, distance_mm, downsample
from ...core.landmark_types import Point
from ...core.sampling import Resampler
from ...core.structures import JAW_OF, MANDIBLE, MAXILLA
from ...core.system.threads import thread_map
from ...geometry import Grid, Volume, apply, indices_of
from ...model.coordinates import CONDYLES_MM
from ...model.distances import model_distances_mm
from ...networks import locating
from ...networks.odds import STEP
from ...networks.tissues import Tissues, region_of
from ...registration.head import AlignedHead
from ...registration.templates import templates
from .regions import is_judged_skull, regions_at

VOXEL_MM = 1.6
BONES = {"upper": ("maxilla", MAXILLA), "lower": ("mandible", MANDIBLE)}
LEAST_MM3 = 300.0
"""A region with less bone than this is not judged."""
CRUSHED = 0.3
"""The model's bone counts as crushed if the fit has squeezed it to less than this share of its volume."""
CLEAR_OF_EDGE_MM = 8.0
LEAST_LOCATED = 0.15
"""The locating network sees no mandible in a voxel of which it gives the mandible a smaller share."""
JOINT_MM = 16.0
"""A jaw joint extends this far from the middle of its fossa."""
FINE_VOXEL_MM = 0.8
PATCH_MM = 3.0
MOST_WRONG = 0.13
"""A patch is unclear if a larger share of its voxels is expected to be wrong, under a blur of PATCH_MM."""
Sureness = tuple[float, dict[str, tuple[float, Point]]]
"""The predicted Dice of a jaw, and for each of its regions the predicted Dice and the least sure place."""
_WRONG = (255 / (1 + np.exp(STEP * np.arange(256)))).astype(np.uint8)
"""For each confidence, the probability from 0 to 255 that the voxel's label is wrong."""


def joints(head: AlignedHead) -> list[tuple[np.ndarray, Grid]]:
    """Return the centre of each jaw joint that the scan holds, and the part of the scan's grid around it."""
    grid = head.scan.grey.grid
    fossae_mm = head.alignment.head["upper"].to_scan(CONDYLES_MM)
    around = [(fossa_mm, grid.crop(grid.box_around([fossa_mm], JOINT_MM))) for fossa_mm in fossae_mm]
    return [(fossa_mm, part) for fossa_mm, part in around if min(part.shape) > 1]


@dataclass(frozen=True)
class Evidence:
    """Compares the labels with the networks and atlases. ``tissues`` is None unless they drew the labels."""

    head: AlignedHead
    labelled: Labelled
    tissues: Tissues | None

    def gather(self) -> None:
        """Work out, on all cores, the maps that most signs rest on."""
        _ = self.measured  # The others share it, so it comes first.
        names = ("expected", "_wrong", "judged", "jaws", "_to_model", "grey", "_unlocated")
        thread_map(partial(getattr, self), names)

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
        return with_bone_at(self._onto.values(self.head.whole_scan.grey), self.head.scan.grey.level).array

    @cached_property
    def measured(self) -> np.ndarray:
        return self.head.scan.field.measured_voxels(self._onto)

    @cached_property
    def expected(self) -> dict[str, np.ndarray]:
        """The fused atlases' probability of each jaw."""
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
        """Return the distance from a jaw of the registered model, or from a ``part`` that moves with it."""
        return self._to_model[jaw].values(model_distances_mm()[part or jaw], outside=50).array

    @cached_property
    def by_teeth(self) -> np.ndarray:
        return np.minimum(*(self.away_mm(jaw, f"{jaw}_teeth") for jaw in BONES)) < 6

    def found(self, jaw: str) -> np.ndarray:
        return self.jaws == BONES[jaw][1]

    @cached_property
    def judged(self) -> dict[str, np.ndarray]:
        """By jaw, the part of the scan that is judged. For the skull, that is what a surgeon works with."""
        in_model_mm = self.head.alignment.head["upper"].to_model(self._onto.grid.points_mm())
        return {"upper": self.measured & is_judged_skull(in_model_mm), "lower": self.measured}

    @cached_property
    def _unlocated(self) -> np.ndarray:
        """Where the locating network sees no mandible nearby."""
        shares = self.head.whole_scan.location.bone_classes
        mandible = self._onto.values(shares.with_array(shares.array[..., locating.MANDIBLE]), outside=0)
        return dilate(mandible.array, 1) < LEAST_LOCATED

    def lacking(self, jaw: str) -> np.ndarray:
        """Return where the atlases have bone, and the result has none nearby."""
        is_expected = (self.expected[jaw] > 0.5) & self.judged[jaw]
        return is_expected & ~dilate(self.found(jaw), 1) & (self.grey > -0.4)

    def surplus(self, jaw: str) -> np.ndarray:
        """Return where the result has bone, and no atlas has any nearby.

        People differ from the atlases, so mandible counts only if the locating network sees none either.
        Walls inside the skull do not count.
        """
        surplus = self.found(jaw) & self.judged[jaw] & ~dilate(self.expected[jaw] > 0.1, 1)
        return surplus & (self._unlocated if jaw == "lower" else self.away_mm(jaw, "hollows") > 2 * VOXEL_MM)

    def unrecognised(self, jaw: str) -> np.ndarray:
        """Return the mandible that the locating network does not take for mandible."""
        return self.found(jaw) & self._unlocated & (jaw == "lower")

    def disputed(self, jaw: str) -> np.ndarray:
        """Return the skull in the joints that the tissue network takes for mandible.

        It may be a lost condyle.
        """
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

    def unclear(self, jaw: str) -> np.ndarray:
        """Return where the networks are unsure of a whole patch at a jaw, and not only of a surface.

        In a coarse scan every surface is a broad unsure band, so there the whole jaw's sureness must do.
        """
        if self.tissues is None or self.labelled.labels.grid.spacing_mm.max() > FINE_VOXEL_MM:
            return np.zeros(self.jaws.shape, bool)
        near = dilate(self.found(jaw) | (self.expected[jaw] > 0.5), 2) & self.judged[jaw]
        return near & self._unclear_patches

    @cached_property
    def _unclear_patches(self) -> np.ndarray:
        return blur(self.volume(self._wrong), PATCH_MM).array > MOST_WRONG

    @cached_property
    def sureness(self) -> dict[str, Sureness]:
        """Each jaw's sureness.

        It is empty without the tissue network, whose confidence alone is calibrated.
        """
        if not self.tissues:
            return {}
        spread = blur(self.volume(self._wrong), 2.5).array
        within_teeth = self.by_teeth & ~dilate(self.jaws == 0, 1)
        return dict(
            zip(BONES, thread_map(partial(self._sureness, spread, within_teeth), [*BONES]), strict=True)
        )

    def _sureness(self, blurred_wrong: np.ndarray, within_teeth: np.ndarray, jaw: str) -> Sureness:
        """Predict the Dice of a jaw and of its regions from the voxels' confidence.

        Each voxel is assumed to be wrong as often as its confidence says. The boundary between tooth and bone
        is left out.
        """
        found = self.found(jaw)
        near = dilate(found, 1) & self.judged[jaw] & ~within_teeth
        points = apply(self._onto.grid.index_to_mm, indices_of(near))
        wrong = self._wrong[near]
        inside = found[near]
        names = regions_at(points, {jaw: self.head.alignment.head[jaw]})
        spread = blurred_wrong[near]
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
        return downsample(labels.with_array(labels.confidence), VOXEL_MM, convert=_WRONG.take).array / 255

    def crushed(self, jaw: str) -> Volume:
        """Return a mask, in the model, of the bone away from the teeth that the fit has crushed."""
        warp = self.head.alignment.head[jaw]
        to_teeth_mm = Resampler(warp.field.grid).values(model_distances_mm()[f"{jaw}_teeth"]).array
        body = (templates()[jaw].distance_mm.array < 1) & (to_teeth_mm > 6)
        # Nothing holds the model in shape beyond the field of view, so near its edge a squeeze means nothing.
        depth_mm = distance_mm(self.volume(~np.pad(self.measured[1:-1, 1:-1, 1:-1], 1)))
        onto_model = Resampler(warp.field.grid, warp.to_scan)
        seen = onto_model.values(self.volume(depth_mm), outside=0).array > CLEAR_OF_EDGE_MM
        return warp.field.with_array(body & seen & (warp.squeeze.array < CRUSHED))
