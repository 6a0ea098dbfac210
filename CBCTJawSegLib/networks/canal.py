"""The canal network: it reads one side of the mandible in cross-sections along the model's canal.

In those sections the canal runs nearly straight, whatever the head's tilt, and left and right are the same.
"""

from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline

from ..core.meshes.surfaces import unit
from ..core.sampling import sample
from ..core.system.onnx_runtime import Session
from ..geometry import Volume
from .cells import network_input, to_voxels

WEIGHTS_FILE = Path(__file__).with_name("canal.onnx")
SECTIONS = 96
"""In an adult, they lie about 0.8 mm apart."""
PIXEL_MM = 0.4
OFFSETS_MM = PIXEL_MM * (np.arange(48) - 23.5)
"""Where a section's rows and columns lie, relative to the course. Rows go downward, and columns outward."""
INPUTS = 8 + 3
"""A cell's grey values, and its section, row and column."""
USUAL_LOG_ODDS = -4.0
"""The network's scores are added to this, so that its training starts from the canal's usual share."""


def section_points_mm(knots_mm: np.ndarray, sideways: np.ndarray) -> np.ndarray:
    """Return the scan points (section, row, column, 3) of the sections along a course, from back to front.

    Args:
        knots_mm: Where the model's CANAL_COURSE_MM of this side lies in the scan.
        sideways: The direction from the head's middle to this side.
    """
    lengths = np.cumsum([0, *np.linalg.norm(np.diff(knots_mm, axis=0), axis=1)])
    course = CubicSpline(lengths, knots_mm, bc_type="natural")(np.linspace(0, lengths[-1], SECTIONS))
    forward = unit(ndimage.gaussian_filter1d(np.gradient(course, axis=0), 8, axis=0, mode="nearest"))
    outward = unit(np.cross(forward, np.cross(sideways, forward)))
    downward = np.cross(forward, outward)
    # The course sags below its chord, which shows which way is down on either side.
    downward *= np.sign(downward[SECTIONS // 2] @ (course.mean(axis=0) - (course[0] + course[-1]) / 2))
    rows = course[:, None] + OFFSETS_MM[:, None] * downward[:, None]
    columns = OFFSETS_MM[:, None] * outward[:, None]
    return rows[:, :, None].astype(np.float32) + columns[:, None].astype(np.float32)


def corners_of(points_mm: np.ndarray) -> np.ndarray:
    """Return the four corners of each section."""
    return points_mm[:, :: len(OFFSETS_MM) - 1, :: len(OFFSETS_MM) - 1]


def middles_of(points_mm: np.ndarray) -> np.ndarray:
    return corners_of(points_mm).mean(axis=(1, 2))


def greys_in(grey: Volume, points_mm: np.ndarray) -> np.ndarray:
    """Return the grey values of sections. Each is a mean over its thickness, so no voxel is skipped."""
    part = grey.crop(grey.grid.box_around(corners_of(points_mm), 1))
    part = part.with_array(np.ascontiguousarray(part.array))
    quarter_mm = np.gradient(points_mm, axis=0) / 4
    return (
        sample(part, points_mm - quarter_mm, outside=-1) + sample(part, points_mm + quarter_mm, outside=-1)
    ) / 2


def canal_input(greys: np.ndarray, first: int = 0) -> np.ndarray:
    """Return the cells of some sections, which start at the even number ``first``."""
    cells = network_input(greys.clip(-1, 3))
    return np.concatenate([cells, _places()[first // 2 :][: len(cells)]], axis=-1)


@cache
def _places() -> np.ndarray:
    counts = (SECTIONS // 2, len(OFFSETS_MM) // 2, len(OFFSETS_MM) // 2)
    return np.stack(
        np.meshgrid(*(np.linspace(-1, 1, n, dtype=np.float32) for n in counts), indexing="ij"), -1
    )


def read_canal(network: Session, grey: Volume, points_mm: np.ndarray) -> np.ndarray:
    """Return the log-odds of the canal at the sections' points, from a normalised scan."""
    scores = network.run(None, {"cells": canal_input(greys_in(grey, points_mm))})[0]
    return to_voxels(scores) + np.float32(USUAL_LOG_ODDS)
