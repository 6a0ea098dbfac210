"""Segments one case of a batch, unless its folder already holds the result of the same inputs."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..atlases.entry import given_landmarks
from ..core.errors import InputError
from ..core.formats import names
from ..core.formats.report import files_as_written, written_digests
from ..core.progress import Progress, ProgressCallback
from ..core.result import Result
from ..core.system.digests import digest, image_digest
from ..pipeline.case import Inputs, Settings, read_inputs, segment_to_folder
from ..reading.edited import with_edits
from ..reading.result import load_arrays, load_result
from .cases import Case

_MADE_FROM = "batch_made_from"
_HEADERS = "batch_headers"
"""The digests of a result's inputs are kept in its state, so they are always saved together with it."""


@dataclass(frozen=True)
class Job:
    """One case to run.

    ``settings_digest`` covers all that the cases share, including the code and weights.
    """

    case: Case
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

    previous = None
    state = {}
    cause = None
    try:
        previous = load_result(job.output)
        state = previous.state
    except InputError as error:
        cause = str(error)
        with suppress(InputError):
            state = load_arrays(job.output)["state"]
    if files := files_as_written(job.output):
        same, same_headers = (np.array_equal(state.get(key, ()), value) for key, value in digests.items())
        edited = not all(files.values())
        whole = files.keys() == written_digests(job.output).keys()
        if previous is not None and same_headers and (whole or edited):
            return _outcome_fields(previous, inputs, job.output) | {
                "reused": True,
                "edited": not files.get(names.LABELS),
            }
        # The result has lost a file, or names a patient who has since been anonymised.
        if same and not edited:
            settings = replace(settings, overwrite=True)
        elif not settings.overwrite:
            cause = cause or (
                "The scan's headers have changed since its result was made and edited."
                if same
                else "Its folder holds a result of another scan, or of other landmarks, strokes or settings."
            )
            raise InputError(f"{cause} Pass --overwrite to replace it.")
    previous = previous and with_edits(previous, job.output)
    result, _ = segment_to_folder(
        inputs, job.output, settings, previous=previous, extra_state=digests, progress=Progress(progress)
    )
    return _outcome_fields(result, inputs, job.output)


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


def _outcome_fields(result: Result, inputs: Inputs, folder: Path) -> dict[str, Any]:
    """Describes a finished case. The measurements include any edits that were made in its folder."""
    from ..analysis.measuring import measure  # It loads numba, which a refusal should not wait for.

    measurements = {}
    unmeasured = ""
    try:
        measurements = measure(folder, inputs.scan.image).measurements
    except InputError as error:
        unmeasured = str(error)
    return {
        "measurements": measurements,
        "unmeasured": unmeasured,
        "verdict": result.quality.verdict,
        "concerns": result.quality.concerns,
        "doubtful_places": len(result.quality.doubts),
        "volumes_mm3": result.volumes_mm3(),
        "anatomy": result.anatomy,
        "notes": inputs.notes,
    }
