"""The step that judges how far a result can be trusted, region by region, and where a person should look."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...convex.labelling import Labelled
from ...convex.strokes import strokes_on
from ...core.filters import blur, dilate, distance_mm, downsample
from ...core.intensity import METAL, noise_level
from ...core.landmark_types import DEFINITIONS, Landmark, Landmarks, Point
from ...core.numerics.labels import dice
from ...core.parameters import Parameters
from ...core.result import Doubt, Quality, Region
from ...core.sampling import sample
from ...geometry import Volume
from ...model.coordinates import VERDICT_REGIONS_MM
from ...networks.tissues import Tissues
from ...registration.head import AlignedHead
from ...registration.linear import size_of
from ..survey import Survey
from .evidence import BONES, VOXEL_MM, Evidence
from .places import pieces
from .regions import REST, region_at, share_in_scan

LEAST = {"fit": 0.6, "agreement": 0.65, "sureness": 0.9}
"""A lower score makes the result doubtful."""
SIZES = (0.7, 1.3)
"""The plausible sizes of a jaw relative to the model's, from a young child to well over any adult."""
MOST_NOISE = 0.08
LEAST_JAW_MM3 = 1000.0
"""A smaller part of a jaw, at the edge of the field, is mostly surface, so its scores raise no concern."""
MOST_DOUBTS_OF_A_KIND = 4
SETTLED_MM = {"strokes": 10.0, "edits": 3.0, "library": 2.0}
"""Nothing is listed within this distance of each kind of correction."""
AGREEING_MM = 3.0
"""A landmark that the registration did not follow raises no concern if it was then found this close by."""
LIMITS_MM3: dict[str, dict[str, tuple[float, float]]] = {
    "lacking": {"upper": (200, 800), "lower": (100, 200)},
    "surplus": {"upper": (500, np.inf), "lower": (150, 250)},
    "disputed": {"upper": (np.inf, np.inf), "lower": (100, 200)},
}
"""The volume from which a piece is listed, and the volume from which it makes the result doubtful.

Skulls differ so much behind the face that surplus bone there never makes the result doubtful.
"""
REASONS = {
    "lacking": "The atlases expect {name} here, but the result has none.",
    "surplus": "No atlas has {name} here, but the result does.",
    "disputed": "What looks like {name} here was given to the skull.",
}
PARTLY = "The scan holds only a part of it."
CRUSHED_MM3 = (400, 1200)
"""The same two limits for a crushed piece of the model's mandible."""
SURE_REGION = (0.87, 0.8)
"""The same two limits for a region's sureness, which must stay above them."""


@dataclass(frozen=True)
class Finding:
    """A place to check.

    It is ``grave`` if a piece may be missing or invented. ``jaw`` is None for either jaw.
    """

    position_mm: Point
    reason: str
    jaw: str | None = None
    grave: bool = False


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
    alignment = head.alignment
    settled = _settled(evidence, corrected or {})
    shown = [jaw for jaw in alignment.jaws if alignment.fit[jaw][1] >= 0.03]
    scores, jaw_concerns = _scored(evidence, shown)
    unsure = [
        jaw
        for jaw in shown
        if scores.get(f"{BONES[jaw][0]}_sureness", 1) < LEAST["sureness"] and not _is_sliver(evidence, jaw)
    ]
    scores["noise"] = round(noise_level(downsample(head.scan.grey, VOXEL_MM)), 3)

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
    for finding in sorted(findings, key=lambda one: not one.grave):
        warps = {jaw: warp for jaw, warp in alignment.head.items() if finding.jaw in (jaw, None)}
        name = region_at(finding.position_mm, warps)
        if name not in regions or regions[name].status != "check":
            regions[name] = Region(name, "check", finding.reason)
        if finding.grave and (concern := f"{name}: {finding.reason}") not in concerns:
            concerns.append(concern)
    return Quality(
        "doubtful" if concerns else "good",
        scores,
        tuple(concerns),
        tuple(Doubt(finding.position_mm, finding.reason) for finding in findings),
        tuple(regions[name] for name in (*VERDICT_REGIONS_MM, REST) if name in regions),
    )


def _settled(evidence: Evidence, corrected: Mapping[str, Volume | None]) -> np.ndarray:
    """Return the mask of what lies near a correction."""
    settled = np.zeros(evidence.jaws.shape, bool)
    grid = evidence.volume(settled).grid
    for kind, marks in corrected.items():
        if marks is not None:
            settled |= distance_mm(Volume(strokes_on(marks, grid) > 0, grid)) < SETTLED_MM[kind]
    return settled


def _region(name: str, head: AlignedHead, jaw_concerns: list[str]) -> Region:
    """Judge a region by how much of it the scan holds, and by the concerns about its whole jaw."""
    share = share_in_scan(name, head.alignment.head, head.scan.field)
    if not share:
        return Region(name, "absent")
    if jaw_concerns:
        return Region(name, "check", jaw_concerns[0])
    return Region(name, "fine", PARTLY if share < 1 else "")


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
    either = evidence.found(jaw) | (evidence.expected[jaw] > 0.5)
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
        if own["fit"] < LEAST["fit"] and not small:
            concerns[jaw].append(f"The head model fits the {name} poorly.")
        if own["agreement"] < LEAST["agreement"] and not small:
            concerns[jaw].append(f"The atlases and the scan disagree on much of the {name}.")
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
            yield Finding(piece.position_mm, reason, jaw, piece.volume_mm3 >= grave)
    for sureness, place in evidence.sureness[jaw][1].values() if evidence.sureness else ():
        if sureness < (LEAST["sureness"] if unsure else SURE_REGION[0]) and not _at(
            evidence.volume(settled), place
        ):
            reason = f"The scan hardly shows where the {BONES[jaw][0]} ends here."
            yield Finding(place, reason, jaw, jaw == "lower" and sureness < SURE_REGION[1])
    for piece in pieces(evidence.crushed(jaw), CRUSHED_MM3[0]) if jaw == "lower" else ():
        x, y, z = evidence.head.alignment.head[jaw].to_scan(piece.position_mm).astype(float).round(1).tolist()
        if not _at(evidence.volume(settled), (x, y, z)):
            yield Finding(
                (x, y, z),
                "Part of the mandible seems to be missing here.",
                jaw,
                piece.volume_mm3 >= CRUSHED_MM3[1],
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
