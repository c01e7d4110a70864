"""How each paper trains: optimiser, schedule, loss weights and augmentation."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch.optim import Optimizer

from nnunetv2_umcf.model.settings import Settings
from nnunetv2_umcf.training.loss import SegmentationLoss, Targets

WARM_UP_SHARE = 0.15

Curve = Callable[[Settings, int, int], float]


def one_cycle(settings: Settings, step: int, steps_per_epoch: int) -> float:
    """torch's OneCycleLR, as a share of the peak rate."""
    last_step = settings.epochs * steps_per_epoch - 1
    peak_step = WARM_UP_SHARE * (last_step + 1) - 1
    if step < peak_step:
        low, nearness = 1 / 25, step / peak_step
    else:
        low, nearness = 1 / 25 / 1e4, (last_step - step) / (last_step - peak_step)
    return low + (1 - low) * (1 - math.cos(math.pi * nearness)) / 2


def halving(settings: Settings, step: int, steps_per_epoch: int) -> float:
    return 0.5 ** (step // steps_per_epoch // settings.halving_epochs)


class Schedule:
    """Sets the rates from the step alone, since nnU-Net saves no scheduler state."""

    def __init__(self, optimizer: Optimizer, curve: Curve, settings: Settings, steps_per_epoch: int) -> None:
        self.optimizer, self.curve, self.settings, self.steps_per_epoch = optimizer, curve, settings, steps_per_epoch
        self.peaks = [group["lr"] for group in optimizer.param_groups]

    def step(self, epoch: int) -> None:
        """What nnU-Net calls."""
        self.go_to(epoch * self.steps_per_epoch)

    def go_to(self, step: int) -> None:
        for group, peak in zip(self.optimizer.param_groups, self.peaks, strict=True):
            group["lr"] = peak * self.curve(self.settings, step, self.steps_per_epoch)


@dataclass(frozen=True)
class Recipe:
    schedule: Curve
    dice_weight: float
    cross_entropy_weight: float
    bias_field_probability: float
    defaults: Mapping[str, Any] = field(default_factory=dict)  # settings that differ from those of `Settings`

    def loss(self, targets: Targets, settings: Settings, planned_batch_dice: bool) -> SegmentationLoss:
        weights = self.dice_weight, self.cross_entropy_weight, settings.foreground_weight, settings.head_weight
        batch_dice = settings.batch_dice == "always" or planned_batch_dice
        return SegmentationLoss(targets, *weights, batch_dice, settings.coarse_weight, settings.field_weight)


UMCF_RECIPE = Recipe(one_cycle, dice_weight=1.0, cross_entropy_weight=1.0, bias_field_probability=0.0)
MATI_RECIPE = Recipe(
    halving,
    dice_weight=0.7,
    cross_entropy_weight=0.3,
    bias_field_probability=0.2,
    defaults={
        "optimizer": "adamw",
        "epochs": 100,
        "learning_rate": 1e-4,
        "weight_decay": 0.0,
        "adam_beta2": 0.999,
        "batch_dice": "plans",
    },
)
