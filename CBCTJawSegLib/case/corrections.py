"""A person's corrections to one scan. They are stored with each result, so they add up from run to run.

Every later release must be able to read them, so their names in the result's state must not change.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from ..core.errors import InputError
from ..core.landmark_types import Landmarks, Point, as_point, placed_by_hand
from ..core.numerics.labels import marks_on
from ..core.result import Canal
from ..core.structures import CANALS, JAWS_MAP, LABEL_MAPS
from ..geometry import Arrays, Grid, Volume
from .painted import carried, laid_over, trimmed

KINDS = ("landmarks", "strokes", "edits", "numbers", "canals", "nudge")
"""The kinds of correction that can be cleared one by one."""
_EDITS_KEYS = {name: "edits" if name == JAWS_MAP else f"edits_{name}" for name in LABEL_MAPS}
_VOLUME_KEYS = ("strokes", "numbers", *_EDITS_KEYS.values())
STATE_KEYS = frozenset(
    {*_VOLUME_KEYS, *(f"{key}_index_to_mm" for key in _VOLUME_KEYS), "guesses", "canals", "nudge"}
)
MOST_NUDGE_DEG = 20.0


@dataclass(frozen=True, kw_only=True)
class Corrections:
    """What a person has changed. The volumes are :mod:`.painted`.

    Attributes:
        landmarks: Those that were moved, placed or unset.
        strokes: They spread over the piece that they touch, so only a run can apply them.
        edits: By the name of a label map, the voxels that were painted or erased in it. For a canal that
            was painted, they are all the voxels of that canal.
        numbers: All the voxels of each tooth whose number was set, with that number.
        guesses: The numbers that were given to displaced teeth in a swap.
        canals: By side, the course of a canal that was corrected; None for one that was deleted.
        nudge: The pitch, roll and yaw in degrees by which the head was turned in its frame.
    """

    landmarks: Landmarks = field(default_factory=dict)
    strokes: Volume | None = None
    edits: Mapping[str, Volume] = field(default_factory=dict)
    numbers: Volume | None = None
    guesses: frozenset[int] = frozenset()
    canals: Mapping[str, Canal | None] = field(default_factory=dict)
    nudge: Point | None = None

    def __post_init__(self) -> None:
        if self.nudge is not None and not (
            len(self.nudge) == 3 and (np.abs(self.nudge) <= MOST_NUDGE_DEG).all()
        ):
            raise InputError(
                f"A nudge is a pitch, a roll and a yaw, each of at most {MOST_NUDGE_DEG:.0f} degrees."
            )

    def __bool__(self) -> bool:
        return bool(self.kinds)

    @property
    def kinds(self) -> list[str]:
        """Those of KINDS that there are corrections of."""
        return [kind for kind in KINDS if getattr(self, kind)]

    def then(self, later: "Corrections") -> "Corrections":
        """Add later corrections, which win where the two differ.

        A new stroke also removes older edits under it, a canal's new course replaces its painted voxels, and
        a tooth's new number goes to its painted voxels too.
        """
        edits: dict[str, Volume | None] = dict(self.edits)
        if JAWS_MAP in self.edits and later.strokes is not None:
            older = self.edits[JAWS_MAP]
            new = marks_on(later.strokes, older.grid)
            old = 0 if self.strokes is None else marks_on(self.strokes, older.grid)
            edits[JAWS_MAP] = trimmed(older.with_array(older.array * ((new == 0) | (new == old))))
        if "canals" in self.edits:
            older = self.edits["canals"]
            replaced = [value for side in later.canals for value in CANALS[side]]
            edits["canals"] = trimmed(older.with_array(older.array * ~np.isin(older.array, replaced)))
        if "teeth" in self.edits and later.numbers is not None:
            older = self.edits["teeth"]
            numbers = marks_on(later.numbers, older.grid) * (older.array > 0)
            edits["teeth"] = older.with_array(np.where(numbers > 0, numbers, older.array))
        merged = {name: laid_over(edits.get(name), later.edits.get(name)) for name in LABEL_MAPS}
        renumbered = set() if later.numbers is None else set(np.unique(later.numbers.array).tolist())
        return Corrections(
            landmarks=self.landmarks | later.landmarks,
            strokes=laid_over(self.strokes, later.strokes),
            edits={name: marks for name, marks in merged.items() if marks},
            numbers=laid_over(self.numbers, later.numbers),
            guesses=self.guesses - renumbered | later.guesses,
            canals={**self.canals, **later.canals},
            nudge=later.nudge or self.nudge,
        )

    def without(self, kinds: Collection[str]) -> "Corrections":
        """Drop some of KINDS, or "all". The voxels of a painted canal go with "canals", not with "edits"."""
        check_kinds(kinds)
        if "all" in kinds:
            return Corrections()
        edits = {
            name: marks
            for name, marks in self.edits.items()
            if ("canals" if name == "canals" else "edits") not in kinds
        }
        return Corrections(
            landmarks={} if "landmarks" in kinds else self.landmarks,
            strokes=None if "strokes" in kinds else self.strokes,
            edits=edits,
            numbers=None if "numbers" in kinds else self.numbers,
            guesses=frozenset() if "numbers" in kinds else self.guesses,
            canals={} if "canals" in kinds else self.canals,
            nudge=None if "nudge" in kinds else self.nudge,
        )

    def on(self, scan: Grid) -> "Corrections":
        """Carry the marks to the upright grid of the same scan, which may have been cropped or resampled."""
        edits = {name: carried(marks, scan) for name, marks in self.edits.items()}
        return replace(
            self,
            strokes=self.strokes and carried(self.strokes, scan),
            edits={name: marks for name, marks in edits.items() if marks},
            numbers=self.numbers and carried(self.numbers, scan),
        )

    def moved(self, matrix: np.ndarray) -> "Corrections":
        """Return the marks and the canals in another space, given the 4 x 4 matrix to it."""

        def move(marks: Volume) -> Volume:
            return Volume(marks.array, Grid(marks.grid.shape, matrix @ marks.grid.index_to_mm))

        return replace(
            self,
            strokes=self.strokes and move(self.strokes),
            edits={name: move(marks) for name, marks in self.edits.items()},
            numbers=self.numbers and move(self.numbers),
            canals={side: canal and canal.moved(matrix) for side, canal in self.canals.items()},
        )

    @classmethod
    def from_state(cls, state: Arrays, landmarks: Landmarks) -> "Corrections":
        def marks(key: str) -> Volume | None:
            return Volume.from_arrays(state, key) if key in state else None

        courses = json.loads(str(state.get("canals", "{}")))
        return cls(
            landmarks=placed_by_hand(landmarks),
            strokes=marks("strokes"),
            edits={name: found for name, key in _EDITS_KEYS.items() if (found := marks(key))},
            numbers=marks("numbers"),
            guesses=frozenset(np.asarray(state.get("guesses", ()), int).tolist()),
            canals={side: course and Canal.from_dict(course) for side, course in courses.items()},
            nudge=as_point(state["nudge"], 6) if "nudge" in state else None,
        )

    def to_state(self) -> dict[str, np.ndarray]:
        """Return the arrays to store. The landmarks are not among them, since a result lists those itself."""
        volumes = {"strokes": self.strokes, "numbers": self.numbers}
        volumes |= {_EDITS_KEYS[name]: marks for name, marks in self.edits.items()}
        state: dict[str, np.ndarray] = {}
        for key, marks in volumes.items():
            state |= marks.to_arrays(key) if marks else {}
        if self.guesses:
            state["guesses"] = np.array(sorted(self.guesses))
        if self.canals:
            state["canals"] = np.array(json.dumps({s: one and asdict(one) for s, one in self.canals.items()}))
        if self.nudge:
            state["nudge"] = np.array(self.nudge, float)
        return state


def check_kinds(kinds: Collection[str]) -> None:
    if unknown := set(kinds) - {*KINDS, "all"}:
        raise InputError(f"Cannot clear {min(unknown)!r}. Known: all, {', '.join(KINDS)}.")
