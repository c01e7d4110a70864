"""Adding a configuration to a dataset's plans: presets, settings, and the preprocessing that they need."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from glob import escape
from pathlib import Path
from typing import Any

import numpy as np

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import available_cpus
from nnunetv2_umcf.files.cases import channel_files
from nnunetv2_umcf.files.datasets import RESULTS, Dataset, nnunet_folder, read_json, reorients, write_json
from nnunetv2_umcf.files.volumes import read_header
from nnunetv2_umcf.model.settings import (
    MODEL_KEY,
    OF_PREDICTION,
    PREFIX,
    STOCK_SETTINGS,
    Settings,
    parse_key,
    parse_setting,
    require_fitting_patch,
)

BASE = "3d_fullres"


def small_unet(base: Mapping[str, Any], features: Sequence[int]) -> dict[str, Any]:
    """The planned kind of U-Net, with these stages."""
    architecture, stages = copy.deepcopy(base["architecture"]), len(features)
    shape = architecture["arch_kwargs"]
    shape.update(n_stages=stages, features_per_stage=list(features), kernel_sizes=[[3, 3, 3]] * stages)
    shape.update(strides=[[1, 1, 1]] + [[2, 2, 2]] * (stages - 1))
    for name, count in [
        ("n_conv_per_stage", stages),
        ("n_blocks_per_stage", stages),
        ("n_conv_per_stage_decoder", stages - 1),
    ]:
        if name in shape:
            shape[name] = (shape[name] + shape[name][-1:] * count)[:count]
    return architecture


def _cpu_small(_dataset: Dataset, plans: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "spacing": [2.0, 2.0, 2.0],
        "patch_size": [48, 48, 48],
        "batch_size": 2,
        "architecture": small_unet(plans["configurations"][BASE], [16, 32, 64, 128]),
        "umcf_epochs": 20,
        "umcf_iterations_per_epoch": 50,
        "umcf_validation_iterations": 3,
    }


def _phantom(_dataset: Dataset, plans: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "patch_size": [32, 32, 32],
        "batch_size": 2,
        "architecture": small_unet(plans["configurations"][BASE], [8, 16, 32, 64]),
        "umcf_epochs": 4,
        "umcf_iterations_per_epoch": 50,
        "umcf_validation_iterations": 3,
        "umcf_head_weight": 1.0,
        "umcf_d": 64,
        "umcf_no_report_share": 0.1,
    }


def _mati_paper(dataset: Dataset, plans: Mapping[str, Any]) -> dict[str, Any]:
    """The paper resizes each whole volume to 128³. BraTS volumes share one grid, so the first stands for all."""
    cases = channel_files(dataset.raw / "imagesTr")
    if not cases:
        raise UmcfError(f"The preset mati-paper needs the images' size, but {dataset.raw / 'imagesTr'} holds none.")
    grid = read_header(next(iter(cases.values()))[0][0]).grid
    if reorients(plans["image_reader_writer"]):
        grid = grid.reoriented("RAS")
    extent_mm = np.multiply(grid.size, grid.spacing)[::-1][plans["transpose_forward"]]
    base = plans["configurations"][BASE]
    return {
        "spacing": (extent_mm / 128).tolist(),
        "patch_size": [128, 128, 128],
        "batch_size": 1,
        "resampling_fn_data_kwargs": {**base["resampling_fn_data_kwargs"], "order": 1, "force_separate_z": False},
        "resampling_fn_seg_kwargs": {**base["resampling_fn_seg_kwargs"], "order": 0, "force_separate_z": False},
        "umcf_iterations_per_epoch": 0,
    }


PRESETS: dict[str, Callable[[Dataset, Mapping[str, Any]], dict[str, Any]]] = {
    "cpu-small": _cpu_small,
    "mati-paper": _mati_paper,
    "phantom": _phantom,
    "quick": lambda *_: {"umcf_epochs": Settings().epochs // 4},
    "umcf-paper": lambda *_: {"umcf_optimizer": "adamw", "umcf_field_weight": 0.0},
}


def configure(
    dataset: Dataset, name: str, preset: str | None, changes: Mapping[str, str], plans_name: str = "nnUNetPlans"
) -> dict[str, Any]:
    """Add the configuration `name`, or change it, and return it. A new one named after a preset gets that preset."""
    plans_file = dataset.preprocessed / f"{plans_name}.json"
    if not plans_file.is_file():
        raise UmcfError(f"There is no {plans_file}. Run nnUNetv2_plan_and_preprocess for {dataset.name} first.")
    if not name or "__" in name or Path(name).name != name:
        raise UmcfError(f"{name!r} cannot be part of nnU-Net's folder names. Use no slash and no double underscore.")
    plans = read_json(plans_file)
    configurations = plans["configurations"]
    if BASE not in configurations:
        raise UmcfError(f"{plans_file} has no {BASE} configuration to start from. Is this a 3D dataset?")
    preset = preset or (name if name in PRESETS and name not in configurations else None)
    entry = dict(configurations.get(name, {"inherits_from": BASE}))
    if preset:
        if preset not in PRESETS:
            raise UmcfError(f"There is no preset {preset!r}. The presets are: {', '.join(PRESETS)}.")
        if name != BASE:
            entry = {"inherits_from": BASE}  # nothing of an earlier preset stays
        given, base = PRESETS[preset](dataset, plans), configurations[BASE]
        if any(value != base[key] for key, value in given.items() if key.startswith(("spacing", "resampling"))):
            entry["data_identifier"] = f"{plans_name}_{preset}"
        elif "spacing" in given:  # so that a later preset for the base cannot give this one other data
            entry["data_identifier"] = base["data_identifier"]
        entry.update(given)
    entry.update(_parse_change(key.removeprefix(PREFIX), value) for key, value in changes.items())
    configurations[name] = entry
    resolved = _with_inherited(configurations, name)
    if "patch_size" in changes:
        require_fitting_patch(resolved)
    write_json(plans, plans_file)
    free = {PREFIX + key.removeprefix(PREFIX) for key in changes} & {PREFIX + key for key in OF_PREDICTION}
    if free and os.environ.get(RESULTS):
        _tell_trained_models(dataset, plans_name, name, {key: entry[key] for key in free})
    _preprocess_if_missing(dataset, plans, name, resolved["data_identifier"])
    return entry


def _tell_trained_models(dataset: Dataset, plans_name: str, name: str, keys: Mapping[str, Any]) -> None:
    """nnUNetv2_predict reads the plans in the model's folder."""
    for path in (nnunet_folder(RESULTS) / dataset.name).glob(f"*__{escape(plans_name)}__{escape(name)}/plans.json"):
        plans = read_json(path)
        if MODEL_KEY in plans["configurations"][name]:
            plans["configurations"][name].update(keys)
            write_json(plans, path)


