"""CBCTs that are painted from real intraoral meshes, with the generator's roots, bone, brackets and metal."""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from CBCTJawSegLib.core.filters import blur, signed_distance_mm
from CBCTJawSegLib.core.meshes.mesh import Mesh
from CBCTJawSegLib.core.meshes.surfaces import mask_surface
from CBCTJawSegLib.core.meshes.voxelising import voxelised
from CBCTJawSegLib.core.numerics.rotations import fit_rigid, nearest_rotation
from CBCTJawSegLib.core.sampling import sample
from CBCTJawSegLib.core.structures import FDI
from CBCTJawSegLib.geometry import Grid, Volume, about, apply
from CBCTJawSegLib.reading.meshes import read_mesh
from tools.generator.person import Person
from tools.generator.rows import Tooth, ToothShape, teeth_of
from tools.generator.solids import to_segment_mm
from tools.generator.source import in_steps

CROWN_MM = 7.5
NECK_MM = 5.5
"""From this depth on, a tooth has the generator's root as well as the real crown."""
GUM_RADIUS_MM = 6.5
GUM_DEPTH_MM = 12.0
CAST_TIPS = {
    45: (-16.3, 37.8, 2),
    44: (-14, 38.3, 8.5),
    43: (-12, 39.3, 17.5),
    42: (-6, 39, 21.5),
    33: (16.5, 40, 16),
    34: (20, 35.5, 10.3),
}
"""The tops of the cast's teeth, model-labelled from a picture of it."""


@dataclass(frozen=True)
class Arch:
    """A closed mesh, the points of each crown by FDI number, and the direction from the bite into the jaw."""

    jaw: str
    mesh: Mesh
    crowns_mm: dict[int, np.ndarray]
    deeper: np.ndarray

    @classmethod
    def of_crowns(cls, data: Path, person: int, jaw: str) -> "Arch":
        mesh = read_mesh(data / "arches" / f"crowns-{person}-{jaw}.ply")
        numbers = np.load(data / "arches" / f"crowns-{person}-{jaw}-fdi.npy")
        crowns_mm = {
            n: mesh.vertices_mm[np.unique(mesh.triangles[numbers == n])] for n in FDI[jaw] if n in numbers
        }
        right, front, left = (list(crowns_mm.values())[slot].mean(axis=0) for slot in (0, 7, -1))
        up = np.cross(left - right, right - front)
        return cls(jaw, mesh, crowns_mm, up / np.linalg.norm(up) * (1 if jaw == "upper" else -1))

    @classmethod
    def of_cast(cls, data: Path) -> "Arch":
        mesh = read_mesh(data / "arches" / "lower-cast.ply")
        deeper = np.array([0, -1.0, 0])
        tips_mm = np.array(list(CAST_TIPS.values()))
        away_mm, nearest = KDTree(tips_mm + 3.5 * deeper).query(mesh.vertices_mm)
        crowns_mm = {
            n: mesh.vertices_mm[(nearest == slot) & (away_mm < 5.5)] for slot, n in enumerate(CAST_TIPS)
        }
        return cls("lower", mesh, crowns_mm, deeper)

    def top_mm(self, number: int) -> np.ndarray:
        """The point on a crown's axis that is level with its top."""
        depths_mm = self.crowns_mm[number] @ self.deeper
        centre_mm = self.crowns_mm[number][depths_mm < depths_mm.min() + CROWN_MM].mean(axis=0)
        return centre_mm + (depths_mm.min() - centre_mm @ self.deeper) * self.deeper

    def with_gums(self) -> Mesh:
        """Return an open surface, as a scanner sees it: a made-up gum, and the crowns above it."""
        line_mm = np.array([self.top_mm(number) + GUM_DEPTH_MM * self.deeper for number in self.crowns_mm])

        def to_gum_mm(points_mm: np.ndarray) -> np.ndarray:
            return (
                np.minimum.reduce([to_segment_mm(points_mm, *ends) for ends in pairwise(line_mm)])
                - GUM_RADIUS_MM
            )

        grid = Grid.spanning(line_mm.min(axis=0) - 8, line_mm.max(axis=0) + 8, 0.3)
        gum = mask_surface(Volume(to_gum_mm(grid.points_mm()) < 0, grid))
        teeth = voxelised(self.mesh, grid)
        is_seen = sample(teeth.with_array(teeth.array.astype(np.float32)), gum.vertices_mm) < 0.5
        is_seen &= gum.normals @ self.deeper < 0.3
        crowns = self.mesh.triangles[(to_gum_mm(self.mesh.vertices_mm) > 0)[self.mesh.triangles].any(axis=1)]
        gums = gum.triangles[is_seen[gum.triangles].any(axis=1)] + len(self.mesh.vertices_mm)
        return Mesh(np.concatenate([self.mesh.vertices_mm, gum.vertices_mm]), np.concatenate([crowns, gums]))

    def part_of(self, mesh: Mesh, numbers: list[int]) -> Mesh:
        """Return the triangles of a mesh of this arch that are nearest to these teeth."""
        nearest = KDTree([self.top_mm(number) for number in self.crowns_mm]).query(mesh.vertices_mm)[1]
        is_kept = np.isin(np.array(list(self.crowns_mm))[nearest], numbers)
        return Mesh(mesh.vertices_mm, mesh.triangles[is_kept[mesh.triangles].all(axis=1)])


