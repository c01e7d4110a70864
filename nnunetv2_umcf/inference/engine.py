"""A loaded model: turns one case, with its report, into logits. Files and folders are the predictor's business."""

import hashlib
import math
import os
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import channel_names, label_regions
from nnunetv2_umcf.files.images import read_case
from nnunetv2_umcf.files.volumes import read_header
from nnunetv2_umcf.frame import BODY_KEY
from nnunetv2_umcf.fusion import TextPrior
from nnunetv2_umcf.inference.sliding_window import Forward, SlidingWindow
from nnunetv2_umcf.inference.text import stack_priors
from nnunetv2_umcf.inference.tile_batches import tiles_per_batch
from nnunetv2_umcf.inference.two_looks import TwoLooks
from nnunetv2_umcf.model.checkpoints import read_folds
from nnunetv2_umcf.model.device import require_device, without_kernel_trials
from nnunetv2_umcf.model.networks import trained_network
from nnunetv2_umcf.model.record import ModelFacts, recorded_settings, unwrap
from nnunetv2_umcf.model.settings import MODEL_KEY
from nnunetv2_umcf.model.stock import Plan, Properties
from nnunetv2_umcf.networks.context import Context
from nnunetv2_umcf.networks.precision import mixed_precision, size_multiple, suits_cpu_bfloat16
from nnunetv2_umcf.scans.checker import ScanChecker
from nnunetv2_umcf.scans.profile import Profile
from text_priors import EncoderId, Prior

Scheme = Literal["exact", "adaptive", "fast"]


class Prepared(NamedTuple):
    """A case as the network takes it."""

    data: Tensor
    properties: Properties
    doubts: Sequence[str] = ()
    cleared: Sequence[str] = ()  # the channels whose background was set to 0
    absent: Sequence[str] = ()


class Predicted(NamedTuple):
    logits: Tensor  # on the CPU
    agreement: dict[str, float]  # for each region that any view found: the Dice to be expected between two views


