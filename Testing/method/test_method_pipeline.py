"""The whole method, wherever a test needs the whole head: the condyles, the gonions, the sinuses or a header.

The voxels are coarse, to save time. The scan is generated from the head model, so these tests show behaviour
and not accuracy.
"""

import math
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context

import numba
import numpy as np
import pytest
import SimpleITK as sitk
from method_scans import array, ball, changed, compiled_types

from benchmarks.degrade import Degradation
from CBCTJawSegLib import (
    AnatomyError,
    Cancelled,
    InputError,
    Library,
    Workbench,
    find_landmarks,
    load_result,
    redraw_canal,
    renumber_tooth,
    save_result,
    segment,
)
from CBCTJawSegLib.anatomy.cephalometry.field import Field
from CBCTJawSegLib.anatomy.volumes import volume_figures
from CBCTJawSegLib.core.errors import DoubtfulAtlas
from CBCTJawSegLib.core.filters import dilate
from CBCTJawSegLib.core.meshes.light_surfaces import lightened
from CBCTJawSegLib.core.meshes.surfaces import build_surfaces
from CBCTJawSegLib.core.numerics.labels import on_grid
from CBCTJawSegLib.core.result import Canal
from CBCTJawSegLib.core.system.process import JobProcess
from CBCTJawSegLib.evaluation.evaluate import evaluate
from CBCTJawSegLib.evaluation.metrics import compare, dice, landmark_errors
from CBCTJawSegLib.geometry import Grid, Volume
from CBCTJawSegLib.model.coordinates import CONDYLES_MM
from CBCTJawSegLib.model.demo import demo_scan
from CBCTJawSegLib.pipeline import steps
from CBCTJawSegLib.pipeline.compiling import compile_later_steps, compiling_ahead
from CBCTJawSegLib.registration import automatic
from CBCTJawSegLib.registration.matching import Anchors
from CBCTJawSegLib.registration.pinning import pin
from CBCTJawSegLib.writing.volumes import write_segmentation

pytestmark = pytest.mark.usefixtures("tiles")


@pytest.fixture(scope="module")
def demo():
    return demo_scan(voxel_mm=1.5)


@pytest.fixture(scope="module")
def result(demo):
    return segment(demo.image, teeth=True)


def test_jaws_teeth_and_landmarks_are_found(demo, result):
    scores = dice(result.labels, demo.labels)
    assert scores["mandible"] > 0.9 and scores["maxilla"] > 0.85
    assert scores["upper_teeth"] > 0.7 and scores["lower_teeth"] > 0.7
    errors = landmark_errors(result.landmarks, demo.landmarks)
    assert len(errors) >= 14 and np.median(list(errors.values())) < 2
    assert result.quality.verdict == "good" and result.simulated
    assert any("Metal" in doubt.reason for doubt in result.quality.doubts)


def test_putting_displaced_tooth_landmarks_back_improves_the_teeth(demo, result):
    true = {
        name: mark.position_mm
        for name, mark in demo.landmarks.items()
        if name[:2] in ("UR", "UL", "LR", "LL")
    }
    displaced = {name: np.add(point, (0, 3, -4)) for name, point in true.items()}
    bad = segment(demo.image, landmarks=displaced, previous=result, teeth=True)
    good = segment(demo.image, landmarks=true, previous=bad, teeth=True)
    assert bad.landmarks["UR1O"].status == "edited" and bad.landmarks["N"].status == "automatic"
    before, after = (compare(r.labels, demo.labels) for r in (bad, good))
    assert after.teeth.wrong_jaw < 0.005 < before.teeth.wrong_jaw
    assert all(
        after.structures[row].dice > before.structures[row].dice + 0.01
        for row in ("upper_teeth", "lower_teeth")
    )


