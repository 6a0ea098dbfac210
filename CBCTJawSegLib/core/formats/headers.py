"""An image's geometry as plain numbers in x, y, z order, which JSON holds exactly."""

from collections.abc import Mapping, Sequence

import SimpleITK as sitk

from ...geometry import Grid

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


def grid_with(header: Header) -> Grid:
    one_voxel = with_header(sitk.Image((1, 1, 1), sitk.sitkUInt8), header)
    return Grid(tuple(int(n) for n in header["size"][::-1]), Grid.of(one_voxel).index_to_mm)
