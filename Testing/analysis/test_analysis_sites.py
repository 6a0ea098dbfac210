"""The tooth chart and the implant sites, on a mouth whose sizes are known."""

import csv
import re
from dataclasses import replace

import made_up_mouth as known
import numpy as np
import pytest
import SimpleITK as sitk

from CBCTJawSegLib import InputError, export_result, find_sites, renumber_tooth, save_result, save_sites
from CBCTJawSegLib.cli.main import main
from CBCTJawSegLib.core.result import Quality, Region
from CBCTJawSegLib.geometry import Volume

HEIGHTS = {16: ("sinus", known.SINUS_MM), 27: ("sinus", known.SINUS_MM)}
HEIGHTS |= {46: ("canal", known.CANAL_MM), 31: ("lower border", known.BORDER_MM)}


@pytest.fixture(scope="module")
def found():
    return find_sites(known.mouth().result, known.mouth().scan)


def rows_of(path):
    return {int(row["tooth"]): row for row in csv.DictReader(path.read_text("utf-8-sig").splitlines())}


def cropped(result, low_z_mm):
    def crop(image):
        return image[:, :, image.TransformPhysicalPointToIndex((0, 0, low_z_mm))[2] :]

    return replace(
        result, labels=crop(result.labels), extras={n: crop(one) for n, one in result.extras.items()}
    )


def test_the_chart_gives_each_of_the_32_places_its_status(found):
    expected = dict.fromkeys(found.chart, "present") | dict.fromkeys(known.MISSING, "missing")
    expected |= {known.IMPLANT: "implant", known.BURIED: "unerupted"}
    assert {number: place.status for number, place in found.chart.items()} == expected
    assert len(expected) == 32 and not any(place.remark for place in found.chart.values())


@pytest.mark.parametrize("motion_seed", [None, 1, 2])
def test_the_figures_of_each_site_are_those_of_the_phantom_in_any_position(motion_seed):
    sites = find_sites(known.mouth(motion_seed).result).sites
    assert sites.keys() == HEIGHTS.keys()
    for number, (limit, height_mm) in HEIGHTS.items():
        figures = sites[number].figures
        expected = {"height_mm": height_mm} | {f"width_{mm}_mm": known.width_mm(mm) for mm in (1, 3, 5)}
        if number > 30:
            expected["undercut_mm"] = known.UNDERCUT_MM
        assert sites[number].middle.limit == limit
        assert {key: figures[key].value for key in expected} == pytest.approx(expected, abs=0.3), number
        assert not any(figures[key].doubtful for key in expected)
    between_mm = min(
        np.linalg.norm(one - other) - radius - other_radius
        for one, radius in known.balls_of(45)
        for other, other_radius in known.balls_of(47)
    )
    assert sites[46].figures["gap_mm"].value == pytest.approx(between_mm, abs=0.3)
    assert sites[27].figures["gap_mm"].value is None


def test_a_buried_tooth_has_its_angle_to_its_neighbour(found):
    angle = found.buried[known.BURIED].figures["angle_deg"]
    assert angle.name == "Angle to tooth 47" and angle.value == pytest.approx(known.BURIED_TILT_DEG, abs=4)


def test_a_cylinders_distances_follow_its_size_and_are_negative_where_it_cuts_in(found):
    for diameter_mm, length_mm in ((4, 10), (5, 16)):
        figures = found.distances_of(46, found.cylinder_at(46, diameter_mm, length_mm))
        assert figures["to_canal_mm"].value == pytest.approx(known.CANAL_MM - length_mm, abs=0.25)
    short = found.distances_of(46, found.cylinder_at(46, 4, 8))
    assert short["to_surface_mm"].value == pytest.approx(known.width_mm(2) / 2 - 2, abs=0.25)
    crest_mm = found.sites[46].middle.crest_mm
    to_root_mm = min(np.linalg.norm((known.balls_of(n)[0][0] - crest_mm)[:2]) for n in (45, 47)) - 1.8 - 2
    assert 2 < short["to_roots_mm"].value < to_root_mm + 0.25
    with pytest.raises(InputError, match="length is 40 mm"):
        found.cylinder_at(46, 4, 40)


def test_a_height_is_withheld_or_marked_if_what_it_rests_on_is_missing_or_doubtful():
    result = known.mouth().result
    right, left = result.anatomy.canals
    unseen = replace(right, seen=(False,) * len(right.seen))
    cases = {
        "canal was not found": replace(result, anatomy=replace(result.anatomy, canals=(left,))),
        "only inferred": replace(result, anatomy=replace(result.anatomy, canals=(unseen, left))),
        "right body is to be checked": replace(
            result, quality=Quality("doubtful", regions=(Region("Right body", "check", "Faint.", "marked"),))
        ),
    }
    for reason, changed in cases.items():
        height = find_sites(changed).sites[46].figures["height_mm"]
        assert reason in height.note and (height.value is None or height.doubtful)
    chin = find_sites(cropped(result, -30)).sites[31].figures
    assert chin["height_mm"].value is None and "beyond the scan" in chin["height_mm"].note
    assert chin["width_3_mm"].value == pytest.approx(known.width_mm(3), abs=0.3)


def test_a_gap_outside_the_scan_is_not_called_missing():
    found = find_sites(cropped(known.mouth().result, 0))
    assert {place.status for number, place in found.chart.items() if number > 30} == {"outside the scan"}
    assert found.sites.keys() == {16, 27}


def test_the_sites_follow_a_renumbered_tooth():
    assert find_sites(renumber_tooth(known.mouth().result, 47, 46)).sites.keys() == {16, 27, 47, 31}


