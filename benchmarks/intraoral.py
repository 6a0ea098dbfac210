"""Intraoral scans on CBCTs that were painted from them: how near, how fast, and is any wrong one accepted?"""

import pickle
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, islice

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from CBCTJawSegLib import InputError, Result, place_intraoral, segment
from CBCTJawSegLib.anatomy.intraoral.crowns import MIRROR
from CBCTJawSegLib.core.meshes.mesh import Mesh
from CBCTJawSegLib.core.structures import JAWS
from CBCTJawSegLib.geometry import about, apply
from tools.generator.generate import HELD_OUT_SEEDS, scanned, someone
from tools.generator.person import Person

from .arches import Arch, with_real_crowns
from .bench import Bench, Figures
from .real_cbct import read

POSES = 50
VOXELS_MM = {"0": 0.3, "1": 0.38, "cast": 0.3}
"""By patient: the two who have both arches, and the one who has a cast."""
PARTIAL_TEETH = 5
REFUSALS = ("mirrored", "wrong jaw", "another patient's", "units")


@dataclass(frozen=True)
class Patient:
    """A painted CBCT with its result, and by jaw the real arches and their true matrices to the CBCT."""

    scan: sitk.Image
    result: Result
    arches: dict[str, Arch]
    poses: dict[str, np.ndarray]


def arches_of(bench: Bench, name: str) -> dict[str, Arch]:
    if name == "cast":
        return {"lower": Arch.of_cast(bench.data)}
    return {jaw: Arch.of_crowns(bench.data, int(name), jaw) for jaw in JAWS}


def _people_with_metal(bench: Bench) -> Iterator[Person]:
    """Adults who have braces and fillings. The draws are those that the generator makes."""
    for seed in count(HELD_OUT_SEEDS + 2001):
        has_braces = np.random.default_rng([seed, *b"braces"]).random() <= 0.3
        is_filled = np.random.default_rng([seed, *b"dentistry"]).random() > 0.35
        if has_braces and is_filled and not (person := someone(bench.sources, seed)).is_child:
            yield person


def patient(bench: Bench, name: str) -> Patient:
    arches = arches_of(bench, name)
    painted = bench.file("intraoral", f"{name}.pickle")
    if not painted.exists():
        donor = next(islice(_people_with_metal(bench), list(VOXELS_MM).index(name), None))
        person, poses = with_real_crowns(donor, list(arches.values()))
        centre_mm = np.mean([person.place(jaw, np.array([0.0, 6, -1])) for jaw in JAWS], axis=0)
        field = {"centre_mm": centre_mm, "diameter_mm": 88, "height_mm": 72}
        made = scanned(person, painted=True, voxel_mm=VOXELS_MM[name], source_mm=450, **field)
        painted.write_bytes(pickle.dumps((made.scan.to_image(), poses)))
    scan, poses = pickle.loads(painted.read_bytes())
    return Patient(scan, segment(scan), arches, poses)


def versions(arch: Arch, name: str, rng: np.random.Generator) -> Iterator[tuple[Mesh, list[int]]]:
    """Yield meshes with their teeth, without end: the arch as it is, open with gums, and a part of that."""
    numbers = list(arch.crowns_mm)
    seen = arch.mesh if name == "cast" else arch.with_gums()
    while True:
        yield arch.mesh, numbers
        if name != "cast":
            yield seen, numbers
            first = rng.integers(len(numbers) - PARTIAL_TEETH + 1)
            some = numbers[first : first + PARTIAL_TEETH]
            yield arch.part_of(seen, some), some


def random_pose(rng: np.random.Generator) -> np.ndarray:
    return about(np.zeros(3), Rotation.random(rng=rng).as_matrix(), rng.uniform(-100, 100, 3))


def _placing(one: Patient, name: str, jaw: str) -> Figures:
    """The error is the largest distance of any point of the mesh's crowns from its true place."""
    rng = np.random.default_rng(1)
    arch = one.arches[jaw]
    rows = []
    for mesh, numbers in islice(versions(arch, name, rng), POSES):
        pose = random_pose(rng)
        row: Figures = {"kind": "whole" if len(numbers) == len(arch.crowns_mm) else "partial"}
        start = time.perf_counter()
        try:
            placed = place_intraoral(one.result, one.scan, **{jaw: mesh.moved(pose)}).arches[jaw]  # type: ignore[arg-type]
            crowns_mm = np.concatenate([arch.crowns_mm[number] for number in numbers])
            errors_mm = apply(np.linalg.inv(placed.to_mesh) @ pose - one.poses[jaw], crowns_mm)
            row["error_mm"] = float(np.linalg.norm(errors_mm, axis=1).max())
        except InputError as refusal:
            row["refused"] = f"{numbers}: {refusal}"
        rows.append(row | {"seconds": time.perf_counter() - start})
    return {"rows": rows}


def _outcome(result: Result, scan: sitk.Image, jaw: str, mesh: Mesh) -> str:
    try:
        place_intraoral(result, scan, **{jaw: mesh})  # type: ignore[arg-type]
    except InputError as refusal:
        return next(cause for cause in REFUSALS if cause in str(refusal))
    return "ACCEPTED"


def _wrong_pairings(bench: Bench, result: Result, scan: sitk.Image, own: str) -> Figures:
    """Count the outcomes of each kind of wrong mesh. ``own`` names the patient whose CBCT it is."""
    rng = np.random.default_rng(2)
    outcomes: Counter[str] = Counter()
    for name in VOXELS_MM:
        for jaw, arch in arches_of(bench, name).items():
            other = "lower" if jaw == "upper" else "upper"
            wrong = {"another patient's": (jaw, np.eye(4))}
            if name == own:
                wrong = {"mirrored": (jaw, MIRROR), "wrong jaw": (other, np.eye(4))}
            for mesh, _ in islice(versions(arch, name, rng), 1 if name == "cast" else 9):
                for kind, (given_as, change) in wrong.items():
                    outcomes[
                        f"{kind} -> {_outcome(result, scan, given_as, mesh.moved(random_pose(rng) @ change))}"
                    ] += 1
    return outcomes


def run(bench: Bench) -> Figures:
    figures: Figures = {}
    outcomes: Counter[str] = Counter()
    for name in VOXELS_MM:
        one = patient(bench, name)
        for jaw in one.arches:
            rows = bench.kept(f"intraoral-{name}-{jaw}", partial(_placing, one, name, jaw))["rows"]
            for kind in sorted({row["kind"] for row in rows}):
                alike = [row for row in rows if row["kind"] == kind]
                figures[f"{name} {jaw} {kind}"] = {
                    "poses": len(alike),
                    "refused": [row["refused"] for row in alike if "refused" in row],
                    "largest_error_mm": max(row.get("error_mm", 0) for row in alike),
                    "median_and_most_seconds": np.percentile(
                        [row["seconds"] for row in alike], (50, 100)
                    ).tolist(),
                }
        outcomes.update(
            bench.kept(f"intraoral-{name}-wrong", partial(_wrong_pairings, bench, one.result, one.scan, name))
        )
    real = read(bench, "test-only/dental-surgery")
    on_real = bench.kept("intraoral-real-wrong", lambda: _wrong_pairings(bench, segment(real), real, ""))
    return figures | {"wrong pairings": outcomes, "other patients on the real CBCT": on_real}
