"""Compares one result with its reference, from files; see docs/evaluation.md."""

import json
import math
from dataclasses import asdict, dataclass, field, fields
from os import PathLike
from pathlib import Path
from statistics import mean, median
from typing import Any

import SimpleITK as sitk

from ..atlases.label_map import LabelMapLike
from ..atlases.labels import mapped_labels
from ..case.folder import open_case
from ..core.errors import InputError
from ..core.formats import names
from ..core.formats.report import files_as_written
from ..core.landmark_types import Landmarks
from ..core.result import Result
from ..core.structures import EXTRAS, STRUCTURES, TEETH_OF
from ..core.system.atomic import check_writable, explain_write_errors
from ..core.system.backups import keeping_edits, remove_keeping_edits
from ..reading.labels import read_labels
from ..reading.landmarks import read_landmarks
from ..writing.tables import write_table
from .metrics import (
    DEFAULT_TOLERANCE_MM,
    Comparison,
    Scores,
    TeethScores,
    compare,
    landmark_errors,
)

MEASURES = tuple(dict.fromkeys(spec.name for kind in (Scores, TeethScores) for spec in fields(kind)))
TEETH_ROW = "teeth"
REPORT = "evaluation.json"
TABLE = "metrics.csv"
LANDMARK_TABLE = "landmark-errors.csv"
PICTURE = "distance.png"
_MODELS = {jaw: f"{STRUCTURES[jaw].key}-distance.vtp" for jaw in TEETH_OF}

Source = str | PathLike[str]


