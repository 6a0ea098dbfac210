"""The files of a comparison: the transform, the distance maps, the movements, and a report."""

from collections.abc import Iterator
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..anatomy.cephalometry.condyles import measure_result
from ..anatomy.cephalometry.measurements import Measurement, repeatability
from ..anatomy.cephalometry.placement import Placement
from ..anatomy.cephalometry.probing import Block
from ..core.formats import names
from ..core.landmark_types import ALL_DEFINITIONS
from ..core.progress import ProgressCallback
from ..core.structures import BY_KEY
from ..core.system.threads import all_at_once, using_threads
from ..geometry import Grid, Volume, apply
from ..model.coordinates import SLICE_CENTRES_MM
from ..writing import page
from ..writing.meshes import write_distance_surface
from ..writing.page import Row
from ..writing.pictures.distance_views import distance_picture
from ..writing.pictures.radiographs import tissue_levels
from ..writing.pictures.views import FROM_BELOW, FROM_FRONT, FROM_RIGHT, Picture
from ..writing.tables import write_rows
from ..writing.transforms import write_transform
from . import files
from .change import REFERENCE, Change, Movement
from .comparing import compare_scans
from .distances import coloured, shared_limit_mm
from .findings import Findings
from .output import Output, write_record
from .regions import REGIONS

_SHIFTS = ("forward_mm", "left_mm", "up_mm", "distance_mm")
_TURNS = ("pitch_deg", "roll_deg", "yaw_deg", "angle_deg")
_SLICES = (
    ("Through the right incisors", SLICE_CENTRES_MM["right incisors"], FROM_RIGHT),
    ("Coronal, through the molars", SLICE_CENTRES_MM["molars"], FROM_FRONT),
    ("Axial, through the joints", SLICE_CENTRES_MM["joints"], FROM_BELOW),
)
"""Each with its centre in the head model."""


def save_change(
    change: Change, folder: str | PathLike[str], *, label: str = "", overwrite: bool = False
) -> Output:
    """Write what :func:`CBCTJawSegLib.compare_scans` found. ``label`` names the case in the report."""
    output = Output(folder, files.OF_COMPARING, overwrite)
    simulated = change.first.simulated or change.second.simulated
    movements = {
        key: _figures(movement) for key, movement in (change.jaws | change.landmarks | change.teeth).items()
    }
    record = {
        "coordinate_system": "LPS",
        "registered_on": change.reference,
        "agreement": round(change.agreement, 3),
        "first_to_second": change.first_to_second.tolist(),
        "frame": change.frame,
        "jaws": {key: movements[key] for key in change.jaws},
        "landmarks": {key: movements[key] for key in change.landmarks},
        "teeth": {key: movements[key] for key in change.teeth},
        "distances": {key: found.summary() for key, found in change.maps.items()},
        "notes": change.notes,
    }
    columns = (*_SHIFTS, *_TURNS, "how", "doubt")
    with using_threads(None), output.writing() as path_for:
        write_transform(change.first_to_second, path_for(files.TRANSFORM))
        rows = [(key, *(figures.get(column) for column in columns)) for key, figures in movements.items()]
        write_rows([("what", *columns), *rows], path_for(files.MOVEMENTS))
        surfaces = (
            partial(write_distance_surface, found.surface, found.distances_mm, path_for(files.DISTANCES[key]))
            for key, found in change.maps.items()
        )
        all_at_once(partial(_write_report, change, path_for(names.HTML_REPORT), label, simulated), *surfaces)
        write_record("comparison", record, path_for(files.COMPARISON), simulated=simulated)
    return output


def run_comparison(
    progress: ProgressCallback,
    folder: Path | None = None,
    label: str = "",
    overwrite: bool = False,
    **scans: Any,
) -> Findings:
    """Run :func:`compare_scans` for Slicer and, if there is a folder, :func:`save_change`."""
    change = compare_scans(**scans, progress=progress)
    output = None if folder is None else save_change(change, folder, label=label, overwrite=overwrite)
    return Findings(
        lines=change.summary(),
        files=output.files if output else [],
        backups=output.backups if output else {},
        maps=coloured({f"{key} change": found for key, found in change.maps.items()}, change.summary()),
        first_to_second=change.first_to_second,
    )


def _figures(movement: Movement) -> dict[str, Any]:
    if movement.how == REFERENCE:
        return dict.fromkeys((*_SHIFTS, *_TURNS)) | {"how": movement.how, "doubt": movement.doubt}
    numbers = dict(zip(_SHIFTS, (*movement.shift_mm, movement.distance_mm), strict=True))
    if movement.turn_deg is not None:
        numbers |= zip(_TURNS, (*movement.turn_deg, movement.angle_deg or 0.0), strict=True)
    return {key: round(value, 3) for key, value in numbers.items()} | {
        "how": movement.how,
        "doubt": movement.doubt,
    }


def _with_sign(value: float) -> str:
    return f"{round(value, 1) + 0.0:+.1f}" if round(value, 1) else "0.0"


