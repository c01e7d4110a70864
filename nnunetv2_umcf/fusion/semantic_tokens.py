"""Semantic tokens (Eq. 2), and the generic prior that stands in where a case has no report."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from nnunetv2_umcf.fusion.sphere import unit

ATTRIBUTES = 4  # absent (0 or 1), uncertain (0 or 1), side (-1 left, 1 right, else 0), both sides (0 or 1)
# Adam moves the image of a unit vector of n numbers about √n times as fast as that of a single 1. Without this gain,
# a network learns its few training reports by heart before it learns what a side means.
ATTRIBUTE_GAIN = 8


class TextPrior(NamedTuple):
    """The phrases of a batch's reports, padded to one length. A sample whose mask is all False has no report."""

    vectors: Tensor  # (batch, phrases, text width), as the encoder pooled them
    attributes: Tensor  # (batch, phrases, ATTRIBUTES)
    mask: Tensor  # (batch, phrases), True for a real phrase

    def to(self, device: torch.device) -> "TextPrior":
        return TextPrior(*(part.to(device, non_blocking=True) for part in self))

    def expand(self, batch: int) -> "TextPrior":
        """One report for a whole batch."""
        return TextPrior(*(part.expand(batch, *part.shape[1:]) for part in self))


class SemanticTokens(nn.Module):
    """Maps phrases into the field's space.

    Encoders barely tell "left" from "right", or a finding from its negation. So one fixed mean is subtracted from the
    vectors, and status and side are inputs of their own.
    """

    text_mean: Tensor
    generic_vectors: Tensor
    generic_attributes: Tensor

    def __init__(self, text_width: int, generic_phrases: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(text_width + ATTRIBUTES, width, bias=False)
        self.register_buffer("text_mean", torch.zeros(text_width))
        self.register_buffer("generic_vectors", torch.zeros(generic_phrases, text_width))
        self.register_buffer("generic_attributes", torch.zeros(generic_phrases, ATTRIBUTES))

    def remember(self, generic: TextPrior, text_mean: Tensor) -> None:
        """Keep the generic prior (a batch of one) and the mean, so that a checkpoint needs no encoder."""
        self.generic_vectors.copy_(generic.vectors[0])
        self.generic_attributes.copy_(generic.attributes[0])
        self.text_mean.copy_(text_mean)

    def forward(self, prior: TextPrior) -> tuple[Tensor, Tensor]:
        """Return tokens (batch, phrases + generic phrases, d), zero where unused, and their mask.

        The generic phrases are always appended and then masked, so that every batch takes the same path.
        """
        batch, generic = len(prior.mask), len(self.generic_vectors)
        vectors = torch.cat([prior.vectors, self.generic_vectors.expand(batch, -1, -1)], dim=1)
        attributes = torch.cat([prior.attributes, self.generic_attributes.expand(batch, -1, -1)], dim=1)
        mask = torch.cat([prior.mask, ~prior.mask.any(1, keepdim=True).expand(-1, generic)], dim=1)
        inputs = torch.cat([unit(vectors - self.text_mean), ATTRIBUTE_GAIN * attributes], dim=-1)
        return unit(self.project(inputs.to(self.text_mean.dtype))) * mask[..., None], mask
