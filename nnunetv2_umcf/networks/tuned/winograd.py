"""The 3x3x3 convolution of stride 1 and padding 1, and both its gradients, with an eighth of the multiplications."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from nnunetv2_umcf.networks.tuned import direct, memory
from nnunetv2_umcf.networks.tuned.layout import empty_volumes, sum_over_voxels, to_voxels
from nnunetv2_umcf.networks.tuned.tiles import TILE, Box, boxes, evaluation_matrix
from nnunetv2_umcf.networks.tuned.workers import share


def pays(weight: Tensor, x: Tensor) -> bool:
    """Whether the multiplications saved outweigh the transforms, and the empty parts of tiles."""
    outputs, inputs = weight.shape[:2]
    voxels = x.shape[2:].numel()
    tiled_voxels = math.prod(math.ceil(length / TILE) * TILE for length in x.shape[2:])
    return inputs >= 16 and outputs >= 8 and len(x) * voxels >= 1000 and tiled_voxels < 2 * voxels


@functools.cache
def _tap_transform(dtype: torch.dtype, *, mirrored: bool) -> Tensor:
    """G along all three axes: (216, 27)."""
    transform = functools.reduce(torch.kron, [evaluation_matrix(3)] * 3).to(dtype)
    return transform.flip(1) if mirrored else transform


def _expand_weight(weight: Tensor, *, mirrored: bool = False) -> Tensor:
    """(216, outputs, inputs). Never kept between calls, so it cannot go stale."""
    transform = _tap_transform(weight.dtype, mirrored=mirrored)
    expanded = memory.empty((len(transform), *weight.shape[:2]), weight.dtype)
    torch.mm(transform, weight.permute(2, 3, 4, 0, 1).reshape(27, -1), out=expanded.flatten(1))
    return expanded


def _expand_parts(box: Box, parts: Sequence[Tensor]) -> Tensor:
    """Joins the parts' channels one box at a time, so that their whole concatenation never exists."""
    pieces = [part[box.index] for part in parts]
    return box.expand(pieces[0] if len(pieces) == 1 else torch.cat(pieces, -1))


class Convolution(torch.autograd.Function):
    """Convolves the concatenation of `parts` along their channels."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor | None, *parts: Tensor) -> Tensor:
        voxels = [to_voxels(part) for part in parts]
        ctx.save_for_backward(weight, *voxels)
        batch, _, *size = parts[0].shape
        ctx.boxes = boxes(batch, tuple(size), max(weight.shape[:2]))
        if len(weight) < 16:  # so few outputs are quicker done directly; their gradients are not
            return direct.convolve(torch.cat(voxels, -1).movedim(-1, 1), weight, bias, (1, 1, 1), (1, 1, 1))
        out = empty_volumes((batch, len(weight), *size), weight.dtype)
        lines = to_voxels(out).flatten(3)
        line_bias = weight.new_zeros(lines.shape[-1]) if bias is None else bias.repeat(size[-1])
        filters = _expand_weight(weight).mT

        def convolve(pairs: Sequence[tuple[Box, Box]]) -> None:
            for outer, inner in pairs:
                result = inner.contract(torch.bmm(_expand_parts(outer, voxels), filters))
                torch.add(result.flatten(3), line_bias, out=lines[inner.index[:3]])

        share(convolve, ctx.boxes)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        """The input's gradient is `grad` convolved with the mirrored filters; theirs reuses the expanded `grad`."""
        weight, *voxels = ctx.saved_tensors
        needs_weight, needs_bias, *needs_parts = ctx.needs_input_grad
        grad_voxels = to_voxels(grad)
        filters = _expand_weight(weight, mirrored=True)
        widths = [part.shape[-1] for part in voxels]
        shapes = [(len(grad), width, *grad.shape[2:]) for width in widths]
        grad_parts = [empty_volumes(shape, grad.dtype) for shape in shapes] if any(needs_parts) else []
        targets = [to_voxels(part) for part in grad_parts]

        def differentiate(pairs: Sequence[tuple[Box, Box]]) -> Tensor:
            grad_filters = memory.empty(filters.shape, filters.dtype).zero_()
            for outer, inner in pairs:
                expanded = outer.expand(grad_voxels[outer.index])
                if targets:
                    results = inner.contract(torch.bmm(expanded, filters)).split(widths, -1)
                    for target, result in zip(targets, results, strict=True):
                        target[inner.index] = result
                if needs_weight:
                    grad_filters.baddbmm_(expanded.mT, _expand_parts(inner, voxels))
            return _tap_transform(weight.dtype, mirrored=True).T @ grad_filters.flatten(1)

        grad_taps = torch.stack(share(differentiate, ctx.boxes)).sum(0)
        grad_weight = grad_taps.view(3, 3, 3, *weight.shape[:2]).permute(3, 4, 0, 1, 2)
        grad_bias = sum_over_voxels(grad_voxels) if needs_bias else None
        return grad_weight, grad_bias, *(grad_parts if targets else (None,) * len(voxels))
