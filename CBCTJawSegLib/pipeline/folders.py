"""One case from its files to a result folder. The command line and every batch go this way."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..atlases.entry import Entry
from ..case.folder import holds_corrections, open_case
from ..core.errors import InputError
from ..core.formats.report import files_as_written
from ..core.landmark_types import Landmarks, Point
from ..core.parameters import Parameters
from ..core.progress import SILENT, Progress
from ..core.result import Result
from ..core.system.scratch import sweep_scratch
from ..reading.labels import read_strokes
from ..reading.landmarks import read_landmarks
from ..reading.quiet import collected_warnings
from ..reading.scan import Scan, open_scan
from ..writing.folder import check_output, save_result

WRITING_FROM = 0.94
"""Where on the progress bar the segmentation ends and the writing of its files begins."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings that all cases of a run share. See :func:`.segment.segment` and :func:`save_result`."""

    parameters: Parameters = field(default_factory=Parameters)
    atlases: Path | Sequence[Entry] | None = None
    with_builtin: bool = True
    clear: Sequence[str] = ()
    nudge_deg: Point | None = None
    mesh_formats: Sequence[str] = ("stl",)
    dicom_seg: bool = False
    overwrite: bool = False
    threads: int | None = None

    def check(self, folder: Path, extra_names: Sequence[str] = ()) -> None:
        """Refuse a folder that the result could not be written to."""
        check_output(
            folder,
            overwrite=self.overwrite,
            mesh_formats=self.mesh_formats,
            dicom_seg=self.dicom_seg,
            extra_names=extra_names,
            extras=self.parameters.further_maps,
        )


@dataclass(frozen=True)
class Inputs:
    """A case as it was read. ``notes`` holds the readers' remarks and warnings."""

    scan: Scan
    landmarks: Landmarks | None = None
    strokes: sitk.Image | None = None
    notes: tuple[str, ...] = ()
    seconds: float = 0.0


def read_inputs(
    scan: Path, landmarks: Path | None = None, strokes: Path | None = None, **scan_options: Any
) -> Inputs:
    """Reads a case's files, the quickest first. ``scan_options`` are those of :func:`open_scan`."""
    sweep_scratch()
    started = time.perf_counter()
    with collected_warnings() as warnings:
        marks = read_landmarks(landmarks, cephalometric=True) if landmarks else None
        opened = open_scan(scan, **scan_options)
        painted = read_strokes(strokes) if strokes else None
    return Inputs(opened, marks, painted, (*opened.notes, *warnings), time.perf_counter() - started)


def earlier_result(folder: Path, clear: Collection[str]) -> Result | None:
    """Open the result that a run is about to replace, with the edits in its files, or return None.

    The folder may hold no result, or a damaged one. But no correction in it may be lost unasked.
    """
    try:
        return open_case(folder, clear).result
    except InputError as error:
        has_edited_files = not all(files_as_written(folder).values())
        if "all" not in clear and (
            holds_corrections(folder) or (has_edited_files and _can_be_loaded(folder))
        ):
            raise InputError(
                f"The earlier result's corrections cannot be kept. {error} Or pass --clear all."
            ) from error
        return None


def _can_be_loaded(folder: Path) -> bool:
    try:
        open_case(folder, ["all"])
    except InputError:
        return False
    return True


def segment_to_folder(
    inputs: Inputs,
    folder: Path,
    settings: Settings,
    *,
    previous: Result | None = None,
    extra_images: Mapping[str, sitk.Image] | None = None,
    extra_state: Mapping[str, np.ndarray] | None = None,
    progress: Progress = SILENT,
) -> tuple[Result, dict[str, str]]:
    """Segment a case and save it. Returns the result, and the backups that :func:`save_result` made.

    The folder and the DICOM sources are checked first, so that a refusal does not come after a long run.
    """
    settings.check(folder, list(extra_images or ()))
    if settings.dicom_seg:
        from ..writing.dicom_seg import check_sources  # Most runs can do without importing pydicom.

        check_sources(inputs.scan.dicom_sources)

    # These load numba, which a refusal or a kept result should not wait for.
    from .compiling import compiling_ahead
    from .segment import segment

    with compiling_ahead(settings.threads):
        result = segment(
            inputs.scan.image,
            landmarks=inputs.landmarks,
            strokes=inputs.strokes,
            nudge_deg=settings.nudge_deg,
            atlases=settings.atlases,
            with_builtin=settings.with_builtin,
            parameters=settings.parameters,
            previous=previous,
            clear=settings.clear,
            threads=settings.threads,
            progress=lambda stage, done: progress.part(0, WRITING_FROM, stage)(done),
            cancel=progress.cancel,
        )
    seconds = result.seconds | {"Reading": round(result.seconds.get("Reading", 0) + inputs.seconds, 2)}
    result = replace(result, seconds=seconds, state={**result.state, **(extra_state or {})})
    backups = save_result(
        result,
        folder,
        scan=inputs.scan.image,
        overwrite=settings.overwrite,
        mesh_formats=settings.mesh_formats,
        dicom_sources=inputs.scan.dicom_sources if settings.dicom_seg else None,
        extra_images=extra_images,
        notes=inputs.notes,
        threads=settings.threads,
        progress=lambda stage, done: progress.part(WRITING_FROM, 1, stage)(done),
    )
    return result, backups
