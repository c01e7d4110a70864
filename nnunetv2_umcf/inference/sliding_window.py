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
View = tuple[tuple[int, ...], tuple[int, ...]]  # a tile's corner, and the axes along which it is flipped


@dataclass(frozen=True)
class SlidingWindow:
    tile_size: Sequence[int]
    step: float = 0.5  # as a share of the tile
    mirror_axes: Sequence[int] = ()
    gaussian: bool = True
    progress: bool = False
    batch_size: int = 1  # halved whenever the device runs out of memory

    @property
    def flips(self) -> list[tuple[int, ...]]:
        axes = self.mirror_axes
        return [flip for count in range(len(axes) + 1) for flip in itertools.combinations(axes, count)]

    def corners(self, shape: Sequence[int]) -> list[tuple[int, ...]]:
        """Evenly spread tiles, at most `step` apart, over a volume that is at least one tile large."""
        starts = [
            np.linspace(0, size - tile, math.ceil((size - tile) / (tile * self.step)) + 1).round().astype(int).tolist()
            for size, tile in zip(shape, self.tile_size, strict=True)
        ]
        return list(itertools.product(*starts))

    def views(self, shape: Sequence[int]) -> list[View]:
        return list(itertools.product(self.corners(shape), self.flips))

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
        canvas = Canvas(self, forward, image, frame, device)
        canvas.look(self.views(canvas.shape), self.weights(image.device))
        return canvas.result()


class Canvas:
    """The weighted sum of the views of one volume, which is padded to at least a tile."""

    def __init__(
        self, window: SlidingWindow, forward: Forward, image: Tensor, frame: np.ndarray, device: torch.device
    ) -> None:
        missing = np.maximum(np.subtract(window.tile_size, image.shape[1:]), 0)
        before = missing // 2
        self._original = _box(before.tolist(), image.shape[1:])
        if missing.any():
            image = functional.pad(image, np.stack([before, missing - before], axis=1)[::-1].ravel().tolist())
        self.window, self.forward, self.device = window, forward, device
        self.image, self.frame, self.shape = image, frame @ shift(-before), tuple(image.shape[1:])
        self.total: Tensor | None = None
        self.weight = image.new_zeros(self.shape)

    def add(self, logits: Tensor, weights: Tensor, corner: Sequence[int] = (0, 0, 0)) -> None:
        if self.total is None:
            self.total = self.image.new_zeros(len(logits), *self.shape)
        box = _box(corner, logits.shape[1:])
        self.total[box].addcmul_(logits, weights)
        self.weight[box].add_(weights)

    def look(self, views: Sequence[View], weights: Tensor) -> None:
        if not views:
            return
        tile, start, size = self.window.tile_size, 0, self.window.batch_size
        affines = np.stack([self.frame @ shift(corner) @ mirror(tile, flip) for corner, flip in views])
        frames = torch.tensor(affines, dtype=torch.float32, device=self.device)
        with tqdm(total=len(views), disable=not self.window.progress, delay=2, leave=False) as progress:
            while batch := views[start : start + size]:
                try:
                    logits = self.forward(self._tiles(batch), frames[start : start + size])
                except torch.OutOfMemoryError:
                    if size == 1:
                        raise
                    size //= 2
                    continue
                self._add_views(batch, logits.to(self.image.device), weights)
                del logits  # or they would lie in memory throughout the next pass
                start += len(batch)
                progress.update(len(batch))

    def mean(self) -> Tensor:
        assert self.total is not None
        return self.total / self.weight

    def result(self) -> Tensor:
        """The mean without the padding. It takes the sum's place."""
        assert self.total is not None
        return self.total.div_(self.weight)[self._original]

    def _tiles(self, views: Sequence[View]) -> Tensor:
        tiles = [_flipped(self.image[_box(corner, self.window.tile_size)], flip) for corner, flip in views]
        return torch.stack(tiles).to(self.device)

    def _add_views(self, views: Sequence[View], logits: Tensor, weights: Tensor) -> None:
        for (corner, flip), own in zip(views, logits, strict=True):
            self.add(_flipped(own, flip), weights, corner)


def _flipped(channels: Tensor, axes: Sequence[int]) -> Tensor:
    return channels.flip([axis + 1 for axis in axes])


def _box(corner: Sequence[int], size: Sequence[int]) -> tuple:
    return (..., *(slice(start, start + length) for start, length in zip(corner, size, strict=True)))
