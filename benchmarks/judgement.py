"""Does the verdict separate right results from wrong ones? On generated scans, whose truth is known."""

from collections import Counter
from functools import partial

import numpy as np

from CBCTJawSegLib import InputError, segment
from CBCTJawSegLib.anatomy.quality.places import pieces
from CBCTJawSegLib.core.filters import dilate
from CBCTJawSegLib.core.numerics.labels import dice
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import LOWER_TEETH, MANDIBLE, MAXILLA, UPPER_TEETH
from CBCTJawSegLib.geometry import Volume
from tools.generator.generate import HELD_OUT_SEEDS, generate
from tools.generator.truth import CANAL, UNKNOWN

from .bench import Bench, Figures

SEEDS = range(HELD_OUT_SEEDS + 1, HELD_OUT_SEEDS + 201)
VOXEL_MM = 0.9
JAWS = {"upper": (MAXILLA, UPPER_TEETH), "lower": (MANDIBLE, LOWER_TEETH, CANAL)}
LEAST_DICE = 0.9
LARGEST_PIECE_MM3 = 500.0
LEAST_MM3 = 1000.0
"""Of a jaw in the field, for its Dice to count."""


def flaws(labels: Volume, truth: Volume) -> dict[str, dict[str, float]]:
    """For each jaw: its Dice, and the largest piece that is missing or invented.

    A piece is what lies more than a voxel from the other's jaw.
    """
    found = Resampler(truth.grid).labels(labels).array
    known = truth.array != UNKNOWN
    out = {}
    for jaw, values in JAWS.items():
        ours = np.isin(found, values[:2]) & known
        true = np.isin(truth.array, values)
        missing, invented = (
            max((one.volume_mm3 for one in pieces(truth.with_array(a & ~dilate(b, 1)), 1)), default=0.0)
            for a, b in ((true, ours), (ours, true))
        )
        enough = true.sum() * np.prod(truth.grid.spacing_mm) > LEAST_MM3
        out[jaw] = {
            "dice": dice(ours, true) if enough else 1.0,
            "missing_mm3": missing,
            "invented_mm3": invented,
        }
    return out


def run(bench: Bench) -> Figures:
    def measure(seed: int) -> Figures:
        made = generate(bench.sources, seed, voxel_mm=VOXEL_MM)
        try:
            result = segment(made.scan.to_image())
        except InputError as error:
            return {"verdict": "refused", "why": str(error)}
        truth = Volume(made.truth.labels, made.truth.grid)
        return {"verdict": result.quality.verdict, **flaws(Volume.of(result.labels), truth)}

    def kind(row: Figures) -> str:
        if row["verdict"] == "refused":
            return "refused"
        piece = max(row[jaw][name] for jaw in JAWS for name in ("missing_mm3", "invented_mm3"))
        low = min(row[jaw]["dice"] for jaw in JAWS) < LEAST_DICE
        truly = "a piece is wrong" if piece > LARGEST_PIECE_MM3 else "Dice is low" if low else "right"
        return f"{row['verdict']}, {truly}"

    return dict(Counter(kind(bench.kept(f"judgement-{seed}", partial(measure, seed))) for seed in SEEDS))
