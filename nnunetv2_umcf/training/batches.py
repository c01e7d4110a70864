"""From what the workers read to what the network and the loss take, on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nnunetv2_umcf.networks.context import Context
from nnunetv2_umcf.networks.tuned import memory
from nnunetv2_umcf.training.intensity import augment_intensities
from nnunetv2_umcf.training.patches import RawBatch
from nnunetv2_umcf.training.spatial import OUTSIDE, sample_patch


class Batch(NamedTuple):
    keys: list[str]
    image: Tensor  # (batch, channels, *patch)
    labels: Tensor  # (batch, 1, *patch), the dataset's labels
    context: Context


@dataclass(frozen=True)
class BatchFinisher:
    patch_size: Sequence[int]
    masked_channels: Sequence[bool]  # the plans' use_mask_for_norm: these are 0 outside the brain
    bias_field_probability: float
    device: torch.device

    def __call__(self, raw: RawBatch) -> Batch:
        shape, label_maps = (len(raw.crops), len(self.masked_channels), *self.patch_size), []
        on_cpu = self.device.type == "cpu"
        images = memory.empty(shape, torch.float32) if on_cpu else torch.empty(shape, device=self.device)
        for place, (crop, image) in enumerate(zip(raw.crops, images, strict=True)):
            labels = sample_patch(crop, image)
            if raw.intensity_seeds:
                rng = np.random.default_rng(raw.intensity_seeds[place])
                augment_intensities(image, rng, self.bias_field_probability)
                inside = (labels[0] != OUTSIDE).to(image.dtype)
                for channel in np.flatnonzero(self.masked_channels):
                    image[channel].mul_(inside)
            label_maps.append(labels.clamp_min(0))
        return Batch(raw.keys, images, torch.stack(label_maps), raw.context.to(self.device))
