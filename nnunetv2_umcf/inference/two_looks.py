"""Prediction that looks once at the whole volume, and then closely only where there is something to see."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from nnunetv2_umcf.inference.sliding_window import Canvas, Forward, SlidingWindow
from nnunetv2_umcf.inference.tile_choice import TileChooser

LARGEST_PIECE = 5 * 2**19  # voxels in a pass of the first look: half a brain at 1 mm, in little more memory than a tile
WORTH_A_LOOK = 0.1  # the chance of any label, at the first look
FIRST_LOOK_WEIGHT = 0.02  # against 1 at a tile's centre: norms that see a whole volume work less well than in training
SHARE_OF_STOCK = 1 / 5  # of nnU-Net's passes, beyond which a lesion that has been seen closely gets no further flips
FAST_VIEWS = 2


@dataclass(frozen=True)
class TwoLooks:
    """Never takes more passes than `window` itself."""

    window: SlidingWindow
    chance: Callable[[Tensor], Tensor]  # of any label at each voxel, from what `forward` gives
    multiple: Sequence[int] | None  # of the sizes that the network takes; None if it takes only a tile
    fast: bool = False

    @torch.inference_mode()
    def __call__(self, forward: Forward, image: Tensor, frame: np.ndarray, device: torch.device) -> Tensor:
        canvas = Canvas(self.window, forward, image, frame, device)
        stock, weights = len(self.window.views(canvas.shape)), self.window.weights(image.device).sqrt_()
        if len(self.window.corners(canvas.shape)) == 1:
            canvas.look(self.window.views(canvas.shape)[: FAST_VIEWS if self.fast else None], weights)
            return canvas.result()

        spent = self._look_at_whole(canvas, stock) or self._look_at_fewest_tiles(canvas, weights)
        chooser = TileChooser(self.window, canvas.shape)
        views = chooser.cover(self._interest(canvas, chooser), int(stock - spent))
        canvas.look(views, weights)

        wanted = FAST_VIEWS if self.fast else max(stock * SHARE_OF_STOCK - spent, len(self.window.flips))
        if (further := int(min(wanted, stock - spent)) - len(views)) > 0:
            canvas.look(chooser.deepen(self._interest(canvas, chooser), further), weights)
        return canvas.result()

    def _interest(self, canvas: Canvas, chooser: TileChooser) -> np.ndarray:
        chances = chooser.pooled(self.chance(canvas.mean()))
        return np.where(chances > WORTH_A_LOOK, chances, 0)

    def _look_at_whole(self, canvas: Canvas, stock: int) -> float:
        """Return the cost in tiles, or 0 if the network takes only tiles or this would save nothing."""
        if self.multiple is None:
            return 0
        tile = math.prod(self.window.tile_size)
        size, count = _pieces(canvas.shape, self.multiple, max(LARGEST_PIECE, tile))
        cost = count * math.prod(size) / tile
        if cost + 1 > stock:
            return 0
        pieces = SlidingWindow(size, step=1.0, gaussian=False)
        try:
            logits = pieces(canvas.forward, canvas.image, canvas.frame, canvas.device)
        except torch.OutOfMemoryError:
            return 0
        canvas.add(logits, logits.new_full((), FIRST_LOOK_WEIGHT))
        return cost

    def _look_at_fewest_tiles(self, canvas: Canvas, weights: Tensor) -> int:
        corners = replace(self.window, step=1.0).corners(canvas.shape)
        canvas.look(list(zip(corners, itertools.cycle(self.window.flips))), weights)
        return len(corners)


def _pieces(shape: Sequence[int], multiple: Sequence[int], most_voxels: int) -> tuple[list[int], int]:
    """The size and the number of equal pieces that cover a volume. The longest side is cut until they are small."""
    units, cuts = np.ceil(np.divide(shape, multiple)), np.ones(len(shape))
    while (size := np.ceil(units / cuts) * multiple).prod() > most_voxels:
        cuts[np.argmax(size * (size > multiple))] += 1
    return size.astype(int).tolist(), int(np.ceil(shape / size).prod())
