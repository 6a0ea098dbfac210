"""The head's reference planes and frames, from landmarks. docs/measurements.md has the sources."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from ...core.errors import InputError
from ...core.landmark_types import Landmarks, as_point, placed_by_hand
from ...core.numerics.rotations import rotation
from ...core.result import Anatomy, Quality, Result
from ...core.structures import JAWS
from ...geometry import apply
from ..reliability import absence_of, caveats_of, doubt_about
from .occlusion import plane_of_row

FrameName = Literal["frankfort", "occlusal"]
FRAMES: tuple[FrameName, ...] = get_args(FrameName)
PLANE_MM = 140.0
"""The side of a plane as it is drawn."""
MIN_SPAN_MM = 1.0
"""Points that are closer together than this, or to one line, give no direction."""


class Undefined(InputError):
    """The landmarks do not give what was asked for. The message says why, in a few words."""


@dataclass(frozen=True)
class Plane:
    """``normal`` is a unit vector that points up, or to the patient's left."""

    point_mm: np.ndarray
    normal: np.ndarray

    def height_mm(self, point_mm: np.ndarray) -> float:
        return float((point_mm - self.point_mm) @ self.normal)

    def mirror(self) -> np.ndarray:
        """The 4 x 4 matrix that reflects in the plane."""
        matrix = np.eye(4)
        matrix[:3] -= 2 * np.outer(self.normal, [*self.normal, -self.normal @ self.point_mm])
        return matrix


