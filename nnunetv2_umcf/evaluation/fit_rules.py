"""Choosing post-processing rules on a model's out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from nnunetv2_umcf.brats.editions import Edition
from nnunetv2_umcf.brats.mask_folders import MaskFolder
from nnunetv2_umcf.brats.postprocess import NESTED_REGIONS, Rules
from nnunetv2_umcf.brats.splits import split_by_patient
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.evaluation import folds as fold_files
from nnunetv2_umcf.evaluation.evaluate import ScoreTable, read_pair
from nnunetv2_umcf.evaluation.lesions import Matching
from nnunetv2_umcf.evaluation.overlap import region_mask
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
    folds: Sequence[int]


def fit_rules(
    model: Path,
    *,
    edition: str | None = None,
    metric: str | None = None,
    folds: Sequence[int] | None = None,
    references: Path | None = None,
) -> Fit:
    """Find the rules with the best mean over WT, TC and ET, or none if that choice does not help held-out cases.

    A text model is fitted on its predictions without reports, because the cases of a submission have none.
    """
    validation = VALIDATION_WITHOUT_REPORTS if fold_files.uses_reports(model) else VALIDATION
    folds = sorted(set(folds)) if folds else fold_files.finished_folds(model, validation)
    facts = fold_files.edition_of([model], edition)
    metric = metric or facts.ranked_by
    predicted = fold_files.out_of_fold(model, validation, folds, facts)
    true = fold_files.references_of(model, facts, references)
    splits = split_by_patient(predicted.paths)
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
    before, after = (ScoreTable({case_id: pair[side] for case_id, pair in scores.items()}) for side in (0, 1))
    return Fit(rules, metric, gain, before, after, predicted, folds)


def candidate_scores(
    prediction: np.ndarray, reference: np.ndarray, grid: Grid, edition: Edition, metric: str
) -> np.ndarray:
    """The mean of `metric` over WT, TC and ET under each of `CANDIDATES`.

    Rules remove whole components, so one table of components per region gives every score without another mask.
    """
    prediction, reference = crop_together(prediction, reference)
    total = np.zeros([len(COMPONENT_LIMITS_MM3)] * 3 + [len(TOTAL_ET_LIMITS_MM3)])
    # `kept` gains an axis of limits with each region; its last axis is that region's components.
    kept, outer_components = np.ones(1, bool), np.ones_like(prediction)
    for region in NESTED_REGIONS:
        values = region.values(edition.labels)
        inside = region_mask(prediction, values)
        matching = Matching.of(inside, region_mask(reference, values), grid.voxel_mm3, edition.lesion_rule)
        parents = np.zeros_like(matching.component_voxels)
        parents[matching.components[inside] - 1] = outer_components[inside] - 1
        large_enough = matching.component_voxels * grid.voxel_mm3 >= np.array(COMPONENT_LIMITS_MM3)[:, None]
        kept, outer_components = kept[..., None, parents] & large_enough, matching.components
        score = getattr(matching, metric)
        scores = score(kept).reshape(kept.shape[:-1] + (1,) * (total.ndim - kept.ndim + 1))
        if region is NESTED_REGIONS[-1]:
            too_little = (kept @ matching.component_voxels)[..., None] * grid.voxel_mm3 < TOTAL_ET_LIMITS_MM3
            scores = np.where(too_little, score(np.zeros_like(parents, bool)), scores)
        total += scores
    return total.ravel() / len(NESTED_REGIONS)
