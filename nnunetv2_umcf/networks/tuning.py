"""Faster layers in place of stock ones, with the same weights and the same results."""

from typing import TypeVar

import torch
from dynamic_network_architectures.building_blocks.simple_conv_blocks import ConvDropoutNormReLU
from torch import nn

from nnunetv2_umcf.networks.tuned import blocks, norm

Network = TypeVar("Network", bound=nn.Module)


def tune(network: Network) -> Network:
    """Speed up a 3D network in place. Its state dict keeps its keys and shapes."""
    for module in network.modules():
        if type(module) in (nn.Conv3d, nn.ConvTranspose3d):
            module.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        elif type(module) is nn.InstanceNorm3d and not module.track_running_stats:
            module.__class__ = norm.InstanceNorm3d
        elif type(module) is ConvDropoutNormReLU:
            module.__class__ = blocks.ConvDropoutNormReLU
    return network