def test_a_rerun_redoes_only_what_an_edit_reaches_and_matches_a_fresh_run(demo, result, monkeypatch):
    edit = {"RGo": np.add(result.landmarks["RGo"].position_mm, (0, 4, 0))}
    fresh = segment(demo.image, landmarks=edit, teeth=True)
    sizes = []
    real = steps.fuse_atlases

    def counting(head, parameters, *, own, progress):
        sizes.append(np.prod(head.scan.grey.grid.shape))
        return real(head, parameters, own=own, progress=progress)

    monkeypatch.setattr(steps, "fuse_atlases", counting)
    monkeypatch.setattr(steps, "find_pose", None)
    again = segment(demo.image, landmarks=edit, previous=result, teeth=True)
    assert 0 < sum(sizes) < 0.4 * array(demo.image).size
    assert min(dice(again.labels, fresh.labels).values()) > 0.985


def test_what_is_compiled_ahead_is_what_a_run_needs(result):
    lightened(build_surfaces(result.labels))
    with ProcessPoolExecutor(1, get_context("spawn")) as new_process:
        new_process.submit(compile_later_steps, None, "{}{}".format).result()
        ahead = new_process.submit(compiled_types).result()
    needed = compiled_types()
    assert all(types and types <= needed[name] for name, types in ahead.items())


@pytest.mark.parametrize(("threads", "starts"), [(None, 1), (2, 0)])
def test_a_second_process_starts_only_if_there_is_something_to_compile(threads, starts, monkeypatch):
    submitted = []
    monkeypatch.setattr("CBCTJawSegLib.pipeline.compiling.thread_count", lambda: 2)
    monkeypatch.setattr(JobProcess, "submit", lambda _process, work, job: submitted.append((work, job)))
    doubled = numba.njit(lambda value: 2 * value)
    doubled(1)
    with compiling_ahead(threads):
        doubled(2)
        assert not submitted
        doubled(2.0)
        doubled(2j)
    assert submitted == [(compile_later_steps, None)] * starts


@pytest.mark.parametrize(("stroke", "expected"), [(1, 1), (5, 0)])
def test_a_stroke_is_obeyed_and_spreads(demo, result, stroke, expected):
    place = np.add(demo.landmarks["LGo"].position_mm, (0, -3, 4))
    mandible = array(result.labels) == 2
    painted = ball(demo.image, place, 2.5)
    strokes = changed(demo.image, (painted & mandible) * np.uint8(stroke))
    previews = []
    labels = array(
        segment(demo.image, strokes=strokes, previous=result, teeth=True, preview=previews.append).labels
    )
    (preview,) = previews
    assert (array(on_grid(preview, demo.image))[painted & mandible] == expected).all()
    assert (painted & mandible).any() and (labels[painted & mandible] == expected).all()
    assert np.mean(labels[ball(demo.image, place, 5) & ~painted & mandible] == expected) > 0.7
    assert np.mean(labels[mandible & ~ball(demo.image, place, 18)] == 2) > 0.99


def test_corrections_add_up_until_they_are_cleared(demo, result, tmp_path):
    places = {name: np.add(demo.landmarks[name].position_mm, (0, -3, 4)) for name in ("LGo", "RGo", "Me")}
    left, right, chin = (
        ball(demo.image, place, 2.5) & (array(result.labels) == 2) for place in places.values()
    )
    run = partial(segment, demo.image, teeth=True, workbench=Workbench())
    nasion = np.add(result.landmarks["N"].position_mm, (1, 0, 0))
    first = run(strokes=changed(demo.image, left * np.uint8(5)), landmarks={"N": nasion}, previous=result)
    save_result(first, tmp_path, scan=demo.image)
    write_segmentation(changed(demo.image, array(first.labels) * ~chin), tmp_path / "segmentation.seg.nrrd")
    second = run(strokes=changed(demo.image, right * np.uint8(5)), previous=tmp_path)
    later_release = {name: value for name, value in second.state.items() if not name.endswith("_key")}
    third = run(previous=replace(second, state=later_release))
    assert chin.any() and not array(third.labels)[left | right | chin].any()
    assert third.landmarks["N"].status == "edited"
    assert np.mean(array(third.labels)[dilate(chin, 1) & ~chin & (array(result.labels) == 2)] == 2) > 0.95

    without_strokes = run(previous=third, clear="strokes")
    assert array(without_strokes.labels)[left | right].all() and not array(without_strokes.labels)[chin].any()
    cleared = run(previous=third, clear="all")
    assert not cleared.guided and np.array_equal(array(cleared.labels), array(result.labels))
    with pytest.raises(InputError, match="Cannot clear 'stroke'"):
        run(previous=third, clear="stroke")


