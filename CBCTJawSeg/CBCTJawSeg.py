"""Slicer's entry to the module. The panel is in CBCTJawSegPanel, and all the work in CBCTJawSegLib."""

import sys
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

# The library is beside this file in a built extension, and one level up in a checkout. That folder is on
# the path for this import alone, so that the checkout's other folders hide nothing from other modules.
_HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(_HERE if (_HERE / "CBCTJawSegLib").is_dir() else _HERE.parent))
try:
    from CBCTJawSegLib import scene
finally:
    del sys.path[0]


class CBCTJawSeg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = _("CBCT Jaw Segmentation")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Segmentation")]
        parent.dependencies = ["Markups", "Segmentations", "SegmentEditor"]
        parent.contributors = ["The CBCTJawSeg contributors"]
        parent.helpText = _(
            "Finds the mandible and the maxilla in a dental cone-beam CT. Choose a scan and press Segment. "
            "Check the result, and correct it where it is wrong. Then measure it, and export meshes, "
            "labels, a report or models to print. "
            "Research software, not a medical device."
        )
        parent.acknowledgementText = _(
            "The method is that of L. Wang et al., Medical Physics 41(4), 2014, doi 10.1118/1.4868455. "
            "NOTICE.md credits the data that the head model was learned from."
        )


class CBCTJawSegWidget(ScriptedLoadableModuleWidget):
    panel: Any = None

    def setup(self) -> None:
        from CBCTJawSegPanel.panel import Panel

        ScriptedLoadableModuleWidget.setup(self)
        form = slicer.util.loadUI(self.resourcePath("UI/CBCTJawSeg.ui"))
        self.layout.addWidget(form)
        form.setMRMLScene(slicer.mrmlScene)
        self.ui = slicer.util.childWidgetVariables(form)
        self.logic = CBCTJawSegLogic()
        self.panel = Panel(self.ui, slicer.mrmlScene, self.logic.getParameterNode, self.resourcePath)

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        if self.panel is not None:
            self.panel.cleanup()


class CBCTJawSegLogic(ScriptedLoadableModuleLogic):
    """The functions of :mod:`CBCTJawSegLib.scene`, where Slicer's users look for them. Each one blocks."""

    def segmentVolume(self, volumeNode: Any, landmarks: Any = None, **options: Any) -> Any:
        return scene.segment_volume(volumeNode, landmarks, **options)

    def detectLandmarks(self, volumeNode: Any, **options: Any) -> Any:
        return scene.detect_landmarks(volumeNode, **options)

    def exportSegmentation(self, segmentationNode: Any, folder: Any, *formats: Any, **options: Any) -> Any:
        return scene.export_segmentation(segmentationNode, folder, *formats, **options)

    def measureSegmentation(self, segmentationNode: Any, **options: Any) -> Any:
        return scene.measure_segmentation(segmentationNode, **options)

    def compareVolumes(
        self, firstVolumeNode: Any, secondVolumeNode: Any, folder: Any = None, **options: Any
    ) -> Any:
        return scene.compare_volumes(firstVolumeNode, secondVolumeNode, folder, **options)

    def printModels(self, segmentationNode: Any, folder: Any, **options: Any) -> Any:
        return scene.print_models(segmentationNode, folder, **options)


class CBCTJawSegTest(ScriptedLoadableModuleTest):
    """What "Reload and Test" runs: the real pipeline on a small simulated scan, in a scene of its own."""

    def runTest(self) -> None:
        self.test_theDemoScanIsSegmented()

    def test_theDemoScanIsSegmented(self) -> None:
        from CBCTJawSegPanel.selftest import segmentDemoScan

        self.delayDisplay(_("Segmenting a simulated scan. This takes a few minutes the first time."))
        for name, dice in segmentDemoScan(CBCTJawSegLogic()).items():
            self.assertGreater(dice, 0.7, f"The {name} does not match the simulated one.")
        self.delayDisplay(_("Test passed."))
