"""The public label maps, brought to one convention: our label values, and solid bones."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from CBCTJawSegLib.core.filters import dilate, distance_mm
from CBCTJawSegLib.core.structures import LOWER_TEETH, MANDIBLE, MAXILLA, OTHER_DENSE, UPPER_TEETH
from CBCTJawSegLib.geometry import Volume, bounding_box

from .enclosure import BLOCKED, enclosure

JAW_LABELS = {"upper": (MAXILLA, UPPER_TEETH), "lower": (MANDIBLE, LOWER_TEETH)}
PART_LABELS: dict[str, tuple[int, ...]] = {**JAW_LABELS, "spine": (OTHER_DENSE,)}


@dataclass(frozen=True)
class Subject:
    """One person's labels. ``kind`` is "head", "face", "neck", "mandible" or "dentition"."""

    name: str
    kind: str
    labels: Volume
    grey: Volume | None = None

    @property
    def has_teeth(self) -> bool:
        return self.kind in ("face", "dentition")

    @property
    def parts(self) -> tuple[str, ...]:
        """What is labelled whole: the SPL atlas's mandible lacks its condyles."""
        whole = {"head": ("upper", "lower", "spine"), "neck": ("upper", "spine"), "mandible": ("lower",)}
        return whole.get(self.kind, ("upper", "lower"))


def read(path: Path) -> Volume:
    volume = Volume.of(sitk.ReadImage(path)).upright()
    return volume.with_array(np.ascontiguousarray(volume.array))


def solid(bone: Volume, *, reach_mm: float, blocked: np.ndarray) -> np.ndarray:
    """The bone with the spaces that it encloses filled, except those that touch ``blocked`` voxels."""
    box = bounding_box(bone.array, 6)
    assert box is not None
    part = bone.crop(box)
    blocked = blocked[box]
    filled = bone.array.copy()
    near = dilate(part.array, np.ceil(reach_mm / 2 / bone.grid.spacing_mm))
    for _ in range(2):
        space = np.where(filled[box], 1, BLOCKED * blocked).astype(np.uint8)
        voxels = np.argwhere(near & (space == 0))
        inside = (
            enclosure(
                part.with_array(space), voxels, np.ones(len(voxels), np.uint8), reach_mm=reach_mm, least=0.8
            )
            > 0.84
        )
        filled[box][tuple(voxels[inside].T)] = True
    return filled


def _with_solid_jaws(labels: Volume, upper_reach_mm: float) -> Volume:
    for (bone, teeth), reach_mm in zip(JAW_LABELS.values(), (upper_reach_mm, 12.0), strict=True):
        own = np.isin(labels.array, (bone, teeth))
        filled = solid(labels.with_array(own), reach_mm=reach_mm, blocked=(labels.array > 0) & ~own)
        labels.array[filled & ~own] = bone
    return labels


def full_face(data: Path) -> Subject:
    labels = read(data / "anatomy" / "full-face.nii.gz")
    canal_as_bone = np.array([0, MAXILLA, MANDIBLE, UPPER_TEETH, LOWER_TEETH, MANDIBLE], np.uint8)
    return Subject("full-face", "face", _with_solid_jaws(labels.with_array(canal_as_bone[labels.array]), 7.0))


def spl_head_neck(data: Path) -> Subject:
    labels = read(data / "anatomy" / "spl-head-neck.nrrd")
    ours = np.zeros(256, np.uint8)
    ours[10] = MAXILLA
    ours[25] = MANDIBLE
    ours[9] = OTHER_DENSE
    ours[11:18] = OTHER_DENSE
    return Subject("spl-head-neck", "neck", _with_solid_jaws(labels.with_array(ours[labels.array]), 7.0))


def mandible(path: Path) -> Subject:
    labels = read(path)
    box = bounding_box(labels.array > 0, 25 / labels.grid.spacing_mm)
    assert box is not None
    part = labels.crop(box)
    name = path.name.split(".")[0]
    return Subject(name, "mandible", part.with_array((part.array > 0).astype(np.uint8) * MANDIBLE))


def dentition(path: Path) -> Subject:
    """Both jaws share one label and the teeth are not numbered, so the plane between the arches tells."""
    source = read(path)
    teeth = [value for value in np.unique(source.array) if value > 1]
    centres = np.array(ndimage.center_of_mass(source.array > 1, source.array, teeth))
    design = np.column_stack([np.ones(len(centres)), centres[:, 1:]])
    plane = np.linalg.lstsq(design, centres[:, 0])[0]
    for _ in range(5):
        row = np.sign(centres[:, 0] - design @ plane)
        plane = np.linalg.lstsq(np.column_stack([design, row]), centres[:, 0])[0][:3]
    ours = np.zeros(256, np.uint8)
    ours[teeth] = np.where(row > 0, UPPER_TEETH, LOWER_TEETH)
    labels = ours[source.array]

    # Thinning the bone first breaks the bridges where the jaws touch behind the molars.
    cores, count = ndimage.label(ndimage.binary_erosion(source.array == 1, iterations=3))
    middles = np.array(ndimage.center_of_mass(cores > 0, cores, range(1, count + 1)))
    above = middles[:, 0] > plane[0] + middles[:, 1:] @ plane[1:]
    lower = np.concatenate([[False], ~above])[cores]
    is_mandible = distance_mm(source.with_array(lower)) < np.minimum(
        distance_mm(source.with_array((cores > 0) & ~lower)), 4
    )
    labels[source.array == 1] = np.where(is_mandible, MANDIBLE, MAXILLA)[source.array == 1]
    return Subject(path.name.split(".")[0], "dentition", _with_solid_jaws(source.with_array(labels), 2.0))
