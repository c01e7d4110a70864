"""Which cases a network has been trained on, so that it is never validated on them."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nnunetv2_umcf.brats.editions import patient_of
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import map_cases
from nnunetv2_umcf.files.datasets import Dataset, read_json
from nnunetv2_umcf.files.results import VALIDATION
from nnunetv2_umcf.training.cases import CaseReports, Split
from nnunetv2_umcf.training.patches import Cases, opened
from text_priors import Prior
from text_priors.errors import name_some


class Fingerprint(NamedTuple):
    """A case's name and short hashes, from which nothing of the case can be read back. Unknown ones are empty."""

    name: str
    dataset: str  # without its number
    geometry: str = ""  # of the raw scan, so the same under any plans
    data: str = ""  # a central block of the preprocessed image, and the sampled places of its labels
    report: str = ""

    def shares_names_with(self, other: "Fingerprint") -> bool:
        """Whether one name means one patient in both. Two datasets may each have a case_001; BraTS repeats none."""
        return (
            self.dataset == other.dataset or other.geometry in ("", self.geometry) or self.name[:5].lower() == "brats"
        )


class Provenance:
    """The cases of one fold, and all that its network has seen: in this run, in earlier ones, and as another model."""

    def __init__(self, split: Split, dataset: Dataset, reports: CaseReports | None, holds_out: bool) -> None:
        """The fold "all" holds no case out: nnU-Net validates it on its training cases."""
        self.dataset, self.seen = dataset, set[Fingerprint]()
        priors = reports.priors if reports else {}
        self.training = _fingerprints(split.training, dataset, priors)
        self.held_out = _fingerprints(split.validation, dataset, priors) if holds_out else []
        self._add(self.training, f"The training side of {dataset.splits_file}", "Keep each patient on one side.")

    def inherit(self, checkpoint: Mapping[str, Any], path: Path, remedy: str) -> None:
        self._add(_trained_on(checkpoint, path, self.dataset), f"The network in {path}", remedy)

    def changes_since(self, checkpoint: Mapping[str, Any]) -> list[str]:
        """In words, how the training cases differ from those of a checkpoint's last steps."""
        before = {case[0]: Fingerprint(*case) for case in checkpoint.get("umcf_training_cases", self.training)}
        both = [(before[case.name], case) for case in self.training if case.name in before]
        kinds = {
            "new training cases": [case.name for case in self.training if case.name not in before],
            "no longer training cases": sorted(before.keys() - {case.name for case in self.training}),
            "other images or labels": [new.name for old, new in both if old.data != new.data],
            "other reports": [new.name for old, new in both if old.report != new.report],
        }
        return [f"{kind}: {name_some(names)}" for kind, names in kinds.items() if names]

    def as_checkpoint_keys(self) -> dict[str, list[list[str]]]:
        return {"umcf_training_cases": [*map(list, self.training)], "umcf_trained_on": sorted(map(list, self.seen))}

    def _add(self, cases: Collection[Fingerprint], who: str, remedy: str) -> None:
        data, by_patient = {case.data for case in cases}, defaultdict(list)
        for case in cases:
            by_patient[patient_of(case.name)].append(case)
        leaked = [
            case.name
            for case in self.held_out
            if case.data in data or any(map(case.shares_names_with, by_patient[patient_of(case.name)]))
        ]
        if leaked:
            raise UmcfError(
                f"{who} has seen validation cases of this fold, or other scans of those patients: "
                f"{name_some(leaked)}. Their scores would not hold for new patients. {remedy}"
            )
        self.seen.update(cases)


def _fingerprints(cases: Cases, dataset: Dataset, priors: Mapping[str, Prior]) -> list[Fingerprint]:
    def take(name: str) -> Fingerprint:
        with opened(cases, name) as (image, _, properties):
            centre = image[(slice(None), *(slice(max(size // 2 - 8, 0), size // 2 + 8) for size in image.shape[1:]))]
        geometry = np.array([*properties["shape_before_cropping"], *np.ravel(properties["bbox_used_for_cropping"])])
        data = _digest(centre, *properties["class_locations"].values())
        report = _digest(repr(priors[name].phrases)) if name in priors else ""
        return Fingerprint(name, _title(dataset.name), _digest(geometry), data, report)

    return list(map_cases(take, cases.identifiers, "Opening the cases").values())


def _trained_on(checkpoint: Mapping[str, Any], path: Path, dataset: Dataset) -> list[Fingerprint]:
    """All that a checkpoint has seen. For one that does not say, all of its dataset that it was not validated on."""
    if "umcf_trained_on" in checkpoint:
        return [Fingerprint(*case) for case in checkpoint["umcf_trained_on"]]
    if "init_args" not in checkpoint:  # weights from outside nnU-Net
        return []
    source, fold = Dataset(checkpoint["init_args"]["plans"]["dataset_name"]), checkpoint["init_args"]["fold"]
    if _title(source.name) == _title(dataset.name) and not source.preprocessed.is_dir():
        source = dataset  # renumbered
    ending, summary = checkpoint["init_args"]["dataset_json"]["file_ending"], path.parent / VALIDATION / "summary.json"
    names = {mask.name.removesuffix(ending) for mask in source.preprocessed.glob("gt_segmentations/*")}
    if fold != "all" and summary.is_file():
        cases = read_json(summary)["metric_per_case"]
        names -= {Path(case["prediction_file"]).name.removesuffix(ending) for case in cases}
    elif fold != "all":
        splits = read_json(source.splits_file) if source.splits_file.is_file() else []
        names = {name for split in splits[int(fold) :][:1] for name in split["train"]}
    return [Fingerprint(name, _title(source.name)) for name in sorted(names)]


def _title(dataset_name: str) -> str:
    return dataset_name.partition("_")[2]


def _digest(*parts: object) -> str:
    return hashlib.sha256(b"".join(np.asarray(part).tobytes() for part in parts)).hexdigest()[:16]
