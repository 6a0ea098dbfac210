"""A head of balls and rods, in which every cephalometric point has a known place."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from CBCTJawSegLib.core.landmark_types import Landmark
from CBCTJawSegLib.core.parameters import Parameters
from CBCTJawSegLib.core.result import Doubt, Quality, Region, Result
from CBCTJawSegLib.geometry import Grid, Volume, apply
from CBCTJawSegLib.model.head_model import head_model

TRUE_MM = {
    **{"S": (0, 48, 60), "Ba": (0, 68.8, 22.2), "RPo": (-54, 71, 44), "LPo": (54, 71, 44)},
    **{"ANS": (0, -22.7, 23.9), "A": (0, -15.5, 15), "B": (0, -16.5, -17), "Pog": (0, -23, -29)},
    **{"Gn": (0, -21, -34), "RCo": (-49, 56, 39), "LCo": (49, 56, 39)},
}
_SKULL = [
    ((0, -21, 23), (0, -10, 23), 2),
    ((0, -12, 23), (0, 26, 22), 4),
    ((0, -15, 21), (0, -11, 16), 4),
    ((0, -11, 16), (0, -15, 8), 4),
    ((0, -15, 8), (0, -17, 3), 4),
    ((5, -12, 5), (23, 12, 7), 5),
    ((23, 12, 7), (34, 0, 38), 5),
    ((34, 0, 38), (58, 70, 48), 4),
    ((48, 71, 44), (60, 71, 44), 10),
    ((58, 72, 50), (0, 50, 50), 7),
    ((0, -15, 70), (0, 30, 58), 6),
    ((0, 48, 56), (0, 48, 55), 11),
    ((0, 50, 48), (0, 66, 25), 4),
]
_MANDIBLE = [
    ((0, -16, -29), (3, -16, -29), 7),
    ((0, -16, -25), (0, -12, -17), 4),
    ((0, -12, -17), (0, -16, -8), 4),
    ((0, -16, -8), (0, -18, -5), 4),
    ((6, -12, -5), (23, 10, -5), 4),
    ((6, -10, -25), (43, 44, -8), 6),
    ((23, 10, -5), (25, 14, -18), 4),
    ((43, 44, -8), (46, 48, 16), 5),
    ((46, 50, 18), (49, 56, 34), 3),
    ((49, 56, 34), (49, 56, 34.01), 5),
    ((45, 48, 14), (44, 36, 14), 4),
    ((44, 36, 14), (43, 30, 32), 3),
]
_SELLA = ((0, 48, 60), (5, 48, 60), 5)
_EAR_CANAL = ((42, 71, 40), (75, 71, 40), 4)


@dataclass(frozen=True)
class Head:
    scan: sitk.Image
    result: Result


def _within(points, *rods):
    """Each rod has a mirror image on the right."""
    left = np.abs(points) * (1, 0, 0) + points * (0, 1, 1)
    inside = np.zeros(len(points), bool)
    left = left.astype(np.float32)
    for start, end, radius in rods:
        low = np.minimum(start, end) - radius
        high = np.maximum(start, end) + radius
        near = np.flatnonzero((left[:, 2] >= low[2]) & (left[:, 2] <= high[2]))
        offsets = left[near] - start
        way = np.subtract(end, start)
        along = (offsets @ way / (way @ way)).clip(0, 1)
        inside[near] |= np.linalg.norm(offsets - along[:, None] * way, axis=1) <= radius
    return inside


@cache
def _texture(person):
    return ndimage.gaussian_filter(np.random.default_rng(person).normal(size=(80, 80, 80)), 0.9)


def head(motion=None, *, advance_mm=0.0, person=0, seed=0, top_mm=85.0, voxel_mm=1.25):
    """``motion`` takes the head from the model's frame into the scan. People differ in their marrow."""
    motion = np.eye(4) if motion is None else motion
    grid = Grid.spanning((-72.03, -42.03, -48.03), (72, 92, top_mm), voxel_mm)
    upper = apply(np.linalg.inv(motion), grid.points_mm().reshape(-1, 3))
    lower = upper + np.array([0, advance_mm, 0], np.float32)
    air = _within(upper, _EAR_CANAL)
    labels = np.where(_within(lower, *_MANDIBLE), 2, _within(upper, *_SKULL) & ~air & ~_within(upper, _SELLA))
    bone = labels > 0
    grey = -900.0 * air
    places = np.where((labels == 2)[:, None], lower, upper)[bone]
    grey[bone] = 1000 + 3500 * ndimage.map_coordinates(_texture(person), (places.T + 70) / 2, order=1)
    grey = ndimage.gaussian_filter(grey.reshape(grid.shape), 0.5)
    grey += np.random.default_rng(seed).normal(0, 30, grid.shape)
    landmarks = {}
    coarse = grid.scaled(5)
    fields = {}
    for label, point in head_model().landmarks_mm.items():
        moved = point - (0, advance_mm * (label in ("Me", "RGo", "LGo") or label[:2] in ("LR", "LL")), 0)
        position = tuple(apply(motion, moved).tolist())
        inside = grid.contains(position)
        landmarks[label] = Landmark(position, "automatic", 0.9) if inside else Landmark(None, "absent", 0.0)
    for key, shift in (("maxilla", 0), ("mandible", advance_mm)):
        to_model = apply(np.linalg.inv(motion), coarse.points_mm()) + np.array([0, shift, 0], np.float32)
        fields[key] = Volume(to_model - coarse.points_mm(), coarse).to_image()
    result = Result(
        labels=Volume(labels.astype(np.uint8).reshape(grid.shape), grid).to_image(),
        landmarks=landmarks,
        probabilities={},
        transforms=fields,
        quality=Quality(
            "good",
            doubts=(Doubt(tuple(apply(motion, (50, 54, 36)).tolist()), "Faint."),),
            regions=(Region("Left condyle", "check", "Faint."),),
        ),
        parameters=Parameters(),
        atlases="none",
        seconds={},
    )
    return Head(Volume(grey.astype(np.int16), grid).to_image(), result)
