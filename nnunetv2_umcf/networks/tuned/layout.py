"""The channels-last layout, and the test for when the CPU kernels apply."""

import torch
from torch import Tensor


def runs_on_cpu_kernels(x: Tensor) -> bool:
    """Whether `x` is a batch of full-precision volumes, on the CPU, in eager mode."""
    return (
        x.device.type == "cpu"
        and not torch.compiler.is_compiling()
        and x.ndim == 5
        and x.numel() > 0
        and x.dtype in (torch.float32, torch.float64)
        and not torch.is_autocast_enabled("cpu")
    )


def to_voxels(x: Tensor) -> Tensor:
    """(batch, channels, D, H, W) to a contiguous (batch, D, H, W, channels). Free for a channels-last tensor."""
    return x.permute(0, 2, 3, 4, 1).contiguous()


def from_voxels(voxels: Tensor) -> Tensor:
    """(batch, D, H, W, channels) to a channels-last (batch, channels, D, H, W), without a copy."""
    return voxels.permute(0, 4, 1, 2, 3)


def empty_volumes(like: Tensor, shape: tuple[int, ...]) -> Tensor:
    """An uninitialised channels-last (batch, channels, D, H, W) tensor."""
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=torch.channels_last_3d)
