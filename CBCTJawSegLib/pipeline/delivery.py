"""Carries the labels from the working grid to the scan's own, and assembles the result."""

from ctypes import POINTER, c_uint8
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from ..anatomy.cephalometry.field import STATE_KEY, Field
from ..anatomy.reliability import with_region_doubts
from ..anatomy.survey import Survey
from ..case.applying import with_corrections
from ..case.corrections import Corrections
from ..case.delivered import copies_of, label_maps
from ..case.identity import ScanIdentity
from ..convex.labelling import Labelled
from ..convex.refine import Segmentation
from ..core.filters import in_slabs
from ..core.numerics.warp import Warp
from ..core.result import Quality, Result
from ..core.sampling import Resampler
from ..core.structures import JAW_OF, JAWS_MAP
from ..geometry import Grid, Volume
from ..reading.scan import SIMULATED_KEY
from ..registration.head import AlignedHead
from ..registration.prepare import upright_view
from .corrections import enforce_corrections
from .request import Request

DISPLACEMENT_VOXEL_MM = 4


@dataclass(frozen=True)
class Images:
    """The images of a :class:`Result`, with what identifies its scan, and its field of view."""

    labels: sitk.Image
    extras: dict[str, sitk.Image]
    probabilities: dict[str, sitk.Image]
    transforms: dict[str, sitk.Image]
    scan: ScanIdentity
    field: Field


def draw_images(request: Request, head: AlignedHead, labelled: Labelled, survey: Survey) -> Images:
    """Draw the labels and the further label maps on the scan's own grid."""
    labels = _on_scan(labelled.labels, request.image, request.corrections)
    extras = {name: _LabelImage(request.image) for name in survey.maps}
    for name, draw in survey.maps.items():
        draw(extras[name].upright, labels.upright)
    if not request.parameters.teeth:
        for plane in labels.stored:
            plane[plane > 0] = np.array(JAW_OF, np.uint8)[plane[plane > 0]]
    return Images(
        labels=labels.image,
        extras={name: extra.image for name, extra in extras.items()},
        probabilities={name: volume.to_image() for name, volume in labelled.probabilities.items()},
        transforms={
            name: _displacements(head.alignment.head[jaw], head.scan.grey.grid)
            for name, jaw in (("maxilla", "upper"), ("mandible", "lower"))
        },
        scan=ScanIdentity.of(upright_view(request.image), request.digest, labels.upright),
        field=Field.around(head.whole_scan.field),
    )


def assemble_result(
    request: Request,
    images: Images,
    survey: Survey,
    quality: Quality,
    atlases: str,
    state: dict[str, np.ndarray],
    seconds: dict[str, float],
) -> Result:
    """The run has applied the corrections of the jaws. Those of the further label maps are applied here."""
    found = Result(
        labels=images.labels,
        extras=images.extras,
        anatomy=survey.anatomy,
        landmarks=survey.landmarks,
        probabilities=images.probabilities,
        transforms=images.transforms,
        quality=quality,
        parameters=request.parameters,
        atlases=atlases,
        seconds=seconds,
        simulated=request.image.HasMetaDataKey(SIMULATED_KEY),
    )
    corrections = request.corrections
    further = {name: edits for name, edits in corrections.edits.items() if name != JAWS_MAP}
    canals = corrections.canals if "canals" in found.extras else {}
    result = with_corrections(
        found, replace(corrections, landmarks=request.landmarks, edits=further, canals=canals)
    )
    case_state = images.scan.to_state() | corrections.to_state() | copies_of(label_maps(result))
    landmarks = with_region_doubts(result.landmarks, quality, Volume.view_of(result.labels))
    return replace(result, landmarks=landmarks, state=state | case_state | {STATE_KEY: images.field.faces})


class _LabelImage:
    """An empty label ``image`` on the scan's grid, with writable views in ``stored`` and ``upright`` order.

    SimpleITK's own views are read-only, and a copy of a large scan's labels takes most of a gigabyte. The
    views are valid only while the image lives.
    """

    def __init__(self, scan: sitk.Image) -> None:
        self.image = sitk.Image(scan.GetSize(), sitk.sitkUInt8)
        self.image.CopyInformation(scan)
        view = sitk.GetArrayViewFromImage(self.image)
        self.stored = np.ctypeslib.as_array(view.ctypes.data_as(POINTER(c_uint8)), view.shape)
        self.upright = Volume(self.stored, Grid.of(scan)).upright()


def _on_scan(labels: Segmentation, scan: sitk.Image, corrections: Corrections) -> _LabelImage:
    out = _LabelImage(scan)
    upright = out.upright
    if np.allclose(labels.grid.spacing_mm, upright.grid.spacing_mm):
        upright.array[upright.grid.box_of(labels.grid)] = labels.array
    else:
        head = upright.crop(upright.grid.box_around(labels.grid.corners_mm(), 1))

        def slab(start: int, stop: int) -> None:
            part = head.crop((slice(start, stop), *(slice(0, n) for n in head.grid.shape[1:])))
            part.array[...] = Resampler(part.grid).labels(labels, confidence=labels.confidence).array

        in_slabs(slab, head.grid.shape)
    enforce_corrections(corrections, upright)
    return out


def _displacements(warp: Warp, scan: Grid) -> sitk.Image:
    """Return the displacement field that takes points of the scan to the model."""
    grid = scan.scaled(np.maximum(DISPLACEMENT_VOXEL_MM / scan.spacing_mm, 1))
    points = grid.points_mm()
    return Volume(warp.to_model(points) - points, grid).to_image()
