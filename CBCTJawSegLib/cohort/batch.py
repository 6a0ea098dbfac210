"""Segments every scan in a folder; see docs/cohorts.md."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from ..anatomy.cephalometry.measurements import Measurements, measure_landmarks
from ..anatomy.volumes import narrowest_section
from ..atlases.library import Library
from ..case.corrections import check_kinds
from ..core.errors import InputError, JawSegError
from ..core.formats import names
from ..core.parameters import Parameters
from ..core.progress import CancelCheck, Progress, ProgressCallback
from ..core.result import Anatomy
from ..core.structures import EXTRAS, STRUCTURES, WITH_VOLUMES
from ..core.system.code import code_digest
from ..core.system.jobs import run_jobs
from ..core.system.process import Failure
from ..pipeline.folders import Settings
from ..writing.tables import write_table
from .cases import BATCH_MARKER, MEASUREMENTS, SUMMARY, CaseFiles, find_cases
from .one_case import Job, run_case
from .output import claimed_output

_VOLUMES = [f"{structure.key}_mm3" for structure in STRUCTURES.values()]
_COLUMNS = (
    *("case", "status", "verdict", *_VOLUMES, "doubtful_places", "concerns", "error"),
    *("labels_edited", "scan", "landmarks", "strokes", "notes", "volume_remarks"),
)
_EXTRA_COLUMNS = {name: [f"{one.key}_mm3" for one in EXTRAS[name].values()] for name in WITH_VOLUMES}
_EXTRA_COLUMNS["teeth"] = ["teeth", "teeth_guessed"]
_EXTRA_COLUMNS["air"] += ["pharynx_narrowest_mm2"]


@dataclass(frozen=True)
class Outcome:
    """What became of one case.

    ``reused`` is true if an earlier run made the result, and ``edited`` if its labels have changed since.
    ``unmeasured`` says why a finished case has no measurements. ``volumes`` are ``volumes_mm3`` with what
    must be said of each.
    """

    case: CaseFiles
    status: Literal["done", "failed", "pending"]
    error: str = ""
    verdict: str = ""
    concerns: tuple[str, ...] = ()
    doubtful_places: int | None = None
    volumes_mm3: dict[str, float] = field(default_factory=dict)
    anatomy: Anatomy = field(default_factory=Anatomy)
    reused: bool = False
    edited: bool = False
    notes: tuple[str, ...] = ()
    measurements: Measurements = field(default_factory=dict)
    volumes: Measurements = field(default_factory=dict)
    unmeasured: str = ""


@dataclass(frozen=True)
class Batch:
    """The outcome of a batch. ``unused`` lists the landmark and strokes files whose names match no scan."""

    outcomes: list[Outcome]
    unused: list[Path]
    summary: Path

    @property
    def done(self) -> int:
        return sum(outcome.status == "done" for outcome in self.outcomes)

    @property
    def failed(self) -> int:
        return sum(outcome.status == "failed" for outcome in self.outcomes)

    @property
    def doubtful(self) -> int:
        return sum(outcome.verdict == "doubtful" for outcome in self.outcomes)


def run_batch(
    folder: str | PathLike[str],
    output: str | PathLike[str],
    *,
    parameters: Parameters | None = None,
    atlases: Library | str | PathLike[str] | None = None,
    with_builtin: bool = True,
    pattern: str | None = None,
    landmarks_folder: str | PathLike[str] | None = None,
    mesh_formats: Iterable[str] = ("stl",),
    dicom_seg: bool = False,
    overwrite: bool = False,
    clear: Collection[str] | str = (),
    scan_options: dict[str, Any] | None = None,
    scheduler: str | None = None,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCheck | None = None,
) -> Batch:
    """Writes a result folder for each scan, ``summary.csv`` and ``measurements.csv``.

    A case that fails does not stop the rest. Called again, it keeps the results that the same inputs and
    settings made, and segments the other scans.

    Args:
        pattern: Take only the scans whose names match, such as ``"*_ct.nii.gz"``.
        landmarks_folder: Where else to look for landmark files that are named after the cases.
        dicom_seg: Write a DICOM SEG for each scan that is DICOM.
        overwrite: Replace the results that other inputs or settings made.
        clear: With ``overwrite``, the kinds of correction to drop from every case, or "all".
        scan_options: Those of :func:`CBCTJawSegLib.reading.scan.open_scan`, for every scan.
        scheduler: The address of a Dask scheduler whose workers see the same paths.
    """
    cleared = (clear,) if isinstance(clear, str) else tuple(clear)
    check_kinds(cleared)
    if cleared and not overwrite:
        raise InputError("--clear replaces each corrected result, so it needs --overwrite.")
    source = Path(folder).expanduser().absolute()
    target = Path(output).expanduser().absolute()
    if source.resolve().is_relative_to(target.resolve()):
        raise InputError("The output must be a folder of its own: not that of the scans, nor one above it.")
    elsewhere = None if landmarks_folder is None else Path(landmarks_folder).expanduser().absolute()
    cases, unused = find_cases(source, pattern=pattern, landmarks_folder=elsewhere)
    parameters = parameters or Parameters()
    formats = tuple(sorted(set(mesh_formats)))
    names.result_names(formats, dicom_seg)  # Refuses an unknown format.
    entries = None if atlases is None else Library(atlases).entries()
    if entries == []:
        raise InputError("The atlas library is empty.")
    library = [sorted(entry.identity for entry in entries), with_builtin] if entries else None
    settings = [code_digest(), parameters.to_dict(), library, formats, dicom_seg]
    outcomes = [Outcome(case, "pending") for case in cases]

    def summarise() -> None:
        more = [column for name in parameters.further_maps for column in _EXTRA_COLUMNS.get(name, ())]
        write_table(target / SUMMARY, (*_COLUMNS, *more), (_row(outcome, source) for outcome in outcomes))
        columns = ("case", *measure_landmarks({}), "doubtful", "not_given")
        write_table(target / MEASUREMENTS, columns, map(_measured_row, outcomes))

    def finished(index: int, fields: dict[str, Any] | Failure) -> None:
        if isinstance(fields, Failure):
            outcomes[index] = Outcome(cases[index], "failed", fields.cause)
        else:
            outcomes[index] = Outcome(cases[index], "done", **fields)
        with suppress(JawSegError):  # On Windows, a table that is open in Excel cannot be replaced.
            summarise()

    with claimed_output(target, BATCH_MARKER, settings, f"*/{names.REPORT}", overwrite) as settings_digest:
        if atlases is not None:
            entries = Library(atlases).refresh(threads=threads, progress=progress, cancel=cancel)
        common = Settings(
            parameters=parameters,
            atlases=entries,
            with_builtin=with_builtin,
            mesh_formats=formats,
            dicom_seg=dicom_seg,
            overwrite=overwrite,
            clear=cleared,
            threads=threads,
        )
        jobs = [Job(case, target / case.name, common, settings_digest, scan_options or {}) for case in cases]
        run_jobs(run_case, jobs, finished, scheduler=scheduler, progress=Progress(progress, cancel))
        summarise()
    return Batch(outcomes, unused, target / SUMMARY)


def _row(outcome: Outcome, source: Path) -> dict[str, Any]:
    case = outcome.case
    withheld = [key for key, one in outcome.volumes.items() if one.value is None]
    volumes = {key: mm3 for key, mm3 in outcome.volumes_mm3.items() if key not in withheld}
    figures = outcome.volumes | {"pharynx_narrowest": narrowest_section(outcome.anatomy, outcome.volumes)}
    return {
        "case": case.name,
        "status": outcome.status,
        "verdict": outcome.verdict,
        **{f"{key}_mm3": round(mm3, 1) for key, mm3 in volumes.items()},
        "teeth": " ".join(str(tooth.value) for tooth in outcome.anatomy.teeth),
        "teeth_guessed": " ".join(str(tooth.value) for tooth in outcome.anatomy.teeth if tooth.guess),
        "pharynx_narrowest_mm2": outcome.anatomy.narrowest_mm2,
        "volume_remarks": "; ".join(
            f"{key} ({one.note})" for key, one in figures.items() if one and one.note
        ),
        "doubtful_places": outcome.doubtful_places,
        "concerns": " ".join(outcome.concerns),
        "error": outcome.error,
        "labels_edited": "yes" if outcome.edited else "",
        "scan": case.scan.relative_to(source).as_posix(),
        "landmarks": " | ".join(path.name for path in case.landmarks),
        "strokes": " | ".join(path.name for path in case.strokes),
        "notes": " ".join(outcome.notes),
    }


def _measured_row(outcome: Outcome) -> dict[str, Any]:
    measured = outcome.measurements.items()
    lacking = "; ".join(f"{key} ({one.note})" for key, one in measured if one.value is None)
    return {
        "case": outcome.case.name,
        **{key: round(one.value, 2) for key, one in measured if one.value is not None},
        "doubtful": "; ".join(f"{key} ({one.note})" for key, one in measured if one.doubtful),
        "not_given": lacking or outcome.unmeasured or outcome.error,
    }
