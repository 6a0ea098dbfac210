"""What the locating network learns: coarse heads in any field and tilt, some turned over or mis-scaled."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from CBCTJawSegLib.core.filters import blur, dilate, rescale
from CBCTJawSegLib.core.intensity import from_bytes
from CBCTJawSegLib.core.numerics.rotations import rigid_part, rotation
from CBCTJawSegLib.core.sampling import Resampler, sample
from CBCTJawSegLib.core.structures import JAWS
from CBCTJawSegLib.geometry import Grid, Volume, about, apply
from CBCTJawSegLib.networks.cells import to_cells
from CBCTJawSegLib.networks.locating import (
    BONE_CLASSES,
    CELL,
    DENSE_GREY,
    DIRECTIONS,
    NO_HEAD,
    OUTPUTS,
    QUARTER_TURNS,
    STRIDE,
    UNIT_MM,
    VOXEL_MM,
    locating_input,
)
from CBCTJawSegLib.registration.linear import size_of

from ..generator.fields import smooth_noise
from ..generator.person import MIRROR, MOST_TILT_DEG
from .coarse_heads import CoarseHead, coarse_heads_in
from .loop import Arrays, Batch, Figures, Task, ratio, stacked
from .unet import Design

DESIGN = Design(
    CELL**3, widths=(32, 64, 96), down=(1, 2, 4), up=(1, 1), head=96, outputs=sum(OUTPUTS.values())
)
FIELDS = (((3, 3), 7, 0.27), ((4, 3), 4, 0.22), ((5, 4), 2, 0.25), ((6, 5), 2, 0.16), ((7, 7), 2, 0.1))
"""A grid's width and height in strides, how many such make a batch, and the share of the batches."""
KINDS = {"head": 0.55, "scan": 0.25, "ct": 0.2}
HEAD_MM = ((-95, -60, -85), (95, 175, 175))
"""What lies outside this box of the model is no head."""


def task(work: Path) -> Task:
    # At a higher rate, each step of the last layer would move a coordinate by millimetres.
    return Task(DESIGN, partial(_batch, work), _loss, _figures, validation_batches=40, adam_rate=2.5e-4)


def _batch(work: Path, rng: np.random.Generator, held_out: bool) -> Arrays:
    (width, height), count, _ = FIELDS[rng.choice(len(FIELDS), p=[share for *_, share in FIELDS])]
    half_mm = (np.array([width, width, height]) * STRIDE - 1) * VOXEL_MM / 2
    grid = Grid.spanning(-half_mm, half_mm, VOXEL_MM)
    pools = {kind: coarse_heads_in(work, kind, held_out=held_out) for kind in KINDS}
    # A generated scan is too low to fill a large field.
    shares = np.array([KINDS[kind] * bool(pools[kind]) * (kind != "scan" or width < 7) for kind in KINDS])
    examples = []
    for kind in rng.choice(list(KINDS), count, p=shares / shares.sum()):
        examples.append(_example(pools[kind][rng.integers(len(pools[kind]))], grid, rng))
    return stacked(examples)


