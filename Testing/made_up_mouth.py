"""Two ridges of known size along the head model's arches, with teeth of balls that differ between people."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

from CBCTJawSegLib.anatomy.arch import arch_curve
from CBCTJawSegLib.anatomy.numbering import usual_teeth
from CBCTJawSegLib.anatomy.tubes import draw_tube
from CBCTJawSegLib.core.landmark_types import Landmark
from CBCTJawSegLib.core.meshes.mesh import Mesh
from CBCTJawSegLib.core.parameters import Parameters
from CBCTJawSegLib.core.result import Anatomy, Canal, Quality, Result, Tooth
from CBCTJawSegLib.core.structures import FDI, IMPLANTS
from CBCTJawSegLib.geometry import Grid, Volume, apply
from CBCTJawSegLib.model.head_model import head_model

MISSING = (18, 16, 27, 28, 46, 31, 38)
IMPLANT = 25
BURIED = 48
BURIED_TILT_DEG = 40.0
CREST_MM = 10.0
"""Each crest is this far from the bite, which lies at z = 0."""
SINUS_MM = 8.0
CANAL_MM = 14.5
BORDER_MM = 24.0
"""These are the heights from the crest to the sinus's floor, the canal's roof and the lower border."""
UNDERCUT_MM = 2.0
CANAL_RADIUS_MM = 1.5


@dataclass(frozen=True)
class Mouth:
    scan: sitk.Image
    result: Result


def width_mm(depth_mm):
    """Both ridges widen evenly for 10 mm. Below that, the lower one is undercut on the tongue's side."""
    return 6 + 0.4 * np.minimum(depth_mm, 10)


def on_arch(jaw, along_mm, depth_mm):
    lengths, flat, _ = arch_curve(jaw)
    x, y = (np.interp(along_mm, lengths, axis) for axis in flat.T)
    return np.array([x, y, depth_mm if jaw == "upper" else -depth_mm])


def balls_of(number, person=0):
    """Return the centres and radii of the balls that make a crown: its body, and three cusps."""
    jaw = "upper" if number < 30 else "lower"
    places = usual_teeth(jaw)[0]
    slot = FDI[jaw].index(number)
    rng = np.random.default_rng([person, number])
    radius = np.abs(np.gradient(places))[slot].clip(0, 9) / 2 - 0.4
    body = on_arch(jaw, places[slot], 2.2 + radius) + rng.uniform(-1, 1, 3) * (0.5, 0.5, 0.4)
    turns = rng.uniform(0, 2 * np.pi) + np.arange(3) * 2.1
    ways = np.column_stack([0.6 * np.cos(turns), 0.6 * np.sin(turns), np.full(3, -0.75 * np.sign(body[2]))])
    return [(body, radius), *((body + radius * way, rng.uniform(1.1, 1.7)) for way in ways)]


def _solids(number, person):
    """Return rods as (start, end, radius). A ball is a rod without length."""
    balls = balls_of(number, person)
    body = balls[0][0]
    if number == BURIED:
        tilt = np.radians(BURIED_TILT_DEG)
        top = body - (0, 0, 8)
        return [(top, top + 11 * np.array([0, np.sin(tilt), -np.cos(tilt)]), 2.5)]
    root = (body, np.array([*body[:2], 16 * np.sign(body[2])]), 1.8)
    return [root, *((centre, centre, radius) for centre, radius in balls)]


def _to_rods_mm(points, rods):
    away = []
    for start, end, radius in rods:
        way = end - start
        share = ((points - start) @ way / max(way @ way, 1e-9)).clip(0, 1)
        away.append(np.linalg.norm(points - start - share[..., None] * way, axis=-1) - radius)
    return np.minimum.reduce(away)


def _ridge(jaw, points):
    _, flat, tangents = arch_curve(jaw)
    plan = Grid.spanning((-60, -45, 0), (60, 70, 0), 0.25)
    level = plan.points_mm()[0, ..., :2]
    away, nearest = KDTree(flat).query(level)
    offsets = level - flat[nearest]
    outward = np.sign(
        offsets[..., 0] * tangents[nearest][..., 1] - offsets[..., 1] * tangents[nearest][..., 0]
    )
    index = apply(plan.mm_to_index, points)
    across = ndimage.map_coordinates(away * outward, [index[..., 1], index[..., 2]], order=1, cval=99)
    depth = points[..., 2] * (1 if jaw == "upper" else -1) - CREST_MM
    half = width_mm(depth) / 2
    inner = half - UNDERCUT_MM * (depth > 11)
    return (
        (depth > 0)
        & (depth < (SINUS_MM if jaw == "upper" else BORDER_MM))
        & (across < half)
        & (across > -inner)
    )


