import csv

import numpy as np
import pytest
from scipy import ndimage, stats

from nnunetv2_umcf.brats.editions import EDITIONS
from nnunetv2_umcf.evaluation.evaluate import evaluate
from nnunetv2_umcf.evaluation.fit_rules import CANDIDATES, candidate_scores
from nnunetv2_umcf.evaluation.intervals import paired_interval
from nnunetv2_umcf.evaluation.overlap import Overlap, region_dice
from nnunetv2_umcf.evaluation.scores import score_case
from nnunetv2_umcf.files.grid import Grid
from tests.evaluation.plain_scorer import plain_scores

REGIONS = {"WT": [1, 2, 3], "TC": [1, 3], "ET": [3]}


def scattered_pair(seed):
    """Two (z, y, x) masks with lesions of all sizes, some missed, some false, some at the edge, on an uneven grid."""
    random, shape = np.random.default_rng(seed), (24, 30, 36)
    shared, masks = random.normal(size=shape), []
    for _ in range(2):
        field = ndimage.gaussian_filter(shared + 0.6 * random.normal(size=shape), 1.6, mode="wrap")
        levels = np.digitize(field / field.std(), np.array([2.0, 2.3, 2.5]) + 0.2 * (seed % 5))
        masks.append(np.array([0, 2, 1, 3], np.uint8)[levels])
    return *masks, Grid(shape[::-1], tuple(random.choice([0.8, 1, 1.5, 3], 3)), (0, 0, 0), tuple(np.eye(3).ravel()))


@pytest.mark.parametrize("seed", range(12))
def test_scores_equal_the_plain_algorithm(seed):
    edition, constants = [("2023", (3, 50)), ("2023-men", (1, 50)), ("2023-met", (1, 2))][seed % 3]
    prediction, reference, grid = scattered_pair(seed)
    scores = score_case(prediction, reference, grid, EDITIONS[edition])
    for region, values in REGIONS.items():
        expected = plain_scores(np.isin(prediction.T, values), np.isin(reference.T, values), grid.spacing, *constants)
        ours = scores[region]
        assert (ours.dice, ours.hd95, ours.lesion_dice, ours.lesion_hd95) == pytest.approx(expected, abs=1e-9)


def test_scores_equal_the_organisers(real_data):
    pairs = real_data / "metric_pairs"
    cases = evaluate(pairs / "prediction", pairs / "reference", "2023").scores.cases
    rows = list(csv.DictReader((pairs / "expected.csv").read_text().splitlines()))
    assert len(rows) == 21
    for row in rows:
        for metric in ("dice", "hd95", "lesion_dice", "lesion_hd95"):
            assert getattr(cases[row["case_id"]][row["region"]], metric) == pytest.approx(float(row[metric]), abs=1e-6)


def test_empty_masks():
    mask, _, grid = scattered_pair(0)
    assert score_case(mask * 0, mask * 0, grid, EDITIONS["2023"])["WT"] == (1, 1, 1, 0, 1, 0)
    assert score_case(mask, mask * 0, grid, EDITIONS["2023"])["WT"] == (0, 0, 0, 374, 0, 374)
    assert score_case(mask * 0, mask, grid, EDITIONS["2023"])["WT"] == (0, 0, 0, 374, 0, 374)


def test_overlap_from_counts():
    # 3 true positives, 1 false positive, 5 false negatives
    overlap = Overlap(predicted=4, reference=8, shared=3)
    assert (overlap.dice, overlap.iou, overlap.volume_similarity) == pytest.approx((6 / 12, 3 / 9, 1 - 4 / 12))


def test_region_dice_follows_a_dataset_json():
    description = {"labels": {"background": 0, "whole": [1, 2], "core": 2, "absent": 3, "ignore": 4}}
    prediction, reference = np.array([1, 2, 2, 0, 2]), np.array([1, 1, 2, 2, 4])
    assert region_dice(prediction, reference, description) == {"whole": 6 / 7, "core": 2 / 4, "absent": 1}


@pytest.mark.parametrize("metric", ["dice", "lesion_dice"])
@pytest.mark.parametrize("seed", range(5))
def test_the_table_of_candidates_equals_applying_the_rules(seed, metric):
    (prediction, reference, grid), edition = scattered_pair(seed), EDITIONS["2023"]
    table = candidate_scores(prediction, reference, grid, edition, metric)
    for index in [0, *np.random.default_rng(seed).integers(len(CANDIDATES), size=8)]:
        cleaned = CANDIDATES[index].apply(prediction, edition.labels, grid.voxel_mm3)
        scores = score_case(cleaned, reference, grid, edition).values()
        assert table[index] == pytest.approx(np.mean([getattr(region, metric) for region in scores]))


def test_paired_interval_agrees_with_scipy():
    random = np.random.default_rng(1)
    baseline = random.uniform(0.2, 0.9, 60)
    scores = baseline + random.normal(0.02, 0.03, 60)
    expected = stats.bootstrap([scores - baseline], np.mean, method="percentile", rng=random).confidence_interval

    interval = paired_interval(scores, baseline)

    assert (interval.low, interval.high) == pytest.approx(expected, abs=5e-4)
    assert interval.excludes_zero and not paired_interval(baseline, baseline).excludes_zero


def test_further_scans_of_the_same_patients_do_not_narrow_the_interval():
    scores, patients = np.random.default_rng(2).random(10), list("abcdefghij")
    once, thrice = paired_interval(scores, [0] * 10), paired_interval(np.tile(scores, 3), [0] * 30, patients * 3)
    assert (thrice.low, thrice.high) == pytest.approx((once.low, once.high))
    assert not paired_interval([1, 1], [0, 0], ["a", "a"]).excludes_zero
