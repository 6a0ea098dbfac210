"""The whole method, from a scan to a result."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..anatomy.quality.judge import judge
from ..anatomy.survey import survey
from ..atlases.choice import OwnAtlases
from ..atlases.entry import Entry
from ..atlases.library import Library
from ..core.filters import downsample
from ..core.landmark_types import DEFINITIONS, Landmarks, LandmarksLike
from ..core.numerics.warp import Warp
from ..core.parameters import Parameters
from ..core.progress import CancelCheck, Progress, ProgressCallback
from ..core.result import Result
from ..core.system.threads import side_by_side, using_threads
from ..geometry import Grid, Volume
from ..labelling import Labelled, label_scan
from ..reading.edited import as_edited
from ..reading.scan import SIMULATED_KEY
from ..registration.prepare import (
    FilePath,
    Prepared,
    as_image,
    prepare,
    read_greys,
    upright_view,
    users_landmarks,
)
from .corrections import Corrections, scan_digest
from .delivery import deliver, on_scan
from .reuse import Memory, key, paste
from .workbench import Workbench


def segment(
    scan: sitk.Image | FilePath,
    *,
    landmarks: LandmarksLike | FilePath | None = None,
    strokes: sitk.Image | FilePath | None = None,
    edits: sitk.Image | None = None,
    atlases: Library | FilePath | Sequence[Entry] | None = None,
    with_builtin: bool = True,
    parameters: Parameters | None = None,
    previous: Result | FilePath | None = None,
    clear: Collection[str] | str = (),
    workbench: Workbench | None = None,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCheck | None = None,
    **overrides: Any,
) -> Result:
    """Find the mandible and the maxilla in a head scan.

    Args:
        scan: An image, or the path of a NIfTI, NRRD, MetaImage or DICOM scan. Any grey scale will do.
        landmarks: Any of the 15, by label, as LPS positions or a file. They override the automatic ones
            and drive the registration. A result's own landmarks may be passed back: only edits count.
        strokes: A label image in the scan's space: 1 maxilla, 2 mandible, 3 tooth, 5 not bone. Each acts on
            the piece that it touches.
        edits: A label image whose voxels the result takes as they are: 1 to 4 as in its labels, 5 empty.
        atlases: The user's library, or some of its entries. It counts for as much as it has earned.
        with_builtin: If false, the library alone decides the structures that it labels, as in the paper.
        parameters: The settings. Keywords such as ``method="vote"`` or ``teeth=True`` change single ones.
        previous: An earlier result, or its folder. If it is of this scan, its corrections are kept, with
            whatever was edited in it since, and what still holds of its work is reused.
        clear: The corrections of ``previous`` to drop: any of "landmarks", "strokes" and "edits", or "all".
        workbench: Keeps this run's work in memory for the next.
        threads: How many cores to use; all by default. The labels do not depend on it.
        progress: Called with the stage's name and the share done.
        cancel: Called often; return true to stop with :class:`Cancelled`.

    Raises:
        InputError: An input cannot be used. Its subclass AnatomyError: no jaws were found.
    """
    parameters = Parameters.from_dict((parameters or Parameters()).to_dict() | overrides)
    clock = _StageClock(progress)
    bench = workbench or Workbench()
    steps = Progress(clock, cancel, "Reading")
    steps(0)
    with using_threads(threads):
        users = users_landmarks(landmarks)
        own = OwnAtlases.of(
            atlases, parameters, with_builtin, steps.part(0, 0.04, "Updating the atlas library")
        )
        steps(0.04)
        image = as_image(scan)
        source = upright_view(image)
        given = Corrections.given(source.grid, users, strokes, edits)
        earlier, digest = side_by_side(lambda: previous and as_edited(previous), lambda: scan_digest(source))
        cleared = [clear] if isinstance(clear, str) else clear
        corrections = Corrections.kept(earlier or None, image, digest, cleared).then(given)
        users = users_landmarks(corrections.landmarks)

        # Teeth are always parted inside, since strokes and landmarks need them. They are merged at the end.
        inner = replace(parameters, teeth=True, structures=())
        placed = {name: mark.position_mm for name, mark in users.items() if name in DEFINITIONS}
        greys_key = digest, parameters.voxel_mm, parameters.appearance
        memory = Memory(
            earlier.state if earlier else {},
            key(greys_key, parameters.use_landmarks),
            key(digest, inner.to_dict(), own.fused_identity(), inner.registration == "paper" and placed),
        )
        greys = partial(bench.kept, "greys", key(greys_key), partial(read_greys, source, inner))
        ready = bench.kept(
            "alignment",
            key(greys_key, inner.use_landmarks, inner.teeth_alignment, placed),
            lambda: prepare(
                source,
                users,
                inner,
                automatic=memory.automatic(),
                greys=greys,
                progress=steps.part(0.04, 0.6),
            ),
        )
        labels_key = memory.labelling_key.tolist(), placed
        automatic = bench.kept(
            "labels", key(labels_key), lambda: _label(ready, memory, inner, own, steps.part(0.6, 0.88))
        )
        taught, atlases_used = bench.kept(
            "lesson",
            key(labels_key, own.identity()),
            lambda: own.correct(ready, automatic, steps.part(0.88, 0.9, "Applying the library")),
        )
        steps.part(0.9, 0.92, "Applying corrections")(0)
        labelled = replace(automatic, labels=corrections.applied(taught, ready.scan.grey))
        steps.part(0.92, 0.96, "Finding teeth and other structures")(0)
        labels, found = side_by_side(
            lambda: on_scan(labelled.labels, image, corrections),
            lambda: survey(ready, labelled.labels, users, parameters.structures),
        )
        checking = steps.part(0.96, 1, "Checking the result")
        checking(0)
        by_learned_correction = None if taught is automatic.labels else _differing(taught, automatic.labels)
        corrected = {
            "strokes": corrections.strokes,
            "edits": corrections.edits,
            "lesson": by_learned_correction,
        }
        by_network = ready.appearance is not None and parameters.method == "full"
        handed, quality = side_by_side(
            lambda: deliver(labels, found, parameters.teeth, corrections, digest),
            lambda: judge(ready, labelled, found, users, by_network, **corrected),
        )
        delivered, extras, state = handed
        result = Result(
            labels=delivered,
            extras=extras,
            anatomy=found.anatomy,
            landmarks=found.landmarks | users,
            probabilities={name: volume.to_image() for name, volume in labelled.probabilities.items()},
            transforms={
                name: _displacements(ready.alignment.head[jaw], ready.scan.grey.grid)
                for name, jaw in (("maxilla", "upper"), ("mandible", "lower"))
            },
            quality=quality,
            parameters=parameters,
            atlases=atlases_used,
            seconds=clock.seconds,
            simulated=image.HasMetaDataKey(SIMULATED_KEY),
            state=memory.remember(ready.alignment, automatic) | state,
        )
    checking(1)
    return replace(result, seconds={stage: round(seconds, 2) for stage, seconds in clock.seconds.items()})


def find_landmarks(
    scan: sitk.Image | FilePath, *, landmarks: LandmarksLike | FilePath | None = None, **options: Any
) -> Landmarks:
    """All 15 landmarks, each with a confidence or marked absent. Arguments are as for :func:`segment`.

    It takes as long as that, since the landmarks on teeth are read off the numbered teeth.
    """
    found = segment(scan, landmarks=landmarks, **options).landmarks
    return {label: found[label] for label in DEFINITIONS}


class _StageClock:
    """Passes progress on, and notes how long each stage takes."""

    def __init__(self, callback: ProgressCallback | None) -> None:
        self.seconds: dict[str, float] = {}
        self._callback = callback
        self._stage = "Reading"
        self._since = perf_counter()
        self._done = 0.0

    def __call__(self, stage: str, done: float) -> None:
        now = perf_counter()
        self.seconds[self._stage] = self.seconds.get(self._stage, 0.0) + now - self._since
        self._stage = stage
        self._since = now
        self._done = max(done, self._done)
        if self._callback is not None:
            self._callback(stage, self._done)


def _label(
    ready: Prepared, memory: Memory, parameters: Parameters, own: OwnAtlases, progress: Progress
) -> Labelled:
    """Label the scan or, if an earlier result still holds elsewhere, only the part that a landmark moves."""
    grey = ready.scan.grey
    whole = memory.labelled()

    def label(part: Volume) -> Labelled:
        return label_scan(ready, part, parameters, own=own.fused(ready.landmarks), progress=progress)

    if whole is None or not np.allclose(whole.labels.grid.corners_mm(), grey.grid.corners_mm()):
        return label(grey)
    changed_mm = memory.changed_mm(ready.alignment)
    if len(changed_mm):
        inner, outer = (grey.grid.box_around(changed_mm, margin_mm) for margin_mm in (2, 12))
        if all(part.stop > part.start for part in inner):
            part = grey.crop(outer)
            paste(whole, label(part.with_array(np.ascontiguousarray(part.array))), inner)
    return whole


def _differing(first: Volume, second: Volume) -> Volume:
    """Where more than a surface differs."""
    share = downsample(first.with_array(first.array != second.array), 1.6)
    return share.with_array((share.array > 0.5).view(np.uint8))


def _displacements(warp: Warp, scan: Grid) -> sitk.Image:
    grid = scan.scaled(np.maximum(4 / scan.spacing_mm, 1))
    points = grid.points_mm()
    return Volume(warp.to_model(points) - points, grid).to_image()
