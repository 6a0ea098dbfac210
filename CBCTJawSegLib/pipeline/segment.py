"""The whole method, from a scan to a result."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import SimpleITK as sitk

from ..atlases.entry import Entry
from ..atlases.library import Library
from ..convex.labelling import Labelled
from ..core.landmark_types import DEFINITIONS, Landmarks, LandmarksLike, Point
from ..core.parameters import Parameters
from ..core.progress import CancelCheck, ProgressCallback
from ..core.result import Result
from ..core.system.memory import return_free_memory
from ..core.system.threads import using_threads
from ..registration.prepare import FilePath
from .delivery import Outcomes, deliver
from .request import Request, open_request
from .stages import Stages
from .steps import CachedSteps, region_to_classify
from .workbench import Workbench

PREVIEW_VOXEL_MM = 0.8


def segment(
    scan: sitk.Image | FilePath,
    *,
    landmarks: LandmarksLike | FilePath | None = None,
    strokes: sitk.Image | FilePath | None = None,
    edits: sitk.Image | None = None,
    nudge_deg: Point | None = None,
    atlases: Library | FilePath | Sequence[Entry] | None = None,
    with_builtin: bool = True,
    parameters: Parameters | None = None,
    previous: Result | FilePath | None = None,
    clear: Collection[str] | str = (),
    workbench: Workbench | None = None,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCheck | None = None,
    preview: Callable[[sitk.Image], object] | None = None,
    **overrides: Any,
) -> Result:
    """Find the mandible and the maxilla in a head scan, with the numbered teeth, the canals and the air.

    Args:
        scan: An image, or the path of a NIfTI, NRRD, MetaImage or DICOM scan. Any grey scale will do.
        landmarks: Any of the 15, by label, as LPS positions or a file. They override the automatic ones
            and drive the registration. A result's own landmarks may be passed back: only those that
            you have moved, placed or unset are used.
        strokes: A label image in the scan's space: 1 maxilla, 2 mandible, 3 tooth, 5 not bone. Each acts on
            the piece that it touches.
        edits: A label image whose voxels the result takes as they are: 1 to 4 as in its labels, 5 empty.
        nudge_deg: A pitch, roll and yaw by which to turn the head in its frame, for measuring and exporting.
        atlases: The user's library, or some of its entries. It corrects the built-in result wherever a
            leave-one-out test on the library shows a gain.
        with_builtin: If false, the library alone decides the structures that it labels, as in the paper.
        parameters: The settings. Keywords such as ``method="vote"`` or ``teeth=True`` change single ones.
        previous: An earlier result of this scan, or its folder. Its corrections and any later edits to it
            are kept, and the work that is still valid is reused.
        clear: The corrections of ``previous`` to drop: any of "landmarks", "strokes", "edits", "numbers",
            "canals" and "nudge", or "all".
        workbench: Keeps this run's work in memory for the next.
        threads: How many cores to use; all by default. The labels do not depend on it.
        progress: Called with the stage's name and the share done.
        cancel: Called often; return true to stop with :class:`Cancelled`.
        preview: Called once with coarse labels, as soon as the jaws are drawn and any strokes and edits are
            applied. They are for display only.

    Raises:
        InputError: An input cannot be used. Its subclass AnatomyError: no jaws were found, or the head
            contradicts the scan's header.
    """
    parameters = Parameters.from_dict((parameters or Parameters()).to_dict() | overrides)
    stages = Stages(progress, cancel)
    with using_threads(threads):
        request = open_request(
            scan,
            landmarks,
            strokes,
            edits,
            nudge_deg,
            atlases,
            with_builtin,
            parameters,
            previous,
            clear,
            stages,
        )
        # Unless the caller keeps it, the steps' work is freed before the large label maps are drawn.
        outcomes = _run_steps(request, CachedSteps(request, workbench or Workbench(), stages), preview)
        return_free_memory()
        result = deliver(request, outcomes)
    return replace(result, seconds=stages.finish())


def _run_steps(
    request: Request, steps: CachedSteps, preview: Callable[[sitk.Image], object] | None
) -> Outcomes:
    # Register the head model with the scan.
    located = steps.locate_head(steps.normalise_scan())
    pose = steps.find_pose(located)
    tissues = steps.classify_tissues(located, pose.region_mm)
    registration = steps.register_jaws(located, pose, tissues)
    head = steps.follow_landmarks(located, registration, tissues)

    # Label the jaws.
    atlas = steps.fuse_atlases(head)
    region_mm = region_to_classify(head, atlas, request.parameters)
    tissues = steps.classify_tissues(located, region_mm, known=head.tissues)
    return_free_memory()
    labelled = steps.draw_labels(head, atlas, tissues)
    del atlas
    return_free_memory()
    # The preview does not wait for the teeth's outlines, which are slow unless an earlier run has left them.
    is_rest_quick = steps.has_cached_teeth()
    if preview and not is_rest_quick:
        preview(_coarse(steps.apply_corrections_silently(head, labelled)))
    by_library = steps.apply_library(head, steps.outline_teeth(head, labelled))
    labelled = steps.apply_corrections(head, by_library.labelled)
    if preview and is_rest_quick:
        preview(_coarse(labelled))
    return_free_memory()

    # Find the teeth, canals and air spaces, and judge the result.
    survey = steps.find_anatomy(head, labelled, tissues)
    quality = steps.judge_result(head, labelled, survey, tissues, by_library.changed)
    state = steps.state_for_rerun(registration)
    return Outcomes.of(head, labelled, survey, quality, by_library.atlases, state)


def _coarse(labelled: Labelled) -> sitk.Image:
    return labelled.labels.subsampled(PREVIEW_VOXEL_MM).to_image()


def find_landmarks(
    scan: sitk.Image | FilePath, *, landmarks: LandmarksLike | FilePath | None = None, **options: Any
) -> Landmarks:
    """Return all 15 landmarks, each with a confidence or marked absent.

    It takes the arguments of :func:`segment`, and as much time, because the landmarks on teeth are found on
    the numbered teeth.
    """
    options.setdefault("structures", ())
    found = segment(scan, landmarks=landmarks, **options).landmarks
    return {label: found[label] for label in DEFINITIONS}