def _row(name: str, movement: Movement) -> Row:
    numbers = [
        *map(_with_sign, movement.shift_mm),
        f"{movement.distance_mm:.1f}",
        *map(_with_sign, movement.turn_deg or ()),
    ]
    if movement.how == REFERENCE:
        numbers = [""] * len(numbers)
    return Row(
        (name, *numbers, "; ".join(filter(None, (movement.how, movement.doubt)))),
        "marked" if movement.doubt else "",
    )


def _write_report(change: Change, path: Path, label: str, simulated: bool) -> None:
    results = {"first": change.first, "second": change.second}
    doubtful = [
        f"The {which} scan's segmentation is doubtful."
        for which, r in results.items()
        if r.quality.verdict != "good"
    ]
    shifts = ("Forward", "Left", "Up", "In all")
    parts = [
        page.paragraph(
            f"Superimposed on {REGIONS[change.reference].name}; agreement {change.agreement:.2f} of 1."
        ),
        *(
            f'<div class="banner doubtful">{page.paragraph(note)}</div>'
            for note in (*change.notes, *doubtful)
        ),
        page.section(
            "Movement of the jaws",
            page.table(
                ("Jaw", *shifts, "Pitch", "Roll", "Yaw", ""),
                (_row(key.title(), movement) for key, movement in change.jaws.items()),
                numbers=range(1, 8),
            ),
            page.paragraph(
                "Millimetres and degrees, of each jaw's tooth-bearing part, in the first scan's "
                f"{change.frame.title()} frame. Pitch raises the front, roll raises the left side, and yaw "
                "turns the front to the left."
            ),
        ),
        page.section(
            "The superimposition",
            page.figures(_overlays(change), 3),
            page.paragraph("The first scan is magenta and the second green. What has not moved is grey."),
        ),
        *_maps(change),
        page.section("Measurements", _measurements(change)),
        page.section(
            "Movement of the landmarks",
            page.table(
                ("Landmark, mm", *shifts, ""),
                (
                    _row(f"{n}: {ALL_DEFINITIONS[n].name}", movement)
                    for n, movement in change.landmarks.items()
                ),
                numbers=range(1, 5),
            ),
            page.paragraph(
                "A point that was found in each scan is less exact than one whose bone could be followed."
            ),
        ),
    ]
    if change.teeth:
        rows = (_row(BY_KEY[key].name, movement) for key, movement in change.teeth.items())
        table = page.table(("Tooth", *shifts, "Pitch", "Roll", "Yaw", ""), rows, numbers=range(1, 8))
        parts.append(page.section("Movement of the teeth", table))
    facts = f"Voxels of {page.voxel_size(change.first.labels)}, then {page.voxel_size(change.second.labels)}."
    page.write_html(path, "Before and after", parts, facts=facts, label=label, simulated=simulated)


def _maps(change: Change) -> Iterator[str]:
    limit_mm = shared_limit_mm(change.maps)
    for key, found in change.maps.items():
        image = distance_picture(found.surface, found.distances_mm, change.axes, limit_mm)
        caption = (
            "The second scan's surface: red where it lies outside the first's, blue inside. Bone that has "
            "been lost is drawn too, in blue. "
            f"Mean distance {found.summary()['mean_mm']:.1f} mm."
        )
        yield page.section(f"Distances: {key}", page.figures([Picture(caption, image)], 1))


def _measurements(change: Change) -> str:
    before, after = map(measure_result, (change.first, change.second))
    voxel_mm = max(*change.first.labels.GetSpacing(), *change.second.labels.GetSpacing())

    def row(key: str, one: Measurement, other: Measurement) -> Row:
        difference = ""
        if one.value is not None and other.value is not None:
            least = repeatability(key, one.value, voxel_mm)
            is_clear = abs(other.value - one.value) > least
            difference = _with_sign(other.value - one.value) if is_clear else f"under {least:.1f}"
        remark = "; ".join(dict.fromkeys(filter(None, (one.remark, other.remark))))
        style = "marked" if one.doubtful or other.doubtful else "" if difference else "faint"
        return Row((one.name, one.text, other.text, difference, remark), style)

    rows = map(row, before, before.values(), after.values())
    return page.table(("Measurement", "First", "Second", "Change", ""), rows, numbers=(1, 2, 3))


def _overlays(change: Change) -> Iterator[Picture]:
    """Draw slices through both scans, with the first in magenta and the second in green."""
    layers = []
    for scan, result, to_scan in zip(
        change.scans, (change.first, change.second), (np.eye(4), change.first_to_second), strict=True
    ):
        grey = Volume.of(scan)
        in_first = Grid(grey.grid.shape, np.linalg.inv(to_scan) @ grey.grid.index_to_mm)
        layers.append((Volume(grey.array, in_first), *tissue_levels(grey, result.labels)))
    for caption, in_model, view in _SLICES:
        right, down = np.array(view) @ change.axes
        centre = apply(Placement.of(change.first).similarity, in_model)
        block = Block(centre, np.array([np.cross(right, down), down, right]), (0, 80, 80), 0.3)
        first, second = (
            np.nan_to_num((block.values(grey, np.nan)[0] - soft) / contrast * 0.55 + 0.25).clip(0, 1)
            for grey, soft, contrast in layers
        )
        yield Picture(caption, Image.fromarray((255 * np.dstack([first, second, first])).astype(np.uint8)))
