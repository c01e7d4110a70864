"""PFUG (Eq. 14) and the two ablations that replace it.

A gate maps uncertainties (batch, voxels, streams), in [0, 1], to weights of that shape which sum to 1 over streams.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor


def stream_uncertainties(probabilities: Tensor, semantic: Tensor, residual: Tensor) -> dict[str, Tensor]:
    """u_q, each (batch, voxels). Probabilities and their continuity residual are (batch, regions, voxels)."""
    entropy = (torch.special.entr(probabilities) + torch.special.entr(1 - probabilities)) / math.log(2)
    text, spatial = 1 - semantic, residual.mean(1)
    return {"V": entropy.mean(1), "T": text, "S": spatial, "TS": (text + spatial) / 2}


def uncertainty_gate(uncertainty: Tensor) -> Tensor:
    """Eq. 14: all streams at once, trusting the uncertain ones less."""
    return torch.softmax(-uncertainty, dim=-1)


def equal_gate(uncertainty: Tensor) -> Tensor:
    return torch.full_like(uncertainty, 1 / uncertainty.shape[-1])


def pairwise_gate(uncertainty: Tensor) -> Tensor:
    """Eq. 14 on two streams at a time, in their order. A merged pair has the weighted mean of its uncertainties."""
    merged, *others = uncertainty.split(1, dim=-1)
    weights = torch.ones_like(merged)
    for other in others:
        share = torch.sigmoid(merged - other)  # the softmax of two
        weights = torch.cat([weights * (1 - share), share], dim=-1)
        merged = torch.lerp(merged, other, share)
    return weights


GATES: dict[str, Callable[[Tensor], Tensor]] = {
    "uncertainty": uncertainty_gate,
    "equal": equal_gate,
    "pairwise": pairwise_gate,
}
