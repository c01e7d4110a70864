"""The 3D U-Net of Çiçek et al. (2016), with padded convolutions."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.networks.output_bias import start_as_background
from nnunetv2_umcf.networks.padding import crop_to

LEVELS = 4


def double_convolution(*channels: int) -> list[nn.Module]:
    """Convolution, batch norm and ReLU, from each channel count to the next."""
    layers: list[nn.Module] = []
    for before, after in pairwise(channels):
        layers += [nn.Conv3d(before, after, 3, padding=1, bias=False), nn.BatchNorm3d(after), nn.ReLU(inplace=True)]
    return layers


class ClassicEncoder(nn.Module):
    """Image -> one skip per level, the last being the bottleneck. Each level doubles its channels before pooling."""

    def __init__(self, in_channels: int, base_features: int) -> None:
        super().__init__()
        self.output_channels = [base_features * 2 ** (level + 1) for level in range(LEVELS)]
        self.stages = nn.ModuleList()
        for level, (before, after) in enumerate(pairwise([in_channels, *self.output_channels])):
            # Rounding up keeps the last slice of an odd size.
            pool = nn.MaxPool3d(2, ceil_mode=True) if level else nn.Identity()
            self.stages.append(nn.Sequential(pool, *double_convolution(before, after // 2, after)))

    def forward(self, image: Tensor) -> list[Tensor]:
        skips = [image]
        for stage in self.stages:
            skips.append(stage(skips[-1]))
        return skips[1:]


class ClassicDecoder(nn.Module):
    """Skips -> logits at the first skip's resolution."""

    def __init__(self, skip_channels: Sequence[int], out_channels: int) -> None:
        super().__init__()
        self.upsamplings = nn.ModuleList()
        self.stages = nn.ModuleList()
        for coarse, fine in pairwise(reversed(skip_channels)):
            self.upsamplings.append(nn.ConvTranspose3d(coarse, coarse, kernel_size=2, stride=2, bias=False))
            self.stages.append(nn.Sequential(*double_convolution(coarse + fine, fine, fine)))
        self.head = nn.Conv3d(skip_channels[0], out_channels, kernel_size=1)
        start_as_background(self.head)

    def forward(self, skips: Sequence[Tensor]) -> Tensor:
        features = skips[-1]
        for upsample, stage, skip in zip(self.upsamplings, self.stages, skips[-2::-1], strict=True):
            features = stage(torch.cat([crop_to(upsample(features), skip.shape[2:]), skip], dim=1))
        return self.head(features)


class ClassicUNet(nn.Module):
    """(batch, in_channels, z, y, x) -> (batch, out_channels, z, y, x), for any z, y and x.

    It is split like nnU-Net's own U-Nets, so that a layer can be put between `encoder` and `decoder`.
    """

    def __init__(self, in_channels: int, out_channels: int, *, base_features: int = 32) -> None:
        super().__init__()
        if base_features < 1:
            raise UmcfError(f"The 3D U-Net's base features must be at least 1, but got {base_features}.")
        self.encoder = ClassicEncoder(in_channels, base_features)
        self.decoder = ClassicDecoder(self.encoder.output_channels, out_channels)

    def forward(self, image: Tensor) -> Tensor:
        return self.decoder(self.encoder(image))
