"""Each kind of tooth's usual place and size, from the dentitions. The numbering compares teeth with these."""

from pathlib import Path

import numpy as np

from CBCTJawSegLib.anatomy.arch import Shape
from CBCTJawSegLib.core.structures import JAWS
from CBCTJawSegLib.geometry import apply

from ..generator.generate import sources_of
from ..generator.source import Source, to_mm


def numbered_teeth(arch: Source) -> dict[int, Shape]:
    ((jaw, warp),) = arch.warps.items()
    teeth = {}
    for number, frame in arch.frames.items():
        distance = arch.maps[f"tooth{number}"]
        voxels = np.argwhere(to_mm(distance.array) < 0).astype(np.float32)
        points = apply(frame @ distance.grid.index_to_mm, voxels)
        teeth[number] = Shape(points, float(np.prod(distance.grid.spacing_mm)), jaw, warp)
    return teeth


def write_statistics(sources: Path, output: Path) -> None:
    arrays = {}
    for jaw in JAWS:
        teeth = [
            pair for arch in sources_of(sources, jaw, held_out=False) for pair in numbered_teeth(arch).items()
        ]
        kinds = [[shape for number, shape in teeth if number % 10 == kind] for kind in range(1, 9)]
        arrays[f"{jaw}_along_mm"] = np.array([np.median([abs(s.along_mm) for s in kind]) for kind in kinds])
        arrays[f"{jaw}_features"] = np.array(
            [np.median([s.features for s in kind], axis=0) for kind in kinds]
        )
    np.savez(output, allow_pickle=False, **arrays)
