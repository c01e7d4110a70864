"""The multiply-adds of a prediction, which a reader can carry over to any device."""

import math
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from nnunetv2_umcf.inference.engine import Engine
from nnunetv2_umcf.inference.predictor import load_predictor
from nnunetv2_umcf.model.stock import unet_of


def per_voxel(engine: Engine) -> float:
    """Of the plans' U-Net, by direct convolution. The fusion's, under a thousandth of that, are left out."""
    tile, (inputs, outputs) = engine.window.tile_size, engine.plan.channels
    network = unet_of(engine.plan.configuration, inputs, outputs, deep_supervision=False).to("meta")
    with FlopCounterMode(display=False) as counter:
        network(torch.empty(1, inputs, *tile, device="meta"))
    return counter.get_total_flops() / 2 / math.prod(tile)


def multiply_adds(model: Path, images: Path, device: str, fast: bool, mirror: bool) -> tuple[float, float]:
    """Those of nnU-Net's scheme and those of ours, for fold 0 on the cases in `images`."""
    predictor, ours, stock = load_predictor(model, [0], fast=fast, mirror=mirror, device=device), [], 0
    engine, cases = predictor.engine, predictor.find_cases(images)
    engine.network.register_forward_pre_hook(lambda _, inputs: ours.append(inputs[0][:, 0].numel()))
    priors, tile = predictor.find_priors(images, cases), engine.window.tile_size
    for case_id, files in cases.items():
        case = engine.prepare(*engine.read(case_id, files))
        engine.predict_case(case, priors.get(case_id))
        stock += len(engine.window.views(list(map(max, case.data.shape[1:], tile)))) * math.prod(tile)
    return stock * per_voxel(engine), sum(ours) * per_voxel(engine)
