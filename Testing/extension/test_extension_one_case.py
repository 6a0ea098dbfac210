"""Random sequences of edits, reruns, undos, saves and loads, through files and through the scene.

The pipeline is a stand-in that always finds the same, so every change in a figure is an edit's.
"""

from dataclasses import replace

import jaw_phantom
import numpy as np
import pytest
import SimpleITK as sitk
from scene_tools import paint, ras

from CBCTJawSegLib import InputError, nudge_frame, open_case, redraw_canal, renumber_tooth, save_result, scene
from CBCTJawSegLib.case.applying import with_corrections
from CBCTJawSegLib.case.delivered import copies_of, label_maps
from CBCTJawSegLib.core.parameters import Parameters
from CBCTJawSegLib.core.result import Quality, Result
from CBCTJawSegLib.scene import cases, curves, extras, references, reruns, results

pytestmark = pytest.mark.usefixtures("worker")
STRUCTURES = "teeth,canals"
array = sitk.GetArrayFromImage


class ThroughFiles:
    def __init__(self, folder):
        self.folder = folder / "result"
        self.scan = jaw_phantom.phantom()
        self.found = Result(
            labels=jaw_phantom.labels_in(self.scan),
            **jaw_phantom.anatomy_in(self.scan, STRUCTURES),
            landmarks=jaw_phantom.landmarks_in(self.scan),
            probabilities={},
            transforms={},
            quality=Quality("good"),
            parameters=Parameters(),
            atlases="none",
            seconds={},
        )
        self._save(replace(self.found, state=copies_of(label_maps(self.found))))

    def _save(self, result):
        save_result(result, self.folder, scan=self.scan, overwrite=True)

    @property
    def result(self):
        return open_case(self.folder).result

    def paint(self, name, value, box):
        path = self.folder / f"{name}.nii.gz"
        image = sitk.ReadImage(path)
        image[box[::-1]] = value
        sitk.WriteImage(image, path)

    def renumber(self, tooth, number, shift):
        self._save(renumber_tooth(self.folder, tooth, number, shift=shift))

    def drag(self, index, point_mm):
        (canal,) = self.result.anatomy.canals
        points_mm = tuple(point_mm if n == index else point for n, point in enumerate(canal.points_mm))
        self._save(redraw_canal(self.folder, replace(canal, points_mm=points_mm)))

    def nudge(self, degrees):
        self._save(nudge_frame(self.folder, *degrees))

    def rerun(self):
        corrections = open_case(self.folder).corrections
        result = with_corrections(self.found, corrections)
        self._save(replace(result, state=corrections.to_state() | copies_of(label_maps(result))))


class ThroughTheScene:
    def __init__(self, core, volume, folder):
        self.core = core
        self.volume = volume
        self.folder = folder
        scene.segment_volume(volume, structures=STRUCTURES)

    @property
    def jaws(self):
        return references.current(self.volume, results.ROLE)

    @property
    def result(self):
        return cases.case_of(self.jaws).result

    def paint(self, name, value, box):
        if name == "labels":
            paint(self.jaws, ("maxilla", "mandible")[value - 1], self.volume, box)
        else:
            paint(extras.current(self.volume)[name], f"tooth_{value}", self.volume, box)

    def renumber(self, tooth, number, shift):
        scene.renumber_tooth(self.volume, tooth, number, shift=shift)

    def drag(self, index, point_mm):
        curves.curves_of(self.volume)[0].SetNthControlPointPositionWorld(index, *ras(point_mm))

    def nudge(self, degrees):
        scene.nudge_frame(self.volume, *degrees)

    def rerun(self):
        previous = self.jaws
        reruns.retire_earlier(scene.segment_volume(self.volume, structures=STRUCTURES), previous)

    def rerun_and_undo(self):
        self.rerun()
        reruns.undo_rerun(self.jaws)

    def save_and_load(self):
        self.core.save(self.folder / "scene.mrb")
        self.core.reopen(self.folder / "scene.mrb")
        self.volume = self.core.scene.GetFirstNodeByName("Doe Jane")


