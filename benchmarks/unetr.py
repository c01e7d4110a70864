"""Forward time of UNETR, ModaUNETR-S and ModaUNETR-E beside MONAI's UNETR. Needs the `monai` extra."""

import argparse
import statistics
import time

import torch
from torch import nn
from tqdm import trange

from nnunetv2_umcf.networks.mati import MATI
from nnunetv2_umcf.networks.monai_networks import import_monai
from nnunetv2_umcf.networks.tuning import tune
from nnunetv2_umcf.networks.unetr import UNETR

MODALITIES, REGIONS = 4, 3


def forward_seconds(network: nn.Module, batch: torch.Tensor) -> float:
    """CPU time in float32 on a CPU; wall time in mixed precision on a GPU."""
    on_gpu = batch.is_cuda
    clock = time.perf_counter if on_gpu else time.process_time
    with torch.inference_mode(), torch.autocast(batch.device.type, enabled=on_gpu):
        start = clock()
        network(batch)
        if on_gpu:
            torch.cuda.synchronize(batch.device)
        return clock() - start


def measure(size: int = 128, repeats: int = 5, device: str = "cpu") -> dict[str, float]:
    """Median seconds for one patch of size³. The networks take turns, after one round of warm-up."""
    patch_size = (size,) * 3
    image = torch.randn(1, MODALITIES, *patch_size, device=device)
    tokens = torch.randn(1, (size // 16) ** 3, 768, device=device)
    runs = {
        "MONAI UNETR": (import_monai("The peer").networks.nets.UNETR(MODALITIES, REGIONS, patch_size), image),
        "UNETR": (tune(UNETR(MODALITIES, REGIONS, patch_size)), image),
        "ModaUNETR-S": (tune(UNETR(MODALITIES, REGIONS, patch_size, mati="skips")), image),
        "ModaUNETR-E": (tune(UNETR(MODALITIES, REGIONS, patch_size, mati="encoder")), image),
        # Timed alone too, as their cost is smaller than the noise between whole networks.
        "Two MATI blocks": (nn.Sequential(MATI(768, MODALITIES), MATI(768, MODALITIES)), tokens),
    }
    for network, _ in runs.values():
        network.to(device).eval()
    rounds = [{name: forward_seconds(*run) for name, run in runs.items()} for _ in trange(repeats + 1, disable=None)]
    return {name: statistics.median(times[name] for times in rounds[1:]) for name in runs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=128, help="edge of the patch, a multiple of 16")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    seconds = measure(**vars(parser.parse_args()))
    for name, value in seconds.items():
        print(f"{name:16} {value:8.4f} s  {value / seconds['UNETR']:7.1%} of UNETR")
    print(f"ModaUNETR-E is {seconds['MONAI UNETR'] / seconds['ModaUNETR-E']:.2f} times as fast as MONAI's UNETR")


if __name__ == "__main__":
    main()
