"""An imagined scanner: its field, its physics, and what its software does to the volume afterward."""

from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image
from scipy import ndimage

from CBCTJawSegLib.core.filters import blur, enlarged, rescale
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.geometry import Grid, Volume, about

from .cone_beam import TILE, Orbit, project, reconstruct
from .fields import drift, smoothly

WATER_PER_MM = 0.02
DENSE_BONE_HU = 1400.0
HEAD_MM = np.array([[-100.0, -75], [100, 185]])
"""The corners, in x and y, of what rays may cross on their way through the field."""
COARSER = 4
"""Outside the field, the head need only be known in voxels this many times as large."""


@dataclass(frozen=True)
class Protocol:
    """Where the cylinder lies, and how it is scanned.

    Attributes:
        source_mm: From the source to the axis.
        plane: The height of the source's plane, from 0 at the field's bottom to 1 at its top.
        reach: The detector's height over the field's, at the axis. Near 1, only part of the rotation
            sees the field's ends.
        haze_hu: How much brighter the tissue that it sees least is.
        flaws: Scales scatter, beam hardening, motion and the shading of a cut-off head. 0 is a medical CT.
        photons: How many reach each 0.4 mm pixel of the detector through air, in one view.
        noise: The most fine noise that the scan keeps, relative to the contrast of dense bone.
    """

    centre_mm: np.ndarray
    diameter_mm: float
    height_mm: float
    voxel_mm: float
    source_mm: float = 400.0
    plane: float = 0.3
    reach: float = 1.0
    haze_hu: float = 700.0
    flaws: float = 1.0
    photons: float = 8e4
    noise: float | None = None

    @property
    def grid(self) -> Grid:
        across = int(np.ceil(self.diameter_mm / self.voxel_mm / TILE)) * TILE
        half = (np.array([across, across, round(self.height_mm / self.voxel_mm)]) - 1) * self.voxel_mm / 2
        return Grid.spanning(self.centre_mm - half, self.centre_mm + half, self.voxel_mm)


def scan(
    protocol: Protocol, field_hu: np.ndarray, head: Callable[[Grid], np.ndarray], rng: np.random.Generator
) -> tuple[Volume, np.ndarray]:
    """Scan a head, given on the protocol's grid and as a function for the rest.

    Returns Hounsfield units as the scanner estimates them, and the share of the views that saw each voxel.
    """
    grid = protocol.grid
    voxel_mm = protocol.voxel_mm
    height, width = grid.shape[:2]
    plane = protocol.plane * (height - 1)
    rows = int(-plane * protocol.reach) - 1, int((height - 1 - plane) * protocol.reach) + 1
    orbit = Orbit(
        protocol.source_mm / voxel_mm,
        int(rng.uniform(0.2, 0.3) * width + 45) * 2 + 1,
        int(protocol.diameter_mm / voxel_mm),
        rows,
    )
    first = np.array([-(width - 1) / 2, -(width - 1) / 2, -plane])

    low, high = (HEAD_MM - grid.index_to_mm[:2, 3])[:, ::-1] / voxel_mm
    spread = 110 / protocol.source_mm
    before = np.array([spread * plane + 2, *np.ceil(np.maximum(-low, 0) / TILE) * TILE]).astype(int)
    shape = (before + np.array([height + spread * (height - plane) + 2, *np.maximum(high, width)])).astype(
        int
    )
    whole = Grid(tuple(shape), grid.index_to_mm @ about(np.zeros(3), np.eye(3), -before))
    coarse = whole.scaled(COARSER)
    attenuation = Volume(head(coarse), coarse)
    attenuation.array[attenuation.array < -900] = -1000
    volume = np.empty((*shape[1:], shape[0]), np.float32)
    volume.transpose(2, 0, 1)[...] = enlarged(attenuation, whole)
    volume.transpose(2, 0, 1)[tuple(slice(a, a + n) for a, n in zip(before, grid.shape, strict=True))] = (
        field_hu
    )
    volume += 1000
    volume *= np.float32(WATER_PER_MM * voxel_mm / 1000)

    motion = np.zeros((orbit.views, 4))
    if rng.random() < 0.3 * protocol.flaws:
        jerk = np.clip((np.arange(orbit.views) / orbit.views - rng.random()) * rng.choice([2, 30]), -0.5, 0.5)
        motion = np.outer(jerk - jerk.mean(), rng.normal(0, (0.006, *[0.55 / voxel_mm] * 3)))
    views = _measure(project(volume, first - before[[1, 2, 0]], orbit, motion), protocol, rng)
    extension_mm = np.exp(rng.uniform(4.6 - 3.6 * protocol.flaws, 4.6))
    found = reconstruct(views, orbit, (width, width, height), first, extension=int(extension_mm / voxel_mm))
    hu = np.ascontiguousarray(found.transpose(2, 0, 1)) * np.float32(1000 / WATER_PER_MM / voxel_mm) - 1000

    radius = np.hypot(np.arange(width)[:, None] + first[0], np.arange(width) + first[1])
    rings = np.arange(width)
    coverage = orbit.coverage(rings, np.arange(height)[:, None] - plane).astype(np.float32)
    coverage[:, rings > orbit.width / 2 - 1] = 0
    seen = coverage[:, radius.round().astype(int)]
    if protocol.noise is not None:
        _denoise(Volume(hu, grid), field_hu, seen, protocol.noise)
    _add_haze(Volume(hu, grid), seen, protocol.haze_hu, rng)
    return Volume(hu, grid), seen


