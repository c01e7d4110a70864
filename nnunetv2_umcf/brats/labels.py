"""What the values in a mask mean, and how to write them in another scheme."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nnunetv2_umcf.brats.editions import (
    CAVITY,
    CYST,
    ENHANCING,
    NECROSIS,
    OEDEMA,
    TARGET,
    Edition,
    Scheme,
    find_edition,
)
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import label_regions
from nnunetv2_umcf.files.grid import bounding_box
from text_priors.errors import name_some

RECORD_KEY = "umcf"  # our entry in dataset.json
RECORD_FORMAT = 1
NNUNET_SCRIPT_LABELS: Scheme = {1: OEDEMA, 2: NECROSIS, 3: ENHANCING}

# Names of single tissues come first, then those of the regions around them: a value takes the first name that holds it.
_NAMES = [
    (NECROSIS, r".*(necro|nonenhanc).*|ncr|net|netc|ncrnet"),
    (OEDEMA, r".*(edema|hyperintens).*|ed|snfh"),
    (ENHANCING, r".*enhanc.*|et"),
    (CAVITY, r".*cavity.*|rc"),
    (CYST, r".*cyst.*|cc"),
    (TARGET, r"(grosstumou?r|target)(volume)?|gtv"),
    (NECROSIS, r"(tumou?r)?core|tc"),
    (OEDEMA, r"whole(tumou?r)?|wt"),
]


def describe(scheme: Scheme) -> str:
    return ", ".join(f"{value} {tissue}" for value, tissue in sorted(scheme.items()))


def stated_scheme(words: str, edition: Edition, option: str = "--labels") -> Scheme:
    """What `option` says that the masks' values mean: a scheme's name, or a list such as 1=oedema,2=necrosis."""
    named = _named_schemes(edition)
    if words in named:
        return named[words]
    stated, scheme = [re.fullmatch(r"\s*(\d{1,3})\s*[=:](.+)", part) for part in words.split(",")], {}
    for match in filter(None, stated):
        tissue = next((tissue for tissue, pattern in _NAMES if re.fullmatch(pattern, _letters(match[2]))), None)
        if tissue and tissue in edition.labels.values() and int(match[1]) > 0:
            scheme[int(match[1])] = tissue
    if len(scheme) != len(stated):
        raise UmcfError(
            f"{option} {words!r} does not give each value above 0 one tissue of {edition.title}. "
            f"Choose from {label_choices(edition, option)}."
        )
    return scheme


def label_choices(edition: Edition, option: str, example: Scheme | None = None) -> str:
    """For messages: the ways to state what the masks' values mean."""
    named = [f"{option} {name} ({describe(scheme)})" for name, scheme in _named_schemes(edition).items()]
    listed = ",".join(f"{value}={tissue}" for value, tissue in sorted((example or edition.labels).items()))
    return "; ".join([*named, f"or a list, as in {option} '{listed}'"])


def _named_schemes(edition: Edition) -> dict[str, Scheme]:
    return {"edition": edition.labels, "umcf": edition.dataset_labels, "nnunet": NNUNET_SCRIPT_LABELS}


def _letters(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.lower())


def recorded_edition(dataset_json: Mapping[str, Any]) -> Edition | None:
    """The edition that `umcf convert` made this dataset from."""
    record = dataset_json.get(RECORD_KEY)
    if record is None:
        return None
    if record.get("format") != RECORD_FORMAT:
        raise UmcfError(
            f"dataset.json was written in format {record.get('format')}, and this version reads {RECORD_FORMAT}. "
            "Use the version of nnunetv2-umcf that converted the dataset."
        )
    return find_edition(record["edition"])


def scheme_of(dataset_json: Mapping[str, Any]) -> Scheme | None:
    """Tell each value's tissue from the names of a dataset's labels or regions; None if the names leave it open."""
    try:
        regions = label_regions(dataset_json)
    except (KeyError, TypeError, ValueError, AttributeError):
        return None
    scheme = {}
    for tissue, pattern in _NAMES:
        for name, values in regions.items():
            if re.fullmatch(pattern, _letters(name)):
                scheme.update({value: tissue for value in values if value not in scheme})
    every_value = {value for values in regions.values() for value in values}
    return scheme if scheme and len(set(scheme.values())) == len(every_value) else None


def relabel(mask: np.ndarray, source: Scheme, target: Scheme, path: Path, remedy: str = "") -> None:
    """Rewrite `mask`, read from `path`, in place from one scheme into another. A value without a meaning is refused."""
    tumour = mask[bounding_box(mask)]
    foreground = tumour != 0
    values = tumour[foreground]
    present = np.flatnonzero(np.bincount(values)).tolist()
    if unknown := [value for value in present if value not in source]:
        raise UmcfError(f"{path} holds label {name_some(unknown)}, but should hold {describe(source)}. {remedy}")
    value_of = {tissue: value for value, tissue in target.items()}
    table = np.zeros(max(source) + 1, np.uint8)
    for value in present:
        if source[value] not in value_of:
            raise UmcfError(f"{path} holds {source[value]}, for which this edition has no label. Check --edition.")
        table[value] = value_of[source[value]]
    tumour[foreground] = table[values]
