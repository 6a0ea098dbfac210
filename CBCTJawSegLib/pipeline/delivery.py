"""Carries the labels from the working grid to the scan's own, and assembles the result."""

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from ..anatomy.cephalometry.field import STATE_KEY, Field
from ..anatomy.reliability import with_region_doubts
from ..anatomy.survey import Survey
from ..case.applying import with_corrections
from ..case.delivered import copies_of, label_maps
from ..case.identity import ScanIdentity
from ..convex.labelling import Labelled
from ..convex.refine import Segmentation
from ..core.filters import dilate, enlarged, in_slabs
from ..core.formats.headers import header_of, with_header
from ..core.numerics.warp import Warp
from ..core.result import Quality, Result
from ..core.sampling import Resampler
from ..core.structures import JAW_OF, JAWS_MAP
from ..core.system.threads import thread_map
from ..core.voxels import blank_labels, image_of
from ..geometry import Grid, Volume, bounding_box
from ..reading.scan import SIMULATED_KEY
from ..registration.head import AlignedHead
from ..registration.prepare import upright_view
from .corrections import enforce_corrections
from .request import Request

DISPLACEMENT_VOXEL_MM = 4


@dataclass(frozen=True)
class Outcomes:
    """All that a result needs of a run's steps."""

    labelled: Labelled
    survey: Survey
    quality: Quality
    transforms: dict[str, sitk.Image]
    atlases: str
    state: dict[str, np.ndarray]

    @classmethod
    def of(
        cls,
        head: AlignedHead,
        labelled: Labelled,
        survey: Survey,
        quality: Quality,
        atlases: str,
        state: dict[str, np.ndarray],
    ) -> "Outcomes":
        transforms = {
            name: _displacements(head.alignment.head[jaw], head.scan.grey.grid)
            for name, jaw in (("maxilla", "upper"), ("mandible", "lower"))
        }
        field = {STATE_KEY: Field.around(head.whole_scan.field).faces}
        return cls(labelled, survey, quality, transforms, atlases, state | field)


def deliver(request: Request, outcomes: Outcomes) -> Result:
    """The run has applied the corrections of the jaws. Those of the further label maps are applied here."""
    maps, scan = _drawn(request, outcomes)
    automatic = Result(
        labels=maps.pop(JAWS_MAP),
        extras=maps,
        anatomy=outcomes.survey.anatomy,
        landmarks=outcomes.survey.landmarks,
        probabilities={name: volume.to_image() for name, volume in outcomes.labelled.probabilities.items()},
        transforms=outcomes.transforms,
        quality=outcomes.quality,
        parameters=request.parameters,
        atlases=outcomes.atlases,
        seconds={},
        simulated=request.image.HasMetaDataKey(SIMULATED_KEY),
    )
    corrections = request.corrections
    further = {name: edits for name, edits in corrections.edits.items() if name != JAWS_MAP}
    canals = corrections.canals if "canals" in maps else {}
    result = with_corrections(
        automatic, replace(corrections, landmarks=request.landmarks, edits=further, canals=canals)
    )
    case_state = scan.to_state() | corrections.to_state()
    for copy in thread_map(copies_of, [{name: image} for name, image in label_maps(result).items()]):
        case_state |= copy
    landmarks = with_region_doubts(result.landmarks, outcomes.quality, Volume.view_of(result.labels))
    return replace(result, landmarks=landmarks, state=outcomes.state | case_state)


def _drawn(request: Request, outcomes: Outcomes) -> tuple[dict[str, sitk.Image], ScanIdentity]:
    """Draw every label map on the scan's own grid. The scan's identity is taken from around its jaws."""
    drawings = outcomes.survey.maps
    # They are made one at a time, because each takes its full size in memory while ITK clears it.
    canvases = {name: blank_labels(Grid.of(request.image)) for name in (JAWS_MAP, *drawings)}
    jaws = canvases[JAWS_MAP].upright()
    _draw_jaws(outcomes.labelled.labels, jaws)
    enforce_corrections(request.corrections, jaws)
    thread_map(lambda name: drawings[name](canvases[name].upright(), jaws), list(drawings))
    if not request.parameters.teeth:
        for plane in canvases[JAWS_MAP].array:
            plane[plane > 0] = np.array(JAW_OF, np.uint8)[plane[plane > 0]]
    scan = ScanIdentity.of(upright_view(request.image), request.digest, jaws)
    header = header_of(request.image)
    return {name: with_header(image_of(canvas.array), header) for name, canvas in canvases.items()}, scan


def _draw_jaws(labels: Segmentation, upright: Volume) -> None:
    if np.allclose(labels.grid.spacing_mm, upright.grid.spacing_mm):
        upright.array[upright.grid.box_of(labels.grid)] = labels.array
    else:
        head = upright.crop(upright.grid.box_around(labels.grid.corners_mm(), 1))
        has_bone = labels.with_array(dilate(labels.array > 0, 1))

        def slab(start: int, stop: int) -> None:
            part = head.crop(head.grid.box_of_planes(start, stop))
            near = enlarged(has_bone, part.grid)
            if (box := bounding_box(near)) is not None:
                onto = Resampler(part.grid.crop(box))
                part.array[box] = onto.labels(labels, where=near[box], confidence=labels.confidence).array

        in_slabs(slab, head.grid.shape)


def _displacements(warp: Warp, scan: Grid) -> sitk.Image:
    """Return the displacement field that takes points of the scan to the model."""
    grid = scan.scaled(np.maximum(DISPLACEMENT_VOXEL_MM / scan.spacing_mm, 1))
    points = grid.points_mm()
    return Volume(warp.to_model(points) - points, grid).to_image()
