"""The step that judges how far a result can be trusted, region by region, and where a person should look."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import ndimage

from ...convex.labelling import Labelled
from ...core.filters import blur, dilate, distance_mm
from ...core.intensity import METAL, noise_level
from ...core.landmark_types import DEFINITIONS, Landmark, Landmarks, Point
from ...core.numerics.labels import dice, marks_on
from ...core.parameters import Parameters
from ...core.result import Anatomy, Canal, Doubt, Quality, Region
from ...core.sampling import sample
from ...core.structures import EXTRAS, FDI
from ...geometry import Volume
from ...model.coordinates import VERDICT_REGIONS_MM
from ...networks.tissues import Tissues
from ...registration.head import AlignedHead
from ...registration.linear import size_of
from ..survey import Survey
from .evidence import BONES, VOXEL_MM, Evidence
from .places import pieces
from .regions import REST, region_at, share_in_scan

LEAST_FIT = 0.6
LEAST_SURENESS = {"upper": 0.9, "lower": 0.93}
"""A lower fit or sureness makes the result doubtful."""
SIZES = (0.7, 1.3)
"""The plausible sizes of a jaw relative to the model's, from a young child to well over any adult."""
LEAST_CANAL_SEEN = 0.5
MOST_NOISE = 0.08
LEAST_JAW_MM3 = 1000.0
"""A smaller part of a jaw, at the edge of the field, is mostly surface, so its scores raise no concern."""
MOST_DOUBTS_OF_A_KIND = 4
SETTLED_MM = {"strokes": 10.0, "edits": 3.0, "library": 2.0}
"""Nothing is listed within this distance of each kind of correction."""
AGREEING_MM = 3.0
"""A landmark that the registration did not follow raises no concern if it was then found this close by."""
LIMITS_MM3: dict[str, dict[str, tuple[float, float]]] = {
    "lacking": {"upper": (200, 400), "lower": (100, 200)},
    "surplus": {"upper": (300, np.inf), "lower": (60, 100)},
    "unrecognised": {"upper": (np.inf, np.inf), "lower": (2000, 2000)},
    "disputed": {"upper": (np.inf, np.inf), "lower": (100, 200)},
    "unclear": {"upper": (20, np.inf), "lower": (20, 100)},
}
"""The volume from which a piece is listed, and the volume from which it makes the result doubtful.

An unclear patch of maxilla is only listed. Generated scans with one were no more often wrong than others.
"""
REASONS = {
    "lacking": "The atlases expect {name} here, but the result has none.",
    "surplus": "No atlas has {name} here, but the result does.",
    "unrecognised": "What was labelled as {name} here does not look like it.",
    "disputed": "What looks like {name} here was given to the skull.",
    "unclear": "It is unclear what is {name}, tooth or soft tissue here.",
}
PARTLY = "The scan holds only a part of it."
CRUSHED_MM3 = 400.0
"""If the fit has squeezed a piece of the model's mandible of this size to nothing, that piece is missing."""
RESECTED_MM3 = 1000.0
"""So is a piece of this size that the atlases expect in the mandible, and the result lacks."""
SAME_PLACE_MM = 8.0
"""Of several findings this close together in one region, only the gravest is listed."""
SURE_REGION = (0.87, 0.8)
"""A region is listed if its sureness is under the first. In the mandible, it is grave under the second."""
_FIGURES: tuple[Literal["given", "marked", "withheld"], ...] = ("given", "marked", "withheld")


@dataclass(frozen=True)
class Finding:
    """A place to check.

    It is ``grave`` if a piece may be missing or invented. ``jaw`` is None for either jaw. ``figures`` says
    what becomes of the figures that rest on its region.
    """

    position_mm: Point
    reason: str
    jaw: str | None = None
    grave: bool = False
    figures: Literal["given", "marked", "withheld"] = "given"


