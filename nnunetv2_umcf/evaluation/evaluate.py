"""Scoring a folder of predictions, a few cases in memory at a time."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nnunetv2_umcf.brats.editions import Edition, find_edition
from nnunetv2_umcf.brats.mask_folders import MaskFolder, open_predictions, open_references
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.evaluation.folds import validated_cases
from nnunetv2_umcf.evaluation.scores import METRICS, CaseScores, score_case, worst_scores
from nnunetv2_umcf.files.batch import map_cases
from nnunetv2_umcf.files.grid import Grid
from nnunetv2_umcf.files.volumes import read_header
from text_priors.errors import name_some

MISSING_CHOICES = ("refuse", "worst", "skip")
MEAN = "Mean"  # over WT, TC and ET, as the papers average them; MEN-RT has one region only
_AVERAGED = ("WT", "TC", "ET")


@dataclass(frozen=True)
class ScoreTable:
    cases: dict[str, CaseScores]
    edition: Edition

    @property
    def regions(self) -> list[str]:
        return [*next(iter(self.cases.values())), MEAN]

    def column(self, region: str, metric: str) -> np.ndarray:
        """One value for each case."""
        scored = list(self.edition.region_values)
        averaged = [name for name in scored if name in _AVERAGED] or scored
        parts, index = averaged if region == MEAN else [region], METRICS.index(metric)
        return np.mean([[case[part][index] for part in parts] for case in self.cases.values()], axis=1)


@dataclass(frozen=True)
class Evaluation:
    scores: ScoreTable
    predictions: MaskFolder
    references: MaskFolder
    without_prediction: list[str]
    without_reference: list[str]


def evaluate(
    predictions: Path,
    references: Path,
    edition: str,
    *,
    missing: str = "refuse",
    labels: str | None = None,
    reference_labels: str | None = None,
) -> Evaluation:
    """Score every reference case; for a fold's validation folder, every case of that fold.

    Args:
        missing: what to do about a reference without a prediction, one of `MISSING_CHOICES`.
    """
    facts = find_edition(edition)
    predicted = open_predictions(predictions, facts, labels)
    true = open_references(references, facts, reference_labels)
    of_fold = validated_cases(predictions)
    expected = [case_id for case_id in true.paths if of_fold is None or case_id in of_fold]
    paired = [case_id for case_id in expected if case_id in predicted.paths]
    absent = [case_id for case_id in expected if case_id not in predicted.paths]
    if not paired:
        raise UmcfError(
            f"No prediction ({name_some(predicted.paths, 3)}) is named like a reference ({name_some(true.paths, 3)}). "
            "Check both folders, and name each prediction <case>.nii.gz."
        )
    if absent and missing == "refuse":
        raise UmcfError(
            f"{len(absent)} of {len(expected)} cases have no prediction in {predictions}: {name_some(absent, 50)}. "
            "Predict them, or give them the worst scores with --missing worst, or leave them out with --missing skip."
        )
    cases = score_cases(predicted, true, paired).cases
    if missing == "worst":
        cases |= {case_id: worst_scores(facts, read_header(true.paths[case_id]).grid) for case_id in absent}
        cases = {case_id: cases[case_id] for case_id in expected}
    unmatched = [case_id for case_id in predicted.paths if case_id not in true.paths]
    return Evaluation(ScoreTable(cases, facts), predicted, true, absent, unmatched)


def score_cases(predictions: MaskFolder, references: MaskFolder, case_ids: list[str]) -> ScoreTable:
    def score(case_id: str) -> CaseScores:
        return score_case(*read_pair(predictions, references, case_id), references.edition)

    return ScoreTable(map_cases(score, case_ids, "Scoring"), references.edition)


def read_pair(predictions: MaskFolder, references: MaskFolder, case_id: str) -> tuple[np.ndarray, np.ndarray, Grid]:
    """A case's prediction and reference, in the edition's labels, and the grid that both are on."""
    if case_id not in references.paths:
        raise UmcfError(f"it has no reference mask in {references.folder}. Name the right folder with --references.")
    reference, header = references.read(case_id)
    return predictions.read(case_id, header)[0], reference, header.grid
