import itertools
import math

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.distance import cdist

from CBCTJawSegLib.core.errors import InputError
from CBCTJawSegLib.core.landmark_types import Landmark
from CBCTJawSegLib.core.structures import JAW_OF
from CBCTJawSegLib.evaluation.metrics import compare, dice, landmark_errors


def image(array, spacing=(1.0, 1.0, 1.0)):
    made = sitk.GetImageFromArray(array)
    made.SetSpacing(spacing)
    return made


def bite():
    """Two slabs of bone with a row of teeth each, which touch."""
    labels = np.zeros((20, 10, 10), np.uint8)
    labels[2:7, 2:8, 2:8] = 2
    labels[7:10, 3:7, 3:7] = 4
    labels[10:13, 3:7, 3:7] = 3
    labels[13:18, 2:8, 2:8] = 1
    return labels


def merged(labels):
    return np.array(JAW_OF, np.uint8)[labels]


def surface_points(labels, value):
    size = labels.GetSize()

    def inside(index):
        return all(0 <= i < n for i, n in zip(index, size, strict=True)) and labels[index] == value

    steps = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    return [
        labels.TransformIndexToPhysicalPoint(index)
        for index in itertools.product(*map(range, size))
        if inside(index) and not all(inside(tuple((index + step).tolist())) for step in steps)
    ]


@pytest.mark.parametrize("seed", range(4))
def test_every_measure_agrees_with_brute_force(seed):
    rng = np.random.default_rng(seed)
    spacing = tuple(rng.uniform(0.3, 2.5, 3))
    masks = [ndimage.gaussian_filter(rng.normal(size=(9, 11, 13)), 1.5) > 0 for _ in range(2)]
    result, reference = (image(mask.astype(np.uint8) * 2, spacing) for mask in masks)
    distances = cdist(surface_points(result, 2), surface_points(reference, 2))
    there = distances.min(axis=1)
    back = distances.min(axis=0)
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(result, reference)

    scores = compare(result, reference, tolerance_mm=1.3).structures["mandible"]

    assert scores.dice == pytest.approx(overlap.GetDiceCoefficient(2))
    assert scores.mean_surface_mm == pytest.approx((there.mean() + back.mean()) / 2)
    assert scores.hausdorff_mm == pytest.approx(max(there.max(), back.max()))
    assert scores.hausdorff95_mm == pytest.approx(max(np.percentile(there, 95), np.percentile(back, 95)))
    assert scores.surface_dice == pytest.approx(np.mean(np.r_[there, back] <= 1.3))
    assert scores.volume_mm3 == pytest.approx(masks[0].sum() * np.prod(spacing))
    assert dice(result, reference) == {"mandible": scores.dice}


@pytest.mark.parametrize("result_apart", [True, False])
@pytest.mark.parametrize("reference_apart", [True, False])
def test_teeth_apart_or_merged_is_the_same_jaw(result_apart, reference_apart):
    result, reference = (image(bite() if a else merged(bite())) for a in (result_apart, reference_apart))
    comparison = compare(result, reference)
    teeth = {"upper_teeth", "lower_teeth"} if result_apart and reference_apart else set()
    assert set(comparison.structures) == {"mandible", "maxilla"} | teeth
    assert all(s.dice == 1 and s.hausdorff_mm == 0 for s in comparison.structures.values())
    assert (comparison.teeth is not None) == reference_apart


def test_a_mandible_only_reference_does_not_score_the_maxilla():
    assert dice(image(bite()), image((merged(bite()) == 2).astype(np.uint8) * 2)) == {"mandible": 1}


def test_upper_teeth_without_their_bone_are_not_taken_for_the_maxilla():
    comparison = compare(image(bite()), image(np.where(bite() == 1, 0, bite())))
    assert set(comparison.structures) == {"mandible", "lower_teeth", "upper_teeth"}
    assert comparison.teeth.mean_surface_mm == 0


def test_teeth_in_the_wrong_jaw_and_missed_teeth_are_counted():
    result = merged(bite())
    result[10, 3:7, 3:7] = 2
    result[8, 3:7, 3] = 0
    teeth = compare(image(result), image(bite())).teeth
    assert (teeth.wrong_jaw, teeth.missed) == (16 / 96, 4 / 96)
    assert teeth.mean_surface_mm > 0


def test_an_error_on_bone_is_no_error_on_the_teeth():
    result = merged(bite())
    result[:2, 2:8, 2:8] = 2
    comparison = compare(image(result), image(bite()))
    assert comparison.structures["mandible"].hausdorff_mm == 2
    assert comparison.teeth.mean_surface_mm == 0


def test_a_missing_jaw_scores_zero_and_infinity():
    comparison = compare(image((merged(bite()) == 1).astype(np.uint8)), image(bite()))
    scores = comparison.structures["mandible"]
    assert (scores.dice, scores.surface_dice) == (0, 0)
    assert scores.mean_surface_mm == scores.hausdorff_mm == scores.hausdorff95_mm == math.inf
    assert comparison.teeth.missed == 0.5


def test_labels_are_compared_by_position_not_by_index():
    reference = image(bite(), (0.5, 1.0, 2.0))
    assert set(dice(sitk.DICOMOrient(reference, "IRA"), reference).values()) == {1}


def test_unusable_pairs_are_refused():
    far = image(bite())
    far.SetOrigin((500, 0, 0))
    for result, reference, cause in [
        (far, image(bite()), "outside"),
        (image(bite()), image(bite() * 0), "empty"),
        (image(bite()), image(bite() * 10), "0 to 4"),
        (image(bite() / 3), image(bite()), "0 to 4"),
    ]:
        with pytest.raises(InputError, match=cause):
            compare(result, reference)


def test_landmark_error_covers_the_points_that_both_sets_have():
    found = {"Me": Landmark((3, 4, 0)), "N": Landmark(None, "absent"), "PNS": Landmark((0, 0, 0))}
    assert landmark_errors(found, {"Me": Landmark((0, 0, 0)), "N": Landmark((1, 1, 1))}) == {"Me": 5}
