"""A BraTS download as an nnU-Net dataset."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

import text_priors
from nnunetv2_umcf.brats.editions import Edition, find_edition, patient_of
from nnunetv2_umcf.brats.labels import RECORD_FORMAT, RECORD_KEY, relabel
from nnunetv2_umcf.brats.sources import SourceCase, find_sources
from nnunetv2_umcf.brats.splits import split_by_patient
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
    training_cases: int
    test_cases: int
    patients: int
    folds: int
    reports_summary: str | None
    already_there: bool


def convert(
    source: Path, edition: str, dataset: int, reports: Path | None = None, test: Path | None = None
) -> Conversion:
    """Check every case of a download and write it as dataset number `dataset`, with reports and folds.

    The dataset is built in a hidden folder and appears whole or not at all. Repeating a finished call changes nothing.
    """
    facts = find_edition(edition)
    if not 1 <= dataset <= 999:
        raise UmcfError(f"nnU-Net's dataset numbers run from 1 to 999, so {dataset} cannot be used.")
    prefix = f"Dataset{dataset:03d}"
    target = Dataset(f"{prefix}_{facts.title.replace(' ', '')}")
    raw, splits_file = target.raw, target.splits_file

    cases, faults = find_sources(Path(source), Path(test) if test else None, facts)
    found = text_priors.read_reports(Path(reports), list(cases)) if reports and cases else None
    texts = found.texts if found else {}
    training = [case_id for case_id, case in cases.items() if not case.is_test]
    splits = split_by_patient(training) if training else []
    description = _dataset_json(facts, len(training), _fingerprint(cases, texts))

    raw.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(raw.parent / f".{prefix}.lock").acquire(blocking=False)
    except Timeout:
        raise UmcfError(f"Another `umcf convert` is writing dataset {dataset}. Wait for it to end.") from None
    with lock:
        already_there = not faults and _is_finished(raw, description, cases)
        if already_there:
            if not splits_file.exists():
                write_json(splits, splits_file)
        else:
            _require_free(prefix, splits_file, splits)
            draft = raw.parent / f".partial-{prefix}"
            shutil.rmtree(draft, ignore_errors=True)
            try:
                _write_cases(cases, texts, facts, draft, faults)
                write_json(description, draft / "dataset.json")
                # Before the dataset appears: without this file, nnU-Net would split by case and not by patient.
                write_json(splits, splits_file)
                draft.rename(raw)
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    patients = len(set(map(patient_of, training)))
    summary = found.summary() if found else None
    tests = len(cases) - len(training)
    return Conversion(target, facts, len(training), tests, patients, len(splits), summary, already_there)


def _dataset_json(edition: Edition, training_cases: int, fingerprint: str) -> dict[str, Any]:
    scheme = edition.dataset_labels
    value_of = {tissue: value for value, tissue in scheme.items()}
    return {
        "channel_names": {str(number): name for number, name in enumerate(SEQUENCES)},
        "labels": {"background": 0, **{region.long_name: region.values(scheme) for region in edition.regions}},
        "regions_class_order": [value_of[region.painted_as] for region in edition.regions],
        "numTraining": training_cases,
        "file_ending": ".nii.gz",
        "overwrite_image_reader_writer": "SimpleITKIOWithReorient",
        RECORD_KEY: {"format": RECORD_FORMAT, "edition": edition.key, "source_fingerprint": fingerprint},
    }


def _fingerprint(cases: Mapping[str, SourceCase], texts: Mapping[str, str]) -> str:
    """Tells the same command, run again, from one with other input."""
    listing = [
        [case_id, case.is_test, texts.get(case_id), [(s.st_size, s.st_mtime_ns) for s in map(Path.stat, case.files)]]
        for case_id, case in cases.items()
    ]
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()


def _is_finished(raw: Path, description: dict[str, Any], cases: Mapping[str, SourceCase]) -> bool:
    stored = raw / "dataset.json"
    if not stored.is_file() or read_json(stored).get(RECORD_KEY) != description[RECORD_KEY]:
        return False
    return all(path.exists() for case in cases.values() for path in _targets(case, raw))


def _require_free(prefix: str, splits_file: Path, splits: list[dict[str, list[str]]]) -> None:
    for folder in dataset_folders(prefix):
        content = [path for path in folder.iterdir() if not path.name.startswith(".partial-")]
        left_by_a_kill = all(path == splits_file and read_json(path) == splits for path in content)
        if not (folder == splits_file.parent and left_by_a_kill):
            raise UmcfError(
                f"{folder} already has this dataset number, and does not hold what this command would write. "
                "Choose another --dataset, or remove that dataset from nnU-Net's raw, preprocessed and results folders."
            )


def _targets(case: SourceCase, root: Path) -> list[Path]:
    """The four images, then the mask if there is one."""
    part = "Ts" if case.is_test else "Tr"
    images = [root / f"images{part}" / f"{case.case_id}_{number:04d}.nii.gz" for number in range(len(SEQUENCES))]
    return [*images, root / f"labels{part}" / f"{case.case_id}.nii.gz"] if case.mask else images


def _write_cases(
    cases: Mapping[str, SourceCase], texts: Mapping[str, str], edition: Edition, root: Path, faults: list[str]
) -> None:
    def write(case_id: str) -> set[int]:
        case, targets = cases[case_id], _targets(cases[case_id], root)
        for path in targets:
            path.parent.mkdir(parents=True, exist_ok=True)
        header = _write_images(case, edition, targets[: len(SEQUENCES)])
        if case_id in texts:
            with atomic_path(targets[0].with_name(f"{case_id}.txt")) as draft:
                draft.write_text(texts[case_id], encoding="utf-8")
        if case.mask is None:
            return set()
        mask, _ = read_mask(case.mask, header)
        relabel(mask, edition.labels, edition.dataset_labels, case.mask, "Check --edition, or correct the mask.")
        write_volume(mask, header.grid, targets[-1])
        return set(np.unique(mask[mask != 0]).tolist())

    values, case_faults = try_cases(write, cases, "Converting")
    refuse(faults + case_faults)
    _require_all_labels([values[case_id] for case_id, case in cases.items() if case.mask], edition)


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


def _require_all_labels(values_per_mask: list[set[int]], edition: Edition) -> None:
    """Three-label masks pass every other check of a four-label edition: PED 2023 even has the file names of 2024."""
    enough_to_tell = 20
    if len(edition.labels) == 4 and len(values_per_mask) >= enough_to_tell and not any(4 in v for v in values_per_mask):
        raise UmcfError(
            f"None of the {len(values_per_mask)} masks holds label 4, which is {edition.labels[4]} in "
            f"{edition.title}. If they have three labels, use --edition 2023."
        )