@dataclass
class Engine:
    trainer_name: str
    plan: Plan
    network: nn.Module
    folds: Sequence[dict[str, Tensor]]  # each fold's weights; none if the network holds its own
    device: torch.device
    window: SlidingWindow
    on_device: bool = True  # whether the volume, its logits and all folds' weights stay on the device
    scheme: Scheme | None = None  # None: the model's own, which is exact for a stock model
    trust_inputs: bool = False

    def __post_init__(self) -> None:
        """Folds that differ in their settings are refused here, as they are loaded."""
        require_device(self.device)
        network = unwrap(self.network).to(self.device).eval()
        for weights in self.folds:
            network.load_state_dict(weights)
            if self.on_device and len(self.folds) > 1:
                weights.update({name: tensor.to(self.device) for name, tensor in weights.items()})
        settings = recorded_settings(self.plan.keys) if self.facts else None
        self.scheme = self.scheme or ("adaptive" if settings and not settings.exact else "exact")
        self.multiple = size_multiple(network)
        wanted = settings is None or settings.cpu_bfloat16
        self.cpu_bfloat16 = wanted and suits_cpu_bfloat16(network, self.window.tile_size)
        self.may_lack_sequences = settings is not None and settings.sequence_dropout > 0

    @classmethod
    def load(cls, folder: Path, folds: Sequence[int | str] | None, checkpoint: str, device: torch.device) -> "Engine":
        """Unlike nnU-Net, run no pickled code."""
        first, *_ = checkpoints = read_folds(folder, folds, checkpoint)
        plan = Plan.of_model(folder, first["init_args"]["configuration"])
        network = trained_network(plan, first["trainer_name"])
        if os.environ.get("nnUNet_compile", "").lower() in ("true", "1", "t"):
            network = torch.compile(network)  # type: ignore[assignment]
        mirror_axes = first.get("inference_allowed_mirroring_axes") or ()
        window = SlidingWindow(plan.configuration.patch_size, mirror_axes=mirror_axes, progress=True)
        return cls(first["trainer_name"], plan, network, [c["network_weights"] for c in checkpoints], device, window)

    @cached_property
    def facts(self) -> ModelFacts | None:
        """None for a stock model."""
        return ModelFacts.read(self.plan.keys) if MODEL_KEY in self.plan.keys else None

    @property
    def encoder(self) -> EncoderId | None:
        """None for a model without text."""
        return self.facts.encoder_id if self.facts else None

    @property
    def channel_names(self) -> list[str]:
        return channel_names(self.plan.dataset_json)

    @property
    def checker(self) -> ScanChecker:
        profile = Profile.from_json(self.facts.scans) if self.facts and self.facts.scans else None
        return ScanChecker(self.plan.plans.plans, self.plan.keys, self.channel_names, profile, self.trust_inputs)

    def describe_model(self) -> dict[str, Any]:
        """Enough to tell it from any other."""
        folds = sorted(map(_digest_of_weights, self.folds or [unwrap(self.network).state_dict()]))
        return {"dataset": self.plan.plans.dataset_name, "trainer": self.trainer_name, "weights_of_folds": folds}

    def describe_options(self) -> dict[str, Any]:
        window = self.window
        options = {"scheme": self.scheme, "flips": len(window.flips), "step": window.step, "gaussian": window.gaussian}
        return {**options, "trust_inputs": self.trust_inputs}

    def read(self, case_id: str, files: Sequence[Path]) -> tuple[np.ndarray, Properties]:
        """Read a case in the orientation of the training images, which a stock model records only in its reader."""
        if self.facts:
            return read_case(case_id, files, self.facts.orientation, may_lack=self.may_lack_sequences)
        return read_case(case_id, files, "RAS" if self.plan.reorients else read_header(files[0]).grid.orientation)

    def prepare(self, image: np.ndarray, properties: Properties) -> Prepared:
        """Preprocess a case, and refuse it if it is plainly not what the model knows. `image` may be changed."""
        checker = self.checker
        cleared = checker.clear_background(image)
        absent = [name for name, channel in zip(self.channel_names, image, strict=True) if not channel.any()]
        data, nonzero, properties = self.plan.preprocess(image, properties)
        doubts = checker.check_preprocessed(data, nonzero)
        if self.facts and self.facts.frame_on_body:
            properties[BODY_KEY] = checker.find_body(data, nonzero)
        return Prepared(torch.from_numpy(np.ascontiguousarray(data)), properties, doubts, cleared, absent)

    def text_of(self, prior: Prior | None) -> TextPrior:
        """As a batch of one, for a model with text."""
        return stack_priors([prior], ModelFacts.read(self.plan.keys).text_width).to(self.device)

    def predict_case(self, case: Prepared, prior: Prior | None) -> Predicted:
        """The folds' mean logits. Without a prior, a model with text takes its generic one."""
        text = self.text_of(prior) if self.encoder else None

        def forward(tiles: Tensor, frames: Tensor) -> Tensor:
            logits = self.network(tiles, *Context(text and text.expand(len(tiles)), frames))
            found = logits > 0 if self.plan.labels.has_regions else (logits == logits.amax(1, keepdim=True))[:, 1:]
            return torch.cat([logits, found], dim=1)

        logits, votes = self.average(forward, case).tensor_split([self.plan.channels[1]])
        sums = zip(
            label_regions(self.plan.dataset_json), votes.square().sum((1, 2, 3)), votes.sum((1, 2, 3)), strict=False
        )
        return Predicted(logits, {name: round(float(both / either), 3) for name, both, either in sums if either})

    def average(self, forward: Forward, case: Prepared) -> Tensor:
        """The mean of `forward` over tiles, flips and folds. Its first channels must be the logits."""
        frame = self.plan.frame(case.properties, case.data.shape[1:])
        if self.on_device:
            with suppress(torch.OutOfMemoryError):  # as in nnU-Net, a volume that is too large is summed on the host
                return self._average(forward, case.data.to(self.device), frame)
        return self._average(forward, case.data, frame)

    def _average(self, forward: Forward, data: Tensor, frame: np.ndarray) -> Tensor:
        exact, folds, total = self.scheme == "exact", self.folds or [{}], torch.zeros(())
        look = self._tiles if exact else TwoLooks(self._tiles, self._chance, self.multiple, self.scheme == "fast")
        forward = mixed_precision(self.device, self.cpu_bfloat16 and not exact)(forward)
        with nullcontext() if exact else without_kernel_trials():  # the two looks bring new shapes with each case
            for weights in folds:
                if len(folds) > 1:
                    unwrap(self.network).load_state_dict(weights)
                total = total + look(forward, data, frame, self.device)
        total = total.div(len(folds)).cpu()
        if not total.sum().isfinite():
            raise UmcfError("The network gave values that are not finite. Check the images' intensities and the model.")
        return total

    def _chance(self, outputs: Tensor) -> Tensor:
        logits = outputs[: self.plan.channels[1]]
        return logits.amax(0).sigmoid() if self.plan.labels.has_regions else 1 - logits.softmax(0)[0]

    @cached_property
    def _tiles(self) -> SlidingWindow:
        def run_one_tile() -> None:
            tile = torch.zeros(1, self.plan.channels[0], *self.window.tile_size, device=self.device)
            prior = self.text_of(None) if self.encoder else None
            with mixed_precision(self.device):
                unwrap(self.network)(tile, *Context(prior, torch.eye(4, device=self.device)[None]))

        batch_size = tiles_per_batch(run_one_tile, math.prod(self.window.tile_size), self.device)
        return replace(self.window, batch_size=batch_size)


def _digest_of_weights(weights: dict[str, Tensor]) -> str:
    """Of an even sample of each tensor: any step of training changes all of them."""
    samples = (tensor.flatten()[:: tensor.numel() // 1000 + 1].float().cpu() for _, tensor in sorted(weights.items()))
    return hashlib.sha256(b"".join(sample.numpy().tobytes() for sample in samples)).hexdigest()[:16]
