"""Starts segmenting a scan, or finding its landmarks, in the worker that stays between runs."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from operator import call
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..case.case import Case
from ..core.errors import InputError
from ..core.landmark_types import DEFINITIONS, Landmarks
from ..core.parameters import Parameters
from ..core.result import Result
from ..reading.landmark_checks import check_landmarks
from ..worker import tasks
from ..worker.job import HeldArguments, Job, ResidentWorker
from . import (
    cases,
    cephalometry,
    curves,
    distance_maps,
    edits,
    extras,
    markups,
    presets,
    references,
    reruns,
    results,
)
from .preview import Preview
from .probabilities import add_probabilities
from .run import Run
from .strokes import painted_strokes
from .volumes import (
    Node,
    check_volume,
    grid_of,
    image_from_volume,
    image_on_grid,
    node_to_lps,
    voxels_of,
)


class _LastRun:
    """The last result and its worker, which make a rerun quick. Both are dropped when the scene closes."""

    def __init__(self) -> None:
        self.worker = ResidentWorker()
        self._result: Result | None = None
        self._probes: references.Probes = []
        self._scene: Node | None = None

    def watch(self, scene: Node) -> None:
        if scene is not self._scene:
            self._forget()
            self._scene = scene
            self._observer = scene.AddObserver(scene.StartCloseEvent, lambda *_: self._forget())

    def keep(self, volume: Node, result: Result) -> None:
        self._result = result
        self._probes = references.probes_of(volume)

    def of(self, volume: Node) -> Result | None:
        return self._result if self._result and references.matches(self._probes, volume) else None

    def _forget(self) -> None:
        self.worker.end()
        if self._scene is not None:
            self._scene.RemoveObserver(self._observer)
        self._result = None
        self._scene = None


_last_run = _LastRun()


def latest_result(volume: Node) -> Result | None:
    """Return the scan's last result, without the labels stored for a rerun, if it is still in memory."""
    return _last_run.of(volume)


def with_model_transforms(volume: Node, result: Result) -> Result:
    """Add the transforms to the head model if the last run is still in memory. Scenes do not save them."""
    latest = latest_result(volume)
    is_usable = latest is not None and latest.labels.IsSameImageGeometryAs(result.labels)
    return replace(result, transforms=latest.transforms if latest and is_usable else {})


def end_worker() -> None:
    """Free the memory of the worker that waits for the next run."""
    _last_run.worker.end()


