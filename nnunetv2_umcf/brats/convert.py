"""A BraTS download as an nnU-Net dataset."""

import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

import text_priors
from nnunetv2_umcf.brats.editions import Edition, Scheme, check_case_ids, find_edition
from nnunetv2_umcf.brats.labels import RECORD_FORMAT, RECORD_KEY, label_choices, relabel, stated_scheme
from nnunetv2_umcf.brats.mask_folders import MaskFolder
from nnunetv2_umcf.brats.partition import Partition, partition
from nnunetv2_umcf.brats.patients import PATIENT_KEY
from nnunetv2_umcf.brats.sources import SourceCase, find_sources
from nnunetv2_umcf.brats.splits import SPLIT_FILE, SPLIT_KEY, Splits
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import refuse, try_cases
from nnunetv2_umcf.files.datasets import Dataset, dataset_folders, read_json, write_json
from nnunetv2_umcf.files.grid import reorient
from nnunetv2_umcf.files.images import clean_sequences, read_headers, read_mask
from nnunetv2_umcf.files.names import SEQUENCES
from nnunetv2_umcf.files.volumes import Header, copy_compressed, read_header, read_voxels, write_volume
from text_priors.atomic import atomic_path


@dataclass(frozen=True)
class Conversion:
    dataset: Dataset
    edition: Edition
    partition: Partition
    cases_with_label: dict[int, int]  # among the training masks; empty if they were already there
    passed_over: list[Path]
    reports_summary: str | None
    already_there: bool


def convert(
    source: Path,
    edition: str,
    dataset: int,
    reports: Path | None = None,
    test: Path | None = None,
    *,
    labels: str | None = None,
    patient: str | None = None,
    split: Path | None = None,
) -> Conversion:
    """Check every case of a download and write it as dataset number `dataset`, with reports and folds.

    The dataset is built in a hidden folder and appears whole or not at all. Repeating a finished call changes nothing.

    Args:
        labels: what the masks' values mean, if not what the edition's do; see `stated_scheme`.
        patient: a regular expression that finds the patient in a case's name.
        split: a file with a published split.
    """
    facts = find_edition(edition)
    if not 1 <= dataset <= 999:
        raise UmcfError(f"nnU-Net's dataset numbers run from 1 to 999, so {dataset} cannot be used.")
    prefix = f"Dataset{dataset:03d}"
    target = Dataset(f"{prefix}_{facts.title.replace(' ', '')}")
    raw, splits_file = target.raw, target.splits_file

    scheme = stated_scheme(labels, facts) if labels else facts.labels
    passed_over: list[Path] = []
    cases, faults = find_sources(Path(source), Path(test) if test else None, facts, passed_over)
    for folder, in_source in ((source, True), (test, False)):
        if folder and not labels:
            _require_editions_labels({n: c for n, c in cases.items() if c.in_source == in_source}, Path(folder), facts)
    try:
        parts = partition(cases, patient, Path(split) if split else None)
    except UmcfError:
        refuse(faults)  # an incomplete case may be the cause
        raise
    cases, splits = parts.cases, parts.folds
    found = text_priors.read_reports(Path(reports), list(cases)) if reports and cases else None
    texts = found.texts if found else {}
    options = [patient, split and splits, scheme != facts.labels and sorted(scheme.items())]
    description = _dataset_json(facts, len(parts.training), _fingerprint(cases, texts, options))
    description |= {key: value for key, value in {PATIENT_KEY: patient, SPLIT_KEY: bool(split)}.items() if value}
    cases_with_label: dict[int, int] = {}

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
                cases_with_label = _write_cases(cases, texts, facts, scheme, draft, faults)
                if split:
                    write_json(splits, draft / SPLIT_FILE)
                write_json(description, draft / "dataset.json")
                # Before the dataset appears: without this file, nnU-Net would split by case and not by patient.
                write_json(splits, splits_file)
                draft.rename(raw)
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    summary = found.summary() if found else None
    return Conversion(target, facts, parts, cases_with_label, passed_over, summary, already_there)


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


def _fingerprint(cases: Mapping[str, SourceCase], texts: Mapping[str, str], options: list[object]) -> str:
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
    return all(path.exists() for case in cases.values() for path in _targets(case, edition, raw))


