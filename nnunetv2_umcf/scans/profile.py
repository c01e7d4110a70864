"""What a model's training scans look like. It holds only averages over cases, and so nothing of a single patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.scans.measures import Measures, measure

FORMAT = 1
FEWEST_CASES = 3
MOST_CASES = 100  # more would take longer and change little
_TRIMMED = 0.15  # at each end, so that a few faulty cases do not count


@dataclass(frozen=True)
class Usual:
    """The centre and the spread of a measure over the cases."""

    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, values: Sequence[np.ndarray | float]) -> "Usual":
        cut = min(round(_TRIMMED * len(values)), (len(values) - FEWEST_CASES) // 2)
        centre = np.sort(np.asarray(values), axis=0)[cut : len(values) - cut].mean(axis=0)
        deviations = np.sort(np.abs(np.asarray(values) - centre), axis=0)[: len(values) - cut]
        return cls(centre.round(2), (1.6 * deviations.mean(axis=0)).round(2))  # about a normal deviation

    def score(self, values: np.ndarray | float, least_spread: float) -> np.ndarray:
        """In spreads from the centre. `least_spread` allows for what a few alike cases do not show."""
        return (values - self.centre) / np.hypot(self.spread, least_spread)


@dataclass(frozen=True)
class Profile:
    """The usual `Measures`. Sizes are logarithms."""

    log_extent_mm: Usual
    log_volume_ml: Usual
    scalp: Usual
    histograms: Usual
    relations: Usual

    @classmethod
    def of(cls, cases: Sequence[Measures]) -> "Profile | None":
        """None for fewer than `FEWEST_CASES`."""
        if len(cases) < FEWEST_CASES:
            return None
        return cls(
            Usual.of([np.log(case.extent_mm) for case in cases]),
            Usual.of([np.log(case.volume_ml) for case in cases]),
            Usual.of([case.scalp for case in cases]),
            Usual.of([case.histograms for case in cases]),
            Usual.of([case.relations for case in cases]),
        )

    def of_channels(self, channels: list[int]) -> "Profile":
        """For a case that has only these."""
        pairs, alone, paired = np.ix_(channels, channels), self.histograms, self.relations
        return replace(
            self,
            histograms=Usual(alone.centre[channels], alone.spread[channels]),
            relations=Usual(paired.centre[pairs], paired.spread[pairs]),
        )

    def as_json(self) -> dict[str, Any]:
        parts = {name: [usual.centre.tolist(), usual.spread.tolist()] for name, usual in vars(self).items()}
        return {"format": FORMAT, **parts}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Profile":
        if stored.get("format") != FORMAT:
            raise UmcfError(
                f"The model's record of its training scans has format {stored.get('format')}, but this release reads "
                f"format {FORMAT}. Upgrade nnunetv2-umcf."
            )
        return cls(*(Usual(*map(np.array, stored[part.name])) for part in fields(cls)))


def measure_preprocessed(data: np.ndarray, seg: np.ndarray, spacing: Sequence[float]) -> Measures:
    """For what nnU-Net's preprocessing gives. Its `seg` is negative outside the non-zero mask, even without labels."""
    return measure(np.asarray(data[:]), np.asarray(seg[0]) >= 0, spacing)


def spread_over(case_ids: Sequence[str]) -> list[str]:
    """At most `MOST_CASES`, from the whole range of names, since neighbours often come from one scanner."""
    places = np.linspace(0, len(case_ids) - 1, min(len(case_ids), MOST_CASES)).round().astype(int)
    ordered = sorted(case_ids)
    return [ordered[place] for place in places]
