"""Lays intraoral scans on the jaws of one result, and writes their files."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, astuple, dataclass
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from ..anatomy.cephalometry.placement import Placement
from ..anatomy.intraoral.clouds import Cloud
from ..anatomy.intraoral.crowns import find_crowns
from ..anatomy.intraoral.fitting import COVERED_MM, Fit, fit_at
from ..anatomy.intraoral.placing import is_convincing, place
from ..anatomy.intraoral.types import Arch
from ..case.folder import ResultLike, open_case
from ..core.errors import InputError
from ..core.meshes.mesh import Mesh
from ..core.progress import CancelCheck, Progress, ProgressCallback
from ..core.result import Result
from ..core.system.threads import using_threads
from ..reading.meshes import read_mesh
from ..reading.scan import as_image
from ..writing.meshes import write_distance_surface, write_stl
from ..writing.pictures.distance_views import distance_picture
from ..writing.pictures.views import FROM_ABOVE, FROM_BELOW, FROM_LEFT, FROM_RIGHT
from ..writing.tables import write_rows
from ..writing.transforms import write_transform
from . import files
from .distances import DistanceMap, coloured
from .findings import Findings
from .output import Output, write_record

MeshLike = Mesh | str | PathLike[str]
MAP_LIMIT_MM = 0.5
_BITING_SIDE = {"upper": ("below", FROM_BELOW), "lower": ("above", FROM_ABOVE)}


@dataclass(frozen=True)
class Intraoral:
    """The placed ``arches`` and the ``maps`` of their fit, by "upper" and "lower"."""

    arches: dict[str, Arch]
    maps: dict[str, DistanceMap]
    result: Result

    def summary(self) -> list[str]:
        return [arch.summary(jaw) for jaw, arch in self.arches.items()]


def place_intraoral(
    result: ResultLike,
    scan: sitk.Image | str | PathLike[str],
    *,
    upper: MeshLike | None = None,
    lower: MeshLike | None = None,
    pairs: Mapping[str, ArrayLike] | None = None,
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCheck | None = None,
) -> Intraoral:
    """Lay either or both intraoral scans on the crowns of a result or its folder, as edited.

    Args:
        scan: The CBCT that was segmented.
        upper, lower: STL, PLY or OBJ files, in millimetres and in any pose.
        pairs: These guide a hard case. By jaw, they are three pairs of a point on the mesh and the same LPS
            point in the CBCT.
    """
    given = {jaw: mesh for jaw, mesh in (("upper", upper), ("lower", lower)) if mesh is not None}
    if not given:
        raise InputError("Give an upper mesh, a lower mesh, or both.")
    if unused := set(pairs or ()) - set(given):
        raise InputError(f"There are pairs of points for the {min(unused)} mesh, but no such mesh.")
    meshes = {
        jaw: one if isinstance(one, Mesh) else read_mesh(one, f"{jaw} mesh") for jaw, one in given.items()
    }
    case = open_case(result)
    crowns_of = cache(partial(find_crowns, case.result, case.checked_scan(as_image(scan))))
    found = Intraoral({}, {}, case.result)
    with using_threads(threads):
        for number, (jaw, mesh) in enumerate(meshes.items()):
            Progress(progress, cancel, f"Placing the {jaw} scan")(number / len(meshes))
            fit, doubt = place(mesh, jaw, crowns_of, (pairs or {}).get(jaw))
            found.arches[jaw] = Arch(mesh.moved(np.linalg.inv(fit.to_mesh)), fit.to_mesh, fit.teeth, doubt)
            found.maps[jaw] = _map_of(fit, jaw)
    return found


def measured_again(arches: Mapping[str, Arch], result: Result, scan: sitk.Image) -> Intraoral:
    """Return arches with the fit that they have where they lie now, perhaps after a user has moved them."""
    found = Intraoral({}, {}, result)
    for jaw, arch in arches.items():
        fit = fit_at(find_crowns(result, scan, jaw), Cloud.on(arch.mesh), np.eye(4))
        if not fit.teeth:
            raise InputError(f"The {jaw} intraoral scan no longer lies on the teeth. Place it again.")
        doubt = arch.doubt or "too few crowns fit closely where it lies now" * (not is_convincing(fit))
        found.arches[jaw] = Arch(arch.mesh, arch.to_mesh, fit.teeth, doubt)
        found.maps[jaw] = _map_of(fit, jaw)
    return found


def save_intraoral(found: Intraoral, folder: str | PathLike[str], *, overwrite: bool = False) -> Output:
    """Write each arch's transform, its placed mesh, and the map, the picture and the table of its fit."""
    output = Output(folder, files.of_intraoral(found.arches), overwrite)
    with output.writing() as path_for:
        write_arches(found, path_for, np.eye(4))
    return output


def write_arches(
    found: Intraoral, path_for: Callable[[str], Path], to_frame: np.ndarray, frame: str | None = None
) -> None:
    """``to_frame`` takes the CBCT to the space that the files are to be in, whose name is ``frame``."""
    for jaw, arch in found.arches.items():
        transform, mesh, table, surface, picture, record = map(path_for, files.of_intraoral([jaw]))
        write_transform(arch.to_mesh @ np.linalg.inv(to_frame), transform)
        write_stl(arch.mesh.moved(to_frame), f"{jaw} intraoral scan", mesh, frame=frame)
        rows = [
            (number, *(None if mm is None else round(mm, 2) for mm in astuple(tooth)), tooth.remark)
            for number, tooth in arch.teeth.items()
        ]
        write_rows([("tooth", "median_mm", "percentile_90_mm", "note"), *rows], table)
        fit = found.maps[jaw]
        write_distance_surface(fit.surface.moved(to_frame), fit.distances_mm, surface)
        views = ("the right", FROM_RIGHT), _BITING_SIDE[jaw], ("the left", FROM_LEFT)
        axes = Placement.of(found.result).axes
        distance_picture(fit.surface, fit.distances_mm, axes, MAP_LIMIT_MM, views).save(picture, "PNG")
        entries = {
            "frame": frame or "scan",
            "doubt": arch.doubt,
            "teeth": {n: asdict(one) for n, one in arch.teeth.items()},
        }
        write_record("intraoral scan", entries, record, simulated=found.result.simulated)


def _map_of(fit: Fit, jaw: str) -> DistanceMap:
    """The map has holes where the CBCT shows no clean edge, and where the mesh does not reach."""
    surface = fit.crowns.surface
    is_shown = np.isin(fit.crowns.teeth, list(fit.teeth)) & (np.abs(fit.gaps_mm) < COVERED_MM)
    clean = surface.triangles[(is_shown & fit.crowns.is_clear)[surface.triangles].all(axis=1)]
    if not len(clean):
        raise InputError(f"The CBCT shows none of the {jaw} crowns cleanly, so that scan cannot be placed.")
    return DistanceMap(surface.keeping(clean), fit.gaps_mm[np.unique(clean)], f"the {jaw} intraoral scan")


def run_placing(result: Result, scan: sitk.Image, progress: ProgressCallback, **options: Any) -> Findings:
    """Run :func:`place_intraoral` for Slicer."""
    found = place_intraoral(result, scan, progress=progress, **options)
    return Findings(lines=found.summary(), arches=found.arches)


def run_fit_maps(
    result: Result, scan: sitk.Image, arches: Mapping[str, Arch], progress: ProgressCallback
) -> Findings:
    progress("Measuring the fit", 0.0)
    maps = measured_again(arches, result, scan).maps
    return Findings(
        maps=coloured({files.fit_map(jaw): one for jaw, one in maps.items()}, limit_mm=MAP_LIMIT_MM)
    )
