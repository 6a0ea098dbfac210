"""Reads a scan's nodes as a case, through the same gate as a result folder; and shows a corrected case.

The node of each label map holds a copy of that map as it was last shown. The jaws' node also holds the case's
anatomy, and the corrections of the further maps. Those of the jaws are kept as :mod:`.edits` describes.
"""

import io
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..anatomy.cephalometry.field import STATE_KEY
from ..anatomy.editing import NumberedTeeth
from ..case.applying import with_corrections
from ..case.case import Case
from ..case.corrections import Corrections
from ..case.identity import ScanIdentity
from ..case.painted import trimmed
from ..core.errors import InputError
from ..core.landmark_types import DEFINITIONS
from ..core.result import Anatomy, Result
from ..core.structures import JAWS_MAP
from ..geometry import Volume
from . import copies, curves, edits, extras, markups, references, results
from .volumes import RAS_TO_LPS, Node, image_on_grid, node_to_lps

_CORRECTIONS = "CBCTJawSeg.Corrections"


def case_of(jaws: Node, *, with_jaw_edits: bool = True) -> Case:
    """Return the case behind a segmentation, with its label maps and canals as they are now.

    The automatic landmarks are brought up to date in the scene, and so are the canals' tubes.

    Args:
        with_jaw_edits: Whether the edits of the jaws count too.

    Raises:
        InputError: It is another tool's segmentation, or an edit cannot be a correction.
    """
    volume = results.scan_of(jaws)
    shown = as_last_shown(jaws)
    to_lps = node_to_lps(volume)
    returned = {
        name: image_on_grid(extras.labels_of(node, name), volume, to_lps)
        for name, node in extras.current(volume).items()
        if results.is_edited(node)
    }
    if with_jaw_edits and results.is_edited(jaws) and copies.has_copy(jaws):
        returned[JAWS_MAP] = image_on_grid(results.labels_of(jaws), volume, to_lps)
    case = _with_confirmed_numbers(shown.with_label_maps(returned), volume)
    if dragged := curves.dragged_canals(volume, to_lps):
        case = case.corrected(Corrections(canals=dragged))
        show_case(jaws, case, ["canals"])
    _update_landmarks(volume, shown, case)
    return case


def current_case(volume: Node) -> Case | None:
    jaws = references.current(volume, results.ROLE)
    return None if jaws is None else case_of(jaws)


def anatomy_of(volume: Node) -> Anatomy:
    """Return the teeth and the canals as they are now, in the library's LPS coordinates."""
    case = current_case(volume)
    if case is None:
        return Anatomy()
    return case.result.anatomy if "teeth" in case.result.extras else replace(case.result.anatomy, teeth=())


def has_edited_maps(jaws: Node) -> bool:
    """Return whether any label map of a result has been changed since its run."""
    further = extras.current(results.scan_of(jaws)).values()
    is_corrected = any(references.record(node).get("corrected") for node in further)
    return is_corrected or any(map(results.is_edited, (jaws, *further)))


def has_nothing_to_keep(jaws: Node, new: Result) -> bool:
    """Return whether a new result replaces all the further maps, and the user has corrected none of them.

    It is quicker than :func:`case_of`, which unpacks a copy of every map.
    """
    volume = results.scan_of(jaws)
    further = extras.current(volume)
    if (stored := _stored_corrections(jaws)) is None or stored or further.keys() - new.extras.keys():
        return False
    has_lone_curves = bool(curves.curves_of(volume)) and "canals" not in new.extras
    is_dragged = bool(curves.dragged_canals(volume, node_to_lps(volume)))
    return not (has_lone_curves or is_dragged or any(map(results.is_edited, further.values())))


def without_stored_case(result: Result) -> Result:
    """Return a result for the worker, which needs only the field of view from its state."""
    return replace(result, state={key: array for key, array in result.state.items() if key == STATE_KEY})


def structures_of(volume: Node) -> dict[str, Node]:
    """The segmentation nodes of the further structures, by name: "teeth", "canals", "air" and "skin"."""
    if curves.dragged_canals(volume, node_to_lps(volume)):
        current_case(volume)
    return extras.current(volume)


def rerun_case(result: Result, earlier: Case | None, to_result: np.ndarray) -> Case:
    """Give a new run the corrections of the further maps. What it did not look for stays as it was.

    Args:
        to_result: The matrix from the earlier case's space to the result's.
    """
    case = Case(ScanIdentity(), result, Corrections())
    if earlier is None:
        return case
    before = earlier.result.anatomy.moved(to_result)
    kept: dict[str, Any] = {}
    if "teeth" in earlier.result.extras.keys() - result.extras.keys():
        kept["teeth"] = before.teeth
    if "canals" not in result.extras:
        kept["canals"] = before.canals
    if "air" not in result.extras:
        kept |= {"narrowest_mm2": before.narrowest_mm2, "narrowest_at_mm": before.narrowest_at_mm}
        kept["is_air_faint"] = before.is_air_faint
    corrections = _of_further_maps(earlier.corrections).moved(to_result)
    applied = corrections if "canals" in result.extras else corrections.without(["canals"])
    result = with_corrections(replace(result, anatomy=replace(result.anatomy, **kept)), applied)
    return Case(ScanIdentity(), result, corrections)


def show_case(jaws: Node, case: Case, changed: list[str]) -> None:
    """Redraw the ``changed`` further maps of a case from :func:`case_of`, and store its corrections."""
    volume = results.scan_of(jaws)
    for name, node in extras.current(volume).items():
        if name in changed or results.is_edited(node):
            extras.show_map(node, name, case.result, redraw=name in changed)
            references.update_record(node, corrected=True)
    curves.mark_as_drawn(volume)
    store_case(jaws, case, node_to_lps(volume))


