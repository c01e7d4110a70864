"""Storing post-processing rules, also inside a model, and applying them to a folder."""

import shutil
from dataclasses import asdict, fields
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nnunetv2_umcf.brats.editions import Edition, find_edition
from nnunetv2_umcf.brats.labels import relabel
from nnunetv2_umcf.brats.mask_folders import dataset_json_of, open_predictions
from nnunetv2_umcf.brats.rules import Rules
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import map_cases
from nnunetv2_umcf.files.datasets import read_json, write_json
from nnunetv2_umcf.files.volumes import write_volume

RULES_FILE = "umcf_postprocessing.json"
RULES_FORMAT = 1
# nnU-Net's export packs no file of ours, and each fold's training rewrites the three files that a model's folds share.
# So each fold keeps a copy of the rules in this file, which is packed, and which only that fold's training rewrites.
_CARRIER, _CARRIER_KEY = "debug.json", "umcf_postprocessing"


def save_rules(rules: Rules, edition: Edition, path: Path) -> None:
    write_json(_as_json(rules, edition), path)


def attach_rules(rules: Rules, edition: Edition, model: Path) -> None:
    """Make these a model's rules, in a way that nnUNetv2_export_model_to_zip takes along."""
    folds = sorted(model.glob("fold_*/"))
    if not folds:
        raise UmcfError(f"{model} is not a model folder: it holds no fold_0 and so on.")
    save_rules(rules, edition, model / RULES_FILE)
    for path in (fold / _CARRIER for fold in folds):
        write_json({**(read_json(path) if path.is_file() else {}), _CARRIER_KEY: _as_json(rules, edition)}, path)


def load_rules(path: Path) -> tuple[Rules, Edition]:
    """Read a rules file, or the rules of a model folder."""
    found = find_rules(path)
    if found is None:
        raise UmcfError(f"There are no rules at {path}. Fit them first: umcf postprocess fit MODEL_DIR")
    return found


def find_rules(path: Path) -> tuple[Rules, Edition] | None:
    """As `load_rules`, but None if there are none."""
    if (file := path / RULES_FILE if path.is_dir() else path).is_file():
        return _from_json(read_json(file), file)
    for file in sorted(path.glob(f"fold_*/{_CARRIER}")):
        if stored := read_json(file).get(_CARRIER_KEY):
            return _from_json(stored, file)
    return None


def _as_json(rules: Rules, edition: Edition) -> dict[str, object]:
    return {"format": RULES_FORMAT, "edition": edition.key, **asdict(rules)}


def _from_json(stored: object, file: Path) -> tuple[Rules, Edition]:
    names = [field.name for field in fields(Rules)]
    if not (
        isinstance(stored, dict)
        and stored.keys() == {"format", "edition", *names}
        and stored["format"] == RULES_FORMAT
        and all(type(stored[name]) in (int, float) and stored[name] >= 0 for name in names)
    ):
        raise UmcfError(
            f"{file} does not hold rules of format {RULES_FORMAT}: `format`, `edition`, and a volume of 0 or more for "
            f"each of {', '.join(names)}. Correct it, or fit the rules again."
        )
    return Rules(**{name: stored[name] for name in names}), find_edition(stored["edition"])


def postprocess_folder(
    predictions: Path, rules: Rules, edition: Edition, output: Path, labels: str | None = None
) -> dict[str, int]:
    """Write the masks to a new folder, in the labels that they came in, and count each case's changed voxels."""
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise UmcfError(f"{output} is already in use, and nothing is overwritten. Name a new or empty folder.")
    masks = open_predictions(predictions, edition, labels)
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=output.parent) as hidden:
        draft = Path(hidden, output.name)
        draft.mkdir()

        def process(case_id: str) -> int:
            mask, header = masks.read(case_id)
            cleaned = rules.apply(mask, edition.labels, header.grid.voxel_mm3)
            changed = int(np.count_nonzero(cleaned != mask))
            relabel(cleaned, edition.labels, masks.scheme, header.path)
            write_volume(cleaned, header.grid, draft / f"{case_id}.nii.gz")
            return changed

        changes = map_cases(process, masks.paths, "Post-processing")
        if labels is None and (description := dataset_json_of(predictions)):
            shutil.copyfile(description, draft / "dataset.json")
        else:
            names = {"background": 0} | {str(tissue): value for value, tissue in masks.scheme.items()}
            write_json({"labels": names}, draft / "dataset.json")
        save_rules(rules, edition, draft / RULES_FILE)
        draft.rename(output)
    return changes
