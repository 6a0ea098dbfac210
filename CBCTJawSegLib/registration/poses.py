"""Each jaw's pose, from the points that the locating network has found, and how well those points agree."""

import numpy as np

from ..core.sampling import sample
from ..core.structures import JAWS
from ..geometry import apply
from ..model.distances import model_distances_mm
from ..networks.locating import Location
from .linear import fit_landmarks

INDEPENDENT_MM3 = 2500.0
"""Neighbouring cells make the same errors, so this much bone counts as one landmark in the fit."""
LEAST_BONE_MM3 = 1500.0
"""A jaw of which the scan shows less takes the other jaw's pose."""
JAW_PARTS = ("lower", "upper_teeth")
JAW_REGION_MM = 14.0
"""The jaws are what lies this close to the model's mandible or upper teeth. The vault alone is no jaw."""
TOLERANCE_MM = 6.0
"""The width of the Gaussian that scores how far a point lies from where the pose puts it."""
CHANCE_MM3 = 2000.0
"""Added to the volume of located bone, so that a scan with little bone scores low."""


def fitted_poses(location: Location) -> dict[str, np.ndarray]:
    """Return a matrix from the model to the scan for each jaw, or none if the scan holds too little bone.

    The jaw of which the scan shows more is fitted first. Its pose is the prior for the other jaw's fit.
    """
    poses: dict[str, np.ndarray] = {}
    leading = None
    for jaw in sorted(JAWS, key=lambda jaw: -location.points[jaw].weights_mm3.sum()):
        points = location.points[jaw]
        if points.bone_mm3.sum() > LEAST_BONE_MM3:
            weights = points.weights_mm3 / INDEPENDENT_MM3
            poses[jaw] = fit_landmarks(points.model_mm, points.scan_mm, weights=weights, prior=leading)
            leading = poses[jaw]
    return {} if leading is None else {jaw: poses.get(jaw, leading) for jaw in JAWS}


def agreement_with_poses(location: Location) -> float:
    """Return the share of the bone at the jaws that lies where its jaw's pose puts it.

    The network gives model points for anything, but only those of real, upright jaws fit one shape.
    """
    located_mm3 = CHANCE_MM3
    agreeing_mm3 = 0.0
    for jaw, pose in fitted_poses(location).items():
        points = location.points[jaw]
        away_mm = [sample(model_distances_mm()[part], points.model_mm, outside=50) for part in JAW_PARTS]
        at_jaws = np.minimum(*away_mm) < JAW_REGION_MM
        misses_mm = np.linalg.norm(apply(np.linalg.inv(pose), points.scan_mm) - points.model_mm, axis=1)
        located_mm3 += float(points.bone_mm3 @ at_jaws)
        agreeing_mm3 += float(points.bone_mm3 @ (at_jaws * np.exp(-np.square(misses_mm / TOLERANCE_MM))))
    return agreeing_mm3 / located_mm3
