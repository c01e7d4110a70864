"""How the organisers' scoring scripts differ from one another. `evaluation/` does the scoring."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal


@dataclass(frozen=True)
class LesionRule:
    """What counts as one lesion of a region."""

    dilations: int
    size_limit: float  # reference lesions up to this many mm³ are not scored
    joined_by: tuple[str, ...] = ()  # lesions that touch one lesion of these regions become one, in this order


@dataclass(frozen=True)
class Scorer:
    name: str
    rule: LesionRule
    other_rules: Mapping[str, LesionRule] = field(default_factory=dict)  # by region
    # From 2024, predictions are grouped as references are, and groups up to the size limit, in this unit, are deleted.
    deletes_in: Literal["voxels", "mm³"] | None = None
    penalty_mm: float | None = 374  # the HD95 of a miss; None stands for the image's diagonal in voxels
    counts_false_positives: bool = True
    has_nsd: bool = False

    def rule_for(self, region: str) -> LesionRule:
        return self.other_rules.get(region, self.rule)

    def penalty_for(self, image_size: Sequence[int]) -> float:
        return float(self.penalty_mm or math.hypot(*image_size))


def _since_2024(name: str, rule: LesionRule, penalty_mm: float | None = 374, /, **other_rules: LesionRule) -> Scorer:
    return Scorer(name, rule, other_rules, "voxels", penalty_mm, has_nsd=True)


GLI_2023 = Scorer("2023", LesionRule(3, 50))
MEN_2023 = Scorer("2023 MEN", LesionRule(1, 50))
MET_2023 = Scorer("2023 MET", LesionRule(1, 2))
MEN_2025 = replace(MEN_2023, name="2025 MEN", has_nsd=True)
PED_2024 = _since_2024("2024 PED", LesionRule(5, 10))
SSA_2024 = _since_2024("2024 SSA", LesionRule(3, 50), ET=LesionRule(3, 50, ("NETC",)))
MET_2024 = _since_2024("2024 MET", LesionRule(1, 2), ET=LesionRule(1, 2, ("NETC",)))
MET_2025 = replace(MET_2024, name="2025 MET", penalty_mm=None)
GLI_2024 = _since_2024(
    "2024 GLI",
    LesionRule(3, 20),
    337,
    ET=LesionRule(3, 10, ("NETC", "RC")),
    NETC=LesionRule(5, 20, ("ET", "RC")),
    RC=LesionRule(5, 20, ("ET", "NETC")),
    SNFH=LesionRule(3, 20, ("ET", "RC", "NETC")),  # the script means 5 dilations, but misspells the region
)
MEN_RT = Scorer(
    "2024 MEN-RT", LesionRule(1, 50), deletes_in="mm³", penalty_mm=None, counts_false_positives=False, has_nsd=True
)
