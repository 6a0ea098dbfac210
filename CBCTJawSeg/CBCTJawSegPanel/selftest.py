"""The work behind "Reload and Test". It uses a scene of its own, and leaves the user's alone."""

from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer

from CBCTJawSegLib.core.numerics.labels import dice
from CBCTJawSegLib.core.structures import JAW_OF, MANDIBLE, MAXILLA, STRUCTURES
from CBCTJawSegLib.scene import install_packages, results, volumes
from CBCTJawSegLib.scene.run import Run
from CBCTJawSegLib.worker import packages, tasks
from CBCTJawSegLib.worker.job import Job

from . import application
from .progress import mayInstall


def segmentDemoScan(logic: Any) -> dict[str, float]:
    """Segment a simulated scan, and return each jaw's Dice overlap with its true labels."""
    if not packages.available() and mayInstall():
        install_packages(progress=application.keepAlive)
    image, labels = Run(Job(tasks.DEMO, voxel_mm=1.5, with_truth=True)).wait(application.keepAlive)
    scene = slicer.vtkMRMLScene()
    segmentation = logic.segmentVolume(
        volumes.add_volume(scene, image, "Demo"), progress=application.keepAlive
    )
    found = results.labels_of(segmentation)
    truth = np.take(JAW_OF, sitk.GetArrayViewFromImage(labels))
    return {STRUCTURES[jaw].key: dice(found == jaw, truth == jaw) for jaw in (MAXILLA, MANDIBLE)}
