"""Which regions the values of a predicted mask stand for, and on which sequence each is seen."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nnunetv2_umcf.brats.editions import EDITIONS, Edition, Scheme
from nnunetv2_umcf.brats.labels import recorded_edition, scheme_of
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.evaluation.overlap import Overlap, region_mask
from nnunetv2_umcf.files.datasets import label_regions
from nnunetv2_umcf.files.grid import bounding_box
from nnunetv2_umcf.files.names import sequence_named
from text_priors.errors import name_some

# The sequences that show each of BraTS's regions, best first.
_SEEN_ON = {"WT": ("FLAIR", "T2"), **dict.fromkeys(("TC", "ET", "RC", "CC", "GTV"), ("T1ce", "T1"))}
_TUMOUR_NAME = re.compile(r"^WT$|tumou?r|lesion|cancer|metasta|mass", re.IGNORECASE)


class Region(NamedTuple):
    name: str  # in tables, such as WT
    long_name: str
    values: list[int]


@dataclass(frozen=True)
class Labels:
    """BraTS's regions wherever the labels are its tissues, and otherwise those that the dataset names."""

    regions: tuple[Region, ...]  # each before those that lie within it
    scheme: Scheme | None = None
    edition: Edition | None = None
    ignored: int | None = None  # the value of voxels that a reference leaves open

    @classmethod
    def of_scheme(cls, scheme: Scheme, edition: Edition) -> "Labels":
        return cls(_brats_regions(scheme, edition), scheme, edition)

    @classmethod
    def of_dataset(cls, dataset_json: Mapping[str, Any]) -> "Labels":
        edition, scheme = recorded_edition(dataset_json), scheme_of(dataset_json) or {}
        ignored = dataset_json["labels"].get("ignore")
        for known in [edition] if edition else EDITIONS.values():
            if set(known.labels.values()) == set(scheme.values()):
                return cls(_brats_regions(scheme, known), scheme, edition, ignored)
        own = tuple(Region(name, name, values) for name, values in label_regions(dataset_json).items())
        return cls(own, ignored=ignored)

    @property
    def names(self) -> list[str]:
        return [region.name for region in self.regions]

    def tumour(self, mask: np.ndarray) -> np.ndarray:
        """Without an organ or a resection cavity, where the labels' names tell those apart."""
        named = [region for region in self.regions if _TUMOUR_NAME.search(region.name)] or self.regions
        return region_mask(mask, sorted({value for region in named for value in region.values}))

    def painted(self, mask: np.ndarray) -> np.ndarray:
        """At each voxel, the number of its innermost region, from 1."""
        numbers = np.zeros(mask.shape, np.uint8)
        for number, region in enumerate(self.regions, 1):
            numbers[region_mask(mask, region.values)] = number
        return numbers

    def volumes_ml(self, mask: np.ndarray, voxel_mm3: float) -> dict[str, float]:
        mask = mask[bounding_box(mask)]
        counts = {region.name: np.count_nonzero(region_mask(mask, region.values)) for region in self.regions}
        return {name: int(count) * voxel_mm3 / 1000 for name, count in counts.items()}

    def overlaps(self, mask: np.ndarray, reference: np.ndarray) -> dict[str, Overlap]:
        box = bounding_box(mask, reference)
        counted = reference[box] != self.ignored if self.ignored else ...
        mask, reference = mask[box][counted], reference[box][counted]
        return {
            region.name: Overlap.of(region_mask(mask, region.values), region_mask(reference, region.values))
            for region in self.regions
        }

    def by_channel(self, channels: Collection[str]) -> dict[str, list[Region]]:
        """The regions that each of these channels shows best. Where that is not known, the first takes them."""
        named = {sequence_named(channel): channel for channel in channels}
        shown: dict[str, list[Region]] = {}
        for region in self.regions:
            fitting = [named[sequence] for sequence in _SEEN_ON.get(region.name, ()) if sequence in named]
            shown.setdefault([*fitting, *channels][0], []).append(region)
        return shown

    def require_known(self, mask: np.ndarray, path: Path) -> None:
        known = {0, self.ignored, *(value for region in self.regions for value in region.values)}
        if unknown := sorted(set(np.unique(mask[bounding_box(mask)]).tolist()) - known):
            raise UmcfError(
                f"{path} holds label {name_some(unknown)}, which is in none of the regions {name_some(self.names)}. "
                "Check that it belongs to this dataset."
            )


def _brats_regions(scheme: Scheme, edition: Edition) -> tuple[Region, ...]:
    regions = (Region(region.name, region.long_name, region.values(scheme)) for region in edition.regions)
    return tuple(region for region in regions if region.values)
