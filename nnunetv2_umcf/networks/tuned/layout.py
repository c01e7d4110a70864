"""The channels-last layout, and the test for when the CPU kernels apply."""

from collections.abc import Sequence

import torch
from torch import Tensor

from nnunetv2_umcf.networks.tuned import memory


def runs_on_cpu_kernels(x: Tensor) -> bool:
    """Whether `x` is a batch of full-precision volumes, on the CPU, in eager mode."""
    return (
        x.device.type == "cpu"
        and not torch.compiler.is_compiling()
        and not torch.jit.is_tracing()
        and x.ndim == 5
        and x.numel() > 0
        and x.dtype in (torch.float32, torch.float64)
        and not torch.is_autocast_enabled("cpu")
    )


def to_voxels(x: Tensor) -> Tensor:
    """(batch, channels, D, H, W) to a contiguous (batch, D, H, W, channels). A view, if `x` is channels-last."""
    return x.permute(0, 2, 3, 4, 1).contiguous()


def empty_volumes(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """An uninitialised channels-last (batch, channels, D, H, W) tensor."""
    view = memory.empty((shape[0], *shape[2:], shape[1]), dtype).permute(0, 4, 1, 2, 3)
    # Not the view itself: autograd forbids in-place changes to a view made inside a custom function.
    return view.new_empty(0).set_(view.untyped_storage(), 0, view.shape, view.stride())


def sum_over_voxels(voxels: Tensor) -> Tensor:
    """(batch, D, H, W, channels) to (channels,). Whole lines are added first, which vectorises for few channels too."""
    return voxels.flatten(3).sum((0, 1, 2)).view(voxels.shape[3:]).sum(0)
