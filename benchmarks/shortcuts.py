"""What the fusion's shortcuts cost: the defaults against Eq. 1 at every 0.4 mm voxel, on sample blocks."""

from functools import cache

import numpy as np
import SimpleITK as sitk

from CBCTJawSegLib import Parameters
from CBCTJawSegLib.atlases.layers import Placement
from CBCTJawSegLib.atlases.patient import carry_all, generated
from CBCTJawSegLib.filters import shrink
from CBCTJawSegLib.fusion.fuse import fuse
from CBCTJawSegLib.geometry import Volume
from CBCTJawSegLib.model.templates import templates
from CBCTJawSegLib.prepare import prepare
from CBCTJawSegLib.sampling import Resampler
from CBCTJawSegLib.structures import JAW_OF, MANDIBLE, MAXILLA
from CBCTJawSegLib.threads import using_threads

from .bench import Bench, Figures

BLOCKS, SIDE, MARGIN = 24, 10, 13
"""Half the blocks are on each jaw's surface. The margin holds the patches and windows."""


def run(bench: Bench) -> Figures:
    with using_threads(None):
        return _measure(bench)


def _measure(bench: Bench) -> Figures:
    case, parameters, rng = (
        bench.simulated(1),
        Parameters(method="sparse"),
        np.random.default_rng(0),
    )
    ready = prepare(Volume.of(sitk.ReadImage(case / "scan.nii.gz")), {}, parameters)
    grey, atlases = ready.scan.grey, [cache(load) for load in generated(parameters)]
    truth = np.array(JAW_OF)[
        Resampler(grey.grid).labels(Volume.of(sitk.ReadImage(case / "truth.nii.gz"))).array
    ]

    def labels(part: Volume, seen: Volume, where: np.ndarray | None) -> np.ndarray:
        placement = Placement(seen.grid, ready.alignment.head, templates().distances_mm)
        aligned, _ = carry_all([placement, placement.through(ready.alignment.teeth)], atlases)
        shares = fuse(seen, aligned, parameters, where=where, exact=where is not None)
        jaws = (shares[0] + shares[5], shares[1] + shares[3], shares[2] + shares[4])
        return np.argmax([Resampler(part.grid).values(seen.holding(share)).array for share in jaws], axis=0)

    found: dict[str, list[np.ndarray]] = {"truth": [], "shortcuts": [], "exact": []}
    inner = (slice(MARGIN, MARGIN + SIDE),) * 3
    for jaw in (MAXILLA, MANDIBLE):
        surface = np.argwhere((truth == jaw) & (np.roll(truth, 1, axis=2) != jaw))
        surface = surface[((surface > 20) & (surface < np.array(truth.shape) - 20)).all(axis=1)]
        for corner in rng.choice(surface, BLOCKS // 2) - SIDE // 2 - MARGIN:
            box = tuple(slice(c, c + SIDE + 2 * MARGIN) for c in corner)
            part = grey.crop(box)
            where = np.zeros(part.grid.shape, bool)
            where[inner] = True
            found["truth"].append(truth[box][inner])
            found["shortcuts"].append(labels(part, shrink(part, parameters.fusion_voxel_mm), None)[inner])
            found["exact"].append(labels(part, part, where)[inner])
    true = np.array(found.pop("truth"))
    return {
        f"{name}_{how}": round(
            2
            * float(
                np.sum((np.array(blocks) == jaw) & (true == jaw))
                / (np.sum(np.array(blocks) == jaw) + np.sum(true == jaw))
            ),
            4,
        )
        for name, jaw in (("maxilla", MAXILLA), ("mandible", MANDIBLE))
        for how, blocks in found.items()
    }
