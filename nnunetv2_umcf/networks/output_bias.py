"""Where a new network's logits start."""

from torch import nn

INITIAL_LOGIT = -4.0


def start_as_background(head: nn.Module) -> None:
    """Start each sigmoid output at 2%, near a tumour's share of a patch. A softmax is not affected.

    Adam moves a bias by about the learning rate per step, so at 1e-4 it would need 40,000 steps to get there.
    """
    nn.init.constant_(head.get_parameter("bias"), INITIAL_LOGIT)
