"""Opens and checks the arguments of one run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import SimpleITK as sitk

from ..atlases.choice import OwnAtlases
from ..atlases.entry import Entry
from ..atlases.library import Library
from ..core.landmark_types import Landmarks, LandmarksLike
from ..core.parameters import Parameters
from ..core.result import Result
from ..core.system.threads import side_by_side
from ..geometry import Arrays
from ..reading.edited import as_edited
from ..registration.prepare import FilePath, as_image, check_geometry, upright_view, users_landmarks
from .corrections import Corrections, scan_digest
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
    given = Corrections.given(upright.grid, placed, strokes, edits)
    earlier, digest = side_by_side(
        lambda: as_edited(previous) if previous else None, lambda: scan_digest(upright)
    )
    cleared = [clear] if isinstance(clear, str) else clear
    corrections = Corrections.kept(earlier, image, digest, cleared).then(given)
    placed = users_landmarks(corrections.landmarks)
    check_geometry(upright.grid, placed, parameters)
    return Request(image, digest, parameters, library, placed, corrections, earlier.state if earlier else {})
