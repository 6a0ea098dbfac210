"""Model-labels the four unlabelled head CTs: markers from two aligned label maps, grown by watershed."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from CBCTJawSegLib.core.filters import blur, distance_mm, downsample
from CBCTJawSegLib.core.intensity import Normalised
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import MANDIBLE, MAXILLA, OTHER_DENSE
from CBCTJawSegLib.geometry import Volume, apply, bounding_box
from CBCTJawSegLib.registration.jaws import Warps

from .seed import Seed
from .subjects import solid

NOT_ANATOMY = 6


def label_head(scan: Normalised, face: tuple[Seed, Warps], neck: tuple[Seed, Warps]) -> Volume:
    """Skull, mandible and other bone. Teeth are left in their jaws: these scans show them too poorly."""
    whole = downsample(scan.grey, 0.8)

    def carried(source: tuple[Seed, Warps], jaw: str, values: tuple[int, ...]) -> np.ndarray:
        return np.isin(Resampler(whole.grid, source[1][jaw].to_model).labels(source[0].labels).array, values)

    guesses = {
        MAXILLA: carried(neck, "upper", (1,)) | carried(face, "upper", (1, 3)),
        MANDIBLE: carried(face, "lower", (2, 4)),
        OTHER_DENSE: carried(neck, "upper", (5,)),
    }
    box = bounding_box(np.logical_or.reduce(list(guesses.values())), 20 / whole.grid.spacing_mm)
    assert box is not None
    grey = whole.crop(box)
    away = {value: distance_mm(grey.with_array(mask[box])) for value, mask in guesses.items()}
    markers = np.zeros(grey.grid.shape, np.uint8)
    for value, own in away.items():
        others = np.minimum.reduce([d for other, d in away.items() if other != value])
        markers[(own < 1) & (others > 5) & (grey.array > 0.35)] = value
    points = grey.grid.points_mm()
    x, y, z = np.moveaxis(apply(np.linalg.inv(face[1]["upper"].matrix), points), -1, 0)
    neck_region = (np.abs(x) < 35) & (y > 20) & (y < 170) & (z < -10)
    to_jaws = np.minimum(away[MAXILLA], away[MANDIBLE])
    stray = (to_jaws > 12) & (grey.array > 0.2) & (neck_region | (away[OTHER_DENSE] > 20))
    markers[stray] = np.where(neck_region, OTHER_DENSE, NOT_ANATOMY)[stray]

    smooth = blur(grey, 0.4).array
    dense = smooth > 0.24 - 0.14 * (ndimage.maximum_filter(smooth, 3) < 0.45)
    relief = sitk.GetImageFromArray(np.round(-50 * smooth.clip(0, 1.5)).astype(np.int16))
    basins = sitk.MorphologicalWatershedFromMarkers(
        relief, sitk.GetImageFromArray(markers), markWatershedLine=False
    )
    labels = sitk.GetArrayFromImage(basins) * dense
    for value, reach_mm in ((MANDIBLE, 14.0), (OTHER_DENSE, 14.0), (MAXILLA, 9.0)):
        parts, _ = ndimage.label(labels == value, np.ones((3, 3, 3)))
        sizes = np.bincount(parts.ravel())[1:] * np.prod(grey.grid.spacing_mm)
        keep = np.concatenate([[False], sizes > (100 if value == OTHER_DENSE else 0.2 * sizes.max())])[parts]
        labels[(labels == value) & ~keep] = 0
        labels[
            solid(
                grey.with_array(keep), reach_mm=reach_mm, blocked=(grey.array < -0.4) | ((labels > 0) & ~keep)
            )
        ] = value
    return grey.with_array(np.where(labels == NOT_ANATOMY, 0, labels).astype(np.uint8))
