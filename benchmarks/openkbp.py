"""Mandible accuracy on real radiotherapy CT, and the paper's experiments on atlases."""

import json
from functools import cache, partial
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from CBCTJawSegLib import Library, Result, segment
from CBCTJawSegLib.atlases.entry import Entry
from CBCTJawSegLib.evaluation.metrics import compare
from CBCTJawSegLib.structures import MANDIBLE

from .bench import Bench, Figures, means

EXPERIMENTS: dict[str, tuple[int, dict[str, Any]]] = {
    "default": (30, {}),
    "vote": (30, {"method": "vote"}),
    "patch": (30, {"method": "patch"}),
    "sparse": (30, {"method": "sparse"}),
    "5-atlases": (5, {}),
    "15-atlases": (15, {}),
    "44-atlases": (44, {}),
    "built-in": (0, {}),
    "mixed": (30, {"with_builtin": True}),
    "population-atlas": (0, {"population_atlas": True}),
    "no-landmarks": (30, {"use_landmarks": False}),
}
"""How many real atlases, and the settings."""


def _scans(bench: Bench, folder: str) -> list[Path]:
    return sorted((bench.data / "openkbp" / folder).glob("*_ct.nii.gz"))


def _labels(scan: Path) -> sitk.Image:
    return sitk.ReadImage(scan.with_name(scan.name.replace("_ct", "_mandible")))


@cache
def _atlases(bench: Bench, count: int) -> list[Entry] | None:
    """The first of ``atlas/`` by name and, after its 30, the last of ``train/``."""
    library, names = Library(bench.file("libraries", "openkbp")), []
    for scan in (_scans(bench, "atlas") + _scans(bench, "train")[::-1])[:count]:
        note = bench.file("libraries", f"{scan.name}.json")
        if not note.exists():
            note.write_text(json.dumps(library.add(scan, _labels(scan), label_map={1: MANDIBLE}).name))
        names.append(json.loads(note.read_text()))
    return [entry for entry in library.refresh() if entry.name in names] if count else None


def _table(bench: Bench, scans: list[Path], names: list[str]) -> dict[str, list[Figures]]:
    latest: dict[Path, Result] = {}

    def measure(scan: Path, count: int, settings: dict[str, Any]) -> Figures:
        result = latest[scan] = segment(
            scan, atlases=_atlases(bench, count), previous=latest.pop(scan, None), **settings
        )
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
                bench.kept(f"openkbp-{scan.name[:-10]}-{name}", partial(measure, scan, *EXPERIMENTS[name]))
            )
        latest.clear()
    return rows


def accuracy(bench: Bench) -> Figures:
    rows = _table(bench, _scans(bench, "test"), ["default"])["default"]
    return {
        **means(rows),
        "least_dice": min(row["dice"] for row in rows),
        "doubtful": sum(row["verdict"] != "good" for row in rows),
    }


def experiments(bench: Bench) -> Figures:
    return {
        name: means(rows)
        for name, rows in _table(bench, _scans(bench, "test")[:10], list(EXPERIMENTS)).items()
    }
