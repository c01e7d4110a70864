"""The finished trainings of a study, as rows of scores on the same cases."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nnunetv2_umcf.evaluation.intervals import Interval, paired_interval
from nnunetv2_umcf.evaluation.overlap import Overlap
from nnunetv2_umcf.study.models import ABLATIONS, MODELS, NONE, SHUFFLED, TRUE, Run

_SUFFIXES = {TRUE: "", NONE: ", given no reports", SHUFFLED: ", given other cases' reports"}
_AVERAGED = ("WT", "TC", "ET")  # as in the papers

Result = Mapping[str, Any]  # a training's result.json


class Row(NamedTuple):
    model: str
    change: str = ""
    reports: str = TRUE

    @property
    def title(self) -> str:
        return MODELS[self.model].title + (f" with {self.change}" if self.change else "") + _SUFFIXES[self.reports]


class Contrast(NamedTuple):
    effect_of: str
    row: Row
    base: Row

    @property
    def of_text(self) -> bool:
        return self.base.reports != TRUE


UMCF, STOCK, BASELINE = Row("UMCF"), Row("stock"), Row("UMCF_baseline")
CONTRASTS = [
    Contrast("Everything", UMCF, STOCK),
    Contrast("Everything, at half the steps", Row("UMCF-half"), STOCK),
    Contrast("The recipe", BASELINE, STOCK),
    Contrast("The head's loss", Row("UMCF_headOnly"), BASELINE),
    Contrast("The fusion, with its head and text", UMCF, BASELINE),
    Contrast("The fusion, without text", UMCF._replace(reports=NONE), BASELINE),
    Contrast("The text", UMCF, UMCF._replace(reports=NONE)),
    Contrast("The right text", UMCF, UMCF._replace(reports=SHUFFLED)),
    Contrast("The fusion, in the 3D U-Net", Row("UMCF_3DUNet"), Row("3DUNet")),
    Contrast("MATI at the skips", Row("ModaUNETRS"), Row("UNETR")),
    Contrast("MATI in the encoder", Row("ModaUNETRE"), Row("UNETR")),
]


@dataclass(frozen=True)
class Results:
    overlaps: dict[Row, dict[int, dict[str, dict[str, Overlap]]]]  # by row, seed, case and region
    costs: dict[Row, list[Mapping[str, Any]]]  # of each training
    patients: Mapping[str, str]
    with_report: set[str]
    doubtful: list[str]

    @classmethod
    def of(cls, finished: Mapping[Run, Result], patients: Mapping[str, str]) -> "Results":
        """A seed counts once its folds have scored all cases of `patients`."""
        folds_of = defaultdict(list)
        for run in sorted(finished, key=lambda run: (list(MODELS).index(run.model), run.change, run.seed)):
            folds_of[run.model, run.change, run.seed].append(finished[run])
        overlaps: dict[Row, dict] = defaultdict(dict)
        costs: dict[Row, list] = defaultdict(list)
        for (model, change, seed), folds in folds_of.items():
            own = {condition: _overlaps_in(folds, condition) for condition in _SUFFIXES}
            if own[TRUE].keys() == patients.keys():
                costs[Row(model, change)] += [fold["costs"] for fold in folds]
                for condition in filter(own.get, own):  # A case without a report has one mask for all.
                    overlaps[Row(model, change, condition)][seed] = own[TRUE] | own[condition]
        with_report = set(_overlaps_in(list(finished.values()), NONE))
        doubtful = sorted({case for result in finished.values() for case in result["doubtful"]})
        return cls(dict(overlaps), dict(costs), patients, with_report, doubtful)

    @property
    def cases(self) -> list[str]:
        return list(self.patients)

    @property
    def regions(self) -> list[str]:
        seeds = next(iter(self.overlaps.values()))
        return list(next(iter(seeds.values()))[self.cases[0]])

    @property
    def averaged(self) -> list[str]:
        return [region for region in self.regions if region in _AVERAGED] or self.regions

    @property
    def contrasts(self) -> list[Contrast]:
        return [contrast for contrast in CONTRASTS if {contrast.row, contrast.base} <= self.overlaps.keys()]

    @property
    def ablations(self) -> list[Contrast]:
        rows = [row for row in self.costs if row.model in ABLATIONS or row.change]
        return [Contrast(row.title, row, UMCF) for row in rows] if UMCF in self.overlaps else []

    def scores(self, row: Row, cases: Sequence[str], regions: Sequence[str], metric: str = "dice") -> np.ndarray:
        """(seeds, cases, regions)."""
        seeds = self.overlaps[row].values()
        return np.array([[[getattr(seed[case][r], metric) for r in regions] for case in cases] for seed in seeds])

    def case_means(self, row: Row, cases: Sequence[str]) -> np.ndarray:
        """Each case's Dice, as the mean over the seeds and the regions."""
        return self.scores(row, cases, self.averaged).mean((0, 2))

    def mean(self, row: Row, cases: Sequence[str]) -> Interval:
        return self._interval(self.case_means(row, cases), cases)

    def differences(self, contrast: Contrast, cases: Sequence[str]) -> dict[str, float]:
        """By case. The effect of text is taken only on those with a report."""
        cases = [case for case in cases if case in self.with_report or not contrast.of_text]
        if not cases:
            return {}
        gains = self.case_means(contrast.row, cases) - self.case_means(contrast.base, cases)
        return dict(zip(cases, gains.tolist(), strict=True))

    def difference(self, contrast: Contrast, cases: Sequence[str]) -> Interval | None:
        gains = self.differences(contrast, cases)
        return self._interval(np.array([*gains.values()]), list(gains)) if gains else None

    def _interval(self, values: np.ndarray, cases: Sequence[str]) -> Interval:
        return paired_interval(values, np.zeros(len(cases)), [self.patients[case] for case in cases])


def _overlaps_in(results: Sequence[Result], condition: str) -> dict[str, dict[str, Overlap]]:
    return {
        case: {region: Overlap(*counts) for region, counts in regions.items()}
        for result in results
        for case, regions in result["overlaps"].get(condition, {}).items()
    }
