"""Opens and checks the arguments of one run."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from ..atlases.choice import OwnAtlases
from ..atlases.entry import Entry
from ..atlases.library import Library
from ..case.case import Case
from ..case.corrections import Corrections, check_kinds
from ..case.folder import open_case
from ..case.identity import scan_digest
from ..case.painted import ERASED, carried, trimmed
from ..core.errors import InputError
from ..core.landmark_types import Landmarks, LandmarksLike, Point
from ..core.parameters import Parameters
from ..core.result import Result
from ..core.structures import JAWS_MAP, STROKES, STRUCTURES
from ..core.system.threads import side_by_side
from ..geometry import Arrays, Grid, Volume, apply, indices_of
from ..reading.labels import read_strokes
from ..reading.scan import as_image
from ..registration.prepare import FilePath, check_geometry, upright_view, users_landmarks
from .stages import Stages


@dataclass(frozen=True)
class Request:
    """What one run is asked to do.

    Attributes:
        digest: Identifies the scan, by its voxels and their positions.
        landmarks: Those that the user has edited or skipped, in this run or in an earlier one.
        corrections: This run's corrections, on top of the earlier ones.
        earlier_state: The ``state`` of the earlier result. It is empty if there is none.
    """

    image: sitk.Image
    digest: str
    parameters: Parameters
    library: OwnAtlases
    landmarks: Landmarks
    corrections: Corrections
    earlier_state: Arrays


def open_request(
    scan: sitk.Image | FilePath,
    landmarks: LandmarksLike | FilePath | None,
    strokes: sitk.Image | FilePath | None,
    edits: sitk.Image | None,
    nudge_deg: Point | None,
    atlases: Library | FilePath | Sequence[Entry] | None,
    with_builtin: bool,
    parameters: Parameters,
    previous: Result | FilePath | None,
    clear: Collection[str] | str,
    stages: Stages,
) -> Request:
    """Read the files among the arguments of :func:`.segment.segment`, and refuse what cannot be used."""
    placed = users_landmarks(landmarks)
    library = OwnAtlases.of(atlases, parameters, with_builtin, stages.of("update_library"))
    stages.begin("read")
    image = as_image(scan)
    upright = upright_view(image)
    cleared = [clear] if isinstance(clear, str) else clear
    check_kinds(cleared)
    given = replace(_given(upright.grid, placed, strokes, edits), nudge=nudge_deg)
    earlier, digest = side_by_side(
        lambda: open_case(previous, cleared) if previous else None, lambda: scan_digest(upright)
    )
    kept = _kept(earlier, image, digest, cleared).on(upright.grid) if earlier else Corrections()
    corrections = kept.then(given)
    placed = users_landmarks(corrections.landmarks)
    check_geometry(upright.grid, placed, parameters)
    state = earlier.result.state if earlier else {}
    return Request(image, digest, parameters, library, placed, corrections, state)


def _kept(earlier: Case, scan: sitk.Image, digest: str, cleared: Collection[str]) -> Corrections:
    """Return the corrections of an earlier result. Those of another scan are neither used nor dropped."""
    corrections = earlier.corrections.without(cleared)
    if "all" in cleared or earlier.scan.digest == digest:
        return corrections
    if mismatch := earlier.scan.mismatch(scan, earlier.result.labels):
        fault = f"The earlier result is of another scan: {mismatch}."
        if corrections:
            kinds = ", ".join(corrections.kinds)
            raise InputError(f"{fault} It holds your corrections ({kinds}). To drop them, pass --clear all.")
        logging.getLogger(__name__).warning("%s It holds no corrections, and is not used.", fault)
    return corrections


def _given(
    scan: Grid, landmarks: Landmarks, strokes: sitk.Image | FilePath | None, edits: sitk.Image | None
) -> Corrections:
    """Check the corrections that the caller has given, and carry them to the scan's grid."""
    if strokes is not None and not isinstance(strokes, sitk.Image):
        strokes = read_strokes(strokes)
    named = {value: structure.key for value, structure in STRUCTURES.items()} | {ERASED: "erased"}
    edited = _marks(edits, "edits", named, scan)
    return Corrections(
        landmarks=landmarks,
        strokes=_marks(strokes, "strokes", STROKES, scan),
        edits={JAWS_MAP: edited} if edited else {},
    )


def _marks(image: sitk.Image | None, what: str, meanings: dict[int, str], scan: Grid) -> Volume | None:
    if image is None:
        return None
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise InputError(f"The {what} must be a 3D label image.")
    if (part := trimmed(upright_view(image))) is None:
        return None
    if not np.isin(part.array, (0, *meanings)).all():
        known = ", ".join(f"{value} ({name})" for value, name in meanings.items())
        raise InputError(f"{what.capitalize()} may hold only 0 (unpainted), {known}.")
    if not scan.contains(apply(part.grid.index_to_mm, indices_of(part.array))).any():
        raise InputError(f"The {what} lie outside the scan. They may belong to another scan.")
    return carried(part.with_array(part.array.astype(np.uint8)), scan)