def with_real_crowns(person: Person, arches: list[Arch]) -> tuple[Person, dict[str, np.ndarray]]:
    """Give a person these arches' crowns. Also return each jaw's true matrix from its mesh to the scanner."""
    teeth = [tooth for tooth in teeth_of(person) if all(tooth.jaw != arch.jaw for arch in arches)]
    poses = {}
    for arch in arches:
        own = {tooth.number: tooth for tooth in teeth_of(person) if tooth.jaw == arch.jaw and tooth.kind < 8}
        numbers = [number for number in arch.crowns_mm if number in own]
        in_mesh_mm = [arch.top_mm(n) + mm * arch.deeper for n in numbers for mm in (0, 8)]
        poses[arch.jaw] = fit_rigid(
            np.array(in_mesh_mm), np.array([own[n].at(0, 0, mm) for n in numbers for mm in (0.5, 8.5)])
        )
        for number in arch.crowns_mm:
            donor = own[min(own, key=lambda other: abs(other - number))]
            teeth.append(_crowned(replace(donor, number=number), arch, poses[arch.jaw]))
        teeth += [replace(tooth, state="healed") for number, tooth in own.items() if number not in numbers]
    return replace(person, given_teeth=tuple(teeth)), poses


def _crowned(donor: Tooth, arch: Arch, pose: np.ndarray) -> Tooth:
    """Return a tooth with the real crown, exactly where the pose puts it, on the donor's root."""
    top_mm = apply(pose, arch.top_mm(donor.number))
    left, _, right = np.linalg.svd(donor.frame[:3, :3])
    axes = left @ right
    deeper = pose[:3, :3] @ arch.deeper
    axes = nearest_rotation(np.outer(deeper, axes[:, 2]) + 0.7 * np.eye(3)) @ axes
    frame = about(np.zeros(3), axes, top_mm)
    grid = Grid.spanning((-9, -9, -4), (9, 9, donor.length_mm + 3), 0.2)
    local_mm = grid.points_mm()
    in_mesh = Grid(grid.shape, np.linalg.inv(pose) @ frame @ grid.index_to_mm)
    tops = KDTree([arch.top_mm(number) + 4 * arch.deeper for number in arch.crowns_mm])
    inside = voxelised(arch.mesh, in_mesh).array & (local_mm[..., 2] < CROWN_MM)
    away_mm, nearest = tops.query(apply(in_mesh.index_to_mm, np.argwhere(inside)))
    inside[inside] = (nearest == list(arch.crowns_mm).index(donor.number)) & (away_mm < 8)
    on_donor_mm = apply(donor.frame, local_mm)
    root_mm = np.maximum(donor.distance_mm(on_donor_mm), NECK_MM - local_mm[..., 2])
    root_mm += np.clip(CROWN_MM + 1 - local_mm[..., 2], 0, 3) / 2
    crown_mm = blur(signed_distance_mm(Volume(inside, grid)), 0.12).array
    pulp = Volume(sample(donor.shape.pulp, donor.to_shape(on_donor_mm)), grid)
    return Tooth(donor.number, ToothShape(in_steps(Volume(np.minimum(crown_mm, root_mm), grid)), pulp), frame)
