"""UNETR's transformer encoder, with MATI on its skips (Algorithm 2) or in its stream (Algorithm 3)."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.networks.mati import MATI, WEIGHT_STD, check_width

Placement = Literal["none", "skips", "encoder"]

TOKEN_SIZE = 16
# The stages that MATI follows, counted from 0. At depth 12 the four stages end with blocks 3, 6, 9 and 12.
MATI_STAGES = {"none": (), "skips": (1, 2), "encoder": (0, 1)}


class TokenEmbedding(nn.Module):
    """One token per 16³ cube, plus a learned position: (batch, channels, z, y, x) -> (batch, tokens, width)."""

    def __init__(self, in_channels: int, grid: Sequence[int], width: int) -> None:
        super().__init__()
        self.grid = tuple(grid)
        # A convolution whose stride is its kernel size is one matrix product.
        self.project = nn.Linear(TOKEN_SIZE**3 * in_channels, width)
        self.position = nn.Parameter(nn.init.trunc_normal_(torch.empty(1, math.prod(grid), width), std=WEIGHT_STD))

    def forward(self, image: Tensor) -> Tensor:
        z, y, x = self.grid
        cubes = image.reshape(*image.shape[:2], z, TOKEN_SIZE, y, TOKEN_SIZE, x, TOKEN_SIZE)
        cubes = cubes.permute(0, 2, 4, 6, 1, 3, 5, 7).flatten(4).flatten(1, 3)
        return self.project(cubes) + self.position


class ViT(nn.Module):
    """A pre-norm vision transformer in four equal stages. Returns [Z3, Z6, Z9, Zout], each (batch, tokens, width)."""

    def __init__(
        self, in_channels: int, grid: Sequence[int], *, mati: Placement, width: int, depth: int, heads: int
    ) -> None:
        super().__init__()
        if mati not in MATI_STAGES:
            raise UmcfError(f"MATI's placement must be one of {', '.join(MATI_STAGES)}, but got {mati!r}.")
        if depth < 4 or depth % 4:
            raise UmcfError(
                f"UNETR taps its transformer at each quarter, so the depth must be 4, 8, 12, ..., not {depth}."
            )
        if mati == "none":
            check_width(width, heads=heads)
        else:
            check_width(width, heads=heads, modalities=in_channels)

        self.embed = TokenEmbedding(in_channels, grid, width)
        self.stages = nn.ModuleList(nn.Sequential(*(Block(width, heads) for _ in range(depth // 4))) for _ in range(4))
        self.mati = nn.ModuleList(
            MATI(width, in_channels) if stage in MATI_STAGES[mati] else nn.Identity() for stage in range(4)
        )
        self.mati_in_stream = mati == "encoder"
        self.norm = nn.LayerNorm(width)
        for layer in self.stages.modules():
            if isinstance(layer, nn.Linear):
                nn.init.trunc_normal_(layer.weight, std=WEIGHT_STD)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, image: Tensor) -> list[Tensor]:
        stream = self.embed(image)
        taps = []
        for stage, mati in zip(self.stages, self.mati, strict=True):
            stream = stage(stream)
            taps.append(mati(stream))
            if self.mati_in_stream:
                stream = taps[-1]
        return [*taps[:-1], self.norm(stream)]
