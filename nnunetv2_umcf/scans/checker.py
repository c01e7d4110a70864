"""The checks that one model makes of a case, in the order in which prediction reaches them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from nnunetv2_umcf.files.grid import Grid
from nnunetv2_umcf.scans.background import clear_background
from nnunetv2_umcf.scans.body import find_body
from nnunetv2_umcf.scans.findings import Finding, doubts_or_refuse
from nnunetv2_umcf.scans.measures import Measures
from nnunetv2_umcf.scans.profile import Profile, measure_preprocessed
from nnunetv2_umcf.scans.sequences import check_sequences
from nnunetv2_umcf.scans.sizes import check_foreground, check_spacing, require_resamplable


def compare(
    case: Measures, profile: Profile | None, names: Sequence[str], *, stripped: bool, numbers: Sequence[int] = ()
) -> list[Finding]:
    """A skull or a wrong size changes every contrast, so the sequences are then not judged."""
    findings = list(check_foreground(case, profile, stripped=stripped)) if profile else []
    if any(finding.plainly_wrong for finding in findings):
        return findings
    return findings + check_sequences(case, profile, names, numbers or range(len(names)))


@dataclass(frozen=True)
class ScanChecker:
    """Its checks raise `UmcfError` for what is plainly wrong, and return their doubts. Neither names the case."""

    plans: Mapping[str, Any]
    configuration: Mapping[str, Any]  # with what it inherits, as nnU-Net's ConfigurationManager holds it
    channel_names: Sequence[str]
    profile: Profile | None = None
    trust: bool = False

    @property
    def stripped(self) -> bool:
        """Whether the model normalises within the non-zero mask. CT never does."""
        return all(self.configuration["use_mask_for_norm"])

    def check_header(self, grid: Grid) -> list[str]:
        """Before any voxel is read. The plans hold the usual size, so this needs no profile."""
        require_resamplable(grid, self.configuration["spacing"])
        spacing = self.plans["original_median_spacing_after_transp"]
        longest = np.multiply(self.plans["original_median_shape_after_transp"], spacing).max()
        return doubts_or_refuse(check_spacing(grid, spacing, longest), trust=self.trust)

    def clear_background(self, image: np.ndarray) -> list[str]:
        """In place, before preprocessing. Returns the names of the channels that were changed."""
        present = [number for number, channel in enumerate(image) if channel.any()] if self.stripped else []
        changed = clear_background([image[number] for number in present]) if present else []
        return [self.channel_names[number] for number in compress(present, changed)]

    def check_preprocessed(self, data: np.ndarray, seg: np.ndarray) -> list[str]:
        """Absent sequences, which are 0, are left out of the comparison."""
        present = [number for number, channel in enumerate(data) if channel.any()]
        case = measure_preprocessed(data[present], seg, self.configuration["spacing"])
        profile, names = self.profile and self.profile.of_channels(present), [self.channel_names[n] for n in present]
        findings = compare(case, profile, names, stripped=self.stripped, numbers=present)
        return doubts_or_refuse(findings, trust=self.trust)

    def find_body(self, data: np.ndarray, seg: np.ndarray) -> list[list[float]] | None:
        """The value for `frame.BODY_KEY`, in training and in prediction."""
        return None if any(self.configuration["use_mask_for_norm"]) else find_body(data, seg)
