"""The further label maps (teeth, canals, air and skin) in the scene, as one segmentation node for each."""

import re
from dataclasses import replace
from operator import call

import numpy as np
import SimpleITK as sitk
import slicer.util

from ..core.result import Result
from ..core.structures import EXTRAS, GUESS, words
from . import copies, references, results, segments
from .volumes import Node

ROLES = {name: name.capitalize() for name in EXTRAS}


def current(volume: Node) -> dict[str, Node]:
    """Return the scan's nodes by the name of their map."""
    return {name: node for name, role in ROLES.items() if (node := references.current(volume, role))}


def add_map(volume: Node, name: str, result: Result, later: results.Later = call) -> Node:
    """Add a node for one of a result's further maps, and hide the earlier one."""
    if (earlier := references.current(volume, ROLES[name])) is not None:
        earlier.SetDisplayVisibility(False)
    node = references.add_node(volume, "vtkMRMLSegmentationNode", ROLES[name], name)
    show_map(node, name, result, redraw=True, later=later)
    if earlier is not None and references.fits(earlier, volume):
        segments.copy(earlier, node, segments.names(earlier).keys() - values_of(earlier, name).keys())
        references.update_record(node, fingerprint=segments.fingerprint(node))
    return node


def show_map(node: Node, name: str, result: Result, *, redraw: bool, later: results.Later = call) -> None:
    """Make a node hold a result's map as its copy and, with ``redraw``, as its segments too."""
    labels = sitk.GetArrayViewFromImage(result.extras[name])
    if redraw:
        structures = dict(EXTRAS[name])
        for value in result.anatomy.guesses if name == "teeth" else ():
            structures[value] = replace(structures[value], name=structures[value].name + GUESS)
        # A segment that the user has added under a name of ours is a part of the map, and is drawn with it.
        with slicer.util.NodeModify(node):
            segments.remove(node, values_of(node, name))
            segments.fill(node, results.scan_of(node), labels, structures)
        later(lambda: segments.show_in_3d(node))
    copies.store_copy(node, labels)
    references.update_record(node, fingerprint=segments.fingerprint(node))


def values_of(node: Node, name: str) -> dict[str, int]:
    """Return the label value of each segment, by its ID. A segment is known by its name, or else its ID."""
    by_name = {" ".join(words(s.name)): value for value, s in EXTRAS[name].items()}
    by_key = {s.key: value for value, s in EXTRAS[name].items()}
    values = {}
    for key, text in segments.names(node).items():
        plain = re.sub(r"^(tooth |fdi )?(\d\d)$", r"tooth fdi \2", " ".join(words(text.removesuffix(GUESS))))
        values[key] = by_name.get(plain) or by_key.get(key)
    return {key: value for key, value in values.items() if value}


def labels_of(node: Node, name: str) -> np.ndarray:
    return segments.labels_on_grid(node, results.scan_of(node), values_of(node, name))


def guesses_in(node: Node) -> frozenset[int]:
    """Return the numbers of the teeth whose segments are named as guesses."""
    names = segments.names(node)
    return frozenset(value for key, value in values_of(node, "teeth").items() if names[key].endswith(GUESS))
