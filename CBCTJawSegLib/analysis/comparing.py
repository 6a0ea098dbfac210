"""Before and after: superimposes two scans of one patient, and says what has moved."""

from dataclasses import dataclass, replace
from os import PathLike

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from ..anatomy.cephalometry.placement import Placement
from ..anatomy.cephalometry.planes import head_axes
from ..anatomy.cephalometry.points import with_cephalometric_points
from ..core.errors import InputError
from ..core.landmark_types import ALL_DEFINITIONS, Landmarks
from ..core.progress import CancelCheck, Progress, ProgressCallback
from ..core.result import Result
from ..core.structures import MANDIBLE, MAXILLA, STRUCTURES
from ..core.system.threads import using_threads
from ..geometry import Grid, about, apply
from ..model.coordinates import CEPHALOMETRIC_POINTS_MM
from ..reading.edited import ResultLike, as_edited
from ..registration.prepare import as_image
from .change import Change, Movement
from .distances import change_map
from .pairing import check_same_scan
from .regions import REGIONS, Region, Sampled, first_guess, sample_region
from .superimposition import BLURS_MM, Detail, Match, in_both, superimpose

REFERENCES = ("cranial-base", "maxilla", "mandible")
MIN_CRANIAL_BASE_MM3 = 10_000.0
"""Both scans must hold this much cranial base. It is far from the teeth, so its errors are
magnified there.
"""
MIN_BONE_MM3 = 1_000.0
"""A region is registered only if both scans hold this much of it."""
SAME_PATIENT_AGREEMENT = {"cranial-base": 0.82, "skull": 0.85, "maxilla": 0.92, "mandible": 0.92}
"""The agreement in each region that shows two scans to be of one patient.

It is higher for the jaws, because those of two strangers agree better than their skulls do.
"""
MIN_AGREEMENT = 0.7
"""A region that agrees less than this has changed too much to be the reference."""
UNCHANGED_AGREEMENT = 0.85
"""A bone that agrees less has changed its shape, or has moved in pieces."""
TRACKED_MM = 6.0
"""The radius of the bone around a landmark that is followed into the second scan."""


def compare_scans(
    first: sitk.Image | str | PathLike[str],
    second: sitk.Image | str | PathLike[str],
    *,
    first_result: ResultLike | None = None,
    second_result: ResultLike | None = None,
    on: str = "cranial-base",
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCheck | None = None,
) -> Change:
    """Superimpose two scans of one patient ``on`` the cranial base, the maxilla or the mandible.

    A result may be given as its folder. A scan without one is segmented first. Scans of two different people
    are refused.
    """
    if on not in REFERENCES:
        raise InputError(f"Cannot register on {on!r}. Known: {', '.join(REFERENCES)}.")
    scans = as_image(first), as_image(second)
    given = [None if result is None else as_edited(result) for result in (first_result, second_result)]
    for which, scan, result in zip(("first", "second"), scans, given, strict=True):
        if result is not None:
            check_same_scan(result, scan, f"The {which} result")
    steps = Progress(progress, cancel)
    share = 0.4 if None in given else 0.0
    before, after = (
        _with_points(
            scan, result, threads, steps.part(n * share, (n + 1) * share, f"Segmenting scan {n + 1}")
        )
        for n, (scan, result) in enumerate(zip(scans, given, strict=True))
    )
    with using_threads(threads):
        return _compare(
            _Pair(before, after, Detail(scans[0]), Detail(scans[1])), on, steps.part(2 * share, 1)
        )


def _with_points(scan: sitk.Image, result: Result | None, threads: int | None, step: Progress) -> Result:
    if result is None:
        from ..pipeline.segment import segment

        result = segment(scan, threads=threads, progress=lambda _, done: step(done), cancel=step.cancel)
    return replace(result, landmarks=with_cephalometric_points(result, scan))


@dataclass(frozen=True)
class _Fit:
    """The registration of one region, and its sample points that lie in both fields of view."""

    match: Match
    shared: Sampled

    @property
    def volume_mm3(self) -> float:
        return len(self.shared.points_mm) * self.shared.each_mm3


