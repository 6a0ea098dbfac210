"""Exports a result with the head straight. Nothing is resampled: the images only get another geometry."""

from collections.abc import Callable, Iterable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from ..anatomy.cephalometry.planes import head_frame
from ..case.delivered import label_maps
from ..core.formats import names
from ..core.progress import ProgressCallback
from ..core.result import Result
from ..core.structures import JAWS_MAP, MANDIBLE
from ..core.system.threads import all_at_once, using_threads
from ..writing.label_maps import write_label_map
from ..writing.landmarks import write_landmarks
from ..writing.transforms import write_transform
from ..writing.volumes import write_image, write_segmentation
from .files import HEAD_FRAME, SCAN, in_frame, of_straightening
from .findings import Findings
from .measuring import Measured, measure_as_shown
from .output import Output


def export_in_frame(
    measured: Measured,
    folder: str | PathLike[str],
    frame: str | None = None,
    *,
    mesh_formats: Iterable[str] = ("stl",),
    overwrite: bool = False,
    threads: int | None = None,
) -> Output:
    """Write each label map, its meshes, the landmarks and any scan in the "frankfort" or "occlusal" frame.

    By default it is the first of those that the landmarks give. Each file has the frame in its name.
    """
    head = head_frame(measured.landmarks, frame, measured.result)
    formats = list(dict.fromkeys(name.lower() for name in mesh_formats))
    for kind in formats:
        names.mesh_name(MANDIBLE, kind)  # This refuses an unknown format.
    output = Output(folder, of_straightening(head.name), overwrite)
    with using_threads(threads), output.writing() as path_for:

        def path_of(name: str) -> Path:
            return path_for(in_frame(name, head.name))

        maps = label_maps(measured.result)
        # SimpleITK copies a shared image when a view of it is taken, which invalidates other threads' views.
        for image in maps.values():
            image.MakeUnique()
        write_map = partial(write_label_map, path_for=path_of, frame=head)
        # The jaws' meshes take longest. The other meshes come last, so that they do not take their cores.
        jobs: list[Callable[[], None]] = [partial(write_map, JAWS_MAP, maps[JAWS_MAP], formats)]
        if (scan := measured.scan) is not None:
            jobs.append(lambda: write_image(scan, path_of(SCAN), moved_by=head.scan_to_head))
        jobs += [partial(write_map, name, image, ["nifti"]) for name, image in maps.items()]
        jobs.append(
            partial(
                write_segmentation, maps[JAWS_MAP], path_of(names.SEGMENTATION), moved_by=head.scan_to_head
            )
        )
        meshed = [name for name in measured.result.extras if name in measured.result.parameters.meshed_maps]
        jobs += [partial(write_map, name, maps[name], formats) for name in meshed]
        all_at_once(*jobs)
        write_landmarks(head.moved_landmarks(measured.landmarks), path_of(names.LANDMARKS))
        write_transform(head.head_to_scan, path_of(HEAD_FRAME))
    return output


def run_straightening(
    result: Result, scan: sitk.Image, progress: ProgressCallback, **options: Any
) -> Findings:
    """Run :func:`export_in_frame` for Slicer, with the points that the user sees there."""
    progress("Building the surfaces", 0.0)
    output = export_in_frame(measure_as_shown(result, scan), **options)
    return Findings(files=output.files, backups=output.backups)
