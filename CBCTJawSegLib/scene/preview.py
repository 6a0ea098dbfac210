"""Shows the jaws of a run that is still going on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from ..core.structures import STRUCTURES
from . import references, segments
from .volumes import Node, image_to_ras

ROLE = "Preview"


@dataclass(frozen=True)
class Preview:
    """Coarse jaws that can be looked at, but neither edited nor saved. ``shown`` is given their node."""

    volume: Node
    to_lps: np.ndarray
    shown: Callable[[Node], object]

    def show(self, labels: sitk.Image) -> None:
        node = references.add_node(self.volume, "vtkMRMLSegmentationNode", ROLE, "preview")
        node.SetHideFromEditors(True)
        node.SetSaveWithScene(False)
        node.GetDisplayNode().SetSaveWithScene(False)
        node.GetDisplayNode().SetVisibility2DFill(False)
        to_ras = image_to_ras(labels, self.to_lps)
        segments.fill_on_grid(node, to_ras, sitk.GetArrayViewFromImage(labels), STRUCTURES)
        segments.show_in_3d(node)
        self.shown(node)

    def remove(self) -> None:
        for node in references.nodes_of(self.volume, ROLE) if self.volume.GetScene() else ():
            references.remove(node)
