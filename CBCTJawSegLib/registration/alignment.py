"""The whole region-specific registration of one scan."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..core.errors import AnatomyError
from ..core.intensity import BONE_LEVELS, BONE_PERCENTILE, Normalised
from ..core.landmark_types import DEFINITIONS, Point
from ..core.numerics.warp import Warp
from ..core.parameters import Parameters
from ..core.progress import SILENT, Progress
from ..core.sampling import sample
from ..core.structures import JAWS
from ..geometry import Volume, apply
from ..model.distances import model_distances_mm
from ..model.head_model import head_model
from ..networks.appearance import Appearance, uses_network
from .automatic import around, levels_for, register
from .bones import bone_targets
from .by_tissues import find_pose
from .jaws import Targets, Warps
from .locate import Pose
from .matching import agreement
from .pinning import misses_mm
from .refusal import HELP, HeaderError, check_scale, check_upright
from .steering import GROSS_MM, anchors_of, fixed_anchors, steer
from .teeth import fit_teeth
from .templates import templates
from .tips import TIPS, trace_tip

LEAST_FIT = {"upper": 0.42, "lower": 0.33}
"""A jaw that the scan covers is not there if it fits less than this share as well as the better jaw."""
SAME_FIT = 0.02
"""Two good registrations of one scan differ by up to this in correlation, over both jaws."""
DISPUTED_MM = 3.5
"""Once two of a jaw's tooth landmarks are moved this far, the teeth-level fit alone places its teeth."""


Automatic = tuple[Warps, dict[str, float]]
"""An alignment's ``automatic`` and ``bone_fit``: all that a rerun needs of it."""


@dataclass(frozen=True)
class Alignment:
    """Model-to-scan warps for "upper" and "lower".

    Attributes:
        head: The head-level warps. They obey the user's landmarks.
        teeth: The same, with the teeth regions moved by the teeth-level fit.
        automatic: The head-level warps before the user's landmarks; None if the jaws were not found unaided.
        fit: For each jaw, its correlation with the scan and the share of it that the scan covers.
        landmarks_mm: This person's landmarks in the model: its own, but for the tips that could be traced.
        bone_fit: For each jaw, the ``automatic`` warp's correlation with the bone that the network found.
        contradicted: The user's landmarks that were not obeyed, because the model then fits the scan worse.
    """

    head: Warps
    teeth: Warps
    automatic: Warps | None
    fit: dict[str, tuple[float, float]]
    landmarks_mm: dict[str, np.ndarray]
    bone_fit: dict[str, float]
    contradicted: tuple[str, ...] = ()

    @property
    def jaws(self) -> tuple[str, ...]:
        """The jaws that the scan may show."""
        best = max(correlation for correlation, coverage in self.fit.values() if coverage > 0.02)
        return tuple(
            jaw for jaw, (fit, coverage) in self.fit.items() if fit > LEAST_FIT[jaw] * best or coverage < 0.03
        )


def align(
    scan: Normalised,
    targets: Targets,
    given: Mapping[str, Point],
    parameters: Parameters,
    *,
    earlier: Automatic | None = None,
    appearance: Appearance | None = None,
    progress: Progress = SILENT,
) -> Alignment:
    """Align the model with a scan, obeying the ``given`` landmarks and reusing its ``earlier`` warps.

    Give the scan's ``appearance`` to keep what the network reads here for step 2.
    """
    if uses_network(scan.grey.grid, parameters):
        appearance = appearance or Appearance(scan.grey)
    bones = partial(bone_targets, scan, targets, appearance)
    automatic, bone_fit = earlier or (None, dict.fromkeys(JAWS, 0.0))
    if automatic is None:
        try:
            check_scale(targets[1.0].feature.grid, guided=False)
            pose = find_pose(scan, targets, appearance, progress.part(0, 0.2))
            if not parameters.use_landmarks:
                pose = Pose(dict.fromkeys(JAWS, pose.matrices["upper"]), 0.0, 0.0, 0.0)
            seen = bones(around(pose), progress.part(0.2, 0.7, "Telling bone from other tissue"))
            warps = register(seen, pose, progress=progress.part(0.7, 0.9))
            automatic = {jaw: _rounded(warp) for jaw, warp in warps.items()}
            bone_fit = {jaw: jaw_fit(jaw, seen[jaw], automatic)[0] for jaw in JAWS}
        except AnatomyError as refusal:
            if len(given) < 3 or isinstance(refusal, HeaderError):
                raise
    landmarks_mm = _model_landmarks(scan, automatic, given)
    head = steer(targets, bones, automatic, anchors_of(given, landmarks_mm), progress.part(0.9, 0.97))
    contradicted = _contradicted(targets, automatic, head, given, landmarks_mm)
    if contradicted:
        given = {name: point for name, point in given.items() if name not in contradicted}
        head = steer(targets, bones, automatic, anchors_of(given, landmarks_mm))
    elif len(given) >= 3:
        check_upright(head["upper"].matrix)
    teeth = dict(head)
    if parameters.teeth_alignment and 1.0 in levels_for(targets):
        for jaw, anchors in anchors_of(given, landmarks_mm, on_teeth=True).items():
            points = np.array(
                [landmarks_mm[name] for name, d in DEFINITIONS.items() if d.on_tooth and d.jaw == jaw]
            )
            samples = templates().jaws[jaw].samples[1.0]
            to_teeth_mm = model_distances_mm()[f"{jaw}_teeth"]
            teeth[jaw] = fit_teeth(
                head[jaw], points, fixed_anchors(head[jaw], anchors), samples, targets[1.0], to_teeth_mm
            )
            if (
                automatic is not None
                and np.count_nonzero(misses_mm(automatic[jaw], anchors) > DISPUTED_MM) > 1
            ):
                head[jaw] = teeth[jaw]
    fit = {jaw: jaw_fit(jaw, targets, head) for jaw in JAWS}
    # Glare and noise spoil the match with the greys, but hardly that with the network's bone.
    fit = {jaw: (max(correlation, bone_fit[jaw]), coverage) for jaw, (correlation, coverage) in fit.items()}
    if not any(correlation > 0.4 and coverage > 0.02 for correlation, coverage in fit.values()):
        advice = "Check the landmarks." if len(given) >= 3 else HELP
        raise AnatomyError(f"No jaws found: the head model does not fit the scan. {advice}")
    progress(1)
    return Alignment(head, teeth, automatic, fit, landmarks_mm, bone_fit, contradicted)


