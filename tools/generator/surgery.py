"""What disease and surgeons do to a jaw: cysts, healing sockets, grafts, saw cuts, resections and plates.

These are cut from bone that is already painted, so the cut surfaces have no cortex.
"""

from itertools import pairwise

import numpy as np

from CBCTJawSegLib.core.structures import LOWER_TEETH, MANDIBLE, MAXILLA

from .bones import texture_at
from .person import Person
from .rows import CROWN_MM, teeth_of
from .solids import paint_rod, to_segment_mm
from .teeth import ToothInCanvas
from .truth import CANAL, FOREIGN, IMPLANT, NOT_SOLID, Canvas

BONE = {"upper": MAXILLA, "lower": MANDIBLE}
SOFT_HU = 45.0
BORDER_MM = np.array(
    [(0, -20, -30), (14, -15, -29), (25, -2, -26), (34, 14, -21), (42, 31, -11), (45, 42, 5), (48, 52, 30)]
)
"""Model-labelled points along the left half of the mandible, from the chin to the condyle's neck."""
PLATE_SITES_MM = {
    "upper": [(14, -17, 28), (30, -2, 26)],
    "lower": [(33, 5, -18), (8, -24, -28), (44, 30, -8)],
}


def paint_socket(canvas: Canvas, person: Person, one: ToothInCanvas) -> None:
    """The socket of a pulled tooth fills from below with woven bone, or has been packed with a graft."""
    part = canvas.crop(one.box)
    rng = person.rng(f"socket {one.tooth.number}")
    at = np.nonzero((one.distance_mm < 0.6) & (part.labels == BONE[one.tooth.jaw]))
    outside_mm = one.distance_mm[at] - np.float32(rng.uniform(0.1, 0.35))
    is_graft = rng.random() < 0.25
    filling_hu = rng.uniform(700, 1400) if is_graft else rng.uniform(180, 650)
    part.paint(at, outside_mm, filling_hu * (1 + 0.2 * texture_at(part, at, rng)), BONE[one.tooth.jaw])
    empty_mm = rng.uniform(-1, 1.5) if is_graft else rng.choice([rng.uniform(0, 4), rng.uniform(4, 14)])
    # New bone grows in from the walls, so its surface is hollow.
    level_mm = CROWN_MM + empty_mm - 0.7 * outside_mm.clip(-2.5, 0)
    part.paint(at, np.maximum(outside_mm, one.along_mm[at] - level_mm), SOFT_HU, 0)


def paint_lesions(canvas: Canvas, person: Person, jaw: str) -> None:
    """Cysts at apices, and dense bone around roots. Call it before the teeth are painted."""
    rng = person.rng(f"lesions {jaw}")
    row = [tooth for tooth in teeth_of(person) if tooth.jaw == jaw]
    for _ in range(rng.choice(5, p=[0.3, 0.25, 0.2, 0.15, 0.1])):
        tooth = row[rng.integers(len(row))]
        start = tooth.at(rng.normal(0, 2), rng.normal(0, 2), tooth.length_mm - rng.uniform(-1, 4))
        end = start + rng.normal(0, 2.5, 3)
        dense_hu = person.cortex_hu * rng.uniform(0.65, 1.05)
        paint_rod(canvas, start, end, rng.uniform(2, 5), dense_hu, over=(BONE[jaw],), label=BONE[jaw])
    for _ in range(rng.choice(3, p=[0.7, 0.2, 0.1])):
        tooth = row[rng.integers(len(row))]
        start = tooth.at(0, 0, tooth.length_mm)
        end = start + rng.normal(0, 1.5, 3)
        paint_rod(canvas, start, end, rng.uniform(1.5, 5), SOFT_HU, over=(BONE[jaw],), label=0)


def paint_block_graft(canvas: Canvas, person: Person, jaw: str, bone_mm: np.ndarray) -> None:
    """Granular bone substitute, laid on the ridge beside a gap or on the sinus floor above it."""
    rng = person.rng(f"graft {jaw}")
    gaps = [tooth for tooth in teeth_of(person) if tooth.jaw == jaw and not tooth.is_present]
    if not gaps or rng.random() > 0.25:
        return
    tooth = gaps[rng.integers(len(gaps))]
    centre = tooth.at(0, 0, 21) if jaw == "upper" and tooth.kind > 4 else tooth.at(0, 4, 14)
    box = canvas.grid.box_around([centre], 9)
    part = canvas.crop(box)
    if part.hu.size:
        away_mm = np.linalg.norm(part.grid.points_mm() - centre, axis=-1) - rng.uniform(4, 7)
        away_mm = np.maximum(away_mm, bone_mm[box] - rng.uniform(2, 6))
        at = np.nonzero((away_mm < part.voxel_mm) & np.isin(part.labels, NOT_SOLID))
        part.paint(
            at, away_mm[at], rng.uniform(600, 1300) * (1 + 0.25 * texture_at(part, at, rng)), BONE[jaw]
        )


