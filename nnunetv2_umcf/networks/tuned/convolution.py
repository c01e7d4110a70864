"""Convolution layers that pick a CPU kernel where one is quicker, and otherwise are the stock ones."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from nnunetv2_umcf.networks.tuned import direct, winograd
from nnunetv2_umcf.networks.tuned.layout import runs_on_cpu_kernels
from nnunetv2_umcf.networks.tuned.pointwise import BlockConvolution


def _fits_cpu_kernels(layer: nn.Conv3d | nn.ConvTranspose3d, parts: Sequence[Tensor]) -> bool:
    """False for inputs of the wrong shape or type too, so that the stock layer reports them."""
    first = parts[0]
    return (
        all(runs_on_cpu_kernels(part) and part.dtype == layer.weight.dtype for part in parts)
        and all(len(part) == len(first) and part.shape[2:] == first.shape[2:] for part in parts)
        and sum(part.shape[1] for part in parts) == layer.in_channels
        and (layer.groups, layer.dilation, layer.padding_mode) == (1, (1, 1, 1), "zeros")
    )


class Conv3d(nn.Conv3d):
    """`nn.Conv3d` with CPU kernels for 3x3x3 and 1x1x1 filters of stride 1."""

    def forward(self, x: Tensor) -> Tensor:
        return self.convolve([x], self.bias)

    def convolve(self, parts: Sequence[Tensor], bias: Tensor | None) -> Tensor:
        """The convolution of the parts, joined along their channels, with this bias."""
        fits = _fits_cpu_kernels(self, parts)
        geometry = (self.kernel_size, self.stride, self.padding)
        if fits and geometry == ((3, 3, 3), (1, 1, 1), (1, 1, 1)) and winograd.pays(self.weight, parts[0]):
            return winograd.Convolution.apply(self.weight, bias, *parts)
        x = parts[0] if len(parts) == 1 else torch.cat(tuple(parts), 1)
        if not fits or isinstance(self.padding, str):
            return self._conv_forward(x, self.weight, bias)
        if geometry == ((1, 1, 1), (1, 1, 1), (0, 0, 0)):
            return BlockConvolution.apply(x, self.weight.transpose(0, 1), bias)
        return direct.convolve(x, self.weight, bias, self.stride, self.padding)


class ConvTranspose3d(nn.ConvTranspose3d):
    """`nn.ConvTranspose3d` with a CPU kernel for a stride equal to the kernel size."""

    def forward(self, x: Tensor, output_size: list[int] | None = None) -> Tensor:
        in_blocks = self.stride == self.kernel_size and self.padding == self.output_padding == (0, 0, 0)
        if in_blocks and output_size is None and _fits_cpu_kernels(self, [x]):
            return BlockConvolution.apply(x, self.weight, self.bias)
        return super().forward(x, output_size)
