"""A download's cases as folds and a test set, with no patient in two of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from nnunetv2_umcf.brats.patients import HOW_TO_NAME_PATIENTS, apparent_series, patients_of, shared_patients
from nnunetv2_umcf.brats.published_split import read_published_split
from nnunetv2_umcf.brats.sources import SourceCase
from nnunetv2_umcf.brats.splits import Splits, cases_in, split_by_patient
from nnunetv2_umcf.errors import UmcfError
from text_priors.errors import name_some


@dataclass(frozen=True)
class Partition:
    cases: dict[str, SourceCase]
    folds: Splits
    patients: int  # of the training cases
    absent: list[str]  # in the published split, but not in the download

    @property
    def training(self) -> list[str]:
        return [case_id for case_id, case in self.cases.items() if not case.is_test]

    @property
    def held_out(self) -> list[str]:
        """Test cases that lay among the training download and could have been trained on."""
        return [case_id for case_id, case in self.cases.items() if case.is_test and case.in_source and case.mask]


def partition(cases: Mapping[str, SourceCase], pattern: str | None, split: Path | None) -> Partition:
    """Make five folds by patient, or take those of `split`, which then decides what is held out."""
    if pattern is None and (series := apparent_series(cases)):
        raise UmcfError(
            f"{' and '.join(next(iter(series.values()))[:2])} look like scans of one patient, which must stay in one "
            f"fold. Say whose scan each is with --patient EXPRESSION. {HOW_TO_NAME_PATIENTS}"
        )
    patients = patients_of(cases, pattern)
    labelled = [case_id for case_id, case in cases.items() if case.mask and case.in_source]
    if split:
        published = read_published_split(split, labelled, pattern)
        folds, absent = published.folds, published.absent
    elif training := [case_id for case_id in labelled if not cases[case_id].is_test]:
        folds, absent = split_by_patient(training, pattern), []
    else:
        raise UmcfError(
            "No complete case is left to train on. Cases in folders named like test or validation are held out; "
            "to train on those, give that folder itself."
        )

    trained = cases_in(folds)
    sides = {"the training and the test cases": (sorted(trained), [name for name in cases if name not in trained])}
    if split:
        sides |= {f"both sides of fold {n} of {split}": (fold["train"], fold["val"]) for n, fold in enumerate(folds)}
    for where, (one, other) in sides.items():
        if shared := shared_patients(one, other, patients):
            raise UmcfError(
                f"One patient is among {where}, so scores would be too good: {name_some(shared)}. Keep each patient's "
                f"scans together. If the names mean something else, give --patient EXPRESSION. {HOW_TO_NAME_PATIENTS}"
            )
    marked = {case_id: replace(case, is_test=case_id not in trained) for case_id, case in cases.items()}
    return Partition(marked, folds, len({patients[case_id] for case_id in trained}), absent)
