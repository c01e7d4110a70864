"""What we use of nnU-Net's internals: its plans, and the networks, preprocessing and scores that follow from them."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
from nnunetv2.utilities.find_objects import recursive_find_trainer_class_by_name as find_trainer
from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
from nnunetv2.utilities.label_handling.label_handling import LabelManager, determine_num_input_channels
from nnunetv2.utilities.plans_handling.plans_handler import ConfigurationManager, PlansManager
from torch import Tensor, nn

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import map_cases
from nnunetv2_umcf.files.datasets import read_json, reorients
from nnunetv2_umcf.files.grid import bounding_box
from nnunetv2_umcf.frame import case_frame
from text_priors.atomic import atomic_path

__all__ = ["ConfigurationManager", "Plan", "PlansManager", "Properties", "find_trainer", "unet_of"]

Properties = dict[str, Any]  # a case's geometry, as nnU-Net's readers and its preprocessing record it


def unet_of(configuration: ConfigurationManager, inputs: int, outputs: int, deep_supervision: bool) -> nn.Module:
    return get_network_from_plans(*_architecture(configuration), inputs, outputs, deep_supervision=deep_supervision)


def _architecture(configuration: ConfigurationManager) -> tuple[str, dict, list[str]]:
    described = configuration.configuration["architecture"]
    return described["network_class_name"], described["arch_kwargs"], described["_kw_requires_import"]


@dataclass(frozen=True)
class Plan:
    """One configuration of a dataset's plans."""

    plans: PlansManager
    configuration: ConfigurationManager
    dataset_json: dict[str, Any]

    def __post_init__(self) -> None:
        if len(self.configuration.patch_size) != 3:
            raise UmcfError("This is a 2d configuration, but our networks and patient frame are 3D. Use 3d_fullres.")
        if self.configuration.previous_stage_name is not None:
            raise UmcfError("This is a cascade configuration, whose first stage we do not read. Use 3d_fullres.")
        if not self.reader.startswith(("SimpleITK", "Nibabel")):
            raise UmcfError(f"The dataset's reader {self.reader} knows no left or right. Store it as NIfTI or NRRD.")

    @classmethod
    def of_model(cls, folder: Path, configuration: str) -> "Plan":
        plans = PlansManager(read_json(folder / "plans.json"))
        return cls(plans, plans.get_configuration(configuration), read_json(folder / "dataset.json"))

    @property
    def keys(self) -> dict[str, Any]:
        """The configuration as the plans file has it, with all that it inherits."""
        return self.configuration.configuration

    @property
    def reader(self) -> str:
        return self.plans.plans["image_reader_writer"]

    @property
    def reorients(self) -> bool:
        return reorients(self.reader)

    @cached_property
    def labels(self) -> LabelManager:
        return self.plans.get_label_manager(self.dataset_json)

    @property
    def regions(self) -> list[int | tuple[int, ...]]:
        return self.labels.foreground_regions if self.labels.has_regions else self.labels.foreground_labels

    @property
    def channels(self) -> tuple[int, int]:
        """Of the network's input and output."""
        inputs = determine_num_input_channels(self.plans, self.configuration, self.dataset_json)
        return inputs, self.labels.num_segmentation_heads

    def build(self, hook: Callable[..., nn.Module], deep_supervision: bool) -> nn.Module:
        """Call a trainer's `build_network_architecture`, in whichever of nnU-Net's two forms it is written."""
        if "plans_manager" in inspect.signature(hook).parameters:
            return hook(self.plans, self.configuration, *self.channels, deep_supervision)
        return hook(*_architecture(self.configuration), *self.channels, deep_supervision)

    def require_zero_for_absent(self) -> None:
        """A network knows an absent sequence by its zeros, so normalisation must keep them."""
        if len(self.configuration.normalization_schemes) < 2:
            raise UmcfError("sequence_dropout needs two channels or more, but this dataset has one. Set it to 0.")
        if "CTNormalization" in self.configuration.normalization_schemes:
            raise UmcfError("sequence_dropout cannot mark a CT channel as absent, since 0 is water. Set it to 0.")

    def frame(self, properties: Properties, shape: Sequence[int]) -> np.ndarray:
        return case_frame(properties, self.plans.transpose_forward, shape)

    def preprocess(self, image: np.ndarray, properties: Properties) -> tuple[np.ndarray, np.ndarray, Properties]:
        """Also returns a map that is negative outside the non-zero mask.

        nnU-Net's search for holes is slow, so it gets only the box that it would crop to.
        """
        preprocessor, box = self.configuration.preprocessor_class(verbose=False), _nonzero_box(image)
        if type(preprocessor) is not DefaultPreprocessor:
            box = [[0, size] for size in image.shape[1:]]
        cropped, properties = image[:, *(slice(*span) for span in box)], dict(properties)
        data = preprocessor.run_case_npy(cropped, None, properties, self.plans, self.configuration, self.dataset_json)
        if cropped.shape != image.shape:
            properties["shape_before_cropping"] = tuple(image.shape[1 + axis] for axis in self.plans.transpose_forward)
            properties["bbox_used_for_cropping"] = [box[axis] for axis in self.plans.transpose_forward]
        return data[0], data[1], properties

    def restore(
        self, logits: Tensor, properties: Properties, with_probabilities: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Undo the preprocessing: the mask (z, y, x), and the probabilities (outputs, z, y, x) if they are wanted."""
        from nnunetv2.inference.export_prediction import convert_predicted_logits_to_segmentation_with_correct_shape

        result = convert_predicted_logits_to_segmentation_with_correct_shape(
            logits, self.plans, self.configuration, self.labels, properties, with_probabilities, torch.get_num_threads()
        )
        return result if with_probabilities else (result, None)

    def write_mask(self, mask: np.ndarray, path: Path, properties: Properties) -> None:
        """For a case that the plans' own reader has read."""
        with atomic_path(path) as draft:
            self.plans.image_reader_writer_class().write_seg(mask, str(draft), properties)

    def write_summary(self, folder: Path, references: Path, case_ids: Sequence[str]) -> float:
        """Write summary.json and return its mean Dice. nnU-Net's own function starts eight new interpreters."""
        from nnunetv2.evaluation.evaluate_predictions import compute_metrics, save_summary_json
        from nnunetv2.utilities.json_export import recursive_fix_for_json_export

        reader, regions = self.plans.image_reader_writer_class(), self.regions

        def score(case_id: str) -> dict:
            files = (str(place / f"{case_id}{self.dataset_json['file_ending']}") for place in (references, folder))
            return compute_metrics(*files, reader, regions, self.labels.ignore_label)

        cases = list(map_cases(score, case_ids, "Scoring").values())
        names = list(cases[0]["metrics"][regions[0]])
        means = {r: {name: np.nanmean([case["metrics"][r][name] for case in cases]) for name in names} for r in regions}
        foreground = {name: np.mean([mean[name] for mean in means.values()]) for name in names}
        for part in (*cases, means, foreground):
            recursive_fix_for_json_export(part)
        with atomic_path(folder / "summary.json") as draft:
            save_summary_json({"metric_per_case": cases, "mean": means, "foreground_mean": foreground}, str(draft))
        return float(foreground["Dice"])


def _nonzero_box(image: np.ndarray) -> list[list[int]]:
    signal = np.asarray(image.any(0))
    if not signal.any():
        raise UmcfError("The image is 0 everywhere. Give the real sequences.")
    return [[int(span.start), int(span.stop)] for span in bounding_box(signal)]
