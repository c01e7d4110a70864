"""UNETR (Hatamizadeh et al., 2022), ModaUNETR-S and ModaUNETR-E."""

from collections.abc import Sequence

import torch
from dynamic_network_architectures.building_blocks.residual import BasicBlockD
from torch import Tensor, nn

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.networks.output_bias import start_as_background
from nnunetv2_umcf.networks.padding import check_patch_size, crop_to, pad_to, round_up
from nnunetv2_umcf.networks.vit import TOKEN_SIZE, Placement, ViT


def residual_block(in_channels: int, out_channels: int) -> nn.Module:
    return BasicBlockD(
        nn.Conv3d,
        in_channels,
        out_channels,
        kernel_size=3,
        stride=1,
        norm_op=nn.InstanceNorm3d,
        nonlin=nn.LeakyReLU,
        nonlin_kwargs={"inplace": True},
    )


def upsampling(in_channels: int, out_channels: int) -> nn.Module:
    return nn.ConvTranspose3d(in_channels, out_channels, kernel_size=2, stride=2, bias=False)


def skip_projection(width: int, channels: int, *, doublings: int) -> nn.Module:
    """Bring a grid of tokens to the resolution of its skip connection."""
    layers = [upsampling(width, channels)]
    for _ in range(doublings - 1):
        layers += [upsampling(channels, channels), residual_block(channels, channels)]
    return nn.Sequential(*layers)


class DecoderStage(nn.Module):
    """Double the resolution and merge a skip connection."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.upsample = upsampling(in_channels, out_channels)
        self.merge = residual_block(2 * out_channels, out_channels)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        return self.merge(torch.cat([self.upsample(coarse), skip], dim=1))


class UNETR(nn.Module):
    """A transformer encoder under a convolutional decoder: (batch, in_channels, *patch_size) -> logits.

    Args:
        in_channels: the image's channels, which are also MATI's modalities.
        out_channels: classes or regions.
        patch_size: the input's spatial shape. Sizes that are not multiples of 16 are padded inside.
        mati: "none" for UNETR, "skips" for ModaUNETR-S (Algorithm 2), "encoder" for ModaUNETR-E (Algorithm 3).
        width: channels per token.
        depth: transformer blocks, a multiple of 4.
        heads: attention heads per block.
        features: the decoder's channels at full resolution.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        patch_size: Sequence[int],
        *,
        mati: Placement = "none",
        width: int = 768,
        depth: int = 12,
        heads: int = 12,
        features: int = 16,
    ) -> None:
        super().__init__()
        check_patch_size(patch_size, "UNETR")
        if features < 1:
            raise UmcfError(f"UNETR's features must be at least 1, but got {features}.")
        self.patch_size = tuple(int(size) for size in patch_size)
        self.padded_size = round_up(self.patch_size, TOKEN_SIZE)
        self.grid = [size // TOKEN_SIZE for size in self.padded_size]

        self.vit = ViT(in_channels, self.grid, mati=mati, width=width, depth=depth, heads=heads)
        self.projections = nn.ModuleList(
            [
                residual_block(in_channels, features),
                skip_projection(width, 2 * features, doublings=3),
                skip_projection(width, 4 * features, doublings=2),
                skip_projection(width, 8 * features, doublings=1),
            ]
        )
        self.stages = nn.ModuleList(
            [
                DecoderStage(width, 8 * features),
                DecoderStage(8 * features, 4 * features),
                DecoderStage(4 * features, 2 * features),
                DecoderStage(2 * features, features),
            ]
        )
        self.head = nn.Conv3d(features, out_channels, kernel_size=1)
        start_as_background(self.head)

    def forward(self, image: Tensor) -> Tensor:
        if round_up(image.shape[2:], TOKEN_SIZE) != self.padded_size:
            raise UmcfError(
                f"This UNETR has learned positions for patches of {self.patch_size}, but got an input of shape "
                f"{tuple(image.shape)}. Predict with a sliding window of that patch size."
            )
        padded = pad_to(image, self.padded_size)
        # Tokens are channels-last already, so each grid is a view.
        *grids, features = (tap.unflatten(1, self.grid).permute(0, 4, 1, 2, 3) for tap in self.vit(padded))
        sources = [padded.contiguous(memory_format=torch.channels_last_3d), *grids]
        for stage, project in zip(self.stages, reversed(self.projections), strict=True):
            features = stage(features, project(sources.pop()))
        return crop_to(self.head(features), image.shape[2:])
