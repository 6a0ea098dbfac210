"""Applies corrections to a result, and brings everything that rests on them up to date.

A run ends with this, and so does each edit of a finished result. So the two cannot disagree.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from scipy.spatial import KDTree

from ..anatomy.editing import NumberedTeeth
from ..anatomy.tooth_points import moved_tooth_landmarks
from ..anatomy.tubes import draw_tube
from ..core.landmark_types import DEFINITIONS, Point, as_point, doubted, placed_by_hand
from ..core.numerics.labels import nearest_labels
from ..core.result import Anatomy, Canal, Result, Tooth
from ..core.structures import CANALS, EXTRAS, JAWS_MAP, PHARYNX, STRUCTURES, TEETH_OF
from ..geometry import Grid, Volume, apply, indices_of
from .corrections import Corrections
from .painted import ERASED, apply_edits

NEAR_EDIT_MM = 3.0
ROOT_REACH_MM = 12.0
"""What is painted as tooth in the jaws' labels joins the nearest numbered tooth within this distance."""
OUTDATED = "the labels there have been edited since the last run"
NearEdits = Callable[[Point | None, float], bool]
"""Says whether an edit lies within NEAR_EDIT_MM of a point, or so many millimetres more."""
NO_SECTION = "The pharynx was edited, so its narrowest section is not given."
NO_DISTANCES = (
    "A canal was corrected. Its distances from the roots need the numbered teeth, and are not given."
)


def with_corrections(result: Result, corrections: Corrections) -> Result:
    """Return the result with the corrections applied.

    Strokes are left to the next run, and so are the corrections of a label map that the result lacks.
    """
    labels = result.labels
    extras = dict(result.extras)
    anatomy = result.anatomy
    landmarks = result.landmarks | corrections.landmarks
    if corrections.nudge:
        anatomy = replace(anatomy, nudge_deg=as_point(corrections.nudge, 6))
    if JAWS_MAP in corrections.edits:
        labels = _edited(labels, corrections.edits[JAWS_MAP])
        is_near = _near(corrections.edits[JAWS_MAP])
        # What a run has found on the labels is found again only by the next run.
        found_by_run = {n: m for n, m in landmarks.items() if n in DEFINITIONS and m.position_mm}
        landmarks |= {n: doubted(m, OUTDATED) for n, m in found_by_run.items() if is_near(m.position_mm, 0)}
        if "teeth" not in extras:
            anatomy = replace(anatomy, teeth=tuple(_doubted_gap(tooth, is_near) for tooth in anatomy.teeth))
    for name in (corrections.edits.keys() & extras.keys()) - {"teeth", "canals"}:
        extras[name] = _edited(extras[name], corrections.edits[name])
        if name == "air" and not np.array_equal(_pharynx(extras[name]), _pharynx(result.extras[name])):
            notes = tuple(dict.fromkeys((*anatomy.notes, NO_SECTION)))
            anatomy = replace(anatomy, narrowest_mm2=None, narrowest_at_mm=None, notes=notes)
    if corrections.canals:
        extras["canals"] = _redrawn_canals(extras.get("canals"), Grid.of(labels), corrections)
        anatomy = _with_courses(anatomy, corrections.canals)

    touches_teeth = (
        corrections.numbers or corrections.canals or {JAWS_MAP, "teeth"} & corrections.edits.keys()
    )
    if "teeth" in extras and touches_teeth:
        before = NumberedTeeth(Volume.view_of(extras["teeth"]), anatomy.guesses)
        teeth = _corrected_teeth(before, corrections)
        changed = teeth.changed_since(before)
        described = teeth.described(anatomy, changed, every_distance=bool(corrections.canals))
        anatomy = replace(anatomy, teeth=described)
        landmarks |= moved_tooth_landmarks(teeth.labels, described, changed) | placed_by_hand(landmarks)
        extras["teeth"] = teeth.labels.to_image()
    elif corrections.canals and any(tooth.canal_mm is not None for tooth in anatomy.teeth):
        unmeasured = tuple(replace(one, canal_mm=None, canal_seen=None) for one in anatomy.teeth)
        anatomy = replace(anatomy, teeth=unmeasured, notes=(*anatomy.notes, NO_DISTANCES))
    return replace(result, labels=labels, extras=extras, anatomy=anatomy, landmarks=landmarks)


