"""Which patches make up each step's batch. A batch depends on the seed and the step alone.

So a continued run sees the batches that an unbroken one would, and DDP ranks together see those of a single process.
"""

import signal
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from nnunetv2_umcf.frame import case_frame
from nnunetv2_umcf.fusion import TextPrior
from nnunetv2_umcf.networks.context import Context
from nnunetv2_umcf.training.signals import STOP_SIGNALS
from nnunetv2_umcf.training.spatial import Crop, draw_warp, place_patch, read_crop

FOREGROUND_SHARE = 0.33  # of each batch, centred on a labelled voxel, as in nnU-Net


Cases = Any  # an nnU-Net dataset: `identifiers` and `load_case`


class RawBatch(NamedTuple):
    """A batch as a worker reads it, before the device resamples and augments it."""

    keys: list[str]
    crops: list[Crop]
    context: Context
    intensity_seeds: list[int]  # empty: no augmentation


@dataclass
class PatchSampler(Dataset[RawBatch]):
    """Indexed by step."""

    cases: Cases
    patch_size: Sequence[int]
    spacing: Sequence[float]
    transpose_forward: Sequence[int]
    batch_size: int  # over all ranks
    rank_share: Sequence[int]  # the places in the batch that this process fills
    seed: tuple[int, ...]
    augment: bool
    mirror_axes: Sequence[int]
    text: Callable[[Sequence[str | None]], TextPrior] | None = None  # None in place of a key: no report
    no_report_share: float = 0.0

    def __getitem__(self, step: int) -> RawBatch:
        keys, crops, frames, report_keys, seeds = [], [], [], [], []
        for place in self.rank_share:
            sample = step * self.batch_size + place
            rng = np.random.default_rng([*self.seed, 0, sample])
            key = self._key(sample)
            crop, frame = self._patch(key, place >= round(self.batch_size * (1 - FOREGROUND_SHARE)), rng)
            keys.append(key)
            crops.append(crop)
            frames.append(frame)
            report_keys.append(None if rng.random() < self.no_report_share else key)
            seeds.append(int(rng.integers(2**63)))
        context = Context(self.text(report_keys) if self.text else None, torch.tensor(np.stack(frames)).float())
        return RawBatch(keys, crops, context, seeds if self.augment else [])

    def _key(self, sample: int) -> str:
        """Shuffled passes over the cases."""
        passes, place = divmod(sample, len(self.cases.identifiers))
        order = np.random.default_rng([*self.seed, 1, passes]).permutation(len(self.cases.identifiers))
        return str(self.cases.identifiers[order[place]])

    def _patch(self, key: str, foreground: bool, rng: np.random.Generator) -> tuple[Crop, np.ndarray]:
        image, labels, _, properties = self.cases.load_case(key)
        room = np.subtract(image.shape[1:], self.patch_size)
        lowest, highest = np.minimum(room // 2, 0), np.maximum(room // 2, room)  # a small case is centred
        centres = _centres(properties["class_locations"], foreground)
        if centres:
            voxels = centres[rng.integers(len(centres))]
            corner = np.clip(voxels[rng.integers(len(voxels))][1:] - np.array(self.patch_size) // 2, lowest, highest)
        else:
            corner = rng.integers(lowest, highest, endpoint=True)
        warp = draw_warp(rng, self.patch_size, self.spacing) if self.augment else np.eye(3)
        flips = [axis for axis in self.mirror_axes if self.augment and rng.random() < 0.5]
        to_case = place_patch(corner, self.patch_size, warp, flips)
        frame = case_frame(properties, self.transpose_forward, image.shape[1:]) @ to_case
        return read_crop(image, labels, to_case, self.patch_size), frame


def _centres(class_locations: Mapping[Any, np.ndarray], foreground: bool) -> list[np.ndarray]:
    """The voxel lists to centre on. With an ignore label, nnU-Net lists all labelled voxels under (-1, 0, ...)."""
    present = {key: voxels for key, voxels in class_locations.items() if len(voxels)}
    labelled = [present.pop(key) for key in list(present) if isinstance(key, tuple) and -1 in key]
    return (list(present.values()) if foreground else []) or labelled


def read_batches(sampler: PatchSampler, steps: Iterable[int], workers: int, device: torch.device) -> Iterator[RawBatch]:
    """Yield the batches of `steps` in order. Closing the generator ends the workers."""
    yield from DataLoader(
        sampler,
        batch_size=None,
        sampler=steps,
        collate_fn=_unchanged,
        num_workers=workers,
        worker_init_fn=_ignore_stop_signals,
        pin_memory=device.type == "cuda",
    )


def _unchanged(batch: Any) -> Any:
    return batch


def _ignore_stop_signals(_worker: int) -> None:
    """A scheduler signals every process of a job. The workers must outlive the trainer's last save."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
