"""A scan's several results: what becomes of the earlier ones after a rerun, and going back to one."""

import numpy as np

from ..case.packed import unpacked_labels
from ..core.errors import InputError
from ..core.landmark_types import DEFINITIONS
from . import (
    cases,
    cephalometry,
    copies,
    curves,
    distance_maps,
    edits,
    extras,
    markups,
    references,
    results,
    segments,
)
from .volumes import Node, node_to_lps

_BEFORE = "CBCTJawSegBefore"
_RUN = "CBCTJawSegRun"


def tie_to_run(jaws: Node, further: list[Node]) -> None:
    """Note which run made the nodes of further maps, so that they come and go with that run's jaws."""
    for node in further:
        node.SetNodeReferenceID(_RUN, jaws.GetID())


def retire_earlier(node: Node, previous: Node | None) -> None:
    """Hide the ``previous`` result and any that were edited, and delete the scan's other earlier results."""
    volume = results.scan_of(node)
    node.SetNodeReferenceID(_BEFORE, previous.GetID() if previous else None)
    for other in references.nodes_of(volume, results.ROLE):
        if other is not node and other is not previous and not results.is_edited(other):
            _remove_result(other)
    references.hide_others(volume)


def result_before(node: Node) -> Node | None:
    """Return the result that this one replaced, if that is still in the scene."""
    return node.GetNodeReference(_BEFORE)


def undo_rerun(node: Node) -> None:
    """Go back to the result before. This one is deleted, unless it has been edited or corrected since."""
    earlier = result_before(node)
    if earlier is None:
        raise InputError("There is no earlier result to go back to.")
    choose_result(earlier)
    is_corrected = any(references.record(further).get("corrected") for further in _further_of(node))
    if not is_corrected and not any(map(results.is_edited, (node, *_further_of(node)))):
        _remove_result(node)


def choose_result(node: Node) -> None:
    """Make one of a scan's results the current one, with its own teeth, canals, air and landmarks."""
    volume = results.scan_of(node)
    cases.structures_of(volume)  # This stores a canal that has just been dragged with the result that leaves.
    edits.hide_changes(volume)
    distance_maps.remove_maps(volume)
    for one in (*_further_of(node), node):
        references.make_current(one)
    if references.fits(node, volume):
        shown = cases.as_last_shown(node).result
        to_lps = node_to_lps(volume)
        curves.show_canals(volume, shown.anatomy.canals, to_lps)
        markups.show_found(volume, {n: m for n, m in shown.landmarks.items() if n in DEFINITIONS}, to_lps)
        cephalometry.show_points_of(node)
    references.show_only(volume)


def _further_of(jaws: Node) -> list[Node]:
    return [node for node in references.all_nodes(jaws.GetScene()) if node.GetNodeReference(_RUN) is jaws]


def _remove_result(jaws: Node) -> None:
    """A further map stays if it has been edited, or if no later run has made one of its kind."""
    in_use = extras.current(results.scan_of(jaws)).values()
    for further in _further_of(jaws):
        if further not in in_use and not results.is_edited(further):
            references.remove(further)
    references.remove(jaws)


def has_stranded_edits(node: Node) -> bool:
    """Whether a result was corrected, and its scan has since been moved or changed, as by hardening.

    Moving a node changes its fingerprint, so edits are told by the number of voxels in each structure.
    """
    volume = results.scan_of(node)
    packed = None if references.fits(node, volume) else copies.stored_bytes(node)
    if packed is None:
        return False
    further = extras.current(volume)
    maps: list[tuple[Node, np.ndarray | None, dict[str, int]]] = [
        (node, unpacked_labels(packed), results.structure_values(node))
    ]
    maps += [(one, copies.stored_bytes(one), extras.values_of(one, name)) for name, one in further.items()]
    return (
        references.record(node).get("holds_edits", False)
        or cases.has_stored_corrections(node)
        or any(map(curves.is_edited, curves.curves_of(volume)))
        or any(shown is not None and _differs(one, shown, values) for one, shown, values in maps)
    )


def _differs(node: Node, shown: np.ndarray, values: dict[str, int]) -> bool:
    now = sorted((values.get(key, 0), count) for key, count in segments.voxel_counts(node).items())
    return now != [(value, count) for value, count in enumerate(np.bincount(shown[shown > 0])) if count]
