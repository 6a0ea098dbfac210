"""Puts the crowns of a placed intraoral scan on a printed jaw, in place of the CBCT's.

The voxels of the solid are changed first, so that the jaw stays one closed shell. Its surface is then moved
onto the scan, which restores the detail that the voxels cannot hold.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ..anatomy.intraoral.clouds import Cloud
from ..anatomy.intraoral.crowns import bare_crowns_mm
from ..anatomy.workup.chart import deeper_in
from ..core.errors import InputError
from ..core.meshes.crossings import crossing_triangles
from ..core.meshes.mesh import Mesh
from ..core.meshes.surfaces import Surface
from ..core.result import Result
from ..geometry import Volume

REPLACED_MM = 6.5
"""Each crown is replaced to this depth from its top."""
AROUND_MM = 1.2
"""The scan counts up to this far from the CBCT's crowns. Further out, it shows the gum."""
REACH_MM = 3.0
"""A crown of metal may look this much too large in the CBCT."""
LEAST_INSIDE = 0.6
"""At least this share of the covered crowns' voxels must lie inside the mesh, or it is not of this CBCT."""
SLIDE_MM = 0.45
"""A vertex moves at most this far onto the scan."""


class ScannedCrowns:
    def __init__(self, mesh: Mesh, result: Result, jaw: str) -> None:
        self._mesh = Cloud.on(mesh)
        self._deeper = deeper_in(result, jaw)
        covered = {}
        shares = []
        for number, voxels_mm in bare_crowns_mm(result, jaw, REPLACED_MM).items():
            heights_mm, _, away_mm = self._mesh.heights_mm(voxels_mm, 2 * REACH_MM)
            # The mesh covers a crown if much of the crown lies straight under its surface.
            if np.mean((heights_mm < 0.3) & (away_mm + heights_mm < 0.5)) > 0.4:
                covered[number] = voxels_mm
                shares.append(np.mean(heights_mm < 0))
        if len(covered) < 2 or np.median(shares) < LEAST_INSIDE:
            raise InputError(
                f"The {jaw} intraoral scan does not lie on these teeth. Place it on this result first."
            )
        self.teeth = list(covered)
        self._crowns = KDTree(np.concatenate(list(covered.values())), balanced_tree=False)

    def on_voxels(self, bone: Volume) -> Volume:
        """Return the mask of a jaw with the scan's crowns."""
        box = bone.grid.box_around(self._crowns.data, AROUND_MM)
        points_mm = bone.grid.crop(box).points_mm().reshape(-1, 3)
        near = np.flatnonzero(np.isfinite(self._crowns.query(points_mm, distance_upper_bound=AROUND_MM)[0]))
        heights_mm, is_known = self._heights_mm(points_mm[near], REACH_MM)[::2]
        mask = bone.array.copy()
        mask[box][np.unravel_index(near[is_known], mask[box].shape)] = heights_mm[is_known] < 0
        return bone.with_array(mask)

    def is_near(self, points_mm: np.ndarray) -> np.ndarray:
        return np.isfinite(self._crowns.query(points_mm, distance_upper_bound=AROUND_MM)[0])

    def on_surface(self, surface: Surface) -> Surface:
        """Move the vertices onto the scan, except where triangles would then pass through each other."""
        near = np.flatnonzero(self.is_near(surface.vertices_mm))
        heights_mm, normals, is_known = self._heights_mm(surface.vertices_mm[near], SLIDE_MM)
        facing = (normals * surface.normals[near]).sum(axis=1)
        steps_mm = np.zeros_like(surface.vertices_mm)
        steps_mm[near] = -(heights_mm * is_known * (facing > 0.3))[:, None] * normals
        triangles = surface.triangles[np.isin(surface.triangles, near).any(axis=1)]
        for share in (0.5, 0.5, 0, 0, 0, 0):
            part = replace(surface, vertices_mm=surface.vertices_mm + steps_mm).keeping(triangles)
            crossing = triangles[crossing_triangles(part, part)]
            if not len(crossing):
                break
            steps_mm[crossing] *= share
        return replace(surface, vertices_mm=surface.vertices_mm + steps_mm)

    def _heights_mm(
        self, points_mm: np.ndarray, reach_mm: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the heights over the mesh, its normals, and whether each height can be used.

        The mesh gives no information beyond its rim, or under a cap that closes a crown at its neck.
        """
        heights_mm, normals, away_mm = self._mesh.heights_mm(points_mm, reach_mm)
        is_cap = (normals @ self._deeper > 0.6) & (heights_mm > -0.3)
        return heights_mm, normals, (away_mm < 1.2 * np.abs(heights_mm) + 0.3) & ~is_cap
