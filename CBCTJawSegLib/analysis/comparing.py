"""Before and after: superimposes two scans of one patient, and says what has moved."""

from dataclasses import replace
from os import PathLike

import numpy as np
import SimpleITK as sitk

from ..anatomy.cephalometry.placement import Placement
from ..anatomy.cephalometry.planes import head_axes
from ..anatomy.cephalometry.points import with_cephalometric_points
from ..case.folder import ResultLike, open_case
from ..core.errors import InputError
from ..core.landmark_types import Landmarks
from ..core.progress import CancelCheck, Progress, ProgressCallback
from ..core.result import Result
from ..core.structures import MANDIBLE, MAXILLA, STRUCTURES
from ..core.system.threads import side_by_side, using_threads
from ..reading.scan import as_image
from .change import REFERENCE, Change, Movement
from .distances import change_map
from .pairs import UNCHANGED_AGREEMENT, Fit, Pair
from .regions import REGIONS
from .superimposition import Detail, Match
from .tracking import landmark_movements, tooth_motions, tooth_movements

REFERENCES = ("cranial-base", "maxilla", "mandible")
SAME_PATIENT_AGREEMENT = {"cranial-base": 0.82, "skull": 0.85, "maxilla": 0.92, "mandible": 0.92}
"""The agreement in each region that shows two scans to be of one patient.

It is higher for the jaws, because those of two strangers agree better than their skulls do.
"""
MIN_AGREEMENT = 0.7
"""A region that agrees less than this has changed too much to be the reference."""
MIRROR_LEAD = 0.04
"""One scan is mirrored if its mirror image agrees with the other by this much more than it does itself."""


def compare_scans(
    first: sitk.Image | str | PathLike[str],
    second: sitk.Image | str | PathLike[str],
    *,
    first_result: ResultLike | None = None,
    second_result: ResultLike | None = None,
    on: str = "cranial-base",
    same_patient: bool = False,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCheck | None = None,
) -> Change:
    """Superimpose two scans of one patient ``on`` the cranial base, the maxilla or the mandible.

    A result may be given as its folder. A scan without one is segmented first. Scans that seem to be of two
    different people are refused, unless you confirm that they are of the ``same_patient``. A mirrored scan is
    refused in any case.
    """
    if on not in REFERENCES:
        raise InputError(f"Cannot register on {on!r}. Known: {', '.join(REFERENCES)}.")
    scans = [as_image(first), as_image(second)]
    given: list[Result | None] = [None, None]
    for n, (which, result) in enumerate({"first": first_result, "second": second_result}.items()):
        if result is not None:
            case = open_case(result)
            scans[n] = case.checked_scan(scans[n], f"The {which} result")
            given[n] = case.result
    steps = Progress(progress, cancel)
    share = 0.4 if None in given else 0.0
    before, after = (
        _with_points(
            scan, result, threads, steps.part(n * share, (n + 1) * share, f"Segmenting scan {n + 1}")
        )
        for n, (scan, result) in enumerate(zip(scans, given, strict=True))
    )
    with using_threads(threads):
        details = side_by_side(lambda: Detail(scans[0], before), lambda: Detail(scans[1], after))
        return _compare(Pair(before, after, *details), on, same_patient, steps.part(2 * share, 1))


def _with_points(scan: sitk.Image, result: Result | None, threads: int | None, step: Progress) -> Result:
    if result is None:
        from ..pipeline.segment import segment

        result = segment(
            scan, structures="teeth", threads=threads, progress=lambda _, done: step(done), cancel=step.cancel
        )
    return replace(result, landmarks=with_cephalometric_points(result, scan))


def _compare(pair: Pair, on: str, same_patient: bool, steps: Progress) -> Change:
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
    reference = _checked_reference(pair, fits, on, same_patient)
    if reference.agreement < UNCHANGED_AGREEMENT and same_patient:
        notes.append(
            "The part that the scans are superimposed on has changed, so every movement is less exact."
        )
    frame, axes = head_axes(pair.first, Placement.of(pair.first).axes)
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
    if on == "skull":
        doubt = "without the cranial base, it is mostly relative to the maxilla"
        jaws = {key: replace(jaw, doubt=jaw.doubt or doubt) for key, jaw in jaws.items()}
    if on in jaws:
        jaws[on] = replace(jaws[on], how=REFERENCE)
    starts = {
        jaw: [reference.first_to_second, *([fit.match.first_to_second] if fit else [])]
        for jaw, fit in (("upper", fits["maxilla"]), ("lower", fits["mandible"]))
    }
    followed = tooth_motions(pair, starts)
    landmarks = landmark_movements(pair, reference, starts, followed, axes)
    mapping(1)
    return Change(
        first_to_second=reference.first_to_second,
        reference=on,
        agreement=reference.agreement,
        frame=frame,
        axes=axes,
        jaws=jaws,
        landmarks=landmarks,
        teeth=tooth_movements(pair.first, followed, reference, axes),
        maps=maps,
        first=pair.first,
        second=pair.second,
        scans=(pair.first_detail.scan, pair.second_detail.scan),
        notes=tuple(notes),
    )


def _checked_reference(pair: Pair, fits: dict[str, Fit | None], on: str, same_patient: bool) -> Match:
    """Return the registration of the reference region, after checking that the scans are of one patient.

    Surgery may change any one region, so it is enough that one of them agrees closely.
    """
    agreements = {key: fit.match.agreement for key, fit in fits.items() if fit is not None}
    if (reference := fits[on]) is None:
        shared = " or ".join(f"--on {key}" for key in REFERENCES if key in agreements)
        lacking = "any of the skull" if on == "skull" else REGIONS[on].name
        raise InputError(f"The two scans do not both hold {lacking}." + f" Register {shared}." * bool(shared))
    # A mirror image is told best where the two agree worst. A head's two halves differ most there.
    worst = min(agreements, key=agreements.__getitem__)
    mirrored = pair.fit(REGIONS[worst], mirrored=True)
    if mirrored and mirrored.match.agreement > max(agreements[worst] + MIRROR_LEAD, MIN_AGREEMENT):
        raise InputError(
            "One of the scans is mirrored: they agree better with left and right exchanged. "
            "Find out which one has the wrong header (--orientation)."
        )
    if same_patient:
        return reference.match
    if not any(agreement >= SAME_PATIENT_AGREEMENT[key] for key, agreement in agreements.items()):
        raise InputError(
            "The scans seem to be of two different people: no part of their bone agrees as one patient's "
            f"does ({', '.join(f'{k} {v:.2f}' for k, v in agreements.items())}). If you know that they are "
            'of one patient, who may have grown, confirm it: tick "Same patient", or pass --same-patient.'
        )
    if reference.match.agreement < MIN_AGREEMENT:
        raise InputError(
            f"The scans cannot be superimposed on {REGIONS[on].name}, which has changed too much "
            f"(agreement {reference.match.agreement:.2f}). Register on another part (--on)."
        )
    return reference.match


def _jaw_movement(
    motion: np.ndarray, fit: Fit, landmarks: Landmarks, incisor: str, axes: np.ndarray
) -> Movement:
    edge = landmarks[incisor].position_mm if incisor in landmarks else None
    point = fit.shared.points_mm.mean(axis=0) if edge is None else np.array(edge)
    doubt = ""
    if not fit.match.agreement >= UNCHANGED_AGREEMENT:
        doubt = f"it agrees by only {fit.match.agreement:.2f}: it may have moved in pieces, or changed"
    return Movement.of_motion(
        motion, point, axes, "at its centre" if edge is None else f"at {incisor}", doubt
    )
