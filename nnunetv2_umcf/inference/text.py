"""From the text-prior library's records to the tensors that the network takes."""

from collections.abc import Sequence

import torch

from nnunetv2_umcf.fusion.semantic_tokens import ATTRIBUTES, TextPrior
from text_priors import SIDES, STATUSES, Prior


def stack_priors(priors: Sequence[Prior | None], width: int, length: int | None = None) -> TextPrior:
    """One batch, padded to `length` phrases (by default the longest). None stands for a case without a report."""
    length = length or max((len(prior.phrases) for prior in priors if prior), default=1)
    vectors, attributes = torch.zeros(len(priors), length, width), torch.zeros(len(priors), length, ATTRIBUTES)
    for sample, prior in enumerate(priors):
        if prior is not None:
            rows = range(len(prior.phrases))
            vectors[sample, rows] = torch.tensor(prior.vectors)
            attributes[sample, rows, [STATUSES.index(phrase.status) for phrase in prior.phrases]] = 1
            attributes[sample, rows, [len(STATUSES) + SIDES.index(phrase.side) for phrase in prior.phrases]] = 1
    return TextPrior(vectors, attributes, attributes.any(-1))
