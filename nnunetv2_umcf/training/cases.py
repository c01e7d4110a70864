"""The preprocessed cases of a fold, and their reports."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nibabel import aff2axcodes

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import map_cases
from nnunetv2_umcf.files.datasets import Dataset
from nnunetv2_umcf.frame import BODY_KEY, affine, axis_directions
from nnunetv2_umcf.fusion import UMCF, TextPrior
from nnunetv2_umcf.inference.text import stack_priors
from nnunetv2_umcf.priors import training_priors
from nnunetv2_umcf.scans.body import find_body
from nnunetv2_umcf.scans.measures import Measures
from nnunetv2_umcf.scans.profile import Profile, measure_preprocessed, spread_over
from nnunetv2_umcf.training.patches import Cases, opened
from text_priors import EncoderId
from text_priors.errors import name_some


def preprocessed_cases(folder: Path, dataset: Dataset, configuration: str, expected: int) -> list[str]:
    found = sorted(path.stem for path in folder.glob("*.pkl"))  # nnU-Net writes a case's .pkl last
    if len(found) < expected:
        raise UmcfError(
            f"{folder} holds {len(found)} of the dataset's {expected} cases. "
            f"Run nnUNetv2_preprocess -d {dataset.number} -c {configuration}"
        )
    return found


@dataclass(frozen=True)
class Split:
    training: Cases
    validation: Cases

    def check(self, case_ids: Sequence[str], splits_file: Path, log: Callable[[str], None]) -> None:
        named = {*self.training.identifiers, *self.validation.identifiers}
        if unknown := sorted(named.difference(case_ids)):
            raise UmcfError(
                f"{splits_file} names cases that {self.training.source_folder} lacks: {name_some(unknown)}. Correct "
                "it, or run nnUNetv2_preprocess."
            )
        if unused := sorted(set(case_ids) - named):
            log(f"WARNING: neither trained on nor validated, being on no side in {splits_file}: {name_some(unused)}.")

    def commonest_orientation(self) -> str:
        """Prediction brings every input to it."""
        codes: dict[str, str] = {}
        for cases in (self.training, self.validation):
            for case_id in cases.identifiers:
                with opened(cases, case_id) as (_, _, properties):
                    codes[case_id] = "".join(aff2axcodes(affine(axis_directions(properties), 0)))
        return Counter(code for _, code in sorted(codes.items())).most_common(1)[0][0]

    def profile(self, spacing: Sequence[float]) -> dict[str, Any] | None:
        """What the complete training scans look like, for the model's record."""

        def measure(case_id: str) -> Measures | None:
            with opened(self.training, case_id) as (image, labels, _):
                data, nonzero = image[:], labels[:]
            return measure_preprocessed(data, nonzero, spacing) if all(map(np.any, data)) else None

        measured = map_cases(measure, spread_over(self.training.identifiers), "Measuring the scans")
        profile = Profile.of(list(filter(None, measured.values())))
        return profile.as_json() if profile else None


class WithBodies:
    """Cases whose properties say where the body lies in the air around it, for the patient frame."""

    def __init__(self, cases: Cases) -> None:
        def find(case_id: str) -> list[list[float]] | None:
            with opened(cases, case_id) as (image, labels, _):
                return find_body(image, labels)

        self.cases, self.identifiers, self.source_folder = cases, cases.identifiers, cases.source_folder
        self.bodies = map_cases(find, cases.identifiers, "Finding the midlines")

    def load_case(self, case_id: str) -> tuple:
        *arrays, properties = self.cases.load_case(case_id)
        return *arrays, {**properties, BODY_KEY: self.bodies[case_id]}


class CaseReports:
    """Not a dataclass: nnU-Net prints each attribute of a trainer into debug.json, where no report may go."""

    def __init__(self, dataset: Dataset, case_ids: Sequence[str], encoder: EncoderId | str | None) -> None:
        found = training_priors(dataset, case_ids, encoder)
        assert found.generic is not None
        self.priors, self._generic, self._width = found.cases, found.generic, found.width
        # One length for every batch, so that torch.compile builds one graph.
        self._length = max((len(prior.phrases) for prior in found.cases.values()), default=1)
        phrases = len(found.generic.phrases)
        self.facts = {"encoder": asdict(found.encoder), "text_width": found.width, "generic_phrases": phrases}

    def batch(self, keys: Sequence[str | None]) -> TextPrior:
        return stack_priors([self.priors.get(key) if key else None for key in keys], self._width, self._length)

    def introduce_to(self, fusion: UMCF, training_cases: Sequence[str]) -> None:
        """Give a new fusion the generic prior, and the mean of the vectors that it will be trained on."""
        known = [self._generic, *filter(None, map(self.priors.get, training_cases))]
        mean = torch.from_numpy(np.concatenate([prior.vectors for prior in known]).mean(0))
        fusion.semantic_tokens.remember(stack_priors([self._generic], self._width), mean)