def start_segment(
    volume: Node,
    landmarks: markups.GivenLandmarks = None,
    *,
    strokes: Node | None = None,
    keep_edits: bool = True,
    atlases: str | PathLike[str] | None = None,
    with_builtin: bool = True,
    parameters: Parameters | None = None,
    probabilities: bool = False,
    threads: int | None = None,
    later: results.Later = call,
    on_preview: Callable[[Node], object] | None = None,
    **overrides: Any,
) -> Run:
    """Start segmenting. :func:`.scripting.segment_volume` describes the other arguments.

    Args:
        on_preview: If given, the jaws are shown as soon as they are known. It is called with the node that
            holds them until the run ends.
    """
    parameters = Parameters.from_dict((parameters or Parameters()).to_dict() | overrides)
    given = _checked_landmarks(volume, landmarks)
    to_lps = node_to_lps(volume)
    probes = references.probes_of(volume)
    painted = painted_strokes(volume, strokes)
    previous = references.current(volume, results.ROLE)
    if keep_edits and previous is not None and reruns.has_stranded_edits(previous):
        raise InputError(
            "The scan was moved or changed after you had corrected its result, so a new run cannot keep "
            "those corrections. Go on with this result, or drop your edits and segment again."
        )
    edited = edits.edits_of(previous if keep_edits else None, painted)

    def is_usable() -> bool:
        return previous is not None and bool(previous.GetScene()) and references.fits(previous, volume)

    def earlier_case() -> Case | None:
        return cases.case_of(previous, with_jaw_edits=keep_edits) if is_usable() else None

    if previous is not None and cases.has_edited_maps(previous):
        earlier_case()  # An edit that cannot be a correction is refused before the run.

    def finish(outcome: tuple[Result, Landmarks]) -> Node:
        result, points = outcome
        _check_unchanged(volume, probes)
        _last_run.keep(volume, result)
        # The user may have gone on correcting the teeth and the canals during the run.
        is_uncorrected = is_usable() and cases.has_nothing_to_keep(previous, result)
        earlier = None if is_uncorrected else earlier_case()
        case = cases.rerun_case(result, earlier, to_lps @ np.linalg.inv(node_to_lps(volume)))
        result = case.result
        markups.show_found(volume, {n: m for n, m in result.landmarks.items() if n in DEFINITIONS}, to_lps)
        if probabilities:
            add_probabilities(volume, result, to_lps)
        further = [extras.add_map(volume, name, result, later) for name in result.extras]
        if "canals" in result.extras:
            curves.show_canals(volume, result.anatomy.canals, to_lps)
        node = results.add_result(volume, result, to_lps, later)
        edits.store_delivered(node, sitk.GetArrayViewFromImage(result.labels), edited, painted)
        cases.store_case(node, case, to_lps)
        reruns.tie_to_run(node, further)
        if points and not cephalometry.has_misplaced_edits(volume):
            cephalometry.show_found(node, points, to_lps, references.record(node)["fingerprint"])
        distance_maps.remove_maps(volume)
        presets.show_preset(volume, presets.preset_of(previous))
        return node

    preview = Preview(volume, to_lps, on_preview) if on_preview else None
    job = _resident_job(
        tasks.SEGMENT,
        volume,
        with_preview=preview is not None,
        landmarks=given or None,
        strokes=None if painted is None else image_on_grid(painted, volume, to_lps),
        edits=None if edited is None else image_on_grid(edited, volume, to_lps),
        atlases=None if atlases is None else Path(atlases),
        with_builtin=with_builtin,
        parameters=parameters,
        threads=threads,
    )
    return Run(job, finish, volume=volume, preview=preview)


def start_detect(volume: Node, *, threads: int | None = None) -> Run:
    """Start finding the landmarks. The run's outcome is the scan's point list."""
    given = _checked_landmarks(volume, None)
    to_lps = node_to_lps(volume)
    probes = references.probes_of(volume)

    def finish(found: Landmarks) -> Node:
        _check_unchanged(volume, probes)
        return markups.show_found(volume, found, to_lps)

    return Run(
        _resident_job(tasks.FIND_LANDMARKS, volume, landmarks=given or None, threads=threads),
        finish,
        volume=volume,
    )


def _resident_job(task: tasks.Task, volume: Node, **arguments: Any) -> Job:
    """Start a job on the scan. The scan and the last result are sent only if the worker lacks them."""
    _last_run.watch(volume.GetScene())
    to_lps = node_to_lps(volume)
    voxels = np.ascontiguousarray(voxels_of(volume))
    key = (
        grid_of(volume, to_lps).index_to_mm.tolist(),
        voxels.shape,
        voxels.dtype.str,
        zlib.crc32(voxels.data),
    )

    def scan() -> dict[str, Any]:
        return {"scan": image_from_volume(volume, to_lps), "previous": _last_run.of(volume)}

    return Job(task, HeldArguments(_last_run.worker, key, scan), **arguments)


def _checked_landmarks(volume: Node, landmarks: markups.GivenLandmarks) -> Landmarks:
    check_volume(volume)
    references.follow_scan(volume)
    given = markups.landmarks_for(volume, landmarks)
    check_landmarks(given)
    return given


def _check_unchanged(volume: Node, probes: references.Probes) -> None:
    if not references.matches(probes, volume):
        raise InputError("The scan was changed while it was being worked on. Run again.")
    references.follow_scan(volume)