def _example(head: CoarseHead, grid: Grid, rng: np.random.Generator) -> Arrays:
    case = rng.choice(["upright", "turned", "mis-scaled", "no head"], p=[0.6, 0.28, 0.09, 0.03])
    turn = _wrong_turn(rng) if case == "turned" else np.eye(3)
    scale = (
        np.exp(rng.choice([rng.uniform(-0.9, -0.4), rng.uniform(0.35, 1.2)])) if case == "mis-scaled" else 1
    )
    to_head = _placement(head, grid, turn * scale, rng)

    def in_head(on: Grid) -> Grid:
        return Grid(on.shape, to_head @ on.index_to_mm)

    grey = from_bytes(Resampler(in_head(grid)).values(head.grey, outside=0).array)
    if case == "no head":
        grey = _blobs(grid, rng)
    field = _field(grid, head.is_scan, turn if rng.random() < 0.5 else np.eye(3), rng)
    grey = _padded(_degraded(Volume(grey, grid), rng), field, rng)

    shares = sample(head.shares, in_head(grid.scaled(CELL / 2)).points_mm(), outside=0) / 255
    *bones, unknown, seen, seen_unknown = np.moveaxis(shares, -1, 0)
    in_field = rescale(Volume(field, grid), CELL / 2).array
    bones = [to_cells(share * in_field) for share in bones]
    model_mm = sample(head.model_mm, in_head(grid.scaled(CELL)).points_mm())
    if np.linalg.det(to_head) < 0:
        model_mm[..., [0, 3]] *= -1
    is_head = ((model_mm[..., :3] > HEAD_MM[0]) & (model_mm[..., :3] < HEAD_MM[1])).all(axis=-1)
    is_head &= case != "no head"
    shown = to_cells(grey, CELL).mean(axis=-1) > -0.8
    has_anatomy = case in ("upright", "turned")
    dense = to_cells(grey * field > DENSE_GREY, CELL).mean(axis=-1)
    skull, mandible = (share.mean(axis=-1) for share in bones[:2])
    tissue = shown * to_cells(seen * in_field).mean(axis=-1)
    by_jaw = [np.minimum(4 * skull + mandible, 1) + 0.1 * tissue, np.minimum(4 * mandible, 1)]
    by_jaw[1] += 0.2 * dilate(mandible > 0.1, 1) * tissue
    is_upright = np.array_equal(turn, np.eye(3)) and has_anatomy
    return {
        "cells": locating_input(grey),
        "model_mm": model_mm,
        "coordinate_weights": np.stack(by_jaw, axis=-1) * is_head[..., None] * is_upright,
        "top": np.where(is_head, (DIRECTIONS @ turn[:, 2]).argmax(), NO_HEAD),
        "face": np.full(dense.shape, (DIRECTIONS @ -turn[:, 1]).argmax()),
        "direction_weights": dense * (case != "mis-scaled"),
        "log_size": np.full(dense.shape, np.log(size_of(head.pose) / size_of(to_head))),
        "size_weights": dense * is_head * (case != "turned"),
        "bone_classes": np.stack([1 - sum(bones), *bones], axis=-2).clip(0),
        "class_weights": (1 - to_cells(unknown)) * (0.1 + 0.9 * shown[..., None]) * is_upright,
        "seen": to_cells(seen * in_field),
        "seen_weights": (1 - to_cells(seen_unknown)) * (0.1 + 0.9 * shown[..., None]) * has_anatomy,
    }


def _wrong_turn(rng: np.random.Generator) -> np.ndarray:
    """Mostly one that leaves the head symmetric about the same plane: those are the hardest to notice."""
    if rng.random() < 0.3:
        return rng.choice(list(QUARTER_TURNS.values()))
    usual = ((0, 180, 0), (90, 0, 0), (-90, 0, 0), (0, 0, 180), (180, 0, 0), (0, 90, 0), (0, 0, 90))
    return np.rint(rotation(*usual[rng.choice(len(usual), p=[0.4, 0.14, 0.14, 0.08, 0.06, 0.09, 0.09])]))


