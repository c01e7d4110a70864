"""Cross-validation folds that keep each patient's scans together."""

from collections.abc import Iterable

import numpy as np

from nnunetv2_umcf.brats.editions import patient_of

FOLDS = 5
NNUNET_SEED = 12345


def split_by_patient(case_ids: Iterable[str]) -> list[dict[str, list[str]]]:
    """The content of splits_final.json. It is nnU-Net's own split where each patient has one case.

    Fewer than five patients give a fold each. A single patient is both trained and validated on, as in fold "all".
    """
    patient = {case_id: patient_of(case_id).lower() for case_id in sorted(case_ids)}
    patients = list(dict.fromkeys(patient.values()))
    order = np.random.RandomState(NNUNET_SEED).permutation(len(patients))
    splits = []
    for fold in np.array_split(order, min(FOLDS, len(patients))):
        held_out = {patients[index] for index in fold}
        validation = [case_id for case_id in patient if patient[case_id] in held_out]
        training = [case_id for case_id in patient if patient[case_id] not in held_out]
        splits.append({"train": training or validation, "val": validation})
    return splits
