"""Which cases are scans of one patient."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from nnunetv2_umcf.brats.editions import EDITIONS, patient_of
from nnunetv2_umcf.errors import UmcfError

PATIENT_KEY = "umcf_patient"  # in dataset.json: the expression that --patient gave
HOW_TO_NAME_PATIENTS = (
    "Its first group, or else its match, names the patient: '(.+)_' for 0007_20210304, "
    "or '.+' if each case is another patient."
)

_YEAR, _DAY = r"(?:19|20)\d\d", r"[0-3]\d"
_DATE = rf"(?<!\d)(?:{_YEAR}[-_.]?[01]\d[-_.]?{_DAY}|{_DAY}[-_.]?{_DAY}[-_.]?{_YEAR})(?!\d)"
_VISIT = r"ses(?:sion)?|visit|tp|time(?:point)?|week|wk|month|day|fu|follow.?up|baseline|(?:pre|post)(?:.?op)?"
# Each takes the patient from a name with a time point. Only the first two are sure to mean a time.
_TIME_POINTS = (
    rf"(.+?)(?:[-_. ]{_DATE}|(?:[-_. ]|(?<=\d))(?:{_VISIT})(?![a-z])).*",
    rf"{_DATE}[-_. ](.+)",
    rf"(.*\d)(?:[-_. ][a-z]*[-_]?(?:\d{{1,3}}|{_YEAR})?|[a-z]+\d{{0,2}})",
    rf"(.*[a-z])[-_. ](?:[a-z]{{0,4}}\d|{_YEAR})",
)
_FEW_SCANS = 4


def patients_of(case_ids: Iterable[str], pattern: str | None = None) -> dict[str, str]:
    """Each case's patient: by `pattern`, or else by BraTS's names, or else by what looks like a time point."""
    if pattern is not None:
        return {case_id: _matched(pattern, case_id).lower() for case_id in case_ids}
    patients = {case_id: patient_of(case_id).lower() for case_id in case_ids}
    return patients | {case_id: patient for patient, scans in apparent_series(patients).items() for case_id in scans}


def apparent_series(case_ids: Iterable[str]) -> dict[str, list[str]]:
    """Cases with names of the user's own that look like several scans of one patient, by that patient."""
    own = [name for name in case_ids if not any(edition.publishes(name) for edition in EDITIONS.values())]
    own = [name for name in own if patient_of(name) == name]
    series: dict[str, list[str]] = {}
    for place, pattern in enumerate(_TIME_POINTS):
        groups = defaultdict(list)
        for name in own:
            match = re.fullmatch(pattern, name, re.IGNORECASE)
            groups[(match[1] if match else name).lower()].append(name)
        # A counter after a cohort's name, as in site1_001, gives one group or a few large ones.
        if len(groups) > 1 and (place < 2 or max(map(len, groups.values())) <= max(_FEW_SCANS, len(groups))):
            for patient, scans in groups.items():
                if len(scans) > 1 and not any(set(scans) & set(known) for known in series.values()):
                    series[patient] = scans
    return series


def shared_patients(one: Iterable[str], other: Iterable[str], patients: Mapping[str, str]) -> list[str]:
    """In words, a pair of cases for each patient who has scans in both groups."""
    first, second = ({patients[case_id]: case_id for case_id in group} for group in (one, other))
    pairs = [(case_id, second[patient]) for patient, case_id in first.items() if patient in second]
    return [" and ".join(dict.fromkeys(pair)) for pair in pairs]


def _matched(pattern: str, case_id: str) -> str:
    try:
        match = re.search(pattern, case_id)
    except re.error as error:
        raise UmcfError(f"{pattern!r} is not a regular expression ({error}). {HOW_TO_NAME_PATIENTS}") from None
    if not (match and (patient := match[1 if match.re.groups else 0])):
        raise UmcfError(f"The expression {pattern!r} finds no patient in the name {case_id}. {HOW_TO_NAME_PATIENTS}")
    return patient
