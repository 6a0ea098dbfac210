"""Wraps the method's steps in the cache and in progress reports. The steps know nothing of the cache.

The cache is the :class:`Workbench`. It keeps a step's outcome under a key, which is a digest of all that the
outcome depends on. A registration and labels that an earlier result has stored are reused too.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..anatomy.outlines import outline_teeth
from ..anatomy.quality.evidence import joints
from ..anatomy.quality.judge import judge_result
from ..anatomy.survey import Survey, anatomy_region_mm, find_anatomy
from ..convex.labelling import Labelled, draw_labels
from ..core.filters import downsample
from ..core.landmark_types import DEFINITIONS
from ..core.parameters import Parameters
from ..core.result import Quality
from ..core.structures import JAWS_MAP
from ..core.system.code import code_digest
from ..core.system.digests import digest
from ..fusion.patient_atlas import PatientAtlas, fuse_atlases
from ..geometry import Volume
from ..networks.tissues import Tissues, classify_tissues, region_of
from ..registration.alignment import follow_landmarks
from ..registration.automatic import Registration, register_jaws
from ..registration.finding import HeadPose, LocatedScan, find_pose, locate_head
from ..registration.head import AlignedHead
from ..registration.prepare import NormalisedScan, is_guided, normalise_scan
from .corrections import apply_corrections
from .request import Request
from .reuse import EarlierLabels, store_labels, store_registration, stored_labels, stored_registration
from .stages import Stages
from .workbench import Workbench


def region_to_classify(head: AlignedHead, atlas: PatientAtlas | None, parameters: Parameters) -> np.ndarray:
    """Return scan points (n, 3) that span all that the steps after the fusion need to have classified.

    That is the atlas's region for the labels, the jaw joints for the verdict, and the air spaces
    if they are asked for. ``atlas`` is None if no labels are to be drawn.
    """
    regions = [anatomy_region_mm(head, parameters)]
    if parameters.method == "full":
        regions += [region_of(grid) for _, grid in joints(head)]
        if atlas is not None:
            regions.append(atlas.region_mm)
    return np.concatenate(regions)


@dataclass(frozen=True)
class LibraryOutcome:
    """The labels after the library's correction, a mask of what it ``changed``, and its use in words."""

    labelled: Labelled
    changed: Volume | None
    atlases: str


@dataclass(frozen=True)
class Keys:
    """The cache keys of one run. Each covers the code and the weights, through the key of the scan.

    Attributes:
        stored_labels: Leaves the landmarks out, so that stored labels are found after a landmark has moved.
    """

    scan: str
    registration: str
    head: str
    stored_labels: str
    labels: str
    library: str

    @classmethod
    def of(cls, request: Request) -> "Keys":
        parameters = request.parameters
        placed = {name: mark.position_mm for name, mark in request.landmarks.items() if name in DEFINITIONS}
        # These two settings only choose what is delivered. They do not change the labels.
        for_labels = replace(parameters, teeth=True, structures=()).to_dict()
        # In the paper's registration every landmark moves the whole of every atlas.
        moving_everything = placed if parameters.registration == "paper" else None
        scan = digest(code_digest(), request.digest, parameters.voxel_mm, parameters.appearance)
        registration = digest(scan, parameters.use_landmarks)
        stored = digest(scan, for_labels, request.library.fused_identity(), moving_everything)
        labels = digest(stored, placed)
        return cls(
            scan=scan,
            registration=registration,
            head=digest(registration, placed),
            stored_labels=stored,
            labels=labels,
            library=digest(labels, request.library.identity()),
        )


