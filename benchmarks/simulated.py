"""The built-in model's accuracy on simulated CBCT, and the paper's experiments on maxilla and teeth."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from CBCTJawSegLib import Result, Workbench, segment
from CBCTJawSegLib.core.landmark_types import DEFINITIONS
from CBCTJawSegLib.evaluation.metrics import compare, landmark_errors
from CBCTJawSegLib.reading.landmark_checks import as_landmarks

from .bench import Bench, Figures, means

SEEDS = (1, 2)
MORE_SEEDS = (3, 4, 5, 6)
"""The experiments use the first two alone."""
VARIANTS = ("forward", "back", "side", "open", "defect")
GAP = 9
ROWS = ("upper_teeth", "lower_teeth")
_AS_PAPER = {"generated_atlases": 10}
EXPERIMENTS: dict[str, dict[str, Any]] = {
    "vote": _AS_PAPER | {"method": "vote"},
    "patch": _AS_PAPER | {"method": "patch"},
    "sparse": _AS_PAPER | {"method": "sparse"},
    "gaussian": _AS_PAPER | {"appearance": "gaussian"},
    "population-atlas": {"population_atlas": True},
}
PAPER: dict[str, dict[str, Any]] = {
    "model": {},
    "paper": {"registration": "paper"},
    "paper-no-teeth-alignment": {"registration": "paper", "teeth_alignment": False},
    "paper-no-landmarks": {"registration": "paper", "use_landmarks": False},
}
"""Each with sparse fusion alone, since the convex step would hide what the registration does."""


def score(result: Result, case: Path) -> Figures:
    truth = sitk.ReadImage(case / "truth.nii.gz")
    gap = sitk.GetArrayViewFromImage(truth) == GAP
    found = compare(result.labels, sitk.ChangeLabel(truth, {GAP: 0}))
    assert found.teeth is not None
    errors = landmark_errors(
        result.landmarks, as_landmarks(json.loads((case / "landmarks.json").read_text()))
    )
    figures: Figures = {
        "mandible_dice": found.structures["mandible"].dice,
        "maxilla_dice": found.structures["maxilla"].dice,
        **{f"{row}_dice": found.structures[row].dice for row in ROWS if row in found.structures},
        "mandible_mean_mm": found.structures["mandible"].mean_surface_mm,
        "mandible_95_mm": found.structures["mandible"].hausdorff95_mm,
        "mandible_max_mm": found.structures["mandible"].hausdorff_mm,
        "teeth_wrong_jaw": found.teeth.wrong_jaw,
        "teeth_mean_mm": found.teeth.mean_surface_mm,
        "landmark_median_mm": float(np.median(list(errors.values()))),
        "landmark_mean_mm": float(np.mean(list(errors.values()))),
        "landmarks_missed": float(len(DEFINITIONS) - len(errors)),
        "landmarks_mm": {name: round(mm, 1) for name, mm in errors.items()},
        "verdict": result.quality.verdict,
    }
    if gap.any():
        figures["gap_empty"] = float(np.mean(sitk.GetArrayViewFromImage(result.labels)[gap] == 0))
    return figures


def _default(bench: Bench, seed: int, variant: str = "") -> Figures:
    case = bench.simulated(seed, variant)

    def measure() -> Figures:
        scan = sitk.ReadImage(case / "scan.nii.gz")
        result = segment(scan, teeth=True)
        return score(result, case)

    return bench.kept(f"simulated-{case.name}", measure)


def accuracy(bench: Bench) -> Figures:
    return {
        "seeds 1-6": means([_default(bench, seed) for seed in SEEDS + MORE_SEEDS]),
        **{v: means([_default(bench, 1, v)]) for v in VARIANTS},
    }


def every_variant(bench: Bench) -> Figures:
    """The lowest Dice of either jaw in each variant, over all six seeds."""
    return {
        variant: min(
            _default(bench, seed, variant)[f"{jaw}_dice"]
            for seed in SEEDS + MORE_SEEDS
            for jaw in ("mandible", "maxilla")
        )
        for variant in VARIANTS
    }


def _compared(bench: Bench, variants: dict[str, dict[str, Any]]) -> Figures:
    rows: dict[str, list[Figures]] = {name: [] for name in variants}
    for seed in SEEDS:
        case = bench.simulated(seed)
        workbench = Workbench()

        def measure(settings: dict[str, Any], case: Path = case, workbench: Workbench = workbench) -> Figures:
            return score(segment(case / "scan.nii.gz", workbench=workbench, teeth=True, **settings), case)

        for name, settings in variants.items():
            rows[name].append(bench.kept(f"simulated-{seed}-{name}", partial(measure, settings)))
    return {name: means(own) for name, own in rows.items()}


def experiments(bench: Bench) -> Figures:
    return _compared(bench, {"default": {}} | EXPERIMENTS)


def paper_registration(bench: Bench) -> Figures:
    return _compared(bench, {name: settings | {"method": "sparse"} for name, settings in PAPER.items()})