def test_all_corrections_survive_a_rerun_on_the_scan_saved_again_and_never_go_to_another(
    demo, result, tmp_path
):
    painted = ball(demo.image, demo.landmarks["LGo"].position_mm, 3) & (array(result.labels) == 2)
    strokes = changed(demo.image, painted * np.uint8(5))
    first = segment(demo.image, strokes=strokes, structures="teeth,canals", previous=result)
    course = tuple(np.add(first.anatomy.teeth[-1].centre_mm, (0, y, -14)).tolist() for y in (20, 0, -20))
    canal = Canal("Right", tuple(map(tuple, course)), (True,) * 3, 1.5)
    corrected = redraw_canal(renumber_tooth(first, 35, 36, shift=True), canal)
    save_result(corrected, tmp_path, scan=demo.image)
    (tmp_path / "labels.nii.gz").unlink()
    saved_again = sitk.Cast(demo.image, sitk.sitkFloat32)[2:, :, :-2]
    again = segment(saved_again, structures="teeth,canals", previous=tmp_path)
    assert not array(again.labels)[painted[:-2, :, 2:]].any() and again.anatomy.canals == (canal,)
    assert [tooth.value for tooth in again.anatomy.teeth] == [one.value for one in corrected.anatomy.teeth]
    molar_mm = [one.landmarks["LL6MB"].position_mm for one in (first, corrected, again)]
    assert math.dist(*molar_mm[:2]) > 5 and math.dist(*molar_mm[1:]) < 2
    with pytest.raises(InputError, match=r"another scan.*\(strokes, numbers, canals\)"):
        segment(demo_scan(seed=1, voxel_mm=1.5).image, previous=tmp_path)


def test_further_structures_are_saved_opened_and_compared(demo, result, tmp_path):
    found = segment(demo.image, structures="all, skin", previous=result, teeth=True)
    assert np.array_equal(array(found.labels), array(result.labels))
    save_result(found, tmp_path, scan=demo.image)
    opened = load_result(tmp_path)
    teeth = array(found.extras["teeth"])
    assert opened.anatomy == found.anatomy and opened.volumes_mm3() == pytest.approx(found.volumes_mm3())
    assert np.mean(teeth[array(found.labels) > 2] > 0) > 0.97
    x = Grid.of(demo.image).points_mm()[..., 0]
    assert x[teeth == 16].mean() < x[teeth == 11].mean() < x[teeth == 26].mean()
    air = array(found.extras["air"])
    assert x[air == 1].max() < x[air == 3].mean() < x[air == 2].min() and array(demo.image)[air > 0].max() < 0
    assert not found.anatomy.canals and "cannot be seen" in (tmp_path / "report.html").read_text("utf-8")
    assert all((tmp_path / name).exists() for name in ("skin.stl", "tooth_36.stl", "pharynx.stl"))
    assert (
        evaluate(tmp_path, tmp_path / "teeth.nii.gz", structure="teeth")
        .comparison.structures["tooth_36"]
        .dice
        == 1
    )


def test_a_scan_whose_window_hides_the_air_says_so(demo, result):
    found = segment(sitk.Maximum(demo.image, -100), structures="air")
    assert not array(found.extras["air"]).any() and found.anatomy.narrowest_mm2 is None
    assert "no air space is drawn" in " ".join(found.anatomy.notes)
    assert "no air space is drawn" not in " ".join(result.anatomy.notes)


