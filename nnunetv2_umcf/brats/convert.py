"""A BraTS download as an nnU-Net dataset."""

import hashlib
import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from nnunetv2_umcf.brats.dataset_files import Written, targets_of, write_cases
from nnunetv2_umcf.brats.editions import Edition, check_case_ids, find_edition
from nnunetv2_umcf.brats.labels import RECORD_FORMAT, RECORD_KEY, stated_scheme
from nnunetv2_umcf.brats.mask_folders import MaskFolder
from nnunetv2_umcf.brats.partition import Partition, partition
from nnunetv2_umcf.brats.patients import PATIENT_KEY
from nnunetv2_umcf.brats.sources import SourceCase, find_sources
from nnunetv2_umcf.brats.splits import SPLIT_FILE, SPLIT_KEY, Splits
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import refuse
from nnunetv2_umcf.files.datasets import Dataset, dataset_folders, read_json, write_json
from text_priors import Reports, ReportSource, read_reports


@dataclass(frozen=True)
class Conversion:
    dataset: Dataset
    edition: Edition
    partition: Partition
    written: Written  # empty if the dataset was already there
    passed_over: list[Path]
    reports_summary: str | None
    already_there: bool


def convert(
    source: Path,
    edition: str,
    dataset: int,
    reports: Path | ReportSource | None = None,
    test: Path | None = None,
    *,
    labels: str | None = None,
    patient: str | None = None,
    split: Path | None = None,
    trust_inputs: bool = False,
    allow_missing: bool = False,
) -> Conversion:
    """Check every case of a download and write it as dataset number `dataset`, with reports and folds.

    The dataset is built in a hidden folder and appears whole or not at all. Repeating a finished call changes nothing.

    Args:
        labels: what the masks' values mean, if not what the edition's do; see `stated_scheme`.
        patient: a regular expression that finds the patient in a case's name.
        split: a file with a published split.
        trust_inputs: only flag the scans that are plainly unlike the others.
        allow_missing: a sequence that has no file, or is 0 everywhere, is absent, and is written as zeros.
    """
    facts = find_edition(edition)
    if not 1 <= dataset <= 999:
        raise UmcfError(f"nnU-Net's dataset numbers run from 1 to 999, so {dataset} cannot be used.")
    prefix = f"Dataset{dataset:03d}"
    target = Dataset(f"{prefix}_{facts.title.replace(' ', '')}")
    raw, splits_file = target.raw, target.splits_file

    scheme = stated_scheme(labels, facts) if labels else facts.labels
    passed_over: list[Path] = []
    cases, faults = find_sources(Path(source), Path(test) if test else None, facts, passed_over, allow_missing)
    for folder, in_source in ((source, True), (test, False)):
        if folder and not labels:
            _require_editions_labels({n: c for n, c in cases.items() if c.in_source == in_source}, Path(folder), facts)
    try:
        parts = partition(cases, patient, Path(split) if split else None)
    except UmcfError:
        refuse(faults)  # an incomplete case may be the cause
        raise
    cases, splits = parts.cases, parts.folds
    found = read_reports(reports, list(cases)) if reports else Reports()
    options = [patient, split and splits, scheme != facts.labels and sorted(scheme.items())]
    description = _dataset_json(facts, len(parts.training), _fingerprint(cases, found.texts, options))
    description |= {key: value for key, value in {PATIENT_KEY: patient, SPLIT_KEY: bool(split)}.items() if value}
    written = Written()

    raw.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(raw.parent / f".{prefix}.lock").acquire(blocking=False)
    except Timeout:
        raise UmcfError(f"Another `umcf convert` is writing dataset {dataset}. Wait for it to end.") from None
    with lock:
        already_there = not faults and _is_finished(raw, description, cases, facts)
        if already_there:
            if not splits_file.exists():
                write_json(splits, splits_file)
        else:
            _require_free(prefix, splits_file, splits)
            draft = raw.parent / f".partial-{prefix}"
            shutil.rmtree(draft, ignore_errors=True)
            try:
                written = write_cases(
                    cases, found, facts, scheme, draft, known_faults=faults, trust=trust_inputs, may_lack=allow_missing
                )
                # nnU-Net's planner restores the folds from this copy. It is needed wherever a split by case differs.
                if split or parts.patients < len(parts.training):
                    write_json(splits, draft / SPLIT_FILE)
                write_json(description, draft / "dataset.json")
                # Before the dataset appears: without this file, nnU-Net would split by case and not by patient.
                write_json(splits, splits_file)
                draft.rename(raw)
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    summary = found.summary() if reports else None
    return Conversion(target, facts, parts, written, passed_over, summary, already_there)


def _require_editions_labels(cases: Mapping[str, SourceCase], folder: Path, edition: Edition) -> None:
    """Without --labels, neither the names nor the shapes may speak against the edition's."""
    check_case_ids(edition, cases)
    masks = {case_id: case.mask for case_id, case in cases.items() if case.mask}
    MaskFolder(folder, masks, edition, edition.labels, f"as in {edition.title}", "--labels").refuse_swapped()


def _dataset_json(edition: Edition, training_cases: int, fingerprint: str) -> dict[str, Any]:
    scheme = edition.dataset_labels
    value_of = {tissue: value for value, tissue in scheme.items()}
    regions = {
        "labels": {"background": 0, **{region.long_name: region.values(scheme) for region in edition.regions}},
        "regions_class_order": [value_of[region.painted_as] for region in edition.regions],
    }
    return {
        "channel_names": {str(number): name for number, name in enumerate(edition.sequences)},
        **(regions if len(scheme) > 1 else {"labels": {"background": 0, edition.regions[0].long_name: 1}}),
        "numTraining": training_cases,
        "file_ending": ".nii.gz",
        "overwrite_image_reader_writer": "SimpleITKIOWithReorient",
        RECORD_KEY: {"format": RECORD_FORMAT, "edition": edition.key, "source_fingerprint": fingerprint},
    }


def _fingerprint(cases: Mapping[str, SourceCase], texts: Mapping[str, str], options: Sequence[object]) -> str:
    """Tells the same command, run again, from one with other input."""
    listing = [
        [case_id, case.is_test, texts.get(case_id), [(s.st_size, s.st_mtime_ns) for s in map(Path.stat, case.files)]]
        for case_id, case in cases.items()
    ]
    return hashlib.sha256(json.dumps([listing, options] if any(options) else listing).encode()).hexdigest()


def _is_finished(raw: Path, description: dict[str, Any], cases: Mapping[str, SourceCase], edition: Edition) -> bool:
    stored = raw / "dataset.json"
    if not stored.is_file() or read_json(stored).get(RECORD_KEY) != description[RECORD_KEY]:
        return False
    return all(path.exists() for case in cases.values() for path in targets_of(case, edition, raw))


def _require_free(prefix: str, splits_file: Path, splits: Splits) -> None:
    for folder in dataset_folders(prefix):
        content = [path for path in folder.iterdir() if not path.name.startswith(".partial-")]
        left_by_a_kill = all(path == splits_file and read_json(path) == splits for path in content)
        if not (folder == splits_file.parent and left_by_a_kill):
            raise UmcfError(
                f"{folder} already has this dataset number, and does not hold what this command would write. "
                "Choose another --dataset, or remove that dataset from nnU-Net's raw, preprocessed and results folders."
            )
