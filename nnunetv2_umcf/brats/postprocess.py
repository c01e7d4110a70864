"""The small-component and small-ET rules: storing and applying them."""

import shutil
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from tempfile import TemporaryDirectory

import cc3d
import numpy as np

from nnunetv2_umcf.brats.editions import ET, TC, WT, Edition, Scheme, find_edition
from nnunetv2_umcf.brats.labels import relabel
from nnunetv2_umcf.brats.mask_folders import dataset_json_of, open_predictions
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import map_cases
from nnunetv2_umcf.files.datasets import read_json, write_json
from nnunetv2_umcf.files.grid import bounding_box
from nnunetv2_umcf.files.volumes import write_volume

RULES_FILE = "umcf_postprocessing.json"
RULES_FORMAT = 1
NESTED_REGIONS = (WT, TC, ET)


@dataclass(frozen=True)
class Rules:
    """Volumes below which a part of the mask is given to the region around it. They apply in this order; 0 is off."""

    wt_component_mm3: float = 0
    tc_component_mm3: float = 0
    et_component_mm3: float = 0
    et_total_mm3: float = 0

    def apply(self, mask: np.ndarray, scheme: Scheme, voxel_mm3: float) -> np.ndarray:
        result = mask.copy()
        tumour = result[bounding_box(mask)]
        value_of = {tissue: value for value, tissue in scheme.items()}
        surroundings = (0, value_of[WT.painted_as], value_of[TC.painted_as])
        limits = (self.wt_component_mm3, self.tc_component_mm3, self.et_component_mm3)
        for region, limit, surrounding in zip(NESTED_REGIONS, limits, surroundings, strict=True):
            if limit:
                inside = np.isin(tumour, region.values(scheme))
                components = cc3d.connected_components(inside, connectivity=26)[inside]
                too_small = np.bincount(components) * voxel_mm3 < limit
                tumour[inside] = np.where(too_small[components], surrounding, tumour[inside])
        enhancing = tumour == value_of[ET.painted_as]
        if np.count_nonzero(enhancing) * voxel_mm3 < self.et_total_mm3:
            tumour[enhancing] = surroundings[-1]
        return result

    def summary(self) -> str:
        effects = [
            "WT components below {:g} mm³ are removed",
            "TC components below {:g} mm³ become oedema",
            "ET components below {:g} mm³ become necrosis",
            "ET below {:g} mm³ in total becomes necrosis",
        ]
        active = [effect.format(limit) for effect, limit in zip(effects, asdict(self).values(), strict=True) if limit]
        return "; ".join(active) or "none"


def save_rules(rules: Rules, edition: Edition, path: Path) -> None:
    write_json({"format": RULES_FORMAT, "edition": edition.key, **asdict(rules)}, path)


def load_rules(path: Path) -> tuple[Rules, Edition]:
    """Read a rules file, or the one in a model folder."""
    file = path / RULES_FILE if path.is_dir() else path
    if not file.is_file():
        raise UmcfError(f"There are no rules at {file}. Fit them first: umcf postprocess fit MODEL_DIR")
    stored, names = read_json(file), [field.name for field in fields(Rules)]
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