def resect(canvas: Canvas, person: Person, bone_mm: np.ndarray) -> None:
    """Perhaps saw the mandible through, or cut out a segment or a condyle. A plate may bridge the gap."""
    rng = person.rng("resection")
    if rng.random() > 0.2:
        return
    side = rng.choice([-1, 1])
    knots = np.vstack([BORDER_MM[:0:-1] * (-side, 1, 1), BORDER_MM * (side, 1, 1)])
    lengths = np.cumsum([0, *np.linalg.norm(np.diff(knots, axis=0), axis=1)])

    def border(along_mm: np.ndarray) -> np.ndarray:
        """Points of the model, so far from the chin toward the chosen side."""
        return np.stack([np.interp(along_mm, lengths - lengths[-1] / 2, axis) for axis in knots.T], axis=-1)

    start_mm = rng.uniform(-10, 70)
    end_mm = start_mm + rng.choice([rng.uniform(1, 4), rng.uniform(10, 45)], p=[0.25, 0.75])
    if rng.random() < 0.2:
        start_mm = rng.uniform(70, 105)
        end_mm = np.inf
    gap_mm = np.full(canvas.grid.shape, -9, np.float32)
    points = canvas.grid.points_mm()
    for along_mm, way in ((start_mm, -1), (end_mm, 1)):
        if np.isfinite(along_mm):
            here, ahead = person.place("lower", border(np.array([along_mm, along_mm + 3 * way])))
            normal = (ahead - here) / np.linalg.norm(ahead - here) + rng.normal(0, 0.12, 3)
            gap_mm = np.maximum(gap_mm, (points - here) @ normal.astype(np.float32))
    if start_mm > 15:  # The planes also cross the other half of the jaw, which stays.
        leftward_mm = (points - person.place("lower", (0, 0, -20))) @ person.axes[:, 0].astype(np.float32)
        gap_mm = np.maximum(gap_mm, -side * leftward_mm)
    own = (bone_mm < canvas.voxel_mm) & (canvas.labels != MAXILLA)
    own |= np.isin(canvas.labels, (IMPLANT, FOREIGN)) & (bone_mm < 9)
    at = np.nonzero((gap_mm < canvas.voxel_mm) & (own | np.isin(canvas.labels, (LOWER_TEETH, CANAL))))
    canvas.paint(at, gap_mm[at], SOFT_HU, 0)
    canvas.teeth[at] *= gap_mm[at] >= 0
    if rng.random() < 0.6:
        line = person.place("lower", border(np.arange(start_mm - 22, min(end_mm + 22, 100), 8.0)))
        _paint_plate(canvas, person, line, bone_mm, rng, half_width_mm=3.2)


def paint_plates(canvas: Canvas, person: Person, jaw: str, bone_mm: np.ndarray) -> None:
    """The small plates of orthognathic and fracture surgery."""
    rng = person.rng(f"plates {jaw}")
    for _ in range(rng.integers(2, 5) if person.rng("plates").random() < 0.15 else 0):
        site = np.multiply(rng.choice(PLATE_SITES_MM[jaw]), (rng.choice([-1, 1]), 1, 1))
        along = np.cross([-site[0], 15 - site[1], 0], rng.normal(size=3))
        along *= rng.uniform(6, 12) / np.linalg.norm(along)
        line = person.place(jaw, site + np.outer((-1, -0.4, 0.4, 1), along))
        _paint_plate(canvas, person, line, bone_mm, rng, half_width_mm=2.3)


def _paint_plate(
    canvas: Canvas, person: Person, line: np.ndarray, bone_mm: np.ndarray, rng: np.random.Generator,
    *, half_width_mm: float,
) -> None:  # fmt: skip
    """A strip of titanium on the outer face of the bone near a line, with a screw at each of its points."""
    thickness_mm = half_width_mm * rng.uniform(0.3, 0.8)
    hu = rng.uniform(4000, 9000)
    centre = person.place("upper", (0, 15, 0))
    for start, end in pairwise(line):
        inward = centre - (start + end) / 2
        inward -= (inward @ person.axes[:, 2]) * person.axes[:, 2]
        inward /= np.linalg.norm(inward)
        box = canvas.grid.box_around([start, end], 11)
        part = canvas.crop(box)
        if not part.hu.size:
            continue
        offsets = part.grid.points_mm() - start.astype(np.float32)
        depth_mm = offsets @ inward.astype(np.float32)
        flat = offsets - depth_mm[..., None] * inward.astype(np.float32)
        span = end - start - ((end - start) @ inward) * inward
        on_surface_mm = np.abs(bone_mm[box] - thickness_mm / 2) - thickness_mm / 2
        strip_mm = to_segment_mm(flat, np.zeros(3), span) - half_width_mm
        plate_mm = np.maximum.reduce([strip_mm, on_surface_mm, np.abs(depth_mm + 3.5) - 5.5])
        shank_mm = np.linalg.norm(flat, axis=-1) - 0.9
        screw_mm = np.maximum.reduce([shank_mm, bone_mm[box] - thickness_mm, np.abs(depth_mm) - 6])
        metal_mm = np.minimum(plate_mm, screw_mm)
        at = np.nonzero((metal_mm < part.voxel_mm) & (part.teeth == 0))
        part.paint(at, metal_mm[at], hu, FOREIGN)
