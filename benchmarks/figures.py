"""Is each figure right or marked? Spoilt copies of the real scans are compared with the unspoilt scan."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from CBCTJawSegLib import InputError, Result, segment
from CBCTJawSegLib.analysis.measuring import Measured, measure
from CBCTJawSegLib.anatomy.cephalometry.field import Field
from CBCTJawSegLib.anatomy.cephalometry.measurements import Measurement, Measurements, measure_landmarks
from CBCTJawSegLib.anatomy.reliability import Caveats
from CBCTJawSegLib.anatomy.volumes import volume_figures
from CBCTJawSegLib.core.structures import EXTRAS, STRUCTURES
from CBCTJawSegLib.geometry import Volume, apply

from .bench import Bench, Figures
from .real_cbct import CBCT, CT, clean_result, read
from .spoiling import Spoilt, spoil

SEEDS = {CBCT: range(72), CT: range(72, 104)}
TOLERANCES = {"°": 2.0, "mm": 2.0}
CANAL_TOLERANCE_MM = 0.7
VOLUME_TOLERANCE = 0.1
MARGIN_MM = 3.0
"""A scan can show a figure if all that the figure rests on lies this far inside its field."""


def figures_of(measured: Measured) -> Measurements:
    """Return the measurements, the volumes, and the roots' distances from the canals."""
    result = measured.result
    figures = measured.measurements | volume_figures(result, result.volumes_mm3(), Field.of_result(result))
    for tooth in result.anatomy.teeth:
        if tooth.canal_mm is not None:
            caveats = Caveats(marked=tooth.canal_doubts + ("its number is a guess",) * tooth.guess)
            figures[f"canal_{tooth.value}"] = Measurement.with_caveats("Canal", "mm", tooth.canal_mm, caveats)
    return figures


def shown_by(spoilt: Spoilt, clean: Result) -> set[str]:
    """Return the keys of the figures that a spoilt scan can show."""

    def shows(points_mm: object) -> bool:
        return bool(spoilt.shows(np.reshape(np.array(points_mm), (-1, 3)), MARGIN_MM).all())

    points = {n: mark for n, mark in clean.landmarks.items() if mark.position_mm and shows(mark.position_mm)}
    teeth = tuple(tooth for tooth in clean.anatomy.teeth if shows(tooth.centre_mm))
    left = replace(clean, landmarks=points, anatomy=replace(clean.anatomy, teeth=teeth, midsagittal=None))
    measurements = measure_landmarks(points, lambda top_mm, axes: 0.0, left)
    keys = {key for key, measurement in measurements.items() if measurement.value is not None}
    keys |= {f"canal_{tooth.value}" for tooth in teeth if tooth.canal_at_mm and shows(tooth.canal_at_mm)}
    for image, structures in ((clean.labels, STRUCTURES), (clean.extras["air"], EXTRAS["air"])):
        labels = Volume.view_of(image)
        coarse = labels.array[::2, ::2, ::2]
        for value, structure in structures.items():
            if shows(apply(labels.grid.index_to_mm, 2 * np.argwhere(coarse == value))):
                keys.add(structure.key)
    return keys


def _volumes_left(true: Measurements, spoilt: Spoilt, clean: Result) -> Measurements:
    """Return the volumes of the jaws and the rows without what was removed from them."""
    labels = Volume.view_of(clean.labels)
    removed_cm3 = (
        np.bincount(labels.array[spoilt.removed.array], minlength=256)
        * np.prod(labels.grid.spacing_mm)
        / 1000
    )
    return {
        one.key: replace(true[one.key], value=(true[one.key].value or 0) - removed_cm3[value])
        for value, one in STRUCTURES.items()
        if one.key in true
    }


def _tolerance(key: str, true: Measurement) -> float:
    assert true.value is not None
    if key.startswith("canal_"):
        return CANAL_TOLERANCE_MM
    return TOLERANCES.get(true.unit, VOLUME_TOLERANCE * true.value)


def run(bench: Bench) -> Figures:
    @cache
    def unspoilt(name: str) -> Measured:
        return measure(clean_result(bench, name), read(bench, name))

    def compare(name: str, seed: int) -> Figures:
        clean = unspoilt(name)
        spoilt = spoil(Volume.of(read(bench, name)), clean.result, seed)
        # A figure that is marked in the unspoilt scan is no reference, and no copy of that scan can show it.
        true = {
            key: one for key, one in figures_of(clean).items() if one.value is not None and not one.doubtful
        }
        true |= _volumes_left(true, spoilt, clean.result)
        shown = shown_by(spoilt, clean.result) & true.keys()
        image = spoilt.scan.to_image()
        try:
            found = figures_of(
                measure(segment(image, teeth=True, structures=("teeth", "canals", "air")), image)
            )
        except InputError:
            found = {}
        unmarked = {
            key: one.value for key, one in found.items() if one.value is not None and not one.doubtful
        }
        return {
            "how": spoilt.description,
            "refused": not found,
            "errors": {
                key: round((value - (true[key].value or 0)) / _tolerance(key, true[key]), 2)
                for key, value in unmarked.items()
                if key in true
            },
            "without a reference": len(unmarked.keys() - true.keys()),
            "shown": len(shown),
            "held back": {key: found[key].note if key in found else "" for key in shown - unmarked.keys()},
        }

    rows = [
        bench.kept(f"figures-{seed}", partial(compare, name, seed)) for name in SEEDS for seed in SEEDS[name]
    ]
    errors = np.abs([error for row in rows for error in row["errors"].values()])
    shown = sum(row["shown"] for row in rows)
    return {
        "scans": len(rows),
        "refused": sum(row["refused"] for row in rows),
        "unmarked figures": len(errors),
        "more, which are marked in the unspoilt scan": sum(row["without a reference"] for row in rows),
        "within tolerance": float(np.mean(errors <= 1)),
        "off by over three tolerances": int(np.sum(errors > 3)),
        "figures that the scans can show": shown,
        "of those, given unmarked": 1 - sum(len(row["held back"]) for row in rows) / shown,
    }
