"""What becomes of a scan's earlier results when it is segmented again, and undoing that."""

from ..core.errors import InputError
from . import references, results
from .volumes import (
    Node,
)

_BEFORE = "CBCTJawSegBefore"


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
    """Go back to the result before. This one is deleted, unless it has been edited since."""
    earlier = result_before(node)
    if earlier is None:
        raise InputError("There is no earlier result to go back to.")
    if not results.is_edited(node):
        references.remove(node)
    references.make_current(earlier)
    references.show_only(results.scan_of(earlier))