class CachedSteps:
    """The steps for one run. Each method calls the function of its name, unless the outcome is known."""

    def __init__(self, request: Request, workbench: Workbench, stages: Stages) -> None:
        self._request = request
        self._parameters = request.parameters
        self._workbench = workbench
        self._stages = stages
        self._keys = Keys.of(request)
        self._classifying_stages = iter(("classify_near_pose", "classify_near_atlas"))
        self._earlier_labels: EarlierLabels | None = None

    def normalise_scan(self) -> NormalisedScan:
        self._stages.begin("normalise_scan")
        step = partial(normalise_scan, self._request.image, self._parameters)
        return self._workbench.kept("scan", self._keys.scan, step)

    def locate_head(self, scan: NormalisedScan) -> LocatedScan:
        self._stages.begin("locate_head")
        return self._workbench.kept("location", self._keys.scan, partial(locate_head, scan))

    def find_pose(self, scan: LocatedScan) -> HeadPose:
        """Only the registration needs the pose. If that is known already, the pose is left empty."""
        key = self._keys.registration
        if self._workbench.get("registration", key):
            return HeadPose()
        if stored := stored_registration(self._request.earlier_state, key):
            self._workbench.put("registration", key, stored)
            return HeadPose()
        guided = is_guided(self._request.landmarks, self._parameters)
        return find_pose(scan, self._parameters, guided=guided)

    def classify_tissues(
        self, scan: LocatedScan, region_mm: np.ndarray, *, known: Tissues | None = None
    ) -> Tissues | None:
        """Reuses the tiles that earlier runs have classified."""
        progress = self._stages.of(next(self._classifying_stages))
        if kept := self._workbench.get("tissues", self._keys.scan):
            known = kept.joined(known)
        tissues = classify_tissues(scan, region_mm, known=known, progress=progress)
        self._workbench.put("tissues", self._keys.scan, tissues)
        return tissues

    def register_jaws(self, scan: NormalisedScan, pose: HeadPose, tissues: Tissues | None) -> Registration:
        step = partial(register_jaws, scan, pose, tissues, progress=self._stages.begin("register_jaws"))
        return self._workbench.kept("registration", self._keys.registration, step)

    def follow_landmarks(
        self, scan: LocatedScan, registration: Registration, tissues: Tissues | None
    ) -> AlignedHead:
        progress = self._stages.begin("follow_landmarks")
        landmarks = self._request.landmarks
        step = partial(
            follow_landmarks,
            scan,
            registration,
            tissues,
            self._parameters,
            landmarks=landmarks,
            progress=progress,
        )
        return self._workbench.kept("head", self._keys.head, step)

    def fuse_atlases(self, head: AlignedHead) -> PatientAtlas | None:
        """Only the labels need the atlas. It is fused where they are not known, and is None if all are."""
        if self.has_cached_teeth():
            return None
        earlier = stored_labels(self._request.earlier_state, head, self._keys.stored_labels)
        self._earlier_labels = earlier
        if earlier and earlier.outdated is None:
            return None
        own = self._request.library.fused(head.landmarks)
        progress = self._stages.begin("fuse_atlases")
        return fuse_atlases(self._part_to_label(head), self._parameters, own=own, progress=progress)

    def draw_labels(self, head: AlignedHead, atlas: PatientAtlas | None, tissues: Tissues | None) -> Labelled:
        """The workbench gets only the compressed form of these labels, for :meth:`state_for_rerun`.

        If it has the labels with their teeth outlined, those are returned, and the next step is skipped.
        """
        if outlined := self._workbench.get("teeth", self._keys.labels):
            return outlined
        part = self._part_to_label(head)
        earlier, self._earlier_labels = self._earlier_labels, None
        if atlas is None:
            assert earlier is not None
            labelled = earlier.labelled
        else:
            drawn = draw_labels(
                part, atlas, tissues, self._parameters, progress=self._stages.begin("draw_labels")
            )
            labelled = earlier.updated(drawn) if earlier else drawn
        stored = store_labels(labelled, head.alignment, self._keys.stored_labels)
        self._workbench.put("stored labels", self._keys.labels, stored)
        return labelled

    def has_cached_teeth(self) -> bool:
        """Whether the workbench holds the outcome of :meth:`outline_teeth` from an earlier run."""
        return self._workbench.get("teeth", self._keys.labels) is not None

    def outline_teeth(self, head: AlignedHead, labelled: Labelled) -> Labelled:
        def step() -> Labelled:
            if self._request.library.alone:
                return labelled  # Teeth that the user's own atlases have drawn are left as they are.
            progress = self._stages.of("outline_teeth")
            return outline_teeth(head, labelled, self._parameters, in_place=True, progress=progress)

        return self._workbench.kept("teeth", self._keys.labels, step)

    def apply_library(self, head: AlignedHead, automatic: Labelled) -> LibraryOutcome:
        def step() -> LibraryOutcome:
            labels, atlases = self._request.library.correct(head, automatic, self._stages.of("apply_library"))
            changed = None if labels is automatic.labels else _thick_differences(labels, automatic.labels)
            return LibraryOutcome(replace(automatic, labels=labels), changed, atlases)

        return self._workbench.kept("library", self._keys.library, step)

    def apply_corrections(self, head: AlignedHead, labelled: Labelled) -> Labelled:
        self._stages.begin("apply_corrections")
        return self.apply_corrections_silently(head, labelled)

    def apply_corrections_silently(self, head: AlignedHead, labelled: Labelled) -> Labelled:
        """It reports no progress, so a preview can call it ahead of its turn."""
        corrections = self._request.corrections
        return apply_corrections(
            head, labelled, strokes=corrections.strokes, edits=corrections.edits.get(JAWS_MAP)
        )

    def find_anatomy(self, head: AlignedHead, labelled: Labelled, tissues: Tissues | None) -> Survey:
        self._stages.begin("find_anatomy")
        return find_anatomy(head, labelled, tissues, self._parameters)

    def judge_result(
        self,
        head: AlignedHead,
        labelled: Labelled,
        survey: Survey,
        tissues: Tissues | None,
        changed_by_library: Volume | None,
    ) -> Quality:
        self._stages.begin("judge_result")
        corrections = self._request.corrections
        corrected = {
            "strokes": corrections.strokes,
            "edits": corrections.edits.get(JAWS_MAP),
            "library": changed_by_library,
        }
        return judge_result(head, labelled, survey, tissues, self._parameters, corrected=corrected)

    def state_for_rerun(self, registration: Registration) -> dict[str, np.ndarray]:
        """Return what the result stores, so that a rerun in another process can skip steps too."""
        state = self._workbench.get("stored labels", self._keys.labels)
        return state | store_registration(registration, self._keys.registration)

    def _part_to_label(self, head: AlignedHead) -> AlignedHead:
        earlier = self._earlier_labels
        return head.crop(earlier.context) if earlier and earlier.context else head


def _thick_differences(first: Volume, second: Volume) -> Volume:
    """Return a coarse mask of where two label maps differ by more than a shift of their surfaces."""
    share = downsample(first.with_array(first.array != second.array), 1.6)
    return share.with_array((share.array > 0.5).view(np.uint8))
