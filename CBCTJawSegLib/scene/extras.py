"""The further label maps in the scene: a segmentation node for each, and a curve for each canal."""

import re
from dataclasses import replace
from operator import call

import numpy as np
import SimpleITK as sitk

from ..anatomy.tubes import described_tooth, draw_tube
from ..core.numerics.labels import structure_boxes
from ..core.result import Anatomy, Canal, Result
from ..core.structures import CANALS, EXTRAS, words
from ..geometry import Volume, apply, bounding_box
from . import references, results, segments
from .volumes import RAS_TO_LPS, Node, grid_of, moved, node_to_lps

ROLES = {name: name.capitalize() for name in EXTRAS}
CURVES = {side: f"{side}Canal" for side in CANALS}
GUESS = " (a guess)"
_SKIN_OPACITY = 0.3


def current(volume: Node) -> dict[str, Node]:
    """The scan's nodes, by the name of their map. The canals' tubes are first brought up to date."""
    follow_curves(volume)
    return {name: node for name, role in ROLES.items() if (node := references.current(volume, role))}


def add_extras(volume: Node, result: Result, to_lps: np.ndarray, later: results.Later) -> None:
    """They replace the scan's earlier ones. Dragged canals stay, and so do the numbers given to teeth."""
    for name, image in result.extras.items():
        earlier = references.current(volume, ROLES[name])
        labels = sitk.GetArrayFromImage(image)
        edited = earlier is not None and results.is_edited(earlier)
        guesses = {tooth.value for tooth in result.anatomy.teeth if tooth.guess}
        renumbered = (
            name == "teeth" and earlier is not None and (edited or references.record(earlier)["renumbered"])
        )
        if renumbered:
            labels = _numbered_as(labels, labels_of(earlier, name))
            guesses = guesses_of(earlier)
        if earlier is not None and edited:
            earlier.SetDisplayVisibility(False)
        elif earlier is not None:
            results.remove(earlier)
        node = references.add_node(volume, "vtkMRMLSegmentationNode", ROLES[name], name)
        fill(node, name, labels, guesses, later)
        references.note(node, fingerprint=segments.fingerprint(node), renumbered=renumbered)
        references.note(node, notes=result.anatomy.notes, narrowest_mm2=result.anatomy.narrowest_mm2)
        if name == "skin":
            node.GetDisplayNode().SetOpacity(_SKIN_OPACITY)
    if "canals" in result.extras:
        traced = {canal.side: canal for canal in result.anatomy.canals}
        for side in CANALS:
            _add_curve(volume, side, traced.get(side), RAS_TO_LPS @ np.linalg.inv(to_lps))
        follow_curves(volume)


def fill(node: Node, name: str, labels: np.ndarray, guesses: set[int], later: results.Later = call) -> None:
    structures = EXTRAS[name]
    if name == "teeth":
        structures = {v: replace(s, name=s.name + GUESS * (v in guesses)) for v, s in structures.items()}
    segments.fill(node, results.scan_of(node), labels, structures)
    later(lambda: results.show_in_3d(node))


def values_of(node: Node, name: str) -> dict[str, int]:
    """The value of each segment that is one of the map's structures, by its name or else by its ID."""
    by_name = {" ".join(words(s.name)): value for value, s in EXTRAS[name].items()}
    by_key = {s.key: value for value, s in EXTRAS[name].items()}
    values = {}
    for key, text in segments.names(node).items():
        plain = re.sub(r"^(tooth |fdi )?(\d\d)$", r"tooth fdi \2", " ".join(words(text.removesuffix(GUESS))))
        values[key] = by_name.get(plain) or by_key.get(key)
    return {key: value for key, value in values.items() if value}


def labels_of(node: Node, name: str) -> np.ndarray:
    return segments.labels_on_grid(node, results.scan_of(node), values_of(node, name))


def guesses_of(node: Node) -> set[int]:
    names = segments.names(node)
    return {value for key, value in values_of(node, "teeth").items() if names[key].endswith(GUESS)}