def judge_result(
    head: AlignedHead,
    labelled: Labelled,
    survey: Survey,
    tissues: Tissues | None,
    parameters: Parameters,
    *,
    corrected: Mapping[str, Volume | None] | None = None,
) -> Quality:
    """Give the verdict on the result and on each region, and list the places that a person should check.

    Each jaw that the scan shows gets these scores: "fit" is the correlation of the deformed model with the
    scan, "agreement" is the Dice of the fused atlases with the result, "sureness" is the Dice that the
    voxels' confidence predicts, and "size" is relative to the model. "noise" is relative to dense bone.

    Args:
        corrected: Masks of where the labels were corrected, by the names in SETTLED_MM. Nothing near them is
            listed.
    """
    evidence = Evidence(head, labelled, tissues if parameters.method == "full" else None)
    evidence.gather()
    alignment = head.alignment
    settled = _settled(evidence, corrected or {})
    shown = [jaw for jaw in alignment.jaws if alignment.fit[jaw][1] >= 0.03]
    scores, jaw_concerns = _scored(evidence, shown)
    unsure = [
        jaw
        for jaw in shown
        if scores.get(f"{BONES[jaw][0]}_sureness", 1) < LEAST_SURENESS[jaw] and not _is_sliver(evidence, jaw)
    ]
    scores["noise"] = round(noise_level(head.scan.grey.downsampled(VOXEL_MM)), 3)

    concerns = [concern for own in jaw_concerns.values() for concern in own]
    concerns += [f"The scan leaves much of the {BONES[jaw][0]}'s surface in doubt." for jaw in unsure]
    if scores["noise"] > MOST_NOISE:
        concerns.append("The scan is so noisy that thin bone cannot be told from soft tissue.")
    concerns += [
        f"Your landmark {DEFINITIONS[label].name} ({label}) contradicts the scan, and was not used."
        for label in alignment.contradicted
        if not _confirms(survey.landmarks[label], head.placed[label])
    ]

    findings = [one for jaw in shown for one in _flaws(evidence, jaw, settled, jaw in unsure)]
    findings += _cautions(evidence, settled)
    findings += _uncertain_landmarks(survey.landmarks, head.placed)
    regions = {name: _region(name, head, jaw_concerns[jaw]) for name, (jaw, _) in VERDICT_REGIONS_MM.items()}
    doubts: list[tuple[str, Doubt]] = []
    for finding in sorted(findings, key=lambda one: -_FIGURES.index(one.figures)):
        warps = {jaw: warp for jaw, warp in alignment.head.items() if finding.jaw in (jaw, None)}
        name = region_at(finding.position_mm, warps, of_bone=finding.figures == "withheld")
        before = regions.get(name, Region(name, "fine"))
        if before.status != "check" or _FIGURES.index(finding.figures) > _FIGURES.index(before.figures):
            regions[name] = Region(name, "check", finding.reason, finding.figures, before.is_cut)
        if finding.grave and (concern := f"{name}: {finding.reason}") not in concerns:
            concerns.append(concern)
        listed = (doubt.position_mm for region, doubt in doubts if region == name)
        if all(math.dist(finding.position_mm, other) > SAME_PLACE_MM for other in listed):
            place = _tooth_at(finding.position_mm, survey) if name.endswith("teeth") else None
            doubt = Doubt(finding.position_mm, f"{place or name}: {finding.reason}")
            if not place or all(doubt.reason != other.reason for _, other in doubts):
                doubts.append((name, doubt))
    regions |= _regions_of_guesses(survey.anatomy, regions)
    rest = [regions.pop(REST)] if REST in regions else []
    return Quality(
        "doubtful" if concerns else "good",
        scores,
        tuple(concerns),
        tuple(doubt for _, doubt in doubts),
        (*regions.values(), *map(_region_of_canal, survey.anatomy.canals), *rest),
    )


