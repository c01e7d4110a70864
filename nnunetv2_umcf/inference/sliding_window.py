"""nnU-Net's tiles, flips and Gaussian weights, with the patient frame carried through each view."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from nnunetv2_umcf.frame import mirror, shift
from nnunetv2_umcf.networks.precision import mixed_precision

Forward = Callable[[Tensor, Tensor], Tensor]  # (tiles, their frames) -> logits
View = tuple[tuple[int, ...], tuple[int, ...]]  # a tile's corner, and the axes along which it is flipped


@dataclass(frozen=True)
class SlidingWindow:
    tile_size: Sequence[int]
    step: float = 0.5  # as a share of the tile
    mirror_axes: Sequence[int] = ()
    gaussian: bool = True
    progress: bool = False
    batch_size: int = 1  # halved whenever the device runs out of memory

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
        for start, batch, logits in self._passes(forward, image, views, view_frames):
            if start == 0:
                total = image.new_zeros(logits.shape[1], *image.shape[1:])
            for view, (box, flip) in zip(logits, batch, strict=True):
                total[box].addcmul_(view.flip(flip), weights)
                total_weight[box].add_(weights)
        return total.div_(total_weight)[_box(before.tolist(), original)]

    def _passes(
        self, forward: Forward, image: Tensor, views: Sequence[View], frames: Tensor
    ) -> Iterator[tuple[int, list[tuple[tuple, list[int]]], Tensor]]:
        """For each batch: its first view's number, its boxes and flips, and its logits."""
        start, size = 0, self.batch_size
        with tqdm(total=len(views), disable=not self.progress, delay=2, leave=False) as progress:
            while start < len(views):
                chosen = slice(start, start + size)
                batch = [(_box(corner, self.tile_size), [axis + 1 for axis in flip]) for corner, flip in views[chosen]]
                try:
                    tiles = torch.stack([image[box].flip(flip) for box, flip in batch]).to(frames.device)
                    with mixed_precision(frames.device):
                        logits = forward(tiles, frames[chosen]).to(image.device)
                except torch.OutOfMemoryError:
                    if size == 1:
                        raise
                    size //= 2
                    continue
                yield start, batch, logits
                start += len(batch)
                progress.update(len(batch))


def _box(corner: Sequence[int], size: Sequence[int]) -> tuple:
    return (..., *(slice(start, start + length) for start, length in zip(corner, size, strict=True)))
