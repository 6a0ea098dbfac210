"""Segments one case of a batch, unless its folder already holds the result of the same inputs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..atlases.entry import given_landmarks
from ..case.case import Case
from ..case.folder import open_case
from ..core.errors import InputError
from ..core.formats.report import files_as_written, read_report, written_digests
from ..core.landmark_types import DEFINITIONS
from ..core.progress import Progress, ProgressCallback
from ..core.system.digests import digest, image_digest
from ..pipeline.folders import Inputs, Settings, earlier_result, read_inputs, segment_to_folder
from ..reading.result import load_arrays
from .cases import CaseFiles

_MADE_FROM = "batch_made_from"
_HEADERS = "batch_headers"
"""The digests of a result's inputs are kept in its state, so they are always saved together with it."""


@dataclass(frozen=True)
class Job:
    """One case to run.

    ``settings_digest`` covers all that the cases share, including the code and weights.
    """

    case: CaseFiles
    output: Path
    settings: Settings
    settings_digest: str
    scan_options: dict[str, Any]


def run_case(job: Job, progress: ProgressCallback) -> dict[str, Any]:
    """Runs one case, and returns the fields of its :class:`CBCTJawSegLib.cohort.batch.Outcome`."""
    landmarks = _only(job.case.landmarks, "landmark")
    strokes = _only(job.case.strokes, "strokes")
    inputs = read_inputs(job.case.scan, landmarks, strokes, **job.scan_options)
    settings = replace(job.settings, dicom_seg=job.settings.dicom_seg and bool(inputs.scan.dicom_sources))
    digests = _digests(inputs, job.settings_digest, settings.dicom_seg)

    if files := files_as_written(job.output):
        state: dict[str, np.ndarray] = {}
        with suppress(InputError):
            state = load_arrays(job.output)["state"]
        same, same_headers = (np.array_equal(state.get(key, ()), value) for key, value in digests.items())
        edited = not all(files.values())
        whole = files.keys() == written_digests(job.output).keys()
        if same_headers and (whole or edited) and not _is_to_be_cleared(job.output, settings.clear):
            case = open_case(job.output)
            if not (settings.overwrite and _has_moved_landmarks(case, job.output)):
                return _outcome_fields(case, inputs) | {"reused": True, "edited": case.edited}
        # The result has lost a file, or names a patient who has since been anonymised.
        if same and not edited:
            settings = replace(settings, overwrite=True)
        elif not settings.overwrite:
            raise InputError(f"{_why_not_kept(job.output, same)} Pass --overwrite to replace it.")
    previous = earlier_result(job.output, settings.clear)
    segment_to_folder(
        inputs, job.output, settings, previous=previous, extra_state=digests, progress=Progress(progress)
    )
    return _outcome_fields(open_case(job.output), inputs)


def _is_to_be_cleared(folder: Path, kinds: Sequence[str]) -> bool:
    if not kinds:
        return False
    try:
        held = open_case(folder).corrections.kinds
    except InputError:
        return True
    return bool(held) if "all" in kinds else not set(kinds).isdisjoint(held)


def _has_moved_landmarks(case: Case, folder: Path) -> bool:
    """Whether the user has moved one of the 15 landmarks since the run, which only a new run can follow."""
    followed = read_report(folder)["landmarks"]
    return any(
        followed[label]["position_mm"] != (mark.position_mm and list(mark.position_mm))
        for label, mark in case.corrections.landmarks.items()
        if label in DEFINITIONS
    )


def _why_not_kept(folder: Path, is_of_the_same_inputs: bool) -> str:
    try:
        open_case(folder)
    except InputError as error:
        return str(error)
    if is_of_the_same_inputs:
        return "The scan's headers have changed since its result was made and edited."
    return "Its folder holds a result of another scan, or of other landmarks, strokes or settings."


def _only(paths: tuple[Path, ...], kind: str) -> Path | None:
    if len(paths) > 1:
        raise InputError(f"There are {len(paths)} {kind} files for this scan. Keep one.")
    return paths[0] if paths else None


def _digests(inputs: Inputs, settings_digest: str, dicom_seg: bool) -> dict[str, np.ndarray]:
    """Returns two digests of the inputs.

    The first covers what the labels depend on. The second also covers what the other files copy from the
    scan's headers.
    """
    images = [image_digest(image) for image in (inputs.scan.image, inputs.strokes) if image is not None]
    made_from = digest(settings_digest, images, given_landmarks(inputs.landmarks))
    headers = [made_from, *inputs.notes, *inputs.scan.image.GetMetaDataKeys()]
    if dicom_seg:
        from ..writing.dicom_seg import copied_values  # Most runs can do without importing pydicom.

        headers += copied_values(inputs.scan.dicom_sources)
    return {
        key: np.frombuffer(bytes.fromhex(text), np.uint8)
        for key, text in ((_MADE_FROM, made_from), (_HEADERS, digest(headers)))
    }


def _outcome_fields(case: Case, inputs: Inputs) -> dict[str, Any]:
    """Describes a finished case, with any edits that were made in its folder."""
    # These load numba, which a refusal should not wait for.
    from ..analysis.measuring import measure
    from ..anatomy.cephalometry.field import Field
    from ..anatomy.volumes import volume_figures

    result = case.result
    volumes_mm3 = result.volumes_mm3()
    measurements = {}
    unmeasured = ""
    try:
        measurements = measure(result, inputs.scan.image).measurements
    except InputError as error:
        unmeasured = str(error)
    return {
        "measurements": measurements,
        "unmeasured": unmeasured,
        "verdict": result.quality.verdict,
        "concerns": result.quality.concerns,
        "doubtful_places": len(result.quality.doubts),
        "volumes_mm3": volumes_mm3,
        "volumes": volume_figures(result, volumes_mm3, Field.of_result(result, inputs.scan.image)),
        "anatomy": result.anatomy,
        "notes": inputs.notes,
    }