def _regions_of_guesses(anatomy: Anatomy, regions: Mapping[str, Region]) -> dict[str, Region]:
    """A row that is otherwise fine is to be checked if one of its numbers is a guess."""
    rows = {}
    for jaw in BONES:
        name = f"{jaw.capitalize()} teeth"
        numbers = sorted(anatomy.guesses.intersection(FDI[jaw]))
        if numbers and regions[name].status == "fine":
            rows[name] = replace(
                regions[name],
                status="check",
                reason=f"These numbers are guesses: {', '.join(map(str, numbers))}.",
            )
    return rows


def _region_of_canal(canal: Canal) -> Region:
    share = sum(canal.seen) / len(canal.seen)
    if share < LEAST_CANAL_SEEN:
        return Region(
            f"{canal.side} canal", "check", f"Only {share:.0%} of it is seen. The rest is inferred."
        )
    return Region(f"{canal.side} canal", "fine")


def _tooth_at(point_mm: Point, survey: Survey) -> str | None:
    """Name the tooth that a point lies at, if any."""
    away_mm = {
        tooth.value: min(
            math.dist(point_mm, place) for place in (tooth.centre_mm, tooth.tip_mm or tooth.centre_mm)
        )
        for tooth in survey.anatomy.teeth
    }
    nearest = min(away_mm, key=away_mm.__getitem__, default=None)
    return EXTRAS["teeth"][nearest].name if nearest and away_mm[nearest] < SAME_PLACE_MM else None


def _settled(evidence: Evidence, corrected: Mapping[str, Volume | None]) -> np.ndarray:
    """Return the mask of what lies near a correction."""
    settled = np.zeros(evidence.jaws.shape, bool)
    grid = evidence.volume(settled).grid
    for kind, marks in corrected.items():
        if marks is not None:
            settled |= distance_mm(Volume(marks_on(marks, grid) > 0, grid)) < SETTLED_MM[kind]
    return settled


def _region(name: str, head: AlignedHead, jaw_concerns: list[str]) -> Region:
    """Judge a region by how much of it the scan holds, and by the concerns about its whole jaw."""
    share = share_in_scan(name, head.alignment.head, head.scan.field)
    if not share:
        return Region(name, "absent")
    if jaw_concerns:
        return Region(name, "check", jaw_concerns[0], "marked", share < 1)
    return Region(name, "fine", PARTLY if share < 1 else "", is_cut=share < 1)


def _uncertain_landmarks(landmarks: Landmarks, placed: Landmarks) -> Iterator[Finding]:
    for label, mark in landmarks.items():
        if mark.status == "doubtful" and mark.position_mm is not None and label not in placed:
            definition = DEFINITIONS[label]
            reason = f"The landmark {definition.name} ({label}) is uncertain."
            yield Finding(mark.position_mm, reason, definition.jaw)


def _at(mask: Volume, point_mm: Point) -> bool:
    return bool(sample(mask.with_array(mask.array.view(np.uint8)), point_mm) > 0.5)


def _confirms(found: Landmark, given: Landmark) -> bool:
    if found.status == "edited" or found.position_mm is None or given.position_mm is None:
        return False
    return math.dist(found.position_mm, given.position_mm) < AGREEING_MM


def _is_sliver(evidence: Evidence, jaw: str) -> bool:
    """Whether the scan holds hardly anything of the judged part of a jaw."""
    either = (evidence.found(jaw) | (evidence.expected[jaw] > 0.5)) & evidence.judged[jaw]
    return bool(np.count_nonzero(either) * VOXEL_MM**3 < LEAST_JAW_MM3)


