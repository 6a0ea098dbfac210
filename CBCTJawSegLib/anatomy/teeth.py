"""Finds the single teeth with their numbers, the implants, and the eight landmarks that lie on teeth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..convex.labelling import Labelled
from ..convex.refine import Segmentation
from ..core.bone_level import CorrectedGrey
from ..core.filters import dilate
from ..core.intensity import METAL
from ..core.landmark_types import DEFINITIONS, Landmark, Landmarks
from ..core.numerics.warp import Warp
from ..core.result import Tooth
from ..core.sampling import Resampler
from ..core.structures import FDI, IMPLANTS, JAW_OF, UNNUMBERED, UPPER_TEETH
from ..geometry import Volume, apply, indices_of, six_around
from ..model.distances import model_distances_mm
from ..networks.locating import JawPoints
from ..registration.head import HeadScan
from ..registration.landmarks import DOUBTFUL_BELOW
from .arch import Shape
from .numbering import number_row, usual_length_mm, usual_teeth
from .parting import ROWS, VOXEL_MM, teeth_in_row
from .tooth_points import LANDMARKS, apex_mm, with_doubts_of

COARSEST_VOXEL_MM = 1.6
"""On coarser scans the teeth run into one another."""
SURE = 0.9
"""A number that is less likely than this is a guess."""
CROWN_ONLY_MM = 12.0
"""A shorter tooth is only a crown."""
IMPLANT_MM3 = 30.0
"""The least volume of an implant."""
IMPLANT_MM = 6.0
"""Its least length."""
IMPLANT_WIDTH_MM = 2.4
"""Its least width. Screws and root fillings are thinner."""
NECK_MM = 10.0
"""Beyond this distance from its top, a tooth has no enamel and no crown of metal."""
OVER_DENTINE = 1.55
SATURATED = 0.88
"""An implant is that many times as bright as the other roots, and has this share of the brightest value."""
RIDGE_MM = 6.0
"""An implant stands this close to the arch. A plate lies further out."""
MILK_LENGTH = 0.8
"""A milk tooth is shorter than this share of a premolar's usual length."""
BEFORE_MOLAR_MM = 3.5
"""It stands at least this far in front of the first molar's usual place."""
BUD_MM = 5.0
"""The bud of its successor lies within this distance of its root's tip."""
PINNING_MM = 2.5
"""A landmark that the user has put this close to a tooth gives it its number."""
LENGTH_SPREAD = 0.3
"""If a tooth's length is this far from the usual, in logarithms, its root tip loses 63% of its confidence."""


@dataclass(frozen=True)
class Found:
    """A tooth or an implant, and its value in the map of teeth."""

    shape: Shape
    value: int
    probability: float


def find_row(
    labelled: Labelled,
    scan: HeadScan,
    jaw: str,
    warp: Warp,
    users: Landmarks,
    located: JawPoints | None = None,
) -> list[Found]:
    """Return one jaw's teeth and implants. ``located`` is as for :func:`number_row`."""
    shapes = teeth_in_row(labelled.labels, jaw, warp, labelled.tooth_map)
    implants = _implants(labelled.labels, scan.grey, jaw, warp)
    shapes, implants = _with_their_crowns(shapes, implants)
    implants = sorted(implants + _metal_rooted(shapes, scan), key=lambda one: one.along_mm)
    shapes = [shape for shape in shapes if shape not in implants]
    guessed = [shape for shape in shapes if _is_milk_tooth(shape, shapes)]
    shapes = [shape for shape in shapes if shape not in guessed]
    whole = [shape.length_mm > CROWN_ONLY_MM and is_in_field(shape.apex_mm(), scan) for shape in shapes]
    numbered = number_row(shapes, whole, _pinned(shapes, jaw, users), located)
    found = [Found(shape, value, 1.0) for shape, value in zip(implants, IMPLANTS[jaw], strict=False)]
    pontics = []
    for shape, one in zip(shapes, numbered, strict=True):
        if _is_pontic(shape, scan):
            pontics.append(shape)
        elif one.number is None:
            guessed.append(shape)
        else:
            found.append(Found(shape, one.number, one.probability))
    # What seems to be a milk tooth or a supernumerary one is often a permanent tooth, so it is a guess.
    others = [(shape, 1.0) for shape in pontics] + [(shape, 0.5) for shape in guessed]
    return found + [
        Found(shape, value, p) for (shape, p), value in zip(others, UNNUMBERED[jaw], strict=False)
    ]


