"""What a result remembers, so that a rerun on the same scan redoes only what an edit can have changed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..convex.refine import Segmentation
from ..core.numerics.warp import Warp
from ..core.sampling import Resampler
from ..core.structures import JAWS
from ..core.system.code import code_digest
from ..core.system.digests import digest
from ..geometry import Arrays, Box, Volume
from ..labelling import Labelled
from ..registration.alignment import Alignment, Automatic
from ..registration.templates import templates

STILL_MM = 0.1
"""The atlases count as unmoved where they have moved less than this."""
BONES = ("maxilla", "mandible")


def key(*things: Any) -> np.ndarray:
    """Equal only for the same things, code and weights."""
    return np.frombuffer(bytes.fromhex(digest(code_digest(), *things)), np.uint8)


@dataclass(frozen=True)
class Memory:
    """The state of an earlier result, and this run's keys: one for its registration, one for its labels."""

    state: Arrays
    registration_key: np.ndarray
    labelling_key: np.ndarray

    def automatic(self) -> Automatic | None:
        if not np.array_equal(self.state.get("registration_key", ()), self.registration_key):
            return None
        warps = {jaw: Warp.from_arrays(self.state, f"automatic_{jaw}") for jaw in JAWS}
        return warps, {jaw: float(self.state[f"bone_fit_{jaw}"]) for jaw in JAWS}

    def labelled(self) -> Labelled | None:
        if not np.array_equal(self.state.get("labelling_key", ()), self.labelling_key):
            return None
        stored = {name: Volume.from_arrays(self.state, f"probability_{name}") for name in BONES}
        labels = Volume.from_arrays(self.state, "labels")
        return Labelled(
            Segmentation(labels.array.copy(), labels.grid, self.state["margins"].copy()),
            {name: v.with_array(v.array / np.float32(255)) for name, v in stored.items()},
        )

    def changed_mm(self, alignment: Alignment) -> np.ndarray:
        """Scan points (n, 3) where the atlases have moved."""
        points = []
        for name, now in _tracks(alignment).items():
            before = self.state[name]
            moved = np.linalg.norm(now - before, axis=1) > STILL_MM
            points += [now[moved], before[moved]]
        return np.concatenate(points)

    def remember(self, alignment: Alignment, labelled: Labelled) -> dict[str, np.ndarray]:
        """``labelled`` is as the atlases and the scan have it, before any stroke or edit."""
        state = {
            "labelling_key": self.labelling_key,
            "margins": labelled.labels.confidence,
            **labelled.labels.to_arrays("labels"),
        }
        state |= _tracks(alignment)
        for name, volume in labelled.probabilities.items():
            state |= volume.with_array((volume.array * 255 + 0.5).astype(np.uint8)).to_arrays(
                f"probability_{name}"
            )
        for jaw, warp in (alignment.automatic or {}).items():
            state |= Warp(warp.matrix, warp.field.with_array(warp.field.array.astype(np.float16))).to_arrays(
                f"automatic_{jaw}"
            )
            state |= {
                "registration_key": self.registration_key,
                f"bone_fit_{jaw}": np.array(alignment.bone_fit[jaw]),
            }
        return state


def _tracks(alignment: Alignment) -> dict[str, np.ndarray]:
    """Where each warp puts a fixed set of model points."""
    tracks = {}
    for jaw in JAWS:
        points = templates().jaws[jaw].samples[4.0].points_mm
        for level, warps in (("head", alignment.head), ("teeth", alignment.teeth)):
            tracks[f"track_{level}_{jaw}"] = warps[jaw].to_scan(points)
    return tracks


def paste(whole: Labelled, part: Labelled, box: Box) -> None:
    """Overwrite ``box`` of ``whole`` with what was computed on a wider part."""
    inner = whole.labels.grid.crop(box)
    whole.labels.array[box] = Resampler(inner).labels(part.labels).array
    whole.labels.confidence[box] = (
        Resampler(inner).values(part.labels.with_array(part.labels.confidence)).array
    )
    for name, volume in whole.probabilities.items():
        within = volume.grid.box_around(inner.corners_mm(), 0)
        volume.array[within] = Resampler(volume.grid.crop(within)).values(part.probabilities[name]).array
