"""Soft Dice plus weighted cross-entropy, on each decoder output and on the bottleneck head."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor, distributed
from torch.distributed.nn.functional import all_reduce
from torch.nn import functional

VOXELS = (2, 3, 4)


@dataclass(frozen=True)
class Targets:
    """What the network's outputs stand for."""

    foreground: Sequence[Sequence[int]]  # the labels of each region; for a dataset of plain labels, one each
    exclusive: bool  # plain labels: a softmax with background first, in place of a sigmoid for each region
    ignore_label: int | None

    @classmethod
    def of(cls, regions: Sequence[int | tuple[int, ...]], overlapping: bool, ignore_label: int | None) -> "Targets":
        """From nnU-Net's foreground regions, or its foreground labels."""
        return cls([np.ravel(region).tolist() for region in regions], not overlapping, ignore_label)

    def masks(self, labels: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, 1, *grid) labels -> the regions (batch, regions, *grid) and the voxels that count, as 0 or 1."""
        masks = [reduce(torch.logical_or, (labels == label for label in region)) for region in self.foreground]
        counted = torch.ones_like(labels) if self.ignore_label is None else labels != self.ignore_label
        return torch.cat(masks, dim=1).to(torch.uint8), counted.to(torch.uint8)

    def nesting(self) -> list[list[int]]:
        """(inner, outer) for each region that lies within another."""
        regions = list(enumerate(map(set, self.foreground)))
        return [[inner, outer] for inner, part in regions for outer, whole in regions if part < whole]

    def confusion(self, logits: Tensor, labels: Tensor) -> Tensor:
        """True positives, false positives and false negatives of each region: (3, regions)."""
        truth, counted = self.masks(labels)
        found = (logits == logits.amax(1, keepdim=True))[:, 1:] if self.exclusive else logits > 0
        hits, predicted, actual = (mask.sum((0, *VOXELS)) for mask in (found * truth, found * counted, truth))
        return torch.stack([hits, predicted - hits, actual - hits]).float()


@dataclass(frozen=True)
class SegmentationLoss:
    targets: Targets
    dice_weight: float
    cross_entropy_weight: float
    foreground_weight: float
    head_weight: float
    batch_dice: bool
    coarse_weight: float  # of each deep-supervision output, against the next finer one

    def __call__(self, logits: Tensor | list[Tensor], labels: Tensor, head_logits: Tensor | None = None) -> Tensor:
        outputs = [logits] if isinstance(logits, Tensor) else logits
        weights = [self.coarse_weight**level for level in range(len(outputs))]
        truth, counted = self.targets.masks(labels)
        terms = []
        for weight, output in zip(weights, outputs, strict=True):
            grid, exclusive = output.shape[2:], self.targets.exclusive
            score = self._score(output, _nearest(truth, grid), _nearest(counted, grid), exclusive, self.batch_dice)
            terms.append(weight / sum(weights) * score)
        if head_logits is not None:
            terms.append(self.head_weight * self.head(head_logits, truth, counted))
        return torch.stack(terms).sum()

    def head(self, head_logits: Tensor, truth: Tensor, counted: Tensor) -> Tensor:
        """A cell holds a region if any voxel does: sampling at 4³ would lose most enhancing tumour."""
        grid = list(head_logits.shape[3:])
        pooled = _any_in_cell(truth, grid)
        # Where some voxels are ignored, a cell can be known to hold a region, but not to lack it.
        known = pooled.maximum(1 - _any_in_cell(1 - counted, grid))
        scores = [self._score(logits, pooled, known, False, True) for logits in head_logits.unbind(1)]
        return torch.stack(scores).mean()

    def _score(self, logits: Tensor, truth: Tensor, counted: Tensor, exclusive: bool, batch_dice: bool) -> Tensor:
        logits, truth, counted = logits.float().contiguous(), truth.float(), counted.float()
        if exclusive:
            log_background, log_foreground = logits.log_softmax(1).tensor_split([1], dim=1)
            background = 1 - truth.sum(1, keepdim=True)
            log_likelihood = (truth * log_foreground).sum(1, keepdim=True)
        else:
            log_foreground = functional.logsigmoid(logits)
            log_background, background = log_foreground - logits, 1 - truth
            log_likelihood = truth * log_foreground
        log_likelihood = self.foreground_weight * log_likelihood + background * log_background
        cross_entropy = -(log_likelihood * counted).mean() / counted.mean().clamp_min(1e-8)
        dice = _soft_dice(log_foreground.exp() * counted, truth, batch_dice)
        return self.cross_entropy_weight * cross_entropy + self.dice_weight * (1 - dice)


def _soft_dice(probabilities: Tensor, truth: Tensor, batch_dice: bool) -> Tensor:
    sums = torch.stack([2 * (probabilities * truth).sum(VOXELS), probabilities.sum(VOXELS) + truth.sum(VOXELS)])
    if batch_dice:
        sums = all_reduce(sums.sum(1)) if distributed.is_initialized() else sums.sum(1)
    overlap, total = sums + 1e-5
    return (overlap / total).mean()


def _any_in_cell(mask: Tensor, grid: list[int]) -> Tensor:
    if any(size % cells for size, cells in zip(mask.shape[2:], grid, strict=True)):
        return functional.adaptive_max_pool3d(mask.float(), grid)
    # The same, but in parallel within each cell: a cell of the BraTS plan has 32³ voxels.
    for axis, cells in enumerate(grid, 2):
        mask = mask.unflatten(axis, (cells, -1)).amax(axis + 1)
    return mask


def _nearest(mask: Tensor, grid: Sequence[int]) -> Tensor:
    return mask if mask.shape[2:] == grid else functional.interpolate(mask, list(grid), mode="nearest-exact")
