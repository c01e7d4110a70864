"""Convolutions in which each voxel gives its own block of outputs: one matrix product, in cache-sized slabs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from nnunetv2_umcf.networks.tuned.layout import empty_volumes, sum_over_voxels, to_voxels
from nnunetv2_umcf.networks.tuned.workers import share

_SLAB_VALUES = 2**19


def _slabs(coarse: Tensor, fine: Tensor) -> list[tuple[slice, Tensor]]:
    """Runs of `coarse`'s voxels, each with its blocks in `fine`: a view of shape (d, H, W, *block, channels)."""
    batch, depth, height, width, channels = coarse.shape
    blocks = fine.view(batch * depth, fine.shape[1] // depth, height, fine.shape[2] // height, width, -1, fine.shape[4])
    planes = max(1, _SLAB_VALUES // max(blocks[0].numel(), height * width * channels))
    step = planes * height * width
    slabs = blocks.permute(0, 2, 4, 1, 3, 5, 6).split(planes)
    return [(slice(n * step, (n + 1) * step), slab) for n, slab in enumerate(slabs)]


class BlockConvolution(torch.autograd.Function):
    """A transposed convolution whose stride is its kernel size. `weight` is (inputs, outputs, *block)."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        voxels, filters = to_voxels(x), to_voxels(weight)
        ctx.save_for_backward(voxels, filters)
        size = [length * step for length, step in zip(x.shape[2:], weight.shape[2:], strict=True)]
        out = empty_volumes((len(x), weight.shape[1], *size), x.dtype)
        block_bias = None if bias is None else bias.repeat(weight.shape[2:].numel())
        inputs, matrix = voxels.flatten(0, 3), filters.flatten(1)

        def convolve(slabs: Sequence[tuple[slice, Tensor]]) -> None:
            for run, blocks in slabs:
                blocks.copy_(torch.nn.functional.linear(inputs[run], matrix.T, block_bias).view(blocks.shape))

        share(convolve, _slabs(voxels, to_voxels(out)))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        voxels, filters = ctx.saved_tensors
        grad_voxels = to_voxels(grad)
        grad_x = empty_volumes(voxels.movedim(-1, 1).shape, grad.dtype)
        inputs, grad_inputs, matrix = voxels.flatten(0, 3), to_voxels(grad_x).flatten(0, 3), filters.flatten(1)

        def differentiate(slabs: Sequence[tuple[slice, Tensor]]) -> Tensor:
            grad_matrix = torch.zeros_like(matrix)
            for run, blocks in slabs:
                grad_blocks = blocks.reshape(-1, matrix.shape[1])
                torch.mm(grad_blocks, matrix.T, out=grad_inputs[run])
                grad_matrix.addmm_(inputs[run].T, grad_blocks)
            return grad_matrix

        grad_filters = torch.stack(share(differentiate, _slabs(voxels, grad_voxels))).sum(0).view(filters.shape)
        return grad_x, grad_filters.movedim(-1, 1), sum_over_voxels(grad_voxels) if ctx.needs_input_grad[2] else None
