"""From the trainings' results to a study's tables."""

import numpy as np
import torch
from scipy import stats

from nnunetv2_umcf.study.costs import PeakOfTensors
from nnunetv2_umcf.study.figures import typical_cases
from nnunetv2_umcf.study.models import MODELS, Run
from nnunetv2_umcf.study.results import Results
from nnunetv2_umcf.study.tables import study_markdown

CASES, REGIONS = [f"case{number:02d}" for number in range(40)], ["WT", "TC", "ET", "RC"]
PATIENTS = dict(zip(CASES, CASES, strict=True))
COSTS = {"device": "abacus", "parameters": 3e6, "patch_bytes": 5e8, "patch_seconds": 0.25}


def result(cases=CASES, **shared):
    """Each mask has 1000 voxels, of which `shared` are in its reference of 1000."""
    overlaps = {
        condition: {
            case: {region: [1000, 1000, int(count)] for region, count in zip(REGIONS, counts, strict=True)}
            for case, counts in zip(cases, each, strict=False)
        }
        for condition, each in shared.items()
    }
    return {"overlaps": overlaps, "costs": {**COSTS, "case_seconds": 7, "training_seconds": 90}, "doubtful": []}


def cells(text, heading, name):
    section = text.split(f"## {heading}")[1]
    line = next(line for line in section.splitlines() if line.startswith("|") and line.split("|")[1].strip() == name)
    return [cell.strip() for cell in line.split("|")[2:-1]]


def numbers(cell):
    return [float(number.strip("[],")) for number in cell.split()]


def bootstrap(values):
    return [values.mean(), *stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval]


def test_seeds_are_averaged_cases_paired_and_groups_kept_apart():
    stock, first, second, without_text, ablated = counts = np.random.default_rng(0).integers(500, 1000, (5, 40, 4))
    finished = {
        Run("UMCF", "", 0, "all"): result(true=first, none=without_text[:10]),  # ten cases have a report
        Run("UMCF", "", 1, "all"): result(true=second, none=without_text[:10]),
        Run("stock", "", 0, "all"): result(true=stock),
        Run("UMCF_noS", "", 0, "all"): result(true=ablated),
    }
    text = study_markdown(Results.of(finished, PATIENTS), {"near": CASES[:25], "far": CASES[25:]})
    stock, first, second, without_text, ablated = counts[..., :3].mean(2) / 1000  # the cavity is not in the mean
    umcf = (first + second) / 2

    *regions, mean, by_seed = cells(text, "Dice\n", "UMCF")
    np.testing.assert_allclose(np.float64(regions), counts[1:3].mean((0, 1)) / 1000, atol=6e-4)
    np.testing.assert_allclose(numbers(mean), bootstrap(umcf), atol=0.003)
    assert by_seed == f"{first.mean():.3f}, {second.mean():.3f}"
    for cell, cases in zip(cells(text, "What", "Everything"), np.s_[:, :25, 25:], strict=True):
        np.testing.assert_allclose(numbers(cell), bootstrap((umcf - stock)[cases]), atol=0.004)
    of_all, _, of_far = cells(text, "What", "The text")
    np.testing.assert_allclose(numbers(of_all)[0], (umcf - without_text)[:10].mean(), atol=6e-4)
    assert of_far == "–"
    against_umcf = cells(text, "Ablations", "UMCF without the spatial stream")[-1]
    np.testing.assert_allclose(numbers(against_umcf), bootstrap(ablated - umcf), atol=0.004)
    iou = counts[0] / (2000 - counts[0])
    np.testing.assert_allclose(np.float64(cells(text, "Dice, ", "Stock nnU-Net")[4:8]), iou.mean(0), atol=6e-4)
    assert cells(text, "Parameters", "UMCF") == ["3.00", "500", "250", "7.0", "1.5"]


def test_a_model_counts_once_all_its_folds_are_finished_and_the_figure_spans_the_ranks():
    rising = np.arange(40 * 4).reshape(40, 4)
    finished = {
        Run("stock", "", 0, "0"): result(CASES[:20], true=rising[:20]),
        Run("stock", "", 0, "1"): result(CASES[20:], true=rising[20:]),
        Run("UMCF", "", 0, "0"): result(CASES[:20], true=rising[:20]),
    }
    results = Results.of(finished, PATIENTS)
    assert [row.model for row in results.overlaps] == ["stock"]
    assert list(typical_cases(results)) == ["case00", "case13", "case26", "case39"]


def test_every_model_has_equal_steps_and_a_name_of_its_own():
    runs = [Run(model, "", 0, "all") for model in MODELS]
    runs += [Run("UMCF", change, 0, "all") for change in ("warm_start=/a__b/c", "warm_start=/a/b__c")]
    epochs = {run.model: run.settings(40, small_transformers=False)["epochs"] for run in runs}
    assert epochs == dict.fromkeys(MODELS, "40") | {"UMCF-half": "20"}
    assert len({run.name for run in runs}) == len(runs)
    assert not any("/" in run.name or "__" in run.name for run in runs)


def test_peak_memory_counts_what_is_held_at_once():
    with PeakOfTensors() as tensors:
        kept = torch.zeros(1000)
        for _ in range(3):
            kept.view(10, 100).add_(torch.ones(2000)[:1000].view(10, 100))
    assert tensors.peak == 4 * 3000
