"""Exports the chosen structures of a segmentation in the chosen formats, all in one frame.

All files are first made in memory and then put in place together, so an export that fails or is cancelled
leaves nothing behind. Slicer's own process does the second step, so this module loads no numba on import.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from ..anatomy.intraoral.types import Arch
from ..case.folder import ResultLike, open_case
from ..core.errors import InputError
from ..core.formats import names
from ..core.parameters import Parameters
from ..core.progress import CancelCheck, Progress, ProgressCallback
from ..core.result import Result
from ..core.structures import JAWS_MAP, LABEL_MAPS, words
from ..core.system.backups import keeping_edits
from ..writing.label_maps import LABEL_MAP_FORMATS, label_map_files
from . import files

FORMATS = (*LABEL_MAP_FORMATS, "html", "measurements", "sites", "print")

LabelMaps = Mapping[str, sitk.Image]
"""Label maps by name: that of the jaws under ``JAWS_MAP``, and any further ones."""


@dataclass(frozen=True, kw_only=True)
class Order:
    """What an export is to hold. :func:`export_result` explains the attributes.

    Attributes:
        maps: The names of the label maps to write.
        meshed: Those of them that get meshes.
    """

    formats: tuple[str, ...]
    maps: tuple[str, ...]
    meshed: tuple[str, ...]
    frame: str | None = None
    label: str = ""
    printing: Mapping[str, Any] = field(default_factory=dict)
    arches: Mapping[str, Arch] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        formats: str | Iterable[str],
        structures: str | Iterable[str] | None,
        run: Parameters,
        **more: Any,
    ) -> "Order":
        """Check what was asked for. Without ``structures``, the parameters of the ``run`` decide."""
        listed = tuple(name.lower() for name in ([formats] if isinstance(formats, str) else formats))
        for name in listed:
            if name not in FORMATS:
                raise InputError(f"Unknown format {name!r}. Known: {', '.join(FORMATS)}.")
        if more.get("frame") and "dicom" in listed:
            raise InputError(
                "A DICOM SEG lies on its series, so it cannot be exported with the head straight."
            )
        if structures is None:
            meshed = [name for name in LABEL_MAPS if name != "teeth" or name in run.meshed_maps]
            return cls(formats=listed, maps=tuple(LABEL_MAPS), meshed=tuple(meshed), **more)
        maps = tuple(words(structures if isinstance(structures, str) else " ".join(structures)))
        if unknown := set(maps) - {*LABEL_MAPS}:
            raise InputError(f"Unknown structure {min(unknown)!r}. Known: {', '.join(LABEL_MAPS)}.")
        return cls(formats=listed, maps=maps, meshed=maps, **more)

    @property
    def needs_result(self) -> bool:
        """Whether it holds anything that another tool's labels cannot give."""
        return bool(self.frame or self.arches or {"measurements", "sites", "print"} & set(self.formats))

    @property
    def needs_scan(self) -> bool:
        return bool(self.arches or {"html", "measurements", "sites"} & set(self.formats)) or self.writes_scan

    @property
    def writes_scan(self) -> bool:
        """Label maps in a head frame no longer lie on the scan, so it is written in that frame too."""
        return bool(self.frame) and "nifti" in self.formats

    def formats_of(self, map_name: str) -> list[str]:
        """Return the formats that a label map is written in."""
        wanted = [name for name in self.formats if name in LABEL_MAP_FORMATS and map_name in self.maps]
        return [name for name in wanted if name not in names.MESH_SUFFIXES or map_name in self.meshed]

    def in_frame(self, name: str) -> str:
        return files.in_frame(name, self.frame)

    def printed(self, name: str) -> str:
        """Such as "mandible_print.stl", which differs from the name of the ordinary mesh."""
        return self.in_frame(name.replace(".", "_print.", 1))

    def file_names(self, values: Mapping[str, Collection[int]]) -> list[str]:
        """Return the names of the files that the export may write, given the values in each label map."""
        placed = [
            name
            for map_name, present in values.items()
            for file_format in self.formats_of(map_name)
            for name in label_map_files(map_name, present, file_format)
        ]
        placed += [files.SCAN, files.HEAD_FRAME] * self.writes_scan
        placed += [names.LANDMARKS] * ("measurements" in self.formats)
        placed += files.of_intraoral(self.arches)
        others = {
            "html": [names.HTML_REPORT],
            "measurements": [files.MEASUREMENTS_TABLE],
            "sites": [files.CHART, files.SITES_TABLE, files.SITES_REPORT],
            "print": [self.printed(name) for name in files.PRINTED_MODELS],
        }
        return [*map(self.in_frame, placed), *(name for one in self.formats for name in others.get(one, ()))]


