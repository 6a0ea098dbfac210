"""Real scans without labels: does the result hold when the scan is spoilt, and is any bone invented?"""

from collections.abc import Callable
from functools import partial

import numpy as np
import SimpleITK as sitk

from CBCTJawSegLib import Result, load_result, save_result, segment
from CBCTJawSegLib.core.filters import distance_mm
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import MANDIBLE
from CBCTJawSegLib.evaluation.metrics import dice
from CBCTJawSegLib.geometry import Grid, Volume, about, apply
from tools.generator.scanner import Protocol, scan

from .bench import Bench, Figures

CBCT = "test-only/dental-surgery"
CT = "test-only/vtk-head"
TOOTHLESS = "heads/weasis"
TO_HOUNSFIELD = {CBCT: 2.5, CT: 1.0}
"""These factors bring each scan's soft tissue to 1000."""
CUT_OFF_MM = 8.0
"""The rescanned field ends this far under the top of the mandible."""


def _spoilers(grid: Grid) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in grid.shape), indexing="ij", sparse=True)
    radius = np.hypot(x, y)
    return {
        "padded with -3024": lambda grey: np.where((radius > 1) & (grey == 0), -3024, grey),
        "padded with 5000": lambda grey: np.where((radius > 1) & (grey == 0), 5000, grey),
        "gain 0.6 to 1.4": lambda grey: grey * (1 + 0.4 * x),
        "cupping to 55%": lambda grey: grey * (0.55 + 0.45 * np.minimum(radius, 1) ** 2),
        "stitching step": lambda grey: grey * np.where(z > -0.1, 1.25, 1),
    }


def read(bench: Bench, name: str) -> sitk.Image:
    """Return an image with its lowest value at 0. In a scan, that is air."""
    image = sitk.ReadImage(bench.data / f"{name}.nii.gz")
    return image - int(sitk.GetArrayViewFromImage(image).min())


def clean_result(bench: Bench, name: str) -> Result:
    folder = bench.of_this_code(name.split("/")[1])
    if not folder.exists():
        image = read(bench, name)
        save_result(segment(image, teeth=True, structures="all"), folder, scan=image)
    return load_result(folder)


def steadiness(bench: Bench) -> Figures:
    """Each spoilt copy of the CBCT, against the clean scan's result."""
    source = Volume.of(read(bench, CBCT))
    clean = clean_result(bench, CBCT)

    def spoilt(spoil: Callable[[np.ndarray], np.ndarray]) -> Figures:
        image = source.with_array(spoil(source.array.astype(np.int16)).astype(np.int16)).to_image()
        return dict(dice(segment(image, teeth=True).labels, clean.labels))

    def moved() -> Figures:
        """The head turns inside a larger field, so that it loses nothing, and is interpolated by splines."""
        turn = about(source.grid.corners_mm().mean(axis=0), rotation(4, -3, 5), (1.3, -0.8, 0.6))
        corners = apply(turn, source.grid.corners_mm())
        grid = Grid.spanning(corners.min(axis=0), corners.max(axis=0), 0.5)
        turned = Volume(source.array, Grid(source.grid.shape, turn @ source.grid.index_to_mm)).to_image()
        like = Volume(np.zeros(grid.shape, np.uint8), grid).to_image()
        grey = Volume.of(sitk.Resample(turned, like, sitk.Transform(), sitk.sitkBSpline, 0, sitk.sitkFloat32))
        noise = np.random.default_rng(0).normal(0, 20, grid.shape) * (grey.array > 20)
        found = segment(grey.with_array((grey.array + noise).clip(0).astype(np.int16)).to_image(), teeth=True)
        return {key: mm3 / clean.volumes_mm3()[key] - 1 for key, mm3 in found.volumes_mm3().items()}

    return {
        "volumes_mm3": clean.volumes_mm3(),
        **{
            name: bench.kept(f"real-{name}", partial(spoilt, spoil))
            for name, spoil in _spoilers(source.grid).items()
        },
        "moved and re-noised, change of volume": bench.kept("real-moved", moved),
    }


def invention(bench: Bench) -> Figures:
    """Bone drawn in the haze of a field that cuts the condyles off, and teeth drawn in a toothless head."""

    def rescanned(name: str) -> Figures:
        source = Volume.of(read(bench, name))
        clean = clean_result(bench, name)
        labels = Volume.of(clean.labels)
        mandible_mm = apply(labels.grid.index_to_mm, np.argwhere(labels.array == MANDIBLE))
        low, high = np.percentile(mandible_mm, (0.01, 99.99), axis=0)
        centre = np.array([(low[0] + high[0]) / 2, low[1] + 48, high[2] - CUT_OFF_MM - 45])
        head = Volume(
            source.array * np.float32(TO_HOUNSFIELD[name]) - 1000,
            Grid(source.grid.shape, about(np.zeros(3), np.eye(3), -centre) @ source.grid.index_to_mm),
        )
        protocol = Protocol(np.zeros(3), diameter_mm=120, height_mm=90, voxel_mm=0.4)

        def hounsfield(grid: Grid) -> np.ndarray:
            return Resampler(grid).values(head, outside=-1000).array

        hu, seen = scan(protocol, hounsfield(protocol.grid), hounsfield, np.random.default_rng(0))
        grey = ((hu.array + 900) / 12).clip(0, 255).astype(np.uint8) * (seen > 0)
        grid = Grid(hu.grid.shape, about(np.zeros(3), np.eye(3), centre) @ hu.grid.index_to_mm)
        image = Volume(grey, grid).to_image()
        found = segment(image, teeth=True)
        save_result(found, bench.file("results", f"haze-{name.split('/')[1]}"), scan=image, overwrite=True)
        sitk.WriteImage(image, bench.file("results", f"haze-{name.split('/')[1]}.nrrd"))
        expected = Resampler(grid).labels(labels, where=seen > 0)
        stray = (Volume.of(found.labels).array > 0) & (
            distance_mm(expected.with_array(expected.array > 0)) > 1
        )
        return {"invented_ml": float(stray.sum() * 0.4**3 / 1000), **dice(found.labels, expected.to_image())}

    return {
        **{
            name: bench.kept(f"haze-{name.split('/')[1]}", partial(rescanned, name)) for name in TO_HOUNSFIELD
        },
        "toothless": clean_result(bench, TOOTHLESS).volumes_mm3(),
    }
