"""What the model learns besides mean shape: grey values, air spaces and modes of shape."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from CBCTJawSegLib.core.filters import blur, dilate, downsample
from CBCTJawSegLib.core.intensity import BONE_PERCENTILE, to_bytes
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import MANDIBLE
from CBCTJawSegLib.geometry import Grid, Volume

from .average import Member, Shape, mirrored_field
from .subjects import PART_LABELS


def _grey(member: Member) -> Volume:
    """The head's grey values on the grid of its labels, on the pipeline's final scale."""
    labels = member.subject.labels
    assert member.subject.grey is not None
    grey = Resampler(labels.grid).values(member.subject.grey)
    level = np.percentile(grey.array[(labels.array == MANDIBLE) & (grey.array < 1.4)], BONE_PERCENTILE)
    return grey.with_array(np.where(grey.array > 0, grey.array / level, grey.array).astype(np.float32))


def _symmetric_grid(grid: Grid, voxel_mm: float) -> Grid:
    return Grid.spanning(grid.corners_mm()[0], grid.corners_mm()[-1], voxel_mm)


def _symmetric_mean(total: Volume, weight: np.ndarray, sigma_mm: float) -> Volume:
    """Returns a weighted mean over both sides. Where there is little data, it averages over a wider area."""
    values = total.array + total.array[:, :, ::-1]
    weight = weight + weight[:, :, ::-1]
    mean = np.full_like(values, values.sum() / weight.sum())
    for sigma in (10.0, sigma_mm):
        mean = (blur(total.with_array(values), sigma).array + 0.01 * mean) / (
            blur(total.with_array(weight), sigma).array + 0.01
        )
    return total.with_array(to_bytes(mean) // 2 * 2)


def bone_greys(members: Sequence[Member], part: str, mean: Shape, teeth_mm: Volume) -> tuple[Volume, Volume]:
    """Returns two maps of mean grey value: of the densest bone near each place, and of all the bone there."""
    grid = _symmetric_grid(mean.bone.grid, 2.0)
    sums = np.zeros((3, *grid.shape), np.float32)
    for member in (m for m in members if m.subject.grey is not None):
        assert member.warp is not None
        grey = _grey(member)
        own = np.isin(member.subject.labels.array, PART_LABELS[part])
        own &= grey.array < 1.6
        onto = Resampler(grid, member.warp.to_scan)
        known = Resampler(grid).values(member.knowledge(part, teeth_mm))
        weight: np.ndarray = own.astype(np.float32)
        inside: np.ndarray = weight * grey.array.astype(np.float32)
        brightest: np.ndarray = weight * ndimage.maximum_filter(inside, 3)
        for total, values in zip(sums, (brightest, inside, weight), strict=True):
            total += known.array * onto.values(downsample(grey.with_array(values), 1.6), outside=0).array
    return _symmetric_mean(Volume(sums[0], grid), sums[2], 2.5), _symmetric_mean(
        Volume(sums[1], grid), sums[2], 1.5
    )


def air_share(members: Sequence[Member], mean: Shape, teeth_mm: Volume) -> Volume:
    """Returns the share of the heads and their mirror images with air at each place.

    It is 0 near the teeth.
    """
    grid = _symmetric_grid(mean.bone.grid, 1.2)
    total, weight = np.zeros((2, *grid.shape), np.float32)
    for member in (m for m in members if m.subject.grey is not None):
        assert member.warp is not None and member.subject.grey is not None
        grey = Resampler(grid, member.warp.to_scan).values(member.subject.grey, outside=9).array
        known = ~dilate(grey == 9, 1)
        total += known * np.clip(-grey * 1.3 - 0.15, 0, 1)
        weight += known
    share = (total + total[:, :, ::-1] + 0.01) / (weight + weight[:, :, ::-1] + 0.01)
    share *= np.clip(Resampler(grid).values(teeth_mm).array / 4 - 1, 0, 1)
    return Volume((np.round(blur(Volume(share, grid), 0.6).array * 15) * 17).astype(np.uint8), grid)


def shape_modes(members: Sequence[Member], mean: Shape, count: int, voxel_mm: float) -> Volume:
    """Principal components of the deformations that remain after each subject's affine fit."""
    grid = _symmetric_grid(mean.bone.grid, voxel_mm)
    onto = Resampler(grid)
    fields = []
    for member in members:
        assert member.warp is not None
        field = member.warp.field
        parts = [
            onto.values(blur(field.with_array(field.array[..., axis]), voxel_mm / 2)).array
            for axis in range(3)
        ]
        # A dentition shows only part of the jaw, so it counts for less.
        fields.append(np.stack(parts, axis=-1) * (0.5 if member.subject.kind == "dentition" else 1))
    table = np.array([f.ravel() for field in fields for f in (field, mirrored_field(field))])
    near = (
        onto.values(blur(downsample(mean.bone.with_array(mean.bone.array < 1), 2.4), voxel_mm / 2)).array
        > 0.05
    )
    mixtures = np.linalg.svd(table[:, np.repeat(near.ravel(), 3)], full_matrices=False)[0][:, :count]
    whole = 2 * sum(member.subject.kind != "dentition" for member in members)
    modes = (table.T @ mixtures / np.sqrt(whole)).reshape(*grid.shape, 3 * count)
    return Volume(np.round(modes * 32) / 32, grid)
