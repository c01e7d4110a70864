"""What the fusion did for one case: the mask, the semantic field, the gates and the attention to each phrase."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nnunetv2_umcf.errors import UmcfError, naming
from nnunetv2_umcf.evaluation.overlap import region_mask
from nnunetv2_umcf.files.datasets import label_regions
from nnunetv2_umcf.files.grid import Grid, reorient
from nnunetv2_umcf.files.names import sequence_named
from nnunetv2_umcf.inference.predictor import UmcfPredictor
from nnunetv2_umcf.model.record import unwrap
from text_priors import Phrase
from text_priors.errors import name_some


@dataclass(frozen=True)
class Explanation:
    """Volumes are (z, y, x) in RAS, on the grid on which the network worked."""

    case_id: str
    channel_name: str
    image: np.ndarray
    mask: np.ndarray
    spacing: Sequence[float]
    semantic_field: np.ndarray
    gates: dict[str, np.ndarray]
    phrases: list[tuple[Phrase, float]]  # with their share of the attention in the tumour; empty without a report
    volumes_ml: dict[str, float]
    regions: dict[str, Sequence[int]]


def explain(predictor: UmcfPredictor, images: Path, case_id: str) -> Explanation:
    engine, plan = predictor.engine, predictor.engine.plan
    network = unwrap(engine.network)
    if engine.encoder is None:
        raise UmcfError(f"{engine.trainer_name} has no fusion to explain. Name a UMCF model.")
    cases = predictor.find_cases(images)
    if case_id not in cases:
        raise UmcfError(f"There is no case {case_id} in {images}. It holds {name_some(cases)}.")
    prior = predictor.find_priors(images, cases).get(case_id)
    image, properties = engine.read(case_id, cases[case_id])
    orientation = Grid.of(image, properties).orientation
    with naming(case_id):
        case = engine.prepare(image, properties)
    data, properties = case.data, case.properties
    text, attention = engine.text_of(prior), []

    def forward(tiles: Tensor, frames: Tensor) -> Tensor:
        logits, fused = network.segment(tiles, text.expand(len(tiles)), frames)
        tumour = fused.head_logits[:, -1].sigmoid().amax(1, keepdim=True)
        attention.append((fused.phrase_attention * tumour).float().sum((0, 2, 3, 4)))
        maps = torch.cat([fused.semantic_field[:, None], fused.gate_weights], dim=1)
        maps = functional.interpolate(maps, tiles.shape[2:], mode="trilinear")
        return torch.cat([logits.float(), maps.float()], dim=1)

    plans, streams = plan.plans, network.fusion.options.streams
    frame = plan.frame(properties, data.shape[1:])
    logits, maps = engine.average(forward, case).tensor_split([-1 - len(streams)])
    shares = functional.normalize(torch.stack(attention).sum(0), p=1, dim=0).tolist()

    def in_ras(volume: Tensor) -> np.ndarray:
        return reorient(volume.numpy().transpose(plans.transpose_backward), orientation, "RAS")

    names, regions = engine.channel_names, label_regions(plan.dataset_json)
    channel = next((number for number, name in enumerate(names) if sequence_named(name) == "FLAIR"), 0)
    on_input_grid, voxel_ml = plan.restore(logits, properties)[0], math.prod(properties["spacing"]) / 1e3
    frame_axes = np.abs(frame[:3, :3])  # the patient's x, y and z against the array's axes
    return Explanation(
        case_id,
        names[channel],
        in_ras(data[channel]),
        in_ras(plan.labels.convert_logits_to_segmentation(logits)),
        np.take(plan.configuration.spacing, frame_axes.argmax(1)[::-1]).tolist(),
        in_ras(maps[0]),
        {name: in_ras(gate) for name, gate in zip(streams, maps[1:], strict=True)},
        sorted(zip(prior.phrases if prior else (), shares, strict=False), key=lambda pair: -pair[1]),
        {name: float(region_mask(on_input_grid, values).sum() * voxel_ml) for name, values in regions.items()},
        dict(regions),
    )
