import csv
import tracemalloc

import numpy as np
import pytest
from scipy import ndimage, stats

from nnunetv2_umcf.brats.editions import EDITIONS
from nnunetv2_umcf.evaluation.evaluate import evaluate
from nnunetv2_umcf.evaluation.fit_rules import CANDIDATES, candidate_scores
from nnunetv2_umcf.evaluation.intervals import paired_interval
from nnunetv2_umcf.evaluation.overlap import Overlap, region_dice
from nnunetv2_umcf.evaluation.scores import score_case
from nnunetv2_umcf.evaluation.surfaces import Surface, hd95
from nnunetv2_umcf.files.grid import Grid
from tests.evaluation.organisers import COLUMNS, RECORDED, RECORDED_SEEDS, SCRIPTS, our_scores, write_pairs
from tests.evaluation.plain_scorer import dice_and_hd95, plain_scores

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


def assert_scores_are(rows, ours):
    expected = {
        (row["case_id"], row["region"], name): float(row[name]) for row in rows for name in COLUMNS if row[name]
    }
    assert {key[:2] for key in expected} == {key[:2] for key in ours}
    assert {key: ours[key] for key in expected} == pytest.approx(expected, rel=0, abs=1e-6)


@pytest.mark.parametrize("task", ["gli", "ped"])
def test_scores_equal_the_organisers_of_2024(real_data, task):
    pairs = real_data / "metric_pairs_2024" / task
    table = (pairs / "expected.csv").read_text().replace("NETC", "NET" if task == "ped" else "NETC")
    assert_scores_are(csv.DictReader(table.splitlines()), our_scores(pairs, f"2024-{task}"))


@pytest.mark.parametrize("edition", SCRIPTS)
def test_scores_equal_those_recorded_from_each_of_the_organisers_scripts(tmp_path, edition):
    rows = [row for row in csv.DictReader(RECORDED.read_text().splitlines()) if row["edition"] == edition]
    assert_scores_are(rows, our_scores(write_pairs(tmp_path, edition, RECORDED_SEEDS), edition))


def test_every_scorer_that_we_claim_is_checked_against_its_script():
    claimed = {edition.scorer.name for edition in EDITIONS.values() if edition.official_scores}
    assert claimed == {EDITIONS[edition].scorer.name for edition in SCRIPTS}


def plain_grid(mask):
    return Grid(mask.shape[::-1], (1.0, 1.0, 1.0), (0, 0, 0), tuple(np.eye(3).ravel()))


def test_a_distant_speck_halves_the_score_only_before_2024():
    reference = np.zeros((20, 20, 50), np.uint8)
    reference[5:15, 5:15, 5:15] = 3
    prediction = reference.copy()
    prediction[10, 10, 40:45] = 3
    for edition, expected in {"2023": 0.5, "2024-gli": 1, "2024-ped": 1}.items():
        assert score_case(prediction, reference, plain_grid(reference), EDITIONS[edition])["WT"].lesion_dice == expected


def test_a_blob_over_many_lesions_equals_the_plain_algorithm():
    """Most of such a blob's surface is ruled out before it is measured."""
    random, reference = np.random.default_rng(0), np.zeros((40, 44, 48), np.uint8)
    for corner in random.integers(2, 36, (8, 3)):
        reference[tuple(slice(start, start + random.integers(2, 6)) for start in corner)] = 3
    field = ndimage.gaussian_filter(random.normal(size=reference.shape), 3)
    prediction = 3 * (field > np.quantile(field, 0.4)).astype(np.uint8)
    ours = score_case(prediction, reference, plain_grid(reference), EDITIONS["2023-met"])["ET"]
    expected = plain_scores(prediction > 0, reference > 0, (1, 1, 1), 1, 2)
    assert (ours.dice, ours.hd95, ours.lesion_dice, ours.lesion_hd95) == pytest.approx(expected, abs=1e-9)


def test_memory_does_not_grow_with_lesions_times_components():
    prediction, reference = np.zeros((2, 80, 80, 80), np.uint8)
    prediction[::2, ::2, ::2] = 3
    for z in range(3):
        reference[z::8, ::8, ::8] = 3
    tracemalloc.start()
    scores = score_case(prediction, reference, plain_grid(reference), EDITIONS["2023-met"])["ET"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Each of 1,000 lesions of 3 voxels holds 2 of the 64,000 specks.
    assert scores.lesion_dice == pytest.approx(1000 * (2 * 2 / 5) / (1000 + 62_000))
    assert peak < 150e6


def test_empty_masks():
    mask, _, grid = scattered_pair(0)
    assert score_case(mask * 0, mask * 0, grid, EDITIONS["2023"])["WT"][:6] == (1, 1, 1, 0, 1, 0)
    assert score_case(mask, mask * 0, grid, EDITIONS["2023"])["WT"][:6] == (0, 0, 0, 374, 0, 374)
    assert score_case(mask * 0, mask, grid, EDITIONS["2024-gli"])["WT"] == (0, 0, 0, 337, 0, 337, 0, 0)


def test_overlap_from_counts():
    # 3 true positives, 1 false positive, 5 false negatives
    overlap = Overlap(predicted=4, reference=8, shared=3)
    assert (overlap.dice, overlap.iou, overlap.volume_similarity) == pytest.approx((6 / 12, 3 / 9, 1 - 4 / 12))


def test_region_dice_follows_a_dataset_json():
    description = {"labels": {"background": 0, "whole": [1, 2], "core": 2, "absent": 3, "ignore": 4}}
    prediction, reference = np.array([1, 2, 2, 0, 2]), np.array([1, 1, 2, 2, 4])
    assert region_dice(prediction, reference, description) == {"whole": 6 / 7, "core": 2 / 4, "absent": 1}


@pytest.mark.parametrize("metric", ["dice", "lesion_dice"])
@pytest.mark.parametrize(("seed", "key"), list(enumerate(["2023", "2023-met", "2024-gli", "2024-ped", "2025-ssa"])))
def test_the_table_of_candidates_equals_applying_the_rules(seed, key, metric):
    (prediction, reference, grid), edition = scattered_pair(seed), EDITIONS[key]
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


@pytest.mark.parametrize("seed", range(20))
def test_hd95_of_a_large_surface_and_a_small_one_equals_the_librarys(seed):
    random, small = np.random.default_rng(seed), np.zeros((30, 34, 38), bool)
    field = ndimage.gaussian_filter(random.normal(size=small.shape), random.uniform(0.5, 4))
    large, spacing = field > np.quantile(field, random.uniform(0.3, 0.9)), random.uniform(0.2, 3, 3)
    small[tuple(slice(start, start + random.integers(1, 8)) for start in random.integers(30, size=3))] = True
    ours = hd95(Surface.of_elements(large, spacing), Surface.of_elements(small, spacing))
    assert ours == pytest.approx(dice_and_hd95(large, small, spacing)[1], abs=1e-9)