@dataclass(frozen=True)
class Evaluation:
    """The scores of one result.

    ``landmarks_missed`` have a position in the reference, but not in the result.
    """

    comparison: Comparison
    tolerance_mm: float
    landmark_errors_mm: dict[str, float]
    landmarks_missed: list[str]
    result: sitk.Image = field(repr=False)
    reference: sitk.Image = field(repr=False)
    structure: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Returns the scores for strict JSON, in which an infinite distance is None."""
        rows = {
            key: {name: value if math.isfinite(value) else None for name, value in row.items()}
            for key, row in score_rows(self.comparison).items()
        }
        errors = self.landmark_errors_mm.values()
        landmarks = {
            "errors_mm": self.landmark_errors_mm,
            "missed": self.landmarks_missed,
            **{f"{f.__name__}_mm": f(errors) if errors else None for f in (mean, median, max)},
        }
        teeth = rows.pop(TEETH_ROW, None)
        return {
            "format_version": 1,
            "tolerance_mm": self.tolerance_mm,
            "structures": rows,
            "teeth": teeth,
            "landmarks": landmarks if errors or self.landmarks_missed else None,
        }


def score_rows(comparison: Comparison) -> dict[str, dict[str, float]]:
    """The measures of each structure, and those of the teeth alone under "teeth"."""
    rows = {key: asdict(scores) for key, scores in comparison.structures.items()}
    return rows | ({TEETH_ROW: asdict(comparison.teeth)} if comparison.teeth else {})


def evaluate(
    result: Source,
    reference: Source,
    *,
    label_map: LabelMapLike | None = None,
    result_label_map: LabelMapLike | None = None,
    landmarks: Source | None = None,
    result_landmarks: Source | None = None,
    tolerance_mm: float = DEFAULT_TOLERANCE_MM,
    structure: str | None = None,
) -> Evaluation:
    """Scores ``result`` against ``reference``. Each is a result folder or a label file.

    Args:
        label_map: What the reference's values mean, unless they are ours.
        landmarks: The reference's landmark file. By default, that of a reference which is a result folder.
        result_landmarks: By default, the file beside the result's labels.
        structure: Compare this further label map, such as "teeth", instead. Both must be in our values.
    """
    found_path = Path(result).expanduser()
    true_path = Path(reference).expanduser()
    if structure is not None:
        if structure not in EXTRAS or label_map or result_label_map or landmarks or result_landmarks:
            raise InputError(
                f"--structure is one of {', '.join(EXTRAS)}, and takes no label map or landmarks."
            )
        found, true = (_further_map(path, structure) for path in (found_path, true_path))
        comparison = compare(found, true, tolerance_mm=tolerance_mm, kinds=EXTRAS[structure])
        return Evaluation(comparison, tolerance_mm, {}, [], found, true, structure)
    true = _labels(true_path, label_map, "The reference", "--map")
    found = _labels(found_path, result_label_map, "The result", "--result-map")
    beside = (found_path if found_path.is_dir() else found_path.parent) / names.LANDMARKS
    found_marks = result_landmarks or (beside if beside.is_file() and _is_result(found_path) else None)
    if landmarks is None and found_marks and (true_path / names.LANDMARKS).is_file():
        landmarks = true_path / names.LANDMARKS
    errors = {}
    missed = []
    if landmarks is not None:
        if found_marks is None:
            raise InputError("The result has no landmarks to compare. Give them with --result-landmarks.")
        true_marks: Landmarks = read_landmarks(landmarks)
        errors = landmark_errors(read_landmarks(found_marks), true_marks)
        missed = [label for label, mark in true_marks.items() if mark.position_mm and label not in errors]
    elif result_landmarks is not None:
        raise InputError("There are no reference landmarks to compare with. Give them with --landmarks.")
    return Evaluation(
        compare(found, true, tolerance_mm=tolerance_mm), tolerance_mm, errors, missed, found, true
    )


def check_output(folder: Source, *, overwrite: bool = False) -> None:
    """Raises now what :func:`save_evaluation` would raise about the folder."""
    target = Path(folder)
    if target.is_file():
        raise InputError("The output must be a folder, but a file of that name exists.")
    for name in (REPORT, TABLE, LANDMARK_TABLE, PICTURE, *_MODELS.values()):
        if (target / name).exists() and not overwrite:
            raise InputError(f"The output folder already holds {name}. Choose another, or pass --overwrite.")
    with explain_write_errors("The output folder"):
        check_writable(target)


def save_evaluation(
    evaluation: Evaluation, folder: Source, *, limit_mm: float = 2.0, overwrite: bool = False
) -> None:
    """Writes the tables, the colour map and its models. ``limit_mm`` is the end of the colour scale."""
    from .colour_map import distance_maps, write_distance_model, write_distance_picture

    if not 0 < limit_mm < math.inf:
        raise InputError(f"The colour scale ends at {limit_mm} mm; that must be more than zero.")
    check_output(folder, overwrite=overwrite)
    target = Path(folder)
    maps = [] if evaluation.structure else distance_maps(evaluation.result, evaluation.reference)
    # Remove the earlier evaluation's files, so that none is taken for this one's.
    for name in (REPORT, PICTURE, *_MODELS.values()):
        remove_keeping_edits(target / name)
    if maps:
        write_distance_picture(maps, target / PICTURE, limit_mm)
    for one in maps:
        write_distance_model(one, target / _MODELS[one.jaw])
    rows = score_rows(evaluation.comparison)
    write_table(
        target / TABLE, ("structure", *MEASURES), ({"structure": k, **row} for k, row in rows.items())
    )
    errors = evaluation.landmark_errors_mm | dict.fromkeys(evaluation.landmarks_missed)
    if errors or (target / LANDMARK_TABLE).exists():
        table = ({"landmark": label, "error_mm": error} for label, error in errors.items())
        write_table(target / LANDMARK_TABLE, ("landmark", "error_mm"), table)
    with keeping_edits(target / REPORT) as partial:
        partial.write_text(json.dumps(evaluation.to_dict(), indent=2) + "\n", "utf-8")


def _is_result(path: Path) -> bool:
    """Whether it is a result folder, or the labels in one."""
    folder = path.parent if path.name in (names.LABELS, names.SEGMENTATION) else path
    return (folder / names.REPORT).is_file()


def _edited_result(path: Path) -> Result | None:
    """Open a result folder in which a file has been edited. One map's edit can change the others."""
    if path.is_dir() and _is_result(path) and not all(files_as_written(path).values()):
        return open_case(path, ignoring=["landmarks"]).result
    return None


def _further_map(path: Path, name: str) -> sitk.Image:
    if (edited := _edited_result(path)) and name in edited.extras:
        return edited.extras[name]
    return read_labels(path / names.extra_name(name) if path.is_dir() else path, by_name=False)


def _labels(path: Path, label_map: LabelMapLike | None, role: str, flag: str) -> sitk.Image:
    if path.is_dir() and not (path / names.LABELS).is_file():
        raise InputError(f"{role} is a folder without {names.LABELS}. Name a result folder or a label file.")
    file = path / names.LABELS if path.is_dir() else path
    try:
        if label_map is None and (edited := _edited_result(path)):
            return edited.labels
        if label_map is None and _is_result(path):
            return read_labels(file)  # A lone 1 is a maxilla here.
        return mapped_labels(file, label_map, may_be_empty=flag == "--result-map")
    except InputError as error:
        raise InputError(f"{role}: {str(error).replace('--map', flag)}") from error
