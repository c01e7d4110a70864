"""Several models' scores on the same cases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnunetv2_umcf.brats.editions import Edition
from nnunetv2_umcf.brats.mask_folders import MaskFolder, open_predictions
from nnunetv2_umcf.brats.patients import patients_of
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.evaluation import folds as fold_files
from nnunetv2_umcf.evaluation.evaluate import ScoreTable, score_cases
from nnunetv2_umcf.evaluation.intervals import Interval, paired_interval
from nnunetv2_umcf.files.names import require_folder
from nnunetv2_umcf.files.results import VALIDATION, VALIDATION_WITHOUT_REPORTS
from text_priors.errors import name_some

REPORT_CHOICES = ("both", "with", "without")


class Cell(NamedTuple):
    mean: float
    sd: float  # over cases
    difference: Interval | None  # from the first model


@dataclass(frozen=True)
class Comparison:
    scores: dict[str, ScoreTable]  # by model; the first is the baseline
    edition: Edition
    patients: list[str]  # of each case
    folds: Sequence[int]  # empty for folders of predictions
    unused_folds: Sequence[int]  # finished for some models only

    @property
    def baseline(self) -> ScoreTable:
        return next(iter(self.scores.values()))

    def cell(self, model: str, region: str, metric: str) -> Cell:
        values, difference = self.scores[model].column(region, metric), None
        if self.scores[model] is not self.baseline:
            difference = paired_interval(values, self.baseline.column(region, metric), self.patients)
        return Cell(float(values.mean()), float(values.std(ddof=1)) if values.size > 1 else np.nan, difference)


def compare(
    folders: Sequence[Path],
    *,
    edition: str | None = None,
    reports: str = "both",
    folds: Sequence[int] | None = None,
    references: Path | None = None,
    labels: str | None = None,
    reference_labels: str | None = None,
) -> Comparison:
    """Score model folders out of fold, or folders of predictions against `references`.

    Args:
        reports: which of a text model's two validations to show, one of `REPORT_CHOICES`.
        folds: by default, those that every model has finished.
    """
    names = _short_names(folders)
    rows = [row for name, folder in zip(names, folders, strict=True) for row in _rows(name, folder, reports)]
    finished = [set(fold_files.finished_folds(folder, validation)) for _, folder, validation in rows if validation]
    common = set.intersection(*finished) if finished else set()
    if finished and not (folds or common):
        raise UmcfError("No fold is finished for all of these models. Train the same fold of each.")
    used = sorted(set(folds or common)) if finished else []
    facts = fold_files.edition_of(folders, edition)

    predictions = {
        name: fold_files.out_of_fold(folder, validation, used, facts)
        if validation
        else open_predictions(folder, facts, labels)
        for name, folder, validation in rows
    }
    case_ids = _same_cases(predictions)
    models = [folder for _, folder, validation in rows if validation]
    true = fold_files.references_of((models or folders)[0], facts, references, reference_labels)
    scores = {name: score_cases(masks, true, case_ids) for name, masks in predictions.items()}
    patients = list(patients_of(case_ids, fold_files.patient_pattern(folders[0])).values())
    return Comparison(scores, facts, patients, used, [] if folds else sorted(set().union(*finished) - common))


def _rows(name: str, folder: Path, reports: str) -> Iterator[tuple[str, Path, str | None]]:
    """Each row's name, its folder, and which validation of a model it shows."""
    require_folder(folder)
    if not fold_files.is_model(folder):
        yield name, folder, None
    elif not fold_files.uses_reports(folder):
        yield name, folder, VALIDATION
    else:
        if reports != "without":
            yield f"{name}, with reports", folder, VALIDATION
        if reports != "with":
            yield f"{name}, no reports", folder, VALIDATION_WITHOUT_REPORTS


def _short_names(folders: Sequence[Path]) -> list[str]:
    """The trainers' names, or as much more of the paths as tells them apart."""
    paths = [folder.resolve() for folder in folders]
    for names in (
        [path.name.split("__")[0] for path in paths],
        [path.name for path in paths],
        [f"{path.parent.name}/{path.name}" for path in paths],
        [str(path) for path in paths],
    ):
        if len(set(names)) == len(names):
            return names
    raise UmcfError("A folder is named twice. Name each model once.")


def _same_cases(predictions: dict[str, MaskFolder]) -> list[str]:
    first, *others = predictions.values()
    for masks in others:
        if unpaired := sorted(first.paths.keys() ^ masks.paths.keys()):
            raise UmcfError(
                f"{first.folder} and {masks.folder} do not hold the same cases: only one has {name_some(unpaired)}. "
                "A paired comparison needs models with the same splits_final.json, or predictions of the same images."
            )
    return sorted(first.paths)
