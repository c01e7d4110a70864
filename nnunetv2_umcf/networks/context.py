"""What a sample has beside its image. Every network is called as `network(image, *context)`."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from nnunetv2_umcf.fusion import TextPrior


class Context(NamedTuple):
    prior: TextPrior | None  # None for a model without text
    frame: Tensor  # (batch, 4, 4), from the image's voxels to patient coordinates

    def take(self, samples: list[int]) -> "Context":
        return Context(self.prior and TextPrior(*(part[samples] for part in self.prior)), self.frame[samples])

    def to(self, device: torch.device) -> "Context":
        return Context(self.prior and self.prior.to(device), self.frame.to(device, non_blocking=True))


def ignore_context(network: nn.Module) -> None:
    """Let a network that takes only an image be called like the others."""
    network.register_forward_pre_hook(_image_alone)


def _image_alone(_network: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return inputs[:1]
