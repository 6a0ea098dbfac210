"""Implant sites: against the truth of generated scans, and from scan to scan of real ones."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

from CBCTJawSegLib import InputError, Result, find_sites, segment
from CBCTJawSegLib.anatomy.cephalometry.field import Field
from CBCTJawSegLib.anatomy.cephalometry.measurements import Measurements
from CBCTJawSegLib.anatomy.reliability import Caveats
from CBCTJawSegLib.anatomy.workup.ridge import Jaw, measure_section
from CBCTJawSegLib.anatomy.workup.types import Site
from CBCTJawSegLib.core.filters import dilate
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.result import Canal
from CBCTJawSegLib.core.structures import MANDIBLE, MAXILLA
from CBCTJawSegLib.geometry import Grid, Volume, about
from tools.generator.canals import canals_of
from tools.generator.generate import HELD_OUT_SEEDS, Generated, scanned, someone
from tools.generator.rows import teeth_of
from tools.generator.truth import CANAL

from .bench import Bench, Figures
from .real_cbct import CBCT, clean_result, read
from .spoiling import moved, painted_over

SEEDS = range(HELD_OUT_SEEDS + 3001, HELD_OUT_SEEDS + 3021)
REMOVED = 5
PAINTED_OUT = (15, 21, 26, 36, 45, 46)
"""The real CBCT has no gap, so these teeth are painted out of it."""
REPEATS = 8
_STATUS_OF = {"erupted": "present", "buried": "unerupted", "implant": "implant"}


def with_gaps(bench: Bench, seed: int) -> Generated | None:
    """Return a scan of an adult who has lost a few more teeth, or None for a child."""
    person = someone(bench.sources, seed)
    if person.is_child:
        return None
    rng = np.random.default_rng(seed)
    lost = rng.choice([tooth.number for tooth in teeth_of(person) if tooth.kind < 8], REMOVED, replace=False)
    teeth = [replace(one, state="healed") if one.number in lost else one for one in teeth_of(person)]
    field: Figures = {
        "centre_mm": person.place("upper", np.array([0.0, 8, -3])),
        "diameter_mm": 90,
        "height_mm": 84,
    }
    return scanned(
        replace(person, given_teeth=tuple(teeth)), painted=True, voxel_mm=rng.uniform(0.3, 0.4), **field
    )


def true_figures(made: Generated, site: Site) -> Measurements:
    """Measure the true bone and the true canal at a site's place. Tests check the measuring itself."""
    truth = made.truth
    is_upper = site.place.jaw == "upper"
    bone = np.isin(truth.labels, [MAXILLA] if is_upper else [MANDIBLE, CANAL])
    course = canals_of(made.person)[site.place.side == "Left"]
    canal = Canal(
        site.place.side, tuple(map(tuple, course.line_mm)), (True,) * len(course.line_mm), course.radius_mm
    )
    own, teeth = (Volume(mask.view(np.uint8), truth.grid) for mask in (bone, truth.teeth > 0))
    return measure_section(
        Jaw(own, teeth, Field.of_grid(truth.grid), canal), site.place, 0.0, Caveats()
    ).figures


def _differences(found: Measurements, reference: Measurements) -> list[list]:
    """Return the kind, the difference and any mark of each height and width that both give."""
    return [
        [key.split("_")[0], round(float(one.value - other.value), 2), bool(one.doubtful or other.doubtful)]
        for key, one in found.items()
        if key.startswith(("height", "width")) and one.value is not None
        if (other := reference[key]).value is not None
    ]


def _summary(rows: list[list], tolerance_mm: float) -> Figures:
    figures = {}
    for kind in ("height", "width"):
        for name, is_marked in (("unmarked", False), ("marked", True)):
            if sizes_mm := [abs(mm) for one, mm, marked in rows if one == kind and marked == is_marked]:
                figures[f"{kind}, {name}"] = {
                    "count": len(sizes_mm),
                    f"within {tolerance_mm:g} mm": int(sum(mm <= tolerance_mm for mm in sizes_mm)),
                    "median and largest": np.percentile(sizes_mm, (50, 100)).round(2).tolist(),
                }
    return figures


