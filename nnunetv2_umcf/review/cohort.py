"""Finding all that is known of a cohort: masks, images, reports, references, and the prediction's own notes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from nnunetv2_umcf.brats.editions import find_edition
from nnunetv2_umcf.brats.mask_folders import dataset_json_of, open_predictions
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.evaluation.folds import validated_cases
from nnunetv2_umcf.files.cases import channel_files, find_masks, refuse_dicom
from nnunetv2_umcf.files.datasets import channel_names, read_json
from nnunetv2_umcf.files.downloads import scan_download
from nnunetv2_umcf.files.names import published_spelling, require_folder, sequence_named
from nnunetv2_umcf.files.results import RECORD
from nnunetv2_umcf.inference.folders import FORMAT
from nnunetv2_umcf.inspection.references import References, ReferenceSource
from nnunetv2_umcf.inspection.regions import Labels
from nnunetv2_umcf.priors import cache_of, unreadable_reports
from text_priors import Reports, ReportSource, TextPriorError, read_reports
from text_priors.choice import Cases, choose_reports
from text_priors.errors import name_some

Files = dict[str, list[Path]]  # by channel, all files that claim to hold it


@dataclass(frozen=True)
class Cohort:
    labels: Labels
    channels: Sequence[str]
    masks: dict[str, Path]
    images: dict[str, Files]
    notes: dict[str, Mapping[str, Any]]  # of predictions.json, which stock nnU-Net does not write
    reports: Reports
    report_faults: dict[str, str]
    references: References | None

    @property
    def case_ids(self) -> list[str]:
        return sorted({*self.masks, *self.images})

    def remarks(self) -> list[str]:
        """What could not be checked, since silence would read as a pass."""
        cases, remarks = self.case_ids, []
        if unrecorded := [case for case in self.masks if "agreement" not in self.notes.get(case, {})]:
            remarks.append(
                f"For {len(unrecorded)} of {len(self.masks)} masks, nothing records whether the scans were doubtful "
                "or the folds and flips agreed. umcf predict records both."
            )
        if self.reports.missing:
            remarks.append(f"{len(self.reports.missing)} of {len(cases)} cases have no report to check the mask by.")
        if lost := [case for case in self.reports.missing if self.notes.get(case, {}).get("origin", {}).get("report")]:
            remarks.append(f"The prediction had reports for {name_some(lost, 3)}. Give the same --reports here.")
        if self.references and (unscored := [case for case in cases if case not in self.references]):
            remarks.append(f"There is no reference, and so no Dice, for {name_some(unscored, 3)}.")
        return remarks


def open_cohort(
    predictions: Path,
    images: Path,
    *,
    reports: ReportSource | None = None,
    references: ReferenceSource | None = None,
    edition: str | None = None,
    labels: str | None = None,
) -> Cohort:
    """No voxel is read yet. A fold's validation folder stands for the cases of that fold only."""
    require_folder(predictions)
    meaning, channels = _labels_and_channels(predictions, edition, labels)
    files = _find_images(images, channels)
    spelt = {published_spelling(case_id): case_id for case_id in files}
    masks = {spelt.get(case_id, case_id): path for case_id, path in find_masks(predictions).items()}
    if not masks.keys() & files.keys():
        raise UmcfError(
            f"No mask in {predictions} ({name_some(masks, 3)}) is named like a case in {images} "
            f"({name_some(files, 3)}). Give the images that were segmented."
        )
    if (of_fold := validated_cases(predictions)) is not None:
        files = {case_id: own for case_id, own in files.items() if published_spelling(case_id) in of_fold}

    truth = References(references, meaning) if references else None
    if truth and not any(case_id in truth for case_id in masks):
        truth.require(masks)
    paths = {case_id: list(chain(*files.get(case_id, {}).values())) for case_id in sorted({*masks, *files})}
    chosen, faults = _find_reports(paths, images, reports)
    return Cohort(meaning, channels, masks, files, _read_notes(predictions), chosen, faults, truth)


def _labels_and_channels(folder: Path, edition: str | None, stated: str | None) -> tuple[Labels, Sequence[str]]:
    description = dataset_json_of(folder)
    dataset_json = read_json(description) if description else None
    labels = Labels.of_dataset(dataset_json) if dataset_json else None
    if labels and dataset_json and not (edition or stated):
        return labels, channel_names(dataset_json)
    known = find_edition(edition) if edition else labels and labels.edition
    if not known:
        raise UmcfError(
            f"Nothing says which BraTS edition the labels in {folder} belong to. State it, as in --edition 2023, or "
            "copy the model's dataset.json into that folder."
        )
    scheme = open_predictions(folder, known, stated).scheme
    return Labels.of_scheme(scheme, known), channel_names(dataset_json) if dataset_json else known.sequences


def _find_images(folder: Path, channels: Sequence[str]) -> dict[str, Files]:
    """Unlike prediction, this takes a case that lacks a sequence."""
    if numbered := channel_files(folder):
        return {
            case_id: {name: files[number] for number, name in enumerate(channels) if number in files}
            for case_id, files in numbered.items()
        }
    roles = {name: role for name in channels if (role := sequence_named(name))}
    found = {
        case_id: {name: case.files[role] for name, role in roles.items() if role in case.files}
        for case_id, case in scan_download(folder).items()
        if case.has_images
    }
    if not any(found.values()):
        refuse_dicom(folder)
        raise UmcfError(f"{folder} holds no images of {', '.join(channels)}. Give the folder that was segmented.")
    return found


def _find_reports(cases: Cases, folder: Path, source: ReportSource | None) -> tuple[Reports, dict[str, str]]:
    """Also the fault of each case whose own report cannot be read, which holds up no other."""
    given = read_reports(source, list(cases)) if source else None
    if given and not given.phrases:
        raise UmcfError(f"{source} has no report for any of these cases.\n{given.summary()}")
    try:
        return choose_reports(cases, folder, cache_of(folder), given), {}
    except TextPriorError:
        faults = unreadable_reports(cases, folder)
    readable = {case_id: files for case_id, files in cases.items() if case_id not in faults}
    return choose_reports(readable, folder, cache_of(folder), given), faults


def _read_notes(folder: Path) -> dict[str, Mapping[str, Any]]:
    if not (folder / RECORD).is_file():
        return {}
    record = read_json(folder / RECORD)
    if record["format"] > FORMAT:
        raise UmcfError(f"{folder} was written by a later release. Upgrade to review it.")
    return record["cases"]
