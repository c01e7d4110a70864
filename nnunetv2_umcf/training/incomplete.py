"""Teaching a network to do without some sequences. Each batch gains incomplete copies, and loses no complete sample."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class IncompleteCopies:
    """The copies follow the batch, and are of its last samples, which are the ones centred on a lesion."""

    share: float  # of all samples, copies included

    def count(self, originals: int) -> int:
        """The same for every step, so that torch.compile builds one graph."""
        return max(round(originals * self.share / (1 - self.share)), 1) if self.share else 0

    def sources(self, originals: int) -> list[int]:
        return [(-1 - copy) % originals for copy in range(self.count(originals))]

    def drop_sequences(self, patch: Tensor, present: np.ndarray, rng: np.random.Generator) -> None:
        """Keep a random subset of the present sequences: each that is neither empty nor whole is as likely."""
        candidates = np.flatnonzero(present)
        while len(candidates) > 1:
            dropped = candidates[rng.random(len(candidates)) < 0.5]
            if 0 < len(dropped) < len(candidates):
                for channel in dropped:
                    patch[channel].zero_()
                return

    def imitation(self, logits: Tensor, originals: int, exclusive: bool) -> Tensor:
        """How far the copies' probabilities are from their originals', which are not moved towards them."""
        pupils = logits[originals:].float()
        teachers = torch.stack([logits[place] for place in self.sources(originals)]).detach().float()
        if exclusive:
            return functional.cross_entropy(pupils, teachers.softmax(1))
        return functional.binary_cross_entropy_with_logits(pupils, teachers.sigmoid())
