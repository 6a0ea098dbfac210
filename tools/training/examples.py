"""Generated scans, stored as training reads them: normalised as the product would, with their truth."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from CBCTJawSegLib.anatomy.arch import Shape
from CBCTJawSegLib.anatomy.outlines import box_of
from CBCTJawSegLib.core.filters import downsample
from CBCTJawSegLib.core.intensity import normalise
from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.geometry import Box, Grid, Volume, apply, bounding_box

from ..generator.generate import HELD_OUT_SEEDS, Generated, generate
from ..generator.rows import Tooth, teeth_of
from .coarse_heads import CoarseHead, model_coordinates

FOUND_MM = (10.0, 13.0, 16.0, 99.0, 99.0)
"""A tooth gets one box for each of these, as if a first segmentation had found only so much of its length."""
LEAST_SEEN = 0.6
"""A tooth is an example if the field holds this share of its length."""


@dataclass(frozen=True)
class ToothExample:
    """One tooth of a stored scan.

    Attributes:
        boxes: Matrices from the tooth network's box to the scan.
        along: A row vector. ``along @ (x, y, z, 1)`` is a point's distance from the tip, along the axis.
        length_mm: That distance at the apex.
    """

    number: int
    is_upper: bool
    boxes: np.ndarray
    along: np.ndarray
    length_mm: float


@dataclass(frozen=True, eq=False)
class Example:
    """``grey``, ``labels`` and ``numbers`` are mapped from disk. ``model_mm`` is coarse, with both jaws'."""

    grid: Grid
    grey: np.ndarray
    labels: np.ndarray
    numbers: np.ndarray
    model_mm: Volume
    teeth: list[ToothExample]

    def grey_in(self, box: Box) -> np.ndarray:
        # PyTorch converts from 16 bits several times as fast as numpy.
        return torch.from_numpy(np.array(self.grey[box])).float().numpy()


def store_example(sources: Path, seed: int, work: Path, **changes: Any) -> None:
    """For the tissue and tooth networks in ``work / "scans"``, and for the locating one in "coarse".

    ``changes`` are to the scanner's protocol.
    """
    made = generate(sources, seed, **changes)
    grid = made.truth.grid
    normalised = normalise(made.scan, voxel_mm=made.truth.voxel_mm).grey
    grey = Resampler(grid).values(normalised, outside=-1)
    seen = downsample(Volume(made.seen, grid), 3.0)
    CoarseHead.of_painted(grey, made.truth.labels, seen, made.person, is_scan=True).save(
        work / "coarse" / f"scan-{seed}.npz"
    )
    folder = work / "scans" / str(seed)
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "grey.npy", grey.array.astype(np.float16))
    np.save(folder / "labels.npy", made.truth.labels)
    np.save(folder / "numbers.npy", made.truth.teeth)
    teeth = [found for tooth in teeth_of(made.person) if (found := _tooth_example(made, tooth))]
    tables = {name: np.array([getattr(one, name) for one in teeth]) for name in ToothExample.__annotations__}
    coordinates = model_coordinates(made.person, grid).to_arrays("model_mm")
    # This file comes last, and shows that the example is whole.
    np.savez(folder / "draft.npz", allow_pickle=False, index_to_mm=grid.index_to_mm, **tables, **coordinates)
    (folder / "draft.npz").replace(folder / "tables.npz")


def _tooth_example(made: Generated, tooth: Tooth) -> ToothExample | None:
    grid = made.truth.grid
    part = Volume(made.truth.teeth, grid).crop(grid.box_around(tooth.corners_mm(), 1))
    if not tooth.is_present or not part.array.size or bounding_box(part.array == tooth.number) is None:
        return None
    points = apply(part.grid.index_to_mm, np.argwhere(part.array == tooth.number).astype(np.float32))[::3]
    along_mm = tooth.along_mm(points)
    if len(points) < 150 or np.ptp(along_mm) < LEAST_SEEN * tooth.length_mm:
        return None
    warp = Warp.linear(made.person.head[tooth.jaw].pose, grid.scaled(100))
    boxes = []
    for found_mm in FOUND_MM:
        shape = Shape(points[along_mm < along_mm.min() + found_mm], 1.0, tooth.jaw, warp)
        boxes.append(box_of(shape))
    along = np.linalg.inv(tooth.frame)[2]
    return ToothExample(tooth.number, tooth.jaw == "upper", np.array(boxes), along, float(along_mm.max()))


def examples_in(work: Path, *, held_out: bool) -> list[Example]:
    """Those that are there now. More may be generated while training runs."""
    folders = sorted(path.parent for path in work.glob("scans/*/tables.npz"))
    return [_load(folder) for folder in folders if (int(folder.name) >= HELD_OUT_SEEDS) == held_out]


@cache
def _load(folder: Path) -> Example:
    grey, labels, numbers = (np.load(folder / f"{name}.npy", "r") for name in ("grey", "labels", "numbers"))
    with np.load(folder / "tables.npz") as tables:
        columns = [tables[name] for name in ToothExample.__annotations__]
        teeth = [ToothExample(*row) for row in zip(*columns, strict=True)]
        grid = Grid(grey.shape, tables["index_to_mm"])
        return Example(grid, grey, labels, numbers, Volume.from_arrays(tables, "model_mm"), teeth)
