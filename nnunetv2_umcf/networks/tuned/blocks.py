"""Blocks of dynamic_network_architectures that run their layers together."""

from dynamic_network_architectures.building_blocks import simple_conv_blocks
from torch import Tensor, nn

from nnunetv2_umcf.networks.tuned.norm import InstanceNorm3d


class ConvDropoutNormReLU(simple_conv_blocks.ConvDropoutNormReLU):
    """Runs the norm and its activation as one step."""

    def forward(self, x: Tensor) -> Tensor:
        match list(self.all_modules):
            case [conv, InstanceNorm3d() as norm, nn.LeakyReLU(negative_slope=slope)] if slope >= 0:
                return norm.activated(conv(x), slope)
        return self.all_modules(x)
