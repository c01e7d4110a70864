"""The checks across a raw dataset, which has no model yet: each case is compared with the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import Dataset, channel_names, read_json
from nnunetv2_umcf.files.grid import Grid, bounding_box
from nnunetv2_umcf.files.raw_dataset import check_training_cases
from nnunetv2_umcf.scans.background import clear_background
from nnunetv2_umcf.scans.checker import compare
from nnunetv2_umcf.scans.findings import Finding, doubts_or_refuse
from nnunetv2_umcf.scans.measures import Measures, measure
from nnunetv2_umcf.scans.profile import MOST_CASES, Profile, spread_over
from nnunetv2_umcf.scans.sizes import check_spacing

# nnU-Net normalises within the non-zero mask if the median case's crop keeps less than this share.
_STRIPPED_CROP = 0.75


class _Surveyed(NamedTuple):
    measures: Measures
    grid: Grid
    crop_share: float
    unclear_background: bool


@dataclass
class Survey:
    """Add each case as it is read, from any thread, and then ask for the verdict. No voxels are kept."""

    channel_names: Sequence[str]
    cases: dict[str, _Surveyed] = field(default_factory=dict)
    incomplete: dict[str, list[str]] = field(default_factory=dict)  # their absent sequences; they are not compared

    def add(self, case_id: str, image: np.ndarray, grid: Grid) -> None:
        """`image` is float (channels, z, y, x) on `grid`, as it will be trained on. It may be changed."""
        if absent := [name for name, channel in zip(self.channel_names, image, strict=True) if not channel.any()]:
            self.incomplete[case_id] = absent
            return
        foreground = np.asarray(image.any(axis=0))
        measures = measure(image, foreground, grid.spacing[::-1])
        crop_share = foreground[bounding_box(foreground)].size / foreground.size
        self.cases[case_id] = _Surveyed(measures, grid, crop_share, any(clear_background(image)))

    def verdict(self, *, trust: bool = False) -> tuple[list[str], list[str]]:
        """The refusals and the doubts, each with its case's name."""
        refusals: list[str] = []
        doubts: list[str] = []
        for case_id, findings in self._findings().items():
            try:
                doubts += [f"Case {case_id}: {doubt}" for doubt in doubts_or_refuse(findings, trust=trust)]
            except UmcfError as error:
                refusals.append(f"Case {case_id}: {error}")
        return refusals, doubts

    def _findings(self) -> dict[str, list[Finding]]:
        if not self.cases:
            return {}
        is_ct = any(name.lower() == "ct" for name in self.channel_names)
        stripped = not is_ct and bool(np.median([case.crop_share for case in self.cases.values()]) < _STRIPPED_CROP)
        spacing = np.median([sorted(case.grid.spacing) for case in self.cases.values()], axis=0).tolist()
        longest = float(np.median([case.measures.extent_mm[-1] for case in self.cases.values()]))
        sample = {case_id: self.cases[case_id].measures for case_id in spread_over(list(self.cases))}
        # Among many, one case does not move the profile.
        shared = Profile.of(list(sample.values())) if len(sample) == MOST_CASES else None

        def judge(case_id: str, case: _Surveyed) -> list[Finding]:
            if stripped and case.unclear_background:
                cause = "Its background is not 0 everywhere, so nnU-Net would take it for tissue."
                return [Finding(f"{cause} Set it to 0; for BraTS, umcf convert does this.", True)]
            profile = shared or Profile.of([measures for other, measures in sample.items() if other != case_id])
            wrong_spacing = list(check_spacing(case.grid, spacing, longest)) if profile else []
            return wrong_spacing or compare(case.measures, profile, self.channel_names, stripped=stripped)

        return {case_id: judge(case_id, case) for case_id, case in sorted(self.cases.items())}


def survey_training_cases(dataset: Dataset) -> Survey:
    """`check_training_cases`, whose faults are raised, and in the same reading a survey of the cases."""
    description = dataset.raw / "dataset.json"
    survey = Survey(channel_names(read_json(description)) if description.is_file() else [])
    check_training_cases(dataset, survey.add, may_lack=True)
    return survey