def _placement(head: CoarseHead, grid: Grid, fault: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The matrix from the grid to the head. ``fault`` is what a wrong header does to the scan."""
    stretch = np.exp(rng.normal(0, 0.04) + rng.normal(0, 0.025, 3))
    mirror = MIRROR[:3, :3] if rng.random() < 0.5 else np.eye(3)
    width_mm, _, height_mm = np.ptp(grid.corners_mm(), axis=0)
    if head.is_scan:
        corners = head.grey.grid.corners_mm()
        slack_mm = np.maximum(np.ptp(corners, axis=0) - (width_mm, width_mm, height_mm), 10) / 2
        centre_mm = corners.mean(axis=0) + rng.uniform(-1, 1, 3) * slack_mm
        tilt = rotation(*rng.normal(0, (3, 3, 6)))
    else:
        centre_mm = apply(head.pose, _field_centre_mm(width_mm, rng))
        usual = rng.random() < 0.55
        degrees = (
            rng.normal(0, (13, 5, 7))
            if usual
            else rng.uniform(-1, 1, 3) * (MOST_TILT_DEG + np.array([8, 0, 0]))
        )
        tilt = rotation(*degrees) @ rigid_part(head.pose)[:3, :3].T
    return about(np.zeros(3), np.linalg.inv(fault @ mirror @ tilt * stretch), centre_mm)


def _field_centre_mm(width_mm: float, rng: np.random.Generator) -> np.ndarray:
    """In the model. Most fields are on the jaws, and a few anywhere from the vault to the chest."""
    if rng.random() < 0.12:
        return rng.uniform((-55, -10, -150), (55, 120, 110))
    if width_mm > 100:
        return rng.normal((0, width_mm / 2 - 45, width_mm / 5 - 20), (7, 12, 22))
    if rng.random() < 0.22:
        return rng.normal((46, 50, 30), (5, 7, 10)) * (rng.choice([-1, 1]), 1, 1)
    angle = rng.uniform(-2.1, 2.1)
    radius_mm = rng.uniform(15, 30) if width_mm < 80 else rng.uniform(0, 20)
    return rng.normal((radius_mm * np.sin(angle), 12 - radius_mm * np.cos(angle), -1), (3, 3, 14))


def _field(grid: Grid, is_scan: bool, turn: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A box, or a cylinder rotated by ``turn``. A side may be cut off at a slant, as in a resampled scan."""
    if is_scan and rng.random() < 0.6:
        return np.ones(grid.shape, bool)
    points = grid.points_mm()
    half_mm = grid.corners_mm().max(axis=0) + 1 - rng.uniform(0, 13, 3)[[0, 0, 2]]
    field = (np.abs(points) < half_mm).all(axis=-1)
    if rng.random() < 0.7:
        field &= np.linalg.norm(points @ turn[:, :2].astype(np.float32), axis=-1) < half_mm[0]
    for _ in range(rng.choice(3, p=[0.75, 0.15, 0.1])):
        normal = rng.normal(size=3)
        field &= points @ (normal / np.linalg.norm(normal)) < half_mm.mean() * rng.uniform(0.6, 1)
    return field


def _blobs(grid: Grid, rng: np.random.Generator) -> np.ndarray:
    """Something with bone, soft tissue and air that is no head: shells or lumps in a body."""
    shape = blur(Volume(smooth_noise(grid, rng.uniform(12, 50), rng), grid), 4).array
    shape += np.float32(rng.uniform(0, 0.2)) * smooth_noise(grid, 6, rng)
    inside = np.clip((shape - rng.uniform(0.3, 1)) * rng.uniform(4, 20), 0, 2)
    bone = np.minimum(inside, 1) - rng.uniform(0, 1) * np.maximum(inside - 1, 0)
    body = np.clip((shape + rng.uniform(0, 2)) * 10, 0, 1)
    return (bone + body - 1).astype(np.float32)


def _degraded(grey: Volume, rng: np.random.Generator) -> np.ndarray:
    """As another scanner, another window or a poorer normalisation would give it."""
    if rng.random() < 0.25:
        grey = blur(grey, rng.uniform(0.5, 1.8, 3))
    values = grey.array
    tissue = np.minimum(2 * values + 2, 1)
    bright = np.minimum(values.clip(0) * np.float32(np.exp(rng.normal(0.05, 0.25))), rng.uniform(1.1, 4))
    dark = np.minimum(values, 0) * np.float32(
        rng.uniform(1, 1.5) if rng.random() < 0.7 else rng.uniform(0.3, 1)
    )
    shading = np.float32(rng.normal(0, 0.06)) + np.float32(rng.exponential(0.05)) * smooth_noise(
        grey.grid, 36, rng
    )
    noise = np.float32(rng.exponential(0.025)) * rng.standard_normal(values.shape, np.float32)
    return np.maximum(bright + dark + tissue * shading + noise, -1)


def _padded(grey: np.ndarray, field: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Padding is usually air by now. Where the normalisation has not recognised it, it has any value."""
    padding = np.full(grey.shape, -1, np.float32)
    if rng.random() < 0.2:
        box = tuple(slice(rng.integers(5), n - rng.integers(5)) for n in grey.shape)
        padding[box] = rng.uniform(-1, 0.2) if rng.random() < 0.7 else rng.uniform(0.2, 3)
    return np.where(field, grey, padding)


def _parts(scores: Tensor) -> dict[str, Tensor]:
    return dict(zip(OUTPUTS, scores.split(list(OUTPUTS.values()), dim=-1), strict=True))


def _errors_mm(batch: Batch, parts: dict[str, Tensor]) -> Tensor:
    misses = (UNIT_MM * parts["coordinates"] - batch["model_mm"]).unflatten(-1, (len(JAWS), 3))
    return (misses.square().sum(dim=-1) + 0.25).sqrt()


def _mean(losses: Tensor, weights: Tensor, least: float) -> Tensor:
    """Each example counts alike, whatever its size, unless its weights sum to under ``least``."""
    return ((losses * weights).flatten(1).sum(1) / weights.flatten(1).sum(1).clamp(min=least)).mean()


def _pooled(scores: Tensor, weights: Tensor) -> Tensor:
    """Each example's weighted mean of its cells' scores."""
    return (scores * weights[..., None]).sum(dim=(1, 2, 3)) / (weights.sum(dim=(1, 2, 3))[:, None] + 1e-3)


def _loss(batch: Batch, scores: Tensor) -> Tensor:
    parts = _parts(scores)
    errors_mm = _errors_mm(batch, parts)
    # The logarithm keeps the few fields that could be anywhere from swamping the rest.
    by_cell = (
        1.5 * torch.log1p(errors_mm / 10) + 0.15 * (parts["log_errors"] - errors_mm.detach().log()).abs()
    )
    loss = sum(_mean(by_cell[..., n], batch["coordinate_weights"][..., n], 40) for n in range(len(JAWS)))
    top, face = (
        functional.cross_entropy(parts[name].movedim(-1, 1), batch[name].long(), reduction="none")
        for name in ("top", "face")
    )
    is_head = batch["top"] != NO_HEAD
    loss += 0.5 * _mean(top + face * is_head, batch["direction_weights"], 15)
    # The product decides by the mean over the whole scan, so that is trained too.
    weights = batch["direction_weights"] * is_head
    counts = (weights.flatten(1).sum(1) / 15).clamp(max=1)
    for name in ("top", "face"):
        wanted = batch[name].flatten(1).min(dim=1).values.long().clamp(max=NO_HEAD - 1)
        pooled = _pooled(parts[name][..., :NO_HEAD], weights)
        loss += 0.5 * (functional.cross_entropy(pooled, wanted, reduction="none") * counts).mean()
    loss += 4 * _mean((parts["log_size"][..., 0] - batch["log_size"]).square(), batch["size_weights"], 15)
    chances = parts["bone_classes"].unflatten(-1, (len(BONE_CLASSES), 8)).log_softmax(dim=-2)
    loss += 6 * _mean(-(chances * batch["bone_classes"]).sum(dim=-2), batch["class_weights"], 1000)
    seen = functional.binary_cross_entropy_with_logits(parts["seen"], batch["seen"], reduction="none")
    return loss + _mean(seen, batch["seen_weights"], 1000)


def _figures(batch: Batch, scores: Tensor) -> Figures:
    parts = _parts(scores)
    figures = {}
    errors_mm = _errors_mm(batch, parts)
    found = parts["bone_classes"].unflatten(-1, (len(BONE_CLASSES), 8)).argmax(dim=-2)
    true = batch["bone_classes"].argmax(dim=-2)
    known = batch["class_weights"] > 0.5
    for n, jaw in enumerate(JAWS):
        weights = batch["coordinate_weights"][..., n]
        figures[f"{jaw} error, mm"] = ratio(errors_mm[..., n] * weights, weights)
        ours, theirs = ((classes == n + 1) & known for classes in (found, true))
        figures[f"{jaw} Dice"] = ratio(2 * (ours & theirs), ours.sum() + theirs.sum())
    weights = batch["direction_weights"] * (batch["top"] != NO_HEAD)
    right = (
        _pooled(parts["top"][..., :NO_HEAD], weights).argmax(dim=1)
        == batch["top"].flatten(1).min(dim=1).values
    )
    judged = weights.flatten(1).sum(1) > 15
    figures["orientation accuracy"] = ratio(right & judged, judged)
    return figures
