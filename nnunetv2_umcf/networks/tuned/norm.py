"""Instance norm that keeps the channels-last layout, fused with a leaky ReLU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from nnunetv2_umcf.networks.tuned.layout import empty_volumes, runs_on_cpu_kernels, to_voxels


def _rows(x: Tensor) -> Tensor:
    """(batch, D * H, W * channels): wide rows vectorise well, and keep each running sum short and so accurate."""
    return to_voxels(x).flatten(3).flatten(1, 2)


def _along_row(values: Tensor, width: int) -> Tensor:
    """Per-channel (batch, channels) values as (batch, 1, W * channels)."""
    return values.repeat(1, width)[:, None]


def _moments(rows: Tensor, channels: int) -> tuple[Tensor, Tensor]:
    """Mean and variance, each (batch, channels): two passes down each column, then the law of total variance."""
    columns = [torch.batch_norm_update_stats(sample, None, None, 0.0) for sample in rows]
    means, variances = (torch.stack(part).view(len(rows), -1, channels) for part in zip(*columns, strict=True))
    mean = means.mean(1)
    return mean, (variances + (means - mean[:, None]).square()).mean(1)


class _NormActivation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float, slope: float) -> Tensor:
        rows, width = _rows(x), x.shape[-1]
        mean, variance = _moments(rows, x.shape[1])
        inverse_std = (variance + eps).rsqrt()
        scale = inverse_std * weight
        out = empty_volumes(x, x.shape)
        torch.addcmul(_along_row(bias - mean * scale, width), rows, _along_row(scale, width), out=_rows(out))
        if slope != 1:
            nn.functional.leaky_relu_(out, slope)
        ctx.slope = slope
        ctx.save_for_backward(rows, out if slope != 1 else None, mean, inverse_std, scale)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        rows, out, mean, inverse_std, scale = ctx.saved_tensors
        batch, channels, *_, width = grad.shape
        grad_x = empty_volumes(grad, grad.shape)
        if out is None:
            grad_x.copy_(grad)
        else:
            torch.ops.aten.leaky_relu_backward.grad_input(grad, out, ctx.slope, True, grad_input=grad_x)
        grad_rows = _rows(grad_x)
        columns = [
            torch.ops.aten.native_batch_norm_backward(g, x, None, None, None, m, s, True, 0.0, [False, True, True])[1:]
            for g, x, m, s in zip(grad_rows, rows, mean.repeat(1, width), inverse_std.repeat(1, width), strict=True)
        ]
        grad_weight, grad_bias = (
            torch.stack(part).view(batch, width, channels).sum(1) for part in zip(*columns, strict=True)
        )
        voxels = rows.shape[1] * width
        per_x = -scale * inverse_std * grad_weight / voxels
        offset = -scale * grad_bias / voxels - per_x * mean
        torch.addcmul(_along_row(offset, width), grad_rows, _along_row(scale, width), out=grad_rows)
        grad_rows.addcmul_(rows, _along_row(per_x, width))
        return grad_x, grad_weight.sum(0), grad_bias.sum(0), None, None


class InstanceNorm3d(nn.InstanceNorm3d):
    """`nn.InstanceNorm3d` without running statistics, whose output is channels-last."""

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim != 5 or x.shape[2:].numel() == 1:
            return super().forward(x)
        return self.activated(x, 1.0)

    def activated(self, x: Tensor, slope: float) -> Tensor:
        """The norm, then a leaky ReLU of this slope."""
        weight = x.new_ones(x.shape[1]) if self.weight is None else self.weight
        bias = x.new_zeros(x.shape[1]) if self.bias is None else self.bias
        if runs_on_cpu_kernels(x):
            return _NormActivation.apply(x, weight, bias, self.eps, slope)
        variance, mean = torch.var_mean(x.float(), (2, 3, 4), correction=0, keepdim=True)
        out = (x - mean) * ((variance + self.eps).rsqrt() * weight.view(-1, 1, 1, 1)) + bias.view(-1, 1, 1, 1)
        return nn.functional.leaky_relu(out, slope).to(x.dtype)
