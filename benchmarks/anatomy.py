"""Numbered teeth, canals and air, on scans painted from people whom training left out."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from CBCTJawSegLib import InputError, Result, segment
from CBCTJawSegLib.anatomy.teeth import COARSEST_VOXEL_MM
from CBCTJawSegLib.anatomy.tubes import centre_line
from CBCTJawSegLib.core.filters import blur, dilate, signed_distance_mm
from CBCTJawSegLib.core.numerics.labels import dice
from CBCTJawSegLib.core.sampling import Resampler, sample
from CBCTJawSegLib.core.structures import EXTRAS, MANDIBLE, MAXILLA, PHARYNX, SINUSES
from CBCTJawSegLib.geometry import Volume, apply
from tools.generator.bones import paint_bone
from tools.generator.canals import canals_of
from tools.generator.generate import HELD_OUT_SEEDS, Generated, generate, someone
from tools.generator.rows import teeth_of
from tools.generator.scanner import Protocol, scan
from tools.generator.truth import CANAL, SINUS, Canvas
from tools.generator.truth import PHARYNX as TRUE_PHARYNX
from tools.training.tissues import TIP_MM, thin_walls

from .bench import Bench, Figures
from .real_cbct import read

GENERATED = range(HELD_OUT_SEEDS + 501, HELD_OUT_SEEDS + 513)
NUMBERED_JAWS = range(3)
VOXEL_MM = 0.4
FDI = {11 + 8 * quadrant + n: 10 * quadrant + 11 + n for quadrant in range(4) for n in range(8)}
FDI |= {41: 46, 42: 47, 9: 37}
"""For the values of ``numbered-jaws``. Its lower right molars are renumbered, and its crown is tooth 37's."""


@dataclass(frozen=True)
class Painted:
    """A scan, with its teeth by number, points along its canals, and its air spaces if they are known."""

    scan: Volume
    teeth: Volume
    canals_mm: np.ndarray
    air: Volume | None = None
    made: Generated | None = None

    @classmethod
    def of(cls, made: Generated) -> "Painted":
        """Milk teeth and buried teeth are left out of the truth, and so is whatever is smeared."""
        truth = made.truth
        erupted = [one.number for one in teeth_of(made.person) if one.state == "erupted" and one.number < 50]
        teeth = truth.teeth * (np.isin(truth.teeth, erupted) & (made.seen >= 0.5))
        line = np.concatenate([canal.line_mm for canal in canals_of(made.person)])
        near_canal = Volume(dilate(truth.labels == CANAL, 2).view(np.uint8), truth.grid)
        return cls(
            made.scan, Volume(teeth, truth.grid), line[sample(near_canal, line, outside=0) > 0.5], made=made
        )


def generated(bench: Bench, seed: int) -> Painted:
    centre = someone(bench.sources, seed).place("upper", np.array([0.0, 14, -2]))
    made = generate(bench.sources, seed, centre_mm=centre, diameter_mm=105, height_mm=80, voxel_mm=VOXEL_MM)
    return Painted.of(made)


def fine_parts(result: Result, made: Generated) -> Figures:
    """Count the voxels that were found and that are true, of thin walls, root tips and air spaces."""
    truth = made.truth
    onto = Resampler(truth.grid)
    labels, teeth, air = (
        onto.labels(Volume.of(image)).array
        for image in (result.labels, result.extras["teeth"], result.extras["air"])
    )
    seen = made.seen >= 0.5
    walls = thin_walls(truth.labels) & seen
    tips = np.zeros(seen.shape, bool)
    for tooth in teeth_of(made.person):
        box = truth.grid.box_around(tooth.corners_mm(), 1)
        own = truth.teeth[box] == tooth.number
        along_mm = tooth.along_mm(apply(truth.grid.crop(box).index_to_mm, np.argwhere(own)))
        if tooth.state == "erupted" and along_mm.max(initial=0) > tooth.length_mm - TIP_MM:
            tips[box][own] = seen[box][own] & (along_mm > along_mm.max() - TIP_MM)
    counts = {
        "thin walls found": (walls & (labels > 0), walls),
        "root tips found": (tips & (teeth > 0), tips),
    }
    sums = {name: [int(mask.sum()) for mask in masks] for name, masks in counts.items()}
    for name, values, label in (("sinus", [*SINUSES.values()], SINUS), ("pharynx", [PHARYNX], TRUE_PHARYNX)):
        found = np.isin(air, values) & seen
        true = (truth.labels == label) & seen
        found &= true.any()  # A dry skull has no air spaces to compare with.
        sums[f"{name} Dice"] = [2 * int((found & true).sum()), int(found.sum() + true.sum())]
    return sums


