"""Which number format a device computes in."""

import torch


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
