"""The locating network: where in the head each part of a scan lies, and which way up the head is.

It reads the whole field at 2 mm, in cells of 3 x 3 x 3 voxels. It is the paper's learned landmark detector,
but it answers for every cell, so it works in a field that holds none of the landmarks.
"""

from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax

from ..core.filters import downsample
from ..core.sampling import Resampler
from ..core.structures import JAWS
from ..core.system.onnx_runtime import Session, load_network
from ..core.system.threads import thread_map
from ..geometry import Grid, Volume, bounding_box
from .cells import network_input, to_cells, to_voxels

WEIGHTS_FILE = Path(__file__).with_name("locating.onnx")
VOXEL_MM = 2.0
CELL = 3
"""A cell has this many voxels along each edge."""
STRIDE = 4 * CELL
"""The network's coarsest level has one value for this many voxels along each axis."""
UNIT_MM = 50.0
"""The unit of the coordinates that it gives."""
NOT_BONE, SKULL, MANDIBLE, OTHER_BONE = BONE_CLASSES = range(4)
CLASS_OF = {"upper": SKULL, "lower": MANDIBLE}
SUPERIOR, INFERIOR, POSTERIOR, ANTERIOR, LEFT, RIGHT = range(6)
DIRECTIONS = np.array([(0, 0, 1), (0, 0, -1), (0, 1, 0), (0, -1, 0), (1, 0, 0), (-1, 0, 0)])
"""The unit vectors of those six directions, in LPS."""
QUARTER_TURNS = {
    (top, face): np.column_stack(
        [np.cross(DIRECTIONS[top], DIRECTIONS[face]), -DIRECTIONS[face], DIRECTIONS[top]]
    )
    for top, face in product(range(len(DIRECTIONS)), repeat=2)
    if DIRECTIONS[top] @ DIRECTIONS[face] == 0
}
"""The 24 rotations that a header can give a head, by where its top and its face then point."""
NO_HEAD = len(DIRECTIONS)
"""The class, beside the directions of the top of the head, of something dense that is no head."""
OUTPUTS = {
    "coordinates": 3 * len(JAWS),
    "log_errors": len(JAWS),
    "top": len(DIRECTIONS) + 1,
    "face": len(DIRECTIONS),
    "log_size": 1,
    "bone_classes": 8 * len(BONE_CLASSES),
    "seen": 8,
}
"""The scores of one cell, in order. The last two are for each of its eight voxels of 3 mm."""
TISSUE_GREY = -0.5
"""The network reads the box around everything that is brighter than this."""
DENSE_GREY = 0.3
"""Voxels that are brighter than this vote on the head's orientation and size."""
SURE_MM = 5.0
"""A point whose expected error is no larger counts in full."""
NEAR_MM = 6.0
"""The standard deviation of the weights with which cells vote on a point between them."""


@dataclass(frozen=True)
class JawPoints:
    """The cells that hold one jaw's bone. The arrays have a row for each.

    Attributes:
        scan_mm: Where the cell lies in the scan.
        model_mm: The point of the head model that the network sees there.
        error_mm: How far off the network expects that point to be.
        bone_mm3: The volume of the jaw in the cell.
    """

    scan_mm: np.ndarray
    model_mm: np.ndarray
    error_mm: np.ndarray
    bone_mm3: np.ndarray

    @property
    def weights_mm3(self) -> np.ndarray:
        """The volume of bone, counted for less where the point is uncertain."""
        return self.bone_mm3 / np.maximum(self.error_mm / SURE_MM, 1) ** 2

    def in_model_mm(self, points_mm: np.ndarray, to_model: np.ndarray) -> np.ndarray:
        """Map scan points (n, 3) to the model, by averaging what the cells near each one predict.

        The matrix ``to_model`` gives only the head's tilt and size, for the step from a cell to a point.
        """
        steps_mm = points_mm[:, None] - self.scan_mm
        by_nearness = -np.square(steps_mm / NEAR_MM).sum(axis=-1) / 2
        weights = softmax(by_nearness + np.log(self.bone_mm3 / self.error_mm**2), axis=1)
        return np.einsum("pc,pcd->pd", weights, self.model_mm + steps_mm @ to_model[:3, :3].T)


