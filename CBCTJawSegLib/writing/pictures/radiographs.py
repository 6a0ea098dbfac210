"""The two radiographs that a surgeon expects, computed from the scan: lateral and panoramic."""

from contextlib import suppress
from itertools import product

import numpy as np
import SimpleITK as sitk
from PIL import Image, ImageDraw
from scipy import ndimage

from ...anatomy.cephalometry.placement import Placement
from ...anatomy.cephalometry.planes import Construction, Undefined, head_axes
from ...anatomy.sections import arch_route
from ...core.filters import rescale
from ...core.landmark_types import Landmarks
from ...core.numerics.labels import label_array
from ...core.result import Result
from ...core.sampling import Resampler, sample
from ...core.structures import MANDIBLE
from ...core.system.threads import in_chunks
from ...geometry import Box, Grid, Volume, apply, indices_of
from ...model.coordinates import CEPHALOGRAM_BOX_MM, PANORAMA_CHIN_MM, PANORAMA_HEIGHTS_MM
from .panorama import COLOURS, Panorama, tag
from .views import Picture, draw_text

SAMPLE_MM = 0.45
PIXEL_MM = 0.18
RAY_STEP_MM = 1.0
SOFT_TISSUE = 0.12
"""How much soft tissue absorbs, where bone absorbs 1: just enough to show the profile."""
LAYER_MM = 22.0
"""The thickness of the panoramic layer. It holds sloping incisors from their edges to their root tips."""
_TEETH_LEGEND = " Numbers are FDI's; ? marks a guess, - a tooth without a number, and I an implant."
_CANAL_LEGEND = " A canal is a red line where it is seen, and yellow dots where it is inferred."
_TRACING = (
    *(("S", "N"), ("N", "A"), ("N", "B"), ("RPo LPo", "ROr LOr"), ("RGo LGo", "Me")),
    *(("UR1R", "UR1O"), ("LR1R", "LR1O"), ("UR6MB UL6MB LR6MB LL6MB", "UR1O LR1O")),
)
_MARKS = {
    "S": ("S", "rd"), "N": ("N", "ld"), "Ba": ("Ba", "ra"), "Po": ("RPo LPo", "rd"), "Or": ("ROr LOr", "rd"),
    "Co": ("RCo LCo", "la"), "ANS": ("ANS", "ld"), "PNS": ("PNS", "rd"), "A": ("A", "la"), "B": ("B", "lm"),
    "Pog": ("Pog", "lm"), "Gn": ("Gn", "la"), "Me": ("Me", "ra"), "Go": ("RGo LGo", "ra"),
    "U1": ("UR1O", "ld"), "L1": ("LR1O", "ra"), "U6": ("UR6MB UL6MB", "rd"), "L6": ("LR6MB LL6MB", "ra"),
    "": ("UR1R LR1R", "mm"),
}  # fmt: skip
"""For each name on the cephalogram: its landmarks, and Pillow's anchor code for the text beside them."""
_MARKS_IN_UNDERBITE = {"U1": ("UR1O", "rd"), "L1": ("LR1O", "la")}


