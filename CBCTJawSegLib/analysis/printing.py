"""Models for a 3D printer: each jaw with its teeth, as one closed shell."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ..anatomy.cephalometry.placement import Placement
from ..anatomy.cephalometry.planes import head_frame
from ..anatomy.cephalometry.points import with_cephalometric_points
from ..anatomy.intraoral.types import Arch
from ..anatomy.workup.chart import BONE_OF
from ..case.folder import ResultLike, open_case
from ..core.errors import InputError
from ..core.meshes.crossings import crossing_triangles
from ..core.meshes.decimation import decimate
from ..core.meshes.light_surfaces import forbid_decimating, in_box_around
from ..core.meshes.mesh import Mesh
from ..core.meshes.surfaces import Surface, mask_surface, triangle_normals
from ..core.meshes.voxelising import voxelised
from ..core.numerics.labels import jaw_mask
from ..core.progress import CancelCheck, Progress, ProgressCallback
from ..core.result import Quality, Result
from ..core.structures import JAWS, MANDIBLE, MAXILLA, STRUCTURES
from ..core.system.threads import thread_map, using_threads
from ..geometry import Grid, Volume, apply
from ..model.coordinates import PRINTED_BOX_MM
from ..reading.files import reading
from ..reading.meshes import read_mesh
from ..writing.meshes import write_surface
from .crowning import ScannedCrowns
from .files import PRINT, in_frame, of_printing, placed_mesh, placing_record, printed_name
from .findings import Findings
from .output import Output, write_record
from .solids import Ball, printable_solid

WALL_MM = 1.0
"""The default for the minimum wall thickness, which both resin and filament printers can build."""
WALL_RANGE_MM = (0.8, 4.0)
MAX_TRIANGLES = 300_000
MIN_TRIANGLES = 1_000
FIRST_ERROR_MM = 0.03
"""Decimation starts with this error, and allows more until the triangles are few enough."""
MAIN_PART_SHARE = 0.1
"""A separate part with this share of its jaw stays in the jaw's file; a smaller one is a fragment."""
FRAGMENT_MM3 = 150.0
"""The size of a small tooth. A separate piece under it is left out."""


@dataclass(frozen=True)
class Part:
    """One closed shell."""

    name: str
    file: str
    volume_mm3: float


@dataclass(frozen=True)
class PrintedJaw:
    """One jaw's model.

    Attributes:
        surfaces: The surface that goes into each file, by the file's name.
        error_mm: The bound on the error of its decimation.
        struts: How many narrow gaps were bridged.
        left_out: How many specks and small loose pieces were removed.
        scanned_crowns: The teeth whose crowns come from an intraoral scan.
    """

    surfaces: dict[str, Surface]
    parts: tuple[Part, ...]
    error_mm: float
    struts: int
    left_out: int
    scanned_crowns: tuple[int, ...]


@dataclass(frozen=True)
class PrintModels:
    """The jaws by key, the files that were written, and the backups of edited files that made way."""

    jaws: dict[str, PrintedJaw]
    files: list[Path]
    backups: dict[str, str]
    quality: Quality
    doubts: dict[str, str]
    """By "upper" or "lower", why an intraoral scan's placement must be checked."""

    def summary(self) -> list[str]:
        lines = self.quality.warning()
        lines += [f"Check the {jaw} intraoral scan, because {doubt}." for jaw, doubt in self.doubts.items()]
        for jaw in self.jaws.values():
            for file, surface in jaw.surfaces.items():
                parts = [part for part in jaw.parts if part.file == file]
                shells = "one shell" if len(parts) == 1 else f"{len(parts)} separate parts"
                lines.append(f"{file}: {shells}, {len(surface.triangles):,} triangles.")
                lines += [f"  {p.name}: {p.volume_mm3 / 1000:.1f} cm3" for p in parts if len(jaw.parts) > 1]
            if jaw.scanned_crowns:
                lines.append(f"  Scanned crowns: {', '.join(map(str, jaw.scanned_crowns))}.")
        return lines


