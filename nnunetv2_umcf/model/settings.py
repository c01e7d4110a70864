"""The settings of a training: one validated record, stored as flat `umcf_*` keys of a plans configuration."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from typing import Any

from nnunetv2_umcf.errors import UmcfError

PREFIX = "umcf_"
MODEL_KEY = PREFIX + "model"  # not a setting: what the trainer found out and the network needs (see record.py)
STOCK_SETTINGS = ("batch_size", "patch_size")  # under nnU-Net's own keys
OF_PREDICTION = ("tuned_layers", "cpu_bfloat16", "exact")  # a trained model may change these
USUAL_RATES = {"muon": 0.009, "adamw": 0.003, "sgd": 0.01}  # the default of learning_rate, by optimizer

_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0", "none")


def _setting(
    default: Any, allowed: str, check: Callable[[Any], bool], parse: Callable[[str], Any] | None = None
) -> Any:
    return field(default=default, metadata={"parse": parse or type(default), "allowed": allowed, "check": check})


def _yes_or_no(text: str) -> bool:
    return (*_YES, *_NO).index(text.lower()) < len(_YES)


def _numbers(text: str) -> list[int]:
    """From 64,64,48 or 64x64x48 or [64, 64, 48]."""
    return [int(word) for word in re.split(r"[\s,x×]+", text.strip("[]() ")) if word]


def _axes(text: str) -> tuple[int, ...]:
    if text.lower() in (*_YES, *_NO):
        return (0, 1, 2) if _yes_or_no(text) else ()
    return tuple(sorted(set(_numbers(text))))


def _switch(default: bool) -> Any:
    return _setting(default, "true or false", lambda _: True, _yes_or_no)


def _choice(default: str, *others: str) -> Any:
    return _setting(default, " or ".join([default, *others]), lambda value: value in (default, *others), str.lower)


def _fraction(default: float) -> Any:
    return _setting(default, "a number from 0 to 1", lambda value: 0 <= value <= 1)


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
    optimizer: str = _choice("muon", "adamw", "sgd")
    learning_rate: float = _positive(USUAL_RATES["muon"])
    weight_decay: float = _not_negative(0.01)
    adam_beta2: float = _share(0.95)
    halving_epochs: int = _count(10)
    foreground_weight: float = _positive(1.0)
    coarse_weight: float = _positive(0.25)
    batch_dice: str = _choice("always", "plans")
    deep_supervision: bool = _switch(True)
    foreground_share: float = _fraction(0.33)
    random_foreground: bool = _switch(False)
    mirror: tuple[int, ...] = _setting((0, 1, 2), "true, false or axes such as [0,1]", {0, 1, 2}.issuperset, _axes)
    sequence_dropout: float = _setting(0.0, "a number from 0 to 0.75", lambda value: 0 <= value <= 0.75)
    tuned_layers: bool = _switch(True)
    cpu_bfloat16: bool = _switch(True)
    exact: bool = _switch(False)
    seed: int = _count(0, least=0)
    warm_start: str = _setting("", "a path", lambda _: True)

    encoder: str = _setting("", "an encoder's name or folder", lambda _: True)
    d: int = _count(256)
    tau: float = _positive(0.1)
    lambda_: float = _share(0.5)
    fusion_iterations: int = _count(3)
    head_weight: float = _positive(0.15)
    field_weight: float = _not_negative(0.05)
    no_report_share: float = _fraction(0.3)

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
        values.setdefault("learning_rate", USUAL_RATES[values.get("optimizer", cls.optimizer)])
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
        if name in STOCK_SETTINGS:
            guess = f" In the plans, that key is nnU-Net's own, without {PREFIX}."
        raise UmcfError(f"There is no setting {name!r}.{guess} The settings are: {', '.join(_FIELDS)}.")
    spec = _FIELDS[name]
    try:
        parsed = spec.metadata["parse"](str(value))
        if value is not None and spec.metadata["check"](parsed):
            return parsed
    except ValueError:
        pass
    raise UmcfError(f"The setting {name} is {value!r}, but must be {spec.metadata['allowed']}.")


def parse_key(key: str, value: object) -> Any:
    """As `parse_setting`, for any key of a configuration."""
    if key.startswith(PREFIX):
        return parse_setting(key.removeprefix(PREFIX), value)
    if key not in STOCK_SETTINGS:
        return value
    with suppress(ValueError):
        numbers = _numbers(str(value))
        if key == "batch_size" and len(numbers) == 1 and numbers[0] > 0:
            return numbers[0]
        if key == "patch_size" and len(numbers) in (1, 3) and min(numbers) > 0:
            return numbers * (3 // len(numbers))
    allowed = "a whole number from 1" if key == "batch_size" else "one size or three, such as 96 or 96,128,128"
    raise UmcfError(f"The setting {key} is {value!r}, but must be {allowed}.")


def require_fitting_patch(configuration: Mapping[str, Any]) -> None:
    """The plans' U-Net halves the patch at each stage, and its norms need two voxels at the last."""
    strides = configuration["architecture"]["arch_kwargs"].get("strides", [[1, 1, 1]])
    patch, unit = configuration["patch_size"], [math.prod(axis) for axis in zip(*strides, strict=True)]
    if any(size % step for size, step in zip(patch, unit, strict=True)) or list(patch) == unit:
        raise UmcfError(f"patch_size is {patch}, but this U-Net needs a multiple of {unit}, and more than that itself.")
