"""Sorts frames into series that are volumes, and picks the one to read."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

import numpy as np
from pydicom.uid import UID

from ...core.errors import InputError
from .files import DicomFile
from .frames import Frame
from .positions import is_one_stack
from .stacks import FEWEST_SLICES, slice_count


@dataclass(frozen=True)
class Series:
    """Parallel slices of one size.

    ``key`` is what ``--series`` takes. ``summary`` never names the patient.
    """

    key: str
    summary: str
    frames: list[Frame] = field(repr=False)


class SeveralSeries(InputError):
    """The user must choose. ``choices`` has a summary for each value that ``series=`` accepts."""

    def __init__(self, message: str, choices: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.choices = choices or {}


def choose_series(
    stacks: list[list[Frame]], files: list[DicomFile], path: Path, wanted: str | int | None
) -> list[Frame]:
    """Returns the frames of the ``wanted`` series.

    Without that, it takes the series that the file ``path`` belongs to, or else the only one.
    """
    volumes = _named([stack for stack in stacks if slice_count(stack) >= FEWEST_SLICES])
    named = next((file for file in files if file.name == path and not file.is_directory), None)
    if named is not None and wanted is None:
        volumes = _with_file(volumes, named)
    if not volumes:
        _refuse_flat([frame for stack in stacks for frame in stack], files)
    chosen = volumes if wanted is None else _matching(volumes, str(wanted).strip().casefold())
    if len(chosen) != 1:
        choices = {series.key: series.summary for series in chosen or volumes}
        problem = f"There are {len(chosen)} series" if chosen else "There is no such series"
        listing = "; ".join(f"--series {key} ({summary})" for key, summary in choices.items())
        raise SeveralSeries(f"{problem}. Choose one: {listing}.", choices)
    frames = chosen[0].frames
    own = [frame for frame in frames if frame.file is named]
    if named and len(own) >= FEWEST_SLICES and not named.get("ConcatenationUID") and not is_one_stack(frames):
        frames = own
    _refuse_truncated(frames, files)
    return frames


def _with_file(volumes: list[Series], file: DicomFile) -> list[Series]:
    """Returns the volume that holds the file. For a scout or the like, returns the volumes of its series."""
    uid = file.text("SeriesInstanceUID")
    own = [series for series in volumes if any(frame.file is file for frame in series.frames)]
    return own or [series for series in volumes if series.frames[0].file.text("SeriesInstanceUID") == uid]


def _refuse_flat(frames: list[Frame], files: list[DicomFile]) -> NoReturn:
    _refuse_truncated(frames, files)
    if not frames:
        raise InputError("The DICOM files hold no scan: only scouts, colour pictures, reports or the like.")
    message = "The DICOM images are 2D: single pictures, and no series of parallel slices."
    if (count := len({frame.file.text("SeriesInstanceUID") for frame in frames})) >= FEWEST_SLICES:
        message += (
            f" They have {count} different SeriesInstanceUIDs, and do not line up as one scan. If they are "
            "one, export it again without changing the UIDs."
        )
    raise InputError(message)


def _named(stacks: list[list[Frame]]) -> list[Series]:
    """Names each stack by its series number, with a suffix where several share one."""
    stacks = sorted(stacks, key=lambda stack: stack[0].hint("SeriesNumber", 1)[0])
    numbers = [int(stack[0].hint("SeriesNumber", 1)[0]) for stack in stacks]
    seen: Counter[int] = Counter()
    named = []
    for number, stack in zip(numbers, stacks, strict=True):
        seen[number] += 1
        key = f"{number}.{seen[number]}" if numbers.count(number) > 1 else str(number)
        named.append(Series(key, _summary(stack), stack))
    return named


def _summary(stack: list[Frame]) -> str:
    first = stack[0]
    parts = [first.file.text("Modality"), f"{first.shape[1]} x {first.shape[0]} x {slice_count(stack)}"]
    if np.isfinite(first.pixel_mm).all():
        parts.append(f"{first.pixel_mm[0]:g} mm pixels")
    if np.isfinite(first.orientation).all():
        normal = np.cross(first.orientation[:3], first.orientation[3:])
        parts.append(("sagittal", "coronal", "axial")[np.abs(normal).argmax()])
    return ", ".join(filter(None, [*parts, _description(first.file)]))


def _description(file: DicomFile) -> str:
    """The series' description, unless someone has typed the patient's name, number or birthday into it."""
    description = " ".join(file.text("SeriesDescription").split())
    identity = " ".join(map(file.text, ("PatientName", "PatientID", "PatientBirthDate")))
    words = re.findall(r"[^\W_]{2,}", identity.casefold())
    names_patient = any(word in description.casefold() for word in words) or re.search(r"\d{4}", description)
    return "" if names_patient or not description.isprintable() or not description else f'"{description}"'


def _matching(volumes: list[Series], wanted: str) -> list[Series]:
    by_key = [series for series in volumes if series.key == wanted]
    keywords = ("SeriesNumber", "SeriesInstanceUID", "SeriesDescription")
    return by_key or [
        s for s in volumes if any(f.file.text(k).casefold() == wanted for f in s.frames for k in keywords)
    ]


def _name_pattern(file: DicomFile) -> str:
    return re.sub(r"\d+", "0", file.name.name)


def _refuse_truncated(frames: list[Frame], files: list[DicomFile]) -> None:
    """Raises InputError if a file without pixels seems to be a slice of this series.

    A slice that ends within its header would otherwise pass for an unrelated file, and the scan would be
    short.
    """
    sound = {frame.file for frame in frames}
    classes = {f.sop_class for f in sound}
    series = {f.text("SeriesInstanceUID") for f in sound}
    folders = {f.folder for f in sound}
    instances = {f.sop_instance for f in sound}
    names = {_name_pattern(f) for f in sound}
    stands_alone = len(frames) > len(sound)  # A multi-frame file needs no neighbour.

    def is_lost_slice(file: DicomFile) -> bool:
        if file.has_pixels or (file.sop_instance and file.sop_instance in instances):
            return False
        if not sound:
            return not file.sop_class or "Image Storage" in UID(file.sop_class).name
        uid = file.text("SeriesInstanceUID")
        if (uid in series or len(series) > 1) and file.sop_class in classes:
            return True
        if not file.sop_class and _name_pattern(file) not in names:
            return False
        may_belong = file.folder in folders and any(known.startswith(uid) for known in series)
        return may_belong and not stands_alone and any(known.startswith(file.sop_class) for known in classes)

    if lost := sum(map(is_lost_slice, files)):
        raise InputError(f"A DICOM file is truncated or damaged ({lost} in all). Copy the scan again.")
    parts = frames[0].number("InConcatenationTotalNumber", 0) if frames else 0
    if (found := len({file.text("InConcatenationNumber") for file in sound})) < parts:
        raise InputError(f"The scan is in {parts:g} DICOM files, and only {found} were found. Copy it again.")
