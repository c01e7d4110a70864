"""Faster layers in place of stock ones, with the same weights and the same results."""

from typing import TypeVar

import torch
from torch import nn

Network = TypeVar("Network", bound=nn.Module)


def tune(network: Network) -> Network:
    """Speed up a 3D network in place. Its state dict keeps its keys and shapes."""
    return network.to(memory_format=torch.channels_last_3d)