def test_air_that_a_window_has_made_faint_is_drawn_and_its_volumes_are_marked(demo, result):
    def remarks(one):
        figures = volume_figures(one, one.volumes_mm3(), Field.of_result(one, demo.image))
        return [figures[key].remark for key in ("right_sinus", "left_sinus")]

    found = segment(sitk.Maximum(demo.image, -300), structures="air")
    faint, clear = (array(one.extras["air"]) > 0 for one in (found, result))
    assert (faint & clear).sum() > 0.8 * (faint | clear).sum()
    assert found.anatomy.narrowest_mm2 is None
    assert all("the air is faint" in remark for remark in remarks(found))
    assert not any("the air is faint" in remark for remark in remarks(result))


@pytest.mark.parametrize("use_landmarks", [True, False])
def test_the_papers_own_registration_places_an_atlas(demo, result, use_landmarks):
    settings = {
        "method": "vote",
        "generated_atlases": 1,
        "fusion_voxel_mm": 2,
        "use_landmarks": use_landmarks,
    }
    found = segment(demo.image, registration="paper", previous=result, **settings)
    assert dice(found.labels, demo.labels)["mandible"] > (0.8 if use_landmarks else 0.6)


def test_the_papers_own_registration_is_repeatable(demo, result):
    settings = {"method": "vote", "generated_atlases": 1, "fusion_voxel_mm": 2}
    first, second = (segment(demo.image, registration="paper", previous=result, **settings) for _ in range(2))
    assert np.array_equal(array(first.labels), array(second.labels))


def test_condyles_that_are_faint_shells_around_fatty_marrow_stay_whole(demo):
    mandible = array(demo.labels) == 2
    height_mm = Grid.of(demo.image).points_mm()[..., 2]
    behind = Grid.of(demo.image).points_mm()[..., 1] > 12
    depth_mm = height_mm[mandible & behind].max() - height_mm
    heads = mandible & behind & (depth_mm < 12)
    values = array(demo.image)
    values[dilate(heads, 1) & (array(demo.labels) == 0)] = 150
    values[heads] = np.where(~dilate(~mandible, 1), 100, 550)[heads]
    labels = array(segment(changed(demo.image, values)).labels)
    top = heads & (depth_mm < 10)
    assert np.mean(labels[top & (values == 100)] == 2) > 0.97
    assert np.mean(labels[top] == 2) > 0.9 and np.mean(labels[top] == 1) < 0.02


def test_a_fit_that_stops_short_of_the_condyles_is_mended_or_else_doubted(demo, result, monkeypatch):
    mend = automatic.refit_condyles

    def short(warps):
        lowered = warps["lower"].to_scan(CONDYLES_MM) - np.float32([0, 0, 16])
        return pin(warps["lower"], Anchors(CONDYLES_MM, lowered))

    monkeypatch.setattr(
        automatic,
        "refit_condyles",
        lambda seen, warps, given: mend(seen, warps | {"lower": short(warps)}, given),
    )
    found = segment(demo.image, teeth=True)
    mandible = array(result.labels) == 2
    height_mm = np.where(mandible, Grid.of(demo.image).points_mm()[..., 2], -np.inf)
    heads = ball(demo.image, Grid.of(demo.image).points_mm()[height_mm == height_mm.max()][0], 7) & mandible
    assert np.mean(array(found.labels)[heads] == 2) > 0.9 and found.quality.verdict == "good"
    monkeypatch.setattr(automatic, "refit_condyles", lambda _seen, warps, _given: short(warps))
    found = segment(demo.image, teeth=True)
    # The networks keep the condyle in the mandible, although no atlas has it there.
    assert np.mean(array(found.labels)[heads] == 2) > 0.9
    assert {concern.partition(":")[0] for concern in found.quality.concerns} == {
        "Left condyle",
        "Right condyle",
    }


