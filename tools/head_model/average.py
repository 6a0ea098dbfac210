"""The mean shape of one part of the head: subjects are aligned with it, and their distance maps averaged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from CBCTJawSegLib.core.filters import blur, downsample, signed_distance_mm
from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.core.sampling import Resampler, sample
from CBCTJawSegLib.core.system.threads import thread_map
from CBCTJawSegLib.geometry import Grid, Volume, bounding_box
from CBCTJawSegLib.registration.deformable import fit_deformation
from CBCTJawSegLib.registration.matching import agreement
from CBCTJawSegLib.registration.template import Template

from .drawing import BONE, targets_of, template_of
from .seed import best_affine
from .subjects import PART_LABELS, Subject

REACH_MM = {"upper": 3.0, "lower": 3.0, "spine": 6.0}
"""Distances are cut off here before averaging, so that one subject's missing piece does no harm."""
SCHEDULE: tuple[tuple[float, dict[float, float]], ...] = (
    (4.0, {30.0: 3.0}),
    (2.0, {24.0: 1.5, 12.0: 1.5}),
    (1.0, {12.0: 0.8, 6.0: 0.7}),
)
NECK_BENDS = ((4.0, {70.0: 10.0}), (4.0, {40.0: 4.0}))


@dataclass(frozen=True)
class Shape:
    """Signed distances to a part (teeth included) and to its teeth."""

    bone: Volume
    teeth: Volume

    @classmethod
    def of(cls, labels: Volume, part: str) -> "Shape":
        values = PART_LABELS[part]
        return cls(
            *(signed_distance_mm(labels.with_array(np.isin(labels.array, v))) for v in (values, values[1:]))
        )

    def teeth_feature(self) -> Volume:
        return self.teeth.with_array(np.clip(0.5 - self.teeth.array / 0.8, 0, 1))

    def feature(self) -> Volume:
        bone, teeth = (np.clip(0.5 - d.array / 0.8, 0, 1) for d in (self.bone, self.teeth))
        return self.bone.with_array(BONE * bone + (1 - BONE) * teeth)


@dataclass(frozen=True)
class Member:
    """One subject's shape of one part. ``starts`` are the matrices to try when it is first aligned."""

    subject: Subject
    shape: Shape
    starts: Sequence[np.ndarray]
    warp: Warp | None = None

    @classmethod
    def of(cls, subject: Subject, part: str, starts: Sequence[np.ndarray]) -> "Member":
        box = bounding_box(
            np.isin(subject.labels.array, PART_LABELS[part]), 12 / subject.labels.grid.spacing_mm
        )
        assert box is not None
        labels = subject.labels.crop(box)
        grid = labels.grid.scaled((0.6 if subject.has_teeth else 0.8) / labels.grid.spacing_mm)
        return cls(subject, Shape.of(Resampler(grid).labels(labels), part), starts)

    def knowledge(self, part: str, to_teeth_mm: Volume) -> Volume:
        """Returns this subject's weight, from 0 to 1, at each place in the model.

        It is 0 where the subject has no data.
        """
        assert self.warp is not None
        away = to_teeth_mm.array
        kind = self.subject.kind
        labels = self.subject.labels
        if kind == "dentition":
            weight = np.clip(((11 if part == "upper" else 16) - away) / 4, 0, 1)
            box = bounding_box(labels.array > 0, -3)
            labels = labels.crop(box) if box else labels
        elif kind == "face" or part == "spine":
            weight = np.ones_like(away)
        else:  # These subjects lack teeth or crowns, or have streaks, so they do not count near the teeth.
            weight = np.clip((away - 3) / 4, 0, 1) * (0.5 if kind == "neck" else 1)
        inside = labels.grid.contains(self.warp.to_scan(to_teeth_mm.grid.points_mm()))
        return to_teeth_mm.with_array(
            weight * np.clip(2 * blur(to_teeth_mm.with_array(inside), 1.5).array - 1, 0, 1)
        )


def to_teeth_mm(mean: Shape, template: Template) -> Volume:
    teeth = signed_distance_mm(mean.teeth.with_array(mean.teeth.array < 0))
    return Resampler(template.field_grid).values(teeth)


