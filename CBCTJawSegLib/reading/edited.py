"""Reads a result together with the edits that the user has made to its labels and landmarks."""

from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.formats import names
from ..core.formats.report import files_as_written
from ..core.numerics.labels import label_array, on_grid
from ..core.result import Result
from .labels import has_named_segments, read_labels
from .landmarks import read_landmarks
from .result import load_result

ResultLike = Result | str | PathLike[str]


def as_edited(result: ResultLike) -> Result:
    """Returns a Result unchanged, or loads a result folder with the edits in its files."""
    return result if isinstance(result, Result) else with_edits(load_result(result), Path(result))


def with_edits(stored: Result, folder: Path, skipping: Collection[str] = ()) -> Result:
    """Applies the edits in a folder's files to the result that was loaded from it.

    ``skipping`` names what to leave out: "edits" (of the labels), "landmarks" or "all".

    Labels may have been edited in either of the folder's two label files, but not differently in both.
    """
    if "all" in skipping:
        return stored
    if "edits" not in skipping and names.SEGMENTATION in (edited := edited_files(folder)):
        if not has_named_segments(folder / names.SEGMENTATION):
            raise InputError(f"The edited {names.SEGMENTATION} has no segment that is named as a jaw.")
        labels = sitk.Cast(on_grid(read_labels(folder / names.SEGMENTATION), stored.labels), sitk.sitkUInt8)
        if names.LABELS in edited and not np.array_equal(label_array(labels), label_array(stored.labels)):
            raise InputError(
                f"Both {names.LABELS} and {names.SEGMENTATION} have been edited, and they differ. "
                f"Move {names.SEGMENTATION} out of the folder, or save it as {names.LABELS} too."
            )
        stored = replace(stored, labels=labels)
    if "landmarks" not in skipping and (folder / names.LANDMARKS).is_file():
        points = read_landmarks(folder / names.LANDMARKS, cephalometric=True)
        stored = replace(stored, landmarks=stored.landmarks | points)
    return stored


def edited_files(result: ResultLike) -> set[str]:
    """The files of a result folder that are not as they were written."""
    if isinstance(result, Result):
        return set()
    return {name for name, untouched in files_as_written(Path(result)).items() if not untouched}
