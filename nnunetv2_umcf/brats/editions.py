"""The facts of each BraTS edition, in one table."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from nnunetv2_umcf.brats import scorers
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.names import SEQUENCES


class Tissue(StrEnum):
    NECROSIS = "necrosis"  # with the rest of the non-enhancing core
    OEDEMA = "oedema"
    ENHANCING = "enhancing tumour"
    CAVITY = "resection cavity"
    CYST = "cyst"
    TARGET = "target volume"  # of radiotherapy


NECROSIS, OEDEMA, ENHANCING, CAVITY, CYST, TARGET = Tissue
Scheme = Mapping[int, Tissue]  # what each label value above 0 means


@dataclass(frozen=True)
class Region:
    name: str  # in tables
    long_name: str  # in dataset.json
    tissues: frozenset[Tissue]
    painted_as: Tissue  # what a voxel of this region is, unless a later region claims it

    def values(self, scheme: Scheme) -> list[int]:
        return sorted(value for value, tissue in scheme.items() if tissue in self.tissues)


WT = Region("WT", "whole tumor", frozenset({NECROSIS, OEDEMA, ENHANCING, CYST, TARGET}), OEDEMA)
TC = Region("TC", "tumor core", frozenset({NECROSIS, ENHANCING, CYST}), NECROSIS)
ET = Region("ET", "enhancing tumor", frozenset({ENHANCING}), ENHANCING)
RC = Region("RC", "resection cavity", frozenset({CAVITY}), CAVITY)
CC = Region("CC", "cystic component", frozenset({CYST}), CYST)
NETC = Region("NETC", "non-enhancing tumor core", frozenset({NECROSIS}), NECROSIS)
SNFH = Region("SNFH", "surrounding FLAIR hyperintensity", frozenset({OEDEMA}), OEDEMA)
NET = Region("NET", "non-enhancing tumor", frozenset({NECROSIS}), NECROSIS)
ED = Region("ED", "edema", frozenset({OEDEMA}), OEDEMA)
GTV = Region("GTV", "gross tumor volume", frozenset({TARGET}), TARGET)
REGIONS = {region.name: region for region in (WT, TC, ET, RC, CC, NETC, SNFH, NET, ED, GTV)}

_SRI24, _MNI152 = (240, 240, 155), (182, 218, 182)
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
    scorer: scorers.Scorer = scorers.GLI_2023
    official_scores: bool = True  # False where `scorer` only stands in for the organisers'
    fitted_by: str = "lesion_dice"  # the score that it ranks by, or else Dice
    atlas_sizes: tuple[tuple[int, int, int], ...] = (_SRI24,)  # none where scans keep their native grids
    sequences: tuple[str, ...] = SEQUENCES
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
_WITH_CAVITY: Scheme = {**THREE_LABELS, 4: CAVITY}
_UPLOAD_2023, _UPLOAD_2024 = r"\d{5}-\d{3}", r"\d{4,5}-\d{1,3}"


def _before_2023(key: str, title: str, labels: Scheme, case_pattern: str, upload_pattern: str) -> Edition:
    return Edition(key, title, labels, case_pattern, upload_pattern, official_scores=False, fitted_by="dice")


def _task(year: int, task: str, scorer: scorers.Scorer, labels: Scheme = THREE_LABELS) -> Edition:
    names, upload = rf"BraTS-{task}-\d{{5}}-\d{{3}}", _UPLOAD_2023 if year == 2023 else _UPLOAD_2024
    return Edition(f"{year}-{task.lower()}", f"BraTS {year} {task}", labels, names, upload, scorer=scorer)


def _gli(year: int) -> Edition:
    edition = _task(year, "GLI", scorers.GLI_2024, _WITH_CAVITY)
    return replace(edition, regions=(WT, TC, ET, RC), also_scored=(NETC, SNFH), atlas_sizes=(_SRI24, _MNI152))


def _ped(year: int) -> Edition:
    edition = _task(year, "PED", scorers.PED_2024, {1: ENHANCING, 2: NECROSIS, 3: CYST, 4: OEDEMA})
    return replace(edition, regions=(WT, TC, ET, CC), also_scored=(NET, ED))


def _men_rt(year: int) -> Edition:
    edition = _task(year, "MEN-RT", scorers.MEN_RT, {1: TARGET})
    return replace(edition, case_pattern=r"BraTS-MEN-RT-\d{4}-\d", regions=(GTV,), atlas_sizes=(), sequences=("T1ce",))


def _in_2026(task: str, earlier: Edition) -> Edition:
    """The same cases, ranked by a score that only the organisers' package gives."""
    key, title = f"2026-{task.lower()}", f"BraTS 2026 {task}"
    return replace(earlier, key=key, title=title, official_scores=False, fitted_by="dice")


