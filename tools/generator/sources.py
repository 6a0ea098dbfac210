"""Aligns the public heads, mandibles and dentitions with the head model, and stores them as sources."""

from pathlib import Path

import numpy as np

from CBCTJawSegLib.core.filters import blur
from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.core.structures import JAWS
from CBCTJawSegLib.core.system.threads import thread_map, using_threads
from CBCTJawSegLib.model.head_model import DISTANCE_STEP_MM, head_model

from ..head_model import average
from ..head_model.drawing import template_of
from ..head_model.population import Population, gather
from ..head_model.subjects import Subject, read
from .dentitions import arch_source, loose_teeth_source
from .heads import head_source
from .joints import with_open_joints
from .source import Source, stored_distances

FINE_MANDIBLE = "dcbia-mandible"
"""The only mandible whose voxels are fine enough to paint from."""


def prepare_sources(data: Path, work: Path) -> Path:
    """The folder of the sources in a work folder. They are made first if they are not there."""
    sources = work / "sources"
    if not sources.exists():
        with using_threads(None):
            _store_sources(data, gather(data), work / "sources-unfinished")
        (work / "sources-unfinished").rename(sources)
    return sources


def _store_sources(data: Path, population: Population, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    aligned = {jaw: _aligned(population, jaw) for jaw in JAWS}
    for name, (subject, warp) in aligned["lower"].items():
        if subject.kind == "head":
            scan = read(data / "heads" / f"{name}.nii.gz")
            warps = {jaw: aligned[jaw][name][1] for jaw in JAWS}
            head_source(scan, subject.labels, warps).save(folder / f"head-{name}.npz")
        elif subject.kind == "mandible":
            distance = stored_distances(subject.labels.with_array(subject.labels.array > 0), 0.3)
            Source({"lower": distance}, {"lower": warp}).save(folder / f"mandible-{name}.npz")
    loose_teeth = read(data / "anatomy" / "fdi-teeth.nii.gz")
    for jaw in JAWS:
        loose_teeth_source(loose_teeth, jaw).save(folder / f"teeth-{jaw}.npz")
        for name, (subject, warp) in aligned[jaw].items():
            if subject.kind == "dentition":
                instances = read(data / "anatomy" / "dentitions" / f"{name}.nii.gz").array
                arch_source(subject, instances, jaw, warp).save(folder / f"{jaw}-{name}.npz")


def _aligned(population: Population, jaw: str) -> dict[str, tuple[Subject, Warp]]:
    """By name, the subjects that match the model's jaw."""
    part = head_model().parts[jaw]
    bone, teeth = (d.with_array(d.array * np.float32(DISTANCE_STEP_MM)) for d in (part.bone, part.teeth))
    mean = average.Shape(bone, teeth)
    template = template_of(mean.feature())
    teeth_template = template_of(mean.teeth_feature())
    to_teeth_mm = average.to_teeth_mm(mean, template)
    wanted = [
        _with_open_joints(member, jaw) if member.subject.kind == "head" else member
        for member in population.members[jaw]
        if member.subject.kind in ("head", "dentition") or member.subject.name == FINE_MANDIBLE
    ]
    members = thread_map(lambda one: average.align(one, jaw, template, teeth_template, to_teeth_mm), wanted)
    return {one.subject.name: (one.subject, _smoothed(one.warp)) for one in members if one and one.warp}


def _with_open_joints(head: average.Member, jaw: str) -> average.Member:
    return average.Member.of(with_open_joints(head.subject, head.starts[0]), jaw, head.starts)


def _smoothed(warp: Warp) -> Warp:
    """Drop the fine deformation, which would make everyone look like the mean."""
    field = warp.field
    parts = [blur(field.with_array(field.array[..., axis]), 3.5).array for axis in range(3)]
    return Warp(warp.matrix, field.with_array(np.stack(parts, axis=-1)))
