"""Are the roots of a real CBCT found to their tips, however the head is tilted? And is a gap left empty?"""

import json
from functools import partial

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from CBCTJawSegLib import segment
from CBCTJawSegLib.core.numerics.labels import dice
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import LOWER_TEETH, MANDIBLE, MAXILLA, UPPER_TEETH
from CBCTJawSegLib.geometry import Grid, Volume, about, apply

from .bench import Bench, Figures
from .real_cbct import CBCT, clean_result, read
from .spoiling import moved, painted_over

CENTRE_MM = np.array([90.0, 76.0, 50.0])
HALF_FIELD_MM = np.array([55.0, 52.0, 45.0])
"""The tilted scans are of the jaws alone, and the head turns about the centre of that field."""
TILTS_DEG = [
    (0, 0, 0),
    *(tuple(np.roll((degrees, 0, 0), axis).tolist()) for axis in range(3) for degrees in (-30, -15, 15, 30)),
]


def tilted(scan: Volume, tilt_deg: tuple[int, ...]) -> tuple[sitk.Image, np.ndarray]:
    """Return the tilted scan, and the matrix that has moved the head."""
    turn = about(CENTRE_MM, rotation(*tilt_deg))
    grid = Grid.spanning(CENTRE_MM - HALF_FIELD_MM, CENTRE_MM + HALF_FIELD_MM, 0.5)
    return Volume(moved(scan, turn, grid).astype(np.int16), grid).to_image(), turn


def from_the_tips_mm(teeth: Volume, tips_mm: Figures, turn: np.ndarray) -> list[float]:
    """Return how far each true root tip, once it is turned, lies from the tooth with its number."""
    distances_mm = []
    for number, true_mm in tips_mm.items():
        own_mm = apply(teeth.grid.index_to_mm, np.argwhere(teeth.array == int(number)))
        away_mm = np.linalg.norm(own_mm[:, None] - apply(turn, true_mm), axis=-1)
        distances_mm += away_mm.min(axis=0, initial=99).round(1).tolist()
    return distances_mm


def tips(bench: Bench) -> Figures:
    """How far each root tip lies from the tooth with its number, and each root's distance from the canal."""
    scan = Volume.of(read(bench, CBCT))
    points = json.loads((bench.data / f"{CBCT}-points.json").read_text())

    def measure(tilt_deg: tuple[int, ...]) -> Figures:
        image, turn = tilted(scan, tilt_deg)
        result = segment(image, structures=("teeth", "canals"))
        tips_mm = from_the_tips_mm(Volume.of(result.extras["teeth"]), points["root_tips"], turn)
        to_canal = {str(tooth.value): tooth.canal_mm for tooth in result.anatomy.teeth}
        return {"tips_mm": tips_mm, "canal_mm": {n: to_canal.get(n) for n in points["root_to_canal_mm"]}}

    rows = [bench.kept(f"roots-{tilt_deg}", partial(measure, tilt_deg)) for tilt_deg in TILTS_DEG]
    tips_mm = [away for row in rows for away in row["tips_mm"]]
    figures: Figures = {"tips_mean_mm": float(np.mean(tips_mm)), "tips_worst_mm": max(tips_mm)}
    for number, true_mm in points["root_to_canal_mm"].items():
        given = [row["canal_mm"][number] for row in rows if row["canal_mm"][number] is not None]
        figures[f"canal of {number}"] = {
            "by eye": true_mm,
            "given": len(given),
            "range": (min(given), max(given)),
        }
    return figures


def thick_slices(bench: Bench) -> Figures:
    """The untilted field is averaged down to larger voxels, and its teeth are held against the fine ones."""
    image, turn = tilted(Volume.of(read(bench, CBCT)), (0, 0, 0))
    tips_mm = json.loads((bench.data / f"{CBCT}-points.json").read_text())["root_tips"]
    fine = Volume.of(segment(image, structures="teeth").extras["teeth"])
    figures = {}
    for factors in ((1, 1, 3), (2, 2, 3), (3, 3, 3)):
        coarse = sitk.BinShrink(image, factors)
        teeth = Volume.of(segment(coarse, structures="teeth").extras["teeth"])
        found = Resampler(fine.grid).labels(teeth).array
        figures[str(coarse.GetSpacing())] = {
            "tips_worst_mm": max(from_the_tips_mm(teeth, tips_mm, turn)),
            "dice": float(np.mean([dice(found == n, fine.array == n) for n in np.unique(fine.array)[1:]])),
        }
    return figures


def resection(bench: Bench) -> Figures:
    """30 mm of the real CBCT's left mandibular body are painted over with the soft tissue around them."""

    def measure() -> Figures:
        scan = Volume.of(read(bench, CBCT))
        labels = sitk.GetArrayFromImage(clean_result(bench, CBCT).labels)
        x, y, z = np.moveaxis(scan.grid.points_mm(), -1, 0)
        mandible = np.isin(labels, (MANDIBLE, LOWER_TEETH))
        gap = ndimage.binary_dilation(mandible, iterations=4) & ~np.isin(labels, (MAXILLA, UPPER_TEETH))
        gap &= (x > 95) & (y > 58) & (y < 88) & (z < 56)
        painted = painted_over(scan.array, gap, np.median(scan.array[mandible]), np.random.default_rng(0))
        found = segment(scan.with_array(painted).to_image())
        drawn = sitk.GetArrayFromImage(found.labels) == MANDIBLE
        behind = mandible & (x > 95) & (y > 90)
        return {
            "in_the_gap_ml": float(np.sum(drawn & gap & (y > 60) & (y < 86)) * 0.5**3 / 1000),
            "ramus_kept": float(drawn[behind].mean()),
        }

    return bench.kept("resection", measure)
