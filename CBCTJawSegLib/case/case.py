"""The one type that holds a scan's identity, its result, and a person's corrections.

The command line, the library, batches and Slicer all turn what the user has changed into a :class:`Case`,
and take every measurement, report, export, print and rerun from that.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from ..anatomy.editing import NumberedTeeth
from ..anatomy.tubes import canal_through
from ..core.errors import InputError
from ..core.landmark_types import Landmarks, placed_by_hand
from ..core.result import Canal, Result
from ..core.structures import CANALS, JAWS_MAP
from ..geometry import Grid, Volume, apply, indices_of
from . import delivered
from .applying import with_corrections
from .corrections import STATE_KEYS, Corrections
from .identity import ScanIdentity, furthest_corner_mm
from .map_gate import accepted_map
from .painted import as_edits, trimmed
from .point_gate import check_points


@dataclass(frozen=True)
class Case:
    """A case is never changed. Each correction gives a new one, so the one before it is the way back.

    Attributes:
        scan: What identifies the scan.
        result: The automatic result with the corrections applied. Its state stores the whole case, so it can
            be saved, or given to a rerun, with nothing lost.
        corrections: All that a person has changed, since the first run.
        edited: Whether a label map has been changed since the last run, which gave the verdict.
    """

    scan: ScanIdentity
    result: Result
    corrections: Corrections
    edited: bool = False

    @classmethod
    def of(cls, result: Result, *, unchanged: Collection[str] = ()) -> "Case":
        """Open a result whose label maps may have been edited or replaced since it was delivered.

        Args:
            unchanged: The names of label maps that are known to be as delivered, and need no comparing.

        Raises:
            InputError: A label map cannot be a correction of the delivered one.
        """
        state = result.state
        returned = {
            name: image
            for name, image in delivered.label_maps(result).items()
            if name not in unchanged
            and delivered.has_copy(state, name)
            and not delivered.is_as_delivered(state, name, image)
        }
        before = {name: delivered.delivered_map(state, name) for name in returned}
        as_delivered = replace(
            result, labels=before.pop(JAWS_MAP, result.labels), extras=result.extras | before
        )
        edited = "edited_since_run" in state
        case = cls(
            ScanIdentity.from_state(state),
            as_delivered,
            Corrections.from_state(state, result.landmarks),
            edited,
        )
        return case.with_label_maps(returned)

    def with_label_maps(self, returned: Mapping[str, sitk.Image]) -> "Case":
        """Take the user's changes in label maps that have come back, by their names."""
        ours = delivered.label_maps(self.result)
        found = Corrections()
        for name, image in returned.items():
            before = Volume.view_of(ours[name])
            now = accepted_map(name, Volume.view_of(image), before)
            found = found.then(self._corrections_between(name, before.upright(), now.upright()))
        return self.corrected(found)

    def with_landmarks(self, returned: Landmarks) -> "Case":
        """Take a list of points that has come back. Untouched ones are no corrections."""
        check_points(self.result.landmarks | returned, self.result.landmarks)
        shown = replace(self.result, landmarks=returned | self.result.landmarks)
        return replace(self, result=shown).corrected(Corrections(landmarks=placed_by_hand(returned)))

    def corrected(self, later: Corrections) -> "Case":
        """Add corrections. All but strokes take effect at once."""
        if not later:
            return self
        result = with_corrections(self.result, later)
        corrections = self.corrections.then(later)
        ours = delivered.label_maps(self.result)
        changed = {n: image for n, image in delivered.label_maps(result).items() if image is not ours.get(n)}
        state = {key: array for key, array in result.state.items() if key not in STATE_KEYS}
        state |= corrections.to_state() | delivered.copies_of(changed)
        if changed:
            state["edited_since_run"] = np.array(True)
        return Case(self.scan, replace(result, state=state), corrections, self.edited or bool(changed))

    def teeth(self) -> NumberedTeeth:
        if "teeth" not in self.result.extras:
            raise InputError('The result has no numbered teeth. Segment the scan with structures="teeth".')
        return NumberedTeeth(
            Volume.view_of(self.result.extras["teeth"]).upright(), self.result.anatomy.guesses
        )

    def renumbered(self, teeth: NumberedTeeth, confirmed: Collection[int] = ()) -> "Case":
        """Take an edit of :meth:`teeth`. ``confirmed`` numbers count as the user's, even if unchanged."""
        values = teeth.changed_since(self.teeth()) | set(confirmed)
        numbers = trimmed(teeth.labels.with_array(teeth.labels.array * _is_among(teeth.labels.array, values)))
        return self.corrected(Corrections(numbers=numbers, guesses=teeth.guesses & values))

    def checked_scan(self, scan: sitk.Image, what: str = "The result") -> sitk.Image:
        """Return the scan on the labels' field, after checking that it is this case's."""
        labels = self.result.labels
        if mismatch := self.scan.mismatch(scan, labels):
            raise InputError(f"{what} is not of that scan: {mismatch}.")
        grid = Grid.of(labels)
        if furthest_corner_mm(grid, Grid.of(scan)) < grid.spacing_mm.min() / 10:
            return scan
        padding = float(sitk.GetArrayViewFromImage(scan).min())
        return sitk.Resample(scan, labels, sitk.Transform(), sitk.sitkLinear, padding, scan.GetPixelID())

    def _corrections_between(self, name: str, before: Volume, now: Volume) -> Corrections:
        differs = now.array != before.array
        if name == "canals":
            sides = [
                s
                for s, own in CANALS.items()
                if _is_among([before.array[differs], now.array[differs]], own).any()
            ]
            voxels = now.with_array(now.array * _is_among(now.array, [v for s in sides for v in CANALS[s]]))
            painted = trimmed(voxels)
            courses = {side: self._course_of(side, painted) if painted else None for side in sides}
            return Corrections(edits={name: painted} if painted else {}, canals=courses)
        numbers = None
        if name == "teeth":
            is_renumbered = differs & (before.array > 0) & (now.array > 0)
            is_new = (
                differs & (now.array > 0) & ~_is_among(now.array, np.unique(before.array[before.array > 0]))
            )
            values = {*before.array[is_renumbered].tolist(), *now.array[is_renumbered | is_new].tolist()}
            numbers = trimmed(now.with_array(now.array * _is_among(now.array, values)))
            differs &= ~is_renumbered
        edits = trimmed(now.with_array(as_edits(now.array, differs)))
        return Corrections(edits={name: edits} if edits else {}, numbers=numbers)

    def _course_of(self, side: str, painted: Volume) -> Canal | None:
        own = _is_among(painted.array, CANALS[side])
        points_mm = apply(painted.grid.index_to_mm, indices_of(own))
        labels = Volume.view_of(self.result.labels)
        index = np.rint(apply(labels.grid.mm_to_index, points_mm)).astype(np.intp)
        if len(index) and np.mean(labels.array[tuple(index.T)] > 0) < 0.5:
            raise InputError(
                f"The edited canals cannot be used: the {side.lower()} one lies outside the bone."
            )
        is_seen = painted.array[own] == CANALS[side][0]
        return canal_through(side, points_mm, is_seen, float(np.prod(painted.grid.spacing_mm)))


def _is_among(labels: ArrayLike, values: Collection[int]) -> np.ndarray:
    """Like ``np.isin`` for 8-bit labels, without its copies of the whole map."""
    table = np.zeros(256, bool)
    table[list(values)] = True
    return table[np.asarray(labels)]