def anatomy_of(volume: Node) -> Anatomy:
    """The teeth and the canals as they are now, in the LPS coordinates that the library gives."""
    nodes = current(volume)
    to_lps = node_to_lps(volume)
    canals = tuple(_canals(volume, to_lps))
    teeth = []
    if "teeth" in nodes:
        labels = labels_of(nodes["teeth"], "teeth")
        grid = grid_of(volume, to_lps)
        guesses = guesses_of(nodes["teeth"])
        for value, box in structure_boxes(labels, EXTRAS["teeth"]).items():
            points = apply(grid.crop(box).index_to_mm, np.argwhere(labels[box] == value))
            teeth.append(described_tooth(value, points, value in guesses, canals, grid.spacing_mm.min()))
    stored = [references.record(node) for node in nodes.values()]
    notes = tuple(dict.fromkeys(note for one in stored for note in one["notes"]))
    untouched = "air" in nodes and not results.is_edited(nodes["air"])
    return Anatomy(
        tuple(teeth),
        canals,
        references.record(nodes["air"])["narrowest_mm2"] if untouched else None,
        None,
        notes,
    )


def are_corrected(volume: Node) -> bool:
    dragged = any(references.record(curve)["found"] != _points(curve) for curve in curves(volume))
    nodes = current(volume).values()
    return dragged or any(results.is_edited(n) or references.record(n).get("renumbered") for n in nodes)


def curves(volume: Node) -> list[Node]:
    return [node for role in CURVES.values() if (node := references.current(volume, role))]


def follow_curves(volume: Node) -> None:
    """Draw the tubes again if a curve has changed. Tubes that were edited by hand are kept, and hidden."""
    node = references.current(volume, ROLES["canals"])
    now = [_points(curve) for curve in curves(volume)]
    if node is None or references.record(node).get("curves") == now:
        return
    stored = references.record(node)
    if results.is_edited(node):
        node.SetDisplayVisibility(False)
        node = references.add_node(volume, "vtkMRMLSegmentationNode", ROLES["canals"], "canals")
    grid = grid_of(volume, RAS_TO_LPS)
    canvas = Volume(np.zeros(grid.shape, np.uint8), grid)
    for canal in _canals(volume, RAS_TO_LPS):
        draw_tube(canvas, canal)
    fill(node, "canals", canvas.array, set())
    references.note(node, curves=now, fingerprint=segments.fingerprint(node), notes=stored["notes"])


def _points(curve: Node) -> list[list[float]]:
    """Rows of r, a, s and whether the point is seen, which Slicer's Markups module calls "selected"."""
    return [
        [
            *(round(mm, 2) for mm in curve.GetNthControlPointPositionVector(n)),
            curve.GetNthControlPointSelected(n),
        ]
        for n in range(curve.GetNumberOfControlPoints())
    ]


def _canals(volume: Node, to_lps: np.ndarray) -> list[Canal]:
    canals = []
    for side, role in CURVES.items():
        curve = references.current(volume, role)
        if curve is not None and len(rows := _points(curve)) > 1:
            points = tuple(moved(to_lps, row[:3]) for row in rows)
            seen = tuple(bool(row[3]) for row in rows)
            canals.append(Canal(side, points, seen, references.record(curve)["radius_mm"]))
    return canals


def _add_curve(volume: Node, side: str, canal: Canal | None, to_node_lps: np.ndarray) -> None:
    if (earlier := references.current(volume, CURVES[side])) is not None:
        if references.record(earlier)["found"] != _points(earlier):
            return
        results.remove(earlier)
    if canal is None:
        return
    curve = references.add_node(volume, "vtkMRMLMarkupsCurveNode", CURVES[side], f"{side.lower()} canal")
    curve.SetCurveTypeToLinear()
    for point_mm, seen in zip(canal.points_mm, canal.seen, strict=True):
        index = curve.AddControlPoint(moved(RAS_TO_LPS @ to_node_lps, point_mm))
        curve.SetNthControlPointSelected(index, seen)
    display = curve.GetDisplayNode()
    seen_as, inferred_as = (EXTRAS["canals"][v] for v in CANALS[side])
    display.SetSelectedColor(seen_as.colour)
    display.SetColor(inferred_as.colour)
    display.SetGlyphScale(1.2)
    display.SetPropertiesLabelVisibility(False)
    references.note(curve, found=_points(curve), radius_mm=canal.radius_mm)


def _numbered_as(labels: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """New teeth with the earlier numbers: voxel by voxel where there were any, and by majority elsewhere."""
    if (box := bounding_box(labels)) is None:
        return labels
    new = labels[box]
    old = earlier[box]
    table = np.arange(256, dtype=np.uint8)
    for value in np.unique(new[new > 0]):
        if (under := old[(new == value) & (old > 0)]).size:
            table[value] = np.bincount(under).argmax()
    labels[box] = np.where((new > 0) & (old > 0), old, table[new])
    return labels