def numbered_jaws(bench: Bench, seed: int) -> Painted:
    """Its labels, painted with the generator's bone and scanned by its scanner."""
    source = Volume.of(read(bench, "test-only/numbered-jaws")).upright()
    rng = np.random.default_rng(seed)
    protocol = Protocol(np.array([-3.0, -80, -2]), 88, 64, VOXEL_MM, reach=1.3, haze_hu=0)
    canvas = Canvas.blank(protocol.grid)
    person = someone(bench.sources, HELD_OUT_SEEDS + seed)
    onto = Resampler(canvas.grid)

    def distance_mm(values: Iterable[int]) -> np.ndarray:
        mask = source.with_array(np.isin(source.array, list(values)))
        return onto.values(blur(signed_distance_mm(mask), 0.35)).array

    def paint(away_mm: np.ndarray, hu: float) -> None:
        canvas.hu[...] += canvas.inside(away_mm) * (hu - canvas.hu)

    teeth = onto.labels(
        source.with_array(np.array([FDI.get(n, 0) for n in range(256)], np.uint8)[source.array])
    )
    pulps = [n for n in np.unique(source.array) if n > 45]
    for _ in range(5):
        teeth = teeth.with_array(np.where(teeth.array > 0, teeth.array, dilate(teeth.array, 1)))
    to_teeth = distance_mm([*FDI, *pulps])
    to_sinus = distance_mm((5, 6))
    to_canal = distance_mm((3, 4))
    roots = np.where(teeth.array > 30, 9, to_teeth + 0.3), np.where(teeth.array > 30, to_teeth + 0.3, 9)
    canvas.hu[...] = 40
    skull = np.minimum.reduce([distance_mm([2]), to_sinus - 0.7, roots[0]])
    paint_bone(canvas, person, "upper", MAXILLA, skull, teeth_mm=to_teeth)
    paint_bone(
        canvas,
        person,
        "lower",
        MANDIBLE,
        np.minimum(distance_mm((1, 3, 4, 43, 44, 45)), roots[1]),
        teeth_mm=to_teeth,
    )
    paint(np.maximum(to_canal - 0.45, -to_canal), rng.uniform(400, 900))
    paint(to_canal, 40)
    paint(to_teeth, person.cortex_hu * 1.1)
    paint(
        np.maximum.reduce([to_teeth, -1.2 - to_teeth, 1.5 - np.minimum(distance_mm([1]), distance_mm([2]))]),
        person.cortex_hu * 1.7,
    )
    paint(distance_mm(pulps), 250)
    paint(np.minimum(to_sinus, distance_mm([7])), -1000)
    hu, seen = scan(
        protocol,
        canvas.hu,
        lambda grid: Resampler(grid).values(Volume(canvas.hu, canvas.grid), outside=-300).array,
        rng,
    )
    air = np.zeros(256, np.uint8)
    air[[6, 5, 7]] = *SINUSES.values(), PHARYNX
    inside = onto.values(source.with_array(np.isin(source.array, (3, 4)).astype(np.float32))).array > 0.5
    canal = apply(canvas.grid.index_to_mm, np.argwhere(inside & (seen > 0)))
    line = np.array([canal[near].mean(axis=0) for near in KDTree(canal).query_ball_point(canal[::15], 3.0)])
    return Painted(
        hu.with_array(np.where(seen > 0, hu.array, -3000).astype(np.int16)),
        teeth.with_array(teeth.array * (to_teeth < 0) * (seen > 0)),
        line,
        onto.labels(source.with_array(air[source.array]), where=seen > 0),
    )


def score(result: Result, truth: Painted) -> Figures:
    """A tooth has the right number if most of what was found of it has that number."""
    onto = Resampler(truth.teeth.grid)
    true = truth.teeth.array
    found = onto.labels(Volume.of(result.extras["teeth"])).array
    guessed = {tooth.value for tooth in result.anatomy.teeth if tooth.guess}
    either = (found > 0) | (true > 0)
    found = found[either]
    true = true[either]
    numbers = np.flatnonzero(np.bincount(true)[1:] * np.prod(onto.grid.spacing_mm) > 60) + 1
    given = {int(n): int(np.bincount(found[true == n], minlength=2)[1:].argmax() + 1) for n in numbers}
    figures: Figures = {
        "teeth": len(given),
        "wrong": {n: value for n, value in given.items() if value != n},
        "unmarked": [n for n, value in given.items() if value != n and value not in guessed],
        "dice": [round(dice(found == n, true == n), 3) for n in given],
        "canals": [],
    }
    for canal in result.anatomy.canals if len(truth.canals_mm) else ():
        line, seen = centre_line(canal)
        away_mm = KDTree(truth.canals_mm).query(line)[0]
        figures["canals"].append(
            [float(away_mm.mean()), float(seen.mean()), float(away_mm[seen].max(initial=0))]
        )
    if truth.air is not None:
        air = onto.labels(Volume.of(result.extras["air"])).array
        figures["air"] = {
            s.key: dice(air == value, truth.air.array == value) for value, s in EXTRAS["air"].items()
        }
    return figures


def run(bench: Bench) -> Figures:
    def measure(make: partial[Painted]) -> Figures:
        painted = make()
        if painted.scan.grid.spacing_mm.max() > COARSEST_VOXEL_MM:
            return {"refused": "The slices are too thick for single teeth."}
        try:
            result = segment(painted.scan.to_image(), structures="all")
        except InputError as refusal:
            return {"refused": str(refusal)}
        return score(result, painted) | {"fine": fine_parts(result, painted.made) if painted.made else {}}

    table = {}
    for make, seeds in ((generated, GENERATED), (numbered_jaws, NUMBERED_JAWS)):
        every = [
            bench.kept(f"{make.__name__}-{seed}", partial(measure, partial(make, bench, seed)))
            for seed in seeds
        ]
        rows = [row for row in every if "refused" not in row]
        canals = np.array([canal for row in rows for canal in row["canals"]]).reshape(-1, 3)
        table[make.__name__] = {
            "scans": len(every),
            "refused": len(every) - len(rows),
            "teeth": sum(row["teeth"] for row in rows),
            "wrong": sum(len(row["wrong"]) for row in rows),
            "wrong_and_no_guess": sum(len(row["unmarked"]) for row in rows),
            "dice": float(np.mean([one for row in rows for one in row["dice"]])),
            "canals_drawn": len(canals),
            "canal_mean_mm": float(canals[:, 0].mean()),
            "share_seen": float(canals[:, 1].mean()),
            "canals_seen_over_2_mm_off": int((canals[:, 2] > 2).sum()),
            "air": [row["air"] for row in rows if "air" in row],
            **{
                name: float(np.divide(*np.sum([row["fine"][name] for row in rows], axis=0)))
                for name in rows[0]["fine"]
            },
        }
    return table
