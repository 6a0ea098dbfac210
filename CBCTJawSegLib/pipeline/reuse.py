"""Stores a run's registration and labels in its result's ``state``, and reads them back for a rerun."""

from dataclasses import dataclass
from io import BytesIO

import numpy as np

from ..convex.labelling import Labelled
from ..convex.refine import Segmentation
from ..core.formats.compression import compressing, decompressing
from ..core.numerics.warp import Warp
from ..core.sampling import Resampler
from ..core.structures import JAWS
from ..core.system.threads import thread_map
from ..geometry import Arrays, Box, Grid, Volume
from ..registration.automatic import Registration
from ..registration.head import AlignedHead, Alignment
from ..registration.templates import templates

STILL_MM = 0.1
"""The atlases count as unmoved where they have moved less than this."""
REPLACED_MARGIN_MM = 2
"""Earlier labels are replaced up to this far around the place where the atlases have moved."""
CONTEXT_MARGIN_MM = 12
"""They are computed on a wider part of the scan, so that the edge of that part does not show."""
BONES = ("maxilla", "mandible")


@dataclass(frozen=True)
class EarlierLabels:
    """An earlier run's labels, without corrections, and the part of them that is out of date.

    Attributes:
        outdated: The box in which a landmark has moved the atlases; None if the labels still hold everywhere.
        context: The wider box that has to be labelled in order to replace the outdated one.
    """

    labelled: Labelled
    outdated: Box | None = None
    context: Box | None = None

    def updated(self, part: Labelled) -> Labelled:
        """Overwrite the outdated box with the new labels of its context, and return the whole."""
        assert self.outdated is not None
        labels = self.labelled.labels
        onto = Resampler(labels.grid.crop(self.outdated))
        labels.array[self.outdated] = onto.labels(part.labels).array
        labels.confidence[self.outdated] = onto.values(part.labels.with_array(part.labels.confidence)).array
        for name, volume in self.labelled.probabilities.items():
            box = volume.grid.box_around(onto.grid.corners_mm(), 0)
            volume.array[box] = Resampler(volume.grid.crop(box)).values(part.probabilities[name]).array
        return self.labelled


def store_registration(registration: Registration, key: str) -> dict[str, np.ndarray]:
    if registration.warps is None:
        return {}
    state = {"registration_key": _as_array(key)}
    for jaw, warp in registration.warps.items():
        small = Warp(warp.matrix, warp.field.with_array(warp.field.array.astype(np.float16)))
        state |= small.to_arrays(f"automatic_{jaw}")
        state[f"bone_fit_{jaw}"] = np.array(registration.bone_fit[jaw])
    return state


def stored_registration(state: Arrays, key: str) -> Registration | None:
    """Return the registration in ``state``, if it was stored with this key."""
    if not np.array_equal(state.get("registration_key", ()), _as_array(key)):
        return None
    warps = {jaw: Warp.from_arrays(state, f"automatic_{jaw}") for jaw in JAWS}
    return Registration(warps, {jaw: float(state[f"bone_fit_{jaw}"]) for jaw in JAWS})


def store_labels(labelled: Labelled, alignment: Alignment, key: str) -> dict[str, np.ndarray]:
    """Store the labels as they were before any correction, and where the atlases lay."""
    labels = labelled.labels
    in_gzip = thread_map(_compressed, [labels.array, labels.confidence])
    state = dict(zip(("labels_gzip", "margins_gzip"), in_gzip, strict=True))
    state |= {"labelling_key": _as_array(key), "labels_index_to_mm": labels.grid.index_to_mm}
    for name, volume in labelled.probabilities.items():
        in_bytes = (volume.array * 255 + 0.5).astype(np.uint8)
        state |= volume.with_array(in_bytes).to_arrays(f"probability_{name}")
    return state | _tracked_points(alignment)


def without_stored_labels(state: Arrays) -> dict[str, np.ndarray]:
    """Return a far smaller state, from which a rerun has to draw the labels again."""
    stored = ("labelling_key", "margins", "labels", "probability_", "track_")
    return {name: array for name, array in state.items() if not name.startswith(stored)}


def stored_labels(state: Arrays, head: AlignedHead, key: str) -> EarlierLabels | None:
    """Return the labels in ``state``, if they were stored with this key and lie on the head's grid."""
    if not np.array_equal(state.get("labelling_key", ()), _as_array(key)):
        return None
    grid = head.scan.grey.grid
    labels, confidence = thread_map(_decompressed, [state["labels_gzip"], state["margins_gzip"]])
    if not np.allclose(Grid(labels.shape, state["labels_index_to_mm"]).corners_mm(), grid.corners_mm()):
        return None
    in_bytes = {name: Volume.from_arrays(state, f"probability_{name}") for name in BONES}
    labelled = Labelled(
        Segmentation(labels, grid, confidence),
        {name: volume.with_array(volume.array / np.float32(255)) for name, volume in in_bytes.items()},
    )
    moved_mm = _moved_points_mm(state, head.alignment)
    if not len(moved_mm):
        return EarlierLabels(labelled)
    outdated = grid.box_around(moved_mm, REPLACED_MARGIN_MM)
    if any(side.stop <= side.start for side in outdated):
        return EarlierLabels(labelled)
    return EarlierLabels(labelled, outdated, grid.box_around(moved_mm, CONTEXT_MARGIN_MM))


def _compressed(array: np.ndarray) -> np.ndarray:
    """Every result holds these arrays, and only a rerun reads them. So they stay compressed in memory too."""
    with compressing(file := BytesIO()) as stream:
        np.lib.format.write_array(stream, array, allow_pickle=False)
    return np.frombuffer(file.getvalue(), np.uint8)


def _decompressed(stored: np.ndarray) -> np.ndarray:
    with decompressing(BytesIO(stored.tobytes())) as stream:
        return np.lib.format.read_array(stream)


def _as_array(key: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(key), np.uint8)


def _tracked_points(alignment: Alignment) -> dict[str, np.ndarray]:
    """Return where each warp puts a fixed set of model points."""
    return {f"track_{jaw}": alignment.head[jaw].to_scan(templates()[jaw].span_mm) for jaw in JAWS}


def _moved_points_mm(state: Arrays, alignment: Alignment) -> np.ndarray:
    """Return the old and the new positions (n, 3) of the tracked points that have moved."""
    points = []
    for name, now in _tracked_points(alignment).items():
        before = state[name]
        moved = np.linalg.norm(now - before, axis=1) > STILL_MM
        points += [now[moved], before[moved]]
    return np.concatenate(points)
