"""Centroid, covariance and extents of each region (Eq. 3 to 5)."""

import torch
from torch import Tensor


def centroid_and_covariance(probabilities: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 3 and 4. An empty region gets zeros.

    Args:
        probabilities: (batch, regions, voxels).
        positions: (batch, voxels, 3).

    Returns:
        (batch, regions, 3) and (batch, regions, 3, 3).
    """
    weights = probabilities / probabilities.sum(-1, keepdim=True).clamp_min(1e-6)
    centroid = weights @ positions
    offsets = positions[:, None] - centroid[:, :, None]
    return centroid, (weights[..., None] * offsets).mT @ offsets


def symmetric_eigenvalues(matrix: Tensor) -> Tensor:
    """Eq. 5, largest first: (..., 3, 3) -> (..., 3).

    The trigonometric solution of the characteristic cubic, because `torch.linalg.eigvalsh` waits for the device.
    """
    mean = matrix.diagonal(dim1=-2, dim2=-1).mean(-1, keepdim=True)
    traceless = matrix - mean[..., None] * torch.eye(3, device=matrix.device)
    spread = (traceless.square().sum((-2, -1))[..., None] / 6).sqrt()
    first, second, third = (traceless / spread[..., None].clamp_min(1e-12)).unbind(-2)
    determinant = (first * torch.linalg.cross(second, third)).sum(-1, keepdim=True)
    angle = (determinant / 2).clamp(-1, 1).acos() / 3
    return mean + 2 * spread * torch.cos(angle - torch.arange(3, device=matrix.device) * (2 * torch.pi / 3))
