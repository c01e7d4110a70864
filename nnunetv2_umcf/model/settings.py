"""The settings of a training: one validated record, stored as flat `umcf_*` keys of a plans configuration."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from typing import Any

from nnunetv2_umcf.errors import UmcfError

PREFIX = "umcf_"
MODEL_KEY = PREFIX + "model"  # not a setting: what the trainer found out and the network needs (see record.py)


def _setting(default: Any, allowed: str, check: Callable[[Any], bool]) -> Any:
    return field(default=default, metadata={"type": type(default), "allowed": allowed, "check": check})


def _count(default: int, least: int = 1) -> Any:
    return _setting(default, f"a whole number from {least}", lambda value: value >= least)


def _positive(default: float) -> Any:
    return _setting(default, "a number above 0", lambda value: 0 < value < math.inf)


def _share(default: float) -> Any:
    return _setting(default, "a number between 0 and 1", lambda value: 0 < value < 1)


def _not_negative(default: float) -> Any:
    return _setting(default, "a number from 0", lambda value: 0 <= value < math.inf)


@dataclass(frozen=True)
class Settings:
    """Defaults are those of the UMCF recipe; another recipe brings its own. docs/trainers.md explains each."""

    epochs: int = _count(1000)
    iterations_per_epoch: int = _count(250, least=0)  # 0: one pass over the training cases
    validation_iterations: int = _count(50)
    learning_rate: float = _positive(3e-3)
    weight_decay: float = _not_negative(0.01)
    adam_beta2: float = _share(0.95)
    halving_epochs: int = _count(10)
    foreground_weight: float = _positive(1.0)
    coarse_weight: float = _positive(0.25)
    batch_dice: str = _setting("always", "always or plans", lambda value: value in ("always", "plans"))
    seed: int = _count(0, least=0)
    warm_start: str = _setting("", "a path", lambda _: True)

    d: int = _count(256)
    tau: float = _positive(0.1)
    lambda_: float = _share(0.5)
    fusion_iterations: int = _count(3)
    head_weight: float = _positive(0.15)
    no_report_share: float = _setting(0.3, "a number from 0 to 1", lambda value: 0 <= value <= 1)

    features: int = _count(0, least=0)  # 0: as the network's paper has it
    transformer_width: int = _count(768)
    transformer_depth: int = _count(12, least=4)
    transformer_heads: int = _count(12)

    @classmethod
    def read(cls, configuration: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> "Settings":
        """Take the `umcf_*` keys of a configuration whose inheritance is resolved."""
        given = {
            key.removeprefix(PREFIX): value
            for key, value in configuration.items()
            if key.startswith(PREFIX) and key != MODEL_KEY
        }
        values = {name: parse_setting(name, value) for name, value in {**(defaults or {}), **given}.items()}
        return cls(**{_FIELDS[name].name: value for name, value in values.items()})

    def by_name(self) -> dict[str, Any]:
        return {name: getattr(self, spec.name) for name, spec in _FIELDS.items()}

    def as_keys(self) -> dict[str, Any]:
        return {PREFIX + name: value for name, value in self.by_name().items()}


_FIELDS = {spec.name.rstrip("_"): spec for spec in fields(Settings)}


def parse_setting(name: str, value: object) -> Any:
    """Check one setting, given as JSON holds it or as it was typed, and return it in its own type."""
    if name not in _FIELDS:
        guess = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, _FIELDS, n=1))
        raise UmcfError(f"There is no setting {name!r}.{guess} The settings are: {', '.join(_FIELDS)}.")
    spec = _FIELDS[name]
    try:
        parsed = spec.metadata["type"](str(value))
        if value is not None and spec.metadata["check"](parsed):
            return parsed
    except ValueError:
        pass
    raise UmcfError(f"The setting {name} is {value!r}, but must be {spec.metadata['allowed']}.")