def _scored(evidence: Evidence, shown: list[str]) -> tuple[dict[str, float], dict[str, list[str]]]:
    """Return the scores, and the concerns about each jaw as a whole."""
    alignment = evidence.head.alignment
    scores = dict[str, float]()
    concerns = {jaw: list[str]() for jaw in BONES}
    for jaw, (name, _) in BONES.items():
        if jaw not in alignment.jaws:
            concerns[jaw].append(f"No {name} was found where the scan should show one.")
        if jaw not in shown:
            continue
        own = {
            "fit": alignment.fit[jaw][0],
            "agreement": dice(evidence.found(jaw), evidence.expected[jaw] > 0.5),
            "size": size_of(alignment.head[jaw].matrix),
            "coverage": alignment.fit[jaw][1],
        }
        own |= {"sureness": evidence.sureness[jaw][0]} if jaw in evidence.sureness else {}
        scores |= {f"{name}_{kind}": round(float(score), 3) for kind, score in own.items()}
        small = _is_sliver(evidence, jaw)
        if own["fit"] < LEAST_FIT and not small:
            concerns[jaw].append(f"The head model fits the {name} poorly.")
        if not SIZES[0] < own["size"] < SIZES[1]:
            concerns[jaw].append(
                f"The {name} is {own['size']:.0%} of the usual adult size: check the voxel size."
            )
    if alignment.fit["lower"][1] > 0.9 and len(pieces(evidence.volume(evidence.found("lower")), 1500)) > 1:
        concerns["lower"].append("The mandible is in more than one piece.")
    return scores, concerns


def _flaws(evidence: Evidence, jaw: str, settled: np.ndarray, unsure: bool) -> Iterator[Finding]:
    """Yield the possible errors in a jaw. If it is ``unsure`` as a whole, every unsure region is listed."""
    for kind, limits in LIMITS_MM3.items():
        mask = getattr(evidence, kind)(jaw) & ~settled
        listed, grave = limits[jaw]
        for piece in pieces(evidence.volume(mask), listed)[:MOST_DOUBTS_OF_A_KIND]:
            reason = REASONS[kind].format(name=BONES[jaw][0])
            is_grave = piece.volume_mm3 >= grave
            is_resected = (kind, jaw) == ("lacking", "lower") and piece.volume_mm3 >= RESECTED_MM3
            yield Finding(piece.position_mm, reason, jaw, is_grave, _FIGURES[is_grave + is_resected])
    for sureness, place in evidence.sureness[jaw][1].values() if evidence.sureness else ():
        if sureness < (LEAST_SURENESS[jaw] if unsure else SURE_REGION[0]) and not _at(
            evidence.volume(settled), place
        ):
            reason = f"The scan hardly shows where the {BONES[jaw][0]} ends here."
            is_grave = jaw == "lower" and sureness < SURE_REGION[1]
            yield Finding(place, reason, jaw, is_grave, _FIGURES[is_grave])
    for piece in pieces(evidence.crushed(jaw), CRUSHED_MM3) if jaw == "lower" else ():
        x, y, z = evidence.head.alignment.head[jaw].to_scan(piece.position_mm).astype(float).round(1).tolist()
        if not _at(evidence.volume(settled), (x, y, z)):
            yield Finding(
                (x, y, z),
                "Part of the mandible seems to be missing here.",
                jaw,
                True,
                "withheld",
            )


def _cautions(evidence: Evidence, settled: np.ndarray) -> Iterator[Finding]:
    """Yield the places that are hard to segment: jaws that touch, metal, and unlabelled dense tissue."""
    upper = evidence.found("upper")
    lower = evidence.found("lower")
    grey = evidence.grey
    for mask, least_mm3, reason in (
        (
            lower & ndimage.binary_dilation(upper) & ~evidence.by_teeth,
            40,
            "The jaws touch here, away from the teeth.",
        ),
        (
            blur(evidence.volume(grey > METAL), 1.5).array > 0.15,
            30,
            "Metal: streaks may distort the surface here.",
        ),
        (
            ndimage.binary_erosion((grey > 0.8) & (grey < METAL) & (evidence.jaws == 0)) & dilate(lower, 2),
            30,
            "Dense tissue by the mandible was left out.",
        ),
    ):
        found = pieces(evidence.volume(mask), least_mm3)[:MOST_DOUBTS_OF_A_KIND]
        for piece in found:
            if not _at(evidence.volume(settled), piece.position_mm):
                yield Finding(piece.position_mm, reason)