def test_enamel_far_from_the_arches_is_no_tooth(demo, result):
    values = array(demo.image)
    teeth = array(demo.labels) == 3
    moved = np.roll(teeth, (32, 44), axis=(0, 1))
    values[moved] = values[teeth]
    found = array(segment(changed(demo.image, values), teeth=True).labels)[moved]
    assert np.mean(found == 1) > 0.3 and not (found > 2).any()


@pytest.mark.parametrize(("gone", "kept"), [((2, 4), "maxilla"), ((1, 3), "mandible")])
def test_a_scan_of_one_jaw_yields_that_jaw_alone(demo, gone, kept):
    truth = array(demo.labels)
    erased = dilate(np.isin(truth, gone), 1) & ((truth == 0) | np.isin(truth, gone))
    found = segment(
        changed(demo.image, np.where(erased, np.minimum(array(demo.image), 150), array(demo.image)))
    )
    assert {"maxilla", "mandible"} & set(found.volumes_mm3()) == {kept}
    assert dice(found.labels, demo.labels)[kept] > 0.8


def test_a_tilted_8_bit_field_of_8_cm_works(demo):
    cut = Degradation(diameter_mm=80, height_mm=80, voxel_mm=1.0, tilt_deg=(25, 0, 10), shift_mm=(0, 0, 0))
    mouth = (0, -32, -20)
    found = segment(cut.scan(Volume.of(demo.image), mouth).to_image())
    assert dice(found.labels, cut.labels(Volume.of(demo.labels), mouth).to_image())["mandible"] > 0.85
    assert found.landmarks["N"].status == "absent" and found.landmarks["UR1O"].position_mm is not None


@pytest.mark.parametrize(("darkest", "method"), [(-150, "full"), (300, "full"), (-700, "vote")])
def test_any_8_bit_window_works_and_nothing_is_drawn_on_or_beyond_the_rim(demo, darkest, method):
    cut = Degradation(diameter_mm=100, voxel_mm=1.2, window=(darkest, 2200))
    mouth = (0, -32, -20)
    found = segment(cut.scan(Volume.of(demo.image), mouth).to_image(), method=method).labels
    truth = cut.labels(Volume.of(demo.labels), mouth)
    assert dice(found, truth.to_image())["mandible"] > 0.85
    radius_mm = np.linalg.norm(truth.grid.points_mm()[..., :2], axis=-1)
    assert not array(found)[radius_mm > 52.5].any()
    stray = (array(found) == 2) & ~dilate(truth.array > 0, 2)
    assert np.count_nonzero(stray & (radius_mm < 50)) < 10


@pytest.mark.parametrize(
    ("scale", "cause"),
    [
        ((1, 1, -1), "upside down"),
        ((1, -1, 1), "back to front"),
        ((2, 2, 2), "Impossible scale"),
        ((10, 10, 10), "Impossible scale"),
        ((0.2, 0.2, 0.2), "too small"),
        ((0.3, 0.3, 0.3), "voxel size|cannot be trusted"),
    ],
)
def test_a_wrong_header_is_refused_by_name(demo, scale, cause):
    with pytest.raises(InputError, match=cause):
        segment(changed(demo.image, matrix=np.diag([*scale, 1.0])))


@pytest.mark.parametrize("what", ["noise", "block", "top"])
def test_a_scan_without_jaws_is_refused(demo, what):
    noise = np.random.default_rng(0).normal(0, 30, array(demo.image).shape)
    block = np.where(np.abs(Grid.of(demo.image).points_mm()).max(axis=-1) < 45, 120, -1000)
    scans = {
        "noise": changed(demo.image, noise),
        "block": changed(demo.image, block + noise),
        "top": demo.image[:, :, -20:],
    }
    with pytest.raises(AnatomyError, match="No jaws"):
        segment(scans[what])


