"""Do weights and activations level off? Trains a tiny UMCF with a wide bottleneck for long, and prints their peaks.

    python -m benchmarks.long_run DATASET [--steps 20000] [--set KEY=VALUE ...]

DATASET is the number of a preprocessed dataset with priors. The rate stays at its peak, which is the worst case of any
longer training.
"""

import argparse
import itertools
from collections import defaultdict
from functools import partial

import torch
from nnunetv2.run.run_training import get_trainer_from_args
from torch import Tensor, nn

from nnunetv2_umcf.configure import configure, small_unet
from nnunetv2_umcf.files.datasets import find_dataset, read_json, write_json

NAME, WARM_UP, LINES, SAMPLED = "long-run", 200, 20, 20
TINY = {"patch_size": "16", "d": "64", "fusion_iterations": "1", "tuned_layers": "false", "cpu_bfloat16": "false"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=find_dataset)
    parser.add_argument("--steps", type=int, default=20000)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    configure(args.dataset, NAME, "cpu-small", TINY | dict(change.split("=") for change in args.set))
    plans = read_json(path := args.dataset.preprocessed / "nnUNetPlans.json")
    network = plans["configurations"][NAME]["architecture"] = small_unet(plans["configurations"][NAME], [4, 16, 256])
    network["arch_kwargs"].update(n_conv_per_stage=[1, 1, 1], n_conv_per_stage_decoder=[1, 1])
    write_json(plans, path)
    trainer = get_trainer_from_args(args.dataset.name, NAME, "all", "nnUNetTrainerUMCF", device=torch.device("cpu"))
    trainer.initialize()
    trainer.network.to(memory_format=torch.channels_last_3d)

    peaks: dict[str, float] = defaultdict(float)
    interval, step = args.steps // LINES, 0

    def note(name: str, _layer: nn.Module, _inputs: object, output: Tensor) -> None:
        if step % interval >= interval - SAMPLED:
            peaks[name] = max(peaks[name], float(output.detach().abs().max()))

    for name, layer in trainer.network.named_modules():
        if isinstance(layer, nn.Conv3d | nn.ConvTranspose3d):
            layer.register_forward_hook(partial(note, name))
    for step, batch in enumerate(itertools.islice(trainer.batches(True, itertools.count()), args.steps)):
        for group, rate in zip(trainer.optimizer.param_groups, trainer.lr_scheduler.peaks, strict=True):
            group["lr"] = rate * min((step + 1) / WARM_UP, 1)
        trainer.train_step(batch)
        if (step + 1) % interval == 0:
            weight = max(float(weight.detach().abs().max()) for weight in trainer.network.parameters())
            name = max(peaks, key=peaks.__getitem__)
            print(
                f"step {step + 1:6}: largest weight {weight:6.2f}, activation {peaks[name]:8.0f} in {name}", flush=True
            )
            peaks.clear()


if __name__ == "__main__":
    main()