class Construction:
    """Constructs lines and planes, and keeps account of what they rest on.

    With the ``result``, it knows the teeth, the plane of symmetry and the verdict on each region too.

    Attributes:
        doubts: By doubtful landmark or region that has been used, why it is doubtful.
    """

    def __init__(self, landmarks: Landmarks, result: Result | None = None) -> None:
        self._landmarks = landmarks
        self._result = result
        self._anatomy = result.anatomy if result else Anatomy()
        self._quality = result.quality if result else Quality("good")
        self.doubts: dict[str, str] = {}

    @property
    def nudge(self) -> np.ndarray:
        """The user's turn of the head in its frame. Pitch raises the front, and roll the left side."""
        pitch_deg, roll_deg, yaw_deg = self._anatomy.nudge_deg
        return rotation(-pitch_deg, -roll_deg, yaw_deg)

    def rests_on(self, region: str) -> None:
        caveats = caveats_of([region], self._quality)
        if caveats.withheld:
            raise Undefined(caveats.withheld[0])
        if caveats.marked:
            self.doubts[region] = caveats.marked[0]

    def has(self, *labels: str) -> bool:
        return all(n in self._landmarks and self._landmarks[n].position_mm is not None for n in labels)

    def points(self, *labels: str) -> np.ndarray:
        if missing := [label for label in labels if not self.has(label)]:
            reasons = (absence_of(label, self._landmarks.get(label)) for label in missing)
            raise Undefined("; ".join(dict.fromkeys(reasons)))
        self.doubts |= {n: doubt for n in labels if (doubt := doubt_about(n, self._landmarks[n]))}
        return np.array([self._landmarks[label].position_mm for label in labels], float)

    def middle(self, *labels: str) -> np.ndarray:
        return self.points(*labels).mean(axis=0)

    def vector(self, start: str, end: str) -> np.ndarray:
        first, second = self.points(start, end)
        return second - first

    def frankfort(self) -> Plane:
        return self._nudged(self._automatic_frankfort())

    def midsagittal(self) -> Plane:
        return self._nudged(self._automatic_midsagittal())

    def _nudged(self, plane: Plane) -> Plane:
        """Turn a plane of the head's frame about its own point, against the user's nudge of the head."""
        if not any(self._anatomy.nudge_deg):
            return plane
        assert self._result is not None
        automatic = replace(self._anatomy, nudge_deg=(0.0, 0.0, 0.0))
        plain = Construction(self._landmarks, replace(self._result, anatomy=automatic))
        left = plain.leftward()
        try:
            up = plain.frankfort().normal
        except Undefined:
            up = plain.occlusal().normal
        back = np.cross(up, left) / np.linalg.norm(np.cross(up, left))
        axes = np.array([left, back, np.cross(left, back)])
        return Plane(plane.point_mm, axes.T @ self.nudge.T @ axes @ plane.normal)

    def _automatic_frankfort(self) -> Plane:
        """Fit a plane to both orbitales and both porions by least squares. Three of them are enough."""
        around = "ROr", "LOr", "LPo", "RPo"
        present = [label for label in around if self.has(label)]
        points = self.points(*(present if len(present) >= 3 else around))
        rough = _through(*points[:3])
        normal = np.linalg.svd(points - points.mean(axis=0))[2][2]
        return Plane(points.mean(axis=0), normal * np.sign(normal @ rough.normal))

    def _automatic_midsagittal(self) -> Plane:
        """Return the upper face's plane of symmetry.

        Without one, or if the user has placed both points, it is the plane through nasion and basion that is
        perpendicular to the Frankfort plane.
        """
        if self._anatomy.midsagittal and not placed_by_hand(self._landmarks).keys() >= {"N", "Ba"}:
            point_mm, normal = np.array(self._anatomy.midsagittal)
            return Plane(point_mm, normal / np.linalg.norm(normal))
        back = self.vector("N", "Ba")
        up = self._automatic_frankfort().normal
        return Plane(self.middle("N"), direction(np.cross(back, up)))

    def occlusal(self) -> Plane:
        """Return the plane halfway between those of the two rows of teeth, or that of the only row.

        If the single teeth are not known, it passes halfway between the incisal edges and first molar cusps.
        """
        placed = placed_by_hand(self._landmarks)
        rows = {jaw: row for jaw in JAWS if (row := plane_of_row(jaw, self._anatomy.teeth, placed))}
        if rows:
            for jaw in rows:
                self.rests_on(f"{jaw.capitalize()} teeth")
            point_mm, normal = np.mean(list(rows.values()), axis=0)
            return Plane(point_mm, normal / np.linalg.norm(normal))
        self.points("UR1O", "LR1O", "UR6MB", "LR6MB", "UL6MB", "LL6MB")
        right = self.middle("UR6MB", "LR6MB")
        left = self.middle("UL6MB", "LL6MB")
        return _through(self.middle("UR1O", "LR1O"), left, right)

    def mandibular(self) -> Plane:
        """Return the plane through menton and both gonions."""
        return _through(*self.points("Me", "LGo", "RGo"))

    def leftward(self) -> np.ndarray:
        """Return the patient's left: the midsagittal plane's normal, or else along the best
        bilateral pair.
        """
        has_frankfort = sum(map(self.has, ("ROr", "LOr", "RPo", "LPo"))) >= 3
        if self._anatomy.midsagittal or (self.has("N", "Ba") and has_frankfort):
            return self.midsagittal().normal
        pairs = ("ROr", "LOr"), ("UR6MB", "UL6MB"), ("RGo", "LGo"), ("LR6MB", "LL6MB")
        for pair in pairs:
            if self.has(*pair):
                return direction(self.vector(*pair))
        return self._across_the_teeth()

    def _across_the_teeth(self) -> np.ndarray:
        """Return the mean direction from each back tooth on the right to its fellow on the left."""
        centres_mm = {tooth.value: np.array(tooth.centre_mm) for tooth in self._anatomy.teeth}
        fellows = [(right + n, left + n) for right, left in ((10, 20), (40, 30)) for n in range(3, 8)]
        across = [centres_mm[b] - centres_mm[a] for a, b in fellows if a in centres_mm and b in centres_mm]
        if not across:
            raise Undefined("the scan does not show the same place on the left and on the right")
        return direction(np.mean(across, axis=0))


def direction(vector_mm: np.ndarray) -> np.ndarray:
    length_mm = np.linalg.norm(vector_mm)
    if not length_mm >= MIN_SPAN_MM:
        raise Undefined("its points coincide or lie on a line")
    return vector_mm / length_mm


def _through(front: np.ndarray, left: np.ndarray, right: np.ndarray) -> Plane:
    """Return the plane through three points. Its normal points up if they run anticlockwise from above."""
    return Plane(front, direction(np.cross(direction(left - front), right - front)))


def reference_planes(landmarks: Landmarks, result: Result | None = None) -> dict[str, Plane]:
    """Those of "frankfort", "midsagittal", "occlusal" and "mandibular" that the landmarks give."""
    construction = Construction(landmarks, result)
    planes = {}
    for draw in (
        construction.frankfort,
        construction.midsagittal,
        construction.occlusal,
        construction.mandibular,
    ):
        try:
            planes[draw.__name__] = draw()
        except Undefined:
            continue
    return planes


