"""The facts of each BraTS edition, in one table."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from nnunetv2_umcf.errors import UmcfError


class Tissue(StrEnum):
    NECROSIS = "necrosis"  # with the rest of the non-enhancing core
    OEDEMA = "oedema"
    ENHANCING = "enhancing tumour"
    CAVITY = "resection cavity"
    CYST = "cyst"


NECROSIS, OEDEMA, ENHANCING, CAVITY, CYST = Tissue
Scheme = Mapping[int, Tissue]  # what each label value above 0 means


@dataclass(frozen=True)
class Region:
    name: str  # in tables
    long_name: str  # in dataset.json
    tissues: frozenset[Tissue]
    painted_as: Tissue  # what a voxel of this region is, unless a later region claims it

    def values(self, scheme: Scheme) -> list[int]:
        return sorted(value for value, tissue in scheme.items() if tissue in self.tissues)


WT = Region("WT", "whole tumor", frozenset({NECROSIS, OEDEMA, ENHANCING, CYST}), OEDEMA)
TC = Region("TC", "tumor core", frozenset({NECROSIS, ENHANCING, CYST}), NECROSIS)
ET = Region("ET", "enhancing tumor", frozenset({ENHANCING}), ENHANCING)
RC = Region("RC", "resection cavity", frozenset({CAVITY}), CAVITY)
CC = Region("CC", "cystic component", frozenset({CYST}), CYST)
NETC = Region("NETC", "non-enhancing tumor core", frozenset({NECROSIS}), NECROSIS)
SNFH = Region("SNFH", "surrounding FLAIR hyperintensity", frozenset({OEDEMA}), OEDEMA)
NET = Region("NET", "non-enhancing tumor", frozenset({NECROSIS}), NECROSIS)
ED = Region("ED", "edema", frozenset({OEDEMA}), OEDEMA)


@dataclass(frozen=True)
class LesionRule:
    """The constants of the 2023 lesion-wise score."""

    dilations: int = 3
    ignored_up_to_mm3: float = 50


THREE_LABELS: Scheme = {1: NECROSIS, 2: OEDEMA, 3: ENHANCING}


@dataclass(frozen=True)
class Edition:
    key: str
    title: str
    labels: Scheme
    case_pattern: str  # the ids of its published cases
    upload_pattern: str  # what an uploaded file's name must end in, before .nii.gz
    regions: tuple[Region, ...] = (WT, TC, ET)  # those that a network learns, in painting order
    also_scored: tuple[Region, ...] = ()
    lesion_rule: LesionRule = LesionRule()
    ranked_by: str = "dice"
    uses_2023_scorer: bool = False
    atlas_size: tuple[int, int, int] = (240, 240, 155)
    stacked_sequences: tuple[str, ...] = ()  # their order, where one 4D file holds them all

    @property
    def dataset_labels(self) -> Scheme:
        """The labels of a converted dataset, which nnU-Net needs to be consecutive."""
        return THREE_LABELS if len(self.labels) == 3 else self.labels

    @property
    def region_values(self) -> dict[str, list[int]]:
        """The values of each scored region, in this edition's labels."""
        return {region.name: region.values(self.labels) for region in self.regions + self.also_scored}

    def publishes(self, case_id: str) -> bool:
        return re.fullmatch(self.case_pattern, case_id, re.IGNORECASE) is not None


_ET_AS_4: Scheme = {1: NECROSIS, 2: OEDEMA, 4: ENHANCING}
_UPLOAD_2023, _UPLOAD_2024 = r"\d{5}-\d{3}", r"\d{4,5}-\d{1,3}"

EDITIONS = {
    edition.key: edition
    for edition in (
        Edition("2020", "BraTS 2020", _ET_AS_4, r"BraTS20_(Training|Validation|Testing)_\d{3}", r"_\d{3}"),
        Edition("2021", "BraTS 2021", _ET_AS_4, r"BraTS2021_\d{5}", r"\d{5}"),
        Edition(
            "2023",
            "BraTS 2023",
            THREE_LABELS,
            r"BraTS-(GLI-\d{5}-0\d\d|(SSA|PED)-\d{5}-\d{3})",
            _UPLOAD_2023,
            ranked_by="lesion_dice",
            uses_2023_scorer=True,
        ),
        Edition(
            "2023-men",
            "BraTS 2023 MEN",
            THREE_LABELS,
            r"BraTS-MEN-\d{5}-\d{3}",
            _UPLOAD_2023,
            lesion_rule=LesionRule(1, 50),
            ranked_by="lesion_dice",
            uses_2023_scorer=True,
        ),
        Edition(
            "2023-met",
            "BraTS 2023 MET",
            THREE_LABELS,
            r"BraTS-MET-\d{5}-\d{3}",
            _UPLOAD_2023,
            lesion_rule=LesionRule(1, 2),
            ranked_by="lesion_dice",
            uses_2023_scorer=True,
        ),
        Edition(
            "2024-gli",
            "BraTS 2024 GLI",
            {**THREE_LABELS, 4: CAVITY},
            r"BraTS-GLI-\d{5}-1\d\d",
            _UPLOAD_2024,
            regions=(WT, TC, ET, RC),
            ranked_by="lesion_dice",
            also_scored=(NETC, SNFH),
            atlas_size=(182, 218, 182),
        ),
        Edition(
            "2024-ped",
            "BraTS 2024 PED",
            {1: ENHANCING, 2: NECROSIS, 3: CYST, 4: OEDEMA},
            r"BraTS-PED-\d{5}-\d{3}",
            _UPLOAD_2024,
            regions=(WT, TC, ET, CC),
            ranked_by="lesion_dice",
            also_scored=(NET, ED),
        ),
        Edition(
            "decathlon",
            "Decathlon Brain Tumour",
            {1: OEDEMA, 2: NECROSIS, 3: ENHANCING},
            r"BRATS_\d{3}",
            r"_\d{3}",
            stacked_sequences=("FLAIR", "T1", "T1ce", "T2"),
        ),
    )
}
_OTHER_NAMES = {"2023-gli": "2023", "2023-ssa": "2023", "2023-ped": "2023", "msd": "decathlon"}


def find_edition(name: str | int) -> Edition:
    key = "-".join(re.findall(r"\d+|[a-z]+", str(name).lower().removeprefix("brats")))
    if (key := _OTHER_NAMES.get(key, key)) not in EDITIONS:
        raise UmcfError(f"There is no edition {str(name)!r}. Choose from {', '.join(EDITIONS)}.")
    return EDITIONS[key]


def check_case_ids(edition: Edition, case_ids: Iterable[str]) -> None:
    """Refuse the published cases of an edition that labels or scores otherwise. Other names are the user's own."""
    for case_id in case_ids:
        owners = [other for other in EDITIONS.values() if other.publishes(case_id)]
        alike = any((other.labels, other.lesion_rule) == (edition.labels, edition.lesion_rule) for other in owners)
        if owners and not alike:
            raise UmcfError(
                f"Case {case_id} is named like a case of {owners[0].title}, whose labels or scoring differ from those "
                f"of {edition.title}. Use --edition {' or '.join(other.key for other in owners)}."
            )


def patient_of(case_id: str) -> str:
    """From 2023 on, an id ends in a time point, and one patient can have several."""
    match = re.fullmatch(r"(BraTS-[A-Z-]+-\d{4,5})-\d{1,3}", case_id, re.IGNORECASE)
    return match[1] if match else case_id