def generated(bench: Bench) -> Figures:
    def measure(seed: int) -> Figures:
        if (made := with_gaps(bench, seed)) is None:
            return {}
        try:
            found = find_sites(segment(made.scan.to_image()))
        except InputError as refusal:
            return {"refused": str(refusal)}
        true = {
            tooth.number: _STATUS_OF[tooth.state]
            for tooth in teeth_of(made.person)
            if tooth.state in _STATUS_OF
        }
        chart = [
            f"{true.get(number, 'missing')} -> {place.status}{'?' * bool(place.remark)}"
            for number, place in found.chart.items()
        ]
        rows = [
            row
            for site in found.sites.values()
            for row in _differences(site.figures, true_figures(made, site))
        ]
        return {"chart": chart, "rows": rows, "sites": len(found.sites)}

    every = [bench.kept(f"sites-{seed}", partial(measure, seed)) for seed in SEEDS]
    scans = [one for one in every if "rows" in one]
    return {
        "scans": len(scans),
        "refused": sum("refused" in one for one in every),
        "sites": sum(one["sites"] for one in scans),
        "chart": dict(sorted(Counter(cell for one in scans for cell in one["chart"]).items())),
        **_summary([row for one in scans for row in one["rows"]], 1.0),
    }


def without_teeth(scan: Volume, result: Result, numbers: tuple[int, ...]) -> Volume:
    """Paint teeth out of a scan: the crowns with soft tissue, and the roots with grainy bone."""
    rng = np.random.default_rng(0)
    teeth = Volume.of(result.extras["teeth"])
    jaws = np.isin(Volume.of(result.labels).array, (MAXILLA, MANDIBLE)) & (teeth.array == 0)
    level = float(np.median(scan.array[jaws]))
    grey = scan.array
    for number in numbers:
        box = teeth.grid.box_around(teeth.with_array(teeth.array == number).nonzero_mm(), 8)
        around = ndimage.gaussian_filter(jaws[box].astype(np.float32), 4)
        around /= ndimage.gaussian_filter((teeth.array[box] == 0).astype(np.float32), 4) + 1e-6
        own = teeth.array[box] == number
        crown = np.zeros(grey.shape, bool)
        crown[box] = dilate(own & (around < 0.3), 4) & (own | (teeth.array[box] == 0)) & ~jaws[box]
        grey = painted_over(grey, crown, level, rng)
        grain = ndimage.gaussian_filter(rng.standard_normal(own.shape), 1)
        root = dilate(own, 1) & ~crown[box] & (own | jaws[box])
        marrow = np.percentile(grey[box][jaws[box] & dilate(root, 4)], 35)
        grey[box][root] = (marrow * (1 + 0.06 * grain / grain.std()))[root]
    return scan.with_array(grey)


def turned(scan: Volume, centre_mm: np.ndarray, seed: int) -> Volume:
    """Return a field of 10 x 10 cm, turned by up to 15 degrees about each axis, with new noise."""
    rng = np.random.default_rng(seed)
    turn = rotation(*rng.uniform(-15, 15, 3))
    grid = Grid.spanning([-52] * 3, [52] * 3, float(scan.grid.spacing_mm.min()))
    grey = moved(scan, about(np.zeros(3), turn, -turn @ centre_mm), grid)
    grey += 0.03 * np.percentile(grey, 95) * rng.standard_normal(grey.shape, np.float32)
    return Volume(grey.round().astype(np.int16), grid)


def repeated(bench: Bench) -> Figures:
    """Each figure is held against its median over the turned scans."""

    def measure() -> Figures:
        result = clean_result(bench, CBCT)
        scan = without_teeth(Volume.of(read(bench, CBCT)), result, PAINTED_OUT)
        centre_mm = np.mean([tooth.centre_mm for tooth in result.anatomy.teeth], axis=0)
        runs = [
            find_sites(segment(turned(scan, centre_mm, seed).to_image())).sites for seed in range(REPEATS)
        ]
        rows = []
        for number in PAINTED_OUT:
            every = [sites[number].figures for sites in runs if number in sites]
            medians = {}
            for key, figure in every[0].items():
                values = [one[key].value for one in every if one[key].value is not None]
                medians[key] = replace(
                    figure, value=float(np.median(values)) if values else None, doubtful=()
                )
            rows += [row for figures in every for row in _differences(figures, medians)]
        return {"sites": Counter(str(number) for sites in runs for number in sites), **_summary(rows, 0.5)}

    return bench.kept("sites-repeated", measure)
