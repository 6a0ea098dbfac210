import numpy as np
import pytest
import SimpleITK as sitk

from CBCTJawSegLib.atlases.label_map import apply_label_map, describe_label_map, parse_label_map
from CBCTJawSegLib.core.errors import InputError


def labels(*values, dtype=np.uint16):
    return sitk.GetImageFromArray(np.array(values, dtype).reshape(1, 1, -1))


@pytest.mark.parametrize(
    "typed",
    [
        "1,3=mandible 11-13=upper_teeth",
        "1=Mandible,3=MANDIBLE,11-13=Upper Teeth",
        " 1, 3 = mandible ; 11 - 13 = upper-teeth ",
        ["1=mandible", "3=mandible", "11-13=upper_teeth"],
        {1: "mandible", 3: 2, 11: 3, 12: 3, 13: "upper_teeth"},
    ],
)
def test_a_map_means_the_same_however_it_is_typed(typed):
    parsed = parse_label_map(typed)
    assert parsed == {1: 2, 3: 2, 11: 3, 12: 3, 13: 3}
    assert describe_label_map(parsed) == "1,3=mandible 11-13=upper_teeth"


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "understood"),
        ("mandible=1", "understood"),
        ("1.5=mandible", "understood"),
        ("1=mandibel", "names are"),
        ("1=mandible 1-2=maxilla", "two meanings"),
        ("0=mandible", "background"),
        ("9-3=mandible", "rising"),
        ("1-99999999999=mandible", "rising"),
    ],
)
def test_a_faulty_map_is_refused_by_name(typed, cause):
    with pytest.raises(InputError, match=cause):
        parse_label_map(typed)


def test_values_become_ours_and_the_rest_background():
    mapped = apply_label_map(labels(0, 1, 2, 7, 300), parse_label_map("1=mandible 2=maxilla 300=lower_teeth"))
    assert sitk.GetArrayFromImage(mapped).ravel().tolist() == [0, 2, 1, 0, 4]


@pytest.mark.parametrize(
    ("image", "label_map", "cause"),
    [
        (labels(0, 1), None, "Say what they mean"),
        (labels(1, 2, 5), None, "are: 1-2,5"),
        (labels(0, 255), {1: 2}, "are: 255"),
        (labels(0, 1), {1: 3}, "jaw"),
        (labels(0, 0), {1: 2}, "empty"),
        (labels(1, 0.5, dtype=np.float32), {1: 2}, "whole numbers"),
        (labels(1, -1000, dtype=np.int16), {1: 2}, "whole numbers"),
    ],
)
def test_labels_that_would_have_to_be_guessed_are_refused(image, label_map, cause):
    with pytest.raises(InputError, match=cause):
        apply_label_map(image, label_map)
