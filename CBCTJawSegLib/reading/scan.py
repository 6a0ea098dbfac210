"""Opens a scan, whatever its format, and refuses one that cannot be segmented. See docs/inputs.md."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.voxels import image_of
from .files import header_fields, is_volume_file, read_volume_file, reading
from .grid import Stated, right_angled
from .limits import check_size

if TYPE_CHECKING:
    from pydicom import Dataset

SIMULATED_KEY = "CBCTJawSeg_simulated"


@dataclass(frozen=True)
class Scan:
    """A scan as it was read.

    Attributes:
        image: 3D grey values on a right-angled grid in LPS millimetres, with no patient metadata.
        dicom_sources: The headers that a DICOM SEG must refer to, in slice order. They name the patient.
            Empty for other formats, and when the user stated a geometry that contradicts theirs.
        notes: What the reader did that the user should know, such as resampling. They name no patient.
    """

    image: sitk.Image
    dicom_sources: Sequence["Dataset"] = field(default=(), repr=False)
    notes: tuple[str, ...] = ()


def open_scan(
    path: str | PathLike[str],
    *,
    series: str | int | None = None,
    spacing_mm: float | Sequence[float] | None = None,
    slice_spacing_mm: float | None = None,
    orientation: str | None = None,
    max_gap_mm: float | None = None,
) -> Scan:
    """Read every voxel of a scan, or raise InputError with the cause.

    Args:
        path: A NIfTI, NRRD or MetaImage file; or DICOM as a folder, zip, DICOMDIR, slice or multi-frame file.
        series: Which DICOM series, by its number, description or UID. Without it, several series raise
            :class:`.dicom.series.SeveralSeries`, which lists them.
        spacing_mm: The voxel size, as one number or as x, y, z, in place of the header's.
        slice_spacing_mm: The z size alone.
        orientation: The directions of x, y and z, such as "LPS", in place of the header's.
        max_gap_mm: The widest gap between DICOM slices that may be filled by interpolation.
    """
    stated = Stated(
        spacing_mm=spacing_mm,
        slice_spacing_mm=slice_spacing_mm,
        orientation=orientation,
        max_gap_mm=max_gap_mm,
    )
    notes = ["The geometry is as you stated it, not as the file has it."] if stated.changes_geometry else []
    sources: Sequence[Dataset] = ()
    with reading(path, "scan") as file:
        if is_volume_file(file):
            voxels, grid = read_volume_file(file, stated)
        else:
            from .dicom.volume import read_dicom  # Importing pydicom takes a while.

            voxels, grid, sources = read_dicom(file, series, stated, notes)
        image = grid.place(image_of(voxels))
        del voxels
        check_scan(image)
        image = right_angled(image, sitk.sitkLinear, notes)
        if simulated := header_fields(file).get(SIMULATED_KEY.lower()):
            image.SetMetaData(SIMULATED_KEY, simulated)
    return Scan(image, sources, tuple(notes))


def read_scan(path: str | PathLike[str], **options: Any) -> sitk.Image:
    """The image of :func:`open_scan`, which describes the options."""
    return open_scan(path, **options).image


def as_image(scan: sitk.Image | str | PathLike[str]) -> sitk.Image:
    """Read a scan that is given as a path, or check one that is given as an image."""
    if not isinstance(scan, sitk.Image):
        return read_scan(scan)
    check_scan(scan)
    return scan


def check_scan(image: sitk.Image) -> None:
    """Raise InputError unless the image is a 3D volume of finite grey values. Anatomy is not judged."""
    if not isinstance(image, sitk.Image):
        raise InputError(f"The scan must be a SimpleITK image or a path, not {type(image).__name__}.")
    size = image.GetSize()
    shape = " x ".join(map(str, size))
    if min(size) == 0:
        raise InputError("The scan is empty: it has no voxels.")
    if len(size) > 3:
        raise InputError(f"The scan is {len(size)}D ({shape}); one 3D volume is needed.")
    if len(size) < 3 or min(size) < 3:
        raise InputError(f"The scan is 2D ({shape}); a 3D volume is needed.")
    if image.GetNumberOfComponentsPerPixel() > 1:
        raise InputError("The scan has several values in each voxel (colour or 4D); grey values are needed.")
    if "complex" in image.GetPixelIDTypeAsString():
        raise InputError("The scan has complex values; grey values are needed.")
    check_size(size, image.GetSizeOfPixelComponent())
    voxels = sitk.GetArrayViewFromImage(image)
    low = voxels.min()
    high = voxels.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        raise InputError("The scan has non-finite values (NaN or infinity). Replace them with that of air.")
    if low == high:
        raise InputError(f"The scan is empty: every voxel has the same value, {low:g}.")
