"""Does the verdict separate good results from bad? Degraded CTs are compared with their clean result."""

from functools import cache, partial

import numpy as np
import SimpleITK as sitk

from CBCTJawSegLib import InputError, segment
from CBCTJawSegLib.evaluation.metrics import dice
from CBCTJawSegLib.geometry import Volume
from CBCTJawSegLib.writing.preview import write_preview

from .bench import Bench, Figures
from .degrade import Degradation

HEADS = ("nlm-head", "visible-female", "visible-male", "weasis")
CASES = {
    "12x9": Degradation(voxel_mm=1.0),
    "tilted-30": Degradation(voxel_mm=1.0, tilt_deg=(30, 0, 0), window=None),
    "8x8": Degradation(voxel_mm=1.0, diameter_mm=80, height_mm=80, shift_mm=(0, 0, 0)),
    "5x5": Degradation(voxel_mm=1.0, diameter_mm=50, height_mm=50, shift_mm=(15, 0, -8)),
    "noise-300": Degradation(voxel_mm=1.0, noise=300),
    "noise-900": Degradation(voxel_mm=1.0, noise=900, window=None),
    "burnt-out": Degradation(voxel_mm=1.0, window=(-1000, 60)),
    "tilted-70": Degradation(voxel_mm=1.0, tilt_deg=(0, 70, 0)),
    "off-centre": Degradation(voxel_mm=1.0, diameter_mm=70, height_mm=60, shift_mm=(45, 50, 25)),
}
GOOD_DICE = 0.8


def run(bench: Bench) -> Figures:
    @cache
    def clean(head: str) -> tuple[Volume, Volume, np.ndarray]:
        scan = sitk.ReadImage(bench.data / "heads" / f"{head}.nii.gz")
        result = segment(scan)
        write_preview(scan, result.labels, bench.file("previews", f"{head}.png"), result.landmarks)
        to_model = Volume.of(result.transforms["maxilla"])
        points = to_model.grid.points_mm().reshape(-1, 3)
        mouth_mm = points[np.linalg.norm(points + to_model.array.reshape(-1, 3), axis=1).argmin()]
        return Volume.of(scan), Volume.of(result.labels), mouth_mm

    def measure(head: str, cut: Degradation) -> Figures:
        scan, labels, mouth_mm = clean(head)
        try:
            result = segment(cut.scan(scan, mouth_mm).to_image())
        except InputError as error:
            return {"verdict": "refused", "why": str(error)}
        scores = dice(result.labels, cut.labels(labels, mouth_mm).to_image())
        return {"verdict": result.quality.verdict, "dice": scores, "scores": result.quality.scores}

    table: dict[str, list[str]] = {}
    for head in HEADS:
        for name, cut in CASES.items():
            row = bench.kept(f"judgement-{head}-{name}", partial(measure, head, cut))
            truly = (
                ""
                if "dice" not in row
                else " and right"
                if min(row["dice"].values()) >= GOOD_DICE
                else " and wrong"
            )
            table.setdefault(row["verdict"] + truly, []).append(f"{head} {name}")
    return table
