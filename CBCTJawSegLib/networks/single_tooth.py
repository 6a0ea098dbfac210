"""The tooth network: it outlines one tooth at a time, in a box that holds the tooth upright and centred.

A network that reads the scan as it lies must know every tooth in every position, and loses the roots of
those that lean. In the box all teeth stand alike, and left and right are the same.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ..core.sampling import Resampler
from ..core.system.onnx_runtime import Session
from ..geometry import Grid, Volume, about
from .cells import network_input, to_voxels

WEIGHTS_FILE = Path(__file__).with_name("single_tooth.onnx")
VOXEL_MM = 0.3
CELL = 3
"""A cell has this many voxels along each edge. The network answers for 2 x 2 x 2 parts of each cell."""
BOX = Grid.spanning((-10.65, -8.85, -6.45), (10.65, 8.85, 25.65), VOXEL_MM)
"""Around the crown's centre: x points distally, y out of the arch, and z toward the apex."""
OUTPUT_GRID = BOX.scaled(CELL / 2)
NEITHER, BONE, THIS_TOOTH, OTHER_TOOTH = CLASSES = range(4)
"""NEITHER is soft tissue, air and foreign objects such as brackets."""
INPUTS = CELL**3 + 5
"""A cell's grey values, its three coordinates, its distance from the box's axis, and the jaw."""


@dataclass(frozen=True)
class ToothOdds:
    """Log-odds on one tooth's box. Their grid is in the scan's coordinates.

    Attributes:
        this_tooth: Of the tooth in the middle, against everything else.
        any_tooth: Of that tooth or another, against everything else.
        bone: Of bone, against soft tissue, air and foreign objects.
    """

    this_tooth: Volume
    any_tooth: Volume
    bone: Volume


def read_tooth(network: Session, grey: Volume, to_scan: np.ndarray, jaw: str) -> ToothOdds:
    """Run the network on a box of a normalised scan. ``to_scan`` is from :func:`box_to_scan`."""
    greys = Resampler(on_scan(BOX, to_scan)).values(grey, outside=-1).array
    scores = network.run(None, {"cells": tooth_input(greys, jaw)})[0]
    neither, bone, this_tooth, other_tooth = map(to_voxels, np.split(scores, len(CLASSES), axis=-1))
    no_tooth = _either(neither, bone)
    grid = on_scan(OUTPUT_GRID, to_scan)
    return ToothOdds(
        this_tooth=Volume(this_tooth - _either(no_tooth, other_tooth), grid),
        any_tooth=Volume(_either(this_tooth, other_tooth) - no_tooth, grid),
        bone=Volume(bone - neither, grid),
    )


def _either(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The score of two classes together. It equals ``np.logaddexp``, which is five times as slow."""
    return np.maximum(first, second) + np.log(1 + np.exp(-np.abs(first - second)))


def box_to_scan(crown_centre_mm: np.ndarray, frame: np.ndarray, *, is_left: bool) -> np.ndarray:
    """The matrix that places the box. The rows of ``frame`` point left, out of the arch, and to the apex."""
    return about(np.zeros(3), frame.T * (1 if is_left else -1, 1, 1), crown_centre_mm)


def on_scan(grid: Grid, to_scan: np.ndarray) -> Grid:
    """One of the box's grids, where the box lies in the scan."""
    return Grid(grid.shape, to_scan @ grid.index_to_mm)


def tooth_input(grey: np.ndarray, jaw: str) -> np.ndarray:
    """For each cell: its grey values, its place in the box, and which jaw the tooth is of."""
    return np.concatenate([network_input(grey.clip(-1, 3), CELL), _constant_inputs(jaw)], axis=-1)


@cache
def _constant_inputs(jaw: str) -> np.ndarray:
    """The coordinates are centred and scaled to about the range of the grey values."""
    places = (BOX.scaled(CELL).points_mm() - np.array([0, 0, 9], np.float32)) / 8
    from_axis = np.linalg.norm(places[..., :2], axis=-1, keepdims=True) - 0.8
    return np.concatenate(
        [places, from_axis, np.full_like(from_axis, 0.5 if jaw == "upper" else -0.5)], axis=-1
    )