@dataclass(frozen=True)
class _Pair:
    """The two scans, each with its result and its grey values prepared for matching."""

    first: Result
    second: Result
    first_detail: Detail
    second_detail: Detail

    def share_cranial_base(self, base: _Fit | None) -> bool:
        """Return whether both scans hold enough of the cranial base, including the sella."""
        if base is None or base.volume_mm3 < MIN_CRANIAL_BASE_MM3:
            return False
        sella = Placement.of(self.first).to_scan(CEPHALOMETRIC_POINTS_MM["S"])[None]
        return bool(in_both(self.first_detail, self.second_detail, sella, base.match.first_to_second)[0])

    def fit(self, region: Region) -> _Fit | None:
        """Register one region. Returns None unless both scans hold enough of it."""
        sampled = sample_region(self.first, region)
        details = (self.first_detail, self.second_detail)
        points = sampled.points_mm
        if len(points) * sampled.each_mm3 < MIN_BONE_MM3:
            return None
        match = superimpose(*details, points, first_guess(self.first, self.second, region.bone, points))
        if match is None:
            return None
        fit = _Fit(
            match, replace(sampled, points_mm=points[in_both(*details, points, match.first_to_second)])
        )
        return fit if fit.volume_mm3 >= MIN_BONE_MM3 else None


def _compare(pair: _Pair, on: str, steps: Progress) -> Change:
    registering = steps.part(0, 0.6, "Superimposing")
    notes = []
    fits = {}
    for number, key in enumerate(REFERENCES):
        registering(number / len(REFERENCES))
        fits[key] = pair.fit(REGIONS[key])
    if not pair.share_cranial_base(fits["cranial-base"]):
        fits["cranial-base"] = None
        fits["skull"] = pair.fit(REGIONS["skull"])
        if on == "cranial-base":
            on = "skull"
            notes.append(
                "The fields share too little of the cranial base, so the scans are superimposed on what "
                "skull they share. If the maxilla was moved, the movements are then mostly relative to it."
            )
    reference = _checked_reference(fits, on)
    frame, axes = head_axes(pair.first.landmarks, Placement.of(pair.first).axes)
    motions = {
        key: reference.second_to_first @ fit.match.first_to_second
        for key, fit in fits.items()
        if fit is not None
    }
    jaws: dict[str, Movement] = {}
    maps = {}
    mapping = steps.part(0.6, 1, "Measuring the distances")
    for bone, incisor in ((MAXILLA, "UR1O"), (MANDIBLE, "LR1O")):
        mapping(len(jaws) / 2)
        key = STRUCTURES[bone].key
        if (fit := fits[key]) is not None:
            jaws[key] = _jaw_movement(motions[key], fit, pair.first.landmarks, incisor, axes)
        else:
            notes.append(
                f"The two fields do not both hold {REGIONS[key].name}, so its movement is not given."
            )
        fields = pair.first_detail.field, pair.second_detail.field
        if found := change_map(
            (pair.first.labels, pair.second.labels), fields, bone, reference.second_to_first
        ):
            maps[key] = found
    landmarks = _landmark_movements(pair, reference, fits, axes)
    mapping(1)
    return Change(
        first_to_second=reference.first_to_second,
        reference=on,
        agreement=reference.agreement,
        frame=frame,
        axes=axes,
        jaws=jaws,
        landmarks=landmarks,
        maps=maps,
        first=pair.first,
        second=pair.second,
        scans=(pair.first_detail.scan, pair.second_detail.scan),
        notes=tuple(notes),
    )


