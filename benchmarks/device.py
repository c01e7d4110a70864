"""Checks the CUDA path against the CPU's, and times it. Needs neither nnunetv2 nor SimpleITK nor any data.

python -m benchmarks.device [--device cuda] [--plan brats]
"""

import argparse
import copy
import itertools
import time
from collections.abc import Callable
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import torch

from benchmarks.layers import INPUTS, PLANS, REGIONS, plain_unet
from nnunetv2_umcf.fusion import UMCF, TextPrior
from nnunetv2_umcf.fusion.semantic_tokens import ATTRIBUTES
from nnunetv2_umcf.inference.sliding_window import SlidingWindow
from nnunetv2_umcf.networks.tuning import tune
from nnunetv2_umcf.networks.umcf_unet import UmcfUNet
from nnunetv2_umcf.training.batches import BatchFinisher
from nnunetv2_umcf.training.loss import SegmentationLoss, Targets
from nnunetv2_umcf.training.patches import PatchSampler, read_batches

CPU, TEXT_WIDTH, PHRASES = torch.device("cpu"), 768, 24
TARGETS = Targets([[1, 2, 3], [1, 3], [3]], exclusive=False, ignore_label=None)


def reports(keys: list) -> TextPrior:
    vectors = torch.randn(len(keys), PHRASES, TEXT_WIDTH, generator=torch.Generator().manual_seed(0))
    return TextPrior(vectors, torch.zeros(len(keys), PHRASES, ATTRIBUTES), vectors[..., 0] > 0)


def seconds(work: Callable[[], object], device: torch.device, count: int) -> float:
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    for _ in range(3 if device.type == "cuda" else 1):
        work()
    wait()
    start = time.perf_counter()
    for _ in range(count):
        work()
    wait()
    return (time.perf_counter() - start) / count


def report(work: str, stock: float, ours: float) -> None:
    print(f"{work}: stock {stock:.3g} s, ours {ours:.3g} s, {stock / ours:.2f} times as fast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--plan", choices=PLANS, default="brats")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    device, (patch, features), on_gpu = args.device, PLANS[args.plan], args.device.type == "cuda"
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)

    shape = tuple(round(size * share) for size, share in zip(patch, (1.07, 1.34, 1.08), strict=True))  # as a brain is
    image = torch.randn(INPUTS, *shape)
    properties = {
        "sitk_stuff": {"direction": np.eye(3)},
        "spacing": [1, 1, 1],
        "shape_after_cropping_and_before_resampling": shape,
        "class_locations": {},
    }
    case = image.numpy(), image[:1].abs().clamp_max(3).to(torch.int8).numpy(), None, properties
    cases = SimpleNamespace(identifiers=["case"], load_case=lambda _: case)
    sampler = PatchSampler(cases, patch, [1, 1, 1], (0, 1, 2), 2, range(2), (0,), True, (0, 1, 2), reports)
    finish, finish_on_cpu = (BatchFinisher(patch, [True] * INPUTS, 0.2, place) for place in (device, CPU))
    stock = plain_unet(features, training=True)
    ours = tune(UmcfUNet(copy.deepcopy(stock), UMCF(features[-1], REGIONS, TEXT_WIDTH, 8, TARGETS.nesting())))

    warped = next(raw for step in itertools.count() if (raw := sampler[step]).crops[0].sampling is not None)
    expected, found = (place(warped._replace(intensity_seeds=[])) for place in (finish_on_cpu, finish))
    torch.testing.assert_close(found.image.cpu(), expected.image, atol=1e-3, rtol=0)
    with torch.no_grad():
        wanted = ours(expected.image, expected.prior, expected.frame).logits[0]
        with torch.autocast(device.type, enabled=on_gpu):
            logits = ours.to(device)(found.image, found.prior, found.frame).logits[0].cpu()
    error = ((logits - wanted).norm() / wanted.norm()).item()
    assert error < 0.02, error
    print(f"Patches equal the CPU's, and logits to a relative {error:.1e}.")

    loss = SegmentationLoss(TARGETS, 1.0, 1.0, 1.0, 1.0, batch_dice=True, coarse_weight=0.25)
    networks = {"stock": stock.to(device), "ours": ours}
    if on_gpu:
        loss, networks = (
            torch.compile(loss),
            {"stock": torch.compile(stock), "ours": torch.compile(ours, fullgraph=True)},
        )
    optimizers = {
        "stock": torch.optim.SGD(stock.parameters(), 1e-3, momentum=0.99, nesterov=True),
        "ours": torch.optim.AdamW(ours.parameters(), 1e-4, fused=True),
    }
    scalers = {name: torch.GradScaler(enabled=on_gpu) for name in networks}
    batches = read_batches(sampler, range(10**6), 4 if on_gpu else 0, device)

    def step(name: str) -> torch.Tensor:
        """Ours reads and augments its batch; stock gets one for nothing."""
        batch = finish(next(batches)) if name == "ours" else found
        optimizers[name].zero_grad()
        with torch.autocast(device.type, enabled=on_gpu):
            if name == "ours":
                logits, head_logits = networks[name](batch.image, batch.prior, batch.frame)
            else:
                logits, head_logits = networks[name](batch.image), None
        value = loss(logits, batch.labels, head_logits)
        scalers[name].scale(value).backward()
        scalers[name].unscale_(optimizers[name])
        torch.nn.utils.clip_grad_norm_(networks[name].parameters(), 12)
        scalers[name].step(optimizers[name])
        scalers[name].update()
        return value.detach() if name == "ours" else value.detach().cpu()

    times = {name: seconds(lambda name=name: step(name), device, args.steps) for name in networks}
    report("Training step", **times)
    with ExitStack() as stack:
        if on_gpu:
            torch.cuda.set_sync_debug_mode("error")
            stack.callback(torch.cuda.set_sync_debug_mode, "default")
        losses = torch.stack([step("ours") for _ in range(args.steps)])
    assert losses.isfinite().all()
    print("Losses are finite" + (", and no step waited for the GPU." if on_gpu else "."))

    for network in (stock, ours):
        network.eval().decoder.deep_supervision = False
    window, volume, text = SlidingWindow(patch, mirror_axes=(0, 1, 2)), image.to(device), reports([0]).to(device)
    forwards = {
        "stock": lambda tiles, _: torch.cat([stock(tile[None]) for tile in tiles]),  # one view at a time, as it does
        "ours": lambda tiles, frames: ours(tiles, text.expand(len(tiles)), frames),
    }
    times = {name: seconds(lambda f=f: window(f, volume, np.eye(4), device), device, 2) for name, f in forwards.items()}
    report("Tiles and flips", **times)


if __name__ == "__main__":
    main()
