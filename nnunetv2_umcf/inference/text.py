"""From the text-prior library's records to the tensors that the network takes."""

from collections.abc import Sequence

import torch

from nnunetv2_umcf.fusion.semantic_tokens import ATTRIBUTES, TextPrior
from text_priors import Phrase, Prior


def stack_priors(priors: Sequence[Prior | None], width: int, length: int | None = None) -> TextPrior:
    """One batch, padded to `length` phrases (by default the longest). None stands for a case without a report."""
    length = length or max((len(prior.phrases) for prior in priors if prior), default=1)
    vectors, attributes = torch.zeros(len(priors), length, width), torch.zeros(len(priors), length, ATTRIBUTES)
    mask = torch.zeros(len(priors), length, dtype=torch.bool)
    for sample, prior in enumerate(priors):
        if prior is not None:
            rows = sample, slice(len(prior.phrases))
            vectors[rows], mask[rows] = torch.tensor(prior.vectors), True
            attributes[rows] = torch.tensor([_attributes(phrase) for phrase in prior.phrases])
    return TextPrior(vectors, attributes, mask)


def _attributes(phrase: Phrase) -> list[int]:
    towards_right = (phrase.side == "right") - (phrase.side == "left")
    return [
        int(phrase.status == "absent"),
        int(phrase.status == "uncertain"),
        towards_right,
        int(phrase.side == "both"),
    ]