def test_the_command_writes_the_tables_and_a_report_at_true_size(tmp_path, capsys):
    mouth = known.mouth()
    save_result(mouth.result, tmp_path / "result", scan=mouth.scan)
    sitk.WriteImage(mouth.scan, tmp_path / "scan.nrrd")
    command = [
        "sites",
        str(tmp_path / "result"),
        "--scan",
        str(tmp_path / "scan.nrrd"),
        "-o",
        str(tmp_path / "out"),
    ]
    assert main([*command, "--cylinder", "4", "10", "--label", "<b>case</b>"]) == 0
    assert "Implant: 25." in capsys.readouterr().out
    rows = rows_of(tmp_path / "out" / "sites.csv")
    heights = {number: float(row["height_mm"]) for number, row in rows.items()}
    assert heights == pytest.approx({number: mm for number, (_, mm) in HEIGHTS.items()}, abs=0.3)
    assert float(rows[46]["to_canal_mm"]) == pytest.approx(known.CANAL_MM - 10, abs=0.3)
    assert rows_of(tmp_path / "out" / "chart.csv")[48]["status"] == "unerupted"
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "<b>case" not in page and "Tooth 48: unerupted" in page
    assert set(re.findall(r'<figure style="width:([\d.]+)mm', page)) == {"34.1", "44.1"}
    assert "Tooth chart" in (tmp_path / "result" / "report.html").read_text("utf-8")
    assert main(command) != 0 and "--overwrite" in capsys.readouterr().err
    sitk.WriteImage(Volume.of(known.mouth(1).scan).to_image(), tmp_path / "scan.nrrd")
    assert main([*command, "--overwrite"]) != 0


def test_an_export_holds_the_same_table_and_an_edited_table_is_kept(found, tmp_path):
    save_sites(found, tmp_path / "sites")
    export_result(found.result, tmp_path / "export", "sites", scan=found.scan)
    assert rows_of(tmp_path / "export" / "sites.csv") == rows_of(tmp_path / "sites" / "sites.csv")
    (tmp_path / "sites" / "sites.csv").write_text("my notes")
    backups = save_sites(found, tmp_path / "sites", overwrite=True).backups
    assert (tmp_path / "sites" / backups["sites.csv"]).read_text() == "my notes"


def test_a_result_without_numbered_teeth_is_refused(case):
    with pytest.raises(InputError, match="no numbered teeth"):
        find_sites(case.result)


def test_a_tooth_whose_crown_is_cut_off_is_not_called_unerupted():
    chart = find_sites(cropped(known.mouth().result, known.CREST_MM + 1)).chart
    assert (chart[14].status, chart[14].doubt) == ("present", "its crown is outside the scan")


def test_a_cylinder_that_stands_far_into_the_sinus_is_marked(found):
    inside, through = (
        found.distances_of(16, found.cylinder_at(16, 4, mm))["to_surface_mm"] for mm in (9, 12)
    )
    assert inside.value == pytest.approx(known.SINUS_MM - 9, abs=0.3) and not inside.doubtful
    assert through.value < -1.6 and through.doubtful and "further" in through.note


def with_teeth(result, change):
    teeth = Volume.of(result.extras["teeth"])
    return replace(
        result, extras=result.extras | {"teeth": teeth.with_array(change(teeth.array.copy())).to_image()}
    )


def test_a_root_that_leans_into_a_gap_is_not_taken_for_the_floor_of_the_sinus(found):
    points_mm = Volume.of(found.result.labels).grid.points_mm()
    in_the_way_mm = found.sites[16].middle.crest_mm + np.array([0, 0, 4.5])
    is_root = np.linalg.norm(points_mm - in_the_way_mm, axis=-1) < 2
    leaning = with_teeth(found.result, lambda teeth: np.where(is_root, np.uint8(17), teeth))
    height = find_sites(leaning).sites[16].figures["height_mm"]
    assert height.value == pytest.approx(known.SINUS_MM, abs=0.3)
    assert height.doubtful and height.note.count("a root lies in this section") == 1


def test_the_thin_rim_of_a_socket_is_not_taken_for_the_floor_of_the_sinus(found):
    labels = Volume.of(found.result.labels)
    middle = found.sites[16].middle
    offsets_mm = (labels.grid.points_mm() - middle.crest_mm) @ found.sites[16].place.axes.T
    along_mm, outward_mm, depth_mm = np.moveaxis(offsets_mm, -1, 0)
    # The socket's inner wall overhangs the axis.
    is_between_walls = (outward_mm > np.where(depth_mm < 2, 0.35, -1.4)) & (outward_mm < 2.2)
    is_socket = (np.abs(along_mm) < 3) & (depth_mm > -1) & (depth_mm < 4.2) & is_between_walls
    hollow = labels.with_array(np.where(is_socket, np.uint8(0), labels.array)).to_image()
    height = find_sites(replace(found.result, labels=hollow)).sites[16].figures["height_mm"]
    assert height.value == pytest.approx(known.SINUS_MM, abs=0.5) and "hollow" in height.note


def test_a_speck_of_an_erased_tooth_is_no_tooth():
    def erase(teeth):
        teeth.ravel()[np.flatnonzero(teeth == known.BURIED)[1:]] = 0
        return teeth

    found = find_sites(with_teeth(known.mouth().result, erase))
    assert found.chart[known.BURIED].status == "missing" and not found.buried


def test_an_implant_does_not_take_a_distant_number():
    def without_a_place(teeth):
        # Tooth 24 is split, and one half takes the implant's number.
        voxels = np.flatnonzero(teeth == 24)
        teeth.ravel()[voxels[::2]] = known.IMPLANT
        return teeth

    chart = find_sites(with_teeth(known.mouth().result, without_a_place)).chart
    assert chart[27].status == "missing" and any("implant without" in one.doubt for one in chart.values())
