"""Blocks of dynamic_network_architectures that run their layers together."""

from collections.abc import Sequence

import torch
from dynamic_network_architectures.building_blocks import simple_conv_blocks, unet_decoder
from torch import Tensor, nn

from nnunetv2_umcf.networks.tuned.convolution import Conv3d
from nnunetv2_umcf.networks.tuned.norm import InstanceNorm3d


class _HandedOver(list[Tensor]):
    """Inputs that their reader lets go of. Its callers' arguments would keep them in memory for the whole stage."""


class ConvDropoutNormReLU(simple_conv_blocks.ConvDropoutNormReLU):
    """Fuses convolution, instance norm and leaky ReLU. Several inputs stand for their concatenation."""

    def forward(self, x: Tensor | Sequence[Tensor]) -> Tensor:
        parts = (x,) if isinstance(x, Tensor) else tuple(x)
        if isinstance(x, _HandedOver):
            x.clear()
        conv, *rest = self.all_modules
        if not isinstance(conv, Conv3d):
            return self.all_modules(torch.cat(parts, 1))
        if len(rest) == 2 and isinstance(rest[0], InstanceNorm3d) and _is_leaky_relu(rest[1]):
            training = torch.is_grad_enabled()
            # The norm removes the bias again. Training keeps it, because every parameter must get a gradient.
            out = conv.convolve(parts, conv.bias if training else None)
            return rest[0].activated(out, rest[1].negative_slope, overwrite=not training)
        out = conv.convolve(parts, conv.bias)
        for layer in rest:
            out = layer(out)
        return out


def _is_leaky_relu(layer: nn.Module) -> bool:
    """With a negative slope, the output's sign would not tell the input's."""
    return type(layer) is nn.LeakyReLU and layer.negative_slope >= 0


class UNetDecoder(unet_decoder.UNetDecoder):
    """Hands each stage the upsampled features and the skip side by side. The logits keep the stock layout."""

    def forward(self, skips: Sequence[Tensor]) -> Tensor | list[Tensor]:
        x, logits = skips[-1], []
        together = tuple if torch.is_grad_enabled() or torch.compiler.is_compiling() else _HandedOver
        for level, stage in enumerate(self.stages):
            pair = together((self.transpconvs[level](x), skips[-level - 2]))
            del x
            x = stage(pair)
            if self.deep_supervision or level == len(self.stages) - 1:
                logits.append(self.seg_layers[level](x).contiguous())
        return logits[::-1] if self.deep_supervision else logits[0]