def figures(result):
    teeth = {tooth.value: (tooth.guess, tooth.canal_mm) for tooth in result.anatomy.teeth}
    return pytest.approx(result.volumes_mm3()), teeth


@pytest.mark.parametrize("seed", range(6))
def test_no_edit_is_lost_and_both_routes_give_the_same_figures(core, load, folder, seed):
    rng = np.random.default_rng(seed)
    files = ThroughFiles(folder)
    in_scene = ThroughTheScene(core, load(), folder)
    expected = {name: array(image) for name, image in label_maps(files.result).items()}
    free_boxes = [np.s_[1:3, 2 + 3 * n : 4 + 3 * n, 3:6] for n in range(13)]
    dragged = {}
    nudge_deg = (0, 0, 0)
    for step in rng.choice(["jaw", "tooth", "number", "drag", "nudge", "rerun", "undo", "save"], 13):
        teeth = np.unique(expected["teeth"])[1:].tolist()
        if step in ("jaw", "tooth"):
            box = free_boxes.pop()
            value = int(rng.choice([1, 2] if step == "jaw" else teeth))
            expected["jaws" if step == "jaw" else "teeth"][box] = value
            for route in (files, in_scene):
                route.paint("labels" if step == "jaw" else "teeth", value, box)
        elif step == "number":
            tooth = int(rng.choice(teeth))
            number = int(rng.choice([42, 41, 31, 32]))
            before = expected["teeth"].copy()
            expected["teeth"][before == number] = tooth
            expected["teeth"][before == tooth] = number
            for route in (files, in_scene):
                route.renumber(tooth, number, False)
        elif step == "drag":
            index = int(rng.integers(1, 4))
            dragged[index] = (float(rng.integers(-46, -25)), 80.0 - 20 * index, float(rng.integers(-28, -18)))
            for route in (files, in_scene):
                route.drag(index, dragged[index])
        elif step == "nudge":
            nudge_deg = tuple(rng.integers(-5, 5, 3).tolist())
            for route in (files, in_scene):
                route.nudge(nudge_deg)
        elif step == "rerun":
            files.rerun()
            in_scene.rerun()
        else:
            (in_scene.rerun_and_undo if step == "undo" else in_scene.save_and_load)()
        for result in (files.result, in_scene.result):
            assert np.array_equal(array(result.labels), expected["jaws"]), step
            assert np.array_equal(array(result.extras["teeth"]), expected["teeth"]), step
            assert result.anatomy.nudge_deg == nudge_deg, step
            for index, point_mm in dragged.items():
                assert result.anatomy.canals[0].points_mm[index] == pytest.approx(point_mm), step
        assert figures(files.result) == (in_scene.result.volumes_mm3(), figures(in_scene.result)[1]), step


def test_undoing_a_rerun_brings_the_earlier_teeth_back(core, load, folder):
    route = ThroughTheScene(core, load(), folder)
    route.renumber(42, 41, True)
    first = extras.current(route.volume)["teeth"]
    route.rerun()
    route.renumber(32, 35, False)
    reruns.undo_rerun(route.jaws)
    assert extras.current(route.volume)["teeth"] is first and first.GetDisplayVisibility()
    assert [tooth.value for tooth in route.result.anatomy.teeth] == [31, 32, 41]


def test_jaws_whose_names_are_exchanged_are_refused_wherever_they_are_used(core, load, folder):
    route = ThroughTheScene(core, load(), folder)
    for key, name in (("maxilla", "Mandible"), ("mandible", "Maxilla")):
        route.jaws.GetSegmentation().GetSegment(key).SetName(name)
    for use in (
        lambda: scene.export_segmentation(route.jaws, folder / "out"),
        lambda: scene.print_models(route.jaws, folder / "out"),
        route.rerun,
    ):
        with pytest.raises(InputError, match="exchanged"):
            use()
