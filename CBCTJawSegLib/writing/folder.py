"""A whole result as a folder of files; docs/outputs.md describes each."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import SimpleITK as sitk

from ..anatomy.cephalometry.condyles import measure_result
from ..anatomy.cephalometry.field import Field
from ..anatomy.cephalometry.points import with_all_points
from ..anatomy.volumes import volume_figures
from ..core.errors import InputError
from ..core.formats import names
from ..core.formats.exchange import exchange, recover
from ..core.formats.report import describe_result, write_report, written_digests
from ..core.formats.state import write_state
from ..core.landmark_types import CEPHALOMETRIC
from ..core.meshes.surfaces import build_surfaces
from ..core.progress import CancelCheck, Progress, ProgressCallback
from ..core.result import Result
from ..core.structures import EXTRAS, JAWS_MAP, STRUCTURES
from ..core.system.atomic import atomic_folder, check_writable, explain_write_errors
from ..core.system.backups import keep_if_edited
from ..core.system.locks import locked_on_this_computer
from ..core.system.threads import side_by_side, thread_map, using_threads
from .cephalometry import MEASUREMENTS, describe_measurements, write_measurements
from .html_report import write_page
from .label_maps import write_label_map
from .landmarks import write_landmarks
from .meshes import write_surfaces
from .pictures.views import Picture, Views
from .preview import write_sheet
from .volumes import write_image, write_segmentation

if TYPE_CHECKING:
    from pydicom import Dataset


def check_output(
    folder: str | PathLike[str],
    *,
    overwrite: bool = False,
    mesh_formats: Iterable[str] = ("stl",),
    dicom_seg: bool = False,
    extra_names: Iterable[str] = (),
    extras: Collection[str] = (),
) -> None:
    """Raise now what :func:`save_result` would raise about the folder, before time is spent on a result."""
    target = Path(folder)
    wanted = [*names.result_names(mesh_formats, dicom_seg, extras), MEASUREMENTS, *extra_names]
    with explain_write_errors("The output folder"):
        if target.exists() and not target.is_dir():
            raise InputError("The output must be a folder, but a file of that name exists.")
        recover(target)
        for name in wanted:
            if (target / name).is_dir():
                raise InputError(f"The output folder holds a folder named {name}, where a file has to go.")
            if (target / name).exists() and not overwrite:
                raise InputError(
                    f"The output folder already holds {name}. Choose another folder, or pass --overwrite."
                )
        check_writable(target)


def save_result(
    result: Result,
    folder: str | PathLike[str],
    *,
    scan: sitk.Image,
    overwrite: bool = False,
    mesh_formats: Iterable[str] = ("stl",),
    dicom_sources: "Sequence[Dataset] | None" = None,
    extra_images: Mapping[str, sitk.Image] | None = None,
    notes: Sequence[str] = (),
    threads: int | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCheck | None = None,
) -> dict[str, str]:
    """Write every file of a result into ``folder``, all of them or none.

    Args:
        scan: The image that was segmented, for the pictures.
        overwrite: Replace an earlier result. Other files stay. A file that has to make way and is not as we
            wrote it is kept under a backup name.
        mesh_formats: Any of "stl", "obj" and "gltf".
        dicom_sources: ``open_scan(...).dicom_sources``, to get a DICOM SEG too.
        extra_images: Further images to write, by file name.
        notes: For the reports: what was done to the scan on reading (``open_scan(...).notes``).

    Returns:
        The backups' names, by the name that each file had.
    """
    target = Path(folder).resolve()
    formats = sorted({name.lower() for name in mesh_formats})
    images = dict(extra_images or {})
    backups: dict[str, str] = {}

    def check() -> None:
        wants_seg = dicom_sources is not None
        check_output(
            target,
            overwrite=overwrite,
            mesh_formats=formats,
            dicom_seg=wants_seg,
            extra_names=images,
            extras=result.extras,
        )

    def leaving(new: Path) -> set[str]:
        check()
        return _files_to_replace(target, new, backups)

    check()
    step = Progress(progress, cancel, "Writing the files")
    staging: AbstractContextManager[Path] = (
        exchange(target, leaving) if target.is_dir() else atomic_folder(target)
    )
    with locked_on_this_computer(target, "The output folder"), using_threads(threads), staging as new:
        _write_files(result, scan, new, _Choices(formats, dicom_sources, images, notes), step)
    return backups


class _Choices(NamedTuple):
    mesh_formats: list[str]
    dicom_sources: "Sequence[Dataset] | None"
    extra_images: dict[str, sitk.Image]
    notes: Sequence[str]


def _write_files(result: Result, scan: sitk.Image, folder: Path, choices: _Choices, step: Progress) -> None:
    """Writes the files in parallel, which pays because numpy, VTK and zlib release the interpreter's lock."""
    mesh_formats, dicom_sources, images, notes = choices
    step(0)
    started = time.perf_counter()
    labels = result.labels
    # SimpleITK copies a shared image when a view of it is taken, which invalidates the other threads' views.
    # So each image is made unshared first, and the threads pass it to no SimpleITK filter.
    for image in (labels, *result.extras.values()):
        image.MakeUnique()
    for name, image in images.items():
        write_image(image, folder / name, {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()})
    volumes = result.volumes_mm3()
    report = dict[str, Any]()

    def write_measured() -> Result:
        measured = with_all_points(result, scan)
        measurements = measure_result(measured)
        write_landmarks(measured.landmarks, folder / names.LANDMARKS)
        write_measurements(measurements, folder / MEASUREMENTS)
        report["measurements"] = describe_measurements(measurements)
        found = CEPHALOMETRIC.keys() & measured.landmarks.keys()
        report["cephalometric_points"] = {label: asdict(measured.landmarks[label]) for label in sorted(found)}
        report["volumes_cm3"] = describe_measurements(
            volume_figures(result, volumes, Field.of_result(result, scan))
        )
        return measured

    def write_pictures(views: Views, measured: Result) -> None:
        def drawn() -> tuple[Views, list[Picture]]:
            pictures = views.overview(result.landmarks)
            write_sheet(pictures, list(views.surfaces), folder / names.PREVIEW, simulated=result.simulated)
            return views, pictures

        write_page(scan, drawn, volumes, folder / names.HTML_REPORT, result=measured, notes=notes)

    def write_meshes_and_pictures() -> None:
        surfaces, measured = side_by_side(lambda: build_surfaces(labels), write_measured)
        side_by_side(
            lambda: write_surfaces(surfaces, folder.joinpath, mesh_formats, STRUCTURES),
            lambda: write_pictures(Views(scan, labels, surfaces), measured),
        )

    def write_map(name: str, image: sitk.Image, formats: list[str]) -> None:
        sources = dicom_sources or ()
        write_label_map(
            name,
            image,
            formats,
            folder.joinpath,
            dicom_sources=sources,
            edited=result.guided,
            guesses=result.anatomy.guesses,
        )

    jobs: list[Callable[[], object]] = [
        write_meshes_and_pictures,
        partial(write_state, result, folder / names.STATE),
        partial(write_map, JAWS_MAP, labels, ["nifti"]),
        partial(write_segmentation, labels, folder / names.SEGMENTATION),
    ]
    with_segments = {JAWS_MAP: labels}
    for name, image in result.extras.items():
        if name in result.parameters.meshed_maps:
            jobs.append(partial(write_map, name, image, mesh_formats))
        jobs.append(partial(write_map, name, image, ["nifti"]))
        if any(structure.key in volumes for structure in EXTRAS[name].values()):
            with_segments[name] = image
    if dicom_sources is not None:
        jobs += [partial(write_map, name, image, ["dicom"]) for name, image in with_segments.items()]
    thread_map(lambda job: job(), jobs, step.part(0, 0.95))
    report = describe_result(result, volumes, notes) | report
    report["seconds_writing"] = round(time.perf_counter() - started, 2)
    write_report(report, folder, [file.name for file in folder.iterdir()])
    step(1)


def _files_to_replace(folder: Path, new: Path, backups: dict[str, str]) -> set[str]:
    """Returns the names that must leave ``folder``. Any that the user edited are backed up into ``new``."""
    digests = written_digests(folder)
    outdated = digests.keys() & names.result_names(names.MESH_SUFFIXES, dicom_seg=True, extras=EXTRAS)
    leaving = {
        name for name in (*outdated, *(file.name for file in new.iterdir())) if (folder / name).is_file()
    }
    for name in sorted(leaving):
        if backup := keep_if_edited(folder / name, [digests.get(name, "")], into=new):
            backups[name] = backup
    return leaving
