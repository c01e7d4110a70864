"""Modality-Aware Token Interaction: Algorithm 1 of the MATI paper."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nnunetv2_umcf.errors import UmcfError

HEAD_WIDTH = 64
GATE_REDUCTION = 4
WEIGHT_STD = 0.02


def check_width(width: int, **parts: int) -> None:
    """Refuse a width that does not split evenly into each of the named counts, and name the nearest that do."""
    for name, count in {"width": width, **parts}.items():
        if count < 1:
            raise UmcfError(f"The transformer's {name} must be at least 1, but got {count}.")
    step = math.lcm(*parts.values())
    if width % step:
        below = width // step * step
        nearest = f"{below} or {below + step}" if below else str(step)
        counts = " and ".join(f"{count} {name}" for name, count in parts.items())
        raise UmcfError(
            f"A width of {width} cannot be split evenly among {counts}. Use a multiple of {step}, such as {nearest}."
        )


class SubspaceLinear(nn.Module):
    """One linear layer per subspace: (subspaces, rows, in_width) -> (subspaces, rows, out_width)."""

    def __init__(self, subspaces: int, in_width: int, out_width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.trunc_normal_(torch.empty(subspaces, in_width, out_width), std=WEIGHT_STD))
        self.bias = nn.Parameter(torch.zeros(subspaces, 1, out_width))

    def forward(self, rows: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, rows, self.weight)


class SubspaceAttention(nn.Module):
    """MHA_m(LN_m(Z_m)) for every m at once, on (subspaces, batch, tokens, width). No weight is shared."""

    def __init__(self, subspaces: int, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm_weight = nn.Parameter(torch.ones(subspaces, 1, width))
        self.norm_bias = nn.Parameter(torch.zeros(subspaces, 1, width))
        self.qkv = SubspaceLinear(subspaces, width, 3 * width)
        self.proj = SubspaceLinear(subspaces, width, width)

    def forward(self, parts: Tensor) -> Tensor:
        subspaces, batch, tokens, width = parts.shape
        rows = F.layer_norm(parts, (width,)).flatten(1, 2) * self.norm_weight + self.norm_bias
        # The fused kernels take four axes, so the subspaces join the batch.
        qkv = self.qkv(rows).view(subspaces * batch, tokens, 3, self.heads, width // self.heads)
        query, key, value = qkv.permute(2, 0, 3, 1, 4).unbind()
        attended = F.scaled_dot_product_attention(query, key, value)
        return self.proj(attended.transpose(1, 2).reshape(rows.shape)).view(parts.shape)


class MATI(nn.Module):
    """Refine each modality's share of the channels alone, then mix the shares through a gate.

    Maps any (batch, tokens, width) sequence to one of the same shape.

    Args:
        width: channels per token.
        modalities: the number of subspaces, M. It must divide `width`.
        heads: attention heads in each subspace. By default, the most that are at least 64 wide, or else one.
    """

    def __init__(self, width: int, modalities: int, *, heads: int | None = None) -> None:
        super().__init__()
        check_width(width, modalities=modalities)
        subspace_width = width // modalities
        if heads is None:
            heads = max((n for n in range(1, subspace_width // HEAD_WIDTH + 1) if subspace_width % n == 0), default=1)
        check_width(width, heads=modalities * heads)
        self.width = width
        self.modalities = modalities
        self.attention = SubspaceAttention(modalities, subspace_width, heads)
        gate_width = max(width // GATE_REDUCTION, 1)
        self.gate = nn.Sequential(nn.Linear(width, gate_width), nn.GELU(), nn.Linear(gate_width, modalities))
        # Each weight starts near 1 / (M + 1). At 1 / 2, G would outweigh the tokens that it is added to.
        nn.init.constant_(self.gate[-1].get_parameter("bias"), -math.log(modalities))

    def forward(self, tokens: Tensor) -> Tensor:
        if tokens.ndim != 3 or tokens.shape[2] != self.width:
            raise UmcfError(f"MATI takes (batch, tokens, {self.width}), but got {tuple(tokens.shape)}.")
        parts = tokens.unflatten(2, (self.modalities, -1))  # line 2: (batch, tokens, M, width / M)
        refined = parts + self.attention(parts.permute(2, 0, 1, 3)).permute(1, 2, 0, 3)  # lines 4 to 6
        summary = refined.mean(dim=1).flatten(1)  # lines 8 to 11: (batch, width)
        weights = self.gate(summary).sigmoid()  # line 13: (batch, M)
        mixed = (weights[:, None, :, None] * refined).sum(dim=2, keepdim=True)  # line 15: one G per token
        return (refined + mixed).flatten(2)  # lines 17 to 20
