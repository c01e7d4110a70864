"""Training and prediction on made-up data, to check a device against the CPU and to time it.

It needs neither nnunetv2 nor SimpleITK nor any data.
"""

import copy
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from dynamic_network_architectures.architectures.unet import PlainConvUNet
from torch import Tensor, nn

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.fusion import UMCF, TextPrior
from nnunetv2_umcf.fusion.semantic_tokens import ATTRIBUTES
from nnunetv2_umcf.inference.sliding_window import SlidingWindow
from nnunetv2_umcf.inference.tile_batches import tiles_per_batch
from nnunetv2_umcf.model.settings import Settings
from nnunetv2_umcf.networks.precision import half_precision, mixed_precision
from nnunetv2_umcf.networks.tuning import tune
from nnunetv2_umcf.networks.umcf_unet import UmcfUNet
from nnunetv2_umcf.training.batches import Batch, BatchFinisher
from nnunetv2_umcf.training.descent import GRADIENT_NORM_LIMIT, Descent
from nnunetv2_umcf.training.intensity import augment_intensities
from nnunetv2_umcf.training.loss import Targets
from nnunetv2_umcf.training.optimizers import OPTIMIZERS
from nnunetv2_umcf.training.patches import PatchSampler, read_batches
from nnunetv2_umcf.training.recipes import UMCF_RECIPE
from nnunetv2_umcf.training.spatial import Warps

PLANS = {
    "brats": ((128, 128, 128), (32, 64, 128, 256, 320, 320)),
    "small": ((48, 48, 48), (16, 32, 64, 128)),
    "demo": ((32, 32, 32), (8, 16, 32, 64)),
}
INPUTS, REGIONS, TEXT_WIDTH, PHRASES = 4, 3, 768, 24
TARGETS = Targets([[1, 2, 3], [1, 3], [3]], exclusive=False, ignore_label=None)
CPU = torch.device("cpu")
MOST_ERROR = 0.05  # of the logits, relative to float32's; bfloat16 has 8 bits


def plain_unet(features: Sequence[int], *, training: bool) -> nn.Module:
    return PlainConvUNet(
        input_channels=INPUTS,
        n_stages=len(features),
        features_per_stage=features,
        conv_op=nn.Conv3d,
        kernel_sizes=3,
        strides=[1] + [2] * (len(features) - 1),
        n_conv_per_stage=2,
        num_classes=REGIONS,
        n_conv_per_stage_decoder=2,
        conv_bias=True,
        norm_op=nn.InstanceNorm3d,
        norm_op_kwargs={"affine": True},
        nonlin=nn.LeakyReLU,
        nonlin_kwargs={"inplace": True},
        deep_supervision=training,
    ).train(training)


def umcf_unet(features: Sequence[int]) -> UmcfUNet:
    fusion = UMCF(features[-1], REGIONS, TEXT_WIDTH, 8, TARGETS.nesting())
    return tune(UmcfUNet(plain_unet(features, training=True), fusion))


def made_up_reports(keys: Sequence[object]) -> TextPrior:
    vectors = torch.from_numpy(np.random.default_rng(0).standard_normal((len(keys), PHRASES, TEXT_WIDTH), np.float32))
    return TextPrior(vectors, torch.zeros(len(keys), PHRASES, ATTRIBUTES), vectors[..., 0] > 0)