def _measure(views: np.ndarray, protocol: Protocol, rng: np.random.Generator) -> np.ndarray:
    """Line integrals as measured: hardened, fogged by scatter, noisy, sharpened or smoothed."""
    flaws = protocol.flaws
    hardening = rng.uniform(0.1, 0.35) * max(flaws, 0.4)
    nearby = rng.uniform(0, 0.15) * flaws
    fog = rng.uniform(0, 0.7) * flaws
    photons = protocol.photons * (protocol.voxel_mm / 0.4) ** 2
    sharpen = np.float32(rng.uniform(-0.1, 0.35))
    sigma = 25 / protocol.voxel_mm
    across, upward = (
        ndimage.gaussian_filter1d(np.eye(n, dtype=np.float32), sigma, axis=0, mode="nearest")
        for n in views.shape[1:]
    )
    floor = fog * np.exp(-np.percentile(views[::16, ::8, ::8], 80))
    # A collimator's edge shades the last rows.
    penumbra = np.ones(views.shape[2], np.float32)
    if rng.random() < 0.5 * flaws:
        penumbra[-6:] = np.linspace(1, rng.uniform(0.3, 0.9), 6)
    for view in views:
        beam = (np.exp(view * np.float32(-1 - hardening)) + np.exp(view * np.float32(-1 + hardening))) / 2
        beam = (
            beam * penumbra + np.float32(nearby) * (across @ beam @ upward.T) + np.float32(floor)
        ) * np.float32(photons)
        beam += np.sqrt(beam) * rng.standard_normal(beam.shape, np.float32)
        view[...] = np.float32(np.log(photons * (1 + nearby + floor))) - np.log(np.maximum(beam, 1))
        view[1:-1] -= sharpen * np.diff(view, 2, axis=0)
        view[:, 1:-1] -= sharpen * np.diff(view, 2, axis=1)
    return views


def _denoise(hu: Volume, true_hu: np.ndarray, seen: np.ndarray, noise: float) -> None:
    """Replace as much of the scan's fine detail with the head's own as leaves ``noise``. In place.

    Real scanners take several times as many views as we can afford to, and so are cleaner and sharper.
    """

    def detail(values: np.ndarray) -> np.ndarray:
        without_metal = hu.with_array(np.minimum(values, 3500))
        return without_metal.array - blur(without_metal, 1.6 * hu.grid.spacing_mm).array

    found = detail(hu.array)
    true = detail(blur(hu.with_array(true_hu), 0.45 * hu.grid.spacing_mm).array)
    fully_seen = seen**4
    contrast = np.vdot(fully_seen * found, true) / (np.vdot(fully_seen * true, true) + 1)
    errors = found - np.float32(1.15 * contrast) * true
    spread = 1.48 * np.median(np.abs(errors[::5][seen[::5] > 0.9])) / (contrast * DENSE_BONE_HU)
    hu.array[...] -= np.float32(max(1 - noise / spread, 0)) * fully_seen * errors


