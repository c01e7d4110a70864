"""What a network costs: its parameters, and the memory and time of one patch."""

import statistics
import time
import weakref
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from nnunetv2_umcf.inference.engine import Engine
from nnunetv2_umcf.networks.context import Context
from nnunetv2_umcf.networks.precision import mixed_precision

TIMED_PASSES = 3


class PeakOfTensors(TorchDispatchMode):
    """The most bytes that the tensors made within it held at once. torch counts them itself only on a GPU."""

    def __init__(self) -> None:
        super().__init__()
        self.held: dict[int, int] = {}
        self.peak = 0

    def __torch_dispatch__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        self.count(*tree_leaves(result))
        return result

    def count(self, *values: object) -> None:
        for value in values:
            if isinstance(value, torch.Tensor) and value.layout == torch.strided:
                storage = value.untyped_storage()
                if id(storage) not in self.held:
                    self.held[id(storage)] = storage.nbytes()
                    weakref.finalize(storage, self.held.pop, id(storage))
        self.peak = max(self.peak, sum(self.held.values()))


def network_costs(engine: Engine) -> dict[str, Any]:
    """Of prediction, on the engine's device. The memory includes the weights."""
    device, network = engine.device, engine.network
    on_gpu = device.type == "cuda"
    patch = torch.randn(1, engine.plan.channels[0], *engine.window.tile_size, device=device)
    context = Context(engine.text_of(None) if engine.encoder else None, torch.eye(4, device=device)[None])

    @torch.inference_mode()
    def one_pass() -> float:
        started = time.perf_counter()
        with mixed_precision(device):
            network(patch, *context)
        if on_gpu:
            torch.cuda.synchronize(device)
        return time.perf_counter() - started

    one_pass()  # the first chooses kernels
    if on_gpu:
        torch.cuda.reset_peak_memory_stats(device)
    seconds = statistics.median(one_pass() for _ in range(TIMED_PASSES))
    if on_gpu:
        peak = torch.cuda.max_memory_allocated(device)
    else:
        with PeakOfTensors() as tensors:
            tensors.count(patch, *network.parameters(), *network.buffers())
            one_pass()
        peak = tensors.peak
    return {
        "device": torch.cuda.get_device_name(device) if on_gpu else f"CPU, {torch.get_num_threads()} thread(s)",
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "patch_bytes": peak,
        "patch_seconds": seconds,
    }
