"""Norms that keep the channels-last layout and its accuracy, fused with a leaky ReLU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from nnunetv2_umcf.networks.tuned.layout import empty_volumes, runs_on_cpu_kernels, to_voxels


def _rows(x: Tensor) -> Tensor:
    """(batch, D * H, W * channels): wide rows vectorise well, and keep each running sum short and so accurate."""
    return to_voxels(x).flatten(3).flatten(1, 2)


def _along_row(values: Tensor, x: Tensor) -> Tensor:
    """Per-channel (batch, channels) values as (batch, 1, W * channels). A CPU would copy `x` to mix two types."""
    return values.to(x.dtype if x.device.type == "cpu" else values.dtype).repeat(1, x.shape[-1])[:, None]


def _by_column(results: list[tuple[Tensor, Tensor]], channels: int) -> list[Tensor]:
    """Each sample's per-column results, stacked to (batch, W, channels)."""
    return [torch.stack(part).view(len(results), -1, channels) for part in zip(*results, strict=True)]


def _exact(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def _empty_like(x: Tensor) -> Tensor:
    return empty_volumes(x.shape, x.dtype) if x.device.type == "cpu" else torch.empty_like(x)


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and variance, each (batch, channels): two passes down each column, then the law of total variance."""
    x = x.detach()
    exact = _exact(x.dtype)
    if x.device.type != "cpu":  # a GPU reduces half precision into float32 without a copy
        voxels = (2, 3, 4)
        mean, length = x.mean(voxels, dtype=exact), torch.linalg.vector_norm(x, dim=voxels, dtype=exact)
        return mean, (length.square() / x.shape[2:].numel() - mean.square()).clamp_min(0)
    unused = x.new_zeros(2, x.shape[-1] * x.shape[1], dtype=exact)  # running statistics, whose type the results get
    columns = [torch.batch_norm_update_stats(sample, unused[0], unused[1], 0.0) for sample in _rows(x)]
    means, variances = _by_column(columns, x.shape[1])
    mean = means.mean(1)
    return mean, (variances + (means - mean[:, None]).square()).mean(1)


def _scale_and_activate(x: Tensor, mean: Tensor, scale: Tensor, bias: Tensor, slope: float, out: Tensor) -> Tensor:
    torch.addcmul(_along_row(bias - mean * scale, x), _rows(x), _along_row(scale, x), out=_rows(out))
    return out if slope == 1 else nn.functional.leaky_relu_(out, slope)


class _NormActivation(torch.autograd.Function):
    """`mean` and `inverse_std` must be those of `x`: the gradient accounts for them."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, inverse_std: Tensor, slope: float
    ) -> Tensor:
        scale = inverse_std * weight
        out = _scale_and_activate(x, mean, scale, bias, slope, _empty_like(x))
        ctx.slope = slope
        ctx.save_for_backward(x, None if slope == 1 else out, mean, inverse_std, scale)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, out, mean, inverse_std, scale = ctx.saved_tensors
        grad_x = _empty_like(x)
        if out is not None:
            grad = torch.ops.aten.leaky_relu_backward.grad_input(grad, out, ctx.slope, True, grad_input=grad_x)
        rows, grad_rows, width, voxels = _rows(x), _rows(grad), x.shape[-1], x.shape[2:].numel()
        samples = zip(grad_rows, rows, mean.repeat(1, width), inverse_std.repeat(1, width), strict=True)
        ones, wanted = scale.new_ones(rows.shape[-1]), [False, True, True]
        columns = [
            torch.ops.aten.native_batch_norm_backward(g, v, ones, None, None, m, s, True, 0.0, wanted)[1:]
            for g, v, m, s in samples
        ]
        grad_weight, grad_bias = (part.sum(1) for part in _by_column(columns, x.shape[1]))
        # grad_x = scale * (grad - mean(grad) - normalised x * mean(grad * normalised x))
        per_x = -scale * inverse_std * grad_weight / voxels
        offset = -scale * grad_bias / voxels - per_x * mean
        total = torch.addcmul(_along_row(offset, x), grad_rows, _along_row(scale, x), out=_rows(grad_x))
        total.addcmul_(rows, _along_row(per_x, x))
        return grad_x, grad_weight.sum(0), grad_bias.sum(0), None, None, None


def _affine(norm: nn.InstanceNorm3d | nn.BatchNorm3d, x: Tensor) -> tuple[Tensor, Tensor]:
    weight = x.new_ones(x.shape[1], dtype=_exact(x.dtype)) if norm.weight is None else norm.weight
    return weight, torch.zeros_like(weight) if norm.bias is None else norm.bias


class InstanceNorm3d(nn.InstanceNorm3d):
    """`nn.InstanceNorm3d` that does not copy channels-last input to the stock layout."""

    def forward(self, x: Tensor) -> Tensor:
        return self.activated(x, 1.0)

    def activated(self, x: Tensor, slope: float, *, overwrite: bool = False) -> Tensor:
        """The norm, then a leaky ReLU. With `overwrite`, the result may take the place of `x`, with no gradient."""
        if self.track_running_stats or x.ndim != 5 or x.shape[2:].numel() == 1 or x.shape[1] != self.num_features:
            out = super().forward(x)
        elif torch.compiler.is_compiling() or torch.jit.is_tracing():
            weight, bias = (values.view(-1, 1, 1, 1) for values in _affine(self, x))
            exact = x.to(_exact(x.dtype))
            variance, mean = torch.var_mean(exact, (2, 3, 4), correction=0, keepdim=True)
            out = ((exact - mean) * ((variance + self.eps).rsqrt() * weight) + bias).to(x.dtype)
        else:
            x = x.contiguous(memory_format=torch.channels_last_3d)
            (weight, bias), (mean, variance) = _affine(self, x), _moments(x)
            inverse_std = (variance + self.eps).rsqrt()
            if overwrite:
                return _scale_and_activate(x, mean, inverse_std * weight, bias, slope, x)
            return _NormActivation.apply(x, weight, bias, mean, inverse_std, slope)
        return out if slope == 1 else nn.functional.leaky_relu_(out, slope)


class BatchNorm3d(nn.BatchNorm3d):
    """`nn.BatchNorm3d` whose statistics of channels-last input stay accurate on the CPU."""

    def forward(self, x: Tensor) -> Tensor:
        mean, variance, steps = self.running_mean, self.running_var, self.num_batches_tracked
        usual = self.training and runs_on_cpu_kernels(x) and x.shape[1] == self.num_features and x[:, 0].numel() > 1
        if not usual or self.momentum is None or mean is None or variance is None or steps is None:
            return super().forward(x)
        voxels = to_voxels(x)
        stacked = voxels.flatten(0, 1)[None].movedim(-1, 1)  # the batch as one deep sample
        batch_mean, batch_variance = _moments(stacked)
        count = stacked.shape[2:].numel()
        if self.track_running_stats:
            mean.lerp_(batch_mean[0], self.momentum)
            variance.lerp_(batch_variance[0] * count / (count - 1), self.momentum)
            steps.add_(1)
        out = _NormActivation.apply(stacked, *_affine(self, x), batch_mean, (batch_variance + self.eps).rsqrt(), 1.0)
        return to_voxels(out).view(voxels.shape).movedim(-1, 1)
