"""nnU-Net's tiles, flips and Gaussian weights, with the patient frame carried through each view."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from nnunetv2_umcf.frame import mirror, shift

Forward = Callable[[Tensor, Tensor], Tensor]  # (tiles, their frames) -> logits


@dataclass(frozen=True)
class SlidingWindow:
    tile_size: Sequence[int]
    step: float = 0.5  # as a share of the tile
    mirror_axes: Sequence[int] = ()
    gaussian: bool = True
    progress: bool = False

    def corners(self, shape: Sequence[int]) -> list[tuple[int, ...]]:
        """Evenly spread tiles, at most `step` apart, over a volume that is at least one tile large."""
        starts = [
            np.linspace(0, size - tile, math.ceil((size - tile) / (tile * self.step)) + 1).round().astype(int).tolist()
            for size, tile in zip(shape, self.tile_size, strict=True)
        ]
        return list(itertools.product(*starts))

    def weights(self, device: torch.device) -> Tensor:
        """A Gaussian about the tile's centre, with a sigma of an eighth of the tile."""
        if not self.gaussian:
            return torch.ones(*self.tile_size, device=device)
        z, y, x = (torch.exp(-(((torch.arange(n, device=device) - n // 2) * 8 / n) ** 2) / 2) for n in self.tile_size)
        # The floor is nnU-Net's: it keeps ten times these weights in half precision, whose least value is 2⁻²⁴.
        return reduce(torch.mul, (z[:, None, None], y[:, None], x)).clamp_min(2**-24 / 10)

    @torch.inference_mode()
    def __call__(self, forward: Forward, image: Tensor, frame: np.ndarray, device: torch.device) -> Tensor:
        """Predict (channels, *shape) on `device`. The logits are summed where `image` lies, and returned there."""
        missing = np.maximum(np.subtract(self.tile_size, image.shape[1:]), 0)
        before, original = missing // 2, image.shape[1:]
        if missing.any():
            image = functional.pad(image, np.stack([before, missing - before], axis=1)[::-1].ravel().tolist())

        axes = self.mirror_axes
        flips = [flip for count in range(len(axes) + 1) for flip in itertools.combinations(axes, count)]
        views = list(itertools.product(self.corners(image.shape[1:]), flips))
        frames = np.stack([frame @ shift(corner - before) @ mirror(self.tile_size, flip) for corner, flip in views])
        view_frames = torch.tensor(frames, dtype=torch.float32, device=device)

        weights = self.weights(image.device)
        total, total_weight = torch.empty(0), image.new_zeros(image.shape[1:])
        batch_size = _views_per_batch(math.prod(self.tile_size), device)
        for start in tqdm(range(0, len(views), batch_size), disable=not self.progress, delay=2, leave=False):
            batch = [
                (_box(corner, self.tile_size), [axis + 1 for axis in flip])
                for corner, flip in views[start : start + batch_size]
            ]
            tiles = torch.stack([image[box].flip(flip) for box, flip in batch]).to(device)
            with torch.autocast(device.type, enabled=device.type == "cuda"):
                logits = forward(tiles, view_frames[start : start + batch_size]).to(image.device)
            if start == 0:
                total = image.new_zeros(logits.shape[1], *image.shape[1:])
            for view, (box, flip) in zip(logits, batch, strict=True):
                total[box].addcmul_(view.flip(flip), weights)
                total_weight[box].add_(weights)
        return total.div_(total_weight)[_box(before.tolist(), original)]


def _box(corner: Sequence[int], size: Sequence[int]) -> tuple:
    return (..., *(slice(start, start + length) for start, length in zip(corner, size, strict=True)))


def _views_per_batch(voxels: int, device: torch.device) -> int:
    """A power of two up to 8. A GPU takes what fits at 4 kB a voxel, several times a U-Net's need."""
    budget = torch.cuda.get_device_properties(device).total_memory // 4096 if device.type == "cuda" else 2**18
    return next((count for count in (8, 4, 2) if count * voxels <= budget), 1)
