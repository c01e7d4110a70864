"""Where nnU-Net keeps a dataset."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nnunetv2_umcf.errors import UmcfError
from text_priors.atomic import atomic_path

RAW, PREPROCESSED, RESULTS = "nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results"


def nnunet_folder(variable: str) -> Path:
    """The folder that one of nnU-Net's three environment variables names."""
    if not os.environ.get(variable):
        raise UmcfError(f"{variable} is not set. Name a folder for it, as nnU-Net needs: export {variable}=FOLDER")
    return Path(os.environ[variable])


def has_raw_data() -> bool:
    """A cluster node may have only the preprocessed data."""
    return bool(os.environ.get(RAW))


@dataclass(frozen=True)
class Dataset:
    """A dataset's folders, which need not exist. Each needs its variable only when it is asked for."""

    name: str

    @property
    def number(self) -> int:
        return int(self.name.removeprefix("Dataset")[:3])

    @property
    def raw(self) -> Path:
        return nnunet_folder(RAW) / self.name

    @property
    def preprocessed(self) -> Path:
        return nnunet_folder(PREPROCESSED) / self.name

    @property
    def splits_file(self) -> Path:
        return self.preprocessed / "splits_final.json"


def dataset_folders(prefix: str = "Dataset") -> list[Path]:
    """The folders whose names start with `prefix`, in whichever of nnU-Net's three places are set."""
    roots = [Path(os.environ[variable]) for variable in (RAW, PREPROCESSED, RESULTS) if os.environ.get(variable)]
    return [path for root in roots for path in sorted(root.glob("Dataset*/")) if path.name.startswith(prefix)]


def find_dataset(number_or_name: int | str) -> Dataset:
    """Find a dataset by its number (500) or its name (Dataset500_BraTS2020)."""
    wanted = str(number_or_name).strip().rstrip("/")
    known = sorted({path.name for path in dataset_folders()})
    number = re.fullmatch(r"(?:Dataset)?(\d+)", wanted)
    pattern = rf"Dataset{int(number[1]):03d}(\D.*)?" if number else re.escape(wanted)
    names = [name for name in known if re.fullmatch(pattern, name)]
    if len(names) > 1:
        raise UmcfError(f"Dataset {wanted} could be {' or '.join(names)}. Give each dataset a number of its own.")
    if not names:
        raise UmcfError(
            f"There is no dataset {wanted} in {nnunet_folder(RAW)} or {nnunet_folder(PREPROCESSED)} "
            f"(found: {', '.join(known) or 'none'}). Make it with `umcf convert`, or check {RAW} and {PREPROCESSED}."
        )
    return Dataset(names[0])


def read_json(path: Path) -> Any:
    """Read one of nnU-Net's JSON files, or ours."""
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UmcfError(f"{path} is not valid JSON ({error}). Repair it, or make it again.") from None


def write_json(content: object, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(content, indent=4) + "\n", encoding="utf-8")


def label_regions(dataset_json: Mapping[str, Any]) -> dict[str, list[int]]:
    """The label values of each region, or each plain label, that a dataset.json names."""
    labels = dataset_json["labels"]
    if all(name.isdigit() for name in labels):  # the Decathlon's files map values to names
        labels = {name: int(value) for value, name in labels.items()}
    regions = {name: [*map(int, v)] if isinstance(v, list | tuple) else [int(v)] for name, v in labels.items()}
    return {name: values for name, values in regions.items() if name != "ignore" and any(values)}


def reorients(reader_name: str) -> bool:
    """Whether this nnU-Net reader brings every image to RAS."""
    return reader_name.endswith("WithReorient")


def channel_names(dataset_json: Mapping[str, Any]) -> list[str]:
    """In the order of the files' numbers. Older datasets call them modalities, which nnU-Net still reads."""
    names = dataset_json.get("channel_names") or dataset_json["modality"]
    return [names[number] for number in sorted(names, key=int)]
