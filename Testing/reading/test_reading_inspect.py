"""The inspect command."""

import json

import pytest

from CBCTJawSegLib.cli.main import main

from .marked_scan import PATIENT, instance, save, slices, values


def test_json_has_the_grid_in_x_y_z_order(tmp_path, capfd):
    save(slices(), tmp_path)
    assert main(["inspect", str(tmp_path), "--json"]) == 0
    out, err = capfd.readouterr()
    assert err == ""
    assert json.loads(out) == {
        "size": [40, 36, 16],
        "spacing_mm": [0.4, 0.5, 0.6],
        "extent_mm": [16, 18, 9.6],
        "origin_mm": [-8, -9, 20],
        "orientation": "LPS",
        "direction": [1, 0, 0, 0, 1, 0, 0, 0, 1],
        "handedness": "right",
        "value_range": [-1000, 2500],
        "voxel_type": "int16",
        "notes": [],
    }


def test_text_shows_what_was_stated_and_names_nobody(tmp_path, capfd):
    (path,) = save([instance(values(), PixelSpacing=None, SeriesDescription="Zzyzx")], tmp_path / "Zzyzx")
    options = ["--spacing", "0.2,0.3,1", "--slice-spacing", "0.5", "--orientation", "lpi", "--series", "2"]
    assert main(["inspect", str(path), *options]) == 0
    out = "".join(capfd.readouterr())
    for text in ("40 x 36 x 16", "0.2 x 0.3 x 0.5 mm", "z to the bottom", "left-handed", "-1000 to 2500"):
        assert text in out
    assert not any(word in out for word in ["Zzyzx", *PATIENT.values()])


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_fault_in_the_last_pixels_is_one_line_and_a_failure(tmp_path, capfd, options):
    last = save(slices(), tmp_path / "Zzyzx")[-1]
    last.write_bytes(last.read_bytes()[:-2])
    assert main(["inspect", str(last.parent), *options]) == 1
    out, err = capfd.readouterr()
    assert out == "" and err.count("\n") == 1 and "truncated" in err and "Zzyzx" not in err
