"""A person's corrections to one scan. They are stored with each result, so they add up from run to run.

Every later release must be able to read them. So their names in the result's state, and the scan's digest,
must not change.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np
import SimpleITK as sitk

from ..convex.disputes import strokes_of_landmarks
from ..convex.labelling import Labelled
from ..convex.refine import Segmentation
from ..convex.strokes import PAINTED_CONFIDENCE, obey_strokes, strokes_on, wanted_labels
from ..core.errors import InputError
from ..core.filters import dilate
from ..core.landmark_types import Landmarks
from ..core.numerics.labels import label_array, on_grid
from ..core.result import Result
from ..core.sampling import Resampler
from ..core.structures import LOWER_TEETH, STROKES, STRUCTURES, TOOTH_STROKE, UPPER_TEETH
from ..geometry import Arrays, Grid, Volume, apply, bounding_box
from ..reading.labels import read_strokes
from ..registration.head import AlignedHead
from ..registration.prepare import FilePath, upright_view, users_landmarks
from .edits import ERASED, edits_from

KINDS = ("landmarks", "strokes", "edits")


@dataclass(frozen=True)
class Corrections:
    """Landmarks, strokes and edits. The two volumes are crops of the scan's upright grid."""

    landmarks: Landmarks
    strokes: Volume | None = None
    edits: Volume | None = None

    @classmethod
    def given(
        cls, scan: Grid, landmarks: Landmarks, strokes: sitk.Image | FilePath | None, edits: sitk.Image | None
    ) -> "Corrections":
        """Check the corrections that a caller has given, and carry them to the scan's grid."""
        if strokes is not None and not isinstance(strokes, sitk.Image):
            strokes = read_strokes(strokes)
        named = {value: structure.key for value, structure in STRUCTURES.items()} | {ERASED: "erased"}
        return cls(landmarks, _marks(strokes, "strokes", STROKES, scan), _marks(edits, "edits", named, scan))

    @classmethod
    def kept(
        cls, earlier: Result | None, scan: sitk.Image, digest: str, clear: Collection[str]
    ) -> "Corrections":
        """Return the corrections of an earlier result of this scan, with any later edits of its labels."""
        if unknown := set(clear) - {*KINDS, "all"}:
            raise InputError(f"Cannot clear {min(unknown)!r}. Known: all, {', '.join(KINDS)}.")
        if earlier is None or "all" in clear or str(earlier.state.get("scan_digest")) != digest:
            return cls({})
        strokes, edits = (
            Volume.from_arrays(earlier.state, kind) if kind in earlier.state and kind not in clear else None
            for kind in KINDS[1:]
        )
        stored = cls({} if "landmarks" in clear else users_landmarks(earlier.landmarks), strokes, edits)
        return stored if "edits" in clear else stored.then(cls({}, None, _edited_since(earlier, scan)))

    def then(self, later: "Corrections") -> "Corrections":
        """Add later corrections, which win where the two differ.

        A new stroke also removes older edits under it.
        """
        edits = self.edits
        if edits is not None and later.strokes is not None:
            new = strokes_on(later.strokes, edits.grid)
            old = 0 if self.strokes is None else strokes_on(self.strokes, edits.grid)
            edits = _trimmed(edits.with_array(edits.array * ((new == 0) | (new == old))))
        return Corrections(
            self.landmarks | later.landmarks, _over(self.strokes, later.strokes), _over(edits, later.edits)
        )

    def enforce(self, labels: Volume) -> None:
        """Make labels on the scan's upright grid obey every painted or edited voxel, in place."""
        if self.strokes is not None:
            part = labels.crop(labels.grid.box_around(self.strokes.grid.corners_mm(), 2))
            painted = strokes_on(self.strokes, part.grid)
            row = np.where(dilate(part.array == UPPER_TEETH, 2), UPPER_TEETH, LOWER_TEETH)
            for value in STROKES:
                here = painted == value
                part.array[here] = wanted_labels(part.array[here], value, row[here] * (value == TOOTH_STROKE))
        if self.edits is not None:
            part = labels.crop(labels.grid.box_around(self.edits.grid.corners_mm(), 0))
            edits = Resampler(part.grid).labels(self.edits).array
            part.array[edits > 0] = _edited_labels(edits[edits > 0])

    def to_state(self, digest: str, delivered: Volume) -> dict[str, np.ndarray]:
        """Return the arrays to store.

        They include the ``delivered`` labels, against which later edits are found.
        """
        state = {"scan_digest": np.array(digest), **_runs(delivered.array)}
        for kind, marks in (("strokes", self.strokes), ("edits", self.edits)):
            state |= marks.to_arrays(kind) if marks is not None else {}
        return state


