"""Runs elastix with mutual information, for the paper's own registration."""

from collections.abc import Mapping
from threading import Lock

import numpy as np
import SimpleITK as sitk

from ..core.sampling import PointMap, sample
from ..geometry import Volume, about, apply

SETTINGS = {
    "Registration": ["MultiResolutionRegistration"],
    "Metric": ["AdvancedMattesMutualInformation"],
    "Transform": ["BSplineTransform"],
    "FinalGridSpacingInPhysicalUnits": ["30"],
    "Optimizer": ["AdaptiveStochasticGradientDescent"],
    "ASGDParameterEstimationMethod": ["DisplacementDistribution"],
    "AutomaticParameterEstimation": ["true"],
    "NumberOfJacobianMeasurements": ["2000"],
    "NumberOfSamplesForExactGradient": ["5000"],
    "MaximumStepLength": ["1.0"],
    "MaximumNumberOfIterations": ["80"],
    "NumberOfResolutions": ["1"],
    "NumberOfHistogramBins": ["16"],
    # This sampler obeys RandomSeed. The one named "Random" does not, and gives a new answer on every call.
    "ImageSampler": ["RandomSparseMask"],
    # By default elastix erodes the mask, and if nothing is left of it this sampler crashes the process.
    "ErodeMask": ["false"],
    "NumberOfSpatialSamples": ["2000"],
    "NewSamplesEveryIteration": ["true"],
    "FixedImagePyramid": ["FixedShrinkingImagePyramid"],
    "MovingImagePyramid": ["MovingShrinkingImagePyramid"],
    "Interpolator": ["LinearInterpolator"],
    "Resampler": ["DefaultResampler"],
    "ResampleInterpolator": ["FinalLinearInterpolator"],
    "RandomSeed": ["1"],
    "UseMultiThreadingForMetrics": ["false"],
    "WriteResultImage": ["false"],
}
_ONE_AT_A_TIME = Lock()
"""Only one registration may run at a time, because elastix keeps its log and its thread count in globals."""


def elastix_transform(
    fixed: Volume, moving: Volume, mask: np.ndarray, changes: Mapping[str, list[str]] | None = None
) -> PointMap | None:
    """Return the mapping from points of ``fixed`` to ``moving``, or None if the mask is too thin.

    ``changes`` override SETTINGS. elastix gets one thread and a fixed seed, so it always gives the same
    answer. It writes no file.
    """
    if mask.sum() < 1000:
        return None
    elastix = sitk.ElastixImageFilter()
    elastix.LogToConsoleOff()
    elastix.LogToFileOff()
    # By default elastix writes the resampled scan into the working folder, whatever the settings say.
    elastix.RemoveOutputDirectory()
    elastix.SetNumberOfThreads(1)
    elastix.SetFixedImage(fixed.to_image())
    elastix.SetFixedMask(fixed.with_array(mask.view(np.uint8)).to_image())
    elastix.SetMovingImage(moving.to_image())
    elastix.SetParameterMap(SETTINGS | dict(changes or {}))
    try:
        with _ONE_AT_A_TIME:
            elastix.Execute()
    except RuntimeError:  # The mask is so thin that elastix's own grid of samples misses it.
        return None
    found = elastix.GetTransformParameterMap(0)
    values = np.array(found["TransformParameters"], float)
    if found["Transform"] == ("AffineTransform",):
        matrix = about(np.array(found["CenterOfRotationPoint"], float), values[:9].reshape(3, 3), values[9:])
        return lambda points: apply(matrix, points)

    spline = sitk.BSplineTransform(3, 3)
    spline.SetFixedParameters(
        [float(v) for key in ("Size", "Origin", "Spacing", "Direction") for v in found[f"Grid{key}"]]
    )
    spline.SetParameters(values.tolist())
    coarse = Volume(np.zeros(fixed.grid.scaled(3).shape, np.uint8), fixed.grid.scaled(3)).to_image()
    geometry = coarse.GetSize(), coarse.GetOrigin(), coarse.GetSpacing(), coarse.GetDirection()
    moves = Volume.of(sitk.TransformToDisplacementField(spline, sitk.sitkVectorFloat32, *geometry))
    return lambda points: points + sample(moves, points)
