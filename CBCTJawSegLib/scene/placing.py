"""Places landmarks with the mouse: one of them, or all in turn."""

from collections.abc import Sequence

from ..core.landmark_types import Landmark
from . import markups
from .volumes import Node


class MousePlacement:
    """Steps through ``labels``. Each click in a view places the current one; call :meth:`update` often."""

    def __init__(self, volume: Node, labels: Sequence[str], node: Node | None = None) -> None:
        """``node`` is the point list to place in. By default it is that of the scan's 15 landmarks."""
        self.node = node or markups.landmarks_node(volume)
        self.labels = list(labels)
        self.step = -1
        self.earlier_position: list[float] | None = None
        self._before: Landmark = markups.NOT_FOUND_YET
        self._interaction = _singleton(volume.GetScene(), "vtkMRMLInteractionNode")
        self._selection = _singleton(volume.GetScene(), "vtkMRMLSelectionNode")
        self._advance()

    @property
    def label(self) -> str | None:
        """The landmark that the next click places; None when all is done."""
        return self.labels[self.step] if self.step < len(self.labels) else None

    def update(self) -> None:
        """Go on to the next landmark if the current one has been placed, or end if placing was broken off."""
        if self.label is None:
            return
        if self.node.GetScene() is None or self.node.GetControlPointIndexByLabel(self.label) < 0:
            self.step = len(self.labels)
        elif markups.landmark_of(self.node, self.label).position_mm is not None:
            self._advance()
        elif (
            self._interaction.GetCurrentInteractionMode() != self._interaction.Place
            or self._selection.GetActivePlaceNodeID() != self.node.GetID()
        ):  # The user has left place mode, with Escape, a right click or another tool.
            self._put_back()
            self.step = len(self.labels)

    def keep(self) -> None:
        """Leave the current landmark as it was, and go on."""
        self._interaction.SwitchToViewTransformMode()
        self._put_back()
        self._advance()

    def skip(self) -> None:
        """Mark the current landmark as one that cannot be placed, and go on."""
        self._before = Landmark(None, "skipped")
        self.keep()

    def stop(self) -> None:
        self.update()
        if self.label is not None:
            del self.labels[self.step + 1 :]
            self.keep()

    def _put_back(self) -> None:
        if self.label is not None:
            markups.set_point(self.node, self.label, self._before)

    def _advance(self) -> None:
        self._interaction.SwitchToViewTransformMode()
        self.step += 1
        if self.label is None:
            return
        self._before = markups.landmark_of(self.node, self.label)
        self.earlier_position = markups.world_position(self.node, self.label)
        markups.set_point(self.node, self.label, markups.NOT_FOUND_YET)
        self.node.SetDisplayVisibility(True)
        self.node.SetControlPointPlacementStartIndex(self.node.GetControlPointIndexByLabel(self.label))
        self._selection.SetReferenceActivePlaceNodeClassName(self.node.GetClassName())
        self._selection.SetActivePlaceNodeID(self.node.GetID())
        self._interaction.SwitchToSinglePlaceMode()


def _singleton(scene: Node, class_name: str) -> Node:
    """Return the scene's only node of this class. A bare scene may lack it, and then gets one."""
    return scene.GetFirstNodeByClass(class_name) or scene.AddNewNodeByClass(class_name)
