"""A real MRML scene with the logics and slice nodes that the application gives it. No Qt."""

import shutil

import slicer
import slicer.util
import vtk
from vtk.util.numpy_support import vtk_to_numpy

SLICES = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
VIEW_PIXELS = 128
_MODULE_LOGICS = {
    "Colors": slicer.vtkMRMLColorLogic,
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Markups": slicer.vtkSlicerMarkupsLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "SubjectHierarchy": slicer.vtkSlicerSubjectHierarchyModuleLogic,
}


class Core:
    """Slicer's own readers and writers see only files in ``folder``."""

    def __init__(self, folder):
        self.folder = folder
        self.scene = slicer.vtkMRMLScene()
        self.logic = slicer.vtkSlicerApplicationLogic()
        self.logic.SetMRMLScene(self.scene)
        self.logic.SetTemporaryPath(str(folder))
        self.logic.SetSliceLogics(vtk.vtkCollection())
        cache = slicer.vtkCacheManager()
        io = slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(str(folder))
        io.SetCacheManager(cache)
        self.scene.SetCacheManager(cache)
        self.scene.SetDataIOManager(io)
        self.modules = {name: make() for name, make in _MODULE_LOGICS.items()}
        for name, logic in self.modules.items():
            self.logic.SetModuleLogic(name, logic)
            logic.SetMRMLApplicationLogic(self.logic)
            logic.SetMRMLScene(self.scene)
        self.modules["Colors"].AddDefaultColorNodes()
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene, True)
        self.slices = {name: self._add_slice(name) for name in SLICES}

    def _add_slice(self, name):
        logic = slicer.vtkMRMLSliceLogic()
        logic.SetMRMLApplicationLogic(self.logic)
        logic.SetMRMLScene(self.scene)
        node = logic.AddSliceNode(name)
        node.SetDefaultOrientation(SLICES[name])
        node.SetOrientation(SLICES[name])
        node.SetMappedInLayout(True)
        logic.ResizeSliceNode(VIEW_PIXELS, VIEW_PIXELS)
        self.logic.GetSliceLogics().AddItem(logic)
        return logic

    def slice_position(self):
        """The RAS point where the three slices meet."""
        nodes = [self.slices[name].GetSliceNode() for name in ("Yellow", "Green", "Red")]
        return [node.GetSliceToRAS().GetElement(axis, 3) for axis, node in enumerate(nodes)]

    def slice_image(self, name):
        """The grey values, from 0 to 255, that a slice view shows under its overlays."""
        blend = self.slices[name].GetImageDataConnection().GetProducer()
        blend.Update()
        image = blend.GetOutputDataObject(0)
        return vtk_to_numpy(image.GetPointData().GetScalars())[:, 0].reshape(image.GetDimensions()[1::-1])

    def load_volume(self, path, name="Scan"):
        """As *Add Data* does, it shows the volume, and turns the views to it if it is oblique."""
        volume = self.modules["Volumes"].AddArchetypeVolume(str(shutil.copy(path, self.folder)), name)
        for logic in self.slices.values():
            logic.GetSliceCompositeNode().SetBackgroundVolumeID(volume.GetID())
            logic.RotateSliceToLowestVolumeAxes(False)
            logic.FitSliceToAll()
        return volume

    def shown_volumes(self):
        """The background and the foreground of the red view."""
        layers = self.slices["Red"].GetSliceCompositeNode()
        ids = layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID()
        return tuple(self.scene.GetNodeByID(one) if one else None for one in ids)

    def pose(self, name):
        return slicer.util.arrayFromVTKMatrix(self.slices[name].GetSliceNode().GetSliceToRAS())

    def save(self, path):
        assert self.scene.WriteToMRB(str(self.folder / "saved.mrb"))
        shutil.move(self.folder / "saved.mrb", path)

    def reopen(self, path, clear=True):
        assert self.scene.ReadFromMRB(str(shutil.copy(path, self.folder)), clear)
