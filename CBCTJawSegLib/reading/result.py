"""Reads the parts of a result folder. :mod:`CBCTJawSegLib.case.folder` opens the whole, with its edits."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.formats import names
from ..core.formats.headers import Header, header_of, with_header
from ..core.formats.state import HEADER_KEY, read_state
from ..core.landmark_types import Landmark, Landmarks
from ..core.parameters import Parameters
from ..core.result import Anatomy, Quality, Result
from ..core.structures import JAWS_MAP
from ..geometry import Grid

Stored = dict[str, dict[str, Any]]


def result_with(report: dict[str, Any], arrays: Stored, maps: Mapping[str, sitk.Image]) -> Result:
    """Put a result together from its report, its arrays, and its label maps by name."""
    try:
        extras = {name: on_exact_grid(image, report["grid"]) for name, image in maps.items()}
        return Result(
            labels=extras.pop(JAWS_MAP),
            landmarks=landmarks_from(report["landmarks"]),
            quality=Quality.from_dict(report["quality"]),
            extras=extras,
            anatomy=Anatomy.from_dict(report.get("anatomy", {})),
            parameters=Parameters.from_stored(report["parameters"]),
            atlases=report["atlases"],
            seconds=report["seconds"],
            model=report.get("model", "not recorded"),
            simulated=report["simulated"],
            probabilities=arrays["probabilities"],
            transforms=arrays["transforms"],
            state=arrays["state"],
        )
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"The result's {names.REPORT} is damaged: an entry is missing or wrong.") from error


def load_arrays(folder: Path, report: dict[str, Any] | None = None) -> Stored:
    """The ``probabilities``, ``transforms`` and ``state`` of the folder's result.

    Before format 3, only the ``report`` said on which grid the labels were delivered.
    """
    if not (folder / names.STATE).is_file():
        raise InputError(f"The result is incomplete: its {names.STATE} is missing.")
    try:
        arrays = read_state(folder / names.STATE)
    except MemoryError:
        raise
    except Exception as error:  # zipfile, zlib and numpy raise many kinds of error on a damaged file.
        raise InputError(f"The result's {names.STATE} is damaged.") from error
    if report and report["format_version"] < 3:
        arrays["state"][HEADER_KEY] = np.array(json.dumps(report.get("grid")))
    return arrays


def on_exact_grid(labels: sitk.Image, header: Header) -> sitk.Image:
    """Gives the labels the report's exact geometry, which NIfTI rounds to 32 bits.

    Labels that the user saved on another grid keep that grid.
    """
    if labels.GetPixelID() != sitk.sitkUInt8:
        raise InputError("A label map of the result holds values over 255, which stand for no structure.")
    stored_mm = Grid.of(labels).corners_mm()
    stored = header_of(labels)
    close = np.allclose(Grid.of(with_header(labels, header)).corners_mm(), stored_mm, rtol=0, atol=0.01)
    return labels if close else with_header(labels, stored)


def landmarks_from(entries: Mapping[str, Any]) -> Landmarks:
    """Rebuild the landmarks that a report lists."""

    def landmark(position_mm: Any, **rest: Any) -> Landmark:
        return Landmark(position_mm and tuple(position_mm), **rest)

    return {label: landmark(**entry) for label, entry in entries.items()}
