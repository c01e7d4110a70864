"""The mean signed distance of each region (Eq. 6), on the device."""

import torch
from torch import Tensor


def distance_to(region: Tensor, steps: Tensor) -> Tensor:
    """Exact Euclidean distance to the nearest True voxel, one axis at a time; infinite if there is none.

    Args:
        region: (batch, regions, depth, height, width), boolean.
        steps: (batch, 3), the length of a voxel along each axis.
    """
    squared = torch.where(region, 0.0, torch.inf)
    for axis in range(3):
        index = torch.arange(region.shape[2 + axis], device=region.device)
        hops = (steps[:, axis].view(-1, 1, 1, 1, 1, 1) * (index[:, None] - index)).square()
        squared = (squared.movedim(2 + axis, -1)[..., None, :] + hops).amin(-1).movedim(-1, 2 + axis)
    return squared.sqrt()


def mean_signed_distance(probabilities: Tensor, steps: Tensor) -> Tensor:
    """Eq. 6 as a share of the grid's diagonal: (batch, regions), from -1 (fills the grid) to 1 (empty)."""
    inside = probabilities > 0.5
    to_inside, to_outside = distance_to(torch.cat([inside, ~inside], dim=1), steps).flatten(2).chunk(2, dim=1)
    extents = torch.stack([steps[:, axis] * size for axis, size in enumerate(inside.shape[2:])], dim=1)
    return ((to_inside - to_outside) / extents.norm(dim=1).view(-1, 1, 1)).clamp(-1, 1).mean(-1)