@dataclass(frozen=True)
class Location:
    """What the locating network says of a scan.

    Attributes:
        points: For each jaw, where its parts lie in the head model.
        bone_classes: On voxels of 3 mm, the share that each of BONE_CLASSES fills. Teeth count as their jaw.
        seen: On those voxels, the share of the scanner's views that saw each; 0 in the padding.
        top: For each of DIRECTIONS, the probability that the top of the head points that way.
        face: The same for the face.
        size: The head's size relative to the model's.
    """

    points: dict[str, JawPoints]
    bone_classes: Volume
    seen: Volume
    top: np.ndarray
    face: np.ndarray
    size: float


def locating_input(grey: np.ndarray) -> np.ndarray:
    """Air becomes 0, so that it is the same as the space beyond the grid."""
    return network_input(grey.clip(-1, 3), CELL) + 1


def locate(grey: Volume) -> Location:
    """Read a normalised scan."""
    coarse = downsample(grey, VOXEL_MM)
    box = bounding_box(coarse.array > TISSUE_GREY, 1)
    grid = _input_grid((coarse.crop(box) if box else coarse).grid.corners_mm())
    greys = Resampler(grid).values(coarse, outside=-1).array
    network = load_network(WEIGHTS_FILE)
    as_given, of_mirror_image = thread_map(partial(_scores, network), [greys, greys[..., ::-1]])
    mirrored = _mirrored_back(of_mirror_image)
    scores = {name: (as_given[name] + mirrored[name]) / 2 for name in OUTPUTS}

    bone_classes = Volume(softmax(scores["bone_classes"], axis=-1), grid.scaled(CELL / 2))
    top = softmax(scores["top"], axis=-1)
    head_mm3 = to_cells(greys > DENSE_GREY, CELL).sum(axis=-1) * VOXEL_MM**3 * (1 - top[..., NO_HEAD])
    shares = head_mm3 / (head_mm3.sum() + 1e-6)
    return Location(
        points={jaw: _jaw_points(jaw, scores, bone_classes) for jaw in JAWS},
        bone_classes=bone_classes,
        seen=bone_classes.with_array(expit(scores["seen"][..., 0])),
        top=softmax(np.tensordot(shares, scores["top"][..., :NO_HEAD], 3)),
        face=softmax(np.tensordot(shares, scores["face"], 3)),
        size=float(np.exp(np.vdot(shares, scores["log_size"]))),
    )


def _scores(network: Session, greys: np.ndarray) -> dict[str, np.ndarray]:
    """Each of OUTPUTS as (z, y, x, values): the last two on voxels of 3 mm, and the others on cells."""
    cells = network.run(None, {"cells": locating_input(greys)})[0]
    scores = dict(zip(OUTPUTS, np.split(cells, np.cumsum([*OUTPUTS.values()])[:-1], axis=-1), strict=True))
    for name in ("bone_classes", "seen"):
        parts = np.split(scores[name], OUTPUTS[name] // 8, axis=-1)
        scores[name] = np.stack([to_voxels(part) for part in parts], axis=-1)
    return scores


def _mirrored_back(scores: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Turn the scores of a scan's mirror image into a second opinion on the scan itself."""
    back = {name: array[:, :, ::-1].copy() for name, array in scores.items()}
    back["coordinates"][..., ::3] *= -1
    for name in ("top", "face"):
        back[name][..., [LEFT, RIGHT]] = back[name][..., [RIGHT, LEFT]]
    return back


def _jaw_points(jaw: str, scores: dict[str, np.ndarray], bone_classes: Volume) -> JawPoints:
    number = JAWS.index(jaw)
    voxel_mm3 = np.prod(bone_classes.grid.spacing_mm)
    bone_mm3 = to_cells(bone_classes.array[..., CLASS_OF[jaw]]).sum(axis=-1) * voxel_mm3
    held = bone_mm3 > voxel_mm3 / 2
    return JawPoints(
        scan_mm=bone_classes.grid.scaled(2).points_mm()[held],
        model_mm=UNIT_MM * scores["coordinates"][held, 3 * number : 3 * number + 3],
        error_mm=np.exp(scores["log_errors"][held, number]),
        bone_mm3=bone_mm3[held],
    )


def _input_grid(corners_mm: np.ndarray) -> Grid:
    """A grid along the patient's axes that covers the corners, of a size that the network can read."""
    low = corners_mm.min(axis=0)
    high = corners_mm.max(axis=0)
    voxels = STRIDE * np.ceil(((high - low) / VOXEL_MM + 1) / STRIDE)
    half_mm = (voxels - 1) * VOXEL_MM / 2
    return Grid.spanning((low + high) / 2 - half_mm, (low + high) / 2 + half_mm, VOXEL_MM)
