"""The generator's people are anatomically possible, and its truth is true of its scans."""

import numpy as np
import pytest
from scipy import ndimage

from CBCTJawSegLib.core.sampling import sample
from CBCTJawSegLib.core.structures import LOWER_TEETH, MANDIBLE, MAXILLA, UPPER_TEETH
from CBCTJawSegLib.geometry import Grid, Volume, apply
from tools.generator.canals import canals_of
from tools.generator.generate import HELD_OUT_SEEDS, generate, someone, sources_of
from tools.generator.phantom import MOUTH, painted_head
from tools.generator.rows import teeth_of
from tools.generator.truth import CANAL, PHARYNX

SEEDS = (2, 3, 5)
"""The second is a child. None has had a resection."""


@pytest.fixture(scope="module", params=SEEDS)
def painted(request, work):
    person = someone(work / "sources", request.param)
    span = person.place("lower", MOUTH)
    return person, painted_head(person, Grid.spanning(span.min(axis=0), span.max(axis=0), 0.8))


def labels_at(canvas, points_mm):
    return canvas.labels[tuple(np.rint(apply(canvas.grid.mm_to_index, points_mm)).astype(int).T)]


def test_each_canal_runs_through_the_mandible_and_opens_at_both_ends(painted):
    person, canvas = painted
    for canal in canals_of(person):
        assert np.mean(labels_at(canvas, canal.line_mm[16:-12]) == CANAL) > 0.95
        assert not np.isin(labels_at(canvas, canal.with_exits_mm[[0, -1]]), (MANDIBLE, LOWER_TEETH)).any()


def test_buried_teeth_lie_in_bone_and_every_tooth_has_its_jaws_label(painted):
    person, canvas = painted
    for tooth in (tooth for tooth in teeth_of(person) if tooth.is_present):
        own = canvas.teeth == tooth.number
        assert np.mean(canvas.labels[own] == (UPPER_TEETH if tooth.jaw == "upper" else LOWER_TEETH)) > 0.9
        if tooth.state == "buried":
            around = canvas.labels[ndimage.binary_dilation(own) & ~own]
            # The crown of one in four has broken through, and a bud is little more than its crown.
            assert np.isin(around, (MAXILLA, MANDIBLE, UPPER_TEETH, LOWER_TEETH, CANAL)).mean() > 2 / 3


def test_teeth_are_numbered_by_the_patients_sides(painted):
    person, _ = painted
    for tooth in (tooth for tooth in teeth_of(person) if tooth.kind > 2):
        is_left = person.in_model(tooth.jaw, tooth.at(0, 0, 4))[0] > 0
        assert is_left == (tooth.number % 40 // 10 in (2, 3))


def test_the_pharynx_is_open(painted):
    _, canvas = painted
    assert np.sum(canvas.labels == PHARYNX) * canvas.voxel_mm**3 > 5000


def test_a_person_looks_the_same_on_another_grid(painted):
    person, canvas = painted
    centre = person.place("lower", (20, 0, -8))
    part = painted_head(person, Grid.spanning(centre - 14, centre + 14, 0.5))
    coarse = sample(Volume(canvas.hu.clip(-1000, 3000), canvas.grid), part.grid.points_mm())
    assert np.corrcoef(coarse.ravel(), part.hu.clip(-1000, 3000).ravel())[0, 1] > 0.9


def test_held_out_people_share_no_head_and_no_arch_with_the_others(work):
    for seed, held_out in ((1, False), (HELD_OUT_SEEDS, True)):
        donors = someone(work / "sources", seed).donors
        for kind, used in {"head": [donors.head], **donors.teeth}.items():
            assert not set(used) & set(sources_of(work / "sources", kind, held_out=not held_out))


def test_a_seed_fixes_the_scan_and_its_truth_lies_on_what_is_bright(work):
    small = {"voxel_mm": 1.0, "diameter_mm": 80, "height_mm": 40}
    first, second = (generate(work / "sources", 3, **small) for _ in range(2))
    assert np.array_equal(first.scan.array, second.scan.array)
    grey = sample(first.scan.with_array(first.scan.array.astype(np.float32)), first.truth.grid.points_mm())
    teeth, soft = (grey[(first.truth.labels == label) & (first.seen > 0.9)] for label in (LOWER_TEETH, 0))
    assert np.percentile(teeth, 25) > np.percentile(soft, 90)
