"""The head's reference planes and frames, from landmarks. docs/measurements.md has the sources."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from ...core.errors import InputError
from ...core.landmark_types import Landmarks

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
    """Constructs lines and planes from landmarks, and lists in ``used`` the landmarks that they rest on."""

    def __init__(self, landmarks: Landmarks) -> None:
        self._landmarks = landmarks
        self.used: dict[str, None] = {}

    def has(self, *labels: str) -> bool:
        return all(n in self._landmarks and self._landmarks[n].position_mm is not None for n in labels)

    def points(self, *labels: str) -> np.ndarray:
        if missing := [label for label in labels if not self.has(label)]:
            raise Undefined(f"lacks {', '.join(missing)}")
        self.used |= dict.fromkeys(labels)
        return np.array([self._landmarks[label].position_mm for label in labels], float)

    def middle(self, *labels: str) -> np.ndarray:
        return self.points(*labels).mean(axis=0)

    def vector(self, start: str, end: str) -> np.ndarray:
        first, second = self.points(start, end)
        return second - first

    def frankfort(self) -> Plane:
        """Fit a plane to both orbitales and both porions by least squares. Three of them are enough."""
        around = "ROr", "LOr", "LPo", "RPo"
        present = [label for label in around if self.has(label)]
        points = self.points(*(present if len(present) >= 3 else around))
        rough = _through(*points[:3])
        normal = np.linalg.svd(points - points.mean(axis=0))[2][2]
        return Plane(points.mean(axis=0), normal * np.sign(normal @ rough.normal))

    def midsagittal(self) -> Plane:
        """Return the plane through nasion and basion that is perpendicular to the Frankfort plane."""
        back = self.vector("N", "Ba")
        up = self.frankfort().normal
        return Plane(self.middle("N"), direction(np.cross(back, up)))

    def occlusal(self) -> Plane:
        """Return the bisected plane, halfway between the upper and lower incisal edges and first
        molar cusps.
        """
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
        if self.has("N", "Ba") and sum(map(self.has, ("ROr", "LOr", "RPo", "LPo"))) >= 3:
            return self.midsagittal().normal
        pairs = ("ROr", "LOr"), ("UR6MB", "UL6MB"), ("RGo", "LGo"), ("LR6MB", "LL6MB")
        return direction(self.vector(*next((pair for pair in pairs if self.has(*pair)), pairs[0])))


def direction(vector_mm: np.ndarray) -> np.ndarray:
    length_mm = np.linalg.norm(vector_mm)
    if not length_mm >= MIN_SPAN_MM:
        raise Undefined("its points coincide or lie on a line")
    return vector_mm / length_mm


def _through(front: np.ndarray, left: np.ndarray, right: np.ndarray) -> Plane:
    """Return the plane through three points. Its normal points up if they run anticlockwise from above."""
    return Plane(front, direction(np.cross(direction(left - front), right - front)))


def reference_planes(landmarks: Landmarks) -> dict[str, Plane]:
    """Those of "frankfort", "midsagittal", "occlusal" and "mandibular" that the landmarks give."""
    construction = Construction(landmarks)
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


def plane_poses(landmarks: Landmarks) -> dict[str, np.ndarray]:
    """Return a 4 x 4 matrix for drawing each plane. Its columns are two sides, the normal and the centre."""
    poses = {}
    placed = [point.position_mm for point in landmarks.values() if point.position_mm is not None]
    for name, plane in reference_planes(landmarks).items():
        construction = Construction(landmarks)
        middle = np.mean(placed, axis=0)
        poses[name] = np.eye(4)
        along = construction.frankfort().normal if name == "midsagittal" else construction.leftward()
        side = np.cross(plane.normal, along)
        side /= max(float(np.linalg.norm(side)), 1e-9)
        middle -= plane.height_mm(middle) * plane.normal
        poses[name][:3] = np.column_stack([np.cross(side, plane.normal), side, plane.normal, middle])
    return poses


@dataclass(frozen=True)
class HeadFrame:
    """The head held straight: x to its left, y to its back, z up, in millimetres.

    ``scan_to_head`` is a rigid 4 x 4 matrix. ``doubtful`` lists the doubtful landmarks that it rests on.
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


def head_frame(landmarks: Landmarks, name: str | None = None) -> HeadFrame:
    """Return the named frame. The default is the Frankfort frame if it is defined, and else the occlusal one.

    "frankfort" has z = 0 on that plane, x = 0 on the midsagittal plane, and y = 0 between the porions.
    "occlusal" is for small fields: z = 0 on that plane, x = 0 through ANS and PNS, and y = 0 at the incisors.
    """
    if name is not None and name not in FRAMES:
        raise InputError(f"Unknown frame {name!r}. Known: {', '.join(FRAMES)}.")
    causes = []
    for candidate in (known for known in FRAMES if name in (None, known)):
        try:
            return _frame(landmarks, candidate)
        except Undefined as cause:
            causes.append(f"The {candidate.title()} frame is not defined: {cause}.")
    raise Undefined(" ".join(causes))


def _frame(landmarks: Landmarks, name: FrameName) -> HeadFrame:
    construction = Construction(landmarks)
    if name == "frankfort":
        level = construction.frankfort()
        middle = construction.midsagittal()
        origin = construction.middle(*(label for label in ("RPo", "LPo") if construction.has(label)))
    else:
        level = construction.occlusal()
        middle = Plane(
            construction.middle("ANS"), direction(np.cross(construction.vector("ANS", "PNS"), level.normal))
        )
        origin = level.point_mm
    origin = origin - level.height_mm(origin) * level.normal - middle.height_mm(origin) * middle.normal
    matrix = np.eye(4)
    matrix[:3, :3] = middle.normal, np.cross(level.normal, middle.normal), level.normal
    matrix[:3, 3] = -matrix[:3, :3] @ origin
    return HeadFrame(name, matrix, tuple(n for n in construction.used if landmarks[n].status == "doubtful"))


def head_axes(landmarks: Landmarks, of_model: np.ndarray) -> tuple[str, np.ndarray]:
    """The name and the axes of the best frame that the landmarks give, or else those of the fitted model."""
    try:
        frame = head_frame(landmarks)
    except Undefined:
        return "head model", of_model
    return frame.name, frame.axes