def _add_haze(hu: Volume, seen: np.ndarray, haze_hu: float, rng: np.random.Generator) -> None:
    """Scanners make up for the missing views in their own ways. Many leave uneven, bright clouds."""
    unevenness = rng.uniform(0.1, 0.5)
    steepness = rng.uniform(0.5, 1.5)
    planes = np.flatnonzero(((seen > 0) & (seen < 1)).any(axis=(1, 2)))
    for run in np.split(planes, np.flatnonzero(np.diff(planes) > 1) + 1) if haze_hu and len(planes) else ():
        box = (slice(run[0], run[-1] + 1), *(slice(0, n) for n in seen.shape[1:]))
        part = hu.crop(box)
        clouds = 1 + unevenness * sum(Resampler(part.grid).values(drift(rng, mm)).array for mm in (5.0, 14.0))
        lacking = np.minimum(2 * (1 - seen[box]), 1) ** np.float32(steepness)
        tissue = np.clip(blur(part, 1.5).array / 700 + 1.3, 0.15, 1)
        part.array[...] += lacking * (
            haze_hu * clouds * tissue + rng.uniform(0, 0.8) * (blur(part, (1.5, 1, 1)).array - part.array)
        )


def export(hu: Volume, inside: np.ndarray, rng: np.random.Generator) -> Volume:
    """The volume as a file holds it: stitched, shaded, windowed, padded, resampled, in 8 bits or JPEG."""
    grey = hu.array + 1000
    if rng.random() < 0.2:
        seam = rng.integers(len(grey))
        grey[seam:] = grey[seam:] * rng.uniform(0.8, 1.2) + rng.normal(0, 80)
    if rng.random() < 0.5:
        grey *= np.exp(
            smoothly(hu.grid, lambda grid: Resampler(grid).values(drift(rng, 70.0)).array)
            * np.float32(rng.uniform(0, 0.2))
        )
    tissue = grey[::4, ::4, ::4][inside[::4, ::4, ::4] & (hu.array[::4, ::4, ::4] > -500)]
    soft, dense = np.percentile(tissue, (45, 98.5))
    low = rng.choice([-200, rng.uniform(0, 0.55) * soft, rng.uniform(0.7, 1) * soft], p=[0.37, 0.57, 0.06])
    high = soft + max(dense - soft, 500) * rng.choice(
        [rng.uniform(1.1, 2.5), rng.uniform(2.5, 6), 20], p=[0.35, 0.45, 0.2]
    )
    volume = hu.with_array(np.where(inside, grey.clip(low, high) - low, 0).astype(np.float32))
    if hu.grid.spacing_mm[0] >= 0.4 and rng.random() < 0.2:
        across = rng.uniform(0.6, 1.2)
        volume = rescale(
            volume, np.maximum(np.array([rng.uniform(across, 2), across, across]) / hu.grid.spacing_mm, 1)
        )
    elif grey.size < 4e6 and 0.3 < hu.grid.spacing_mm[0] < 0.65 and rng.random() < 0.3:
        volume = rescale(volume, rng.uniform(0.15, 0.28) / hu.grid.spacing_mm)
    if high - low > 6 * (dense - low) or rng.random() < 0.6:
        return volume.with_array(volume.array.clip(0, 32000).astype(np.int16))
    stored = (volume.array * np.float32(255 / (high - low)) + 0.5).astype(np.uint8)
    quality = int(rng.integers(55, 95))
    for plane in stored if rng.random() < 0.4 else ():
        Image.fromarray(plane).save(file := BytesIO(), "JPEG", quality=quality)
        plane[...] = Image.open(file)
    return volume.with_array(stored)
