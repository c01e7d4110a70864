"""Scores that count voxels. As in BraTS, a region that is empty in both masks is a perfect match."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from nnunetv2_umcf.files.datasets import label_regions


@dataclass(frozen=True)
class Overlap:
    """Voxel counts."""

    predicted: int
    reference: int
    shared: int

    @classmethod
    def of(cls, prediction: np.ndarray, reference: np.ndarray) -> "Overlap":
        return cls(*(int(np.count_nonzero(mask)) for mask in (prediction, reference, prediction & reference)))

    @property
    def dice(self) -> float:
        total = self.predicted + self.reference
        return 2 * self.shared / total if total else 1.0

    @property
    def iou(self) -> float:
        return self.dice / (2 - self.dice)

    @property
    def volume_similarity(self) -> float:
        total = self.predicted + self.reference
        return 1 - abs(self.predicted - self.reference) / total if total else 1.0


def region_mask(labels: np.ndarray, values: Sequence[int]) -> np.ndarray:
    return reduce(np.logical_or, (labels == value for value in values))


def region_dice(prediction: np.ndarray, reference: np.ndarray, dataset_json: Mapping[str, Any]) -> dict[str, float]:
    """One case's Dice for each region, or plain label, of a dataset.json. The ignore label's voxels do not count."""
    if "ignore" in dataset_json["labels"]:
        counted = reference != dataset_json["labels"]["ignore"]
        prediction, reference = prediction[counted], reference[counted]
    return {
        name: Overlap.of(region_mask(prediction, values), region_mask(reference, values)).dice
        for name, values in label_regions(dataset_json).items()
    }
