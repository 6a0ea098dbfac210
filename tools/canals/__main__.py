"""Paints half mandibles, cuts them as the product does, and learns what a canal looks like."""

import argparse
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from CBCTJawSegLib.anatomy import canals
from CBCTJawSegLib.core.field_of_view import FieldOfView
from CBCTJawSegLib.core.filters import blur, rescale
from CBCTJawSegLib.core.intensity import BONE_PERCENTILE, Normalised
from CBCTJawSegLib.core.numerics import perceptron
from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.core.structures import MANDIBLE
from CBCTJawSegLib.core.system.threads import using_threads
from CBCTJawSegLib.geometry import Grid, Volume, apply
from CBCTJawSegLib.registration.templates import templates

from ..appearance.bones import canal_courses
from ..appearance.generate import someone
from ..appearance.phantom import painted_head
from ..appearance.truth import CANAL

ON_MM, OFF_MM = 0.55, 1.2
"""A pixel is the centre if it is this close to the true line, and is not if it is this far."""
OTHERS = 5
"""So many pixels that are not the centre are taken for each that is."""


def painted(sources: Path, seed: int) -> tuple[Volume, Normalised, Warp, str, np.ndarray]:
    """One side's labels and its blurred, noisy greys; the warp, the side, and the true centre line."""
    person, rng = someone(sources, seed), np.random.default_rng([seed, 3])
    course, side = canal_courses(person)[seed % 2], ("Right", "Left")[seed % 2]
    canvas = painted_head(person, Grid.spanning(course.min(axis=0) - 9, course.max(axis=0) + 9, 0.4))
    grey = Volume(canvas.hu.clip(-1000, 4000) - 40, canvas.grid)
    if rng.random() < 0.3:
        grey = rescale(blur(grey, 0.2), rng.uniform(1, 2.5, 3))
    grey = blur(grey, rng.uniform(0.15, 0.5))
    noise = blur(grey.with_array(rng.standard_normal(grey.grid.shape, np.float32)), rng.uniform(0, 0.5)).array
    level = np.percentile(canvas.hu[canvas.labels == MANDIBLE], BONE_PERCENTILE) * rng.uniform(0.7, 1.1)
    values = grey.array / level + rng.uniform(0.01, 0.08) * noise / noise.std() + rng.normal(0, 0.06)
    scan = Normalised(grey.with_array(values.astype(np.float32)), FieldOfView.filling(grey.grid))
    grid, matrix = (
        templates().jaws["lower"].field_grid.scaled(2),
        np.linalg.inv(person.head["lower"].to_model.matrix),
    )
    field = apply(np.linalg.inv(matrix), person.place("lower", grid.points_mm())) - grid.points_mm()
    labels = Volume(np.where(canvas.labels == CANAL, MANDIBLE, canvas.labels), canvas.grid)
    return labels, scan, Warp(matrix, Volume(field, grid)), side, course


def examples(sources: Path, seed: int) -> tuple[np.ndarray, np.ndarray]:
    labels, scan, warp, side, course = painted(sources, seed)
    sections, rng = canals.cut_sections(labels, scan, warp, side), np.random.default_rng(seed)
    candidates = sections.candidates()
    away_mm = KDTree(course).query(sections.points_mm[candidates])[0]
    on = np.flatnonzero((away_mm < ON_MM) & (sections.depth_mm[candidates] > 0.8))
    # Past its ends the painted canal stops, but a real one goes on, so nothing is learned there.
    beside = np.flatnonzero((away_mm > OFF_MM) & (away_mm < 9))
    chosen = np.concatenate([on, rng.permutation(beside)[: OTHERS * len(on)]])
    return sections.patches(np.argwhere(candidates)[chosen], flipped=seed % 4 > 1), away_mm[chosen] < ON_MM


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.canals", description=__doc__)
    parser.add_argument("work", type=Path, help="the folder in which tools.appearance has made its sources")
    parser.add_argument("--people", type=int, default=200)
    args = parser.parse_args()
    (args.work / "canals").mkdir(exist_ok=True)
    paths = [args.work / "canals" / f"{seed}.npz" for seed in range(args.people)]
    with using_threads(1):
        for seed, path in enumerate(paths):
            if not path.exists():
                np.savez(path, *examples(args.work / "sources", seed))
        table, truth = (
            np.concatenate([np.load(path)[name] for path in paths]) for name in ("arr_0", "arr_1")
        )
        np.savez(canals.WEIGHTS_FILE, *perceptron.fit(table, truth, (96, 32), epochs=12, decay=0.05))


if __name__ == "__main__":
    main()
