"""Intraoral scans in the scene: one model node for each jaw, which belongs to its CBCT."""

from collections.abc import Mapping
from dataclasses import astuple
from os import PathLike
from pathlib import Path

import numpy as np
import slicer.util
from numpy.typing import ArrayLike

from ..anatomy.intraoral.pairs import pose_of_pairs
from ..anatomy.intraoral.types import Arch, ToothFit
from ..core.errors import InputError
from ..core.meshes.mesh import Mesh
from ..core.numerics.rotations import fit_rigid
from ..core.structures import JAWS
from ..geometry import about, apply
from ..reading.meshes import read_mesh
from . import cases, references, results, views
from .models import mesh_of, poly_data_of
from .placing import Sketch
from .volumes import RAS_TO_LPS, Node, in_world, node_to_lps

_COLOUR = (0.95, 0.55, 0.6)
_TRACKED = 12
"""This many vertices are stored with their coordinates in the file, to recover the transform after a move."""
_ASIDE_MM = np.array([0, 0, -85.0])
"""While points are picked on a mesh, it is shown this far from the teeth."""


def models_of(volume: Node) -> dict[str, Node]:
    return {jaw: node for jaw in JAWS if (node := references.current(volume, _role(jaw)))}


def show_arches(volume: Node, arches: Mapping[str, Arch], to_lps: np.ndarray) -> None:
    """Add a model for each arch. An earlier one is hidden. ``to_lps`` is the scan's matrix at that time."""
    for jaw, arch in arches.items():
        model = _add_model(
            volume, _role(jaw), f"{jaw} intraoral scan", arch.mesh.moved(np.linalg.inv(to_lps))
        )
        tracked = np.unique(arch.mesh.triangles[:: 1 + len(arch.mesh.triangles) // _TRACKED, 0])
        references.update_record(
            model,
            tracked=tracked.tolist(),
            in_file=apply(arch.to_mesh, arch.mesh.vertices_mm[tracked]).tolist(),
            as_placed=_tracked_in_scan(volume, model, tracked).tolist(),
            teeth={number: astuple(tooth) for number, tooth in arch.teeth.items()},
            doubt=arch.doubt,
        )
    references.hide_others(volume)


def _tracked_in_scan(volume: Node, model: Node, tracked: ArrayLike) -> np.ndarray:
    points = slicer.util.arrayFromModelPoints(model).take(tracked, axis=0, mode="clip")
    return apply(np.linalg.inv(node_to_lps(volume)) @ node_to_lps(model), points.astype(float))


def was_moved(volume: Node, model: Node) -> bool:
    """Whether a scan no longer lies where its fit was measured."""
    record = references.record(model)
    return not np.allclose(_tracked_in_scan(volume, model, record["tracked"]), record["as_placed"], atol=0.02)


def fit_of(model: Node) -> tuple[dict[int, ToothFit], str]:
    """Return the fit of each tooth, and any doubt, as they were when the scan was placed."""
    record = references.record(model)
    return {int(number): ToothFit(*values) for number, values in record["teeth"].items()}, record["doubt"]


def arches_of(volume: Node) -> dict[str, Arch]:
    """Return the placed scans where they lie now, in the library's coordinates."""
    arches = {}
    for jaw, model in models_of(volume).items():
        mesh = mesh_of(model).moved(node_to_lps(model))
        record = references.record(model)
        tracked_mm = mesh.vertices_mm.take(record["tracked"], axis=0, mode="clip").astype(float)
        to_mesh = fit_rigid(tracked_mm, np.array(record["in_file"]))
        if np.abs(apply(to_mesh, tracked_mm) - record["in_file"]).max() > 0.02:
            raise InputError(f"The {jaw} intraoral scan has been scaled, mirrored or edited. Place it again.")
        arches[jaw] = Arch(mesh, to_mesh, *fit_of(model))
    return arches


class Guide:
    """Shows a mesh under the chin, and collects three clicks on it and then three on the teeth."""

    def __init__(self, jaws: Node, jaw: str, path: str | PathLike[str]) -> None:
        self.jaw = jaw
        self.path = Path(path)
        volume = results.scan_of(jaws)
        mesh = read_mesh(path, f"{jaw} mesh")
        centres_mm = [tooth.centre_mm for tooth in cases.case_of(jaws).result.anatomy.teeth]
        if not centres_mm:
            raise InputError("The result has no numbered teeth, so an intraoral scan cannot be placed.")
        mouth_mm = np.mean(centres_mm, axis=0)
        self._shift_mm = mouth_mm + _ASIDE_MM - mesh.vertices_mm.mean(axis=0)
        to_node = np.linalg.inv(node_to_lps(volume)) @ about(np.zeros(3), np.eye(3), self._shift_mm)
        self._model = _add_model(volume, _role("guided"), "mesh to place", mesh.moved(to_node))
        for node in (self._model, self._model.GetDisplayNode()):
            node.SetSaveWithScene(False)
        views.aim_camera(volume.GetScene(), np.array(in_world(volume, mouth_mm + _ASIDE_MM / 2)), 80.0)
        self.sketch = Sketch(volume, "pairs of points")

    def pairs(self) -> np.ndarray:
        """Return the pairs (3, 2, 3) of a point in the mesh's own space and the same one in the CBCT."""
        points_mm = apply(RAS_TO_LPS, np.array(self.sketch.points_ras()).reshape(-1, 3))
        if len(points_mm) != 6:
            advice = " Right-click one to delete it." * (len(points_mm) > 6)
            raise InputError(f"Six points are needed, and there are {len(points_mm)}.{advice}")
        pairs = np.stack([points_mm[:3] - self._shift_mm, points_mm[3:]], axis=1)
        pose_of_pairs(pairs, self.jaw)  # Points that do not match are refused while they can still be moved.
        return pairs

    def end(self) -> None:
        self.sketch.end()
        if self._model.GetScene() is not None:
            references.remove(self._model)


def _role(jaw: str) -> str:
    return references.INTRAORAL_SCAN + jaw.capitalize()


def _add_model(volume: Node, role: str, name: str, mesh: Mesh) -> Node:
    model = references.add_node(volume, "vtkMRMLModelNode", role, name)
    model.SetAndObservePolyData(poly_data_of(mesh))
    model.GetDisplayNode().SetColor(_COLOUR)
    model.GetDisplayNode().SetBackfaceCulling(False)
    model.GetDisplayNode().SetVisibility2D(True)
    return model
