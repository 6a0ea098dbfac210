"""Places points with the mouse: landmarks, one or all in turn, and the free points of a sketch."""

from collections.abc import Sequence

from ..core.landmark_types import Landmark
from . import markups, references
from .volumes import Node


class MouseMode:
    """Switches the mouse between placing points and turning the views."""

    def __init__(self, scene: Node) -> None:
        self._interaction = _singleton(scene, "vtkMRMLInteractionNode")
        self._selection = _singleton(scene, "vtkMRMLSelectionNode")

    def place_in(self, node: Node, *, persistent: bool = False) -> None:
        """Make the next click place a point in this list or, if ``persistent``, every click."""
        self._selection.SetReferenceActivePlaceNodeClassName(node.GetClassName())
        self._selection.SetActivePlaceNodeID(node.GetID())
        if persistent:
            self._interaction.SwitchToPersistentPlaceMode()
        else:
            self._interaction.SwitchToSinglePlaceMode()

    def is_placing_in(self, node: Node) -> bool:
        """It is false once the user has left place mode, with Escape, a right click or another tool."""
        is_placing = self._interaction.GetCurrentInteractionMode() == self._interaction.Place
        return is_placing and self._selection.GetActivePlaceNodeID() == node.GetID()

    def stop_placing(self) -> None:
        self._interaction.SwitchToViewTransformMode()


class MousePlacement:
    """Steps through ``labels``. Each click in a view places the current one; call :meth:`update` often."""

    def __init__(self, volume: Node, labels: Sequence[str], node: Node | None = None) -> None:
        """``node`` is the point list to place in. By default it is that of the scan's 15 landmarks."""
        self.node = node or markups.landmarks_node(volume)
        self.labels = list(labels)
        self.step = -1
        self.earlier_position: list[float] | None = None
        self._before: Landmark = markups.NOT_FOUND_YET
        self._mode = MouseMode(volume.GetScene())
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
        elif not self._mode.is_placing_in(self.node):
            self._put_back()
            self.step = len(self.labels)

    def keep(self) -> None:
        """Leave the current landmark as it was, and go on."""
        self._mode.stop_placing()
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
        self._mode.stop_placing()
        self.step += 1
        if self.label is None:
            return
        self._before = markups.landmark_of(self.node, self.label)
        self.earlier_position = markups.world_position(self.node, self.label)
        markups.set_point(self.node, self.label, markups.NOT_FOUND_YET)
        self.node.SetDisplayVisibility(True)
        self.node.SetControlPointPlacementStartIndex(self.node.GetControlPointIndexByLabel(self.label))
        markups.offer_for_dragging(self.node, self.label)
        self._mode.place_in(self.node)


class Sketch:
    """Collects the user's clicks, in a point list that is not saved."""

    def __init__(self, volume: Node, name: str) -> None:
        self.node = references.add_node(volume, "vtkMRMLMarkupsFiducialNode", "Sketch", name)
        for node in (self.node, self.node.GetDisplayNode()):
            node.SetSaveWithScene(False)
        self.node.GetDisplayNode().SetPointLabelsVisibility(False)
        self.node.GetDisplayNode().SetSelectedColor(1.0, 0.15, 0.15)
        self._mode = MouseMode(volume.GetScene())
        self._mode.place_in(self.node, persistent=True)

    def points_ras(self) -> list[list[float]]:
        """Return the points that have been placed, without the one that follows the pointer."""
        node = self.node
        return [
            list(node.GetNthControlPointPositionWorld(index))
            for index in range(node.GetNumberOfControlPoints())
            if node.GetNthControlPointPositionStatus(index) == node.PositionDefined
        ]

    def end(self) -> None:
        self._mode.stop_placing()
        if self.node.GetScene() is not None:
            references.remove(self.node)


def _singleton(scene: Node, class_name: str) -> Node:
    """Return the scene's only node of this class. A bare scene may lack it, and then gets one."""
    return scene.GetFirstNodeByClass(class_name) or scene.AddNewNodeByClass(class_name)
