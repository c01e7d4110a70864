"""The MATI paper's comparison networks, from MONAI (an optional extra)."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from unittest.mock import patch

import torch
from torch import Tensor, nn

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.networks.output_bias import start_as_background
from nnunetv2_umcf.networks.padding import check_patch_size, crop_to, pad_to, round_up


class AnySize(nn.Module):
    """Pad the image for a network that downsamples by `stride`, and crop its logits back."""

    def __init__(self, network: nn.Module, stride: int) -> None:
        super().__init__()
        self.network = network
        self.stride = stride

    def forward(self, image: Tensor) -> Tensor:
        shape = round_up(image.shape[2:], self.stride)
        if max(shape) == self.stride:
            shape[0] *= 2  # Instance norm needs more than one voxel at the bottleneck.
        output = self.network(pad_to(image, shape))
        logits = output[0] if isinstance(output, list) else output  # UNet++ wraps its one output in a list.
        return crop_to(logits, image.shape[2:])


class UpsampleAndMerge(nn.Module):
    """MONAI's `UpCat` without its checks for odd sizes, which torch.compile cannot trace."""

    def __init__(self, upcat: nn.Module) -> None:
        super().__init__()
        self.upsample = upcat.get_submodule("upsample")
        self.convs = upcat.get_submodule("convs")

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        return self.convs(torch.cat([skip, self.upsample(coarse)], dim=1))


def accept_size(shape: Sequence[int]) -> None:
    """Stands in for SwinUNETR's size check, which torch.compile cannot trace and padding makes needless."""


def import_monai(network: str) -> ModuleType:
    missing = [package for package in ("monai", "einops") if find_spec(package) is None]
    if missing:
        raise UmcfError(
            f"{network} comes from MONAI, but this environment lacks {' and '.join(missing)}. "
            "Install the `monai` extra: pip install 'nnunetv2-umcf[monai]'"
        )
    # MONAI 1.6 marks a few classes with this TorchScript decorator, which torch 2.16 no longer has.
    with patch.object(torch.jit, "interface", lambda marked: marked, create=True):
        return import_module("monai")


def swin_unetr(in_channels: int, out_channels: int, patch_size: Sequence[int], *, features: int = 48) -> nn.Module:
    """SwinUNETR (Hatamizadeh et al., 2022): (batch, in_channels, z, y, x) -> logits of the same spatial shape."""
    check_patch_size(patch_size, "SwinUNETR")
    if features < 12 or features % 12:
        raise UmcfError(f"SwinUNETR's features must be 12, 24, 36, 48, ..., but got {features}.")
    network = import_monai("SwinUNETR").networks.nets.SwinUNETR(in_channels, out_channels, feature_size=features)
    network._check_input_size = accept_size
    start_as_background(network.get_submodule("out.conv.conv"))
    return AnySize(network, stride=32)


def unet_plus_plus(in_channels: int, out_channels: int, patch_size: Sequence[int]) -> nn.Module:
    """UNet++ (Zhou et al., 2018): (batch, in_channels, z, y, x) -> logits of the same spatial shape."""
    check_patch_size(patch_size, "UNet++")
    nets = import_monai("UNet++").networks.nets
    network = nets.BasicUNetPlusPlus(spatial_dims=3, in_channels=in_channels, out_channels=out_channels)
    for name, child in list(network.named_children()):
        if name.startswith("upcat"):
            setattr(network, name, UpsampleAndMerge(child))
    # MONAI runs these heads and drops their results. DDP refuses parameters that get no gradient.
    for head in ("final_conv_0_1", "final_conv_0_2", "final_conv_0_3"):
        setattr(network, head, nn.Identity())
    start_as_background(network.final_conv_0_4)
    return AnySize(network, stride=16)
