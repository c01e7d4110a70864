"""Visual tokens (Eq. 1)."""

import math
from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional

from nnunetv2_umcf.fusion.sphere import unit

LARGEST_BLOCK = 8
FEWEST_TOKENS = 8


def token_grid(grid: Sequence[int]) -> list[int]:
    """Blocks per axis, for the largest block that leaves enough tokens. The paper's 8³ would leave one at 4³."""
    for block in range(LARGEST_BLOCK, 1, -1):
        blocks = [(size + block - 1) // block for size in grid]
        if math.prod(blocks) >= FEWEST_TOKENS:
            return blocks
    return list(grid)


def block_means(values: Tensor, grid: Sequence[int]) -> Tensor:
    """The mean over each block: (batch, voxels, channels) -> (batch, blocks, channels)."""
    depth, height, width = token_grid(grid)
    return functional.adaptive_avg_pool3d(values.mT.unflatten(2, list(grid)), (depth, height, width)).flatten(2).mT


def visual_tokens(features: Tensor, grid: Sequence[int]) -> Tensor:
    """Eq. 1: (batch, voxels, d) -> (batch, blocks, d)."""
    return unit(block_means(features, grid))