def print_models(
    result: ResultLike,
    folder: str | PathLike[str],
    *,
    wall_mm: float = WALL_MM,
    max_triangles: int = MAX_TRIANGLES,
    crop: bool = False,
    frame: str | None = None,
    intraoral: str | PathLike[str] | Mapping[str, Arch] | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCheck | None = None,
) -> PrintModels:
    """Write ``mandible.stl`` and ``maxilla.stl`` for printing, from a result or its folder, as edited.

    Args:
        wall_mm: Thinner bone is thickened to this.
        max_triangles: The most triangles that each jaw may have.
        crop: Leave out the skull above the orbits' floors and behind the joints.
        frame: "frankfort" or "occlusal", for models in that head position rather than the scan's.
            Their files then have the frame in their names.
        intraoral: The folder that ``save_intraoral`` has written, or the ``arches`` that it was given. The
            crowns are then taken from those scans.
    """
    _check_limits(wall_mm, max_triangles)
    output = Output(folder, of_printing(frame), overwrite)
    edited = open_case(result).result
    to_frame = np.eye(4)
    if frame is not None:
        to_frame = head_frame(with_cephalometric_points(edited), frame, edited).scan_to_head
    meshes, doubts = _placed_scans(intraoral)
    steps = Progress(progress, cancel)
    with using_threads(threads):
        jaws = printable_jaws(
            edited,
            lambda name: printed_name(name, frame),
            steps,
            wall_mm=wall_mm,
            max_triangles=max_triangles,
            crop=crop,
            scans=meshes,
        )
    record = {
        "frame": frame or "scan",
        "scan_to_frame": to_frame.tolist(),
        "wall_mm": wall_mm,
        "cropped": crop,
        "verdict": edited.quality.verdict,
        "concerns": edited.quality.concerns,
        "intraoral_doubts": doubts,
    }
    with output.writing() as path_for:
        for bone, jaw in jaws.items():
            jaw = replace(jaw, surfaces={n: s.moved(to_frame) for n, s in jaw.surfaces.items()})
            jaws[bone] = jaw
            for name, surface in jaw.surfaces.items():
                write_surface(surface, STRUCTURES[bone], path_for(name), frame=frame)
            record[STRUCTURES[bone].key] = {
                "triangles": {name: len(surface.triangles) for name, surface in jaw.surfaces.items()},
                "parts": [asdict(part) for part in jaw.parts],
                "decimation_error_mm": round(jaw.error_mm, 3),
                "struts": jaw.struts,
                "left_out": jaw.left_out,
                "scanned_crowns": jaw.scanned_crowns,
            }
        write_record("print", record, path_for(in_frame(PRINT, frame)), simulated=edited.simulated)
    steps(1)
    return PrintModels(
        {STRUCTURES[bone].key: jaw for bone, jaw in jaws.items()},
        output.files,
        output.backups,
        edited.quality,
        doubts,
    )


def printable_jaws(
    result: Result,
    file_for: Callable[[str], str],
    progress: Progress,
    *,
    wall_mm: float = WALL_MM,
    max_triangles: int = MAX_TRIANGLES,
    crop: bool = False,
    scans: Mapping[str, Mesh] | None = None,
) -> dict[int, PrintedJaw]:
    """Make each jaw's model in the scan's frame. ``file_for`` renames a file such as "mandible.stl"."""
    _check_limits(wall_mm, max_triangles)
    steps = progress.part(0, 0.95, "Making the jaws solid")
    ball = Ball.of_wall(wall_mm)
    steps(0)
    bones = [MANDIBLE, MAXILLA]
    crowns = {BONE_OF[jaw]: ScannedCrowns(mesh, result, jaw) for jaw, mesh in (scans or {}).items()}
    made = thread_map(
        lambda bone: _jaw(result, bone, ball, crop, max_triangles, file_for, crowns.get(bone)), bones, steps
    )
    jaws = {bone: jaw for bone, jaw in zip(bones, made, strict=True) if jaw is not None}
    if not jaws:
        raise InputError("The segmentation holds no jaw that is large enough to print.")
    return jaws


