"""Does the verdict separate right results from wrong ones? On generated scans, whose truth is known."""

from collections import Counter
from functools import partial

import numpy as np

from CBCTJawSegLib import InputError, Result, segment
from CBCTJawSegLib.anatomy.quality.places import pieces
from CBCTJawSegLib.anatomy.quality.regions import is_judged_skull
from CBCTJawSegLib.anatomy.teeth import COARSEST_VOXEL_MM
from CBCTJawSegLib.core.filters import dilate
from CBCTJawSegLib.core.numerics.labels import dice
from CBCTJawSegLib.core.sampling import Resampler, sample
from CBCTJawSegLib.core.structures import LOWER_TEETH, MANDIBLE, MAXILLA, UPPER_TEETH
from CBCTJawSegLib.geometry import Volume
from tools.generator.fields import smoothly
from tools.generator.generate import HELD_OUT_SEEDS, Generated, generate
from tools.generator.rows import teeth_of
from tools.generator.truth import CANAL, UNKNOWN

from .anatomy import Painted, score
from .bench import Bench, Figures

SEEDS = range(HELD_OUT_SEEDS + 1001, HELD_OUT_SEEDS + 1201)
VOXELS_MM = (0.3, 0.5)
JAWS = {"upper": (MAXILLA, UPPER_TEETH), "lower": (MANDIBLE, LOWER_TEETH, CANAL)}
LEAST_SEEN = 0.5
"""What fewer of the scanner's views have seen is smeared, and is not scored."""
LEAST_DICE = 0.9
LEAST_MM3 = 1000.0
"""A jaw's Dice counts only if the field holds this much of it."""
APART_MM = 1.0
LARGEST_PIECES_MM3 = (100.0, 500.0)
"""A jaw is wrong if it lacks or invents a larger piece beyond APART_MM. Both limits are reported."""
CANAL_MM = 2.0
"""A canal is wrong if a stretch that is marked as seen lies further from the true one."""


def flaws_of_jaws(result: Result, made: Generated) -> dict[str, dict[str, float]]:
    """Return the Dice of the judged part of each jaw, and its largest missing and invented piece."""
    truth = Volume(made.truth.labels, made.truth.grid)
    found = Resampler(truth.grid).labels(Volume.of(result.labels)).array
    known = (truth.array != UNKNOWN) & (made.seen >= LEAST_SEEN)
    in_model = made.person.head["upper"].in_model
    face = smoothly(truth.grid, lambda grid: is_judged_skull(in_model(grid.points_mm())).astype(np.float32))
    reach = round(APART_MM / made.truth.voxel_mm)
    flaws = {}
    for jaw, values in JAWS.items():
        judged = known & (face > 0.5) if jaw == "upper" else known
        ours = np.isin(found, values[:2])
        true = np.isin(truth.array, values)
        is_enough = np.count_nonzero(true & judged) * made.truth.voxel_mm**3 > LEAST_MM3
        flaws[jaw] = {"dice": dice(ours & judged, true & judged) if is_enough else 1.0}
        for name, one, other in (("missing_mm3", true, ours), ("invented_mm3", ours, true)):
            apart = pieces(truth.with_array(one & judged & ~dilate(other, reach)), 10)
            flaws[jaw][name] = apart[0].volume_mm3 if apart else 0.0
    return flaws


def teeth_mostly_outside(made: Generated) -> list[int]:
    """Return the teeth whose middle the scan has not seen. The faults in those are counted by themselves."""
    seen = Volume(made.seen.astype(np.float32), made.truth.grid)
    teeth = teeth_of(made.person)
    shares = sample(seen, [tooth.at(0, 0, tooth.length_mm / 2) for tooth in teeth], outside=0)
    return [int(tooth.number) for tooth, share in zip(teeth, shares, strict=True) if share < LEAST_SEEN]


def faults(row: Figures, largest_piece_mm3: float) -> list[str]:
    """Name what is wrong in the judged regions."""
    found = []
    for jaw, flaws in row["jaws"].items():
        found += [f"{jaw} Dice"] * (flaws["dice"] < LEAST_DICE)
        found += [f"{jaw} piece"] * (max(flaws["missing_mm3"], flaws["invented_mm3"]) > largest_piece_mm3)
    found += ["tooth number"] * bool(set(row["unmarked"]) - set(row["cut_off"]))
    found += ["piece of a tooth"] * bool(set(row["unmarked"]) & set(row["cut_off"]))
    return found + ["canal"] * any(off_mm > CANAL_MM for *_, off_mm in row["canals"])


def run(bench: Bench) -> Figures:
    def measure(seed: int) -> Figures:
        made = generate(bench.sources, seed, voxels_mm=VOXELS_MM)
        try:
            result = segment(made.scan.to_image(), structures=("teeth", "canals"))
        except InputError as error:
            return {"verdict": "refused", "why": str(error)}
        row = score(result, Painted.of(made))
        if made.scan.grid.spacing_mm.max() > COARSEST_VOXEL_MM:
            row["unmarked"] = []  # The result says that it has no single teeth.
        quality = result.quality
        return row | {
            "verdict": quality.verdict,
            "why": quality.concerns,
            "cut_off": teeth_mostly_outside(made),
            "scores": quality.scores,
            "jaws": flaws_of_jaws(result, made),
        }

    every = [bench.kept(f"judgement-{seed}", partial(measure, seed)) for seed in SEEDS]
    rows = [row for row in every if row["verdict"] != "refused"]
    figures: Figures = {"refused": len(every) - len(rows)}
    for piece_mm3 in LARGEST_PIECES_MM3:
        judged = [(row["verdict"], faults(row, piece_mm3)) for row in rows]
        figures[f"pieces over {piece_mm3:.0f} mm3"] = {
            "outcomes": Counter(f"{verdict}, {'wrong' if found else 'right'}" for verdict, found in judged),
            "faults of the good": Counter(
                " + ".join(found) for verdict, found in judged if verdict == "good" and found
            ),
        }
    return figures
