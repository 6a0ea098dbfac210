"""Measures one cross-section of a toothless ridge. docs/sites.md defines the figures."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ...core.result import Canal
from ...core.sampling import Resampler
from ...geometry import Volume
from ..cephalometry.field import Field
from ..cephalometry.measurements import Measurement
from ..cephalometry.probing import Block
from ..reliability import Caveats
from ..tubes import centre_line
from .types import WIDTH_DEPTHS_MM, Place, RidgeSection

STEP_MM = 0.1
HALF_WIDTH_MM = 16.0
REACH_MM = 30.0
"""A section starts at the middle of the missing crown, and runs twice this distance into the jaw."""
SLAB_MM = 0.7
"""The bone is averaged over this distance before and behind the section, which smooths out the voxels."""
SMOOTHING_MM = 0.45
"""The outline is blurred by this sigma, so that a rough crest gives the same figures in every scan."""
CREST_WINDOW_MM = 5.0
"""The crest is sought this far to either side of the ridge's axis. Beyond it, the ramus may be higher."""
SIDEWAYS_COST = 0.7
"""In finding the ridge's top, a millimetre to the side counts as this much lower, so the ramus never wins."""
LEAST_CREST_MM = 2.0
"""A spur that is narrower than this is not the crest."""
AXIS_DEPTHS_MM = (1.5, 9.0)
"""The ridge's axis is fitted to its middle between these depths."""
MOST_TILT_DEG = 35.0
BROAD_MM = 9.0
"""The wider a ridge is than this, the less its own direction counts, and the more upright its axis is."""
SOCKET_MM = 2.5
"""If the bone on the axis starts this far below the crest, the ridge has a hollow."""
WIDEST_SOCKET_MM = 10.0
WALL_MM = 2.0
"""A wall of the sinus or the nose that is thinner than about this adds nothing to the height."""
HOLLOW_MM = 8.0
"""If thick bone follows within this distance, the line has ended at a canal or a cyst, and not at a floor."""
GRAZING_SHARE = 0.25
"""A line grazes a tooth that fills this share of its surroundings."""
CANAL_SLAB_MM = 2.0
"""A canal that comes this near the section counts, since an implant is as thick."""
BORDER_MM = 0.4
"""The lower border is the middle of the bone that is within this distance of the lowest."""
LEAST_UNDERCUT_MM = 0.5
EDGE_MM = 1.5
"""Bone that ends this near the edge of the field may be cut off by it."""
HOLLOW_RIDGE = "the ridge is hollow here, as over a socket or a root"
HOLDS_A_TOOTH = "a tooth or a root lies in this section"
NAMES = {
    "height_mm": "Height",
    **{f"width_{depth}_mm": f"Width at {depth} mm" for depth in WIDTH_DEPTHS_MM},
    "undercut_mm": "Lingual undercut",
}


@dataclass(frozen=True)
class Jaw:
    """What the sections of one site are cut from: masks of its bone and teeth, the field, and its canal.

    A sample counts as bone if the mask there is over ``level``. The widths are measured ``deeper_mm`` further
    below the crest than their names say.
    """

    bone: Volume
    teeth: Volume
    field: Field
    canal: Canal | None
    level: float = 0.5
    deeper_mm: float = 0.0