class Rehearsal:
    def __init__(self, plan: str, device: torch.device) -> None:
        self.device, (self.patch, self.features) = device, PLANS[plan]
        shape = [round(size * share) for size, share in zip(self.patch, (1.07, 1.34, 1.08), strict=True)]  # a brain's
        self.image = np.random.default_rng(0).standard_normal((INPUTS, *shape), np.float32)
        properties = {
            "sitk_stuff": {"direction": np.eye(3)},
            "spacing": [1, 1, 1],
            "shape_after_cropping_and_before_resampling": shape,
            "class_locations": {},
        }
        case = self.image, np.abs(self.image[:1]).clip(max=3).astype(np.int8), None, properties
        cases = SimpleNamespace(identifiers=["case"], load_case=lambda _: case)
        self.sampler = PatchSampler(
            cases, self.patch, [1, 1, 1], (0, 1, 2), 2, range(2), (0,), Warps(), made_up_reports
        )
        self.loss = UMCF_RECIPE.loss(TARGETS, Settings(), planned_batch_dice=True)

    def finisher(self, device: torch.device) -> BatchFinisher:
        scales = [[0.5**level] * 3 for level in range(len(self.features) - 1)]
        return BatchFinisher(self.patch, [True] * INPUTS, _augment, TARGETS, scales, device)

    def loss_of(self, network: Any, batch: Batch) -> Tensor:
        with mixed_precision(self.device, cpu_bfloat16=True):
            logits, *head = network(batch["data"], *batch["context"])
        return self.loss(logits, batch["target"]) + self.loss.head(head[0], head[1], batch["target"])

    def run(self, steps: int) -> Iterator[str]:
        """Yield a line for each check as it passes."""
        torch.backends.cudnn.benchmark = True  # as nnU-Net sets it
        torch.manual_seed(0)
        ours, stock = umcf_unet(self.features), plain_unet(self.features, training=True).to(self.device)
        yield self._compare_with_cpu(ours)
        yield from self._train(ours.to(self.device), stock, steps)
        yield self._predict(ours, stock)

    def _compare_with_cpu(self, network: UmcfUNet) -> str:
        warped = next(raw for step in itertools.count() if (raw := self.sampler[step]).crops[0].sampling is not None)
        expected, found = (self.finisher(place)(warped._replace(intensity_seeds=[])) for place in (CPU, self.device))
        with torch.no_grad():
            wanted = network(expected["data"], *expected["context"]).logits[0]
            with mixed_precision(self.device, cpu_bfloat16=True):
                logits = copy.deepcopy(network).to(self.device)(found["data"], *found["context"]).logits[0].cpu()
        patch_error = float((found["data"].cpu() - expected["data"]).abs().max())
        error = float((logits - wanted).norm() / wanted.norm())
        finding = (
            f"Against float32 on the CPU, patches differ by {patch_error:.1e} and logits by a share of {error:.1e}"
        )
        if not (patch_error < 1e-3 and error < MOST_ERROR):
            raise UmcfError(f"{finding}, which is too much. Try the setting tuned_layers=false, and report this.")
        return finding

    def _train(self, ours: Any, stock: Any, steps: int) -> Iterator[str]:
        on_gpu, finish = self.device.type == "cuda", self.finisher(self.device)
        descend, optimizer = Descent(ours), OPTIMIZERS[Settings().optimizer](ours, Settings(learning_rate=1e-4))
        scaler = torch.GradScaler() if half_precision(self.device) == torch.float16 else None
        stock_optimizer = torch.optim.SGD(stock.parameters(), 1e-3, momentum=0.99, nesterov=True)
        stock_scaler, free_batch = torch.GradScaler(enabled=on_gpu), finish(self.sampler[0])
        if on_gpu:
            ours, stock = torch.compile(ours, fullgraph=True), torch.compile(stock)
        batches = map(finish, read_batches(self.sampler, itertools.count(), 4 if on_gpu else 0, self.device))

        def our_step() -> Tensor:
            return descend(lambda: self.loss_of(ours, next(batches)), optimizer, scaler)[0]

        def stock_step() -> Tensor:
            stock_optimizer.zero_grad()
            with torch.autocast(self.device.type, enabled=on_gpu):
                loss = self.loss(stock(free_batch["data"]), free_batch["target"])
            stock_scaler.scale(loss).backward()
            stock_scaler.unscale_(stock_optimizer)
            nn.utils.clip_grad_norm_(stock.parameters(), GRADIENT_NORM_LIMIT)
            stock_scaler.step(stock_optimizer)
            stock_scaler.update()
            return loss.detach().cpu()

        yield self._race("A training step, in which only ours loads and augments", stock_step, our_step, steps)
        if on_gpu:
            torch.cuda.set_sync_debug_mode("warn")
        losses = torch.stack([our_step() for _ in range(steps)])
        if on_gpu:
            torch.cuda.set_sync_debug_mode("default")
        if not losses.isfinite().all():
            raise UmcfError("A loss was not finite. Try the setting tuned_layers=false, and report this.")
        yield f"{steps} more losses are finite" + ("; any wait for the GPU is warned of above" if on_gpu else "")

    def _predict(self, ours: Any, stock: Any) -> str:
        for network in (ours, stock):
            network.eval().decoder.deep_supervision = False
        volume, text = torch.from_numpy(self.image).to(self.device), made_up_reports([0]).to(self.device)

        @mixed_precision(self.device, cpu_bfloat16=True)
        def our_pass(tiles: Tensor, frames: Tensor) -> Tensor:
            return ours(tiles, text.expand(len(tiles)), frames)

        @torch.autocast(self.device.type, enabled=self.device.type == "cuda")
        def stock_pass(tiles: Tensor, _frames: Tensor) -> Tensor:
            return stock(tiles)

        one_tile = volume.new_zeros(1, INPUTS, *self.patch), torch.eye(4, device=self.device)[None]
        size = tiles_per_batch(lambda: our_pass(*one_tile), int(np.prod(self.patch)), self.device)
        theirs, own = (SlidingWindow(self.patch, mirror_axes=(0, 1, 2), batch_size=count) for count in (1, size))
        place = volume, np.eye(4), self.device
        return self._race(
            "Every tile and flip of a case", lambda: theirs(stock_pass, *place), lambda: own(our_pass, *place), 1
        )

    def _race(self, work: str, stock: Callable[[], object], ours: Callable[[], object], count: int) -> str:
        theirs, own = (self._seconds(run, count) for run in (stock, ours))
        return f"{work}: stock layers {theirs:.3g} s, ours {own:.3g} s, {theirs / own:.2f} times as fast"

    def _seconds(self, run: Callable[[], object], count: int) -> float:
        def settled() -> float:
            if self.device.type == "cuda":
                torch.cuda.synchronize(self.device)
            return time.perf_counter()

        for _ in range(3 if self.device.type == "cuda" else 0):
            run()
        start = settled()
        for _ in range(count):
            run()
        return (settled() - start) / count


def _augment(image: Tensor, rng: np.random.Generator) -> None:
    augment_intensities(image, rng, bias_field_probability=0.2)
