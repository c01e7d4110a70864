"""What the values in a mask mean, and how to write them in another scheme."""

from pathlib import Path

import numpy as np

from nnunetv2_umcf.brats.editions import (
    Scheme,
)
from nnunetv2_umcf.errors import UmcfError

RECORD_KEY = "umcf"  # our entry in dataset.json
RECORD_FORMAT = 1


def describe(scheme: Scheme) -> str:
    return ", ".join(f"{value} {tissue}" for value, tissue in sorted(scheme.items()))


def translate(mask: np.ndarray, source: Scheme, target: Scheme, path: Path) -> np.ndarray:
    """Rewrite `mask`, read from `path`, from one scheme into another. Values without a meaning are refused."""
    foreground = mask != 0
    values = mask[foreground]
    present = np.flatnonzero(np.bincount(values)).tolist()
    if unknown := [value for value in present if value not in source]:
        raise UmcfError(
            f"{path} holds label {', '.join(map(str, unknown[:10]))}, but its labels should be {describe(source)}. "
            "Check the edition and whether the mask was already converted, or correct the mask."
        )
    value_of = {tissue: value for value, tissue in target.items()}
    if lacking := [source[value] for value in present if source[value] not in value_of]:
        raise UmcfError(f"{path} holds {lacking[0]}, which this edition has no label for. Check the edition.")
    table = np.array([value_of.get(source.get(value), 0) for value in range(max(source) + 1)], np.uint8)  # type: ignore[arg-type]
    translated = np.zeros_like(mask, np.uint8)
    translated[foreground] = table[values]
    return translated
