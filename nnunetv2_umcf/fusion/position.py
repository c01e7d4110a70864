"""Where each voxel lies in the patient."""

from collections.abc import Sequence

import torch
from torch import Tensor

POSITION_FEATURES = 12


def coarsen_frame(frame: Tensor, fine: Sequence[int], coarse: Sequence[int]) -> Tensor:
    """Turn the (batch, 4, 4) frame of a fine grid into that of a coarse grid over the same box."""
    strides = [many / few for many, few in zip(fine, coarse, strict=True)]
    axes = [frame[..., axis] * stride for axis, stride in enumerate(strides)]
    origin = frame[..., 3] + sum(frame[..., axis] * (stride - 1) / 2 for axis, stride in enumerate(strides))
    return torch.stack([*axes, origin], dim=-1)


def voxel_positions(frame: Tensor, grid: Sequence[int]) -> Tensor:
    """Patient coordinates of every voxel: (batch, 4, 4) -> (batch, voxels, 3)."""
    indices = torch.cartesian_prod(*(torch.arange(size, device=frame.device, dtype=frame.dtype) for size in grid))
    return indices @ frame[:, :3, :3].mT + frame[:, None, :3, 3]


def position_features(positions: Tensor) -> Tensor:
    """(..., 3) -> (..., 12). The steep tanh says on which side of the midline a voxel is, however near to it."""
    angles = torch.pi * positions
    return torch.cat([positions, torch.tanh(8 * positions), angles.sin(), angles.cos()], dim=-1)
