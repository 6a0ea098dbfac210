"""Renumbers, splits and merges the teeth in a scan's node of numbered teeth."""

from collections.abc import Callable

from ..anatomy.editing import NumberedTeeth
from ..core.errors import InputError
from . import extras, references
from .volumes import Node


def renumber_tooth(volume: Node, tooth: int, number: int) -> None:
    """Give a tooth another number. If another tooth has that number, the two swap."""
    _edit(volume, lambda teeth: teeth.renumbered(tooth, number))


def merge_teeth(volume: Node, tooth: int, number: int) -> None:
    """Make a tooth part of the one that has ``number``."""
    _edit(volume, lambda teeth: teeth.merged(tooth, number))


def split_tooth(volume: Node, tooth: int, number: int) -> None:
    """Cut a tooth in two at its narrowest, and give ``number`` to the part on that tooth's side."""
    _edit(volume, lambda teeth: teeth.split(tooth, number))


def _edit(volume: Node, change: Callable[[NumberedTeeth], NumberedTeeth]) -> None:
    node = references.current(volume, extras.ROLES["teeth"])
    if node is None:
        raise InputError('The scan has no numbered teeth. Segment it with structures="teeth".')
    teeth = change(extras.teeth_of(node))
    extras.fill(node, "teeth", teeth.labels.array, teeth.guesses)
