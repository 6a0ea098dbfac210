"""Small tools for making test scans."""

import numpy as np
import SimpleITK as sitk

from CBCTJawSegLib.geometry import Grid, Volume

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
