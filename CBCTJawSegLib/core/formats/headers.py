"""An image's geometry as plain numbers in x, y, z order, which JSON holds exactly."""

from collections.abc import Mapping, Sequence

import SimpleITK as sitk

Header = Mapping[str, Sequence[float]]


def header_of(image: sitk.Image) -> Header:
    return {
        "size": image.GetSize(),
        "spacing_mm": image.GetSpacing(),
        "origin_mm": image.GetOrigin(),
        "direction": image.GetDirection(),
    }


def with_header(image: sitk.Image, header: Header) -> sitk.Image:
    """Gives ``image`` that geometry, and returns it."""
    image.SetSpacing(header["spacing_mm"])
    image.SetOrigin(header["origin_mm"])
    image.SetDirection(header["direction"])
    return image