def _placed_scans(
    intraoral: str | PathLike[str] | Mapping[str, Arch] | None,
) -> tuple[dict[str, Mesh], dict[str, str]]:
    """Return the placed meshes by jaw, and the doubts about their placement."""
    if intraoral is None or isinstance(intraoral, Mapping):
        meshes = {jaw: arch.mesh for jaw, arch in (intraoral or {}).items()}
        doubts = {jaw: arch.doubt for jaw, arch in (intraoral or {}).items()}
    else:
        meshes = {}
        doubts = {}
        for jaw in JAWS:
            if (path := Path(intraoral, placed_mesh(jaw))).exists():
                meshes[jaw] = read_mesh(path, f"placed {jaw} mesh")
                with reading(path.with_name(placing_record(jaw)), f"file {placing_record(jaw)}") as record:
                    doubts[jaw] = json.loads(record.read_bytes())["doubt"]
        if not meshes:
            raise InputError("The folder of intraoral scans holds no placed mesh. Run intraoral first.")
    return meshes, {jaw: doubt for jaw, doubt in doubts.items() if doubt}


def _check_limits(wall_mm: float, max_triangles: int) -> None:
    if not WALL_RANGE_MM[0] <= wall_mm <= WALL_RANGE_MM[1]:
        raise InputError(
            f"The least wall is {wall_mm} mm; it must be from {WALL_RANGE_MM[0]} to {WALL_RANGE_MM[1]} mm."
        )
    if not max_triangles >= MIN_TRIANGLES:
        raise InputError(f"The most triangles are {max_triangles}; a jaw needs at least {MIN_TRIANGLES}.")


def run_printing(result: Result, progress: ProgressCallback, **options: Any) -> Findings:
    """Run :func:`print_models` for Slicer."""
    models = print_models(result, progress=progress, **options)
    return Findings(lines=models.summary(), files=models.files, backups=models.backups)


def _jaw(
    result: Result,
    bone: int,
    ball: Ball,
    crop: bool,
    max_triangles: int,
    file_for: Callable[[str], str],
    crowns: ScannedCrowns | None,
) -> PrintedJaw | None:
    voxels = _resampled(result, bone, ball, crop and bone == MAXILLA)
    if voxels is None:
        return None
    solid = printable_solid(crowns.on_voxels(voxels) if crowns else voxels, ball)
    if not solid.mask.array.any():
        return None
    surface = mask_surface(solid.mask)
    shells, volumes = _shells(surface)
    # A shell that faces inward is a cavity that the thickening has closed.
    kept = volumes >= min(FRAGMENT_MM3, volumes.max())
    left_out = solid.specks + int(((volumes > 0) & ~kept).sum())
    surface = surface.keeping(surface.triangles[kept[shells]])
    is_scanned = np.zeros(len(surface.vertices_mm), bool)
    if crowns:
        surface = crowns.on_surface(surface)
        is_scanned = crowns.is_near(surface.vertices_mm)
    surface, error_mm = _decimated(surface, max_triangles, is_scanned)
    shells, volumes = _shells(surface)
    key = STRUCTURES[bone].key
    order = np.argsort(-volumes)
    main = volumes >= min(MAIN_PART_SHARE * volumes.sum(), volumes.max())
    files = np.where(main, file_for(f"{key}.stl"), file_for(f"{key}_fragments.stl"))
    parts = []
    for rank, shell in enumerate(order, 1):
        centre = surface.vertices_mm[surface.triangles[shells == shell, 0]].mean(axis=0)
        name = (
            key
            if len(order) == 1
            else f"{key} part {rank}, {_position_in_words(Placement.of(result, bone), centre)}"
        )
        parts.append(Part(name, str(files[shell]), round(float(volumes[shell]), 1)))
    surfaces = {
        str(f): surface.keeping(surface.triangles[files[shells] == f]) for f in dict.fromkeys(files[order])
    }
    return PrintedJaw(
        surfaces, tuple(parts), error_mm, solid.struts, left_out, tuple(crowns.teeth if crowns else ())
    )


