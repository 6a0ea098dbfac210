"""Measures an unerupted or wisdom tooth: its angle to its neighbour, and its distance from canal or sinus."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ...core.filters import distance_mm
from ...core.numerics.labels import mask_of
from ...core.result import Result
from ...core.structures import MAXILLA
from ...geometry import Volume, apply, indices_of
from ...model.coordinates import AIR_SPACE_BOXES_MM, MIRRORS
from ..cephalometry.field import Field
from ..cephalometry.measurements import Measurement
from ..cephalometry.placement import Placement
from ..cephalometry.probing import Block
from ..reliability import Caveats, caveats_of
from ..tooth_points import CUT_OFF
from ..tubes import NEAR_MM
from .chart import voxels_of_teeth
from .types import BuriedTooth, Chart, Place

LEAST_ELONGATION = 1.25
"""A tooth whose length is under this many times its width has no clear axis."""
SINUS_STEP_MM = 0.5
WALL_GAP_MM = 3.0
"""Holes of up to twice this size in the sinus's thin walls are closed."""


def buried_teeth(result: Result, chart: Chart) -> dict[int, BuriedTooth]:
    voxels_mm = voxels_of_teeth(result)
    buried = {}
    for number, place in chart.items():
        if place.status == "unerupted" or (place.status == "present" and place.kind == 8):
            figures = {"angle_deg": _angle(result, place, chart, voxels_mm)}
            if place.jaw == "lower":
                figures["canal_mm"] = _from_the_canal(result, place)
            else:
                figures["sinus_mm"] = _from_the_sinus(result, place, voxels_mm[number])
            buried[number] = BuriedTooth(place, voxels_mm[number].mean(axis=0), figures)
    return buried


def _angle(result: Result, place: Place, chart: Chart, voxels_mm: dict[int, np.ndarray]) -> Measurement:
    """The neighbour is the erupted tooth in front of it, or else the one behind it."""
    beside = [n for n in (place.number - 1, place.number + 1) if n in chart and chart[n].status == "present"]
    if not beside:
        return Measurement("Angle to its neighbour", "°", None, note="it has no erupted neighbour")
    field = Field.of_result(result)
    axes = []
    doubts = []
    for number in (place.number, beside[0]):
        variances, directions = np.linalg.eigh(np.cov(voxels_mm[number].T))
        axes.append(directions[:, 2])
        if field.depth_mm(voxels_mm[number][::20]).min() < 1:
            doubts.append(f"the scan cuts tooth {number} off")
        elif variances[2] < LEAST_ELONGATION**2 * variances[1]:
            doubts.append(f"tooth {number} is too short to have a clear axis")
    degrees = float(np.degrees(np.arccos(min(abs(axes[0] @ axes[1]), 1))))
    return Measurement.with_caveats(
        f"Angle to tooth {beside[0]}", "°", degrees, Caveats(marked=tuple(doubts))
    )


def _from_the_canal(result: Result, place: Place) -> Measurement:
    name = "Distance from the canal"
    tooth = next(one for one in result.anatomy.teeth if one.value == place.number)
    if tooth.canal_mm is not None:
        return Measurement.with_caveats(name, "mm", tooth.canal_mm, Caveats(marked=tooth.canal_doubts))
    is_traced = any(canal.side == place.side for canal in result.anatomy.canals)
    why = f"the traced canal is over {NEAR_MM:.0f} mm away" if is_traced else "the canal was not found"
    return Measurement(name, "mm", None, note=CUT_OFF if tooth.root_doubt == CUT_OFF else why)


def _from_the_sinus(result: Result, place: Place, voxels_mm: np.ndarray) -> Measurement:
    """The distance is to the bony cavity, whether air or a swollen lining fills it."""
    name = "Distance from the sinus"
    cavity_mm = _sinus_cavity(result, place.side).nonzero_mm()
    away_mm = (
        KDTree(cavity_mm).query(voxels_mm, distance_upper_bound=NEAR_MM)[0].min()
        if len(cavity_mm)
        else np.inf
    )
    if not np.isfinite(away_mm):
        return Measurement(name, "mm", None, note=f"no sinus was found within {NEAR_MM:.0f} mm")
    gap_mm = max(away_mm - (min(result.labels.GetSpacing()) + SINUS_STEP_MM) / 2, 0)
    return Measurement.with_caveats(
        name, "mm", float(gap_mm), caveats_of([f"{place.side} maxilla"], result.quality)
    )


def _sinus_cavity(result: Result, side: str) -> Volume:
    """Return the mask of the large hollow that the maxilla's walls enclose in its level slices."""
    placement = Placement.of(result, MAXILLA)
    low, high = np.array(AIR_SPACE_BOXES_MM["sinus"])
    x, y, z = placement.size * ((high - low) / 2 + (10, 12, 6))
    block = Block(
        placement.to_scan((low + high) / 2 * MIRRORS[side]), placement.axes[::-1], (z, y, x), SINUS_STEP_MM
    )
    labels = Volume.view_of(result.labels)
    near = labels.crop(labels.grid.box_around(block.grid.corners_mm(), 1))
    bone = Volume(
        block.values(near.with_array(mask_of(near.array, MAXILLA).view(np.uint8))) > 0.5, block.grid
    )
    thickened = distance_mm(bone) <= WALL_GAP_MM
    hollows = np.array([ndimage.binary_fill_holes(plane) for plane in thickened]) & ~thickened
    pieces, _ = ndimage.label(hollows)
    in_model_mm = placement.to_model(apply(block.grid.index_to_mm, indices_of(hollows))) * MIRRORS[side]
    counts = np.bincount(
        pieces[hollows][((in_model_mm > low) & (in_model_mm < high)).all(axis=1)], minlength=1
    )
    if not counts.any():
        return bone.with_array(np.zeros_like(hollows))
    # The cavity is what can be reached from its core without passing through bone.
    steps = round(2 * WALL_GAP_MM / SINUS_STEP_MM)
    return bone.with_array(
        ndimage.binary_dilation(pieces == counts.argmax(), iterations=steps, mask=~bone.array)
    )
