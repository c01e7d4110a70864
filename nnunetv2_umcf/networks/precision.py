"""Which number format a device computes in."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

_DEEPEST_STRIDE = 32  # of the networks that do not state theirs


def half_precision(device: torch.device, cpu_bfloat16: bool = False) -> torch.dtype | None:
    """bfloat16 has float32's range, so it cannot overflow where float16 does. GPUs have it since the A100.

    A CPU uses it only if that is wanted and it has instructions for it, without which it is far slower.
    """
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float16
    return torch.bfloat16 if cpu_bfloat16 and device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else None


def mixed_precision(device: torch.device, cpu_bfloat16: bool = False) -> torch.autocast:
    dtype = half_precision(device, cpu_bfloat16)
    return torch.autocast(device.type, dtype, enabled=dtype is not None)


def size_multiple(network: nn.Module) -> list[int] | None:
    """A U-Net takes any size that its strides divide. None for a network that does not state them."""
    strides = getattr(getattr(network, "encoder", None), "strides", None)
    return None if strides is None else np.prod(strides, axis=0).tolist()


def suits_cpu_bfloat16(network: nn.Module, patch_size: Sequence[int]) -> bool:
    """On a map that is under 3 voxels along an axis, torch's bfloat16 convolution gives wrong gradients or crashes."""
    return bool(np.divide(patch_size, size_multiple(network) or _DEEPEST_STRIDE).min() >= 3)
