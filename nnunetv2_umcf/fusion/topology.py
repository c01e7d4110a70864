"""Smoothness and nesting of the current segmentation. The paper names these; docs/umcf.md defines them.

Probabilities are (batch, regions, depth, height, width), and every result lies in [0, 1].
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


def roughness(probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """Per region and voxel, over the six face neighbours: the mean jump to them, and the residual from their mean."""
    padded = functional.pad(probabilities, (1,) * 6, mode="replicate")
    inner, before, after = slice(1, -1), slice(None, -2), slice(2, None)
    neighbours = [
        padded[:, :, shifted if axis == 0 else inner, shifted if axis == 1 else inner, shifted if axis == 2 else inner]
        for axis in range(3)
        for shifted in (before, after)
    ]
    differences = (torch.stack(neighbours) - probabilities).flatten(3)  # (6, batch, regions, voxels)
    return differences.abs().mean(0), differences.mean(0).abs()


def topological_features(probabilities: Tensor, jump: Tensor, residual: Tensor) -> Tensor:
    """Neighbourhood smoothness, boundary gradient and surface-to-volume ratio: (batch, regions, 3)."""
    surface, volume = jump.sum(-1), probabilities.flatten(2).sum(-1)
    ratio = surface / (surface + volume).clamp_min(1e-6)
    return torch.stack([1 - residual.mean(-1), jump.mean(-1), ratio], dim=-1)


def nesting_violation(probabilities: Tensor, nesting: Sequence[Sequence[int]]) -> Tensor:
    """r_hier, (batch, voxels): the most by which a region is likelier than one that should contain it."""
    flat = probabilities.flatten(2)
    violation = torch.zeros_like(flat[:, 0])
    for inner, outer in nesting:
        violation = violation.maximum(flat[:, inner] - flat[:, outer])
    return violation