def _contradicted(
    targets: Targets,
    automatic: Warps | None,
    head: Warps,
    given: Mapping[str, Point],
    landmarks_mm: Mapping[str, np.ndarray],
) -> tuple[str, ...]:
    """The landmarks that made the registration start again, if it was better before."""
    if automatic is None:
        return ()
    gross = tuple(
        name
        for name, point in given.items()
        if np.linalg.norm(automatic[DEFINITIONS[name].jaw].to_scan(landmarks_mm[name]) - point) >= GROSS_MM
    )
    worse = (
        gross
        and sum(jaw_fit(jaw, targets, automatic)[0] - jaw_fit(jaw, targets, head)[0] for jaw in JAWS)
        > SAME_FIT
    )
    return gross if worse else ()


def _model_landmarks(
    scan: Normalised, automatic: Warps | None, given: Mapping[str, Point]
) -> dict[str, np.ndarray]:
    """A tip that the user has moved off its trace may show that the trace was wrong, and the fit right."""
    landmarks_mm = dict(head_model().landmarks_mm)
    if automatic is not None:
        bone = _bone_level(scan, automatic, JAWS)
        for name, tip in TIPS.items():
            warp = automatic[DEFINITIONS[name].jaw]
            places = [
                trace_tip(tip, landmarks_mm[name], warp, scan.grey, bone),
                warp.to_scan(landmarks_mm[name]),
            ]
            nearer = np.linalg.norm(np.subtract(places, given.get(name, places[0])), axis=1).argmin()
            landmarks_mm[name] = warp.to_model(places[nearer])
    return landmarks_mm


def jaw_fit(jaw: str, targets: Targets, warps: Warps) -> tuple[float, float]:
    """A jaw's correlation with the scan, and its share that the scan covers.

    A skull that is not there still matches the outline of the face, and a mandible settles on the skull or
    the spine. So the correlation is lowered by the share of the jaw that finds no bone of its own.
    """
    samples = templates().jaws[jaw].samples[2.0].at_most(30000)
    placed = warps[jaw].to_scan(samples.points_mm)
    correlation, coverage = agreement(samples, targets[2.0], placed)
    bone = placed[(samples.values > 0.5) & (targets[2.0].weight_at(placed) > 0.5)]
    if not len(bone):
        return correlation, coverage
    on_bone = sample(targets[2.0].feature, bone) > 0.15
    if jaw == "lower":
        in_skull = warps["upper"].to_model(bone)
        away_mm = np.minimum(
            *(sample(model_distances_mm()[part], in_skull, outside=50) for part in ("upper", "spine"))
        )
        on_bone &= away_mm > 1
    return correlation * float(on_bone.mean()) ** 2, coverage


def _rounded(warp: Warp) -> Warp:
    """To 1/32 mm, which stores small and exactly, so that a rerun starts from the very same warp."""
    return Warp(warp.matrix, warp.field.with_array(np.round(warp.field.array * 32) / 32))


def bone_level(scan: Normalised, alignment: Alignment) -> float:
    """The grey of dense bone, read where the mandible was found, or failing that the skull."""
    return _bone_level(scan, alignment.automatic or alignment.head, alignment.jaws)


def _bone_level(scan: Normalised, warps: Warps, jaws: tuple[str, ...]) -> float:
    for jaw in sorted(jaws):
        samples = templates().jaws[jaw].samples[1.0]
        bone = (samples.values > 0.3) & (sample(model_distances_mm()[f"{jaw}_teeth"], samples.points_mm) > 3)
        points = warps[jaw].to_scan(samples.points_mm[bone])
        values = _nearest(scan.grey, points[sample(scan.field, points, outside=0) > 0.9])
        if np.count_nonzero(values > 0.1) > 2000:
            return float(np.clip(np.percentile(values[values > 0.1], BONE_PERCENTILE), *BONE_LEVELS))
    return 1.0


def _nearest(volume: Volume, points_mm: np.ndarray) -> np.ndarray:
    index = np.round(apply(volume.grid.mm_to_index, points_mm)).astype(np.intp)
    return volume.array[tuple(index.clip(0, np.array(volume.grid.shape) - 1).T)]
