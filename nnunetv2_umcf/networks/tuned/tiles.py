"""Cuts volumes into cache-sized boxes of 4x4x4 tiles, and moves a box to and from Winograd's domain.

F(4, 3) (Lavin and Gray, 2016) gives four outputs of a 3-tap filter from six products, y = A'[(G w) * (B' x)].
Along three axes that is 216 products for 64 voxels, against 1,728.
"""

import functools
import itertools
import math
from typing import NamedTuple

import torch
from torch import Tensor

TILE = 4
POINTS = 6
_NODES = (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)  # and infinity; these round less than the usual 0, 1, -1, 2, -2
_BOX_VALUES = 2**19  # of a transformed box: a few of these stay in the last-level cache
_FEWEST_TILES = 64  # of a box: shorter matrix products wait for their weights


def evaluation_matrix(coefficients: int) -> Tensor:
    """(POINTS, coefficients): a polynomial's values at the nodes. G for 3 coefficients, A for 4, inverse(B) for 6."""
    rows = [[node**power for power in range(coefficients)] for node in _NODES]
    return torch.tensor([*rows, [0] * (coefficients - 1) + [1]], dtype=torch.float64, device="cpu")


class Span(NamedTuple):
    """A run of tiles along one axis, and which of the positions that they read lie inside the volume."""

    tiles: int
    halo: int  # 1 for a convolution's input (B'), 0 for its output (A)
    skipped: int  # leading positions that are zero padding
    length: int

    def matrix(self) -> Tensor:
        """(tiles, POINTS, length): the transform of every tile."""
        block = evaluation_matrix(POINTS).inverse().T if self.halo else evaluation_matrix(TILE)
        whole = block.new_zeros(self.tiles, POINTS, self.tiles * TILE + 2 * self.halo)
        for tile in range(self.tiles):
            whole[tile, :, tile * TILE : (tile + 1) * TILE + 2 * self.halo] = block * (block.abs() > 1e-12)
        return whole[..., self.skipped : self.skipped + self.length]


class _SparseMatrix:
    """Multiplies rows of values by a sparse matrix. `embedding_bag` is just that, and has a vectorised kernel."""

    def __init__(self, rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> None:
        order = rows.argsort(stable=True)
        self.columns, self.values, self.width = columns[order].int(), values[order], shape[1]
        self.row_starts = torch.bincount(rows + 1, minlength=shape[0] + 1).cumsum(0).int()

    def __matmul__(self, x: Tensor) -> Tensor:
        table = x.view(self.width, -1)
        return torch.embedding_bag(table, self.columns, self.row_starts, False, 0, False, self.values, True)[0]


@functools.lru_cache(maxsize=256)
def _axis_transform(
    span: Span, before: tuple[int, ...], after: int, order: tuple[int, ...], dtype: torch.dtype, transposed: bool
) -> _SparseMatrix:
    """Takes rows laid out as (*before, length, after) to (*before, tiles, POINTS, after), permuted by `order`."""
    matrix = span.matrix()
    tile, point, position = matrix.nonzero().T
    sources = torch.arange(math.prod(before) * span.length * after, device="cpu").view(-1, span.length, after)
    shape = (*before, span.tiles, POINTS, after)
    targets = torch.arange(math.prod(shape), device="cpu").view([shape[axis] for axis in order])
    targets = targets.movedim(tuple(range(len(order))), order).reshape(-1, *shape[-3:])
    rows, columns = targets[:, tile, point].flatten(), sources[:, position].flatten()
    values = matrix[tile, point, position, None].to(dtype).expand(len(sources), -1, after).flatten()
    if transposed:
        return _SparseMatrix(columns, rows, values, (sources.numel(), targets.numel()))
    return _SparseMatrix(rows, columns, values, (targets.numel(), sources.numel()))


class Box:
    """A part of (batch, D, H, W, channels) volumes: `voxels[box.index]`."""

    def __init__(self, samples: range, tiles: list[range], size: tuple[int, ...], halo: int) -> None:
        self.index = (slice(samples.start, samples.stop),) + tuple(
            slice(max(0, run.start * TILE - halo), min(length, run.stop * TILE + halo))
            for run, length in zip(tiles, size, strict=True)
        )
        self.shape = tuple(part.stop - part.start for part in self.index)
        depth, height, width = (
            Span(len(run), halo, halo if run.start == 0 else 0, length)
            for run, length in zip(tiles, self.shape[1:], strict=True)
        )
        # Rows of about four voxels: long enough to vectorise, short enough for the kernel's prefetch.
        pieces = max(n for n in range(1, max(1, width.length // 4) + 1) if width.length % n == 0)
        slabs = len(samples) * depth.tiles
        self._axes = (
            (depth, (len(samples),), height.length * pieces, (0, 1, 2, 3)),
            (height, (slabs * POINTS,), pieces, (0, 1, 2, 3)),
            (width, (slabs, POINTS, height.tiles, POINTS), 1, (1, 3, 5, 0, 2, 4, 6)),  # points first, then tiles
        )

    def expand(self, voxels: Tensor) -> Tensor:
        """The box's (samples, d, h, w, channels) voxels as (POINTS ** 3, tiles, channels)."""
        values = voxels.detach().contiguous()
        for axis in self._axes:
            values = _axis_transform(*axis, values.dtype, False) @ values
        return values.view(POINTS**3, -1, voxels.shape[-1])

    def contract(self, values: Tensor) -> Tensor:
        """The transpose of `expand`."""
        for axis in reversed(self._axes):
            values = _axis_transform(*axis, values.dtype, True) @ values
        return values.view(*self.shape, -1)


def _split(count: int, longest: int) -> list[range]:
    """`range(count)` in runs of nearly equal length."""
    step = math.ceil(count / math.ceil(count / max(1, longest)))
    return [range(start, min(count, start + step)) for start in range(0, count, step)]


@functools.lru_cache(maxsize=64)
def boxes(batch: int, size: tuple[int, ...], channels: int) -> list[tuple[Box, Box]]:
    """Pairs of a box with its one-voxel halo and the same box without. Each spans the volume's width."""
    depth, height, width = (math.ceil(length / TILE) for length in size)
    lines = max(_FEWEST_TILES, _BOX_VALUES // (POINTS**3 * channels)) // width
    runs = _split(batch, lines // (height * depth)), _split(depth, lines // height), _split(height, lines)
    return [
        (Box(samples, [*tiles, range(width)], size, 1), Box(samples, [*tiles, range(width)], size, 0))
        for samples, *tiles in itertools.product(*runs)
    ]