def apply_corrections(
    head: AlignedHead, labelled: Labelled, *, strokes: Volume | None = None, edits: Volume | None = None
) -> Labelled:
    """Apply the user's strokes, which spread, and then the edits, which change only their own voxels.

    Before those, a tooth landmark that the user has placed on the other jaw's crown acts as a stroke.
    """
    labels = labelled.labels
    if (disputed := strokes_of_landmarks(head, labels)) is not None:
        labels = obey_strokes(labels, head.scan.grey, disputed)
    if strokes is not None:
        labels = obey_strokes(labels, head.scan.grey, strokes)
    if edits is not None:
        labels = Segmentation(labels.array.copy(), labels.grid, labels.confidence.copy())
        box = labels.grid.box_around(edits.grid.corners_mm(), 1)
        if labels.array[box].size:
            edited = Resampler(labels.grid.crop(box)).labels(edits).array
            labels.array[box][edited > 0] = _edited_labels(edited[edited > 0])
            labels.confidence[box][edited > 0] = PAINTED_CONFIDENCE
    return replace(labelled, labels=labels)


def _edited_labels(edits: np.ndarray) -> np.ndarray:
    return np.where(edits == ERASED, 0, edits)


def scan_digest(scan: Volume) -> str:
    """Return the digest of an upright scan's voxels and of their positions."""
    place = (scan.grid.shape, scan.array.dtype.str, (scan.grid.index_to_mm.round(3) + 0.0).tolist())
    total = sha256(repr(place).encode())
    for plane in scan.array:
        total.update(np.ascontiguousarray(plane).data)
    return total.hexdigest()


def _marks(image: sitk.Image | None, what: str, meanings: dict[int, str], scan: Grid) -> Volume | None:
    """Check a label image of strokes or edits, and carry it to the scan's grid.

    Returns None if it is empty.
    """
    if image is None:
        return None
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise InputError(f"The {what} must be a 3D label image.")
    if (part := _trimmed(upright_view(image))) is None:
        return None
    if not np.isin(part.array, (0, *meanings)).all():
        known = ", ".join(f"{value} ({name})" for value, name in meanings.items())
        raise InputError(f"{what.capitalize()} may hold only 0 (unpainted), {known}.")
    part = part.with_array(part.array.astype(np.uint8))
    if not scan.contains(apply(part.grid.index_to_mm, np.argwhere(part.array))).any():
        raise InputError(f"The {what} lie outside the scan. They may belong to another scan.")
    grid = scan.crop(scan.box_around(part.grid.corners_mm(), part.grid.spacing_mm.max()))
    return _trimmed(Volume(strokes_on(part, grid), grid))


def _trimmed(marks: Volume) -> Volume | None:
    box = bounding_box(marks.array != 0, 1)
    return None if box is None else Volume(np.array(marks.array[box], order="C"), marks.grid.crop(box))


def _over(under: Volume | None, over: Volume | None) -> Volume | None:
    """Merge two crops of one grid. Where both have a value, that of ``over`` wins."""
    if under is None or over is None:
        return under or over
    index = np.rint(apply(under.grid.mm_to_index, [under.grid.corners_mm(), over.grid.corners_mm()]))
    ends = zip(index.min(axis=(0, 1)), index.max(axis=(0, 1)), strict=True)
    onto = Resampler(under.grid.crop(tuple(slice(int(low), int(high) + 1) for low, high in ends)))
    older = onto.labels(under)
    newer = onto.labels(over)
    return older.with_array(np.where(newer.array > 0, newer.array, older.array))


def _runs(labels: np.ndarray) -> dict[str, np.ndarray]:
    """Run-length encode the labels, plane by plane. That is far quicker to store than the voxels."""
    lengths = []
    values = []
    for plane in labels:
        flat = plane.ravel()
        ends = np.append(np.flatnonzero(flat[1:] != flat[:-1]), flat.size - 1)
        lengths.append(np.diff(ends, prepend=-1).astype(np.uint32))
        values.append(flat[ends])
    return {"delivered_lengths": np.concatenate(lengths), "delivered_values": np.concatenate(values)}


def _edited_since(earlier: Result, scan: sitk.Image) -> Volume | None:
    image = on_grid(earlier.labels, scan)
    now = Volume(label_array(image), Grid.of(image)).upright()
    state = earlier.state
    if _same(_runs(now.array), state):
        return None
    delivered = np.repeat(state["delivered_values"], state["delivered_lengths"]).reshape(now.grid.shape)
    edits = edits_from(now.array, now.array != delivered)
    return _trimmed(now.with_array(edits))


def _same(arrays: Arrays, stored: Arrays) -> bool:
    return all(np.array_equal(array, stored[name]) for name, array in arrays.items())
