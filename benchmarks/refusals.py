"""Is every upright scan of jaws taken, however awkward, and every other scan refused?"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
from scipy import ndimage

from CBCTJawSegLib import InputError, Parameters
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.geometry import Grid, Volume, about, apply
from CBCTJawSegLib.registration.alignment import align_head

from .bench import Bench, Figures
from .real_cbct import CBCT, CT, read

MOUTHS_MM = {CBCT: (90.0, 66.0, 50.0), CT: (-115.0, 77.0, -93.0)}
"""Model-labelled: the point between the arches of each real scan."""
VOXEL_MM = 0.8
FIELDS_MM = ((50, 50), (60, 60), (80, 50), (80, 80), (120, 90), (160, 130))
"""Diameters and heights."""
AWKWARD = 30
"""Versions of each real scan."""
TURNS_DEG = ((0, 180, 0), (0, 0, 180), (180, 0, 0), (90, 0, 0), (-90, 0, 0), (0, 0, 90), (0, -90, 0))
SCALES = (0.5, 2.0)
NO_JAWS_MM = {"vault": (0, 70, 105), "back of the head": (0, 125, 60), "neck": (0, 95, -25)}
"""The centres of fields without jaws, from the mouth."""
Case = tuple[str, str, Callable[[], Volume]]


def field_of(scan: Volume, centre_mm: np.ndarray, size_mm: tuple[int, int], tilt_deg: np.ndarray) -> Volume:
    """A cylinder, in which the head is tilted. Both real scans have air at 0, which also pads it."""
    half_mm = np.array([size_mm[0], *size_mm]) / 2
    grid = Grid.spanning(-half_mm, half_mm, VOXEL_MM)
    to_scan = about(np.zeros(3), rotation(*tilt_deg).T, centre_mm)
    field = Resampler(grid, partial(apply, to_scan)).values(scan, outside=0)
    field.array[~_in_cylinder(grid)] = 0
    return field


def _in_cylinder(grid: Grid) -> np.ndarray:
    return np.linalg.norm(grid.points_mm()[..., :2], axis=-1) < grid.corners_mm()[:, 0].max()


def awkward(scan: Volume, mouth_mm: np.ndarray, seed: int) -> Volume:
    """In any field and tilt; and in turn as it is, moved during the scan, or with padding of two values."""
    rng = np.random.default_rng(seed)
    size_mm = FIELDS_MM[seed // 3 % len(FIELDS_MM)]
    off_centre_mm = rng.uniform(-1, 1, 3) * ((22, 10, 12) if size_mm[0] < 70 else (5, 5, 10))
    centre_mm = mouth_mm + off_centre_mm + np.array([0, max(size_mm[0] / 2 - 38, 0), 0])
    tilt_deg = rng.uniform(-1, 1, 3) * (30, 20, 20)
    field = field_of(scan, centre_mm, size_mm, tilt_deg)
    inside = _in_cylinder(field.grid)
    bright = np.percentile(field.array, 99)
    if seed % 3 == 1:
        moved = field_of(scan, centre_mm + rng.normal(0, 1.2, 3), size_mm, tilt_deg + rng.normal(0, 1.5, 3))
        field.array[...] = (field.array + moved.array) / 2
    field.array[inside] += rng.normal(0, 0.02 * bright, inside.sum())
    if seed % 3 == 2:
        ring = ndimage.binary_dilation(inside, iterations=6) & ~inside
        field.array[~inside] = rng.choice([-3000, -200])
        field.array[ring] = rng.uniform(0, 0.3) * bright
    return field


def misstored(field: Volume, linear: np.ndarray) -> Volume:
    """The same voxels under a wrong header."""
    return Volume(field.array, Grid(field.grid.shape, about(np.zeros(3), linear) @ field.grid.index_to_mm))


def cases(bench: Bench) -> Iterator[Case]:
    """Each scan's group and name, and a function that makes it."""
    for name, mouth in MOUTHS_MM.items():
        scan = Volume.of(read(bench, name)).upright()
        scan = scan.with_array(scan.array.astype(np.float32, order="C"))
        mouth_mm = np.array(mouth)
        short = name.split("/")[1]
        first_seed = AWKWARD * (name == CT)
        for seed in range(first_seed, first_seed + AWKWARD):
            yield "upright", f"{short}-{seed}", partial(awkward, scan, mouth_mm, seed)
        fields = {
            size: field_of(scan, mouth_mm + np.array([0, size[0] / 2 - 35, 0]), size, np.zeros(3))
            for size in ((50, 50), (120, 90))
        }
        for size, turn in product(fields, TURNS_DEG):
            yield (
                "turned over",
                f"{short}-{size[0]}-{turn}",
                partial(misstored, fields[size], rotation(*turn)),
            )
        for scale in SCALES:
            yield "mis-scaled", f"{short}-{scale}", partial(misstored, fields[120, 90], scale * np.eye(3))
        for place, offset_mm in NO_JAWS_MM.items():
            yield (
                "no jaws",
                f"{short}-{place}",
                partial(field_of, scan, mouth_mm + offset_mm, (60, 50), np.zeros(3)),
            )


def run(bench: Bench) -> Figures:
    """Only the steps up to the registration are run, since no later step refuses a scan."""

    def measure(make: Callable[[], Volume]) -> Figures:
        try:
            align_head(make().to_image(), Parameters())
        except InputError as refusal:
            return {"outcome": "refused", "why": str(refusal)}
        return {"outcome": "taken"}

    outcomes = (
        f"{group}, {bench.kept(f'refusal-{name}', partial(measure, make))['outcome']}"
        for group, name, make in cases(bench)
    )
    return dict(Counter(outcomes))
