"""Gathers the subjects, labels the heads among them, and finds where each one starts in the model's frame."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from CBCTJawSegLib.core.intensity import normalise
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.system.threads import thread_map
from CBCTJawSegLib.geometry import Volume, about, apply
from CBCTJawSegLib.registration.jaws import Targets, Warps
from CBCTJawSegLib.registration.matching import targets

from . import subjects
from .average import Member, Shape
from .drawing import GRIDS, draw, targets_of
from .label_heads import label_head
from .seed import Seed, model_frame
from .subjects import PART_LABELS, Subject

HEADS = json.loads(Path(__file__).with_name("heads.json").read_text())
"""For each head, in its own LPS millimetres: roughly where the mouth is, and its model-labelled landmarks."""
SPL_MOUTH_MM = (3.0, -40.0, -14.0)


@dataclass(frozen=True)
class Population:
    """For each part of the head, a first mean shape and everyone who has a share in it."""

    first: dict[str, Shape]
    members: dict[str, list[Member]]


def gather(data: Path) -> Population:
    full_face = subjects.full_face(data)
    spl = subjects.spl_head_neck(data)
    frame = model_frame(full_face)
    face = Seed.of(full_face, frame)
    on_spl = _align(face, targets_of(draw(spl.labels, (1, 2, 5))), np.array(SPL_MOUTH_MM))
    neck = Seed.of(spl, on_spl["upper"].matrix)
    placed = [(full_face, dict.fromkeys(PART_LABELS, frame)), (spl, _matrices(on_spl))]
    for name, coordinates in HEADS.items():
        scan = normalise(subjects.read(data / "heads" / f"{name}.nii.gz"))
        levels = targets(scan)
        by_face = _align(face, levels, coordinates["mouth"])
        by_neck = _align(neck, levels, by_face["upper"].matrix[:3, 3])
        labels = label_head(scan, (face, by_face), (neck, by_neck))
        placed.append((Subject(name, "head", labels, scan.grey), _matrices(by_face)))
    return populate(data, face, spl, on_spl, placed)


def populate(
    data: Path, face: Seed, spl: Subject, on_spl: Warps, placed: list[tuple[Subject, dict[str, np.ndarray]]]
) -> Population:
    """Add the mandibles and dentitions to the subjects that are ``placed`` already."""
    anatomy = data / "anatomy"
    mandibles = [*sorted((anatomy / "mandibles").iterdir()), anatomy / "dcbia-mandible.nii.gz"]
    partial = thread_map(subjects.mandible, mandibles)
    partial += thread_map(subjects.dentition, sorted((anatomy / "dentitions").iterdir()))
    first = {}
    members = {}
    for part, grid in GRIDS.items():
        from_spl = Resampler(grid, on_spl["upper"].to_scan).labels(spl.labels).array
        from_face = Resampler(grid).labels(face.labels, outside=255).array
        labels = Volume(np.where((from_face == 255) | (part == "spine"), from_spl, from_face), grid)
        first[part] = Shape.of(labels, part)
        starts = [(s, [matrices[part]]) for s, matrices in placed if part in s.parts]
        starts += [(s, _by_centroid(s, part, face.labels)) for s in partial if part in s.parts]
        members[part] = [Member.of(subject, part, matrices) for subject, matrices in starts]
    return Population(first, members)


def _align(seed: Seed, levels: Targets, mouth_mm: np.ndarray) -> Warps:
    return seed.align(levels, seed.pose_near(levels, mouth_mm))


def _matrices(warps: Warps) -> dict[str, np.ndarray]:
    return {"spine": warps["upper"].matrix, **{jaw: warp.matrix for jaw, warp in warps.items()}}


def _by_centroid(subject: Subject, part: str, model: Volume) -> list[np.ndarray]:
    """Poses that bring the centres of the teeth, or else of the bones, together."""
    value = PART_LABELS[part][subject.has_teeth]
    ours, theirs = (
        apply(v.grid.index_to_mm, np.argwhere(v.array == value).mean(axis=0)) for v in (model, subject.labels)
    )
    return [about(ours, rotation(pitch), theirs - ours) for pitch in (0, -18, 18)]