def plane_poses(landmarks: Landmarks, result: Result | None = None) -> dict[str, np.ndarray]:
    """Return a 4 x 4 matrix for drawing each plane. Its columns are two sides, the normal and the centre."""
    poses = {}
    placed = [point.position_mm for point in landmarks.values() if point.position_mm is not None]
    for name, plane in reference_planes(landmarks, result).items():
        construction = Construction(landmarks, result)
        middle = np.mean(placed, axis=0)
        poses[name] = np.eye(4)
        # The sides of a plane are drawn along the head's axes, as far as those are known.
        along = np.array([0, 0, 1.0] if name == "midsagittal" else [1.0, 0, 0])
        with suppress(Undefined):
            along = construction.frankfort().normal if name == "midsagittal" else construction.leftward()
        side = np.cross(plane.normal, along)
        side /= max(float(np.linalg.norm(side)), 1e-9)
        middle -= plane.height_mm(middle) * plane.normal
        poses[name][:3] = np.column_stack([np.cross(side, plane.normal), side, plane.normal, middle])
    return poses


@dataclass(frozen=True)
class HeadFrame:
    """The head held straight: x to its left, y to its back, z up, in millimetres.

    ``scan_to_head`` is a rigid 4 x 4 matrix. ``doubtful`` lists the doubtful landmarks and regions under it.
    """

    name: FrameName
    scan_to_head: np.ndarray
    doubtful: tuple[str, ...] = ()

    @property
    def axes(self) -> np.ndarray:
        """Rows: left, back and up, as directions in the scan."""
        return self.scan_to_head[:3, :3]

    @property
    def head_to_scan(self) -> np.ndarray:
        return np.linalg.inv(self.scan_to_head)

    def moved_landmarks(self, landmarks: Landmarks) -> Landmarks:
        return {
            label: replace(
                mark, position_mm=mark.position_mm and as_point(apply(self.scan_to_head, mark.position_mm), 3)
            )
            for label, mark in landmarks.items()
        }


def head_frame(landmarks: Landmarks, name: str | None = None, result: Result | None = None) -> HeadFrame:
    """Return the named frame. The default is the Frankfort frame if it is defined, and else the occlusal one.

    "frankfort" has x = 0 on the midsagittal plane, y = 0 between the porions, and z = 0 on the Frankfort
    plane after that has been rolled to be at right angles to the midsagittal one.
    "occlusal" is for small fields: z = 0 on that plane, x = 0 through ANS and PNS, and y = 0 at the incisors.
    """
    if name is not None and name not in FRAMES:
        raise InputError(f"Unknown frame {name!r}. Known: {', '.join(FRAMES)}.")
    causes = []
    for candidate in (known for known in FRAMES if name in (None, known)):
        try:
            return _frame(Construction(landmarks, result), candidate)
        except Undefined as cause:
            causes.append(f"The {candidate.title()} frame is not defined: {cause}.")
    raise Undefined(" ".join(causes))


def _frame(construction: Construction, name: FrameName) -> HeadFrame:
    if name == "frankfort":
        level = construction.frankfort()
        middle = construction.midsagittal()
        # The plane of symmetry rests on far more bone than the Frankfort plane, so it decides the roll.
        up = level.normal - (level.normal @ middle.normal) * middle.normal
        level = Plane(level.point_mm, up / np.linalg.norm(up))
        origin = construction.middle(*(label for label in ("RPo", "LPo") if construction.has(label)))
    else:
        level = construction.occlusal()
        middle = Plane(
            construction.middle("ANS"), direction(np.cross(construction.vector("ANS", "PNS"), level.normal))
        )
        incisors = [label for label in ("UR1O", "LR1O") if construction.has(label)]
        origin = construction.middle(*incisors or ["ANS"])
    origin = origin - level.height_mm(origin) * level.normal - middle.height_mm(origin) * middle.normal
    matrix = np.eye(4)
    matrix[:3, :3] = middle.normal, np.cross(level.normal, middle.normal), level.normal
    if name == "occlusal":  # The planes of the other frame are nudged already.
        matrix[:3, :3] = construction.nudge @ matrix[:3, :3]
    matrix[:3, 3] = -matrix[:3, :3] @ origin
    return HeadFrame(name, matrix, tuple(construction.doubts))


def head_axes(result: Result, of_model: np.ndarray) -> tuple[str, np.ndarray]:
    """The name and the axes of the best frame that the landmarks give, or else those of the fitted model."""
    try:
        frame = head_frame(result.landmarks, None, result)
    except Undefined:
        return "head model", of_model
    return frame.name, frame.axes
