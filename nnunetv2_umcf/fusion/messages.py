"""The semantic field and the four message streams (Eq. 8 to 13). The field is (batch, voxels, d), of unit vectors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from nnunetv2_umcf.fusion.sphere import unit
from nnunetv2_umcf.fusion.visual_tokens import block_means


def semantic_logits(field: Tensor, text_prototype: Tensor, tau: float) -> Tensor:
    """Eq. 8 before its sigmoid: (batch, voxels), how well each voxel agrees with the report as a whole."""
    return (field * text_prototype).sum(-1) / tau


def medical_bias(semantic: Tensor, r_hier: Tensor, r_topo: Tensor, grid: Sequence[int]) -> Tensor:
    """Eq. 11: (batch, 1, blocks). It is taken at the key's block: at the query it would cancel in the softmax."""
    return block_means((semantic.log1p() - r_hier - r_topo)[..., None], grid).mT


def attend(field: Tensor, tokens: Tensor, tau: float, bias: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
    """VARW (Eq. 9, 10) with a bias, SSAM (Eq. 12) without: the message, and the weights (batch, voxels, tokens)."""
    weights = torch.softmax((field @ tokens.mT + bias) / tau, dim=-1)
    return weights @ tokens, weights


def modulate_channels(field: Tensor, text_prototype: Tensor, spatial_prototype: Tensor) -> Tensor:
    """ZSCM (Eq. 13), renormalised: the bare product of three unit vectors has a norm near 1 / d."""
    return unit(unit(text_prototype * spatial_prototype) * field)
