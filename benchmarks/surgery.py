"""Printing, measuring and comparing, on the two real scans. Second scans are made from them."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import SimpleITK as sitk
from scipy.spatial import KDTree

from CBCTJawSegLib import InputError, Result, load_result, read_scan, save_result, segment
from CBCTJawSegLib.analysis.comparing import compare_scans
from CBCTJawSegLib.analysis.measuring import measure
from CBCTJawSegLib.analysis.printing import print_models
from CBCTJawSegLib.core.meshes.crossings import crossing_triangles
from CBCTJawSegLib.core.meshes.light_surfaces import lightened
from CBCTJawSegLib.core.meshes.surfaces import Surface, build_surfaces, mask_surface, triangle_normals, unit
from CBCTJawSegLib.core.numerics.labels import jaw_mask
from CBCTJawSegLib.core.structures import MANDIBLE
from CBCTJawSegLib.geometry import apply

from .bench import Bench, Figures
from .rescans import Rescan, forward

SCANS = ("dental-surgery", "vtk-head")
TURNED = Rescan((6, -4, 5), (2.3, -3.1, 1.7), 1)
SMALL = Rescan((0, 0, 0), (0, 0, 0), 2, small=True), Rescan((-5, 3, -6), (-2.2, 3.3, -2.9), 3, small=True)
ADVANCED = replace(TURNED, seed=4, advance_mm=6.0)
TEETH = ("UR1O", "LR1O", "UR6MB", "UL6MB", "LR6MB", "LL6MB")


def _case(bench: Bench, name: str, rescan: Rescan | None = None) -> tuple[sitk.Image, Result]:
    """A scan and its result, which is kept."""
    if rescan is None:
        scan = read_scan(bench.data / "test-only" / f"{name}.nii.gz")
    else:
        scan = rescan.of(*_case(bench, name))
        name = f"{name}-{rescan.seed}"
    folder = bench.of_this_code(name)
    if not folder.exists():
        save_result(segment(scan, teeth=True, structures="all"), folder, scan=scan)
    return scan, load_result(folder)


def _on(surface: Surface, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points spread evenly over a surface, and its normals there."""
    rng = np.random.default_rng(0)
    normals = triangle_normals(surface.vertices_mm, surface.triangles)
    areas = np.linalg.norm(normals.astype(float), axis=1)
    chosen = rng.choice(len(areas), count, p=areas / areas.sum())
    weights = rng.dirichlet(np.ones(3), count)[..., None]
    return (surface.vertices_mm[surface.triangles[chosen]] * weights).sum(axis=1), unit(normals[chosen])


def _locator(surface: Surface) -> object:
    from vtkmodules.vtkCommonDataModel import vtkStaticCellLocator

    from CBCTJawSegLib.writing.meshes import poly_data

    locator = vtkStaticCellLocator()
    locator.SetDataSet(poly_data(surface))
    locator.BuildLocator()
    return locator


def _distances_mm(points: np.ndarray, surface: Surface) -> np.ndarray:
    """Exact, by VTK."""
    from vtkmodules.vtkCommonCore import reference

    find = _locator(surface).FindClosestPoint  # type: ignore[attr-defined]
    squared = reference(0.0)
    found = []
    for point in points.tolist():
        find(point, [0.0] * 3, reference(0), reference(0), squared)
        found.append(float(squared) ** 0.5)
    return np.array(found)


def _walls_mm(surface: Surface) -> np.ndarray:
    """The way through the solid, straight in from points of its surface, up to 5 mm."""
    from vtkmodules.vtkCommonCore import reference

    shoot = _locator(surface).IntersectWithLine  # type: ignore[attr-defined]
    along = reference(0.0)
    found = []
    for point, normal in zip(*_on(surface, 3000), strict=True):
        hit = shoot(
            point - 0.01 * normal, point - 5 * normal, 1e-6, along, [0.0] * 3, [0.0] * 3, reference(0)
        )
        found.append(0.01 + 4.99 * float(along) if hit else 5.0)
    return np.array(found)


def _printing(bench: Bench, name: str) -> Figures:
    result = _case(bench, name)[1]
    started = time.process_time()
    jaws = print_models(result, bench.file("prints", name), overwrite=True).jaws
    seconds = time.process_time() - started
    mask = jaw_mask(result.labels, MANDIBLE)
    printed = jaws["mandible"].surfaces["mandible.stl"]
    assert mask is not None
    exact = mask_surface(mask)
    figures: Figures = {
        "cpu_seconds": seconds,
        "mandible_mean_mm": [
            _distances_mm(_on(a, 3000)[0], b).mean() for a, b in ((printed, exact), (exact, printed))
        ],
    }
    for key, jaw in jaws.items():
        surface = jaw.surfaces[f"{key}.stl"]
        figures[key] = {
            "parts": [(part.file, part.volume_mm3) for part in jaw.parts],
            "triangles": len(surface.triangles),
            "self_crossings": len(crossing_triangles(surface, surface)),
            "wall_least_and_1_percent_mm": np.percentile(_walls_mm(surface), (0, 1)).tolist(),
        }
    return figures


