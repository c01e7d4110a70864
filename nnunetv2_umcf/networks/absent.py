"""Tells a network which of its sequences are absent: those that are 0 throughout the patch."""

import torch
from torch import Tensor, nn


class AbsentSequences(nn.Module):
    """Fills each absent channel with a learnt level and a learnt mix of the others, both chosen by what is absent.

    A complete patch passes unchanged. The level lies only where some sequence has signal, and so marks the channel as
    one that no z-scored scan could be.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        # (which is absent, the channel to fill, the channel to take from and then the level)
        self.filling = nn.Parameter(torch.zeros(channels, channels, channels + 1))
        with torch.no_grad():
            self.filling[..., -1] = -torch.eye(channels)

    def forward(self, image: Tensor) -> Tensor:
        signal = image.flatten(2) != 0
        absent = (~signal.any(2)).to(image.dtype)
        with torch.autocast(image.device.type, enabled=False):
            mix = torch.einsum("ba,aij->bij", absent, self.filling) * absent[..., None]
            sources = torch.cat([image.flatten(2), signal.any(1, keepdim=True)], dim=1)
            return image + (mix @ sources).view_as(image)

    def before(self, _layer: nn.Module, inputs: tuple) -> tuple:
        """As a forward pre-hook."""
        return self(inputs[0]), *inputs[1:]