@cache
def mouth(motion_seed=None, voxel_mm=0.4):
    """With a seed, the mouth is turned and shifted in the scan by :func:`motion_of`."""
    motion = motion_of(motion_seed)
    to_model = np.linalg.inv(motion)
    corners = apply(motion, Grid.spanning((-42, -26, -37.8), (42, 50, 24.2), 2).corners_mm())
    grid = Grid.spanning(corners.min(axis=0), corners.max(axis=0), voxel_mm)
    points = apply(to_model, grid.points_mm())
    labels = (_ridge("upper", points) + 2 * _ridge("lower", points)).astype(np.uint8)
    grey = 700.0 * (labels > 0)
    teeth = np.zeros_like(labels)
    found = []
    for number in (n for n in (*FDI["upper"], *FDI["lower"]) if n not in MISSING):
        rods = _solids(number, 0)
        box = grid.box_around(apply(motion, [end for rod in rods for end in rod[:2]]), 6)
        away = _to_rods_mm(points[box], rods)
        value = IMPLANTS["upper"][0] if number == IMPLANT else number
        teeth[box][away < 0] = value
        labels[box][away < 0] = 1 if number < 30 else 2
        grey[box] += (0.5 - away / voxel_mm).clip(0, 1) * (1500 - grey[box])
        found.append(Tooth(value, tuple(apply(motion, points[box][away < 0].mean(axis=0)).tolist())))
    canals = []
    tubes = Volume(np.zeros_like(labels), grid)
    for side, sign in (("Right", -1), ("Left", 1)):
        line = [
            on_arch("lower", sign * mm, CREST_MM + CANAL_MM + CANAL_RADIUS_MM) for mm in range(64, 24, -2)
        ]
        canals.append(
            Canal(side, tuple(map(tuple, apply(motion, line).tolist())), (True,) * 20, CANAL_RADIUS_MM)
        )
        draw_tube(tubes, canals[-1])
    grey = ndimage.gaussian_filter(grey, 0.5) + np.random.default_rng(0).normal(0, 25, grid.shape)
    coarse = grid.scaled(20)
    field = Volume(apply(to_model, coarse.points_mm()) - coarse.points_mm(), coarse).to_image()
    result = Result(
        labels=Volume(labels, grid).to_image(),
        landmarks={
            label: Landmark(tuple(apply(motion, point).tolist()), "automatic", 0.9)
            for label, point in head_model().landmarks_mm.items()
        },
        probabilities={},
        transforms={"maxilla": field, "mandible": field},
        quality=Quality("good"),
        parameters=Parameters(),
        atlases="none",
        seconds={},
        extras={"teeth": Volume(teeth, grid).to_image(), "canals": tubes.to_image()},
        anatomy=Anatomy(tuple(sorted(found, key=lambda tooth: tooth.value)), tuple(canals)),
    )
    return Mouth(Volume(grey.astype(np.int16), grid).to_image(), result)


def motion_of(seed):
    motion = np.eye(4)
    if seed is not None:
        rng = np.random.default_rng(seed)
        motion[:3, :3] = Rotation.from_rotvec(rng.uniform(-0.2, 0.2, 3)).as_matrix()
        motion[:3, 3] = rng.uniform(-50, 50, 3)
    return motion


@cache
def intraoral_scan(jaw, person=0):
    """Return the crowns with a gum around them as an open mesh, in the model's frame."""
    sign = 1 if jaw == "upper" else -1
    grid = Grid.spanning((-42, -28, min(0, 11 * sign)), (42, 46, max(0, 11 * sign)), 0.25)
    points = grid.points_mm()
    gum = [on_arch(jaw, mm, 13.0) for mm in range(-60, 61, 10)]
    solids = [[(start, end, 5.5)] for start, end in pairwise(gum)]
    solids += [_solids(number, person) for number in FDI[jaw] if number not in (*MISSING, BURIED)]
    away = np.full(grid.shape, 1.0)
    for rods in solids:
        box = grid.box_around([end for rod in rods for end in rod[:2]], 6.5)
        away[box] = np.minimum(away[box], _to_rods_mm(points[box], rods))
    image = vtkImageData(dimensions=grid.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(away.ravel()))
    contour = vtkFlyingEdges3D(input_data=image)
    contour.SetValue(0, 0)
    contour.Update()
    vertices = vtk_to_numpy(contour.GetOutput().GetPoints().GetData())[:, ::-1]
    triangles = vtk_to_numpy(contour.GetOutput().GetPolys().GetConnectivityArray()).reshape(-1, 3)
    return Mesh(apply(grid.index_to_mm, vertices), triangles.astype(np.int32))
