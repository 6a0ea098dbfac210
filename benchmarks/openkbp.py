"""Mandible accuracy on real radiotherapy CT, and the paper's experiments on atlases."""

import json
from collections import Counter
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from CBCTJawSegLib import AnatomyError, Library, Workbench, segment
from CBCTJawSegLib.atlases.entry import Entry
from CBCTJawSegLib.core.structures import MANDIBLE
from CBCTJawSegLib.evaluation.metrics import compare

from .bench import Bench, Figures, means

_ALONE = {"with_builtin": False}
SIZES: dict[str, tuple[int, dict[str, Any]]] = {f"{n}-atlases": (n, {}) for n in (0, 1, 3, 10, 30)}
EXPERIMENTS: dict[str, tuple[int, dict[str, Any]]] = {
    "30-atlases": (30, {}),
    "vote": (30, {"method": "vote"}),
    "patch": (30, {"method": "patch"}),
    "sparse": (30, {"method": "sparse"}),
    "alone": (30, _ALONE),
    "5-alone": (5, _ALONE),
    "15-alone": (15, _ALONE),
    "0-atlases": (0, {}),
    "population-atlas": (0, {"population_atlas": True}),
}
"""How many real atlases, and the settings."""


def _scans(bench: Bench, folder: str) -> list[Path]:
    return sorted((bench.data / "openkbp" / folder).glob("*_ct.nii.gz"))


def _labels(scan: Path) -> sitk.Image:
    return sitk.ReadImage(scan.with_name(scan.name.replace("_ct", "_mandible")))


@cache
def first_atlases(bench: Bench, count: int) -> list[Entry] | None:
    """The first of ``atlas/`` by name."""
    library = Library(bench.file("libraries", "openkbp"))
    names = []
    for scan in _scans(bench, "atlas")[:count]:
        note = bench.file("libraries", f"{scan.name}.json")
        if not note.exists():
            note.write_text(json.dumps(library.add(scan, _labels(scan), label_map={1: MANDIBLE}).name))
        names.append(json.loads(note.read_text()))
    return [entry for entry in library.refresh() if entry.name in names] if count else None


def _table(
    bench: Bench, scans: list[Path], names: dict[str, tuple[int, dict[str, Any]]]
) -> dict[str, list[Figures]]:
    workbench = Workbench()

    def measure(scan: Path, count: int, settings: dict[str, Any]) -> Figures:
        try:
            result = segment(scan, atlases=first_atlases(bench, count), workbench=workbench, **settings)
        except AnatomyError:
            return {"dice": 0.0, "verdict": "refused"}
        found = compare(result.labels, sitk.Cast(_labels(scan) > 0, sitk.sitkUInt8) * MANDIBLE).structures[
            "mandible"
        ]
        return {
            "dice": found.dice,
            "mean_mm": found.mean_surface_mm,
            "95_mm": found.hausdorff95_mm,
            "verdict": result.quality.verdict,
        }

    rows: dict[str, list[Figures]] = {name: [] for name in names}
    for scan in scans:
        for name in names:
            rows[name].append(
                bench.kept(f"openkbp-{scan.name[:-10]}-{name}", partial(measure, scan, *names[name]))
            )
    return rows


def accuracy(bench: Bench) -> Figures:
    """A refused scan counts as Dice 0."""
    return {
        name: {
            **means([row for row in rows if row["verdict"] != "refused"]),
            "dice": float(np.mean([row["dice"] for row in rows])),
            "least_dice": min(row["dice"] for row in rows),
            **Counter(row["verdict"] for row in rows),
        }
        for name, rows in _table(bench, _scans(bench, "test"), SIZES).items()
    }


def experiments(bench: Bench) -> Figures:
    return {
        name: means(rows) for name, rows in _table(bench, _scans(bench, "test")[:10], EXPERIMENTS).items()
    }
