"""The unit sphere on which the field and all tokens lie."""

from torch import Tensor
from torch.nn import functional


def unit(vectors: Tensor) -> Tensor:
    """L2-normalise the last axis. A zero vector stays zero, in half precision too."""
    return functional.normalize(vectors, dim=-1, eps=1e-6)


def prototype(tokens: Tensor) -> Tensor:
    """The direction of the tokens' mean: (batch, tokens, d) -> (batch, 1, d). Zero tokens do not count."""
    return unit(tokens.sum(1, keepdim=True))
