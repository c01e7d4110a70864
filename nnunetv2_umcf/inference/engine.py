"""A loaded model: turns one case, with its report, into logits. Files and folders are the predictor's business."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import channel_names
from nnunetv2_umcf.files.images import read_case
from nnunetv2_umcf.files.volumes import read_header
from nnunetv2_umcf.fusion import TextPrior
from nnunetv2_umcf.inference.sliding_window import Forward, SlidingWindow
from nnunetv2_umcf.inference.text import stack_priors
from nnunetv2_umcf.inference.tile_batches import tiles_per_batch
from nnunetv2_umcf.model.checkpoints import read_folds
from nnunetv2_umcf.model.device import require_device
from nnunetv2_umcf.model.networks import trained_network
from nnunetv2_umcf.model.record import ModelFacts, unwrap
from nnunetv2_umcf.model.settings import MODEL_KEY
from nnunetv2_umcf.model.stock import Plan, Properties
from nnunetv2_umcf.networks.context import Context
from nnunetv2_umcf.networks.precision import mixed_precision
from text_priors import EncoderId, Prior

LARGEST_SINGLE_PASS = 2**23  # voxels; a brain at 1 mm is about half of this


@dataclass
class Engine:
    trainer_name: str
    plan: Plan
    network: nn.Module
    folds: Sequence[dict[str, Tensor]]  # each fold's weights; none if the network holds its own
    device: torch.device
    window: SlidingWindow
    on_device: bool = True  # whether the volume, its logits and all folds' weights stay on the device
    fast: bool = False  # one pass over the whole volume in place of tiles and flips, where the network allows it

    def __post_init__(self) -> None:
        """Folds that differ in their settings are refused here, as they are loaded."""
        require_device(self.device)
        network = unwrap(self.network).to(self.device).eval()
        for weights in self.folds:
            network.load_state_dict(weights)
            if self.on_device and len(self.folds) > 1:
                weights.update({name: tensor.to(self.device) for name, tensor in weights.items()})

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

    def read(self, case_id: str, files: Sequence[Path]) -> tuple[np.ndarray, Properties]:
        """Read a case in the orientation of the training images, which a stock model records only in its reader."""
        if self.facts:
            return read_case(case_id, files, self.facts.orientation)
        return read_case(case_id, files, "RAS" if self.plan.reorients else read_header(files[0]).grid.orientation)

    def text_of(self, prior: Prior | None) -> TextPrior:
        """As a batch of one, for a model with text."""
        return stack_priors([prior], ModelFacts.read(self.plan.keys).text_width).to(self.device)

    def predict_case(self, data: Tensor, properties: Properties, priors: Sequence[Prior | None]) -> list[Tensor]:
        """The folds' mean logits, on the CPU, for a preprocessed case under each prior. None is the generic prior."""
        texts = [self.text_of(prior) for prior in priors] if self.encoder else []

        def forward(tiles: Tensor, frames: Tensor) -> Tensor:
            batches = [text.expand(len(tiles)) for text in texts]
            if len(batches) > 1:
                passes = unwrap(self.network).under_each(tiles, batches, frames)
                return torch.cat([logits for logits, _ in passes], dim=1)
            return self.network(tiles, *Context(batches[0] if batches else None, frames))

        logits = self.average(forward, data, self.plan.frame(properties, data.shape[1:]))
        return list(logits.chunk(len(texts))) if texts else [logits] * len(priors)

    def average(self, forward: Forward, data: Tensor, frame: np.ndarray) -> Tensor:
        """The mean of `forward` over tiles, flips and folds."""
        if self.on_device:
            with suppress(torch.OutOfMemoryError):  # as in nnU-Net, a volume that is too large is summed on the host
                return self._average(forward, data.to(self.device), frame)
        return self._average(forward, data, frame)

    def _average(self, forward: Forward, data: Tensor, frame: np.ndarray) -> Tensor:
        window, folds, total = self._window_for(data.shape[1:]), self.folds or [{}], torch.zeros(())
        for weights in folds:
            if len(folds) > 1:
                unwrap(self.network).load_state_dict(weights)
            total = total + window(forward, data, frame, self.device)
        if not total.isfinite().all():
            raise UmcfError("The network gave values that are not finite. Check the images' intensities and the model.")
        return (total / len(folds)).cpu()

    @cached_property
    def _tiles(self) -> SlidingWindow:
        def run_one_tile() -> None:
            tile = torch.zeros(1, self.plan.channels[0], *self.window.tile_size, device=self.device)
            prior = self.text_of(None) if self.encoder else None
            with mixed_precision(self.device):
                unwrap(self.network)(tile, *Context(prior, torch.eye(4, device=self.device)[None]))

        batch_size = tiles_per_batch(run_one_tile, math.prod(self.window.tile_size), self.device)
        return replace(self.window, batch_size=batch_size)

    def _window_for(self, shape: Sequence[int]) -> SlidingWindow:
        if not self.fast:
            return self._tiles
        # Only U-Nets take any size that their strides divide.
        strides = getattr(getattr(unwrap(self.network), "encoder", None), "strides", None)
        if strides is not None and math.prod(shape) <= LARGEST_SINGLE_PASS:
            multiple = np.prod(strides, axis=0)
            whole = np.maximum(-(-np.array(shape) // multiple) * multiple, self.window.tile_size)
            return SlidingWindow(whole.tolist(), gaussian=False)
        return replace(self._tiles, mirror_axes=())
