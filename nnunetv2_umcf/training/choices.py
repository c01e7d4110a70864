"""Where a training's settings come from.

Each of these outranks the one before: the recipe, the model that is begun, the plans, the trainer's subclass.
"""

import copy
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.model.record import ModelFacts, record_of, recorded_settings
from nnunetv2_umcf.model.settings import MODEL_KEY, PREFIX, Settings, parse_key

# nnU-Net's attributes, and the keys of the configuration that they stand for.
ATTRIBUTES = {
    "num_epochs": "umcf_epochs",
    "num_iterations_per_epoch": "umcf_iterations_per_epoch",
    "num_val_iterations_per_epoch": "umcf_validation_iterations",
    "initial_lr": "umcf_learning_rate",
    "weight_decay": "umcf_weight_decay",
    "oversample_foreground_percent": "umcf_foreground_share",
    "probabilistic_oversampling": "umcf_random_foreground",
    "enable_deep_supervision": "umcf_deep_supervision",
    "batch_size": "batch_size",
}
MIRRORING = "inference_allowed_mirroring_axes"  # no setting: nnU-Net keeps it in the checkpoint
# The settings that count only if one of these parts of the trainer is in use.
_READ_BY = {
    "optimizer": {"configure_optimizers"},
    "adam_beta2": {"configure_optimizers"},
    "coarse_weight": {"_build_loss"},
    "batch_dice": {"_build_loss"},
    "foreground_weight": {"_build_loss", "head_loss"},
    "deep_supervision": {"set_deep_supervision_enabled"},
}


class Choices:
    def __init__(self, keys: dict[str, Any], defaults: Mapping[str, Any], log: Callable[[str], None]) -> None:
        """`keys` is the configuration that the network is built from. It is changed in place."""
        self.keys, self.defaults, self.log = keys, defaults, log
        self.planned = copy.deepcopy(record_of(keys))
        self.assigned: set[str] = set()
        self.used: set[str] = set()
        self.final: Settings | None = None

    @property
    def settings(self) -> Settings:
        return self.final or Settings.read(self.keys, self.defaults)

    @property
    def attributes(self) -> dict[str, Any]:
        values = {**self.keys, **self.settings.as_keys()}
        return {name: values[key] for name, key in ATTRIBUTES.items()}

    def assign(self, name: str, value: object) -> None:
        """Take the value that a subclass gives to an attribute of nnU-Net's, or to a key."""
        self.assigned.add(name)
        if name == MIRRORING:
            return
        if self.final:
            raise UmcfError(f"{name} was set after initialize(), too late for the model's record. Set it in __init__.")
        key = ATTRIBUTES.get(name, name)
        self.keys[key] = parse_key(key, value)

    def mark_used(self, part: str) -> None:
        self.used.add(part)

    def keep_to(self, begun: Mapping[str, Any]) -> None:
        """A model that is begun keeps its own settings where nothing else gives any."""
        fresh = self.settings.by_name()
        self.defaults = recorded_settings(begun, self.defaults).by_name()
        if kept := [f"{name}={value}" for name, value in self.settings.by_name().items() if value != fresh[name]]:
            self.log(f"This model keeps the settings that it was begun with: {', '.join(kept)}.")

    def record(self, facts: ModelFacts) -> None:
        self.keys.update({**self.settings.as_keys(), MODEL_KEY: asdict(facts)})

    def finish(self, facts: ModelFacts) -> dict[str, Any]:
        """Return the model's record, in which a setting that nothing has read is None."""
        self.record(facts)
        self.final = self.settings
        self.keys.update({PREFIX + name: None for name, readers in _READ_BY.items() if not readers & self.used})
        for key, planned in self.planned.items():
            used = self.keys[key]
            if key != MODEL_KEY and used != parse_key(key, planned):
                outcome = "does not use it" if used is None else f"sets {used}, which is used"
                self.log(f"WARNING: the plans give {key.removeprefix(PREFIX)}={planned}, but the trainer {outcome}.")
        return record_of(self.keys)