@pytest.mark.parametrize("axes", [(1, 1, -1), (1, -1, 1), (-1, 1, -1)])
@pytest.mark.parametrize("small", [False, True])
def test_landmarks_never_lift_the_refusal_of_a_head_that_may_be_mirrored(demo, axes, small):
    """They are placed as the head appears, so a mirrored one gets its left and right swapped."""
    true = {name: mark.position_mm for name, mark in demo.landmarks.items()}
    sides = ("UR6MB", "UL6MB", "RGo", "LGo")
    swapped = dict(zip(sides, ("UL6MB", "UR6MB", "LGo", "RGo") if np.prod(axes) < 0 else sides, strict=True))
    given = {name: np.multiply(axes, true[swapped.get(name, name)]) for name in ("Me", "N", "PNS", *sides)}
    image = demo.image[35:70, 15:50, 15:50] if small else demo.image
    with pytest.raises(InputError, match=r"left and right (cannot be trusted|swapped).*--orientation\)\.$"):
        segment(changed(image, matrix=np.diag([*axes, 1.0])), landmarks=given)


def test_landmarks_rescue_a_field_that_is_too_small_to_be_posed_unaided(demo):
    box = np.s_[30:72, 10:52, 22:37]
    given = {name: demo.landmarks[name].position_mm for name in ("LR1O", "LR6MB", "LL6MB")}
    with pytest.raises(AnatomyError, match="too small"):
        segment(demo.image[box])
    found = segment(demo.image[box], landmarks=given)
    assert dice(found.labels, demo.labels[box])["mandible"] > 0.85


def test_landmarks_of_another_scan_are_refused(demo):
    with pytest.raises(InputError, match="outside the scan"):
        find_landmarks(demo.image, landmarks={"Me": (0, 0, -900)})


def test_a_library_without_crowns_gives_a_mandible_without_crowns(demo, result, tmp_path):
    def crownless(scan):
        truth = array(scan.labels)
        crowns = (truth == 4) & ~dilate(truth == 2, 1)
        return crowns, changed(scan.labels, (np.isin(truth, (2, 4)) & ~crowns) * np.uint8(7))

    other = demo_scan(seed=1, voxel_mm=1.5)
    library = Library(tmp_path / "library")
    with pytest.raises(DoubtfulAtlas, match="Lower teeth: the labels leave out"):
        library.add(other.image, crownless(other)[1], label_map={7: 2}, accept_doubts=False)
    library.add(other.image, crownless(other)[1], label_map={7: 2})
    found = segment(demo.image, atlases=library, previous=result)
    crowns = crownless(demo)[0]
    assert np.mean(array(found.labels)[crowns] > 0) < 0.4 < 0.8 < np.mean(array(result.labels)[crowns] > 0)
    scores = dice(found.labels, demo.labels)
    assert scores["mandible"] > 0.85 and scores["maxilla"] > 0.85 and "leave-one-out Dice" in found.atlases
    assert list(library.path.glob("lessons/*"))
    library.remove(library.names()[0])
    assert not list(library.path.glob("lessons/*"))


def test_a_library_with_a_patients_own_flaw_teaches_nothing(demo, result, tmp_path):
    flawed = array(result.labels) * ~ball(demo.image, demo.landmarks["LGo"].position_mm, 12)
    Library(tmp_path).add(demo.image, changed(demo.image, flawed))
    found = segment(demo.image, atlases=tmp_path, previous=result, teeth=True)
    assert np.array_equal(array(found.labels), array(result.labels)) and "mandible: no gain" in found.atlases


def test_progress_rises_and_cancel_stops(demo):
    seen = []
    with pytest.raises(Cancelled):
        segment(demo.image, progress=lambda stage, done: seen.append(done), cancel=lambda: seen[-1:] > [0.2])
    assert seen == sorted(seen) and 0.2 < seen[-1] < 0.45
