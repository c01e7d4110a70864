"""Labels in a dataset.json with which nnU-Net trains without complaint, and then writes wrong masks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import label_regions


def check_label_scheme(dataset_json: Mapping[str, Any]) -> None:
    """Refuse labels under which even a perfect network would not give back the training masks."""
    regions = label_regions(dataset_json)
    if any(len(values) > 1 for values in regions.values()):
        _check_region_order(regions, dataset_json.get("regions_class_order"))
        return
    values = sorted({value for (value,) in regions.values()})
    if moves := [f"{value} to {place}" for place, value in enumerate(values, 1) if value != place]:
        raise UmcfError(
            f"The labels in dataset.json are {[0, *values]}, but nnU-Net numbers its outputs without a gap, so it "
            f"would write wrong labels. Change {', '.join(moves)} there and in the masks, then run "
            "nnUNetv2_plan_and_preprocess again. For BraTS, umcf convert does this."
        )


def require_declared(mask: np.ndarray, dataset_json: Mapping[str, Any], path: Path) -> None:
    declared = {0, dataset_json["labels"].get("ignore", 0)}.union(*label_regions(dataset_json).values())
    if unknown := sorted(set(np.unique(mask[mask != 0]).tolist()) - declared):
        raise UmcfError(f"{path} holds the labels {unknown}, which dataset.json lacks. Correct one or the other.")


def _check_region_order(regions: dict[str, list[int]], order: list[int] | None) -> None:
    """nnU-Net paints the regions in turn, each with its entry of `order`, so a voxel keeps that of its last region."""

    def holders(label: int) -> tuple[int, ...]:
        return tuple(place for place, values in enumerate(regions.values()) if label in values)

    labels = sorted(set().union(*regions.values()) - {0})
    kept_from = {holders(label)[-1]: label for label in reversed(labels)}
    working = [kept_from.get(place, values[0]) for place, values in enumerate(regions.values())]

    def mislabelled(painted: list[int]) -> list[int]:
        return [label for label in labels if holders(int(painted[holders(label)[-1]])) != holders(label)]

    if lost := mislabelled(working):
        raise UmcfError(
            f"nnU-Net paints the regions in dataset.json in turn ({', '.join(regions)}), so label {lost[0]} could "
            "never be written. List each region before those that lie within it, and set regions_class_order to match."
        )
    remedy = f'Set "regions_class_order": {working} in dataset.json, then run nnUNetv2_plan_and_preprocess again.'
    if order is None or len(order) != len(regions):
        raise UmcfError(f"regions_class_order needs one label for each of the {len(regions)} regions. {remedy}")
    if wrong := mislabelled(order):
        raise UmcfError(
            f"With regions_class_order {list(order)}, nnU-Net would write label {wrong[0]} as "
            f"{order[holders(wrong[0])[-1]]}, which belongs to other regions. {remedy}"
        )
