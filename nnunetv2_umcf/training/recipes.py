"""How each paper trains: optimiser, schedule, loss weights and augmentation."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from nnunetv2_umcf.settings import Settings

WARM_UP_SHARE = 0.15


def one_cycle(settings: Settings, step: int, steps_per_epoch: int) -> float:
    """torch's OneCycleLR as a function of the step, so that a continued run needs no scheduler state."""
    peak, last_step = settings.learning_rate, settings.epochs * steps_per_epoch - 1
    peak_step = WARM_UP_SHARE * (last_step + 1) - 1
    if step < peak_step:
        low, nearness = peak / 25, step / peak_step
    else:
        low, nearness = peak / 25 / 1e4, (last_step - step) / (last_step - peak_step)
    return low + (peak - low) * (1 - math.cos(math.pi * nearness)) / 2


def halving(settings: Settings, step: int, steps_per_epoch: int) -> float:
    return settings.learning_rate * 0.5 ** (step // steps_per_epoch // settings.halving_epochs)


@dataclass(frozen=True)
class Recipe:
    """The optimiser is AdamW, which without weight decay is Adam."""

    schedule: Callable[[Settings, int, int], float]
    dice_weight: float
    cross_entropy_weight: float
    bias_field_probability: float
    defaults: Mapping[str, Any] = field(default_factory=dict)  # settings that differ from those of `Settings`


UMCF_RECIPE = Recipe(one_cycle, dice_weight=1.0, cross_entropy_weight=1.0, bias_field_probability=0.0)
MATI_RECIPE = Recipe(
    halving,
    dice_weight=0.7,
    cross_entropy_weight=0.3,
    bias_field_probability=0.2,
    defaults={"epochs": 100, "learning_rate": 1e-4, "weight_decay": 0.0, "adam_beta2": 0.999, "batch_dice": "plans"},
)
