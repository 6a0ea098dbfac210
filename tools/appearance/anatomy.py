"""The real anatomy that training heads are put together from: head CTs, and dentitions to graft into them.

Each stays in its own space, with warps from the head model. All labels made here are model-labelled.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from skimage.morphology import skeletonize

from CBCTJawSegLib.core.filters import blur, dilate, distance_mm, downsample, signed_distance_mm
from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import MANDIBLE, MAXILLA, OTHER_DENSE
from CBCTJawSegLib.geometry import Arrays, Grid, Volume, apply, bounding_box
from CBCTJawSegLib.model.distances import model_distances_mm
from CBCTJawSegLib.model.head_model import DISTANCE_STEP_MM, head_model
from CBCTJawSegLib.model.render import occlusal_height_mm

from ..head_model import average
from ..head_model.drawing import template_of
from ..head_model.population import gather
from ..head_model.subjects import JAW_LABELS, read, solid
from .truth import AIR, UNKNOWN

STEP_MM, DEEPEST_MM = 0.08, 7.0
"""Signed distances are stored in 8 bits, in these steps from this depth: they reach 13 mm outward."""
HEAD_VOXEL_MM = 0.6
SOFT_HU = 150
"""Soft tissue is stored in 8 bits, as its Hounsfield units plus this."""


@dataclass(frozen=True)
class Source:
    """Named maps of one subject, and for each jaw the warp from the head model to them.

    A head has ``hu``, ``labels``, ``soft`` and ``thickness``, and the distances ``upper``, ``lower``,
    ``spine``, ``air``, ``sinus`` and ``hollows``. Half a dentition has the distances ``bone`` and ``teeth``,
    and ``numbers`` and ``pulp``; its ``axes`` are each tooth's tip and apex, by number.
    """

    maps: dict[str, Volume]
    warps: dict[str, Warp]
    axes: np.ndarray

    def save(self, path: Path) -> None:
        arrays = {"axes": self.axes}
        for name, volume in self.maps.items():
            arrays |= volume.to_arrays(f"map_{name}")
        for jaw, warp in self.warps.items():
            arrays |= warp.to_arrays(jaw)
        np.savez(path, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Source":
        with np.load(path) as stored:
            arrays: Arrays = dict(stored)
        names = [key for key in arrays if key.startswith("map_") and not key.endswith("_to_mm")]
        return cls(
            {name.removeprefix("map_"): Volume.from_arrays(arrays, name) for name in names},
            {jaw: Warp.from_arrays(arrays, jaw) for jaw in JAW_LABELS if f"{jaw}_matrix" in arrays},
            arrays["axes"],
        )


def to_mm(stored: np.ndarray) -> np.ndarray:
    return stored * np.float32(STEP_MM) - np.float32(DEEPEST_MM)


def _stored(distance: Volume) -> Volume:
    return distance.with_array(((distance.array + DEEPEST_MM) / STEP_MM + 0.5).clip(0, 255).astype(np.uint8))


def _distances(mask: Volume, sigma_mm: float) -> Volume:
    """Stored signed distances around a mask, smoothed so that its voxels leave no terraces."""
    box = bounding_box(mask.array, 13 / mask.grid.spacing_mm)
    assert box is not None
    return _stored(blur(signed_distance_mm(mask.crop(box)), sigma_mm))


def _smoothed(warp: Warp) -> Warp:
    """Without the fine deformation, which would make everyone look like the mean."""
    field = warp.field
    parts = [blur(field.with_array(field.array[..., axis]), 3.5).array for axis in range(3)]
    return Warp(warp.matrix, field.with_array(np.stack(parts, axis=-1)))


def prepare_sources(data: Path, folder: Path) -> None:
    """Align the heads and dentitions with the model, and store each as a :class:`Source`."""
    population, warps, subjects = gather(data), dict[str, dict[str, Warp]](), {}
    for jaw in JAW_LABELS:
        part = head_model().parts[jaw]
        mean = average.Shape(
            *(d.with_array(d.array * np.float32(DISTANCE_STEP_MM)) for d in (part.bone, part.teeth))
        )
        template, teeth = template_of(mean.feature()), template_of(mean.teeth_feature())
        for member in population.members[jaw]:
            if member.subject.kind in ("head", "dentition"):
                aligned = average.align(member, jaw, template, teeth, average.to_teeth_mm(mean, template))
                if aligned is not None and aligned.warp is not None:
                    warps.setdefault(member.subject.name, {})[jaw] = aligned.warp
                    subjects[member.subject.name] = member.subject
    for name, subject in subjects.items():
        store(data, folder, name, subject.kind, subject.labels, warps[name])


def store(data: Path, folder: Path, name: str, kind: str, labels: Volume, warps: dict[str, Warp]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    warps = {jaw: _smoothed(warp) for jaw, warp in warps.items()}
    if kind == "head":
        _head(read(data / "heads" / f"{name}.nii.gz"), labels, warps).save(folder / f"head-{name}.npz")
        return
    teeth = read(data / "anatomy" / "dentitions" / f"{name}.nii.gz")
    for jaw, warp in warps.items():
        _arch(labels, teeth.array, jaw, warp).save(folder / f"{jaw}-{name}.npz")


def _head(scan: Volume, rough: Volume, warps: dict[str, Warp]) -> Source:
    corners = warps["upper"].to_scan(Grid.spanning((-88, -58, -72), (88, 165, 118), 2).corners_mm())
    low, high = scan.grid.corners_mm().min(axis=0), scan.grid.corners_mm().max(axis=0)
    grid = Grid.spanning(
        corners.min(axis=0).clip(low, high), corners.max(axis=0).clip(low, high), HEAD_VOXEL_MM
    )
    like = Volume(np.zeros(grid.shape, np.uint8), grid).to_image()
    cubic = sitk.Resample(scan.to_image(), like, sitk.Transform(), sitk.sitkBSpline, -1000, sitk.sitkFloat32)
    hu = Volume(sitk.GetArrayFromImage(cubic).clip(-1000, 4000).astype(np.int16), grid)
    coarse = grid.scaled(2)
    x, y, z = np.moveaxis(apply(np.linalg.inv(warps["upper"].matrix), coarse.points_mm()), -1, 0)
    in_model = Resampler(coarse, warps["upper"].to_model)
    hollows = in_model.values(model_distances_mm()["hollows"], outside=50)

    def fine(mask: np.ndarray) -> np.ndarray:
        return Resampler(grid).labels(Volume(mask.view(np.uint8), coarse)).array > 0

    labels, doubtful = _bones(hu, rough, fine((hollows.array < 1) & (np.abs(x) < 45) & (y < 50) & (z > 18)))
    labels[fine(_streaked(coarse, warps))] = 0
    bone = labels > 0
    # The cadavers have gas in the brain, which no patient has.
    brain = (np.abs(x) < 75) & (y > -8) & (z > np.interp(y, (-8, 5, 45, 58, 75), (80, 72, 66, 50, 42)))
    brain &= (np.abs(x) < 30) | (z > 68)
    air = (hu.array < -450) & ~fine(
        brain
        & (
            ndimage.binary_fill_holes(hollows.array < 4)
            | (hollows.array < 45) & (y < 140) & (np.hypot(x / 62, (z - 70) / 60) < 1)
        )
    )
    parts, _ = ndimage.label(~air)
    air |= parts != np.bincount(parts[~air]).argmax()  # The table and the pillows.
    beside_nose = (
        (np.abs(x) > np.interp(z, (15, 40, 50), (19, 15, 4))) & (np.abs(x) < 46) & (y > -12) & (y < 32)
    )
    sinus = air & fine(
        (hollows.array < 0.5)
        & (z > 12)
        & (z < 95)
        & (beside_nose | (z > 42) & (y > 25) & (y < 60) & (np.abs(x) < 25))
    )

    maps = {
        name: _distances(hu.with_array(labels == value), 0.3)
        for name, value in (("upper", MAXILLA), ("lower", MANDIBLE), ("spine", OTHER_DENSE))
    }
    maps["air"], maps["sinus"] = _distances(hu.with_array(air), 0.5), _distances(hu.with_array(sinus), 0.6)
    maps["thickness"] = blur(
        downsample(maps["upper"].with_array(255 - dilate(255 - maps["upper"].array, 2)), 1.2), 0.6
    )
    maps["thickness"] = maps["thickness"].with_array(maps["thickness"].array.astype(np.uint8))
    maps["hollows"] = _stored(hollows)
    soft = np.where(dilate(bone | (hu.array < -250), 2), 30, hu.array).clip(-SOFT_HU, 105) + SOFT_HU
    maps["soft"] = hu.with_array(soft.astype(np.uint8))

    wall = Resampler(grid).values(maps["sinus"], outside=255).array < (DEEPEST_MM + 1.2) / STEP_MM
    labels[air] = AIR
    labels[_faint(hu.array, labels)] = UNKNOWN
    labels[(doubtful | wall) & (labels == 0)] = UNKNOWN
    labels[fine(_by_teeth(hu, coarse, warps))] = UNKNOWN
    maps["labels"], maps["hu"] = (
        hu.with_array(labels),
        hu.with_array(np.where(air, np.minimum(hu.array, -450), hu.array)),
    )
    return Source(maps, warps, np.zeros((0, 2, 3)))


def _bones(hu: Volume, rough: Volume, face: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sharpen a ``rough`` labelling to half of the local peak, and add the thin walls of the ``face``.

    Also gives what is too faint to call.
    """
    grid, values = hu.grid, hu.array
    peak = dilate(values, 2)
    ridge = values - dilate(-dilate(-values, 2), 2)
    dense = values > np.clip(np.where(peak < 700, 0.65, 0.45) * peak, 140, 520)
    owners = rough.array.copy()
    for _ in range(3):
        owners = np.where(owners > 0, owners, dilate(owners, 1))
    owner = Resampler(grid).labels(rough.with_array(owners)).array
    thin = (ridge > 110) & (values > 110) & (values > 0.6 * dilate(values, 1))
    owner[(owner == 0) & face & thin] = MAXILLA
    inner = Resampler(grid).values(blur(rough.with_array(rough.array > 0), 0.8), outside=0).array > 0.8
    labels = owner * (dense | thin & face | inner & (values > -200))
    for value, reach_mm in ((MANDIBLE, 14.0), (OTHER_DENSE, 14.0), (MAXILLA, 8.0)):
        own = downsample(hu.with_array(labels == value), 1.2)
        blocked = (
            downsample(hu.with_array((values < -400) | (labels > 0) & (labels != value)), 1.2).array > 0.3
        )
        filled = solid(own.with_array(own.array > 0.3), reach_mm=reach_mm, blocked=blocked)
        marrow = Resampler(grid).values(own.with_array(filled.astype(np.float32))).array > 0.95
        added = (
            Resampler(grid)
            .values(own.with_array(dilate(filled & (own.array <= 0.3), 1).astype(np.float32)))
            .array
            > 0.5
        )
        labels[marrow & added & (labels == 0) & (values > -250)] = value
    parts, _ = ndimage.label(labels > 0, np.ones((3, 3, 3)))
    labels[(np.bincount(parts.ravel()) < 150)[parts]] = 0
    return labels, (values > 130) & ~dilate(labels > 0, 1) | (ridge > 70) & (values > 70) & face