@dataclass(frozen=True, kw_only=True)
class DicomContent:
    """What goes into the DICOM SEGs.

    Attributes:
        scan, maps: The scan and its label maps, in the coordinates of the series.
        source, read_options: Where the series is, and the options to open it with.
        edited: Whether a person has guided or corrected the labels.
        guesses: The teeth's numbers that are guesses.
    """

    scan: sitk.Image
    maps: LabelMaps
    source: Path
    read_options: Mapping[str, Any] = field(default_factory=dict)
    edited: bool
    guesses: frozenset[int] = frozenset()


@dataclass(frozen=True, kw_only=True)
class Content:
    """What an export is made from. Only the parts that its order needs have to be given.

    Attributes:
        result: None for labels that no run of ours has made.
        edited: Whether the labels have been changed since the run.
    """

    maps: LabelMaps
    result: Result | None = None
    scan: sitk.Image | None = None
    edited: bool = False
    dicom: DicomContent | None = None


def export_result(
    result: ResultLike,
    folder: str | PathLike[str],
    formats: str | Iterable[str] = ("stl",),
    *,
    structures: str | Iterable[str] | None = None,
    frame: str | None = None,
    scan: sitk.Image | None = None,
    dicom_source: str | PathLike[str] | None = None,
    label: str = "",
    printing: Mapping[str, Any] | None = None,
    arches: Mapping[str, Arch] | None = None,
    edited: bool = False,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    cancel: CancelCheck | None = None,
) -> list[Path]:
    """Write a result or its folder, as edited, in any of ``FORMATS``. Returns the files.

    Args:
        structures: The label maps to write: any of "jaws", "teeth", "canals", "air" and "skin". By default
            they are those of a result folder.
        frame: "frankfort" or "occlusal", to write every file with the head straight.
        scan: The scan that was segmented. It is needed for "html", "measurements", "sites" and "dicom",
            and for ``arches``.
        dicom_source: The scan's DICOM files, which are needed for "dicom".
        label: Names the case in the report.
        printing: The options ``wall_mm``, ``max_triangles`` and ``crop`` of the models for "print".
        arches: Placed intraoral scans, by jaw. They are written too, and give printed models their crowns.
        edited: Whether you have changed the labels. Edits in a folder's label files are noticed anyway.
        overwrite: Replace files of the same names. One that was changed is kept as a backup.
    """
    from .export_files import make_files

    case = open_case(result)
    edited = edited or case.edited
    result = case.result
    order = Order.of(
        formats,
        structures,
        result.parameters,
        frame=frame,
        label=label,
        printing=printing or {},
        arches=arches or {},
    )
    extras = {name: image for name, image in result.extras.items() if sitk.GetArrayViewFromImage(image).any()}
    maps = {JAWS_MAP: result.labels, **extras}
    if scan is not None:
        scan = case.checked_scan(scan)
    elif order.needs_scan or "dicom" in order.formats:
        raise InputError("This export needs the scan that was segmented: give it as scan.")
    dicom = None
    if "dicom" in order.formats:
        dicom = DicomContent(
            scan=scan,
            maps=maps,
            source=checked_dicom_source(dicom_source),
            edited=edited or result.guided,
            guesses=result.anatomy.guesses,
        )
    steps = Progress(progress, cancel)
    content = Content(maps=maps, result=result, scan=scan, edited=edited, dicom=dicom)
    made = make_files(order, content, lambda stage, done: steps.part(0, 1, stage)(done))
    return put_files(made, Path(folder), overwrite)


def checked_dicom_source(source: str | PathLike[str] | None) -> Path:
    if not source:
        raise InputError("A DICOM SEG must refer to its series: give the scan's files as dicom_source.")
    return Path(source)


def put_files(contents: Mapping[str, bytes], folder: Path, overwrite: bool) -> list[Path]:
    """Write all the files into the folder, or none of them. Returns their paths."""
    check_names_free(folder, contents, overwrite)
    with ExitStack() as all_or_none:
        for name, content in contents.items():
            all_or_none.enter_context(keeping_edits(folder / name)).write_bytes(content)
    return [folder / name for name in contents]


def check_names_free(folder: Path, wanted: Iterable[str], overwrite: bool) -> None:
    taken = [name for name in wanted if (folder / name).exists()]
    if blocked := [name for name in taken if (folder / name).is_dir()]:
        raise InputError(f"The folder holds a folder named {blocked[0]}, where a file has to go.")
    if taken and not overwrite:
        raise InputError(f"The folder already holds {', '.join(taken)}. Choose another, or ask to overwrite.")
