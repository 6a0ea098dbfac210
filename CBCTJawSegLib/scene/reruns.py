"""What becomes of a scan's earlier results when it is segmented again, and undoing that."""

from ..core.errors import InputError
from ..core.landmark_types import DEFINITIONS
from . import cases, curves, extras, markups, references, results
from .volumes import Node, node_to_lps

_BEFORE = "CBCTJawSegBefore"
_RUN = "CBCTJawSegRun"


def tie_to_run(jaws: Node, further: list[Node]) -> None:
    """Note which run made the nodes of further maps, so that they go when that run is undone.

    Of each map's earlier nodes, the last one is kept for that, and so is any that has been edited.
    """
    for node in further:
        node.SetNodeReferenceID(_RUN, jaws.GetID())
        earlier = references.nodes_of(references.scan_of(node), references.role_of(node) or "")
        earlier.sort(key=lambda other: references.record(other).get("turn", 0))
        for other in earlier[:-2]:
            if not results.is_edited(other):
                references.remove(other)


def retire_earlier(node: Node, previous: Node | None) -> None:
    """Hide the ``previous`` result and any that were edited, and delete the scan's other earlier results."""
    node.SetNodeReferenceID(_BEFORE, previous.GetID() if previous else None)
    for other in references.nodes_of(references.scan_of(node), results.ROLE):
        if other is previous or (other is not node and results.is_edited(other)):
            other.SetDisplayVisibility(False)
        elif other is not node:
            references.remove(other)


def result_before(node: Node) -> Node | None:
    """Return the result that this one replaced, if that is still in the scene."""
    return node.GetNodeReference(_BEFORE)


def undo_rerun(node: Node) -> None:
    """Go back to the result before, with its teeth, canals, air and landmarks.

    What this run made is deleted, unless it has been edited or corrected since.
    """
    earlier = result_before(node)
    if earlier is None:
        raise InputError("There is no earlier result to go back to.")
    volume = results.scan_of(earlier)
    for name, further in extras.current(volume).items():
        if further.GetNodeReference(_RUN) is node:
            others = [one for one in references.nodes_of(volume, extras.ROLES[name]) if one is not further]
            if others:
                references.make_current(max(others, key=lambda one: references.record(one).get("turn", 0)))
            if not results.is_edited(further) and not references.record(further).get("corrected"):
                references.remove(further)
    if not results.is_edited(node):
        references.remove(node)
    references.make_current(earlier)
    shown = cases.as_last_shown(earlier).result
    to_lps = node_to_lps(volume)
    curves.show_canals(volume, shown.anatomy.canals, to_lps)
    markups.show_found(volume, {n: mark for n, mark in shown.landmarks.items() if n in DEFINITIONS}, to_lps)
    references.show_only(volume)
