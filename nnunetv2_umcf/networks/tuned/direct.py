"""Direct convolution on the CPU."""

import torch
from torch import Tensor


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: tuple[int, ...], padding: tuple[int, ...]
) -> Tensor:
    """Asks for oneDNN by name: for one small sample torch would pick a kernel that is several times slower."""
    if x.dtype == torch.float32 and torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled:
        return torch.mkldnn_convolution(x, weight, bias, padding, stride, (1, 1, 1), 1)
    return torch.conv3d(x, weight, bias, stride, padding)
