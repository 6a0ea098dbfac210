"""Defines the model's frame, and a first model made of one subject, with which the others are aligned."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from CBCTJawSegLib.core.filters import blur
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import JAWS
from CBCTJawSegLib.geometry import Grid, Volume, about, apply
from CBCTJawSegLib.registration.jaws import Targets, Warps, deform
from CBCTJawSegLib.registration.linear import fit_linear
from CBCTJawSegLib.registration.matching import LEVELS_MM, Anchors, agreement
from CBCTJawSegLib.registration.template import Template

from .drawing import GRIDS, draw, targets_of, template_of
from .subjects import JAW_LABELS, Subject

ORIGIN_MM = (92.0, 56.0, 57.0)
"""The model's origin, which lies between the dental arches of the subject ``full-face``."""
HINGE_MM = np.array([0.0, 55.0, 41.0])
FREE = {jaw: Anchors() for jaw in JAWS}


def best_affine(template: Template, targets: Targets, starts: Sequence[np.ndarray]) -> np.ndarray:
    """The affine fit, from any of the starts, that correlates best."""
    check = template.samples[2.0].at_most(10000)

    def fit(matrix: np.ndarray) -> np.ndarray:
        for level in (4.0, 4.0, 2.0):
            matrix = fit_linear(template.samples[level].at_most(6000), targets[level], matrix, stretch=0.04)
        return matrix

    return max(map(fit, starts), key=lambda m: agreement(check, targets[2.0], apply(m, check.points_mm))[0])


@dataclass(frozen=True)
class Seed:
    """One subject's labels in the model's frame, with the templates drawn from them."""

    labels: Volume
    head: Template
    jaws: dict[str, Template]

    @classmethod
    def of(cls, subject: Subject, model_to_subject: np.ndarray) -> "Seed":
        grid = Grid(
            subject.labels.grid.shape, np.linalg.inv(model_to_subject) @ subject.labels.grid.index_to_mm
        )
        labels = Volume(subject.labels.array, grid)
        whole = GRIDS["upper"].scaled(4)
        known = blur(Volume(grid.contains(whole.points_mm()), whole), 3.0)
        known = known.with_array((known.array > 0.9).astype(np.float32))

        def template(values: tuple[int, ...], jaw: str) -> Template:
            return template_of(
                Resampler(GRIDS[jaw]).values(draw(labels, values), outside=0), importance=known
            )

        jaws = {
            "upper": template((*JAW_LABELS["upper"], 5), "upper"),
            "lower": template(JAW_LABELS["lower"], "lower"),
        }
        return cls(labels, template((1, 2, 3, 4, 5), "upper"), jaws)

    def pose_near(self, targets: Targets, mouth_mm: ArrayLike) -> np.ndarray:
        """Finds the head's pose from the mouth's position.

        One subject is too poor a model for a blind search.
        """
        starts = [
            about(np.zeros(3), rotation(pitch) * size, mouth_mm)
            for pitch in range(-24, 37, 12)
            for size in (0.88, 1)
        ]
        return best_affine(self.head, targets, starts)

    def align(self, targets: Targets, pose: np.ndarray) -> Warps:
        skull = best_affine(self.jaws["upper"], targets, [pose])
        openings = [skull @ about(HINGE_MM, rotation(degrees)) for degrees in (0, -8, 8, 16)]
        matrices = {"upper": skull, "lower": best_affine(self.jaws["lower"], targets, openings)}
        warps = {jaw: Warp.linear(matrices[jaw], self.jaws[jaw].field_grid) for jaw in JAWS}
        return deform(self.jaws, dict.fromkeys(JAWS, targets), warps, (4.0, 2.0, *LEVELS_MM[1:]), FREE)


def model_frame(face: Subject) -> np.ndarray:
    """The model-to-subject matrix that puts the plane x = 0 on the subject's plane of symmetry."""
    rough = about(np.zeros(3), np.eye(3), ORIGIN_MM)
    mirror = np.diag([-1.0, 1, 1, 1])
    feature = draw(face.labels, (1, 2, 3, 4))
    mirrored = Volume(
        feature.array, Grid(feature.grid.shape, mirror @ np.linalg.inv(rough) @ feature.grid.index_to_mm)
    )
    reflection = mirror @ best_affine(Seed.of(face, rough).head, targets_of(mirrored), [np.eye(4)])
    values, vectors = np.linalg.eigh(reflection[:3, :3] + reflection[:3, :3].T)
    normal = vectors[:, values.argmin()] * np.sign(vectors[0, values.argmin()])
    back = np.cross((0, 0, 1), normal)
    back /= np.linalg.norm(back)
    axes = np.column_stack([normal, back, np.cross(normal, back)])
    return rough @ about(np.zeros(3), axes, normal * (normal @ apply(reflection, np.zeros(3))) / 2)
