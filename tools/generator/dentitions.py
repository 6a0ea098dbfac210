"""The public dentitions as sources: the bone of each arch, and each tooth alone with its FDI number.

The numbers are model-labelled, by each tooth's place in the aligned arch.
"""

import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

from CBCTJawSegLib.anatomy.arch import Shape
from CBCTJawSegLib.core.filters import blur, dilate, downsample, signed_distance_mm
from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import FDI
from CBCTJawSegLib.geometry import Grid, Volume, about, apply, bounding_box
from CBCTJawSegLib.model.coordinates import ARCH_CENTRE_MM

from ..head_model.subjects import JAW_LABELS, Subject
from .source import Source, in_steps, stored_distances

ANGLES = {"upper": (7, 19, 32, 45, 59, 79, 98, 119), "lower": (4.5, 13.5, 25, 38, 54, 75, 99, 115)}
"""In degrees from the front, for the central incisor to the wisdom tooth."""
LEFT_OUT = {
    "lower-case-01": (15, 22), "lower-case-03": (6, 24), "lower-case-04": (5,), "lower-case-07": (7, 14),
    "lower-case-12": (14,), "lower-case-13": (7,), "lower-case-14": (15,), "lower-case-15": (16,),
    "upper-case-01": (5, 25), "upper-case-07": (18, 27), "upper-case-12": (26,), "upper-case-13": (27, 28),
    "upper-case-14": (27,), "upper-case-15": (19,),
}  # fmt: skip
"""Labels that hold two teeth or a part of one, or that stand between two places."""
SHIFTED = {"lower-case-11": {16: 31, 15: 32, 13: 33, 11: 34, 9: 35, 18: 41}}
"""An arch whose alignment is a tooth off."""
GAP_MM = 0.15
"""The dentitions' labels leave a gap around each tooth, so the true surface lies this far outside them."""
SMALLEST_MM3 = 60.0
TOOTH_VOXEL_MM = 0.3


def arch_source(subject: Subject, instances: np.ndarray, jaw: str, warp: Warp) -> Source:
    """``instances`` has a value for each tooth, on the grid of the subject's labels."""
    bone_label, teeth_label = JAW_LABELS[jaw]
    box = bounding_box(np.isin(subject.labels.array, JAW_LABELS[jaw]), 12)
    assert box is not None
    part = subject.labels.crop(box)
    own = np.where(part.array == teeth_label, instances[box], 0).astype(np.uint8)
    sizes_mm3 = np.bincount(own.ravel(), minlength=256) * np.prod(part.grid.spacing_mm)
    own[(sizes_mm3 < SMALLEST_MM3)[own]] = 0
    teeth = part.with_array(own > 0)
    numbers = _numbered(part.with_array(own), jaw, warp, f"{jaw}-{subject.name}")
    maps, frames = _single_teeth(numbers, jaw, warp, GAP_MM)
    maps["bone"] = stored_distances(_without_sockets(part.array == bone_label, teeth), 0.35)
    maps["teeth"] = stored_distances(teeth, 0.3)
    maps["numbers"] = numbers
    return Source(maps, {jaw: warp}, frames)


def loose_teeth_source(numbers: Volume, jaw: str) -> Source:
    """One jaw's teeth from a map of FDI numbers that has no bone. They serve as shapes for any arch."""
    points = apply(numbers.grid.index_to_mm, np.argwhere(numbers.array))
    # The model's origin lies about at the centre of the teeth, which is all that their frames need.
    warp = Warp.linear(about(np.zeros(3), np.eye(3), points.mean(axis=0)), numbers.grid.scaled(50))
    maps, frames = _single_teeth(numbers, jaw, warp, 0.0)
    return Source(maps, {}, frames)


def _numbered(instances: Volume, jaw: str, warp: Warp, name: str) -> Volume:
    table = np.zeros(256, np.uint8)
    for label in sorted(set(np.unique(instances.array).tolist()) - {0, *LEFT_OUT.get(name, ())}):
        points = apply(instances.grid.index_to_mm, np.argwhere(instances.array == label)[::20])
        x, y, _ = warp.to_model(points).mean(axis=0)
        degrees = abs(np.degrees(np.arctan2(x, ARCH_CENTRE_MM[1] - y)))
        kind = 1 + np.abs(np.array(ANGLES[jaw]) - degrees).argmin()
        quadrant = (1 + (x > 0)) if jaw == "upper" else (4 - (x > 0))
        number = SHIFTED.get(name, {}).get(label, 10 * quadrant + kind)
        table[label] = 0 if number in table else number
    return instances.with_array(table[instances.array])


def _without_sockets(bone: np.ndarray, teeth: Volume) -> Volume:
    """The bone, continued through each root and through the gap that the labels leave around it."""
    socket = dilate(teeth.array, 3)
    known = blur(downsample(teeth.with_array(~socket), 0.9), 1.3)
    share = blur(downsample(teeth.with_array(bone & ~socket), 0.9), 1.3).array / (known.array + 1e-5)
    bone = bone | socket & (Resampler(teeth.grid).values(known.with_array(share)).array > 0.4)
    return teeth.with_array(ndimage.binary_fill_holes(bone | teeth.array) & (bone | ~teeth.array))


def _single_teeth(
    numbers: Volume, jaw: str, warp: Warp, gap_mm: float
) -> tuple[dict[str, Volume], dict[int, np.ndarray]]:
    """Each tooth's maps in its own frame, and those frames."""
    maps = {}
    frames = {}
    for number in FDI[jaw]:
        box = bounding_box(numbers.array == number, 5 / numbers.grid.spacing_mm)
        if box is None:
            continue
        part = numbers.crop(box)
        pieces = ndimage.label(part.array == number)[0]
        mask = part.with_array(pieces == np.bincount(pieces[pieces > 0]).argmax())
        points = apply(part.grid.index_to_mm, np.argwhere(mask.array).astype(np.float32))
        frames[number] = _frame(Shape(points, float(np.prod(part.grid.spacing_mm)), jaw, warp), number)
        to_local = np.linalg.inv(frames[number])
        local = apply(to_local, points)
        grid = Grid.spanning(local.min(axis=0) - 3, local.max(axis=0) + 3, TOOTH_VOXEL_MM)
        smooth = blur(signed_distance_mm(mask), 0.3)
        turned = Volume(smooth.array - gap_mm, Grid(part.grid.shape, to_local @ part.grid.index_to_mm))
        distance = Resampler(grid).values(turned, outside=5)
        centre_lines = blur(distance.with_array(skeletonize(distance.array < -0.15)), 0.35).array
        maps[f"tooth{number}"] = in_steps(distance)
        maps[f"pulp{number}"] = distance.with_array((centre_lines * 2000).clip(0, 255).astype(np.uint8))
    return maps, frames


def _frame(shape: Shape, number: int) -> np.ndarray:
    leftward, outward, axis = shape.frame
    distal = leftward if number // 10 in (2, 3) else -leftward
    crown = shape.crown_mm.mean(axis=0)
    tip = crown + axis * ((shape.points_mm - crown) @ axis).min()
    return about(np.zeros(3), np.column_stack([distal, outward, axis]), tip)