def tooth_landmarks(
    found: list[Found], described: Sequence[Tooth], scan: HeadScan, by_model: Landmarks
) -> Landmarks:
    """Return the landmarks on teeth.

    If a tooth is not found, the registration's ``by_model`` give the reason.
    """
    teeth = {one.value: one for one in found}
    descriptions = {tooth.value: tooth for tooth in described}
    marks = {}
    for label, (number, place) in LANDMARKS.items():
        if number not in teeth:
            marks[label] = Landmark(None, "absent", 0.0, by_model[label].note or "tooth missing")
            continue
        shape = teeth[number].shape
        confidence = teeth[number].probability
        position = place(shape.points_mm, shape.frame)
        if place is apex_mm:
            confidence *= np.exp(
                -np.square(np.log(shape.length_mm / usual_length_mm(number)) / LENGTH_SPREAD)
            )
        x, y, z = (round(float(mm), 3) for mm in position)
        status = "doubtful" if confidence < DOUBTFUL_BELOW else "automatic"
        marks[label] = (
            Landmark((x, y, z), status, round(float(confidence), 2))  # type: ignore[arg-type]
            if is_in_field(position, scan)
            else Landmark(None, "absent", 0.0, "outside the field")
        )
        marks[label] = with_doubts_of(descriptions[number], marks[label], place)
    return marks


def draw_teeth(found: list[Found], canvas: Volume, labels: Volume) -> None:
    """Give each tooth voxel of ``labels``, on the same grid, the value of the nearest tooth."""
    for jaw, row in ROWS.items():
        own = [one for one in found if one.shape.jaw == jaw]
        if not own:
            continue
        points = np.concatenate([one.shape.points_mm for one in own])
        values = np.repeat([one.value for one in own], [len(one.shape.points_mm) for one in own])
        box = canvas.grid.box_around(points, 2)
        part = canvas.crop(box)
        wanted = labels.array[box] == row
        grid = part.grid.scaled(np.maximum(2 * VOXEL_MM / part.grid.spacing_mm, 1))
        if (part.grid.spacing_mm > 0.7 * VOXEL_MM).all():
            grid = part.grid
        near = Volume(np.zeros(grid.shape, np.uint8), grid)
        index = np.rint(apply(grid.mm_to_index, points)).astype(int).clip(0, np.array(grid.shape) - 1)
        near.array[tuple(index.T)] = values
        implants = Resampler(part.grid).labels(near).array >= IMPLANTS["upper"][0]
        for _ in range(2):
            near = near.with_array(np.where(near.array > 0, near.array, dilate(near.array, 1)))
        drawn = Resampler(part.grid).labels(near, where=wanted | implants).array
        part.array[drawn > 0] = drawn[drawn > 0]


def is_in_field(point_mm: np.ndarray, scan: HeadScan) -> bool:
    return bool(scan.field.contains(six_around(point_mm, 1.2)).all())


def _pinned(shapes: list[Shape], jaw: str, users: Landmarks) -> dict[int, int]:
    """Return the numbers that the user's landmarks give to the teeth under them, by each tooth's index."""
    pins = {}
    for label, (number, _) in LANDMARKS.items():
        position = users[label].position_mm if label in users else None
        if shapes and position is not None and DEFINITIONS[label].jaw == jaw:
            away_mm = [np.linalg.norm(shape.points_mm - position, axis=1).min() for shape in shapes]
            if min(away_mm) < PINNING_MM:
                pins[int(np.argmin(away_mm))] = number
    return pins


