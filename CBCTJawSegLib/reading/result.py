"""Opens a result folder again."""

from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.formats import names
from ..core.formats.exchange import recover
from ..core.formats.headers import Header, header_of, with_header
from ..core.formats.report import read_report
from ..core.formats.state import read_state
from ..core.landmark_types import Landmark
from ..core.parameters import Parameters
from ..core.result import Anatomy, Quality, Result
from ..core.structures import EXTRAS
from ..geometry import Grid
from .labels import read_labels


def load_result(folder: str | PathLike[str]) -> Result:
    """The result that :func:`CBCTJawSegLib.save_result` wrote.

    The labels are those now in ``labels.nii.gz``. The landmarks are those of the run, whatever has since been
    done to ``landmarks.mrk.json``. Probabilities come back in steps of 1/255.
    """
    source = Path(folder)
    recover(source)
    report = read_report(source)
    arrays = load_arrays(source)
    _check_present(source / names.LABELS)
    labels = read_labels(source / names.LABELS)
    try:
        known = {spec.name for spec in fields(Parameters)}
        return Result(
            labels=_on_exact_grid(labels, report["grid"]),
            landmarks={label: _landmark(**entry) for label, entry in report["landmarks"].items()},
            quality=Quality.from_dict(report["quality"]),
            extras={
                name: _on_exact_grid(read_labels(file), report["grid"])
                for name in EXTRAS
                if name in report.get("extras", ()) and (file := source / names.extra_name(name)).is_file()
            },
            anatomy=Anatomy.from_dict(report.get("anatomy", {})),
            parameters=Parameters(**{k: v for k, v in report["parameters"].items() if k in known}),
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


def load_arrays(folder: Path) -> dict[str, dict[str, Any]]:
    """The ``probabilities``, ``transforms`` and ``state`` of the folder's result."""
    _check_present(folder / names.STATE)
    try:
        return read_state(folder / names.STATE)
    except MemoryError:
        raise
    except Exception as error:  # zipfile, zlib and numpy raise many kinds of error on a damaged file.
        raise InputError(f"The result's {names.STATE} is damaged.") from error


def _check_present(file: Path) -> None:
    if not file.is_file():
        raise InputError(f"The result is incomplete: its {file.name} is missing.")


def _on_exact_grid(labels: sitk.Image, header: Header) -> sitk.Image:
    """Gives the labels the report's exact geometry, which NIfTI rounds to 32 bits.

    Labels that the user saved on another grid keep that grid.
    """
    labels = sitk.Cast(labels, sitk.sitkUInt8)
    stored_mm = Grid.of(labels).corners_mm()
    stored = header_of(labels)
    close = np.allclose(Grid.of(with_header(labels, header)).corners_mm(), stored_mm, rtol=0, atol=0.01)
    return labels if close else with_header(labels, stored)


def _landmark(position_mm: Any, **rest: Any) -> Landmark:
    return Landmark(position_mm and tuple(position_mm), **rest)
