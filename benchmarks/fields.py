"""Small fields cut from the real scans, against the whole scan's result."""

from functools import partial

import numpy as np

from CBCTJawSegLib import InputError, segment
from CBCTJawSegLib.anatomy.cephalometry.placement import Placement
from CBCTJawSegLib.core.numerics.labels import on_grid
from CBCTJawSegLib.evaluation.metrics import dice
from CBCTJawSegLib.geometry import Volume

from .bench import Bench, Figures
from .real_cbct import CBCT, CT, clean_result, read

SIZE_MM = 50.0
FIELDS = {
    "front, both jaws": (0, -10, 0), "right molars, both jaws": (-22, 8, 0),
    "left molars, both jaws": (22, 8, 0), "upper front": (0, -6, 16), "chin": (0, -8, -18),
    "upper right": (-20, 6, 18), "lower left": (22, 6, -14),
    "lower right wisdom tooth": (-30, 22, -6), "right joint": (-46, 52, 34), "left joint": (46, 52, 34),
}  # fmt: skip
"""Their centres in the model."""
LEAST = {"mandible": 0.95, "maxilla": 0.9}
LEAST_MM3 = 500.0
"""Of a jaw in a field, for it to be scored."""


def cut(scan: Volume, centre_mm: np.ndarray) -> Volume:
    """An upright cylinder of the scan's own voxels, padded with its lowest value."""
    part = scan.crop(scan.grid.box_around([centre_mm], SIZE_MM / 2))
    inside = np.linalg.norm((part.grid.points_mm() - centre_mm)[..., :2], axis=-1) <= SIZE_MM / 2
    return part.with_array(np.where(inside, part.array, scan.array.min()))


def run(bench: Bench) -> Figures:
    def measure(name: str, model_mm: tuple[int, ...]) -> Figures:
        whole = clean_result(bench, name)
        centre_mm = Placement.of(whole).to_scan(model_mm)
        field = cut(Volume.of(read(bench, name)).upright(), centre_mm)
        try:
            found = segment(field.to_image())
        except InputError as refusal:
            return {"verdict": "refused", "why": str(refusal), "right": False}
        truth = Volume.of(on_grid(whole.labels, found.labels))
        truth.array[np.linalg.norm((truth.grid.points_mm() - centre_mm)[..., :2], axis=-1) > SIZE_MM / 2] = 0
        voxel_mm3 = float(np.prod(truth.grid.spacing_mm))
        held = {"maxilla": np.isin(truth.array, (1, 3)), "mandible": np.isin(truth.array, (2, 4))}
        scores = dice(found.labels, truth.to_image())
        scores = {jaw: scores[jaw] for jaw, mask in held.items() if mask.sum() * voxel_mm3 > LEAST_MM3}
        numbers = [
            {t.value: t.centre_mm for t in result.anatomy.teeth if t.value < 100} for result in (whole, found)
        ]
        same = [min(numbers[0], key=lambda n: np.linalg.norm(np.subtract(numbers[0][n], at))) == number
                for number, at in numbers[1].items()]  # fmt: skip
        right = all(score >= LEAST[jaw] for jaw, score in scores.items())
        return {
            "verdict": found.quality.verdict,
            "right": right,
            **scores,
            "numbers": len(same),
            "same": int(sum(same)),
        }

    return {
        f"{name} {field}": bench.kept(f"field-{name.split('/')[1]}-{field}", partial(measure, name, centre))
        for name in (CBCT, CT)
        for field, centre in FIELDS.items()
    }
