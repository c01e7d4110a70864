"""Which number format a device computes in."""

import torch


def half_precision(device: torch.device) -> torch.dtype | None:
    """bfloat16 has float32's range, so it cannot overflow where float16 does. GPUs have it since the A100."""
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float16


def mixed_precision(device: torch.device) -> torch.autocast:
    dtype = half_precision(device)
    return torch.autocast(device.type, dtype, enabled=dtype is not None)