def _require_free(prefix: str, splits_file: Path, splits: Splits) -> None:
    for folder in dataset_folders(prefix):
        content = [path for path in folder.iterdir() if not path.name.startswith(".partial-")]
        left_by_a_kill = all(path == splits_file and read_json(path) == splits for path in content)
        if not (folder == splits_file.parent and left_by_a_kill):
            raise UmcfError(
                f"{folder} already has this dataset number, and does not hold what this command would write. "
                "Choose another --dataset, or remove that dataset from nnU-Net's raw, preprocessed and results folders."
            )


def _targets(case: SourceCase, edition: Edition, root: Path) -> list[Path]:
    """The images, then the mask if there is one."""
    part = "Ts" if case.is_test else "Tr"
    images = [root / f"images{part}" / f"{case.case_id}_{n:04d}.nii.gz" for n in range(len(edition.sequences))]
    return [*images, root / f"labels{part}" / f"{case.case_id}.nii.gz"] if case.mask else images


def _write_cases(
    cases: Mapping[str, SourceCase],
    texts: Mapping[str, str],
    edition: Edition,
    scheme: Scheme,
    root: Path,
    faults: list[str],
) -> dict[int, int]:
    """Returns how many training masks hold each of the dataset's labels."""
    remedy = "Check --edition, state the labels with --labels, or correct the mask."

    def write(case_id: str) -> set[int]:
        case, targets = cases[case_id], _targets(cases[case_id], edition, root)
        for path in targets:
            path.parent.mkdir(parents=True, exist_ok=True)
        header = _write_images(case, edition, targets[: len(edition.sequences)])
        if case_id in texts:
            with atomic_path(targets[0].with_name(f"{case_id}.txt")) as draft:
                draft.write_text(texts[case_id], encoding="utf-8")
        if case.mask is None:
            return set()
        mask, _ = read_mask(case.mask, header)
        relabel(mask, scheme, edition.dataset_labels, case.mask, remedy)
        write_volume(mask, header.grid, targets[-1])
        return set(np.unique(mask[mask != 0]).tolist())

    values, case_faults = try_cases(write, cases, "Converting")
    refuse(faults + case_faults)
    training = [values[case_id] for case_id, case in cases.items() if not case.is_test]
    counts = Counter(value for held in training for value in held)
    cases_with_label = {value: counts[value] for value in sorted(edition.dataset_labels)}
    _require_all_labels(cases_with_label, len(training), edition)
    return cases_with_label


def _write_images(case: SourceCase, edition: Edition, targets: list[Path]) -> Header:
    """Copy the sequences where nnU-Net can read them as they are, and otherwise write them on the first one's grid."""
    if edition.stacked_sequences:
        headers = [read_header(case.images[0], volumes=len(SEQUENCES))] * len(SEQUENCES)
        stack = read_voxels(headers[0])
        sequences = [stack[edition.stacked_sequences.index(name)] for name in SEQUENCES]
        names = [f"The {name} in {case.images[0]}" for name in SEQUENCES]
    else:
        headers = read_headers(case.images)
        sequences = [reorient(read_voxels(h), h.grid.orientation, headers[0].grid.orientation) for h in headers]
        names = list(map(str, case.images))
    had_nan = clean_sequences(sequences, names)
    for header, voxels, target in zip(headers, sequences, targets, strict=True):
        if had_nan or header.volumes > 1 or header.grid != headers[0].grid:
            write_volume(voxels.astype(np.float32, copy=False), headers[0].grid, target)
        else:
            copy_compressed(header.path, target)
    return headers[0]


def describe_counts(cases_with_label: Mapping[int, int], edition: Edition) -> str:
    return ", ".join(f"{value} {edition.dataset_labels[value]} in {count}" for value, count in cases_with_label.items())


def _require_all_labels(cases_with_label: Mapping[int, int], masks: int, edition: Edition) -> None:
    # Three-label masks pass every other check of a four-label edition: PED 2023 even has the file names of 2024.
    enough_to_tell = 20
    if cases_with_label.get(4) == 0 and masks >= enough_to_tell:
        raise UmcfError(
            f"None of the {masks} masks holds label 4, which is {edition.labels[4]} in "
            f"{edition.title}. If they have three labels, use --edition 2023."
        )
    for region in edition.regions:
        if not any(cases_with_label[value] for value in region.values(edition.dataset_labels)):
            raise UmcfError(
                f"None of the {masks} training masks holds the {region.long_name} ({region.name}), so it cannot be "
                f"learnt. They hold {describe_counts(cases_with_label, edition)}. Add cases that have it, check "
                f"--edition, or state what the values mean: {label_choices(edition, '--labels')}."
            )
