"""Shows the jaws of a run that is still going on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from ..core.structures import STRUCTURES
from . import references, results, segments
from .volumes import Node, image_to_ras

ROLE = "Preview"


@dataclass
class Preview:
    """Coarse jaws that can be looked at, but neither edited nor saved. ``shown`` is given their node.

    The scan's earlier jaws are hidden meanwhile.
    """

    volume: Node
    to_lps: np.ndarray
    shown: Callable[[Node], object]
    _node: Node | None = None
    _hidden: Node | None = None

    def show(self, labels: sitk.Image) -> None:
        node = references.add_node(self.volume, "vtkMRMLSegmentationNode", ROLE, "preview")
        self._node = node
        node.SetHideFromEditors(True)
        node.SetSaveWithScene(False)
        node.GetDisplayNode().SetSaveWithScene(False)
        node.GetDisplayNode().SetVisibility2DFill(False)
        to_ras = image_to_ras(labels, self.to_lps)
        segments.fill_on_grid(node, to_ras, sitk.GetArrayViewFromImage(labels), STRUCTURES)
        segments.show_in_3d(node)
        earlier = references.current(self.volume, results.ROLE)
        if earlier is not None and earlier.GetDisplayVisibility():
            earlier.SetDisplayVisibility(False)
            self._hidden = earlier
        self.shown(node)

    def remove(self) -> None:
        if self._node is not None and self._node.GetScene() is not None:
            if self._hidden is not None and self._node.GetDisplayVisibility():
                self._hidden.SetDisplayVisibility(True)
            references.remove(self._node)
        self._node = None
