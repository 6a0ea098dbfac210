"""Paints half mandibles, cuts them as the product does, and learns what a canal looks like."""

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

from ..generator.canals import canals_of
from ..generator.generate import someone
from ..generator.phantom import painted_head
from ..generator.truth import CANAL

PEOPLE = 200
ON_MM = 0.55
OFF_MM = 1.2
"""A pixel is the centre if it is this close to the true line, and is not if it is this far."""
OTHERS = 5
"""So many pixels that are not the centre are taken for each that is."""


def painted(sources: Path, seed: int) -> tuple[Volume, Normalised, Warp, str, np.ndarray]:
    """One side's labels and its blurred, noisy greys; the warp, the side, and the true centre line."""
    person = someone(sources, seed)
    rng = np.random.default_rng([seed, 3])
    course = canals_of(person)[seed % 2].line_mm
    side = ("Right", "Left")[seed % 2]
    canvas = painted_head(person, Grid.spanning(course.min(axis=0) - 9, course.max(axis=0) + 9, 0.4))
    grey = Volume(canvas.hu.clip(-1000, 4000) - 40, canvas.grid)
    if rng.random() < 0.3:
        grey = rescale(blur(grey, 0.2), rng.uniform(1, 2.5, 3))
    grey = blur(grey, rng.uniform(0.15, 0.5))
    noise = blur(grey.with_array(rng.standard_normal(grey.grid.shape, np.float32)), rng.uniform(0, 0.5)).array
    level = np.percentile(canvas.hu[canvas.labels == MANDIBLE], BONE_PERCENTILE) * rng.uniform(0.7, 1.1)
    values = grey.array / level + rng.uniform(0.01, 0.08) * noise / noise.std() + rng.normal(0, 0.06)
    scan = Normalised(grey.with_array(values.astype(np.float32)), FieldOfView.filling(grey.grid))
    grid = templates()["lower"].field_grid.scaled(2)
    matrix = person.head["lower"].pose
    field = apply(np.linalg.inv(matrix), person.place("lower", grid.points_mm())) - grid.points_mm()
    labels = Volume(np.where(canvas.labels == CANAL, MANDIBLE, canvas.labels), canvas.grid)
    return labels, scan, Warp(matrix, Volume(field, grid)), side, course


def examples(sources: Path, seed: int) -> tuple[np.ndarray, np.ndarray]:
    labels, scan, warp, side, course = painted(sources, seed)
    sections = canals.cut_sections(labels, scan, warp, side)
    rng = np.random.default_rng(seed)
    candidates = sections.candidates()
    away_mm = KDTree(course).query(sections.points_mm[candidates])[0]
    on = np.flatnonzero((away_mm < ON_MM) & (sections.depth_mm[candidates] > 0.8))
    beside = np.flatnonzero((away_mm > OFF_MM) & (away_mm < 9))
    chosen = np.concatenate([on, rng.permutation(beside)[: OTHERS * len(on)]])
    return sections.patches(np.argwhere(candidates)[chosen], flipped=seed % 4 > 1), away_mm[chosen] < ON_MM


def write_classifier(sources: Path, output: Path) -> None:
    with using_threads(1):
        patches, truth = zip(*(examples(sources, seed) for seed in range(PEOPLE)), strict=True)
        layers = perceptron.fit(
            np.concatenate(patches), np.concatenate(truth), (96, 32), epochs=12, decay=0.05
        )
    np.savez(output, *layers)
