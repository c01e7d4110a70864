"""What each hand-written CPU kernel is worth: the tuned U-Net's time with torch's own operation in its place.

python -m benchmarks.kernels [--plan brats --patch 64 64 64] [--work forward]
"""

import argparse
import math
import time
from contextlib import nullcontext
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.layers import BATCH, run_once
from nnunetv2_umcf.model.device import keep_freed_memory
from nnunetv2_umcf.networks.tuned import convolution, direct, memory, norm, winograd
from nnunetv2_umcf.networks.tuning import tune
from nnunetv2_umcf.rehearsal import INPUTS, PLANS, plain_unet


def _group_norm(layer: nn.InstanceNorm3d, x: Tensor, slope: float, **_: bool) -> Tensor:
    """torch's only instance norm that keeps the channels-last layout."""
    return functional.leaky_relu_(functional.group_norm(x, x.shape[1], layer.weight, layer.bias), slope)


def _blocks(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if weight.shape[2:].numel() == 1:
        return torch.conv3d(x, weight.transpose(0, 1), bias)
    return torch.conv_transpose3d(x, weight, bias, weight.shape[2:])


WITHOUT = {
    "nothing": nullcontext(),
    "Winograd": patch.object(winograd, "pays", lambda *_: False),
    "norm": patch.object(norm.InstanceNorm3d, "activated", _group_norm),
    "matrix products": patch.object(convolution.BlockConvolution, "apply", _blocks),
    "oneDNN by name": patch.object(direct, "convolve", torch.conv3d),
    "huge pages": patch.object(memory, "empty", lambda shape, dtype: torch.empty(shape, dtype=dtype)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--plan", choices=PLANS, default="small")
    parser.add_argument("--patch", type=int, nargs=3, help="in place of the plan's")
    parser.add_argument("--work", choices=BATCH, default="step")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    keep_freed_memory()
    size, features = PLANS[args.plan]
    network = tune(plain_unet(features, training=args.work == "step"))
    images, best = torch.randn(BATCH[args.work], INPUTS, *(args.patch or size)), dict.fromkeys(WITHOUT, math.inf)
    for _ in range(args.repeats):
        for name, replaced in WITHOUT.items():
            with replaced:
                start = time.process_time()
                run_once(network, images)
                best[name] = min(best[name], time.process_time() - start)
    for name, seconds in best.items():
        print(f"without {name:16} {seconds:7.3f} CPU-seconds {seconds / best['nothing']:6.2f}x")


if __name__ == "__main__":
    main()