def _pharynx(air: sitk.Image) -> np.ndarray:
    return sitk.GetArrayViewFromImage(air) == PHARYNX


def _near(edits: Volume) -> NearEdits:
    tree = KDTree(edits.nonzero_mm(), balanced_tree=False)
    return lambda point_mm, further_mm: bool(tree.query(point_mm)[0] < NEAR_EDIT_MM + further_mm)


def _doubted_gap(tooth: Tooth, is_near: NearEdits) -> Tooth:
    if tooth.canal_mm is not None and is_near(tooth.canal_at_mm or tooth.centre_mm, tooth.canal_mm / 2):
        return replace(tooth, root_doubt=OUTDATED)
    return tooth


def _edited(image: sitk.Image, edits: Volume) -> sitk.Image:
    labels = Volume.of(image)
    apply_edits(edits, labels)
    return labels.to_image()


def _redrawn_canals(image: sitk.Image | None, grid: Grid, corrections: Corrections) -> sitk.Image:
    """A canal that was painted keeps its voxels. Any other is drawn as a tube along its course."""
    canvas = Volume(np.zeros(grid.shape, np.uint8), grid) if image is None else Volume.of(image)
    painted = corrections.edits.get("canals")
    for side, course in corrections.canals.items():
        for value in CANALS[side]:
            canvas.array[canvas.array == value] = 0
        if course is not None and not (painted and np.isin(painted.array, CANALS[side]).any()):
            draw_tube(canvas, course)
    if painted:
        apply_edits(painted, canvas)
    return canvas.to_image()


def _with_courses(anatomy: Anatomy, courses: Mapping[str, Canal | None]) -> Anatomy:
    by_side = {canal.side: canal for canal in anatomy.canals} | dict(courses)
    # A note that a canal could not be seen, and is not drawn, is no longer true.
    notes = tuple(n for n in anatomy.notes if not any(f"{s.lower()} mandibular canal" in n for s in courses))
    return replace(anatomy, canals=tuple(one for side in CANALS if (one := by_side.get(side))), notes=notes)


def _corrected_teeth(teeth: NumberedTeeth, corrections: Corrections) -> NumberedTeeth:
    """Painted voxels come last, since they already have the numbers that the user has set."""
    labels = teeth.labels.with_array(teeth.labels.array.copy())
    for edits in (corrections.edits[name] for name in (JAWS_MAP, "teeth") if name in corrections.edits):
        apply_edits(edits.with_array(edits.array * (edits.array == ERASED)), labels)
    if JAWS_MAP in corrections.edits:
        _add_to_nearest_teeth(corrections.edits[JAWS_MAP], labels)
    teeth = NumberedTeeth(labels, teeth.guesses)
    if corrections.numbers:
        teeth = teeth.numbered_as(corrections.numbers, corrections.guesses)
    if "teeth" in corrections.edits:
        apply_edits(corrections.edits["teeth"], teeth.labels)
    return teeth


def _add_to_nearest_teeth(edits: Volume, teeth: Volume) -> None:
    """Give what was painted as a row of teeth in the jaws' labels to that row's teeth, in place."""
    for row in set(TEETH_OF.values()).intersection(np.unique(edits.array).tolist()):
        painted = edits.with_array((edits.array == row).view(np.uint8))
        part = teeth.crop(teeth.grid.box_around(painted.nonzero_mm(), ROOT_REACH_MM))
        values = [value for value, tooth in EXTRAS["teeth"].items() if tooth.jaw == STRUCTURES[row].jaw]
        in_row = np.isin(part.array, values)
        if not in_row.any():
            continue
        new = indices_of((nearest_labels(painted, part.grid) > 0) & ~in_row)
        tree = KDTree(part.with_array(in_row).nonzero_mm(), balanced_tree=False)
        away_mm, nearest = tree.query(apply(part.grid.index_to_mm, new))
        is_reached = away_mm < ROOT_REACH_MM
        part.array[tuple(new[is_reached].T)] = part.array[in_row][nearest[is_reached]]
