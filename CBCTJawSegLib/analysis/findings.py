"""What any analysis hands back to Slicer. These are plain values, which can be read without numba."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..anatomy.intraoral.types import Arch
from ..anatomy.workup.types import Workup
from ..core.landmark_types import Landmarks
from ..writing.pictures.panorama import Panorama

ASYMMETRY_MAP = "asymmetry"
"""The name of the map of the mandible against its mirror image."""


@dataclass(frozen=True, kw_only=True)
class ColouredSurface:
    """A distance map that is ready to be shown. ``colours`` (n, 3) run from minus to plus ``limit_mm``."""

    vertices_mm: np.ndarray
    triangles: np.ndarray
    distances_mm: np.ndarray
    limit_mm: float
    colours: np.ndarray
    legend: str


@dataclass(frozen=True, kw_only=True)
class Findings:
    """The outcome of an analysis, which fills in only the parts that it has.

    Attributes:
        lines: What was found, in words.
        files: The files that were written.
        backups: The new name of each edited file that had to make way, by its old name.
        maps: Distance maps, by name. Slicer shows them as coloured models.
        points: Landmarks that were found. Slicer shows them in the list of cephalometric points.
        panorama: The panoramic view, which Slicer shows beside the cross-sections.
        workup: The tooth chart and the implant sites.
        arches: Intraoral scans that were placed, by jaw.
        first_to_second: For two scans, the 4 x 4 matrix that takes points of the first to the second.
    """

    lines: Sequence[str] = ()
    files: list[Path] = field(default_factory=list)
    backups: Mapping[str, str] = field(default_factory=dict)
    maps: Mapping[str, ColouredSurface] = field(default_factory=dict)
    points: Landmarks = field(default_factory=dict)
    panorama: Panorama | None = None
    workup: Workup | None = None
    arches: Mapping[str, Arch] = field(default_factory=dict)
    first_to_second: np.ndarray = field(default_factory=lambda: np.eye(4))


def describe_backups(backups: Mapping[str, str]) -> list[str]:
    """Return a sentence for each file that was kept under a new name."""
    return [
        f"The earlier {name} may hold your edits, so it is kept as {new}." for name, new in backups.items()
    ]
