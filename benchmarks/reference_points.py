"""Which bone is which, on a real CT: the share of model-labelled points that get the right label."""

import json

import numpy as np
import SimpleITK as sitk

from CBCTJawSegLib import segment
from CBCTJawSegLib.core.structures import BACKGROUND, MANDIBLE, MAXILLA
from CBCTJawSegLib.geometry import Volume, apply
from CBCTJawSegLib.writing.preview import write_preview

from .bench import Bench, Figures
from .degrade import Degradation

EXPECTED = {"maxilla": MAXILLA, "mandible": MANDIBLE, "other_dense": BACKGROUND, "soft": BACKGROUND}
CASES = {
    "whole": None,
    "12 x 9 cm, 8 bits": Degradation(voxel_mm=0.9, noise=0, shading=0, chin_rest=False, window=(-1000, 2000)),
    "12 x 9 cm, 8 bits, 0.3 mm, noise, chin rest, tilted 25 degrees": Degradation(
        voxel_mm=0.3, tilt_deg=(20, 10, 10), noise=80
    ),
    "8 x 8 cm, 8 bits": Degradation(diameter_mm=80, height_mm=80, shift_mm=(0, 0, 0), voxel_mm=0.5),
}


def run(bench: Bench) -> Figures:
    head = Volume.of(sitk.ReadImage(bench.data / "test-only" / "vtk-head.nii.gz"))
    stored = json.loads((bench.data / "test-only" / "vtk-head-points.json").read_text())
    points = {kind: np.array(stored[kind]) for kind in EXPECTED}
    fractions: Figures = {}
    mouth_mm = np.zeros(3)
    for number, (name, cut) in enumerate(CASES.items()):
        hounsfield = head.with_array(head.array - head.array.min() - 1000.0)
        scan = (head if cut is None else cut.scan(hounsfield, mouth_mm)).to_image()
        result = segment(scan)
        write_preview(scan, result.labels, bench.file("previews", f"points-{number}.png"), result.landmarks)
        if cut is None:
            teeth = (
                result.landmarks[label].position_mm
                for label in ("UR1O", "LR1O", "UR6MB", "UL6MB", "LR6MB", "LL6MB")
            )
            mouth_mm = np.mean([point for point in teeth if point is not None], axis=0)
        labels = Volume.of(result.labels)
        fractions[name] = {}
        for kind, value in EXPECTED.items():
            moved = (
                points[kind]
                if cut is None
                else apply(np.linalg.inv(cut.scan_to_source(mouth_mm)), points[kind])
            )
            moved = moved[labels.grid.contains(moved) & (cut is None or cut.inside(moved))]
            found = labels.array[tuple(np.round(apply(labels.grid.mm_to_index, moved)).astype(int).T)]
            fractions[name] |= {
                kind: float(np.mean(found == value)) if len(found) else np.nan,
                f"{kind} points": len(found),
            }
    return fractions