def _meshes(bench: Bench, name: str) -> Figures:
    smooth = build_surfaces(_case(bench, name)[1].labels)
    light = lightened(smooth)
    errors = np.concatenate(
        [_distances_mm(s.vertices_mm[:: 1 + len(s.vertices_mm) // 3000], light[v]) for v, s in smooth.items()]
    )
    moved = [KDTree(smooth[v].vertices_mm).query(s.vertices_mm)[0] for v, s in light.items()]
    return {
        "triangles_before_after": [sum(len(s.triangles) for s in both.values()) for both in (smooth, light)],
        "error_mean_and_largest_mm": [errors.mean(), errors.max()],
        "retreat_largest_mm": float(np.concatenate(moved).max()),
        "crossings": sum(len(crossing_triangles(*pair)) for pair in combinations(light.values(), 2)),
    }


def _repeat(bench: Bench, name: str) -> Figures:
    cases = [_case(bench, name, rescan) for rescan in (None, TURNED)]
    first, second = (measure(result, scan) for scan, result in cases)
    motion = TURNED.motion(cases[0][1])
    figures = {}
    for key, one in first.measurements.items():
        other = second.measurements[key]
        if one.value is not None and other.value is not None:
            figures[key] = [
                round(one.value, 2),
                round(other.value - one.value, 2),
                *{*one.doubtful, *other.doubtful},
            ]
    points = {}
    for label, point in first.result.landmarks.items():
        if point.position_mm and (again := second.result.landmarks[label].position_mm):
            points[label] = round(float(np.linalg.norm(apply(motion, point.position_mm) - again)), 2)
    teeth = {tooth.value: tooth.centre_mm for tooth in cases[1][1].anatomy.teeth}
    kept = [
        bool(tooth.value in teeth and np.linalg.norm(apply(motion, tooth.centre_mm) - teeth[tooth.value]) < 3)
        for tooth in cases[0][1].anatomy.teeth
    ]
    return {
        "value_change_and_doubts": figures,
        "landmarks_mm": points,
        "same_numbers": [sum(kept), len(kept)],
    }


def _compare(bench: Bench, name: str, first: Rescan | None, second: Rescan) -> Figures:
    source = _case(bench, name)[1]
    one, before = _case(bench, name, first)
    other, after = _case(bench, name, second)
    started = time.process_time()
    change = compare_scans(one, other, first_result=before, second_result=after)
    seconds = time.process_time() - started
    teeth = np.array([point for label in TEETH if (point := source.landmarks[label].position_mm)])
    start = teeth if first is None else apply(first.motion(source), teeth)
    misses = apply(change.first_to_second, start) - apply(second.motion(source), teeth)
    left, back, up = change.axes @ forward(source) * second.advance_mm
    true_mm = {"maxilla": np.zeros(3), "mandible": np.array([-back, left, up])}
    return {
        "reference": change.reference,
        "agreement": change.agreement,
        "cpu_seconds": seconds,
        "largest_miss_at_teeth_mm": np.linalg.norm(misses, axis=1).max(),
        "jaw_miss_mm": {k: np.linalg.norm(m.shift_mm - true_mm[k]) for k, m in change.jaws.items()},
        "jaw_turn_deg": {k: m.angle_deg for k, m in change.jaws.items()},
        "landmarks_mm": {k: f"{m.distance_mm:.2f} {m.how}" for k, m in change.landmarks.items()},
    }


def _strangers(bench: Bench) -> Figures:
    (one, before), (other, after) = (_case(bench, name) for name in SCANS)
    try:
        return {"accepted": compare_scans(one, other, first_result=before, second_result=after).agreement}
    except InputError as refusal:
        return {"refused": str(refusal)}


def _kept(bench: Bench, jobs: dict[str, Callable[[], Figures]]) -> Figures:
    return {name: bench.kept(name, job) for name, job in jobs.items()}


def printing(bench: Bench) -> Figures:
    jobs = {"print": _printing, "meshes": _meshes}
    return _kept(
        bench, {f"{k}-{name}": partial(job, bench, name) for k, job in jobs.items() for name in SCANS}
    )


def measuring(bench: Bench) -> Figures:
    return _kept(bench, {f"repeat-{name}": partial(_repeat, bench, name) for name in SCANS})


def comparing(bench: Bench) -> Figures:
    return _kept(
        bench,
        {
            "compare-turned": partial(_compare, bench, SCANS[0], None, TURNED),
            "compare-turned-ct": partial(_compare, bench, SCANS[1], None, TURNED),
            "compare-small": partial(_compare, bench, SCANS[0], *SMALL),
            "compare-advanced": partial(_compare, bench, SCANS[0], None, ADVANCED),
            "compare-strangers": partial(_strangers, bench),
        },
    )