class _Outline:
    """The bone in a section. Its rows run across an axis, and follow one another into the jaw."""

    def __init__(
        self, jaw: Jaw, origin_mm: np.ndarray, along: np.ndarray, outward: np.ndarray, axis: np.ndarray
    ) -> None:
        self.axis = axis
        self.outward = outward
        self.block = Block(
            origin_mm + REACH_MM * axis,
            np.array([along, axis, outward]),
            (0, REACH_MM, HALF_WIDTH_MM),
            STEP_MM,
        )
        self.across_mm = self.block.offsets_mm(2)
        self.bone_share = self.share_of(jaw.bone)
        is_bone = self.bone_share > jaw.level
        # Chips of bone, and the other side of the jaw, are no part of the ridge.
        pieces, _ = ndimage.label(is_bone)
        near = pieces[: len(pieces) // 2, np.abs(self.across_mm) < CREST_WINDOW_MM]
        self.mask = is_bone & (pieces == np.bincount(near[near > 0], minlength=1).argmax())
        widths_mm = self.mask[:, np.abs(self.across_mm) < CREST_WINDOW_MM].sum(axis=1) * STEP_MM
        self.crest_row = (
            int((widths_mm >= LEAST_CREST_MM).argmax()) if widths_mm.max() >= LEAST_CREST_MM else None
        )

    def share_of(self, mask: Volume) -> np.ndarray:
        """Return how much of each sample's surroundings a mask fills."""
        shifts_mm = (-SLAB_MM, 0, SLAB_MM)
        slices = (replace(self.block, centre_mm=self.block.at(mm, 0, 0)).grid for mm in shifts_mm)
        shares = [Resampler(grid).values(mask, outside=0).array[0] for grid in slices]
        return ndimage.gaussian_filter(np.mean(shares, axis=0), SMOOTHING_MM / STEP_MM)

    def point_mm(self, row: float, across_mm: float = 0.0) -> np.ndarray:
        return self.block.at(0, row * STEP_MM - REACH_MM, across_mm)

    def edges_mm(self, row: int) -> tuple[float, float] | None:
        """Return the ridge's inner and outer edge in a row. A socket or a sinus between them is bridged."""
        changes = np.flatnonzero(np.diff(self.mask[row], prepend=False, append=False)).reshape(-1, 2)
        runs_mm = self.across_mm[0] + (changes - 0.5) * STEP_MM
        runs_mm = runs_mm[(runs_mm[:, 0] < WIDEST_SOCKET_MM / 2) & (runs_mm[:, 1] > -WIDEST_SOCKET_MM / 2)]
        return (float(runs_mm[0, 0]), float(runs_mm[-1, 1])) if len(runs_mm) else None

    def summit_mm(self) -> float:
        """Return how far to the side the ridge's top lies. Bone further off must be higher to count."""
        tops_mm = np.where(self.mask.any(axis=0), self.mask.argmax(axis=0) * STEP_MM, np.inf)
        return float(self.across_mm[(tops_mm + SIDEWAYS_COST * np.abs(self.across_mm)).argmin()])

    def spans_on_axis(self, mask: np.ndarray) -> list[list[int]]:
        """Return the first row of each stretch of a mask on the axis, and the first row past it.

        Gaps under 1 mm are ignored.
        """
        on_axis = mask[:, np.abs(self.across_mm) < 0.55].mean(axis=1) > 0.5
        on_axis |= ndimage.binary_closing(on_axis, np.ones(round(1 / STEP_MM)))
        return np.flatnonzero(np.diff(on_axis, prepend=False, append=False)).reshape(-1, 2).tolist()

    def span_on_axis(self) -> list[int] | None:
        """Return the first stretch of bone on the axis."""
        return next(iter(self.spans_on_axis(self.mask)), None)


def measure_section(jaw: Jaw, place: Place, offset_mm: float, caveats: Caveats) -> RidgeSection:
    """Measure the section that lies ``offset_mm`` along the arch from a missing tooth's place."""
    along, outward, deeper = place.axes
    upright = _Outline(jaw, place.crown_mm + offset_mm * along, along, outward, deeper)
    if CREST_WINDOW_MM / 2 < abs(aside_mm := upright.summit_mm()) < 2 * CREST_WINDOW_MM:
        upright = _Outline(jaw, upright.point_mm(0, aside_mm), along, outward, deeper)
    outline = _along_the_ridge(jaw, upright, along)
    limit = "lower border" if place.jaw == "lower" else "nose" if place.kind <= 3 else "sinus"
    span = outline.span_on_axis()
    if outline.crest_row is None or span is None:
        no_ridge = caveats + Caveats(withheld=("no ridge was found here",))
        figures = {key: Measurement.with_caveats(name, "mm", 0, no_ridge) for key, name in NAMES.items()}
        return RidgeSection(offset_mm, upright.point_mm(0), deeper, limit, figures, {}, has_ridge=False)

    crest_row = outline.crest_row
    crest_mm = outline.point_mm(crest_row - 0.5)
    if jaw.field.depth_mm(crest_mm) < EDGE_MM:
        caveats += Caveats(withheld=("the crest is outside the scan",))
    if (span[0] - crest_row) * STEP_MM > SOCKET_MM:
        caveats += Caveats(marked=(HOLLOW_RIDGE,))
    top = Block(crest_mm + 4 * outline.axis, outline.block.axes, (0, 6, 3), 0.5)
    if top.values(jaw.teeth).mean() > 0.05:
        caveats += Caveats(marked=(HOLDS_A_TOOTH,))

    if place.jaw == "lower":
        limit, end_mm, of_height = _down_the_mandible(jaw, place, outline, crest_mm)
        is_past_bone = (end_mm - outline.point_mm(span[1])) @ outline.axis > EDGE_MM
        if limit == "canal" and is_past_bone and not of_height.withheld:
            of_height += Caveats(marked=("the line leaves the bone above the canal",))
    else:
        end_mm, of_height = _up_the_maxilla(jaw, outline, crest_row, span[0])
    height_mm = float(np.linalg.norm(end_mm - crest_mm))
    values = {"height_mm": (height_mm, of_height)}
    lines_mm = {"height_mm": np.array([crest_mm, end_mm])}
    for depth_mm in WIDTH_DEPTHS_MM:
        row = crest_row + round((depth_mm + jaw.deeper_mm) / STEP_MM)
        edges_mm = outline.edges_mm(row) or (0.0, 0.0)
        line_mm = lines_mm[f"width_{depth_mm}_mm"] = np.array([outline.point_mm(row, mm) for mm in edges_mm])
        withheld = {
            "the ridge is lower than this depth": place.jaw == "upper" and depth_mm > height_mm,
            "the ridge runs into the bone beside it": np.abs(edges_mm).max() > HALF_WIDTH_MM - 1,
            "the scan cuts the ridge off": jaw.field.depth_mm(line_mm).min() < EDGE_MM,
        }
        values[f"width_{depth_mm}_mm"] = (
            edges_mm[1] - edges_mm[0],
            Caveats(withheld=tuple(filter(withheld.get, withheld))),
        )
    if place.jaw == "lower":
        # Near the lower border, every jaw curves inward.
        lowest_mm = end_mm if limit == "canal" else 0.4 * crest_mm + 0.6 * end_mm
        line_mm = lines_mm["undercut_mm"] = _undercut(upright, crest_mm, lowest_mm)
        values["undercut_mm"] = float(np.linalg.norm(line_mm[1] - line_mm[0])), Caveats(of_height.withheld)
    figures = {
        key: Measurement.with_caveats(NAMES[key], "mm", mm, caveats + own)
        for key, (mm, own) in values.items()
    }
    measured = {key: line_mm for key, line_mm in lines_mm.items() if figures[key].value}
    return RidgeSection(offset_mm, crest_mm, outline.axis, limit, figures, measured)


def _along_the_ridge(jaw: Jaw, outline: _Outline, along: np.ndarray) -> _Outline:
    """Cut the section again along the ridge's own axis, which runs through the middle of its top."""
    upright = outline
    for _ in range(3):
        span = outline.span_on_axis()
        if outline.crest_row is None:
            break
        rows = outline.crest_row + np.arange(*(round(mm / STEP_MM) for mm in AXIS_DEPTHS_MM))
        # Rows within a sinus, or where the ridge has run into the palate, say nothing of the ridge's middle.
        rows = rows[rows < max(span[1] if span else 0, rows[5])]
        edges = {row: both for row in rows.tolist() if (both := outline.edges_mm(row))}
        points_mm = [
            outline.point_mm(row, sum(both) / 2)
            for row, both in edges.items()
            if np.abs(both).max() < HALF_WIDTH_MM - 1
        ]
        if not points_mm:
            break
        middle_mm = np.mean(points_mm, axis=0)
        depths_mm, across_mm = upright.block.axes[1:] @ (points_mm - middle_mm).T
        # The added variance keeps the axis of a low or broad ridge upright, since that has no direction.
        excess_mm = max(np.median([np.ptp(both) for both in edges.values()]) - BROAD_MM, 0)
        slope = np.mean(depths_mm * across_mm) / (np.var(depths_mm) + 0.1 + excess_mm**2 / 2)
        tilt = np.clip(np.arctan(slope), *np.radians([-MOST_TILT_DEG, MOST_TILT_DEG]))
        axis = np.cos(tilt) * upright.axis + np.sin(tilt) * upright.outward
        outward = np.cos(tilt) * upright.outward - np.sin(tilt) * upright.axis
        origin_mm = middle_mm - ((middle_mm - upright.point_mm(0)) @ upright.axis) * axis
        if np.linalg.norm(origin_mm - outline.point_mm(0)) < STEP_MM and axis @ outline.axis > 0.9999:
            break
        outline = _Outline(jaw, origin_mm, along, outward, axis)
    return outline


def _up_the_maxilla(jaw: Jaw, outline: _Outline, crest_row: int, bone_row: int) -> tuple[np.ndarray, Caveats]:
    """Return where the axis leaves the bone, which should be the floor of the sinus or the nose.

    The axis first meets bone at ``bone_row``. It goes on through a root, and past the thin rim of a socket.
    """
    of_teeth = outline.share_of(jaw.teeth)
    solid = ndimage.binary_propagation(outline.mask, mask=outline.bone_share + of_teeth > jaw.level)
    is_broad = solid[:, np.abs(outline.across_mm) < WALL_MM].mean(axis=1) > 0.6
    spans = [span for span in outline.spans_on_axis(solid) if span[1] > bone_row]
    near_the_crest = (span for span in spans if (span[0] - crest_row) * STEP_MM < 2 * SOCKET_MM)
    first_row, end_row = next((span for span in near_the_crest if is_broad[slice(*span)].any()), spans[0])
    is_past_a_rim = first_row > bone_row
    if is_broad[crest_row:end_row].any():
        end_row = int(np.flatnonzero(is_broad[:end_row])[-1]) + 1
    end_mm = outline.point_mm(end_row - 0.5)
    if end_row == len(outline.mask) or jaw.field.depth_mm(end_mm) < EDGE_MM:
        return end_mm, _cut_off((end_row - crest_row) * STEP_MM)
    # A floor has bone beside it on both sides. Without that, the axis has left through the side of the jaw.
    edges_mm = outline.edges_mm(max(end_row - round(1.5 / STEP_MM), crest_row))
    is_floor = edges_mm is not None and edges_mm[0] < -1.5 and edges_mm[1] > 1.5
    beyond = is_broad[end_row : end_row + round(HOLLOW_MM / STEP_MM)]
    marked = {
        HOLLOW_RIDGE: is_past_a_rim,
        HOLDS_A_TOOTH: bool(outline.spans_on_axis(of_teeth[crest_row:end_row] > GRAZING_SHARE)),
        "the line ends at the side of the bone": not is_floor,
        "the line ends at a hollow in the bone, such as the incisive canal": (
            np.count_nonzero(beyond) * STEP_MM > WALL_MM
        ),
    }
    return end_mm, Caveats(marked=tuple(filter(marked.get, marked)))


def _down_the_mandible(
    jaw: Jaw, place: Place, outline: _Outline, crest_mm: np.ndarray
) -> tuple[str, np.ndarray, Caveats]:
    """Return what limits the height, and where its line ends.

    That is on the axis, level with the canal's roof. In front of the canal it is the lower border.
    """
    along = outline.block.axes[0]
    nearest_mm = np.inf
    if jaw.canal is not None:
        line_mm, seen = centre_line(jaw.canal)
        along_mm, depths_mm, across_mm = outline.block.axes @ (line_mm - crest_mm).T
        away_mm = np.where(np.abs(across_mm) < HALF_WIDTH_MM, np.abs(along_mm), np.inf)
        nearest_mm = away_mm.min()
        if nearest_mm < CANAL_SLAB_MM:
            crossing = np.flatnonzero(away_mm < nearest_mm + 0.3)
            index = crossing[depths_mm[crossing].argmin()]
            # A section cuts a sloping canal in an ellipse, which is higher than the canal is wide.
            course = line_mm[min(index + 5, len(line_mm) - 1)] - line_mm[max(index - 5, 0)]
            stretch = np.hypot(course @ along, course @ outline.axis) / max(abs(course @ along), 1e-6)
            height_mm = max(depths_mm[index] - min(stretch, 1.5) * jaw.canal.radius_mm, 0)
            inferred = ("the canal is only inferred there",) * (not seen[index])
            return "canal", crest_mm + height_mm * outline.axis, Caveats(marked=inferred)
    rows, columns = np.nonzero(outline.mask)
    deeper = place.axes[2]
    depths_mm = rows * STEP_MM * (outline.axis @ deeper) + outline.across_mm[columns] * (
        outline.outward @ deeper
    )
    is_lowest = depths_mm > depths_mm.max() - BORDER_MM
    border_mm = outline.point_mm(rows[is_lowest].mean(), outline.across_mm[columns[is_lowest]].mean())
    border_mm += (BORDER_MM / 2) * deeper
    is_near_the_end = bool(nearest_mm < 3 * CANAL_SLAB_MM)
    if place.kind >= 6 or (place.kind == 5 and not is_near_the_end) or (place.kind == 4 and not jaw.canal):
        return "canal", border_mm, Caveats(withheld=("the canal was not found here",))
    if rows.max() == len(outline.mask) - 1 or jaw.field.depth_mm(border_mm) < EDGE_MM:
        return "lower border", border_mm, _cut_off(float(np.linalg.norm(border_mm - crest_mm)))
    is_unsure = is_near_the_end or place.kind == 4
    return "lower border", border_mm, Caveats(marked=("the nerve may reach this far forward",) * is_unsure)


def _cut_off(shown_mm: float) -> Caveats:
    return Caveats(withheld=(f"the bone goes on beyond the scan, which shows {shown_mm:.0f} mm of it",))


def _undercut(upright: _Outline, crest_mm: np.ndarray, lowest_mm: np.ndarray) -> np.ndarray:
    """Return the level line from the deepest point of the lingual side to below the ledge over it."""
    first, last = (
        round((point - upright.point_mm(0)) @ upright.axis / STEP_MM) for point in (crest_mm, lowest_mm)
    )
    rows = np.array(
        [row for row in range(max(first, 0), min(last, len(upright.mask))) if upright.mask[row].any()], int
    )
    if not len(rows):
        return np.zeros((2, 3))
    lingual_mm = upright.across_mm[upright.mask[rows].argmax(axis=1)]
    ledge_mm = np.minimum.accumulate(lingual_mm)
    deepest = int((lingual_mm - ledge_mm).argmax())
    if lingual_mm[deepest] - ledge_mm[deepest] < LEAST_UNDERCUT_MM:
        return np.zeros((2, 3))
    return np.array([upright.point_mm(rows[deepest], mm[deepest]) for mm in (ledge_mm, lingual_mm)])
