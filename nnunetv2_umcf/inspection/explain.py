"""What the fusion did for one case: the mask, the semantic field, the gates and the attention to each phrase."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nnunetv2_umcf.errors import UmcfError, naming
from nnunetv2_umcf.files.grid import Grid, reorient
from nnunetv2_umcf.inference.predictor import UmcfPredictor
from nnunetv2_umcf.inspection.references import References, ReferenceSource
from nnunetv2_umcf.inspection.regions import Labels
from nnunetv2_umcf.inspection.scan import Scan
from nnunetv2_umcf.model.record import unwrap
from nnunetv2_umcf.model.stock import Plan, Properties
from text_priors import Phrase
from text_priors.errors import name_some


@dataclass(frozen=True)
class Explanation:
    """Volumes are (z, y, x) in RAS, on the grid of the images. The maps are NaN where the network did not look."""

    case_id: str
    scan: Scan
    labels: Labels
    mask: np.ndarray
    reference: np.ndarray | None
    semantic_field: np.ndarray
    gates: dict[str, np.ndarray]
    phrases: list[tuple[Phrase, float]]  # with their share of the attention in the tumour; empty without a report

    @property
    def volumes_ml(self) -> dict[str, float]:
        volumes = self.labels.volumes_ml(self.mask, self.scan.grid.voxel_mm3)
        return {region.long_name: volumes[region.name] for region in self.labels.regions}


def explain(predictor: UmcfPredictor, images: Path, case_id: str, source: ReferenceSource | None = None) -> Explanation:
    engine, plan = predictor.engine, predictor.engine.plan
    network = unwrap(engine.network)
    if engine.encoder is None:
        raise UmcfError(f"{engine.trainer_name} has no fusion to explain. Name a UMCF model.")
    cases = predictor.find_cases(images)
    if case_id not in cases:
        raise UmcfError(f"There is no case {case_id} in {images}. It holds {name_some(cases)}.")
    prior = predictor.find_priors(images, cases).get(case_id)
    image, properties = engine.read(case_id, cases[case_id])
    scan = Scan.read(dict(zip(engine.channel_names, cases[case_id], strict=True)))
    labels, reference = Labels.of_dataset(plan.dataset_json), None
    if source:
        references = References(source, labels)
        references.require([case_id])
        reference = scan.in_ras(references.read(case_id, scan.header))
    orientation = Grid.of(image, properties).orientation
    with naming(case_id):
        case = engine.prepare(image, properties)
    text, attention = engine.text_of(prior), []

    def forward(tiles: Tensor, frames: Tensor) -> Tensor:
        logits, fused = network.segment(tiles, text.expand(len(tiles)), frames)
        tumour = fused.head_logits[:, -1].sigmoid().amax(1, keepdim=True)
        attention.append((fused.phrase_attention * tumour).float().sum((0, 2, 3, 4)))
        maps = torch.cat([fused.semantic_field[:, None], fused.gate_weights], dim=1)
        maps = functional.interpolate(maps, tiles.shape[2:], mode="trilinear")
        return torch.cat([logits.float(), maps.float()], dim=1)

    streams = network.fusion.options.streams
    logits, maps = engine.average(forward, case).tensor_split([-1 - len(streams)])
    shares = functional.normalize(torch.stack(attention).sum(0), p=1, dim=0).tolist()
    phrases = sorted(zip(prior.phrases if prior else (), shares, strict=False), key=lambda pair: -pair[1])
    mask = reorient(plan.restore(logits, case.properties)[0], orientation, "RAS")
    field, *gates = (reorient(_on_input_grid(each, plan, case.properties), orientation, "RAS") for each in maps)
    return Explanation(case_id, scan, labels, mask, reference, field, dict(zip(streams, gates, strict=True)), phrases)


def _on_input_grid(values: Tensor, plan: Plan, properties: Properties) -> np.ndarray:
    """Undo nnU-Net's resampling, crop and transposition."""
    box = tuple(slice(*span) for span in properties["bbox_used_for_cropping"])
    whole = np.full(properties["shape_before_cropping"], np.nan, np.float32)
    whole[box] = functional.interpolate(values[None, None], whole[box].shape, mode="trilinear")[0, 0].numpy()
    return whole.transpose(plan.plans.transpose_backward)
