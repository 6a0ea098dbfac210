"""Sorts frames into stacks of parallel slices. Stacks and DICOM series need not match one to one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import TypeVar

import numpy as np

from .files import DicomFile
from .frames import Frame, frames_of
from .positions import is_one_stack

FEWEST_SLICES = 3

_SAME_PLANE = 1e-3  # Sizes in mm and cosines that agree to three decimals.
_Item = TypeVar("_Item")


def stacks_of(files: list[DicomFile]) -> list[list[Frame]]:
    stacks = []
    for parallel in _by_plane(frame for file in files for frame in frames_of(file)):
        series = _grouped(parallel, lambda frame: frame.file.text("SeriesInstanceUID") or frame.file.folder)
        stacks += _joined([part for frames in series for part in _split(frames)])
    return stacks


def slice_count(frames: list[Frame]) -> int:
    """How many frames there are, not counting copies of a file."""
    return len({frame.identity for frame in frames})


def _grouped(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _by_plane(frames: Iterable[Frame]) -> list[list[Frame]]:
    """Groups frames by size and orientation, which separates unmarked scouts and reformats from the scan."""
    groups: list[list[Frame]] = []
    planes = np.empty((0, 10))
    for frame in frames:
        plane = np.nan_to_num([*frame.shape, *frame.pixel_mm, *frame.orientation], nan=-9)
        same = np.flatnonzero(np.isclose(planes, plane, rtol=0, atol=_SAME_PLANE).all(axis=1))
        if len(same):
            groups[same[0]].append(frame)
        else:
            groups.append([frame])
            planes = np.vstack([planes, plane])
    return groups


def _split(frames: list[Frame]) -> list[list[Frame]]:
    """Splits frames that are not one stack: first by image type, and then by acquisition."""
    if is_one_stack(frames):
        return [frames]
    if len(kinds := _grouped(frames, lambda frame: (frame.file.sop_class, *frame.kind.split()[:3]))) > 1:
        return [part for kind in kinds for part in _split(kind)]
    if len({frame.position_mm.round(3).tobytes() for frame in frames}) == slice_count(frames):
        return [frames]
    keys: list[Callable[[Frame], Hashable]] = [
        lambda frame: frame.file.sop_instance,
        lambda frame: frame.text("AcquisitionNumber"),
        lambda frame: frame.text("TemporalPositionIndex"),
    ]
    for key in keys:
        parts = _grouped(frames, key)
        if len(parts) > 1 and all(slice_count(part) >= FEWEST_SLICES for part in parts):
            return parts
    return [frames]


def _joined(stacks: list[list[Frame]]) -> list[list[Frame]]:
    """Joins a patient's stacks that continue each other. Some anonymisers give each file its own UIDs."""
    shared = Counter(frame.file.text("FrameOfReferenceUID") for stack in stacks for frame in stack)

    def scan_of(stack: list[Frame], keywords: tuple[str, ...]) -> Hashable:
        space = stack[0].file.text("FrameOfReferenceUID")
        texts = map(stack[0].text, ("PatientID", "PatientName", "ConvolutionKernel", *keywords))
        return space if shared[space] > 1 else "", *stack[0].kind.split()[:3], *texts

    for keywords in (("SeriesNumber", "SeriesDescription"), ()):
        groups = _grouped(stacks, partial(scan_of, keywords=keywords))
        stacks = []
        for parts in groups:
            whole = [frame for part in parts for frame in part]
            stacks += [whole] if len(parts) > 1 and is_one_stack(whole) else parts
    return stacks
