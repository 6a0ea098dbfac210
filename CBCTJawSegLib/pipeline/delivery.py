"""From the working grid to label images on the scan's own."""

from ctypes import POINTER, c_uint8

import numpy as np
import SimpleITK as sitk

from ..anatomy.survey import Survey
from ..convex.refine import Segmentation
from ..core.filters import in_slabs
from ..core.sampling import Resampler
from ..core.structures import JAW_OF
from ..geometry import Grid, Volume
from .corrections import Corrections


class LabelImage:
    """An empty ``image`` like the scan, to be filled through its ``upright`` view while this lives.

    SimpleITK's own views are read-only, and a copy of a large scan's labels takes most of a gigabyte.
    """

    def __init__(self, scan: sitk.Image) -> None:
        self.image = sitk.Image(scan.GetSize(), sitk.sitkUInt8)
        self.image.CopyInformation(scan)
        view = sitk.GetArrayViewFromImage(self.image)
        self.stored = np.ctypeslib.as_array(view.ctypes.data_as(POINTER(c_uint8)), view.shape)
        self.upright = Volume(self.stored, Grid.of(scan)).upright()


def on_scan(labels: Segmentation, scan: sitk.Image, corrections: Corrections) -> LabelImage:
    out = LabelImage(scan)
    upright = out.upright
    if np.allclose(labels.grid.spacing_mm, upright.grid.spacing_mm):
        upright.array[upright.grid.box_of(labels.grid)] = labels.array
    else:
        head = upright.crop(upright.grid.box_around(labels.grid.corners_mm(), 1))

        def slab(start: int, stop: int) -> None:
            part = head.crop((slice(start, stop), *(slice(0, n) for n in head.grid.shape[1:])))
            part.array[...] = Resampler(part.grid).labels(labels, confidence=labels.confidence).array

        in_slabs(slab, head.grid.shape)
    corrections.enforce(upright)
    return out


def deliver(
    labels: LabelImage, found: Survey, teeth: bool, corrections: Corrections, digest: str
) -> tuple[sitk.Image, dict[str, sitk.Image], dict[str, np.ndarray]]:
    """The labels, the further maps, and the state of the corrections."""
    extras = {name: LabelImage(labels.image) for name in found.maps}
    for name, draw in found.maps.items():
        draw(extras[name].upright, labels.upright)
    if not teeth:
        for plane in labels.stored:
            plane[plane > 0] = np.array(JAW_OF, np.uint8)[plane[plane > 0]]
    images = {name: extra.image for name, extra in extras.items()}
    return labels.image, images, corrections.to_state(digest, labels.upright)
