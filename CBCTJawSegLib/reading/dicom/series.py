"""Sorts frames into series that are volumes, and picks the one to read."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np
from pydicom.uid import UID

from ...errors import InputError
from .files import DicomFile
from .frames import Frame, frames_of

_FEWEST_SLICES = 3


@dataclass(frozen=True)
class Series:
    """Parallel slices of one size. ``key`` is what ``--series`` takes; ``summary`` names nobody."""

    key: str
    summary: str
    frames: list[Frame] = field(repr=False)


class SeveralSeries(InputError):
    """The user must choose. ``choices`` has a summary for each value that ``series=`` accepts."""

    def __init__(self, message: str, choices: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.choices = choices or {}


def choose_series(files: list[DicomFile], wanted: str | int | None, notes: list[str]) -> list[Frame]:
    """The frames of the only volume in these files, or of the wanted one."""
    stacks = [stack for file_series in _by_series(files) for stack in _stacks(file_series)]
    volumes = _named([stack for stack in stacks if _slices(stack) >= _FEWEST_SLICES])
    if not volumes:
        _refuse_truncated([frame for stack in stacks for frame in stack], files)
        if stacks:
            raise InputError("The DICOM images are 2D: single pictures, and no series of parallel slices.")
        raise InputError("The DICOM files hold no scan: only scouts, colour pictures, reports or the like.")
    chosen = volumes if wanted is None else _matching(volumes, str(wanted).strip().casefold())
    if len(chosen) != 1:
        choices = {series.key: series.summary for series in chosen or volumes}
        problem = f"There are {len(chosen)} series" if chosen else "There is no such series"
        listing = "; ".join(f"--series {key} ({summary})" for key, summary in choices.items())
        raise SeveralSeries(f"{problem}. Choose one: {listing}.", choices)
    frames = chosen[0].frames
    _refuse_truncated(frames, files)
    if others := len(files) - len({frame.file for frame in frames}):
        notes.append(f"Left out {others} of {len(files)} DICOM files, which are not slices of this series.")
    return frames


def _grouped(frames: Iterable[Frame], key: Callable[[Frame], Hashable]) -> list[list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _by_series(files: list[DicomFile]) -> list[list[Frame]]:
    frames = (frame for file in files for frame in frames_of(file))
    return _grouped(frames, lambda frame: frame.file.text("SeriesInstanceUID") or frame.file.folder)


def _stacks(frames: list[Frame]) -> list[list[Frame]]:
    """One series may hold an unmarked scout, reformats in three planes, or repeated acquisitions."""
    stacks: list[list[Frame]] = []
    planes = np.empty((0, 10))
    for frame in frames:
        plane = np.nan_to_num([*frame.shape, *frame.pixel_mm, *frame.orientation], nan=-9)
        same = np.flatnonzero(np.isclose(planes, plane, rtol=0, atol=1e-3).all(axis=1))
        if len(same):
            stacks[same[0]].append(frame)
        else:
            stacks.append([frame])
            planes = np.vstack([planes, plane])
    return [part for stack in stacks for part in _acquisitions(stack)]


def _acquisitions(stack: list[Frame]) -> list[list[Frame]]:
    """The stack or, if it covers the same positions more than once, its acquisitions or multi-frame files."""
    if _positions(stack) == _slices(stack):
        return [stack]
    keys: list[Callable[[Frame], Hashable]] = [
        lambda frame: frame.file.sop_instance,
        lambda frame: frame.file.text("AcquisitionNumber"),
        lambda frame: frame.number("TemporalPositionIndex", "FrameContentSequence", 0),
    ]
    for key in keys:
        parts = _grouped(stack, key)
        if len(parts) > 1 and all(_slices(part) >= _FEWEST_SLICES for part in parts):
            return parts
    return [stack]


def _positions(frames: list[Frame]) -> int:
    return len({frame.position_mm.round(3).tobytes() for frame in frames})


def _slices(frames: list[Frame]) -> int:
    """How many frames there are, not counting copies of a file."""
    return len(
        {
            (f.file.sop_instance, f.file.text("InstanceNumber"), f.index, f.position_mm.tobytes())
            for f in frames
        }
    )


def _named(stacks: list[list[Frame]]) -> list[Series]:
    """Each is called by its series number, with a suffix where several share one."""
    stacks = sorted(stacks, key=lambda stack: stack[0].number("SeriesNumber", default=1))
    numbers = [int(stack[0].number("SeriesNumber", default=1)) for stack in stacks]
    seen: Counter[int] = Counter()
    named = []
    for number, stack in zip(numbers, stacks, strict=True):
        seen[number] += 1
        key = f"{number}.{seen[number]}" if numbers.count(number) > 1 else str(number)
        named.append(Series(key, _summary(stack), stack))
    return named


def _summary(stack: list[Frame]) -> str:
    first = stack[0]
    parts = [first.file.text("Modality"), f"{first.shape[1]} x {first.shape[0]} x {_slices(stack)}"]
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
    return by_key or [s for s in volumes if wanted in [s.frames[0].file.text(k).casefold() for k in keywords]]


def _name_pattern(file: DicomFile) -> str:
    return re.sub(r"\d+", "0", file.name.name)


def _refuse_truncated(frames: list[Frame], files: list[DicomFile]) -> None:
    """A slice that ends within its header would otherwise pass for a stray file, and shorten the scan."""
    sound = {frame.file for frame in frames}
    classes, series = {f.sop_class for f in sound}, {f.text("SeriesInstanceUID") for f in sound}
    folders, instances = {f.folder for f in sound}, {f.sop_instance for f in sound}
    names = {_name_pattern(f) for f in sound}
    stands_alone = len(frames) > len(sound)  # A multi-frame file needs no neighbour.

    def is_lost_slice(file: DicomFile) -> bool:
        if file.has_pixels or (file.sop_instance and file.sop_instance in instances):
            return False
        if not sound:
            return not file.sop_class or "Image Storage" in UID(file.sop_class).name
        uid = file.text("SeriesInstanceUID")
        if uid in series and file.sop_class in classes:
            return True
        if not file.sop_class and _name_pattern(file) not in names:
            return False
        may_belong = file.folder in folders and any(known.startswith(uid) for known in series)
        return may_belong and not stands_alone and any(known.startswith(file.sop_class) for known in classes)

    if lost := sum(map(is_lost_slice, files)):
        raise InputError(f"A DICOM file is truncated or damaged ({lost} in all). Copy the scan again.")