def align(
    member: Member, part: str, template: Template, teeth: Template | None, teeth_mm: Volume
) -> Member | None:
    """Returns the member with its warp, or None if it does not match.

    A dentition is fitted by its teeth first.
    """
    targets = targets_of(member.shape.feature())

    def known(start: np.ndarray) -> Template:
        weight = replace(member, warp=Warp.linear(start, template.field_grid)).knowledge(part, teeth_mm)
        samples = {level: s.weighted(sample(weight, s.points_mm)) for level, s in template.samples.items()}
        return replace(template, samples=samples)

    matrix = member.starts[0]
    own = known(matrix)
    leading = []
    schedule = SCHEDULE
    if part == "spine":
        schedule = (*NECK_BENDS, *SCHEDULE[:2])
    elif member.subject.kind == "dentition" and teeth is not None:
        crowns = targets_of(member.shape.teeth_feature())
        matrix = best_affine(teeth, crowns, member.starts)
        leading = [
            (teeth.samples[level], crowns[level], displacements_mm)
            for level, displacements_mm in SCHEDULE[1:]
        ]
        schedule = SCHEDULE[1:]
    else:
        matrix = best_affine(own, targets, member.starts)
    own = known(matrix)
    warp = Warp.linear(matrix, template.field_grid)
    steps = [(own.samples[level], targets[level], displacements_mm) for level, displacements_mm in schedule]
    for samples, target, displacements_mm in [*leading, *steps]:
        warp = fit_deformation(samples, target, warp, displacements_mm=displacements_mm)
    check = own.samples[2.0]
    if part != "spine" and agreement(check, targets[2.0], warp.to_scan(check.points_mm))[0] < 0.75:
        print(f"{member.subject.name} does not match the {part} jaw and is left out.")
        return None
    return replace(member, starts=[matrix], warp=warp)


def mirrored_field(field: np.ndarray) -> np.ndarray:
    return field[:, :, ::-1] * np.array([-1, 1, 1], np.float32)


def centred(members: Sequence[Member], part: str, teeth_mm: Volume) -> list[Member]:
    """Moves the model to the mean of the subjects and their mirror images, and adjusts each warp to suit."""
    total = 0.0
    weight = 0.3
    for member in members:
        assert member.warp is not None
        known = blur(member.knowledge(part, teeth_mm), 4.0).array[..., None]
        total += known * member.warp.field.array
        weight += known
    mean = (total + mirrored_field(np.asarray(total))) / (weight + np.asarray(weight)[:, :, ::-1])
    grid = teeth_mm.grid
    points = grid.points_mm()
    before = Warp(np.eye(4), Volume(mean.astype(np.float32), grid)).to_model(points)
    return [
        replace(m, warp=Warp(m.warp.matrix, Volume(before - points + sample(m.warp.field, before), grid)))
        for m in members
        if m.warp is not None
    ]


def average(members: Sequence[Member], part: str, grid: Grid, teeth_mm: Volume) -> Shape:
    """The symmetric mean of the aligned distance maps, thickened where that is needed to keep its volume."""
    reach = REACH_MM[part]
    sums = np.zeros((2, 3, *grid.shape), np.float32)
    for member in members:
        assert member.warp is not None
        weight = Resampler(grid).values(member.knowledge(part, teeth_mm)).array
        onto = Resampler(grid, member.warp.to_scan)
        for total, distances in zip(sums, (member.shape.bone, member.shape.teeth), strict=True):
            if distances is member.shape.bone or member.subject.has_teeth:
                pulled = onto.values(distances, outside=reach, where=weight > 0).array.clip(-reach, reach)
                total[0] += weight * pulled
                total[1] += weight * np.clip(0.5 - pulled / 0.8, 0, 1)
                total[2] += weight
    sums += sums[..., ::-1].copy()
    bone, teeth = (
        _keeping_volume(Volume((d + 0.02 * reach) / (w + 0.02), grid), share / (w + 0.02), reach)
        for d, share, w in sums
    )
    return Shape(bone.with_array(np.minimum(bone.array, teeth.array)), teeth)


def _keeping_volume(distance: Volume, share: np.ndarray, reach_mm: float) -> Volume:
    """Thickens thin walls until the mean shape has the subjects' local volume.

    Thin walls never coincide exactly, so their mean distance stays above zero and they would vanish.
    """

    def local(array: np.ndarray) -> Volume:
        return blur(downsample(distance.with_array(array), 2.4), reach_mm)

    wanted = local(share)
    step = reach_mm / 12
    offset = np.zeros_like(wanted.array)
    held = local(np.clip(0.5 - distance.array / 0.8, 0, 1)).array
    for level in step * np.arange(1, 8):
        more = local(np.clip(0.5 - (distance.array - np.float32(level)) / 0.8, 0, 1)).array
        offset += step * np.clip((wanted.array - held - 0.003) / (more - held + 1e-4), 0, 1)
        held = more
    return distance.with_array(
        distance.array - Resampler(distance.grid).values(blur(wanted.with_array(offset), 2)).array
    )


def improve(mean: Shape, members: Sequence[Member], part: str) -> tuple[Shape, list[Member], Volume]:
    """Aligns every subject with the mean, and averages again.

    Returns the new mean, the aligned members, and the distance to the teeth.
    """
    template = template_of(mean.feature())
    teeth_mm = to_teeth_mm(mean, template)
    teeth = None if part == "spine" else template_of(mean.teeth_feature())
    matched = thread_map(lambda member: align(member, part, template, teeth, teeth_mm), members)
    aligned = centred([member for member in matched if member], part, teeth_mm)
    return average(aligned, part, mean.bone.grid, teeth_mm), aligned, teeth_mm