def _implants(labels: Segmentation, grey: CorrectedGrey, jaw: str, warp: Warp) -> list[Shape]:
    """Return the metal rods that stand in the jaw where a root would, and are no part of a tooth."""
    to_teeth_mm = model_distances_mm()[f"{jaw}_teeth"]
    box = grey.grid.box_around(
        warp.to_scan(apply(to_teeth_mm.grid.index_to_mm, indices_of(to_teeth_mm.array < 3))), 2
    )
    part = grey.crop(box)
    part_labels = labels.array[box]
    parts, _ = ndimage.label((part.array > METAL) & (part_labels < UPPER_TEETH))
    voxel_mm3 = float(np.prod(grey.grid.spacing_mm))
    rods = []
    for number in np.flatnonzero(np.bincount(parts.ravel())[1:] * voxel_mm3 > IMPLANT_MM3) + 1:
        own = parts == number
        rod = Shape(apply(part.grid.index_to_mm, indices_of(own).astype(np.float32)), voxel_mm3, jaw, warp)
        _, width, depth, length = np.exp(rod.features)
        around = part_labels[dilate(own, np.ceil(1 / grey.grid.spacing_mm)) & ~own]
        standing = length > max(IMPLANT_MM, width, depth) and min(width, depth) > IMPLANT_WIDTH_MM
        standing &= rod.off_arch_mm < RIDGE_MM
        if standing and np.mean(around == JAW_OF[ROWS[jaw]]) > max(0.15, np.mean(around == ROWS[jaw])):
            rods.append(rod)
    return rods


def _metal_rooted(shapes: list[Shape], scan: HeadScan) -> list[Shape]:
    """Return the implants among what was outlined as teeth. A post or a filling leaves dentine around it."""
    greys = {}
    for shape in shapes:
        depths_mm = shape.points_mm @ shape.frame[2]
        root_mm = shape.points_mm[depths_mm > depths_mm.min() + NECK_MM]
        if len(root_mm) * shape.voxel_mm3 > IMPLANT_MM3 / 2:
            greys[shape] = np.percentile(scan.grey.at(root_mm), 30)
    if not greys:
        return []
    brightest = max(scan.grey.at(shape.points_mm).max() for shape in shapes)
    dentine = np.percentile(list(greys.values()), 25)
    # Many files cut bright values off below METAL. Shading alone can double a root's brightness.
    least = min(METAL, max(SATURATED * brightest, OVER_DENTINE * dentine))
    return [shape for shape, grey in greys.items() if grey > least]


def _with_their_crowns(shapes: list[Shape], implants: list[Shape]) -> tuple[list[Shape], list[Shape]]:
    """Join each rootless crown that sits on an implant to it. Returns the other teeth, and the implants."""
    for n, rod in enumerate(implants):
        for shape in shapes:
            if shape.length_mm < CROWN_ONLY_MM and np.linalg.norm(shape.apex_mm() - rod.edge_mm()) < BUD_MM:
                implants[n] = replace(rod, points_mm=np.concatenate([rod.points_mm, shape.points_mm]))
                shapes = [other for other in shapes if other is not shape]
                break
    return shapes, implants


def _is_milk_tooth(shape: Shape, shapes: list[Shape]) -> bool:
    if shape.length_mm > MILK_LENGTH * usual_length_mm(14 if shape.jaw == "upper" else 44):
        return False
    # A young molar is short too, and has the next one's bud beside its roots. But no milk tooth stands there.
    first_molar_mm = usual_teeth(shape.jaw)[0][FDI[shape.jaw].index(26 if shape.jaw == "upper" else 36)]
    if abs(shape.along_mm) > first_molar_mm - BEFORE_MOLAR_MM:
        return False
    top_mm = shape.crown_mm.mean(axis=0) @ shape.frame[2]
    return any(
        other.crown_mm.mean(axis=0) @ shape.frame[2] > top_mm + CROWN_ONLY_MM / 1.5
        and other.volume_mm3 > shape.volume_mm3 / 2
        and KDTree(other.crown_mm, balanced_tree=False).query(shape.apex_mm())[0] < BUD_MM
        for other in shapes
    )


def _is_pontic(shape: Shape, scan: HeadScan) -> bool:
    """Return whether this is the false tooth of a bridge, which is metal or ceramic and has no root."""
    rootless = shape.length_mm < CROWN_ONLY_MM and is_in_field(shape.apex_mm(), scan)
    return rootless and float(np.mean(scan.grey.at(shape.points_mm) > METAL)) > 0.3
