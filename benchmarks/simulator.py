"""Make a closed-bite CBCT-like scan with exact labels, at the paper's size (400^3, 0.4 mm).

It writes scan.nii.gz, truth.nii.gz and landmarks.json. A variant
changes the mandible: forward or back (10 mm), side (8 mm), open (about 20 mm), or
defect (a 20 mm segment of the left body is gone; truth.nii.gz marks the gap as 9).

The BodyParts3D skull is posed and warped, given tissues and three metal crowns, projected
with beam hardening, scatter, photon noise and a detector narrower than the head, and
reconstructed by filtered back-projection. Rays are parallel, so there is no cone artefact,
and soft tissue and air spaces are crude.
"""

import json
from collections.abc import Callable
from pathlib import Path

import numba
import numpy as np
import SimpleITK as sitk
from scipy import fft, ndimage

SIZE = 400
WIDE = 560
VOXEL_MM = 0.4
VIEWS = 300
FACE_CENTRE = np.array([1487.0, -128.0, -0.8])  # z, y, x in the anatomy's millimetres
WATER_PER_MM = 0.02
PHOTONS = 6000
SHIFTS = {"forward": (-20, 0), "back": (20, 0), "side": (0, 16)}  # y, x in 0.5 mm voxels
HINGE = np.array([325, 240, 0])  # the condyles, as z, y, x in the padded label map
GAP = 9
Warp = Callable[[np.ndarray], np.ndarray]


def random_warp(rng: np.random.Generator) -> Warp:
    """Map scanner millimetres (z, y, x on the last axis) to the anatomy's."""
    spin = np.cross(np.eye(3), np.radians(rng.uniform(-1, 1, 3) * [7, 4, 10]))
    linear = (np.eye(3) + spin + spin @ spin / 2) / rng.uniform(0.97, 1.12, 3)
    waves = rng.normal(0, 1 / 45, (3, 8))
    phases = rng.uniform(0, 7, 8)
    amplitudes = rng.normal(0, 1.2, (8, 3))
    centre = FACE_CENTRE + rng.uniform(-3, 3, 3)
    return lambda p: p @ linear.T + centre + np.sin(p @ waves + phases) @ amplitudes


def jaw_source(index: np.ndarray, variant: str) -> np.ndarray:
    """Where in the label map the changed mandible's voxel (z, y, x) comes from."""
    if variant == "open":
        c = np.cos(0.2)
        s = np.sin(0.2)
        return (index - HINGE) @ np.array([[c, s, 0], [-s, c, 0], [0, 0, 1]]) + HINGE
    shift = np.array([-2, *SHIFTS[variant]]) if variant in SHIFTS else np.zeros(3)
    return index - ((HINGE[0] - index[..., :1]) / 80).clip(0, 1) * shift


def move_jaw(labels: np.ndarray, variant: str) -> None:
    jaw = np.where((labels == 2) | (labels == 4), labels, 0)
    labels[jaw > 0] = 0
    for z in range(90, 345):
        index = np.moveaxis(np.mgrid[z : z + 1, : jaw.shape[1], : jaw.shape[2]], 0, -1)[0]
        plane = ndimage.map_coordinates(jaw, np.moveaxis(jaw_source(index, variant), -1, 0), order=0)
        free = (plane > 0) & (labels[z] != 1) & (labels[z] != 3)
        labels[z][free] = plane[free]
    if variant == "defect":
        segment = labels[:, 115:155, 199:]
        segment[(segment == 2) | (segment == 4)] = GAP


def close_bite(labels: np.ndarray) -> None:
    """Grow both rows of teeth across the narrow gap between them, so that they touch."""
    bite = labels[200:270]
    upper, lower = (ndimage.distance_transform_edt(bite != label) for label in (3, 4))
    gap = (bite == 0) & (upper + lower <= 4)
    bite[gap] = np.where(upper < lower, 3, 4)[gap]


