"""The preprocessed cases of a fold, and their reports."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from batchgenerators.utilities.file_and_folder_operations import load_pickle
from nibabel import aff2axcodes

from nnunetv2_umcf.files.datasets import Dataset, has_raw_data
from nnunetv2_umcf.frame import affine, axis_directions
from nnunetv2_umcf.fusion import UMCF, TextPrior
from nnunetv2_umcf.inference.text import stack_priors
from text_priors import CACHE_NAME, load_priors


def commonest_orientation(folder: Path, case_ids: Sequence[str]) -> str:
    """Prediction brings every input to it."""
    properties = (load_pickle(f"{folder}/{case_id}.pkl") for case_id in case_ids)
    codes = Counter("".join(aff2axcodes(affine(axis_directions(case), 0))) for case in properties)
    return codes.most_common(1)[0][0]


class CaseReports:
    """Not a dataclass: nnU-Net prints each attribute of a trainer into debug.json, where no report may go."""

    def __init__(self, dataset: Dataset, case_ids: Sequence[str]) -> None:
        reports = dataset.raw / "imagesTr" if has_raw_data() else None
        found = load_priors(dataset.preprocessed / CACHE_NAME, case_ids, reports, with_generic=True)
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
