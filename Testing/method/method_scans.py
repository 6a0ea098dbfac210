"""Small tools for making test scans, and for looking at compiled kernels."""

import numpy as np
import SimpleITK as sitk
from numba.core.dispatcher import Dispatcher

from CBCTJawSegLib.convex import band, solver
from CBCTJawSegLib.core.meshes import decimation, diffusion, surfaces
from CBCTJawSegLib.core.numerics import warp
from CBCTJawSegLib.fusion import fuse, patches
from CBCTJawSegLib.geometry import Grid, Volume
from CBCTJawSegLib.registration import matching

array = sitk.GetArrayFromImage


def changed(image, values=None, matrix=None):
    volume = Volume.of(image)
    grid = Grid(volume.grid.shape, (np.eye(4) if matrix is None else matrix) @ volume.grid.index_to_mm)
    return Volume(volume.array if values is None else values, grid).to_image()


def ball(image, centre_mm, radius_mm):
    return np.linalg.norm(Grid.of(image).points_mm() - np.float32(centre_mm), axis=-1) < radius_mm


def cylinder(image, centre_mm, diameter_mm, height_mm, padding):
    """A small field of view, cut from the image's own voxels."""
    volume = Volume.of(image)
    half_mm = np.array([diameter_mm, diameter_mm, height_mm]) / 2
    part = volume.crop(volume.grid.box_around([centre_mm - half_mm, centre_mm + half_mm], 0))
    inside = np.linalg.norm((part.grid.points_mm() - centre_mm)[..., :2], axis=-1) < diameter_mm / 2
    return part.with_array(np.where(inside, part.array, padding).astype(part.array.dtype)).to_image()


def compiled_types():
    """For each kernel of the later steps, the types of arguments that this process has called it with."""
    later = (matching, warp, patches, fuse, band, solver, surfaces, diffusion, decimation)
    kernels = [one for module in later for one in vars(module).values() if isinstance(one, Dispatcher)]
    return {(one.__module__, one.__name__): set(map(str, one.signatures)) for one in kernels}
