"""The registry of structures, and the names that other tools give them."""

import pytest

from CBCTJawSegLib.core.structures import NO_DATA, STRUCTURES, stroke_named, value_named

NAMES = {
    1: ["Maxilla & Upper Skull", "Upper Skull", "upper_jawbone", "MAX", "Skull_1", "Cranium"],
    2: ["Lower Jawbone", "LowerJaw", "Bone_Mandible", "Mandibular canal", "Left Inferior Alveolar Canal"],
    3: ["Upper-left canine", "upper_left_lateral_incisor_fdi22", "teeth_upper", "Tooth FDI 21"],
    4: ["Lower Right Third Molar (Wisdom Tooth)", "lower_left_canine_pulp_fdi133", "Mandibular teeth"],
    None: [
        *("Mandibular cyst", "Submandibular", "Maxillary sinus", "Mandible plate", "Not mandible", "Teeth"),
        *("Tooth 21", "Mandible and maxilla", "Segment_1", "Crown", "Upper lip", "Bone", ""),
    ],
}


@pytest.mark.parametrize(("value", "name"), [(v, name) for v, names in NAMES.items() for name in names])
def test_the_names_that_other_tools_give_are_understood(value, name):
    assert value_named(name) == value


def test_our_own_names_and_keys_are_understood():
    for value, structure in STRUCTURES.items():
        assert value_named(structure.name) == value_named(structure.key, for_atlas=True) == value


def test_an_atlas_learns_neither_a_small_maxilla_nor_that_crowns_are_background():
    names = "Upper Jawbone", "Crown", "Bridge", "Implant", "Lower Jawbone"
    assert [value_named(name, for_atlas=True) for name in names] == [None, NO_DATA, NO_DATA, NO_DATA, 2]


def test_a_strokes_name_gives_its_kind():
    names = "Not bone", "not_bone", "Lower teeth", "Maxilla strokes", "Cyst"
    assert [stroke_named(name) for name in names] == [5, 5, 2, 1, None]
