"""What the locating network learns from: painted heads, generated scans and real CTs, at low resolution."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from CBCTJawSegLib.core.filters import downsample
from CBCTJawSegLib.core.intensity import normalise, to_bytes
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import JAWS, LOWER_TEETH, MANDIBLE, MAXILLA, OTHER_DENSE, UPPER_TEETH
from CBCTJawSegLib.geometry import Grid, Volume

from ..generator.generate import HELD_OUT_SEEDS, someone
from ..generator.person import Person, with_the_cts_own_mandible
from ..generator.phantom import painted_head, real_head
from ..generator.truth import CANAL, UNKNOWN

GREY_MM = 1.5
SHARES_MM = 3.0
COORDINATES_MM = 6.0
WHOLE_HEAD = Grid.spanning((-96, -62, -78), (96, 170, 125), GREY_MM)
SHARES = ("skull", "mandible", "other_bone", "unknown", "seen", "seen_unknown")
"""Nothing is learned of the bone where it is "unknown", or of the field where that is "seen_unknown"."""
_LABELS = ((MAXILLA, UPPER_TEETH), (MANDIBLE, LOWER_TEETH, CANAL), (OTHER_DENSE,), (UNKNOWN,))


@dataclass(frozen=True, eq=False)
class CoarseHead:
    """A head, or the part of one that a scan holds.

    Attributes:
        grey: Normalised grey values, in 8 bits.
        shares: The share of each voxel, from 0 to 255, that is each of SHARES.
        model_mm: For each voxel, the model's coordinates if it moves with the skull and with the mandible.
        pose: The matrix from the model to this head's skull.
        is_scan: Whether it has a field of view and a tilt already.
    """

    grey: Volume
    shares: Volume
    model_mm: Volume
    pose: np.ndarray
    is_scan: bool

    @classmethod
    def of_painted(
        cls, grey: Volume, labels: np.ndarray, seen: Volume, person: Person, *, is_scan: bool
    ) -> "CoarseHead":
        tables = [np.isin(np.arange(256), values).astype(np.float32) for values in _LABELS]
        shares = [downsample(grey.with_array(labels), SHARES_MM, convert=table.take) for table in tables]
        seen = Resampler(shares[0].grid).values(seen)
        arrays = [*(share.array for share in shares), seen.array, np.zeros_like(seen.array)]
        pose = person.head["upper"].pose
        return cls.of(
            grey, seen.with_array(np.stack(arrays, -1)), model_coordinates(person, grey.grid), pose, is_scan
        )

    @classmethod
    def of(
        cls, grey: Volume, shares: Volume, model_mm: Volume, pose: np.ndarray, is_scan: bool
    ) -> "CoarseHead":
        """From normalised grey values on any grid, and shares from 0 to 1."""
        coarse = downsample(grey, GREY_MM)
        in_bytes = shares.with_array((255 * shares.array.clip(0, 1) + 0.5).astype(np.uint8))
        return cls(coarse.with_array(to_bytes(coarse.array)), in_bytes, model_mm, pose, is_scan)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        arrays = (
            self.grey.to_arrays("grey")
            | self.shares.to_arrays("shares")
            | self.model_mm.to_arrays("model_mm")
        )
        with (draft := path.with_suffix(".partial")).open("wb") as file:
            np.savez(file, allow_pickle=False, pose=self.pose, is_scan=self.is_scan, **arrays)
        draft.replace(path)


def model_coordinates(person: Person, grid: Grid) -> Volume:
    coarse = grid.scaled(COORDINATES_MM / grid.spacing_mm)
    coarse = coarse.crop(tuple(slice(-1, n + 1) for n in coarse.shape))
    return Volume(np.concatenate([person.in_model(jaw, coarse.points_mm()) for jaw in JAWS], axis=-1), coarse)


def whole_head(sources: Path, seed: int) -> CoarseHead:
    """An imagined person's head, upright and not scanned. One in eight is a real CT, only reshaped."""
    person = someone(sources, seed, upright=True)
    if seed % 8 == 0:
        person = with_the_cts_own_mandible(person)
        canvas = real_head(person, WHOLE_HEAD)
    else:
        canvas = painted_head(person, WHOLE_HEAD)
    grey = normalise(Volume(canvas.hu.clip(-1000, 5000), WHOLE_HEAD)).grey
    coarse = WHOLE_HEAD.scaled(2)
    head = person.head["upper"]
    in_ct = head.source.maps["hu"].grid.contains(head.to_source(coarse.points_mm()))
    return CoarseHead.of_painted(
        grey, canvas.labels, Volume(in_ct * np.float32(1), coarse), person, is_scan=False
    )


def coarse_heads_in(work: Path, kind: str, *, held_out: bool) -> list[CoarseHead]:
    """Those of a kind, "head", "scan" or "ct", that are there now. One real CT in ten is held out."""
    heads = []
    for path in sorted(work.glob(f"coarse/{kind}-*.npz")):
        number = int(path.stem.rpartition("-")[2])
        if (number % 10 == 0 if kind == "ct" else number >= HELD_OUT_SEEDS) == held_out:
            heads.append(_load(path))
    return heads


@cache
def _load(path: Path) -> CoarseHead:
    with np.load(path) as stored:
        grey, shares, model_mm = (Volume.from_arrays(stored, name) for name in ("grey", "shares", "model_mm"))
        return CoarseHead(grey, shares, model_mm, stored["pose"], bool(stored["is_scan"]))