def _checked_reference(fits: dict[str, _Fit | None], on: str) -> Match:
    """Return the registration of the reference region, after checking that the scans are of one patient.

    Surgery may change any one region, so it is enough that one of them agrees closely.
    """
    if (reference := fits[on]) is None:
        raise InputError(
            f"The two scans do not both hold {REGIONS[on].name}. Register on another part (--on)."
        )
    agreements = {key: fit.match.agreement for key, fit in fits.items() if fit is not None}
    if not any(agreement >= SAME_PATIENT_AGREEMENT[key] for key, agreement in agreements.items()):
        raise InputError(
            "The scans seem to be of two different people, unless one is mirrored: no part of their bone "
            f"agrees as one patient's does ({', '.join(f'{k} {v:.2f}' for k, v in agreements.items())})."
        )
    if reference.match.agreement < MIN_AGREEMENT:
        raise InputError(
            f"The scans cannot be superimposed on {REGIONS[on].name}, which has changed too much "
            f"(agreement {reference.match.agreement:.2f}). Register on another part (--on)."
        )
    return reference.match


def _forward_left_up(axes: np.ndarray, shift_mm: np.ndarray) -> tuple[float, float, float]:
    left, back, up = (axes @ shift_mm).tolist()
    return -back, left, up


def _jaw_movement(
    motion: np.ndarray, fit: _Fit, landmarks: Landmarks, incisor: str, axes: np.ndarray
) -> Movement:
    edge = landmarks[incisor].position_mm if incisor in landmarks else None
    point = fit.shared.points_mm.mean(axis=0) if edge is None else np.array(edge)
    about_left, about_back, about_up = (axes @ Rotation.from_matrix(motion[:3, :3]).as_rotvec(True)).tolist()
    doubt = ""
    if not fit.match.agreement >= UNCHANGED_AGREEMENT:
        doubt = f"it agrees by only {fit.match.agreement:.2f}: it may have moved in pieces, or changed"
    return Movement(
        _forward_left_up(axes, apply(motion, point) - point),
        (-about_left, -about_back, about_up),
        "at its centre" if edge is None else f"at {incisor}",
        doubt,
    )


def _landmark_movements(
    pair: _Pair, reference: Match, fits: dict[str, _Fit | None], axes: np.ndarray
) -> dict[str, Movement]:
    """Measure how each landmark has moved, if possible by following the grey values around it.

    That is more exact than finding the landmark in each scan, where it slides along its bone by about a
    millimetre.
    """
    cube = Grid.spanning([-TRACKED_MM] * 3, [TRACKED_MM] * 3, 0.8).points_mm().reshape(-1, 3)
    ball = cube[np.linalg.norm(cube, axis=1) <= TRACKED_MM].astype(float)
    movements = {}
    for label, definition in ALL_DEFINITIONS.items():
        before, after = (result.landmarks.get(label) for result in (pair.first, pair.second))
        if before is None or after is None or before.position_mm is None or after.position_mm is None:
            continue
        here = np.array(before.position_mm)
        there = np.array(after.position_mm)
        how = "found in each"
        doubt = "a doubtful point" if "doubtful" in (before.status, after.status) else ""
        if after.status != "edited":
            jaw = fits["maxilla" if definition.jaw == "upper" else "mandible"]
            starts = [about(here, reference.first_to_second[:3, :3], there - here), reference.first_to_second]
            starts += [jaw.match.first_to_second] if jaw is not None else []
            if (followed := _follow(pair, here + ball, starts)) is not None:
                there = apply(followed, here)
                how = "followed"
                doubt = ""
        shift = apply(reference.second_to_first, there) - here
        movements[label] = Movement(_forward_left_up(axes, shift), None, how, doubt)
    return movements


def _follow(pair: _Pair, points_mm: np.ndarray, starts: list[np.ndarray]) -> np.ndarray | None:
    """Find the motion of a small piece of bone, from the best of the starts. Returns None if it has
    changed.
    """
    details = pair.first_detail, pair.second_detail
    tried = [match for start in starts if (match := superimpose(*details, points_mm, start, blurs_mm=()))]
    if not tried:
        return None
    start = max(tried, key=lambda match: match.agreement).first_to_second
    match = superimpose(*details, points_mm, start, turning=False, blurs_mm=BLURS_MM[1:])
    return match.first_to_second if match is not None and match.agreement >= UNCHANGED_AGREEMENT else None