def _resampled(result: Result, bone: int, ball: Ball, crop: bool) -> Volume | None:
    """Fill the jaw's smooth surface with voxels of the ball's size, so that thick slices leave no steps."""
    mask = jaw_mask(result.labels, bone)
    to_box = np.eye(4)
    low = -np.inf
    high = np.inf
    if mask is not None and crop:
        placement = Placement.of(result, bone)
        to_box = np.diag([*[placement.size] * 3, 1]) @ np.linalg.inv(placement.similarity)
        low, high = placement.size * np.array(PRINTED_BOX_MM)
        corners = apply(placement.similarity, list(product(*zip(*PRINTED_BOX_MM, strict=True))))
        mask = mask.crop(mask.grid.box_around(corners, 2))
    if mask is None or not mask.array.any():
        return None
    surface = mask_surface(mask)
    points = apply(to_box, surface.vertices_mm)
    low = np.maximum(points.min(axis=0), low)
    high = np.minimum(points.max(axis=0), high)
    if (high <= low).any():
        return None
    box = Grid.spanning(low, high, ball.voxel_mm)
    inner = voxelised(surface, Grid(box.shape, np.linalg.inv(to_box) @ box.index_to_mm))
    margin = tuple(slice(-ball.margin, n + ball.margin) for n in box.shape)
    return Volume(np.pad(inner.array, ball.margin), inner.grid.crop(margin))


def _shells(surface: Surface) -> tuple[np.ndarray, np.ndarray]:
    """The number of each triangle's shell, and each shell's volume, which is negative for a cavity."""
    points = surface.vertices_mm - surface.vertices_mm.mean(axis=0)
    triangles = surface.triangles
    edges = triangles[:, :2].ravel(), triangles[:, 1:].ravel()
    graph = sparse.coo_array((np.ones(len(edges[0]), bool), edges), (len(points),) * 2)
    shells = sparse.csgraph.connected_components(graph, directed=False)[1][triangles[:, 0]]
    cones = (triangle_normals(points, triangles) * points[triangles[:, 0]]).sum(axis=1) / 6
    return shells, np.bincount(shells, cones)


def _decimated(surface: Surface, max_triangles: int, is_scanned: np.ndarray) -> tuple[Surface, float]:
    """Decimate until the triangles are few enough, and return the surface with the bound on its error.

    The number of triangles is roughly inversely proportional to the error that is allowed. Scanned
    crowns are allowed a fifth of it.
    """
    error_mm = FIRST_ERROR_MM * max(1.0, len(surface.triangles) / (3 * max_triangles))
    while error_mm < WALL_RANGE_MM[1]:
        tolerances_mm = np.where(is_scanned, error_mm / 5, error_mm)
        light = decimate(surface, tolerances_mm)
        # Neighbouring crowns nearly touch, so there a larger triangle may pass through another.
        while forbid_decimating(
            surface, tolerances_mm, _crossings_mm(light, surface.vertices_mm[is_scanned])
        ):
            light = decimate(surface, tolerances_mm)
        if len(light.triangles) <= max_triangles:
            return light, error_mm
        error_mm *= 1.15 * len(light.triangles) / max_triangles
    raise InputError(
        f"A jaw of this shape needs more than {max_triangles} triangles. Allow more, or crop it."
    )


def _crossings_mm(surface: Surface, region_mm: np.ndarray) -> np.ndarray:
    """Return the corners of the triangles that cross each other in the box around some points."""
    if not len(region_mm):
        return region_mm
    inside = in_box_around(surface.vertices_mm, region_mm, 0)
    part = surface.keeping(surface.triangles[np.isin(surface.triangles, inside).any(axis=1)])
    return part.vertices_mm[part.triangles[crossing_triangles(part, part)].ravel()]


def _position_in_words(placement: Placement, centre_mm: np.ndarray) -> str:
    left, back, _ = placement.to_model(centre_mm)
    side = "middle" if abs(left) < 8 else "left" if left > 0 else "right"
    return f"{side} {'front' if back < 25 else 'rear'}"
