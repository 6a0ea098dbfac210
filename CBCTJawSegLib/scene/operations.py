"""Starts work on a scan. Each function checks what it can at once, and returns a :class:`Run`."""

import zlib
from dataclasses import dataclass, field
from operator import call
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.landmark_types import DEFINITIONS, Landmarks
from ..core.parameters import Parameters
from ..core.result import Result
from ..reading.landmark_checks import check_landmarks
from ..worker import packages
from ..worker.job import Held, Job, Resident
from . import edits, exports, extras, markups, references, results
from .run import Run
from .strokes import painted_strokes
from .volumes import (
    Node,
    add_volume,
    check_volume,
    grid_of,
    image_from_volume,
    image_on_grid,
    node_to_lps,
    voxels_of,
)


@dataclass(frozen=True)
class Opened:
    """The new volume and what the reader did to it; or no volume, the series to choose from, and why."""

    volume: Node | None
    notes: tuple[str, ...]
    choices: dict[str, str] = field(default_factory=dict)


class _Latest:
    """The last result and its worker, which make a rerun quick. Both go when the scene closes."""

    def __init__(self) -> None:
        self.worker = Resident()
        self._result: Result | None = None
        self._probes: references.Probes = []
        self._scene: Node | None = None

    def watch(self, scene: Node) -> None:
        if scene is not self._scene:
            self._forget()
            self._scene, self._observer = (
                scene,
                scene.AddObserver(scene.StartCloseEvent, lambda *_: self._forget()),
            )

    def keep(self, volume: Node, result: Result) -> None:
        self._result = result
        self._probes = references.probes_of(volume)

    def of(self, volume: Node) -> Result | None:
        return self._result if self._result and references.matches(self._probes, volume) else None

    def _forget(self) -> None:
        self.worker.end()
        if self._scene is not None:
            self._scene.RemoveObserver(self._observer)
        self._result = self._scene = None


_latest = _Latest()


def latest_result(volume: Node) -> Result | None:
    """The whole result of the scan's last run, while it is still in memory."""
    return _latest.of(volume)


def end_worker() -> None:
    """Free the memory of the worker that waits for the next run."""
    _latest.worker.end()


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
    **overrides: Any,
) -> Run:
    parameters = Parameters.from_dict((parameters or Parameters()).to_dict() | overrides)
    given = _checked_landmarks(volume, landmarks)
    to_lps = node_to_lps(volume)
    probes = references.probes_of(volume)
    painted = painted_strokes(volume, strokes)
    edited = edits.edits_of(references.current(volume, results.ROLE) if keep_edits else None, painted)

    def finish(result: Result) -> Node:
        _check_unchanged(volume, probes)
        _latest.keep(volume, result)
        markups.show_found(volume, {n: m for n, m in result.landmarks.items() if n in DEFINITIONS}, to_lps)
        if probabilities:
            results.add_probabilities(volume, result, to_lps)
        extras.add_extras(volume, result, to_lps, later)
        node = results.add_result(volume, result, to_lps, later)
        edits.store_delivered(node, sitk.GetArrayViewFromImage(result.labels), edited, painted)
        return node

    job = _resident_job(
        "segment",
        volume,
        landmarks=given or None,
        strokes=None if painted is None else image_on_grid(painted, volume, to_lps),
        edits=None if edited is None else image_on_grid(edited, volume, to_lps),
        atlases=None if atlases is None else Path(atlases),
        with_builtin=with_builtin,
        parameters=parameters,
        threads=threads,
    )
    return Run(job, finish, volume=volume)


def start_detect(volume: Node, *, threads: int | None = None) -> Run:
    given = _checked_landmarks(volume, None)
    to_lps = node_to_lps(volume)
    probes = references.probes_of(volume)

    def finish(found: Landmarks) -> Node:
        _check_unchanged(volume, probes)
        return markups.show_found(volume, found, to_lps)

    return Run(
        _resident_job("find_landmarks", volume, landmarks=given or None, threads=threads),
        finish,
        volume=volume,
    )


def _resident_job(task: str, volume: Node, **arguments: Any) -> Job:
    """The scan and the last result are sent only to a worker that does not hold them yet."""
    _latest.watch(volume.GetScene())
    to_lps = node_to_lps(volume)
    voxels = np.ascontiguousarray(voxels_of(volume))
    key = (
        grid_of(volume, to_lps).index_to_mm.tolist(),
        voxels.shape,
        voxels.dtype.str,
        zlib.crc32(voxels.data),
    )

    def scan() -> dict[str, Any]:
        return {"scan": image_from_volume(volume, to_lps), "previous": _latest.of(volume)}

    return Job(task, Held(_latest.worker, key, scan), **arguments)


def start_demo(scene: Node, **options: Any) -> Run:
    return Run(
        Job("demo", **options), lambda demo: add_volume(scene, demo[0], "Demo (simulated)"), scene=scene
    )


def start_open(scene: Node, path: str | PathLike[str], **options: Any) -> Run:
    file = Path(path).expanduser().absolute()

    def finish(answer: dict[str, Any]) -> Opened:
        if "choices" in answer:
            return Opened(None, (answer["message"],), answer["choices"])
        volume = add_volume(scene, answer["image"], file.name.partition(".")[0] or "Scan")
        if answer["is_dicom"]:
            exports.remember_dicom_source(volume, file, options)
        return Opened(volume, answer["notes"])

    return Run(Job("open_scan", path=file, options=options), finish, scene=scene)


def start_batch(
    folder: str | PathLike[str],
    output: str | PathLike[str],
    *,
    atlases: str | PathLike[str] | None = None,
    **options: Any,
) -> Run:
    library = None if atlases is None else Path(atlases)
    return Run(Job("batch", folder=Path(folder), output=Path(output), atlases=library, **options))


def start_install(wheels: str | PathLike[str] | None = None) -> Run:
    source = None if wheels is None else Path(wheels).expanduser().absolute()
    return Run(
        Job("install", requirements=packages.REQUIREMENTS, folder=packages.private_folder(), wheels=source)
    )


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
