"""Which patches make up each step's batch. A batch depends on the seed and the step alone.

So a continued run sees the batches that an unbroken one would, and DDP ranks together see those of a single process.
"""

import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.frame import case_frame
from nnunetv2_umcf.fusion import TextPrior
from nnunetv2_umcf.networks.context import Context
from nnunetv2_umcf.training.signals import WorkerSignals
from nnunetv2_umcf.training.spatial import Crop, Warps, draw_warp, place_patch, read_crop

Cases = Any  # an nnU-Net dataset: `identifiers`, `source_folder` and `load_case`


@contextmanager
def opened(cases: Cases, key: str) -> Iterator[tuple[Any, Any, dict]]:
    """A case's image and labels, which stay on disk, and its properties. Damage met while reading them is named."""
    try:
        image, labels, _, properties = cases.load_case(key)
        yield image, labels, properties
    except (OSError, RuntimeError, ValueError, EOFError, pickle.UnpicklingError) as error:
        raise UmcfError(
            f"One of {key}.b2nd, {key}_seg.b2nd and {key}.pkl in {cases.source_folder} is damaged or missing "
            f"({error}). Copy them again, or run nnUNetv2_preprocess for this configuration; then continue with --c."
        ) from error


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
    warps: Warps | None  # None: no augmentation
    text: Callable[[Sequence[str | None]], TextPrior] | None = None  # None in place of a key: no report
    no_report_share: float = 0.0
    foreground_share: float = 0.33  # of the patches, centred on a labelled voxel
    random_foreground: bool = False  # whether chance picks those, or they are the last of each batch

    def __getitem__(self, step: int) -> RawBatch:
        keys, crops, frames, report_keys, seeds = [], [], [], [], []
        for place in self.rank_share:
            sample = step * self.batch_size + place
            rng = np.random.default_rng([*self.seed, 0, sample])
            key = self._key(sample)
            crop, frame = self._patch(key, self._is_foreground(place, rng), rng)
            keys.append(key)
            crops.append(crop)
            frames.append(frame)
            report_keys.append(None if rng.random() < self.no_report_share else key)
            seeds.append(int(rng.integers(2**63)))
        context = Context(self.text(report_keys) if self.text else None, torch.tensor(np.stack(frames)).float())
        return RawBatch(keys, crops, context, seeds if self.warps else [])

    def _is_foreground(self, place: int, rng: np.random.Generator) -> bool:
        if self.random_foreground:
            return rng.random() < self.foreground_share
        return place >= round(self.batch_size * (1 - self.foreground_share))

    def _key(self, sample: int) -> str:
        """Shuffled passes over the cases."""
        passes, place = divmod(sample, len(self.cases.identifiers))
        order = np.random.default_rng([*self.seed, 1, passes]).permutation(len(self.cases.identifiers))
        return str(self.cases.identifiers[order[place]])

    def _patch(self, key: str, foreground: bool, rng: np.random.Generator) -> tuple[Crop, np.ndarray]:
        with opened(self.cases, key) as (image, labels, properties):
            to_case = self._place(image.shape[1:], properties, foreground, rng)
            crop = read_crop(image, labels, to_case, self.patch_size)
        return crop, case_frame(properties, self.transpose_forward, image.shape[1:]) @ to_case

    def _place(self, shape: Sequence[int], properties: dict, foreground: bool, rng: np.random.Generator) -> np.ndarray:
        room = np.subtract(shape, self.patch_size)
        lowest, highest = np.minimum(room // 2, 0), np.maximum(room // 2, room)  # a small case is centred
        centres = _centres(properties["class_locations"], foreground)
        if centres:
            voxels = centres[rng.integers(len(centres))]
            corner = np.clip(voxels[rng.integers(len(voxels))][1:] - np.array(self.patch_size) // 2, lowest, highest)
        else:
            corner = rng.integers(lowest, highest, endpoint=True)
        if self.warps is None:
            return place_patch(corner, self.patch_size, np.eye(3), [])
        warp = draw_warp(rng, self.warps, self.spacing)
        return place_patch(corner, self.patch_size, warp, [a for a in self.warps.mirror_axes if rng.random() < 0.5])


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
        # A fork server, which is Python's default, would die of a scheduler's signal and take the workers with it.
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
        worker_init_fn=WorkerSignals(),
        pin_memory=device.type == "cuda",
    )


def _unchanged(batch: Any) -> Any:
    return batch