_MET_2025 = replace(_task(2025, "MET", scorers.MET_2025, _WITH_CAVITY), regions=(WT, TC, ET, RC), atlas_sizes=())
# The organisers score each GoAT case by the rules of its cohort, which they keep secret.
_GOAT = Edition("goat", "BraTS GoAT", THREE_LABELS, r"BraTS-GoAT-\d{5}", r"\d{5}", official_scores=False)

EDITIONS = {
    edition.key: edition
    for edition in (
        _before_2023("2020", "BraTS 2020", _ET_AS_4, r"BraTS20_(Training|Validation|Testing)_\d{3}", r"_\d{3}"),
        _before_2023("2021", "BraTS 2021", _ET_AS_4, r"BraTS2021_\d{5}", r"\d{5}"),
        Edition("2023", "BraTS 2023", THREE_LABELS, r"BraTS-(GLI-\d{5}-0\d\d|(SSA|PED)-\d{5}-\d{3})", _UPLOAD_2023),
        _task(2023, "MEN", scorers.MEN_2023),
        _task(2023, "MET", scorers.MET_2023),
        replace(_gli(2024), case_pattern=r"BraTS-GLI-\d{5}-1\d\d", atlas_sizes=(_MNI152,)),
        _ped(2024),
        _task(2024, "SSA", scorers.SSA_2024),
        _task(2024, "MET", scorers.MET_2024),
        _men_rt(2024),
        _gli(2025),
        _ped(2025),
        _task(2025, "SSA", scorers.SSA_2024),
        _MET_2025,
        _task(2025, "MEN", scorers.MEN_2025),
        _men_rt(2025),
        _GOAT,
        _in_2026("MET", _MET_2025),
        _in_2026("PED", _ped(2025)),
        _in_2026("GoAT", _GOAT),
        replace(
            _before_2023(
                "decathlon", "Decathlon Brain Tumour", {1: OEDEMA, 2: NECROSIS, 3: ENHANCING}, r"BRATS_\d{3}", r"_\d{3}"
            ),
            stacked_sequences=("FLAIR", "T1", "T1ce", "T2"),
        ),
    )
}
_OTHER_NAMES = {
    **dict.fromkeys(["2023-gli", "2023-ssa", "2023-ped"], "2023"),
    **dict.fromkeys(["2024-goat", "2025-goat"], "goat"),
    "men-rt": "2025-men-rt",
    "msd": "decathlon",
}


def find_edition(name: str | int) -> Edition:
    key = "-".join(re.findall(r"\d+|[a-z]+", str(name).lower().removeprefix("brats")))
    if (key := _OTHER_NAMES.get(key, key)) not in EDITIONS:
        raise UmcfError(f"There is no edition {str(name)!r}. Choose from {', '.join(EDITIONS)}.")
    return EDITIONS[key]


def check_case_ids(edition: Edition, case_ids: Iterable[str]) -> None:
    """Refuse the published cases of an edition that labels or scores otherwise. Other names are the user's own."""
    for case_id in case_ids:
        owners = [other for other in EDITIONS.values() if other.publishes(case_id)]
        alike = any((other.labels, other.scorer) == (edition.labels, edition.scorer) for other in owners)
        if owners and not alike:
            raise UmcfError(
                f"Case {case_id} is named like a case of {owners[0].title}, whose labels or scoring differ from those "
                f"of {edition.title}. Use --edition {' or '.join(other.key for other in owners)}, "
                "with --labels if the masks were renumbered."
            )


def patient_of(case_id: str) -> str:
    """From 2023 on, an id ends in a time point, and one patient can have several."""
    match = re.fullmatch(r"(BraTS-[A-Z-]+-\d{4,5})-\d{1,3}", case_id, re.IGNORECASE)
    return match[1] if match else case_id