class Radiographs:
    """Draws both radiographs with the head straight, whatever its position in the scan."""

    def __init__(self, scan: sitk.Image, result: Result) -> None:
        self._result = result
        self._skull = Placement.of(result)
        self._frame, self._axes = head_axes(result, self._skull.axes)
        self._scan = scan
        self._grey = Volume(sitk.GetArrayViewFromImage(scan), Grid.of(scan))
        self._soft, self._contrast = tissue_levels(self._grey, result.labels)
        self._air = float(np.nan_to_num(self._grey.array[::8, ::8, ::8]).min(initial=0))

    def cephalogram(self) -> Picture:
        """Projects with parallel rays from the right, so there is none of a real film's magnification."""
        box = (
            apply(self._skull.similarity, list(product(*zip(*CEPHALOGRAM_BOX_MM, strict=True))))
            @ self._axes.T
        )
        field = self._grey.grid.corners_mm() @ self._axes.T
        low = np.maximum(box.min(0), field.min(0))
        high = np.minimum(box.max(0), field.max(0))
        steps_mm = np.array([RAY_STEP_MM, SAMPLE_MM, SAMPLE_MM])
        # The rays run along the grid's rows, as they nearly do in the scan, which is quickest to read.
        shape = tuple(int(n) + 2 for n in (np.maximum(high - low, 0) / steps_mm)[::-1])
        to_scan = np.eye(4)
        to_scan[:3, :3] = (self._axes * steps_mm[:, None] * [[1], [-1], [-1]])[::-1].T
        to_scan[:3, 3] = np.array([low[0], high[1], high[2]]) @ self._axes
        grid = Grid(shape, to_scan)
        image = _film(self._absorbed_along_rows(grid))
        draw = ImageDraw.Draw(image)
        landmarks = self._result.landmarks

        def at(point_mm: np.ndarray) -> tuple[float, float]:
            row, column, _ = (apply(grid.mm_to_index, point_mm) + 0.5) * SAMPLE_MM / PIXEL_MM
            return column, row

        for ends in _TRACING:
            with suppress(Undefined):
                draw.line([at(Construction(landmarks).middle(*end.split())) for end in ends], "#58b7ff", 2)
        edges = [at(position)[0] for _, position in _placed(landmarks, ["UR1O", "LR1O"])]
        is_underbite = len(edges) == 2 and edges[1] > edges[0]
        for name, (labels, anchor) in (_MARKS | (_MARKS_IN_UNDERBITE if is_underbite else {})).items():
            _mark(
                draw,
                {n: at(np.array(p)) for n, p in _placed(landmarks, labels.split())},
                landmarks,
                name,
                anchor,
            )
        _scale_bar(draw, image.size)
        level = {"frankfort": "the Frankfort plane level", "occlusal": "the occlusal plane level"}
        return Picture(f"Lateral cephalogram, with {level.get(self._frame, 'the head upright')}", image)

    def _absorbed_along_rows(self, grid: Grid) -> np.ndarray:
        """Returns the sum of the absorption along each row of a grid, whose rows run from right to left."""
        scan = self._grey.grid
        sizes_mm = np.full(3, SAMPLE_MM)
        sizes_mm[np.abs(self._axes[0] @ scan.index_to_mm[:3, :3] / scan.spacing_mm).argmax()] = RAY_STEP_MM
        source = self._part_to_sample(scan.box_around(grid.corners_mm(), 1), sizes_mm)
        source = source.with_array(source.array.astype(np.float32, copy=False))

        def slab(start: int, stop: int) -> np.ndarray:
            onto = Resampler(grid.crop(grid.box_of_planes(start, stop)))
            return self._absorption(onto.values(source, outside=self._air).array).sum(axis=2)

        return np.concatenate(in_chunks(slab, grid.shape[0], 4))

    def _part_to_sample(self, box: Box, sizes_mm: np.ndarray | float) -> Volume:
        """Returns the box in voxels of these sizes, or the whole scan if it is nearly that coarse."""
        factors = sizes_mm / self._grey.grid.spacing_mm
        if (factors <= 1.3).all():
            return self._grey
        return rescale(self._grey.crop(box), np.where(factors > 1.3, factors, 1))

    def panorama(self) -> Picture:
        anatomy = self._result.anatomy
        legend = _TEETH_LEGEND * bool(anatomy.teeth) + _CANAL_LEGEND * bool(anatomy.canals)
        return Picture(f"Panoramic view.{legend}", self.unrolled().picture(anatomy))

    def unrolled(self) -> Panorama:
        up = self._axes[2]
        arch = arch_route(self._result, SAMPLE_MM).stations_mm
        outward = np.cross(np.gradient(arch, axis=0), up)
        outward /= np.linalg.norm(outward, axis=1, keepdims=True)
        low_mm, high_mm = self._skull.size * np.array(PANORAMA_HEIGHTS_MM)
        heights_mm = np.arange(high_mm, low_mm, -SAMPLE_MM)[:, None, None]
        sheet = (arch + heights_mm * up + self._toward_the_chin(arch, heights_mm)).astype(np.float32)
        source = self._part_to_sample(self._grey.grid.box_around(sheet[::8], LAYER_MM), SAMPLE_MM)
        total = np.zeros(sheet.shape[:2])
        for depth in np.arange(-LAYER_MM / 2, LAYER_MM / 2 + 0.1, RAY_STEP_MM) if source.array.size else ():
            points = sheet + (depth * outward).astype(np.float32)
            total += self._absorption(sample(source, points, outside=self._air))
        return Panorama(np.asarray(_film(total).convert("L")), sheet)

    def _toward_the_chin(self, arch: np.ndarray, heights_mm: np.ndarray) -> np.ndarray:
        """Shift the layer's lower front to the chin, which recedes when the mouth is open."""
        up = self._axes[2]
        to_chin_mm = Placement.of(self._result, MANDIBLE).to_scan(PANORAMA_CHIN_MM) - arch[len(arch) // 2]
        downward = np.clip(heights_mm / min(to_chin_mm @ up, -1), 0, 1)
        forward = np.sin(np.linspace(0, np.pi, len(arch)))[:, None] ** 2
        return downward * forward * (to_chin_mm - (to_chin_mm @ up) * up)

    def _absorption(self, grey: np.ndarray) -> np.ndarray:
        """Returns each voxel's absorption.

        Metal is capped at enamel's, so that it does not hide the teeth.
        """
        dense = (np.nan_to_num(grey.astype(np.float32, copy=False)) - self._soft) / self._contrast
        return dense.clip(0, 1.8) + SOFT_TISSUE * (2 * dense + 1).clip(0, 1)


def tissue_levels(grey: Volume, labels: sitk.Image) -> tuple[float, float]:
    """The grey of the soft tissue around the bones, and how much brighter their dense parts are."""
    grid = Grid.of(labels)
    array = label_array(labels)
    rng = np.random.default_rng(0)
    strides = np.maximum(np.round(2 / grid.spacing_mm), 1).astype(int)
    bone = indices_of(array[:: strides[0], :: strides[1], :: strides[2]]) * strides
    if not len(bone):
        return 0.0, 1.0
    around = (
        (bone + rng.normal(0, 4, bone.shape) / grid.spacing_mm).astype(int).clip(0, np.add(grid.shape, -1))
    )
    around = around[array[tuple(around.T)] == 0]
    dense, soft = (np.nan_to_num(sample(grey, apply(grid.index_to_mm, index))) for index in (bone, around))
    level = float(np.percentile(soft, 60)) if len(soft) else 0.0
    return level, max(float(np.percentile(dense, 80)) - level, 1e-6)


def _film(absorbed: np.ndarray) -> Image.Image:
    """Turns absorption into a picture.

    Like a digital radiograph, it has compressed range and sharpened edges.
    """
    shown = np.sqrt(absorbed / max(np.percentile(absorbed, 99.7), 1e-6))
    shown += 0.9 * (shown - ndimage.gaussian_filter(shown, 4 / SAMPLE_MM))
    image = Image.fromarray((255 * (0.92 * shown).clip(0, 1) ** 1.4).astype(np.uint8))
    width, height = (round(n * SAMPLE_MM / PIXEL_MM) for n in image.size)
    return image.resize((width, height), Image.Resampling.BICUBIC).convert("RGB")


def _placed(landmarks: Landmarks, labels: list[str]) -> list[tuple[str, np.ndarray]]:
    return [
        (n, np.array(p)) for n in labels if n in landmarks and (p := landmarks[n].position_mm) is not None
    ]


def _mark(
    draw: ImageDraw.ImageDraw,
    places: dict[str, tuple[float, float]],
    landmarks: Landmarks,
    name: str,
    anchor: str,
) -> None:
    for label, (x, y) in places.items():
        draw.ellipse((x - 4, y - 4, x + 4, y + 4), COLOURS[landmarks[label].status], "black")
    if places:
        x, y = (
            np.mean(list(places.values()), axis=0)
            + 8 * np.array(["rml".index(anchor[0]), "dma".index(anchor[1])])
            - 8
        )
        tag(draw, (x, y), name, anchor, "white")


def _scale_bar(draw: ImageDraw.ImageDraw, size: tuple[int, int]) -> None:
    y = size[1] - 14
    draw.line((14, y, 14 + 10 / PIXEL_MM, y), "white", 3)
    draw_text(draw, (14, y - 6), "10 mm", "ld", 16)