def store_case(jaws: Node, case: Case, to_lps: np.ndarray) -> None:
    """Store the anatomy and the corrections of the further maps, in the coordinates of the node itself."""
    to_node = RAS_TO_LPS @ np.linalg.inv(to_lps)
    results.store_anatomy(jaws, case.result.anatomy.moved(to_node))
    results.store_landmarks(jaws, case.result.landmarks, to_node)
    state = _of_further_maps(case.corrections).moved(to_node).to_state()
    np.savez_compressed(file := io.BytesIO(), allow_pickle=False, **state)
    jaws.SetAttribute(_CORRECTIONS, b64encode(file.getvalue()).decode())


def has_stored_corrections(jaws: Node) -> bool:
    """Whether the teeth, the canals, the air or the head frame have been corrected."""
    return bool(_stored_corrections(jaws))


def _stored_corrections(jaws: Node) -> Corrections | None:
    if (stored := jaws.GetAttribute(_CORRECTIONS)) is None:
        return None
    with np.load(io.BytesIO(b64decode(stored))) as state:
        return Corrections.from_state(dict(state), {})


def _of_further_maps(corrections: Corrections) -> Corrections:
    further = {name: marks for name, marks in corrections.edits.items() if name != JAWS_MAP}
    return replace(corrections, landmarks={}, strokes=None, edits=further)


def as_last_shown(jaws: Node) -> Case:
    """Return the case without whatever has been edited in its nodes since they were last drawn."""
    volume = results.scan_of(jaws)
    to_lps = node_to_lps(volume)
    labels = edits.delivered_labels(jaws)
    labels = results.labels_of(jaws) if labels is None else labels
    result = results.stored_result(jaws, image_on_grid(labels, volume, to_lps))
    if result is None:
        raise InputError("This segmentation was not made by CBCTJawSeg. Press Segment first.")
    maps = {}
    for name, node in extras.current(volume).items():
        copy = copies.stored_copy(node)
        maps[name] = image_on_grid(extras.labels_of(node, name) if copy is None else copy, volume, to_lps)
    result = replace(result, extras=maps)
    if (stored := _stored_corrections(jaws)) is None:
        return _of_release_0_2_0(result, volume)
    corrections = stored.moved(to_lps @ RAS_TO_LPS)
    return Case(ScanIdentity(), result, corrections.on(Volume.view_of(result.labels).upright().grid))


def _of_release_0_2_0(result: Result, volume: Node) -> Case:
    """That release stored neither copies nor corrections. A map that was edited is kept as a whole."""
    nodes = extras.current(volume)
    records = [references.record(node) for node in nodes.values()]
    to_lps = node_to_lps(volume)
    anatomy = Anatomy(
        canals=curves.canals_of(volume, to_lps),
        notes=tuple(dict.fromkeys(note for record in records for note in record.get("notes", ()))),
    )
    corrections = Corrections(
        canals={canal.side: canal for canal in curves.canals_of(volume, to_lps, edited=True)}
    )
    if "air" in nodes and not results.is_edited(nodes["air"]):
        anatomy = replace(anatomy, narrowest_mm2=references.record(nodes["air"]).get("narrowest_mm2"))
    for name in {"air", "skin"} & nodes.keys():
        if results.is_edited(nodes[name]) and (
            marks := trimmed(Volume.view_of(result.extras[name]).upright())
        ):
            corrections = corrections.then(Corrections(edits={name: marks}))
    if "teeth" in nodes:
        teeth = NumberedTeeth(
            Volume.view_of(result.extras["teeth"]).upright(), extras.guesses_in(nodes["teeth"])
        )
        anatomy = replace(anatomy, teeth=teeth.described(anatomy, (), every_distance=True))
        if results.is_edited(nodes["teeth"]) or references.record(nodes["teeth"]).get("renumbered"):
            corrections = replace(corrections, numbers=trimmed(teeth.labels), guesses=teeth.guesses)
    return Case(ScanIdentity(), replace(result, anatomy=anatomy), corrections)


def _with_confirmed_numbers(case: Case, volume: Node) -> Case:
    """A user who takes "(a guess)" out of a tooth's name has confirmed its number."""
    node = extras.current(volume).get("teeth")
    if node is None or not (confirmed := case.result.anatomy.guesses - extras.guesses_in(node)):
        return case
    teeth = case.teeth()
    return case.renumbered(replace(teeth, guesses=teeth.guesses - confirmed), confirmed)


def _update_landmarks(volume: Node, before: Case, after: Case) -> None:
    now = after.result.landmarks
    moved = {n: now[n] for n in DEFINITIONS.keys() & now.keys() if now[n] != before.result.landmarks.get(n)}
    if moved:
        markups.show_found(volume, moved, node_to_lps(volume))


def correct_teeth(volume: Node, change: Callable[[NumberedTeeth], NumberedTeeth], confirmed: int) -> None:
    """Apply an edit of the teeth's numbers. The number ``confirmed`` then counts as set by the user."""
    jaws = references.current(volume, results.ROLE)
    if jaws is None or "teeth" not in extras.current(volume):
        raise InputError('The scan has no numbered teeth. Segment it with structures="teeth".')
    before = case_of(jaws)
    after = before.renumbered(change(before.teeth()), [confirmed])
    show_case(jaws, after, ["teeth"])
    _update_landmarks(volume, before, after)
