"""Soft Dice plus weighted cross-entropy, on each decoder output and on the bottleneck head."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor, distributed
from torch.nn import functional

VOXELS = (2, 3, 4)

Target = Tensor | list[Tensor]  # a list under deep supervision, finest first


def finest(outputs: Tensor | list[Tensor]) -> Tensor:
    return outputs if isinstance(outputs, Tensor) else outputs[0]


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

    def encode(self, labels: Tensor, scales: Sequence[Sequence[float]] | None = None) -> Target:
        """(batch, 1, *grid) labels as nnU-Net's losses take them: for regions, a channel each and one to ignore."""
        if scales is not None:
            return [self._encode(_every_nth(labels, [round(1 / part) for part in scale])) for scale in scales]
        return self._encode(labels)

    def _encode(self, labels: Tensor) -> Tensor:
        ignored = [] if self.ignore_label is None else [[self.ignore_label]]
        return labels.short() if self.exclusive else _within(labels, [*self.foreground, *ignored])

    def masks(self, target: Tensor) -> tuple[Tensor, Tensor]:
        """An encoded target -> the regions (batch, regions, *grid) and the voxels that count, as 0 or 1."""
        truth = _within(target, self.foreground) if self.exclusive else target[:, : len(self.foreground)]
        if self.ignore_label is None:
            counted = torch.ones_like(truth[:, :1])
        else:
            counted = target != self.ignore_label if self.exclusive else ~target[:, -1:]
        return truth.to(torch.uint8), counted.to(torch.uint8)

    def nesting(self) -> list[list[int]]:
        """(inner, outer) for each region that lies within another."""
        regions = list(enumerate(map(set, self.foreground)))
        return [[inner, outer] for inner, part in regions for outer, whole in regions if part < whole]

    def confusion(self, logits: Tensor, target: Tensor) -> Tensor:
        """True positives, false positives and false negatives of each region: (3, regions)."""
        truth, counted = self.masks(target)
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
    field_weight: float = 0.0

    def __call__(self, logits: Tensor | list[Tensor], target: Target) -> Tensor:
        pairs = [(logits, target)] if isinstance(logits, Tensor) else list(zip(logits, target, strict=True))
        weights = [self.coarse_weight**level for level in range(len(pairs))]
        terms = [
            weight * self._score(output, *self.targets.masks(finest(wanted)), self.targets.exclusive, self.batch_dice)
            for weight, (output, wanted) in zip(weights, pairs, strict=True)
        ]
        return torch.stack(terms).sum() / sum(weights)

    def head(self, head_logits: Tensor, semantic_logits: Tensor | None, target: Target) -> Tensor:
        """A cell holds a region if any voxel does: sampling at 4³ would lose most enhancing tumour.

        Nothing in the paper ties the sign of the semantic field. Here it learns to be high where any region is.
        """
        truth, counted = self.targets.masks(finest(target))
        grid = list(head_logits.shape[3:])
        pooled = _any_in_cell(truth, grid)
        # Where some voxels are ignored, a cell can be known to hold a region, but not to lack it.
        known = pooled.maximum(1 - _any_in_cell(1 - counted, grid))
        scores = [self._score(logits, pooled, known, False, True) for logits in head_logits.unbind(1)]
        loss = self.head_weight * torch.stack(scores).mean()
        if semantic_logits is None or not self.field_weight:
            return loss
        lesion, sure = pooled.amax(1).float(), known.amax(1).float()
        return loss + self.field_weight * functional.binary_cross_entropy_with_logits(semantic_logits, lesion, sure)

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
        sums = _SumOverRanks.apply(sums.sum(1)) if distributed.is_initialized() else sums.sum(1)
    overlap, total = sums + 1e-5
    return (overlap / total).mean()


def _any_in_cell(mask: Tensor, grid: list[int]) -> Tensor:
    if any(size % cells for size, cells in zip(mask.shape[2:], grid, strict=True)):
        return functional.adaptive_max_pool3d(mask.float(), grid)
    # The same, but in parallel within each cell: a cell of the BraTS plan has 32³ voxels.
    for axis, cells in enumerate(grid, 2):
        mask = mask.unflatten(axis, (cells, -1)).amax(axis + 1)
    return mask


def _within(labels: Tensor, regions: Sequence[Sequence[int]]) -> Tensor:
    return torch.cat([reduce(torch.logical_or, (labels == label for label in region)) for region in regions], dim=1)


def _every_nth(labels: Tensor, strides: Sequence[int]) -> Tensor:
    """Nearest-neighbour downsampling, as nnU-Net's."""
    depth, height, width = (slice(stride // 2, None, stride) for stride in strides)
    return labels[..., depth, height, width]


class _SumOverRanks(torch.autograd.Function):
    """torch's own differentiable all_reduce is deprecated, and its successor is private."""

    @staticmethod
    def forward(_context: object, values: Tensor) -> Tensor:
        total = values.clone()
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(_context: object, gradient: Tensor) -> Tensor:  # type: ignore[override]
        return _SumOverRanks.apply(gradient.contiguous())
