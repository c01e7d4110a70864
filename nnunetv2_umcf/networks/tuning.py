"""Faster layers in place of stock ones, with the same weights and the same results."""

import torch
from dynamic_network_architectures.building_blocks.simple_conv_blocks import ConvDropoutNormReLU, StackedConvBlocks
from dynamic_network_architectures.building_blocks.unet_decoder import UNetDecoder
from torch import nn

from nnunetv2_umcf.networks.tuned import blocks, convolution, norm

# Each tuned class is a subclass with no state of its own, so a layer changes class and keeps its parameters.
_TUNED_CLASSES: dict[type, type] = {
    nn.Conv3d: convolution.Conv3d,
    nn.ConvTranspose3d: convolution.ConvTranspose3d,
    nn.InstanceNorm3d: norm.InstanceNorm3d,
    nn.BatchNorm3d: norm.BatchNorm3d,
    ConvDropoutNormReLU: blocks.ConvDropoutNormReLU,
}


def tune[Network: nn.Module](network: Network) -> Network:
    """Speed up a 3D network in place, for training and inference, on any device.

    Its state dict keeps its keys and shapes. Layers of other classes, subclasses included, are left alone.
    """
    for module in network.modules():
        if type(module) in (nn.Conv3d, nn.ConvTranspose3d):
            module.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        module.__class__ = _TUNED_CLASSES.get(type(module), type(module))
    for module in network.modules():
        if type(module) is UNetDecoder and _stages_take_parts(module):
            module.__class__ = blocks.UNetDecoder
    return network


def _stages_take_parts(decoder: UNetDecoder) -> bool:
    return all(
        type(stage) is StackedConvBlocks and type(stage.get_submodule("convs.0")) is blocks.ConvDropoutNormReLU
        for stage in decoder.stages
    )
