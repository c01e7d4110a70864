"""Choosing post-processing rules on predictions of cases that the model has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from nnunetv2_umcf.brats.editions import REGIONS, Edition
from nnunetv2_umcf.brats.mask_folders import MaskFolder, open_predictions
from nnunetv2_umcf.brats.rules import Parts, Rules
from nnunetv2_umcf.brats.splits import split_by_patient
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.evaluation import folds as fold_files
from nnunetv2_umcf.evaluation.evaluate import ScoreTable, read_pair
from nnunetv2_umcf.evaluation.lesions import Matching, find_lesions
from nnunetv2_umcf.evaluation.overlap import Overlap, region_mask
from nnunetv2_umcf.evaluation.scores import CaseScores, crop_together, score_case
from nnunetv2_umcf.files.batch import map_cases
from nnunetv2_umcf.files.grid import Grid
from nnunetv2_umcf.files.results import VALIDATION, VALIDATION_WITHOUT_REPORTS

FIT_METRICS = ("dice", "lesion_dice")
COMPONENT_LIMITS_MM3 = (0, 10, 25, 50, 100, 250, 500)
TOTAL_ET_LIMITS_MM3 = (0, 50, 100, 200, 300, 500, 750, 1000)
CANDIDATES = [Rules(*limits) for limits in product(*[COMPONENT_LIMITS_MM3] * 3, TOTAL_ET_LIMITS_MM3)]


@dataclass(frozen=True)
class Fit:
    rules: Rules
    metric: str
    held_out_gain: float  # in `metric`, where each fifth of the patients gets the rules that suit the others best
    before: ScoreTable
    after: ScoreTable
    predictions: MaskFolder
    folds: Sequence[int]  # empty for a folder of predictions


def fit_rules(
    folder: Path,
    *,
    edition: str | None = None,
    metric: str | None = None,
    folds: Sequence[int] | None = None,
    references: Path | None = None,
    labels: str | None = None,
    reference_labels: str | None = None,
) -> Fit:
    """Find the rules with the best mean over the edition's regions, or none if they do not help held-out cases.

    `folder` is a model's, or holds predictions such as an ensemble's. A text model is fitted on its predictions
    without reports, because the cases of a submission have none.
    """
    facts = fold_files.edition_of([folder], edition)
    metric = metric or facts.fitted_by
    if fold_files.is_model(folder):
        validation = VALIDATION_WITHOUT_REPORTS if fold_files.uses_reports(folder) else VALIDATION
        folds = sorted(set(folds)) if folds else fold_files.finished_folds(folder, validation)
        predicted = fold_files.out_of_fold(folder, validation, folds, facts)
    else:
        folds, predicted = [], open_predictions(folder, facts, labels)
    true = fold_files.references_of(folder, facts, references, reference_labels)
    splits = split_by_patient(predicted.paths, fold_files.patient_pattern(folder))
    if len(splits) < 2:
        raise UmcfError(f"{predicted.folder} holds one patient, too few to fit rules on. Let more folds finish.")

    def try_rules(case_id: str) -> np.ndarray:
        return candidate_scores(*read_pair(predicted, true, case_id), facts, metric)

    tried = map_cases(try_rules, sorted(predicted.paths), "Trying rules")

    def best_for(case_ids: Sequence[str]) -> int:
        # The candidates start with the mildest, so a tie goes to the one that removes least.
        return int(np.argmax(sum((tried[case_id] for case_id in case_ids), np.zeros(len(CANDIDATES))).round(9)))

    choices = [(split["val"], best_for(split["train"])) for split in splits]
    gain = float(np.mean([tried[case][choice] - tried[case][0] for cases, choice in choices for case in cases]))
    rules = CANDIDATES[best_for(list(tried))] if gain > 0 else Rules()

    def score(case_id: str) -> tuple[CaseScores, CaseScores]:
        prediction, reference, grid = read_pair(predicted, true, case_id)
        before = score_case(prediction, reference, grid, facts)
        cleaned = rules.apply(prediction, facts.labels, grid.voxel_mm3)
        return before, before if np.array_equal(cleaned, prediction) else score_case(cleaned, reference, grid, facts)

    scores = map_cases(score, tried, "Scoring")
    before, after = (ScoreTable({case_id: pair[side] for case_id, pair in scores.items()}, facts) for side in (0, 1))
    return Fit(rules, metric, gain, before, after, predicted, folds)


def candidate_scores(
    prediction: np.ndarray, reference: np.ndarray, grid: Grid, edition: Edition, metric: str
) -> np.ndarray:
    """The mean of `metric` over the edition's regions under each of `CANDIDATES`.

    Most candidates do the same to a given region, so each distinct outcome is scored once.
    """
    prediction, reference = crop_together(prediction, reference, edition)
    parts, voxel_mm3 = Parts.of(prediction, edition.labels), grid.voxel_mm3
    outcomes = np.array([rules.labels_for(parts, voxel_mm3) for rules in CANDIDATES])

    def scores_of(region: str) -> list[float]:
        true = find_lesions(reference, region, edition, voxel_mm3, predicted=False)
        values = edition.region_values[region]

        def score(mask: np.ndarray) -> float:
            if metric == "dice":
                return Overlap.of(region_mask(mask, values), true.inside).dice
            predicted = find_lesions(mask, region, edition, voxel_mm3, predicted=True)
            return Matching.of(predicted, true, region, edition, voxel_mm3).lesion_dice

        deciding = [region, *edition.scorer.rule_for(region).joined_by]
        members = np.hstack([region_mask(outcomes, REGIONS[name].values(edition.labels)) for name in deciding])
        keys = [row.tobytes() for row in np.packbits(members, axis=1)]
        scores = {key: score(parts.painted(labels)) for key, labels in dict(zip(keys, outcomes, strict=True)).items()}
        return [scores[key] for key in keys]

    return np.mean([scores_of(region) for region in edition.region_values], axis=0)
