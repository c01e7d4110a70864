"""From what the workers read to what the network and the loss take, on the device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from nnunetv2_umcf.networks.context import Context
from nnunetv2_umcf.networks.tuned import memory
from nnunetv2_umcf.training.loss import Target, Targets
from nnunetv2_umcf.training.patches import RawBatch
from nnunetv2_umcf.training.spatial import OUTSIDE, sample_patch


class Batch(TypedDict):
    """nnU-Net's batch, on the device, with the samples' context."""

    keys: list[str]
    data: Tensor  # (batch, channels, *patch)
    target: Target
    context: Context


@dataclass(frozen=True)
class BatchFinisher:
    patch_size: Sequence[int]
    masked_channels: Sequence[bool]  # the plans' use_mask_for_norm: these are 0 outside the brain
    augment: Callable[[Tensor, np.random.Generator], Tensor | None]  # changes a patch in place, or returns a new one
    targets: Targets
    scales: Sequence[Sequence[float]] | None  # of the outputs under deep supervision
    device: torch.device

    def __call__(self, raw: RawBatch) -> Batch:
        shape, label_maps = (len(raw.crops), len(self.masked_channels), *self.patch_size), []
        on_cpu = self.device.type == "cpu"
        images = memory.empty(shape, torch.float32) if on_cpu else torch.empty(shape, device=self.device)
        for place, (crop, image) in enumerate(zip(raw.crops, images, strict=True)):
            labels = sample_patch(crop, image)
            if raw.intensity_seeds:
                if (changed := self.augment(image, np.random.default_rng(raw.intensity_seeds[place]))) is not None:
                    image.copy_(changed)
                inside = (labels[0] != OUTSIDE).to(image.dtype)
                for channel in np.flatnonzero(self.masked_channels):
                    image[channel].mul_(inside)
            label_maps.append(labels.clamp_min(0))
        target = self.targets.encode(torch.stack(label_maps), self.scales)
        return Batch(keys=raw.keys, data=images, target=target, context=raw.context.to(self.device))
