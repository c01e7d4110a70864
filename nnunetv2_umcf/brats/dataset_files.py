"""Checking a download's cases while they are written as the images, masks and reports of an nnU-Net dataset."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nnunetv2_umcf.brats.editions import Edition, Scheme
from nnunetv2_umcf.brats.labels import label_choices, relabel
from nnunetv2_umcf.brats.sources import SourceCase
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import refuse, try_cases
from nnunetv2_umcf.files.cases import given_files
from nnunetv2_umcf.files.grid import reorient
from nnunetv2_umcf.files.images import clean_sequences, read_headers, read_mask, require_itk_reads
from nnunetv2_umcf.files.names import SEQUENCES
from nnunetv2_umcf.files.volumes import Header, copy_compressed, read_header, read_voxels, write_volume
from nnunetv2_umcf.scans.background import clear_background
from nnunetv2_umcf.scans.survey import Survey
from text_priors import Reports, copy_report

DOUBTS_FILE = "doubtful_scans.txt"


@dataclass(frozen=True)
class Written:
    """What writing the cases showed."""

    cases_with_label: dict[int, int] = field(default_factory=dict)  # among the training masks
    cleared: list[str] = field(default_factory=list)  # the cases whose background was set to 0
    doubts: list[str] = field(default_factory=list)
    absent: dict[str, list[str]] = field(default_factory=dict)  # the sequences of each case that lacks some


def targets_of(case: SourceCase, edition: Edition, root: Path) -> list[Path]:
    """The images, then the mask if there is one."""
    part = "Ts" if case.is_test else "Tr"
    images = [root / f"images{part}" / f"{case.case_id}_{n:04d}.nii.gz" for n in range(len(edition.sequences))]
    return [*images, root / f"labels{part}" / f"{case.case_id}.nii.gz"] if case.mask else images


def write_cases(
    cases: Mapping[str, SourceCase],
    reports: Reports,
    edition: Edition,
    scheme: Scheme,
    root: Path,
    *,
    known_faults: list[str],
    trust: bool,
    may_lack: bool,
) -> Written:
    """Write all cases under `root`, and then refuse their faults together with `known_faults`.

    Only the training cases are compared with one another. Prediction compares the others with the model's record.
    """
    survey, cleared, absent = Survey(edition.sequences), set(), {}
    remedy = "Check --edition, state the labels with --labels, or correct the mask."

    def write(case_id: str) -> set[int]:
        case, targets = cases[case_id], targets_of(cases[case_id], edition, root)
        for path in targets:
            path.parent.mkdir(parents=True, exist_ok=True)
        image, headers, had_nan = _read_images(case, edition, may_lack)
        first = next(filter(None, headers))
        grid, changed = first.grid, clear_background(image)
        if may_lack and (
            lacking := [name for name, own in zip(edition.sequences, image, strict=True) if not own.any()]
        ):
            absent[case_id] = lacking
        for voxels, header, was_cleared, target in zip(image, headers, changed, targets, strict=False):
            if had_nan or was_cleared or header is None or header.volumes > 1 or header.grid != grid:
                write_volume(voxels, grid, target)
            else:
                copy_compressed(header.path, target)
        if any(changed):
            cleared.add(case_id)
        if not case.is_test:
            survey.add(case_id, image, grid)
        copy_report(reports, case_id, targets[0].parent)
        if case.mask is None:
            return set()
        mask, _ = read_mask(case.mask, first)
        relabel(mask, scheme, edition.dataset_labels, case.mask, remedy)
        write_volume(mask, grid, targets[-1])
        return set(np.unique(mask[mask != 0]).tolist())

    values, faults = try_cases(write, cases, "Converting")
    refusals, doubts = survey.verdict(trust=trust)
    refuse(known_faults + faults + refusals)
    training = [values[case_id] for case_id, case in cases.items() if not case.is_test]
    counts = Counter(value for held in training for value in held)
    cases_with_label = {value: counts[value] for value in sorted(edition.dataset_labels)}
    _require_all_labels(cases_with_label, len(training), edition)
    if doubts:
        (root / DOUBTS_FILE).write_text("".join(f"{doubt}\n" for doubt in doubts), encoding="utf-8")
    return Written(cases_with_label, sorted(cleared), doubts, dict(sorted(absent.items())))


def describe_counts(cases_with_label: Mapping[int, int], edition: Edition) -> str:
    return ", ".join(f"{value} {edition.dataset_labels[value]} in {count}" for value, count in cases_with_label.items())


def _read_images(case: SourceCase, edition: Edition, may_lack: bool) -> tuple[np.ndarray, list[Header | None], bool]:
    """Float (channels, z, y, x) on the first sequence's grid, each channel's header, and whether NaN was set to 0."""
    headers: list[Header | None]
    if edition.stacked_sequences:
        stack = read_header(case.images[0], volumes=len(SEQUENCES))
        order = [edition.stacked_sequences.index(name) for name in SEQUENCES]
        image, headers = read_voxels(stack)[order].astype(np.float32, copy=False), [stack] * len(SEQUENCES)
        names = [f"The {name} in {case.images[0]}" for name in SEQUENCES]
    else:
        first, *_ = given = read_headers(case.images)
        require_itk_reads(given)
        header_of = dict(zip(given_files(case.images), given, strict=True))
        headers, names = [header_of.get(path) for path in case.images], list(map(str, case.images))
        image = np.zeros((len(headers), *first.shape), np.float32)
        for channel, header in zip(image, headers, strict=True):
            if header:
                channel[...] = reorient(read_voxels(header), header.grid.orientation, first.grid.orientation)
    had_nan = clean_sequences(image, names, may_lack=may_lack)
    if may_lack and not image.any():
        raise UmcfError("Every sequence is absent or 0 everywhere. Add one, or move the case away.")
    return image, headers, had_nan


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
