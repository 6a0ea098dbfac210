"""Opens a result folder as a case, with whatever the user has edited in its files."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.formats import names
from ..core.formats.exchange import recover
from ..core.formats.headers import grid_with
from ..core.formats.report import files_as_written, read_report
from ..core.landmark_types import DEFINITIONS, placed_by_hand
from ..core.result import Result
from ..core.structures import EXTRAS, JAWS_MAP
from ..geometry import Volume
from ..reading.labels import has_named_segments, read_labels
from ..reading.landmarks import read_landmarks
from ..reading.result import landmarks_from, load_arrays, on_exact_grid, result_with
from . import delivered
from .case import Case
from .corrections import STATE_KEYS, check_kinds
from .point_gate import with_deleted_points

ResultLike = Case | Result | str | PathLike[str]


def load_result(folder: str | PathLike[str]) -> Result:
    """Return the result that :func:`CBCTJawSegLib.save_result` wrote, with whatever was edited in its files.

    Probabilities come back in steps of 1/255.
    """
    result = open_case(folder).result
    of_the_run = {label: mark for label, mark in result.landmarks.items() if label in DEFINITIONS}
    return replace(result, landmarks=of_the_run | placed_by_hand(result.landmarks))


def open_case(result: ResultLike, ignoring: Collection[str] = ()) -> Case:
    """Open a result or its folder, as edited.

    Args:
        ignoring: The kinds of correction whose files are not read, because they are about to be cleared.

    Raises:
        InputError: The result is damaged, or an edit cannot be a correction.
    """
    check_kinds(ignoring)
    if isinstance(result, Case):
        return result
    if isinstance(result, Result):
        return Case.of(result, unchanged=_maps_of(ignoring))
    folder = Path(result)
    recover(folder)
    report = read_report(folder)
    arrays = load_arrays(folder, report)
    untouched = files_as_written(folder)
    files = {JAWS_MAP: names.LABELS}
    files |= {name: names.extra_name(name) for name in EXTRAS if name in report.get("extras", ())}
    maps = {name: _delivered(folder, name, file, untouched, arrays["state"]) for name, file in files.items()}
    if maps[JAWS_MAP] is None:
        raise InputError(f"The result is incomplete: its {names.LABELS} is missing.")
    stored = result_with(report, arrays, {name: image for name, image in maps.items() if image is not None})
    found = landmarks_from(report.get("cephalometric_points", {}))
    stored = replace(stored, landmarks=stored.landmarks | found)
    case = Case.of(stored, unchanged=files)

    skipped = _maps_of(ignoring)
    returned = {
        name: on_exact_grid(read_labels(folder / file), report["grid"])
        for name, file in files.items()
        if not untouched.get(file, True) and name not in skipped
    }
    if not untouched.get(names.SEGMENTATION, True) and JAWS_MAP not in skipped:
        case = _with_segmentation(case, folder / names.SEGMENTATION, returned.pop(JAWS_MAP, None))
    case = case.with_label_maps(returned)
    if (folder / names.LANDMARKS).is_file() and not {"all", "landmarks"} & set(ignoring):
        points = read_landmarks(folder / names.LANDMARKS, cephalometric=True)
        case = case.with_landmarks(with_deleted_points(points, stored.landmarks))
    return case


def holds_corrections(folder: Path) -> bool:
    """Whether a result holds corrections, even if it cannot be opened as a whole."""
    with suppress(InputError):
        if not STATE_KEYS.isdisjoint(load_arrays(folder)["state"]):
            return True
    with suppress(InputError):
        report = read_report(folder)
        return bool(
            placed_by_hand(landmarks_from(report["landmarks"] | report.get("cephalometric_points", {})))
        )
    return False


def _maps_of(kinds: Collection[str]) -> set[str]:
    """Return the label maps whose edits would all be cleared, so that they need not be read."""
    needed = {JAWS_MAP: {"edits"}, "teeth": {"edits", "numbers"}, "canals": {"canals"}}
    return {
        name for name in (JAWS_MAP, *EXTRAS) if "all" in kinds or needed.get(name, {"edits"}) <= set(kinds)
    }


def _delivered(
    folder: Path, name: str, file: str, untouched: dict[str, bool], state: dict[str, np.ndarray]
) -> sitk.Image | None:
    """Return a label map as it was delivered, or None if it has been deleted and there is no copy of it.

    Release 0.1.0 stored no copies, and 0.2.0 only that of the jaws. The jaws' second file then serves. Any
    other map counts as delivered empty, so that all of the edited one is kept.
    """
    if delivered.has_copy(state, name):
        return delivered.delivered_map(state, name)
    is_there = (folder / file).is_file()
    if is_there and untouched.get(file, True):
        return read_labels(folder / file)
    if name == JAWS_MAP and untouched.get(names.SEGMENTATION):
        return read_labels(folder / names.SEGMENTATION)
    grid = grid_with(read_report(folder)["grid"])
    return Volume(np.zeros(grid.shape, np.uint8), grid).to_image() if is_there else None


def _with_segmentation(case: Case, file: Path, edited_labels: sitk.Image | None) -> Case:
    """The jaws may have been edited in either of their two files, but not differently in both."""
    if not has_named_segments(file):
        raise InputError(f"The edited {names.SEGMENTATION} has no segment that is named as a jaw.")
    edited = case.with_label_maps({JAWS_MAP: read_labels(file)})
    other = case if edited_labels is None else case.with_label_maps({JAWS_MAP: edited_labels})
    if edited is case or other is case:
        return other if edited is case else edited
    if sitk.Hash(edited.result.labels) != sitk.Hash(other.result.labels):
        raise InputError(
            f"Both {names.LABELS} and {names.SEGMENTATION} have been edited, and they differ. "
            f"Move {names.SEGMENTATION} out of the folder, or save it as {names.LABELS} too."
        )
    return edited
