"""From what the workers read to what the network and the loss take, on the device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from nnunetv2_umcf.networks.context import Context
from nnunetv2_umcf.networks.tuned import memory
from nnunetv2_umcf.training.incomplete import IncompleteCopies
from nnunetv2_umcf.training.loss import Target, Targets
from nnunetv2_umcf.training.patches import RawBatch
from nnunetv2_umcf.training.spatial import OUTSIDE, Crop, sample_patch


class Batch(TypedDict):
    """nnU-Net's batch, on the device, with the samples' context."""

    keys: list[str]
    data: Tensor  # (batch, channels, *patch); any incomplete copies follow the samples that `keys` names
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
    copies: IncompleteCopies = IncompleteCopies(0)

    def __call__(self, raw: RawBatch) -> Batch:
        sources = self.copies.sources(len(raw.crops)) if raw.intensity_seeds else []
        shape, label_maps = (len(raw.crops) + len(sources), len(self.masked_channels), *self.patch_size), []
        on_cpu = self.device.type == "cpu"
        images = memory.empty(shape, torch.float32) if on_cpu else torch.empty(shape, device=self.device)
        for place, crop in enumerate(raw.crops):
            labels = sample_patch(crop, images[place])
            if raw.intensity_seeds:
                self._augment(images[place], labels[0], crop, np.random.default_rng(raw.intensity_seeds[place]))
            label_maps.append(labels.clamp_min(0))
        for place, source in enumerate(sources, len(raw.crops)):
            rng = np.random.default_rng([raw.intensity_seeds[source], place])
            self.copies.drop_sequences(images[place].copy_(images[source]), self._present(raw.crops[source]), rng)
        order = [*range(len(raw.crops)), *sources]
        target = self.targets.encode(torch.stack([label_maps[place] for place in order]), self.scales)
        context = raw.context.take(order) if sources else raw.context
        return Batch(keys=raw.keys, data=images, target=target, context=context.to(self.device))

    def _augment(self, image: Tensor, labels: Tensor, crop: Crop, rng: np.random.Generator) -> None:
        """What was 0, outside the brain or as an absent sequence, stays 0."""
        if (changed := self.augment(image, rng)) is not None:
            image.copy_(changed)
        inside = (labels != OUTSIDE).to(image.dtype)
        for channel in np.flatnonzero(self.masked_channels):
            image[channel].mul_(inside)
        for channel in np.flatnonzero(~self._present(crop)):
            image[channel].zero_()

    def _present(self, crop: Crop) -> np.ndarray:
        """The crop is still on the host, so this waits for no GPU."""
        return np.array([not self.copies.share or channel.numpy().any() for channel in crop.image])