def tissues(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Hounsfield units for a 0.5 mm label map that is padded by 40 voxels."""
    bone = (labels > 0) & (labels != GAP)
    teeth = (labels == 3) | (labels == 4)
    z, y, x = (axis - 40 for axis in np.ogrid[tuple(slice(n) for n in labels.shape)])
    near = ndimage.distance_transform_edt(labels[::4, ::4, ::4] == 0) < 6
    near |= ((x - 159) ** 2 / 110**2 + (y - 225) ** 2 / 125**2 < 1)[:, ::4, ::4] & (z[::4] < 330)
    eyes = (abs(x - 159) - 62) ** 2 + (y - 85) ** 2 + (z - 312) ** 2 < 52**2
    near |= eyes[::4, ::4, ::4]
    near = np.array([ndimage.binary_fill_holes(plane) for plane in near])
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(near), 1.5)
    head = depth.astype("f4")[np.ix_(*(np.arange(n) // 4 for n in labels.shape))]
    head = ndimage.uniform_filter(head, 4) > 2.5
    nose = ((x - 159) / 62) ** 2 + ((y - 100) / 48) ** 2 + ((z - 268) / 30) ** 2 < 1
    throat = (((x - 159) / 24) ** 2 + ((y - 185) / 13) ** 2 < 1) & (z < 270)
    air = (nose | throat) & ~ndimage.binary_dilation(bone, iterations=1)
    texture = ndimage.gaussian_filter(rng.standard_normal(labels.shape, "f4"), 1.2)
    texture /= texture.std()
    hu = np.where(head & ~air, 40 + 15 * texture, -1000).astype("f4")
    hu[bone] = np.where(labels[bone] == 2, 1400, 950)
    marrow = ndimage.binary_erosion(bone, iterations=3)
    hu[marrow] = 330 + 170 * texture[marrow]
    hu[teeth] = 1700
    hu[teeth & ~ndimage.binary_erosion(teeth, iterations=2) & (abs(z - 194) < 14)] = 2600
    for side, depth_y in zip(rng.choice([-1, 1], 3), rng.uniform(65, 115, 3), strict=True):
        crown = (x - 159 - 50 * side) ** 2 + (y - depth_y) ** 2 + (z - 196) ** 2 < 11**2
        hu[crown & (labels == rng.integers(3, 5))] = 25000
    return hu


@numba.njit(parallel=True, fastmath=True)
def project(mu: np.ndarray) -> np.ndarray:
    """Line integrals (view, detector, z) of a (y, x, z) volume."""
    out = np.zeros((VIEWS, SIZE, SIZE), np.float32)
    for view in numba.prange(VIEWS):
        c = np.cos(np.pi * view / VIEWS)
        s = np.sin(np.pi * view / VIEWS)
        for u in range(SIZE):
            ray = out[view, u]
            a = u - (SIZE - 1) / 2
            for t in range(-WIDE // 2, WIDE // 2):
                x = a * c - t * s + (WIDE - 1) / 2
                y = a * s + t * c + (WIDE - 1) / 2
                if 0 <= x < WIDE - 1 and 0 <= y < WIDE - 1:
                    i = int(y)
                    j = int(x)
                    v = np.float32(y - i)
                    w = np.float32(x - j)
                    p = mu[i, j]
                    q = mu[i, j + 1]
                    r = mu[i + 1, j]
                    m = mu[i + 1, j + 1]
                    for k in range(SIZE):
                        low = p[k] + w * (q[k] - p[k])
                        high = r[k] + w * (m[k] - r[k])
                        ray[k] += low + v * (high - low)
    return out


@numba.njit(parallel=True, fastmath=True)
def back_project(views: np.ndarray) -> np.ndarray:
    out = np.zeros((SIZE, SIZE, SIZE), np.float32)
    mid = (SIZE - 1) / 2
    for y in numba.prange(SIZE):
        for view in range(VIEWS):
            c = np.cos(np.pi * view / VIEWS)
            s = np.sin(np.pi * view / VIEWS)
            for x in range(SIZE):
                u = min(max((x - mid) * c + (y - mid) * s + mid, 0.0), SIZE - 1.001)
                line = out[y, x]
                p = views[view, int(u)]
                q = views[view, int(u) + 1]
                w = np.float32(u - int(u))
                for k in range(SIZE):
                    line[k] += p[k] + w * (q[k] - p[k])
    return out


def scan(hu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Reconstructed grey values (z, y, x), on an uncalibrated scale."""
    mu = np.ascontiguousarray((hu / 1000 + 1).transpose(1, 2, 0)) * (WATER_PER_MM * VOXEL_MM)
    views = project(mu)
    frequency = fft.rfftfreq(1024)
    ramp = (np.maximum(frequency, 2e-4) * np.cos(np.pi * frequency))[:, None]
    fade = np.pad(np.ones(SIZE), 312, "linear_ramp")[:, None] ** 2
    for view in views:
        beam = 0.55 * np.exp(-1.25 * view) + 0.45 * np.exp(-0.7 * view)
        beam += 0.12 * ndimage.uniform_filter(beam, 151)
        measured = -np.log(np.maximum(rng.poisson(beam * PHOTONS), 1) / (1.12 * PHOTONS))
        padded = np.pad(measured, ((312, 312), (0, 0)), "edge") * fade
        view[:] = fft.irfft(fft.rfft(padded, axis=0) * ramp, axis=0)[312:-312]
    density = back_project(views).transpose(2, 0, 1) * (np.pi / VIEWS / VOXEL_MM / WATER_PER_MM)
    return ndimage.gaussian_filter1d(density, 0.6, axis=0) * rng.uniform(900, 1500) - 1000


def invert(warp: Warp, target: np.ndarray) -> np.ndarray:
    """The point that a warp close to a translation maps to the target."""
    found = np.zeros(3)
    for _ in range(60):
        found += 0.5 * (target - warp(found))
    return found


def simulate(data: Path, seed: int, out: Path, variant: str = "normal") -> None:
    if variant not in ("normal", "open", "defect", *SHIFTS):
        raise ValueError(f"Unknown variant: {variant}")
    rng = np.random.default_rng(seed)
    anatomy = sitk.ReadImage(data / "bodyparts3d-labels.nii.gz")
    labels = np.pad(sitk.GetArrayFromImage(anatomy)[:450], 40)
    move_jaw(labels, variant)
    close_bite(labels)
    origin = np.array(anatomy.GetOrigin()[::-1]) - 20
    hu = tissues(labels, rng)
    warp = random_warp(rng)
    plane = (np.moveaxis(np.mgrid[:1, :WIDE, :WIDE], 0, -1)[0] - (WIDE - 1) / 2) * VOXEL_MM
    posed = np.empty((SIZE, WIDE, WIDE), "f4")
    truth = np.empty((SIZE,) * 3, "u1")
    inner = slice((WIDE - SIZE) // 2, (WIDE + SIZE) // 2)
    for k in range(SIZE):
        plane[..., 0] = (k - (SIZE - 1) / 2) * VOXEL_MM
        index = np.moveaxis((warp(plane) - origin) / 0.5, -1, 0)
        posed[k] = ndimage.map_coordinates(hu, index, order=1, cval=-1000)
        truth[k] = ndimage.map_coordinates(labels, index[:, inner, inner], order=0)
    grey = scan(posed, rng).clip(-1000, 8000).astype("i2")
    outside = np.hypot(*(np.mgrid[:SIZE, :SIZE] - (SIZE - 1) / 2)) > SIZE / 2 - 1
    grey[:, outside] = -3024
    truth[:, outside] = 0
    truth[(truth == 5) | (truth == 6)] = 0  # hyoid and vertebrae are background
    out.mkdir(parents=True, exist_ok=True)
    for name, array in (("scan", grey), ("truth", truth)):
        image = sitk.GetImageFromArray(array)
        image.SetSpacing([VOXEL_MM] * 3)
        image.SetOrigin([-(SIZE - 1) / 2 * VOXEL_MM] * 3)
        sitk.WriteImage(image, out / f"{name}.nii.gz", True, 1)
    points = json.loads((data / "bodyparts3d-landmarks.json").read_text())
    moved = {}
    for name, point in points.items():
        index = (np.array(point[::-1]) - origin) / 0.5
        if name in ("Me", "RGo", "LGo") or name.startswith(("LR", "LL")):
            index = invert(lambda p: jaw_source(p, variant), index)
        moved[name] = invert(warp, index * 0.5 + origin)[::-1].round(2).tolist()
    (out / "landmarks.json").write_text(json.dumps(moved))
