"""The worker's side of measuring, comparing and printing. What it returns needs no numba to be read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.landmark_types import DEFINITIONS, Landmarks
from ..core.progress import ProgressCallback
from ..core.result import Result

if TYPE_CHECKING:
    from ..analysis.distances import DistanceMap
    from ..analysis.measuring import Measured


@dataclass(frozen=True)
class ColouredSurface:
    """A distance map to show. ``colours`` (n, 3) run from minus to plus ``limit_mm``."""

    vertices_mm: np.ndarray
    triangles: np.ndarray
    distances_mm: np.ndarray
    limit_mm: float
    colours: np.ndarray
    legend: str


@dataclass(frozen=True)
class Written:
    """The files that an analysis wrote, and what it has to say."""

    files: list[Path]
    lines: list[str]


def _written(files: list[Path], backups: dict[str, str], lines: Sequence[str] = ()) -> Written:
    kept = [
        f"The earlier {name} may hold your edits, so it is kept as {new}." for name, new in backups.items()
    ]
    return Written(files, [*lines, *kept])


def _coloured(maps: "dict[str, DistanceMap]", lines: Sequence[str] = ()) -> dict[str, ColouredSurface]:
    from ..writing.pictures.distance_views import colour_limit_mm, distance_colours

    limit_mm = max((colour_limit_mm(found.distances_mm) for found in maps.values()), default=0.0)
    colours = distance_colours(np.linspace(-1, 1, 65))
    return {
        name: ColouredSurface(
            *(found.surface.vertices_mm, found.surface.triangles, found.distances_mm, limit_mm, colours),
            "\n".join(
                [*lines, f"Red is {limit_mm:g} mm or more outside {found.against}, and blue as far inside."]
            ),
        )
        for name, found in maps.items()
    }


def cephalometric_points(result: Result, scan: sitk.Image, progress: ProgressCallback) -> Landmarks:
    progress("Finding the cephalometric points", 0.0)
    from ..anatomy.cephalometry.points import with_cephalometric_points

    # The edited ones are looked for too, so that they can be reset.
    steering = {label: point for label, point in result.landmarks.items() if label in DEFINITIONS}
    if not result.transforms:  # A saved scene does not hold them. Voting is the quickest way to get them.
        from ..pipeline.segment import segment

        quick = replace(result.parameters, method="vote")
        result = replace(
            result,
            transforms=segment(scan, landmarks=steering, parameters=quick, progress=progress).transforms,
        )
    return with_cephalometric_points(replace(result, landmarks=steering), scan)


def _as_shown(result: Result, scan: sitk.Image, edited: bool = False) -> "Measured":
    """Files hold the points that the user has seen, and not ones that are found anew."""
    from ..analysis.measuring import Measured
    from ..anatomy.cephalometry.condyles import measure_labels
    from ..writing.html_report import with_all_points

    result = with_all_points(result, scan)
    return Measured(result, scan, measure_labels(result.landmarks, result.labels), edited)


def asymmetry(result: Result, scan: sitk.Image, progress: ProgressCallback) -> dict[str, ColouredSurface]:
    progress("Mirroring the mandible", 0.0)
    from ..analysis.distances import asymmetry_map

    if (found := asymmetry_map(result, scan)) is None:
        raise InputError("The scan does not hold both sides of the mandible.")
    return _coloured({"asymmetry": found})


def save_measurements(
    result: Result, scan: sitk.Image, edited: bool, progress: ProgressCallback, **options: Any
) -> Written:
    progress("Writing the measurements and the report", 0.0)
    from ..analysis import measuring

    output = measuring.save_measurements(_as_shown(result, scan, edited), **options)
    return _written(output.files, output.backups)


def export_in_frame(result: Result, scan: sitk.Image, progress: ProgressCallback, **options: Any) -> Written:
    progress("Building the surfaces", 0.0)
    from ..analysis import straightening

    output = straightening.export_in_frame(_as_shown(result, scan), **options)
    return _written(output.files, output.backups)


def print_models(**arguments: Any) -> Written:
    from ..analysis import printing

    models = printing.print_models(**arguments)
    return _written(models.files, models.backups, models.summary())


def compare(
    saving: dict[str, Any] | None, **arguments: Any
) -> tuple[np.ndarray, dict[str, ColouredSurface], list[str], Written]:
    """The matrix from the first scan to the second, the maps, what has moved, and any files."""
    from ..analysis.change_report import save_change
    from ..analysis.comparing import compare_scans

    change = compare_scans(**arguments)
    output = None if saving is None else save_change(change, **saving)
    written = _written(output.files if output else [], output.backups if output else {})
    maps = _coloured({f"{key} change": found for key, found in change.maps.items()}, change.summary())
    return change.first_to_second, maps, change.summary(), written
