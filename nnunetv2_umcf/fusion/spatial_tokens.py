"""Spatial tokens (Eq. 3 to 7): what the current segmentation says of each region's place and shape."""

import torch
from torch import Tensor, nn

from nnunetv2_umcf.fusion.distance import mean_signed_distance
from nnunetv2_umcf.fusion.moments import centroid_and_covariance, symmetric_eigenvalues
from nnunetv2_umcf.fusion.sphere import unit


def hierarchical_features(probabilities: Tensor, positions: Tensor, steps: Tensor) -> Tensor:
    """The vector of Eq. 7 before its norm: (batch, regions, depth, height, width) -> (batch, regions, 7)."""
    centroid, covariance = centroid_and_covariance(probabilities.flatten(2), positions)
    distance = mean_signed_distance(probabilities, steps)
    return torch.cat([centroid, symmetric_eigenvalues(covariance), distance[..., None]], dim=-1)


class SpatialTokens(nn.Module):
    """Maps each region's hierarchical and topological features into the field's space: (batch, 2 × regions, d)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hierarchical = nn.Linear(7, width)
        self.topological = nn.Linear(3, width)

    def forward(self, hierarchical: Tensor, topological: Tensor) -> Tensor:
        return unit(torch.cat([self.hierarchical(unit(hierarchical)), self.topological(unit(topological))], dim=1))
