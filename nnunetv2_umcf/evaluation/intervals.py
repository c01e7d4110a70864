"""The paired bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 10_000
_RESAMPLES_AT_ONCE = 500


@dataclass(frozen=True)
class Interval:
    """A mean difference with its 95% limits, which are NaN if there is only one patient."""

    mean: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


def paired_interval(scores: ArrayLike, baseline: ArrayLike, patients: Sequence[str] | None = None) -> Interval:
    """The mean of `scores - baseline` over the same cases, with a seeded percentile bootstrap interval.

    Cases with the same entry in `patients` are resampled together, since they are not independent.
    """
    if np.shape(scores) != np.shape(baseline) or np.ndim(scores) != 1 or not np.size(scores):
        raise ValueError(f"Need one score per case on each side, got {np.shape(scores)} and {np.shape(baseline)}.")
    differences = np.asarray(scores, float) - np.asarray(baseline, float)
    groups = np.arange(differences.size) if patients is None else np.unique(patients, return_inverse=True)[1]
    sums, counts = np.bincount(groups, differences), np.bincount(groups)
    if sums.size < 2:
        return Interval(float(differences.mean()), np.nan, np.nan)
    random, means = np.random.default_rng(0), []
    for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE):
        drawn = random.integers(sums.size, size=(_RESAMPLES_AT_ONCE, sums.size))
        means.append(sums[drawn].sum(axis=1) / counts[drawn].sum(axis=1))
    low, high = np.percentile(means, [2.5, 97.5])
    return Interval(float(differences.mean()), float(low), float(high))
