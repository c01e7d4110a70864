"""Times a U-Net's forward pass and training step with stock and with tuned layers.

python -m benchmarks.layers --plan brats --device cpu --threads 2
"""

import argparse
import copy
import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from nnunetv2_umcf.networks.precision import mixed_precision
from nnunetv2_umcf.networks.tuning import tune
from nnunetv2_umcf.rehearsal import INPUTS, PLANS, plain_unet

BATCH = {"forward": 1, "step": 2}


@dataclass(frozen=True)
class Timing:
    """Best times in seconds. The floor is direct convolution's arithmetic at the measured matrix-product rate."""

    stock: float
    tuned: float
    floor: float
    agreement: float  # the share of full-resolution logits with the same sign


def run_once(network: nn.Module, images: Tensor, bfloat16: bool = False) -> Tensor:
    """A forward pass, and in training mode a backward pass. Returns the full-resolution logits."""
    with (
        torch.set_grad_enabled(network.training),
        nullcontext() if images.is_meta else mixed_precision(images.device, bfloat16),
    ):
        logits = network(images)
    if not network.training:
        return logits
    network.zero_grad()
    sum(level.float().square().mean() for level in logits).backward()
    return logits[0].detach()


def _timed(call: Callable[[], Tensor], clock: Callable[[], float]) -> tuple[float, Tensor]:
    start = clock()
    result = call()
    if result.is_cuda:
        torch.cuda.synchronize(result.device)
    return clock() - start, result


def _floor(network: nn.Module, images: Tensor, clock: Callable[[], float]) -> float:
    with FlopCounterMode(display=False) as counter:
        run_once(copy.deepcopy(network).to("meta"), images.to("meta"))
    side, dtype = (8192, torch.float16) if images.is_cuda else (1536, torch.float32)
    matrix = torch.randn(side, side, device=images.device, dtype=dtype)
    seconds = min(_timed(lambda: matrix @ matrix, clock)[0] for _ in range(5))
    return counter.get_total_flops() * seconds / (2 * side**3)


def measure(
    work: str,
    patch: Sequence[int],
    features: Sequence[int],
    *,
    device: str = "cpu",
    repeats: int = 3,
    compiled: bool = False,
    bfloat16: bool = False,
    clock: Callable[[], float] = time.perf_counter,
) -> Timing:
    """Times "forward" (one patch) or "step" (forward and backward, two patches, deep supervision)."""
    torch.manual_seed(0)
    stock = plain_unet(features, training=work == "step").to(device)
    images = torch.randn(BATCH[work], INPUTS, *patch, device=device)
    floor = _floor(stock, images, clock)
    networks = stock, tune(copy.deepcopy(stock))
    if compiled:
        for network in networks:
            network.compile()
    best = [math.inf, math.inf]
    for _ in range(repeats):  # the networks take turns, so that a change of load affects them alike
        times, (expected, actual) = zip(
            *(_timed(partial(run_once, net, images, bfloat16), clock) for net in networks), strict=True
        )
        best = list(map(min, best, times))
    return Timing(*best, floor, ((actual > 0) == (expected > 0)).double().mean().item())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plan", choices=PLANS, default="small")
    parser.add_argument("--patch", type=int, nargs=3, help="in place of the plan's")
    parser.add_argument("--work", choices=BATCH, nargs="+", default=list(BATCH))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--repeats", type=int, default=3, help="the best is reported; the first includes warming up")
    parser.add_argument("--compile", action="store_true", help="torch.compile both networks, as nnU-Net does on CUDA")
    parser.add_argument("--bfloat16", action="store_true", help="for both networks, on a CPU that has it")
    parser.add_argument("--cpu-time", action="store_true", help="CPU seconds instead of wall time, on a busy machine")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.backends.cudnn.benchmark = True  # as nnU-Net sets it
    patch, features = PLANS[args.plan]
    options = {"device": args.device, "repeats": args.repeats, "compiled": args.compile, "bfloat16": args.bfloat16}
    clock = time.process_time if args.cpu_time else time.perf_counter
    print("work      stock s  tuned s  speed-up  floor s  tuned/floor  same sign")
    for work in args.work:
        timing = measure(work, args.patch or patch, features, clock=clock, **options)
        print(
            f"{work:8} {timing.stock:8.3f} {timing.tuned:8.3f} {timing.stock / timing.tuned:8.2f}x "
            f"{timing.floor:8.3f} {timing.tuned / timing.floor:12.2f} {timing.agreement:10.4%}"
        )


if __name__ == "__main__":
    main()
