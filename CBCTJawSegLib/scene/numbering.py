"""Renumbers, splits and merges the teeth in a scan's node of numbered teeth."""

from .cases import correct_teeth
from .volumes import Node


def renumber_tooth(volume: Node, tooth: int, number: int, *, shift: bool = False) -> None:
    """Give a tooth another number. If another tooth has that number, the two swap.

    With ``shift``, its neighbours are pushed along the row instead, as far as the next gap.
    """
    correct_teeth(volume, lambda teeth: (teeth.shifted if shift else teeth.renumbered)(tooth, number), number)


def merge_teeth(volume: Node, tooth: int, number: int) -> None:
    """Make a tooth part of the one that has ``number``."""
    correct_teeth(volume, lambda teeth: teeth.merged(tooth, number), number)


def split_tooth(volume: Node, tooth: int, number: int) -> None:
    """Cut a tooth in two at its narrowest, and give ``number`` to the part on that tooth's side."""
    correct_teeth(volume, lambda teeth: teeth.split(tooth, number), number)