def _streaked(grid: Grid, warps: dict[str, Warp]) -> np.ndarray:
    """The planes of the crowns, away from the model's bones. What is bright there is streaks."""
    points = apply(np.linalg.inv(warps["upper"].matrix), grid.points_mm())
    streaked = (np.abs(occlusal_height_mm(head_model(), points)) < 17) & (points[..., 1] < 52)
    for jaw, warp in warps.items():
        away_mm = Resampler(grid, warp.to_model).values(model_distances_mm()[jaw], outside=50).array
        streaked &= away_mm > 2.5
    return streaked


def _faint(hu: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Thick "bone" with no cortex near it. In a CT with contrast it is mostly vessels."""
    bone = (labels > 0) & (labels < AIR)
    return bone & dilate(~dilate(~bone, 1), 2) & (dilate(hu, 4) < 450)


def _by_teeth(hu: Volume, grid: Grid, warps: dict[str, Warp]) -> np.ndarray:
    """Around what teeth a head has left. The CTs show them too poorly to part them from the bone."""
    arch = np.zeros(grid.shape, bool)
    for jaw, warp in warps.items():
        arch |= (
            Resampler(grid, warp.to_model).values(model_distances_mm()[f"{jaw}_teeth"], outside=50).array < 5
        )
    enamel = arch & (Resampler(grid).values(hu).array > 1900)
    return dilate(arch, 2) & (distance_mm(Volume(enamel, grid)) < 20) if enamel.sum() > 30 else enamel & False


def _arch(labels: Volume, instances: np.ndarray, jaw: str, warp: Warp) -> Source:
    box = bounding_box(np.isin(labels.array, JAW_LABELS[jaw]), 12)
    assert box is not None
    part = labels.crop(box)
    numbers = np.where(part.array == JAW_LABELS[jaw][1], instances[box], 0).astype(np.uint8)
    sizes = np.bincount(numbers.ravel(), minlength=256) * np.prod(part.grid.spacing_mm)
    numbers[(sizes < 60)[numbers]] = 0
    teeth, bone = numbers > 0, part.array == JAW_LABELS[jaw][0]
    # The labels leave a gap around each root: the bone is continued through it, and through the root.
    socket = dilate(teeth, 3)
    known = blur(downsample(part.with_array(~socket), 0.9), 1.3)
    share = blur(downsample(part.with_array(bone & ~socket), 0.9), 1.3).array / (known.array + 1e-5)
    bone |= socket & (Resampler(part.grid).values(known.with_array(share)).array > 0.4)
    bone = ndimage.binary_fill_holes(bone | teeth) & (bone | ~teeth)

    axes = np.zeros((256, 2, 3))
    voxels = np.argwhere(teeth)[::3]
    points = apply(part.grid.index_to_mm, voxels)
    depth = occlusal_height_mm(head_model(), apply(np.linalg.inv(warp.matrix), points)) * (
        1 if jaw == "upper" else -1
    )
    for number in np.unique(numbers[teeth]):
        own = numbers[tuple(voxels.T)] == number
        low, high = np.percentile(depth[own], (35, 80))
        crown, root = points[own & (depth <= low)].mean(axis=0), points[own & (depth >= high)].mean(axis=0)
        axis = (root - crown) / np.linalg.norm(root - crown)
        along = (points[own] - crown) @ axis
        axes[number] = crown + along.min() * axis, crown + along.max() * axis
    smooth = blur(part.with_array(teeth), 0.35).array > 0.5
    pulp = blur(part.with_array(skeletonize(smooth)), 0.4).array * 2000
    maps = {"bone": _distances(part.with_array(bone), 0.35), "teeth": _distances(part.with_array(teeth), 0.3)}
    for _ in range(5):
        numbers = np.where(numbers > 0, numbers, dilate(numbers, 1))
    maps |= {"numbers": part.with_array(numbers), "pulp": part.with_array(pulp.clip(0, 255).astype(np.uint8))}
    return Source(maps, {jaw: warp}, axes)
