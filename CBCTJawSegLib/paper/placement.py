"""The paper's own registration: every atlas on its own, with one transform for the whole head."""

import numpy as np

from ..core.filters import downsample
from ..core.intensity import STEPS
from ..core.landmark_types import DEFINITIONS, Landmarks
from ..core.parameters import Parameters
from ..core.sampling import PointMap, Resampler
from ..core.structures import NO_DATA
from ..geometry import Grid, Volume, about, apply
from ..model.atlas import Atlas, Placement
from ..model.head_model import head_model
from ..registration.linear import fit_landmarks
from .elastix import elastix_transform

VOXEL_MM = 2.0
"""The voxel size of the images that elastix registers."""
LEAST_LANDMARKS = 3
AROUND_TEETH_MM = 5.0
"""The teeth-level fit holds up to this distance from the model's teeth."""
TEETH_MM3 = 8000.0
"""The densest tissue of this volume is taken to be the teeth."""
_SETTINGS = {"NumberOfResolutions": ["2"], "MaximumNumberOfIterations": ["150"]}
_AFFINE = _SETTINGS | {
    "Transform": ["AffineTransform"],
    "AutomaticScalesEstimation": ["true"],
    "ASGDParameterEstimationMethod": ["Original"],
    "MaximumStepLength": ["4.0"],
}
_BSPLINE = _SETTINGS | {"FinalGridSpacingInPhysicalUnits": ["20"]}


class PaperPlacement:
    """Carries an atlas by an affine fit to the landmarks and then a mutual-information B-spline.

    Around the teeth, the teeth-level fit takes over: an affine fit to the tooth landmarks alone. Without
    ``use_landmarks``, the first fit starts from the two images' densest tissue, which is the teeth, and is by
    mutual information too.
    """

    def __init__(self, model: Placement, grey: Volume, landmarks: Landmarks, parameters: Parameters) -> None:
        self.near = model.near
        self._grid = grey.grid
        self._parameters = parameters
        self._fixed = downsample(grey.with_array(grey.array.clip(-1, 2)), VOXEL_MM)
        self._landmarks_mm = {
            name: mark.position_mm
            for name, mark in landmarks.items()
            if name in DEFINITIONS and mark.position_mm is not None and parameters.use_landmarks
        }
        self._to_teeth_mm = model.away_mm["teeth"]

    def carry(self, atlas: Atlas, grey: np.ndarray, labels: np.ndarray) -> None:
        stored, marks = atlas.whole()
        moving = downsample(stored.with_array((stored.array / np.float32(STEPS) - 1).clip(-1, 2)), VOXEL_MM)
        names = [name for name in self._landmarks_mm if DEFINITIONS[name].jaw in atlas.layers]
        if len(names) >= LEAST_LANDMARKS:
            matrix = self._affine(atlas, names)
            start = _linear(matrix)
        else:
            matrix = about(np.zeros(3), np.eye(3), _densest_centre(moving) - _densest_centre(self._fixed))
            start = self._refined(moving, _linear(matrix), _AFFINE)
        onto = Resampler(self._grid, self._refined(moving, start, _BSPLINE))
        grey[...] = onto.values(stored, outside=STEPS).array
        labels[...] = onto.labels(marks, outside=NO_DATA).array
        on_teeth = [name for name in names if DEFINITIONS[name].on_tooth]
        if self._parameters.teeth_alignment and len(on_teeth) >= LEAST_LANDMARKS:
            onto = Resampler(self._grid, _linear(self._affine(atlas, on_teeth, matrix)))
            region = self._to_teeth_mm < AROUND_TEETH_MM
            grey[region] = onto.values(stored, outside=STEPS, where=region).array[region]
            labels[region] = onto.labels(marks, outside=NO_DATA, where=region).array[region]

    def _affine(self, atlas: Atlas, names: list[str], prior: np.ndarray | None = None) -> np.ndarray:
        """Return the matrix from the scan to the atlas that the named landmarks give."""
        theirs = [atlas.layers[DEFINITIONS[n].jaw].warp.to_scan(head_model().landmarks_mm[n]) for n in names]
        ours = np.array([self._landmarks_mm[name] for name in names])
        return fit_landmarks(ours, np.array(theirs, float), trusted=np.ones(len(names), bool), prior=prior)

    def _refined(self, moving: Volume, start: PointMap, settings: dict[str, list[str]]) -> PointMap:
        """Return the mapping ``start`` as elastix improves it, or unchanged if elastix cannot run."""
        grid: Grid = self._fixed.grid
        pulled = Resampler(grid, start).values(moving, outside=np.nan)
        covered = ~np.isnan(pulled.array)
        pulled = pulled.with_array(np.nan_to_num(pulled.array))
        further = elastix_transform(self._fixed, pulled, covered, settings)
        return start if further is None else lambda points: start(further(points))


def _linear(matrix: np.ndarray) -> PointMap:
    return lambda points: apply(matrix, points)


def _densest_centre(grey: Volume) -> np.ndarray:
    count = int(TEETH_MM3 / np.prod(grey.grid.spacing_mm))
    densest = np.unravel_index(np.argsort(grey.array, axis=None, kind="stable")[-count:], grey.grid.shape)
    return apply(grey.grid.index_to_mm, np.median(densest, axis=1))
