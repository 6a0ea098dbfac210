"""The further label maps (teeth, canals, air and skin) in the scene, as one segmentation node for each."""

import re
from collections.abc import Collection
from dataclasses import replace
from operator import call

import numpy as np
import SimpleITK as sitk

from ..anatomy.editing import NumberedTeeth, canal_labels
from ..core.result import Anatomy, Result
from ..core.structures import EXTRAS, words
from ..geometry import Volume
from . import curves, references, results, segments
from .volumes import RAS_TO_LPS, Node, grid_of, node_to_lps

ROLES = {name: name.capitalize() for name in EXTRAS}
GUESS = " (a guess)"
"""The end of a segment's name that marks a tooth's number as a guess."""
_SKIN_OPACITY = 0.3


def current(volume: Node) -> dict[str, Node]:
    """Return the scan's nodes by the name of their map, after redrawing any canal whose curve has moved."""
    _follow_curves(volume)
    return {name: node for name, role in ROLES.items() if (node := references.current(volume, role))}


def add_extras(volume: Node, result: Result, to_lps: np.ndarray, later: results.Later) -> None:
    """Replace the scan's nodes with a new run's. Dragged canals and corrected tooth numbers are kept."""
    for name, image in result.extras.items():
        earlier = references.current(volume, ROLES[name])
        labels = sitk.GetArrayFromImage(image)
        edited = earlier is not None and results.is_edited(earlier)
        guesses = frozenset(tooth.value for tooth in result.anatomy.teeth if tooth.guess)
        renumbered = (
            name == "teeth" and earlier is not None and (edited or references.record(earlier)["renumbered"])
        )
        if renumbered:
            corrected = teeth_of(earlier)
            teeth = NumberedTeeth(corrected.labels.with_array(labels)).numbered_as(corrected)
            labels = teeth.labels.array
            guesses = teeth.guesses
        if earlier is not None and edited:
            earlier.SetDisplayVisibility(False)
        elif earlier is not None:
            references.remove(earlier)
        node = references.add_node(volume, "vtkMRMLSegmentationNode", ROLES[name], name)
        fill(node, name, labels, guesses, later)
        references.update_record(node, fingerprint=segments.fingerprint(node), renumbered=renumbered)
        references.update_record(node, notes=result.anatomy.notes, narrowest_mm2=result.anatomy.narrowest_mm2)
        if name == "skin":
            node.GetDisplayNode().SetOpacity(_SKIN_OPACITY)
    if "canals" in result.extras:
        curves.show_canals(volume, result.anatomy.canals, to_lps)
        _follow_curves(volume)


def fill(
    node: Node, name: str, labels: np.ndarray, guesses: Collection[int] = (), later: results.Later = call
) -> None:
    """Replace the node's segments with those of the label map ``name``, and show them in 3D."""
    structures = dict(EXTRAS[name])
    if name == "teeth":
        for value in guesses:
            structures[value] = replace(structures[value], name=structures[value].name + GUESS)
    segments.fill(node, results.scan_of(node), labels, structures)
    later(lambda: segments.show_in_3d(node))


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


def teeth_of(node: Node) -> NumberedTeeth:
    """Return the teeth of a node as they are now."""
    volume = results.scan_of(node)
    names = segments.names(node)
    guesses = {value for key, value in values_of(node, "teeth").items() if names[key].endswith(GUESS)}
    labels = Volume(labels_of(node, "teeth"), grid_of(volume, node_to_lps(volume)))
    return NumberedTeeth(labels, frozenset(guesses))


def anatomy_of(volume: Node) -> Anatomy:
    """Return the teeth and the canals as they are now, in the library's LPS coordinates."""
    nodes = current(volume)
    canals = curves.canals_of(volume, node_to_lps(volume))
    notes = (note for node in nodes.values() for note in references.record(node)["notes"])
    air_is_as_found = "air" in nodes and not results.is_edited(nodes["air"])
    return Anatomy(
        teeth=teeth_of(nodes["teeth"]).described(canals) if "teeth" in nodes else (),
        canals=canals,
        narrowest_mm2=references.record(nodes["air"])["narrowest_mm2"] if air_is_as_found else None,
        notes=tuple(dict.fromkeys(notes)),
    )


def are_corrected(volume: Node) -> bool:
    """Return whether the user has changed any of the scan's further structures."""
    dragged = any(curves.is_edited(curve) for curve in curves.curves_of(volume))
    nodes = current(volume).values()
    return dragged or any(results.is_edited(n) or references.record(n).get("renumbered") for n in nodes)


def _follow_curves(volume: Node) -> None:
    """Redraw the canals if a curve has changed. A node that was edited by hand is kept, but hidden."""
    node = references.current(volume, ROLES["canals"])
    points = [curves.points_of(curve) for curve in curves.curves_of(volume)]
    if node is None or references.record(node).get("curves") == points:
        return
    notes = references.record(node)["notes"]
    if results.is_edited(node):
        node.SetDisplayVisibility(False)
        node = references.add_node(volume, "vtkMRMLSegmentationNode", ROLES["canals"], "canals")
    labels = canal_labels(curves.canals_of(volume, RAS_TO_LPS), grid_of(volume, RAS_TO_LPS))
    fill(node, "canals", labels.array)
    references.update_record(node, curves=points, fingerprint=segments.fingerprint(node), notes=notes)
