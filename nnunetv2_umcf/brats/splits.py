"""Cross-validation folds that keep each patient's scans together, also after their file is lost."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from nnunetv2_umcf.brats.labels import RECORD_KEY
from nnunetv2_umcf.brats.patients import HOW_TO_NAME_PATIENTS, PATIENT_KEY, patients_of, shared_patients
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import Dataset, has_raw_data, read_json, write_json
from text_priors.errors import name_some

FOLDS = 5
NNUNET_SEED = 12345
# A copy of the folds can lie beside the raw dataset.json. That file names no case, since it goes into every model.
SPLIT_FILE, SPLIT_KEY = "splits_final.json", "umcf_published_split"
Splits = list[dict[str, list[str]]]


def split_by_patient(case_ids: Collection[str], pattern: str | None = None) -> Splits:
    """The content of splits_final.json. It is nnU-Net's own split where each patient has one case.

    Fewer than five patients give a fold each. A single patient is both trained and validated on, as in fold "all".
    """
    patient = patients_of(sorted(case_ids), pattern)
    patients = list(dict.fromkeys(patient.values()))
    order = np.random.RandomState(NNUNET_SEED).permutation(len(patients))
    splits = []
    for fold in np.array_split(order, min(FOLDS, len(patients))):
        held_out = {patients[index] for index in fold}
        validation = [case_id for case_id in patient if patient[case_id] in held_out]
        training = [case_id for case_id in patient if patient[case_id] not in held_out]
        splits.append({"train": training or validation, "val": validation})
    return splits


def write_missing_splits(dataset: Dataset, case_ids: Collection[str]) -> str | None:
    """Write splits_final.json if it is missing, before nnU-Net would split by case. Returns a line for the log."""
    if dataset.splits_file.is_file():
        return None
    splits, origin = _own_splits(dataset, case_ids)
    write_json(splits, dataset.splits_file)
    return f"Wrote {dataset.splits_file}: {origin}."


def require_patients_apart(dataset: Dataset, training: Collection[str], validation: Collection[str]) -> None:
    """Refuse a fold with a patient on both sides. Fold "all", which has the same cases on both, passes."""
    if set(training) == set(validation):
        return
    patients = patients_of({*training, *validation}, _description(dataset).get(PATIENT_KEY))
    if shared := shared_patients(training, validation, patients):
        raise UmcfError(
            f"This fold would train and validate on the same patients ({name_some(shared, 3)}), so its scores would "
            f"be too good. Train only folds that {dataset.splits_file} lists, and in that file keep each patient's "
            f'scans on one side (see docs/brats.md). If the names mean something else, add "{PATIENT_KEY}": '
            f'"EXPRESSION" to the raw dataset.json. {HOW_TO_NAME_PATIENTS}'
        )


def check_splits(dataset: Dataset, case_ids: Collection[str]) -> str:
    """Describe a dataset's folds, or refuse them. Only a published split may leave cases out. Nothing is written."""
    if not dataset.splits_file.is_file():
        origin = _own_splits(dataset, case_ids)[1] if case_ids else "folds by patient"
        return f"none yet; our trainers will write {origin}, but nnU-Net's own would split by case"
    splits = _read_splits(dataset.splits_file)
    for split in splits:
        require_patients_apart(dataset, split["train"], split["val"])
    listed = cases_in(splits)
    unused = [case_id for case_id in case_ids if case_id not in listed]
    if unused and not _held_out_on_purpose(dataset, unused):
        raise UmcfError(
            f"In no fold of {dataset.splits_file}: {name_some(unused)}. Add each to the folds of its patient, there "
            "and in any copy beside the raw dataset.json. To hold cases out on purpose, use umcf convert --split, or "
            "keep such a copy in a dataset that you made yourself."
        )
    return f"{len(splits)} folds of {len(listed)} cases" + (f"; {len(unused)} held out" if unused else "")


def cases_in(splits: Splits) -> set[str]:
    return {case_id for split in splits for case_id in (*split["train"], *split["val"])}


def _own_splits(dataset: Dataset, case_ids: Collection[str]) -> tuple[Splits, str]:
    if copy := _raw_copy(dataset):
        return _read_splits(copy), f"the split in {copy}"
    description = _description(dataset)
    if description.get(SPLIT_KEY):
        raise UmcfError(
            f"{dataset.name} was converted with --split, but {dataset.splits_file} is missing. "
            f"Copy {SPLIT_FILE} there from the raw dataset's folder."
        )
    splits = split_by_patient(case_ids, description.get(PATIENT_KEY))
    patients = set(patients_of(case_ids, description.get(PATIENT_KEY)).values())
    return splits, f"{len(splits)} folds by patient ({len(case_ids)} cases of {len(patients)} patients)"


def _read_splits(path: Path) -> Splits:
    splits = read_json(path)
    if not (isinstance(splits, list) and all(isinstance(s, dict) and {"train", "val"} <= s.keys() for s in splits)):
        raise UmcfError(f'{path} is not a list of folds, each with "train" and "val". Correct it.')
    return splits


def _held_out_on_purpose(dataset: Dataset, case_ids: Collection[str]) -> bool:
    """Without --split, conversion puts every case in a fold, so any other was added later."""
    copy, description = _raw_copy(dataset), _description(dataset)
    if copy is None or (RECORD_KEY in description and not description.get(SPLIT_KEY)):
        return False
    return cases_in(_read_splits(copy)).isdisjoint(case_ids)


def _raw_copy(dataset: Dataset) -> Path | None:
    return path if has_raw_data() and (path := dataset.raw / SPLIT_FILE).is_file() else None


def _description(dataset: Dataset) -> Mapping[str, str]:
    """The raw dataset.json, which users edit, or else nnU-Net's copy."""
    folders = [dataset.raw, dataset.preprocessed] if has_raw_data() else [dataset.preprocessed]
    return next((read_json(path) for folder in folders if (path := folder / "dataset.json").is_file()), {})
