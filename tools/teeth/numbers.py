"""Model-labelled FDI numbers for the dentitions: by each tooth's place in the aligned arch."""

from pathlib import Path

import numpy as np

from CBCTJawSegLib.anatomy.arch import Shape
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.geometry import apply
from CBCTJawSegLib.model.coordinates import ARCH_CENTRE_MM

from ..appearance.anatomy import Source, to_mm

ANGLES = {"upper": (7, 19, 32, 45, 59, 79, 98, 119), "lower": (4.5, 13.5, 25, 38, 54, 75, 99, 115)}
"""In degrees from the front, for the central incisor to the wisdom tooth."""
LEFT_OUT = {
    "lower-case-01": (15, 22), "lower-case-03": (6, 24), "lower-case-04": (5,), "lower-case-07": (7, 14),
    "lower-case-12": (14,), "lower-case-13": (7,), "lower-case-14": (15,), "lower-case-15": (16,),
    "upper-case-01": (5, 25), "upper-case-07": (18, 27), "upper-case-12": (26,), "upper-case-13": (27, 28),
    "upper-case-14": (27,), "upper-case-15": (19,),
}  # fmt: skip
"""Labels that hold two teeth or a part of one, or that stand between two places."""
SHIFTED = {"lower-case-11": {16: 31, 15: 32, 13: 33, 11: 34, 9: 35, 18: 41}}
"""An arch whose alignment is a tooth off."""
GAP_MM = 0.15
"""The labels leave a gap around each tooth, so the true surface lies about this far outside them."""


def numbered_teeth(path: Path) -> dict[int, tuple[int, Shape]]:
    """By a source's own label: the tooth's number and its shape."""
    source, jaw = Source.load(path), path.stem.partition("-")[0]
    distance, teeth = source.maps["teeth"], {}
    inside = to_mm(distance.array) < GAP_MM
    labels = Resampler(distance.grid).labels(source.maps["numbers"], where=inside).array
    for label in set(np.unique(labels).tolist()) - {0, *LEFT_OUT.get(path.stem, ())}:
        points = apply(distance.grid.index_to_mm, np.argwhere(labels == label).astype(np.float32))
        x, y, _ = source.warps[jaw].to_model(points[::20]).mean(axis=0)
        place = np.abs(np.array(ANGLES[jaw]) - abs(np.degrees(np.arctan2(x, ARCH_CENTRE_MM[1] - y)))).argmin()
        quadrant = (1 + (x > 0)) if jaw == "upper" else (4 - (x > 0))
        number = SHIFTED.get(path.stem, {}).get(label, int(10 * quadrant + place + 1))
        teeth[label] = number, Shape(points, float(np.prod(distance.grid.spacing_mm)), jaw, source.warps[jaw])
    return teeth
