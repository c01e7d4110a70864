"""The out-of-fold predictions that nnU-Net's final validation leaves in a model folder."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from nnunetv2_umcf.brats.editions import EDITIONS, Edition, find_edition
from nnunetv2_umcf.brats.labels import recorded_edition
from nnunetv2_umcf.brats.mask_folders import MaskFolder, dataset_json_of, open_predictions, open_references
from nnunetv2_umcf.brats.patients import PATIENT_KEY
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import Dataset, read_json
from nnunetv2_umcf.files.names import image_stem, published_spelling, require_folder
from nnunetv2_umcf.files.results import VALIDATION, VALIDATION_WITHOUT_REPORTS


def is_model(folder: Path) -> bool:
    return any(folder.glob("fold_*/"))


def uses_reports(model: Path) -> bool:
    return any(model.glob(f"fold_*/{VALIDATION_WITHOUT_REPORTS}/"))


def validated_cases(folder: Path) -> list[str] | None:
    """The cases of a fold's finished validation. None for an unfinished one, and for any other folder."""
    folder, summary = folder.resolve(), folder / "summary.json"
    if folder.name not in (VALIDATION, VALIDATION_WITHOUT_REPORTS) or not summary.is_file():
        return None
    files = [Path(case["prediction_file"]) for case in read_json(summary)["metric_per_case"]]
    return [published_spelling(image_stem(file) or file.stem) for file in files]


def finished_folds(model: Path, validation: str) -> list[int]:
    """The numbered folds whose `validation` is finished. Fold "all" is validated on its own training cases."""
    require_folder(model)
    summaries = model.glob(f"fold_*/{validation}/summary.json")
    folds = sorted(int(match[1]) for path in summaries if (match := re.fullmatch(r"fold_(\d+)", path.parts[-3])))
    if not folds:
        raise UmcfError(
            f"{model} has no finished fold_N/{validation}. Name a model folder such as "
            "$nnUNet_results/Dataset500_BraTS2020/nnUNetTrainerUMCF__nnUNetPlans__3d_fullres, and let a fold "
            "other than `all` finish, or validate it with nnUNetv2_train --val."
        )
    return folds


def out_of_fold(model: Path, validation: str, folds: Iterable[int], edition: Edition) -> MaskFolder:
    """The predictions of `folds` as one folder, in which each case occurs once."""
    paths: dict[str, Path] = {}
    for fold in folds:
        folder = model / f"fold_{fold}" / validation
        case_ids = validated_cases(folder)
        if case_ids is None:
            raise UmcfError(f"{folder} has no summary.json, so it is not finished. Run nnUNetv2_train --val for it.")
        masks = open_predictions(folder, edition)
        for case_id in case_ids:
            if case_id not in masks.paths:
                raise UmcfError(f"Case {case_id} has no mask in {folder}. Run nnUNetv2_train --val for that fold.")
            if case_id in paths:
                raise UmcfError(
                    f"Case {case_id} was validated in both {paths[case_id].parent} and {folder}. "
                    "Choose folds of one split with --folds."
                )
            paths[case_id] = masks.paths[case_id]
    return replace(masks, folder=model / "fold_*" / validation, paths=paths)


def edition_of(folders: Sequence[Path], stated: str | None) -> Edition:
    """The edition that the user states, or else the one that `umcf convert` recorded for these folders."""
    if stated:
        return find_edition(stated)
    for folder in folders:
        require_folder(folder)
    descriptions = [read_json(path) for folder in folders if (path := dataset_json_of(folder))]
    found = {edition.key: edition for edition in map(recorded_edition, descriptions) if edition}
    if len(found) != 1:
        cause = f"The datasets are of editions {' and '.join(found)}" if found else "No dataset.json names an edition"
        raise UmcfError(f"{cause}. State it with --edition ({', '.join(EDITIONS)}).")
    return found.popitem()[1]


def patient_pattern(folder: Path) -> str | None:
    """What `umcf convert --patient` was given for the dataset of a model, or of a folder of predictions."""
    return read_json(path).get(PATIENT_KEY) if (path := dataset_json_of(folder)) else None


def references_of(model: Path, edition: Edition, stated: Path | None, labels: str | None = None) -> MaskFolder:
    """The reference masks that the user states, or else those of the dataset that the folder's plans.json names."""
    if stated:
        return open_references(stated, edition, labels)
    if not (model / "plans.json").is_file():
        raise UmcfError(f"The predictions in {model} need their reference masks. Name them with --references.")
    dataset = Dataset(read_json(model / "plans.json")["dataset_name"])
    folder = dataset.preprocessed / "gt_segmentations"
    if not folder.is_dir() and not (folder := dataset.raw / "labelsTr").is_dir():
        raise UmcfError(f"The reference masks of {dataset.name} are not in {folder}. Name them with --references.")
    return open_references(folder, edition, labels)
