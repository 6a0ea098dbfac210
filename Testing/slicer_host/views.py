"""Real slice and 3D views, drawn off screen by Slicer's displayable managers. Needs OpenGL."""

import contextlib
import os
import shutil
import subprocess
import sys

import numpy as np
import slicer
import vtk
from PIL import Image
from vtk.util.numpy_support import vtk_to_numpy


def why_no_display():
    if sys.platform == "linux" and not shutil.which("Xvfb"):
        return "drawing Slicer's views needs Xvfb (Debian: xvfb and libgl1-mesa-dri)"
    return ""


@contextlib.contextmanager
def display():
    """The environment for a process that draws: on Linux, with an X server of its own."""
    if sys.platform != "linux":
        yield dict(os.environ)
        return
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1024x1024x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield os.environ | {"DISPLAY": f":{int(server.stdout.readline())}"}
        finally:
            server.terminate()


class View:
    def __init__(self, core, node, factory, managers, size):
        self.node = node
        self.renderer = vtk.vtkRenderer()
        self.window = vtk.vtkRenderWindow()
        self.window.SetSize(size, size)
        self.window.SetMultiSamples(0)
        self.window.AddRenderer(self.renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.window)
        self.interactor.SetSize(size, size)
        self.interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self.interactor.Initialize()
        factory.SetMRMLApplicationLogic(core.logic)
        for manager in managers:
            if not factory.IsDisplayableManagerRegistered(f"vtkMRML{manager}"):
                factory.RegisterDisplayableManager(f"vtkMRML{manager}")
        self.managers = slicer.vtkMRMLDisplayableManagerGroup()
        self.managers.Initialize(factory, self.renderer)
        self.managers.SetMRMLDisplayableNode(node)

    def picture(self):
        self.window.Render()
        grab = vtk.vtkWindowToImageFilter()
        grab.SetInput(self.window)
        grab.ReadFrontBufferOff()
        grab.Update()
        width, height = self.window.GetSize()
        pixels = vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(height, width, 3)
        return Image.fromarray(np.flipud(pixels).copy())

    def mouse(self, event, ras):
        """Send "MouseMove", "LeftButtonPress" or the like at the pixel that shows ``ras``."""
        self.interactor.SetEventInformation(*(round(value) for value in self.pixel_of(ras)))
        self.interactor.InvokeEvent(f"{event}Event")

    def drag(self, start, end):
        self.picture()
        for event, ras in [
            ("MouseMove", start),
            ("LeftButtonPress", start),
            ("MouseMove", end),
            ("LeftButtonRelease", end),
        ]:
            self.mouse(event, ras)

    def click(self, ras):
        self.picture()
        for event in ("MouseMove", "LeftButtonPress", "LeftButtonRelease"):
            self.mouse(event, ras)


class SliceView(View):
    def __init__(self, core, name, size=400):
        self.logic = core.slices[name]
        self.logic.ResizeSliceNode(size, size)
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        managers = ["SegmentationsDisplayableManager2D", "MarkupsDisplayableManager"]
        super().__init__(core, self.logic.GetSliceNode(), factory, managers, size)
        self.renderer.GetActiveCamera().ParallelProjectionOn()
        self._mapper = vtk.vtkImageMapper()
        actor = vtk.vtkActor2D()
        self._mapper.SetColorWindow(255)
        self._mapper.SetColorLevel(127.5)
        actor.SetMapper(self._mapper)
        actor.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(actor)
        self._style = slicer.vtkMRMLSliceViewInteractorStyle()
        self._style.SetSliceLogic(self.logic)
        self._style.SetDisplayableManagers(self.managers)
        self._style.SetInteractor(self.interactor)

    def picture(self):
        self._mapper.SetInputConnection(self.logic.GetImageDataConnection())
        return super().picture()

    def pixel_of(self, ras):
        return (np.linalg.inv(slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS())) @ [*ras, 1])[:2]


class ThreeDView(View):
    def __init__(self, core, size=400):
        node = slicer.vtkMRMLViewNode()
        node.SetLayoutName("1")
        node.SetMappedInLayout(True)
        factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
        managers = [
            "ModelDisplayableManager",
            "SegmentationsDisplayableManager3D",
            "MarkupsDisplayableManager",
        ]
        super().__init__(core, core.scene.AddNode(node), factory, managers, size)
        self.renderer.GradientBackgroundOn()
        self.renderer.SetBackground(0.76, 0.76, 0.91)
        self.renderer.SetBackground2(0.45, 0.47, 0.75)
        self._style = slicer.vtkMRMLThreeDViewInteractorStyle()
        self._style.SetDisplayableManagers(self.managers)
        self._style.SetInteractor(self.interactor)

    def pixel_of(self, ras):
        self.renderer.SetWorldPoint(*ras, 1)
        self.renderer.WorldToDisplay()
        return self.renderer.GetDisplayPoint()[:2]

    def look_from(self, direction_ras, zoom=1.0):
        camera = self.renderer.GetActiveCamera()
        camera.SetFocalPoint(0, 0, 0)
        camera.SetPosition(direction_ras)
        camera.SetViewUp(0, 0, 1)
        self.renderer.ResetCamera()
        camera.Zoom(zoom)
