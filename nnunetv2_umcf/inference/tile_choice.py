"""Where to put the next tile, and how to flip it, so that it shows the most of what is still to be seen."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nnunetv2_umcf.inference.sliding_window import SlidingWindow, View

CELLS_PER_TILE = 16  # along each axis: tiles are placed on a grid this coarse
RIM = 1 / 8  # of a tile, where the network lacks context
WELL_SEEN = 0.5


class TileChooser:
    """Remembers how well each cell of a volume has been seen under each flip."""

    def __init__(self, window: SlidingWindow, shape: tuple[int, ...]) -> None:
        self.flips = window.flips
        self.cell = [max(tile // CELLS_PER_TILE, 1) for tile in window.tile_size]
        self.starts, self.sight = zip(*map(_along_axis, shape, window.tile_size, self.cell), strict=True)
        self.seen = np.zeros((len(self.flips), *(sight.shape[1] for sight in self.sight)), np.float32)

    def pooled(self, chances: Tensor) -> np.ndarray:
        """Each cell's highest value, on the host."""
        return functional.max_pool3d(chances[None].to(torch.float32), self.cell, ceil_mode=True)[0].cpu().numpy()

    def cover(self, interest: np.ndarray, most: int) -> list[View]:
        """Views that show each interesting cell well, once."""
        views: list[View] = []
        while len(views) < most and (need := interest * (self.seen.sum(0) < WELL_SEEN)).any():
            views.append(self._take(need, *self._best_place(need)))
        return views

    def deepen(self, interest: np.ndarray, most: int) -> list[View]:
        """Further views, each where it adds the most, until the interesting cells are seen under every flip."""
        views: list[View] = []
        while len(views) < most and (need := interest * (self.seen < WELL_SEEN).any(0)).any():
            need = need / (1 + self.seen.sum(0)) ** 2  # as the variance of a mean falls with one more view
            views.append(self._take(need, *self._best_place(need)))
        return views

    def _best_place(self, need: np.ndarray) -> tuple[int, ...]:
        scores = np.einsum("ijk,ai,bj,ck->abc", need, *self.sight, optimize=True)
        return tuple(map(int, np.unravel_index(scores.argmax(), scores.shape)))

    def _take(self, need: np.ndarray, *place: int) -> View:
        sight = np.einsum("i,j,k->ijk", *(along[index] for along, index in zip(self.sight, place, strict=True)))
        flip = int((self.seen * (need * sight)).sum((1, 2, 3)).argmin())
        self.seen[flip] += sight
        return tuple(int(starts[index]) for starts, index in zip(self.starts, place, strict=True)), self.flips[flip]


def _along_axis(size: int, tile: int, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """Where a tile may start, and how well each such tile sees each cell: (starts, cells), from 0 to 1."""
    starts = np.unique([*range(0, size - tile, cell), size - tile])
    centres = np.minimum(np.arange(0, size, cell) + cell / 2, size - 0.5)
    offsets = (centres - starts[:, None]) / tile
    # At the volume's own edge, no other tile would have more context.
    after_start = np.where(starts[:, None] == 0, 1, offsets / RIM)
    before_end = np.where(starts[:, None] == size - tile, 1, (1 - offsets) / RIM)
    centring = 1 - 0.2 * (offsets - 0.5) ** 2  # breaks ties
    return starts, (np.minimum(after_start, before_end).clip(0, 1) * centring).astype(np.float32)
