"""Whether a case's channels are the sequences of the training scans, each once and in their order."""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

import numpy as np

from nnunetv2_umcf.scans.findings import Finding
from nnunetv2_umcf.scans.measures import Measures
from nnunetv2_umcf.scans.profile import Profile

# Rank correlations. A resampled copy has 0.94 or more, but a real T1ce that enhances weakly can have 0.96 with its T1.
_SAME_IMAGE = 0.998
_NOISY_COPY = 0.985
_NEARLY_THE_SAME = 0.94
_LEAST_SPREAD = 0.12
_TAILS = 20  # degrees of freedom of the Student's t, which keeps one odd feature from deciding
# Misfits. A usual case has about 0.6.
_UNLIKE = 2.5
_UNRECOGNISABLE = 4.0
# The given order's misfit, over another's. In 28 real training cases, every wrong order had at least 1.55.
_PLAINLY_BETTER, _BETTER = 1.4, 1.05
_LEAST_EVIDENCE = 15  # the difference between the two, summed over the features
_ALL_ORDERS_UP_TO = 6  # channels


def check_sequences(
    case: Measures, profile: Profile | None, names: Sequence[str], numbers: Sequence[int]
) -> list[Finding]:
    """`numbers` are those of the channels' files. A repeat spoils the comparison of orders, so it is named alone."""
    repeats = list(_repeats(case, profile, names, numbers))
    if profile is None or any(finding.plainly_wrong for finding in repeats):
        return repeats
    return [*repeats, *_order(case, profile, names, numbers)]


def _repeats(
    case: Measures, profile: Profile | None, names: Sequence[str], numbers: Sequence[int]
) -> Iterator[Finding]:
    for first, second in combinations(range(len(names)), 2):
        correlation = case.relations[first, second, 0]
        usual = profile.relations.centre[first, second, 0] if profile else 0.0
        plain = correlation > _SAME_IMAGE and usual < 0.98
        near = profile is not None and correlation > _NEARLY_THE_SAME and usual < _NEARLY_THE_SAME - 0.1
        if profile and near and correlation > _NOISY_COPY:  # a copy has its original's histogram too
            own, expected = (np.abs(h[first] - h[second]).max() for h in (case.histograms, profile.histograms.centre))
            plain |= own < expected / 4
        if plain or near:
            yield Finding(
                f"Channels {numbers[first]} ({names[first]}) and {numbers[second]} ({names[second]}) "
                f"{'are' if plain else 'may be'} the same image (rank correlation {correlation:.3f}). "
                "Give each sequence's own scan: one cannot stand in for another.",
                bool(plain),
            )


def _order(case: Measures, profile: Profile, names: Sequence[str], numbers: Sequence[int]) -> Iterator[Finding]:
    misfits = _misfits(case, profile, range(len(names)))
    order = _best_order(case, profile)
    given, best = misfits.mean(), _misfits(case, profile, order).mean()
    if best < _UNRECOGNISABLE and given > _BETTER * best and (given - best) * misfits.size > _LEAST_EVIDENCE / 2:
        plain = given > _PLAINLY_BETTER * best and (given - best) * misfits.size > _LEAST_EVIDENCE
        held = ", ".join(names[order.index(place)] for place in range(len(names)))
        files = [f"{name} (_{number:04d})" for name, number in zip(names, numbers, strict=True)]
        moves = ", ".join(f"{files[old]} to {files[new]}" for new, old in enumerate(order) if old != new)
        yield Finding(
            f"Its sequences {'are' if plain else 'may be'} in the wrong order: they look like {held}, but the order "
            f"must be {', '.join(names)}. Check them, and rename {moves}.",
            bool(plain),
        )
    elif given > _UNLIKE:
        yield Finding(
            f"Its contrasts are unlike those of the training scans (misfit {given:.1f}; up to {_UNLIKE} is usual). "
            f"Check that it holds {', '.join(names)}, in that order and registered to each other.",
            False,
        )


def _best_order(case: Measures, profile: Profile) -> tuple[int, ...]:
    """For each of the profile's channels, the case's channel that fits it. Many channels are exchanged in pairs."""

    def misfit(order: tuple[int, ...]) -> float:
        return float(_misfits(case, profile, order).mean())

    def exchanged(order: tuple[int, ...], one: int, other: int) -> tuple[int, ...]:
        return tuple({one: other, other: one}.get(channel, channel) for channel in order)

    best = tuple(range(len(case.histograms)))
    if len(best) <= _ALL_ORDERS_UP_TO:
        return min(permutations(best), key=misfit)
    while (better := min([best, *(exchanged(best, *pair) for pair in combinations(best, 2))], key=misfit)) != best:
        best = better
    return best


def _misfits(case: Measures, profile: Profile, order: Sequence[int]) -> np.ndarray:
    """Of each feature, with the case's channels taken in `order`: about its squared distance, in spreads."""
    channels = list(order)
    alone = profile.histograms.score(case.histograms[channels], _LEAST_SPREAD)
    paired = profile.relations.score(case.relations[np.ix_(channels, channels)], _LEAST_SPREAD)
    scores = np.concatenate([alone.ravel(), paired[~np.eye(len(channels), dtype=bool)].ravel()])
    return (_TAILS + 1) * np.log1p(scores**2 / _TAILS)
