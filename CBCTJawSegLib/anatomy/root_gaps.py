"""Describes each tooth that a run has found, and says whether its distance from the canal can be trusted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ..convex.labelling import Labelled
from ..convex.refine import Segmentation
from ..core.landmark_types import as_point
from ..core.result import Canal, Tooth
from ..core.structures import LOWER_TEETH, MANDIBLE
from ..geometry import apply, indices_of
from ..networks.odds import STEP
from ..registration.head import HeadScan
from .parting import VOXEL_MM
from .teeth import SURE, Found, is_in_field
from .tooth_points import CUT_OFF, ROUGH, SHARP_VOXEL_MM
from .tubes import centre_line, described_tooth

UNSURE = 2.0 / STEP
"""A voxel with a lower confidence may as well be root as bone."""
AROUND_MM = 2.5
"""Unsure voxels this close to the root may belong to it."""
MOST_RANGE_MM = 1.5
"""The distance is marked if the sure root and the possible root give distances further apart than this."""
ASSUMED_GAP_MM = 4.0
"""A root without a canal near it is judged as if one lay this far beyond its tip."""
UNCLEAR = "the scan hardly shows where the root ends"


def described(
    found: Found, canals: Sequence[Canal], labelled: Labelled, scan: HeadScan, *, is_blurred: bool = False
) -> Tooth:
    labels = labelled.labels
    shape = found.shape
    along, outward, rootward = (as_point(axis, 4) for axis in shape.frame)
    tooth = Tooth(found.value, (0, 0, 0), found.probability < SURE, axes=(along, outward, rootward))
    if not is_in_field(shape.apex_mm(), scan):
        tooth = replace(tooth, root_doubt=CUT_OFF)
    tooth = described_tooth(tooth, shape.points_mm, canals, VOXEL_MM)
    if is_blurred or labelled.tooth_map is None or labels.grid.spacing_mm.max() > SHARP_VOXEL_MM:
        return replace(tooth, root_doubt=tooth.root_doubt or ROUGH)
    if tooth.canal_mm is not None:
        line_mm = np.concatenate([centre_line(canal)[0] for canal in canals])
        range_mm = _range_mm(shape.points_mm, line_mm, np.array(tooth.canal_at_mm), tooth.canal_mm, labels)
    elif shape.jaw == "lower" and not tooth.root_doubt:
        # The user may draw a canal later, when the voxels' confidence is no longer at hand.
        assumed_canal_mm = shape.apex_mm() + ASSUMED_GAP_MM * shape.frame[2]
        middle_mm = (shape.apex_mm() + assumed_canal_mm) / 2
        range_mm = _range_mm(shape.points_mm, assumed_canal_mm[None], middle_mm, ASSUMED_GAP_MM, labels)
    else:
        return tooth
    return replace(tooth, root_doubt=UNCLEAR) if range_mm > MOST_RANGE_MM else tooth


def _range_mm(
    points_mm: np.ndarray, line_mm: np.ndarray, at_mm: np.ndarray, gap_mm: float, labels: Segmentation
) -> float:
    """How much nearer to a line the root may reach than it surely does. The gap's middle is ``at_mm``."""
    box = labels.grid.box_around(at_mm, gap_mm / 2 + 2 * AROUND_MM)
    part = labels.crop(box)
    is_unsure = labels.confidence[box] < UNSURE
    own = KDTree(points_mm)
    line = KDTree(line_mm)

    def nearest_mm(mask: np.ndarray, reach_mm: float) -> float:
        voxels_mm = apply(part.grid.index_to_mm, indices_of(mask))
        voxels_mm = voxels_mm[np.isfinite(own.query(voxels_mm, distance_upper_bound=reach_mm)[0])]
        return float(line.query(voxels_mm)[0].min(initial=np.inf))

    surely_mm = nearest_mm((part.array == LOWER_TEETH) & ~is_unsure, VOXEL_MM)
    possibly_mm = nearest_mm(np.isin(part.array, (LOWER_TEETH, MANDIBLE)) & is_unsure, AROUND_MM)
    return surely_mm - possibly_mm if np.isfinite(possibly_mm) else 0.0