def _parse_change(key: str, text: str) -> tuple[str, Any]:
    if key in STOCK_SETTINGS:
        return key, parse_key(key, text)
    value = parse_setting(key, text)
    if key == "warm_start" and value:
        if not Path(value).expanduser().exists():
            raise UmcfError(f"warm_start is {value}, which does not exist. Name a model's folder or a checkpoint.")
        value = str(Path(value).expanduser().resolve())
    return PREFIX + key, value


def _with_inherited(configurations: Mapping[str, Any], name: str) -> dict[str, Any]:
    entry = configurations[name]
    return {**_with_inherited(configurations, entry["inherits_from"]), **entry} if "inherits_from" in entry else entry


def _preprocess_if_missing(dataset: Dataset, plans: Mapping[str, Any], name: str, data_identifier: str) -> None:
    done = len(list((dataset.preprocessed / data_identifier).glob("*.pkl")))
    references = len(list(dataset.preprocessed.glob("gt_segmentations/*")))
    if min(done, references) < read_json(dataset.preprocessed / "dataset.json")["numTraining"]:
        from nnunetv2.experiment_planning.plan_and_preprocess_api import preprocess_dataset  # imports torch

        preprocess_dataset(dataset.number, plans["plans_name"], [name], [min(4, available_cpus())])
