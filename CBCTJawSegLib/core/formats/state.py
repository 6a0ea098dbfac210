"""The arrays of a result that no other file holds: probabilities, transforms and what a rerun reuses."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..result import Result
from .archives import write_arrays
from .headers import header_of, with_header

PROBABILITY_STEPS = 255
HEADER_KEY = "delivered_header"
"""The entry of the state that holds the geometry of the label maps as they were delivered."""


def write_state(result: Result, path: Path) -> None:
    """Write a numpy archive of plain arrays. Probabilities are rounded to 8 bits; the rest is exact."""
    arrays = {f"state/{name}": array for name, array in result.state.items()}
    grids = {}
    for group, images in (("probabilities", result.probabilities), ("transforms", result.transforms)):
        for name, image in images.items():
            array = sitk.GetArrayViewFromImage(image)
            if group == "probabilities":
                array = np.rint(array.clip(0, 1) * PROBABILITY_STEPS).astype(np.uint8)
            arrays[f"{group}/{name}"] = array
            grids[f"{group}/{name}"] = header_of(image)
    arrays["grids"] = np.array(json.dumps(grids))
    write_arrays(arrays, path)


def read_state(path: Path) -> dict[str, dict[str, Any]]:
    """Reads the ``probabilities``, ``transforms`` and ``state`` of a Result."""
    groups: dict[str, dict[str, Any]] = {"probabilities": {}, "transforms": {}, "state": {}}
    # We open the file ourselves, because numpy would leave a damaged one open.
    with path.open("rb") as file, np.load(file) as archive:
        grids = json.loads(archive["grids"].item())
        for key in (key for key in archive.files if key != "grids"):
            group, _, name = key.partition("/")
            value = archive[key]
            if group == "probabilities":
                value = value / np.float32(PROBABILITY_STEPS)
            if key in grids:
                value = with_header(sitk.GetImageFromArray(value), grids[key])
            groups[group][name] = value
    return groups
