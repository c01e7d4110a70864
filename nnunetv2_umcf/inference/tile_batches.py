"""How many tiles go through a network at once."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from nnunetv2_umcf.model.device import without_kernel_trials

MOST_TILES = 8
MOST_ELEMENTS = 2**31 - 1  # of a tensor: beyond that, cuDNN and many of torch's kernels fail or slow down
BYTES_PER_ELEMENT = 16  # of the largest tensor: it, its neighbours, the skips and cuDNN's workspace, in half precision
CPU_VOXELS = 2**18  # of a batch; more would only leave the cache


def tiles_per_batch(run_one_tile: Callable[[], object], voxels: int, device: torch.device) -> int:
    """A power of two. On a GPU, one tile is run to see how large its tensors get."""
    if device.type == "cuda":
        with _Gauge() as gauge, torch.inference_mode(), without_kernel_trials():
            run_one_tile()
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + cached
        room = min(MOST_ELEMENTS, free // BYTES_PER_ELEMENT) // gauge.largest
    else:
        room = CPU_VOXELS // voxels
    return 2 ** (min(max(room, 1), MOST_TILES).bit_length() - 1)


class _Gauge(TorchFunctionMode):
    largest = 1

    def __torch_function__(
        self, function: Callable, _types: object, args: Sequence = (), kwargs: Mapping | None = None
    ) -> object:
        result = function(*args, **(kwargs or {}))
        if isinstance(result, Tensor):
            self.largest = max(self.largest, result.numel())
        return result
