"""The optimisers that the setting `optimizer` names."""

import inspect
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer

from nnunetv2_umcf.model.settings import Settings
from nnunetv2_umcf.networks.precision import half_precision

KERNEL_RATE_FACTOR = 3  # Muon's rate over AdamW's
MOMENTUM = 0.9
# The Newton-Schulz iteration of Jordan et al. (2024), which brings singular values to between 0.7 and 1.2.
_STEPS, _LINEAR, _CUBIC, _QUINTIC = 5, 3.4445, -4.7750, 2.0315


def orthogonalise(matrix: Tensor) -> Tensor:
    """The matrix with the same singular vectors, and singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / matrix.norm().clamp_min(1e-20)
    if half := half_precision(matrix.device):
        matrix = matrix.to(half)
        for _ in range(_STEPS):
            matrix = torch.addmm(matrix, _higher_terms(matrix @ matrix.T), matrix, beta=_LINEAR)
        return matrix
    # The same steps on the small Gram matrix alone: two large products in place of ten. Half precision would diverge.
    gram = (matrix @ matrix.T).double()
    product = identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
    for _ in range(_STEPS):
        factor = _higher_terms(gram).add_(identity, alpha=_LINEAR)
        product, gram = factor @ product, factor @ gram @ factor
    return product.to(matrix.dtype) @ matrix


def _higher_terms(gram: Tensor) -> Tensor:
    return torch.addmm(gram, gram, gram, beta=_CUBIC, alpha=_QUINTIC)


class Muon(AdamW):
    """Muon for the convolutions' kernels, each as an (outputs, rest) matrix, and AdamW for the other weights."""

    def __init__(self, network: nn.Module, rate: float, betas: tuple[float, float], weight_decay: float) -> None:
        weights = list(network.parameters())
        kernels = [weight for weight in weights if _is_kernel(weight)]
        others = [weight for weight in weights if not _is_kernel(weight)]
        groups: list[dict] = [{"params": others}, {"params": kernels, "lr": KERNEL_RATE_FACTOR * rate}]
        super().__init__(groups, rate, betas, weight_decay=weight_decay, fused=True)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[1]
        taken = 1 - getattr(self, "found_inf", self.param_groups[0]["params"][0].new_zeros(()))
        rate, gradients = group["lr"] * taken, {kernel: kernel.grad for kernel in group["params"]}
        shrinking, share = 1 - rate * group["weight_decay"], (1 - MOMENTUM) * taken
        for kernel, gradient in gradients.items():
            if gradient is not None:
                kernel.grad = None  # so that AdamW passes over it
                kernel.mul_(shrinking).addcmul_(self._direction(kernel, gradient, share), -rate)
        inspect.unwrap(AdamW.step)(self)  # without the step hooks, which this step has run already
        for kernel, gradient in gradients.items():
            kernel.grad = gradient

    def _direction(self, kernel: Tensor, gradient: Tensor, share: Tensor) -> Tensor:
        if not self.state[kernel]:
            self.state[kernel].update(step=kernel.new_zeros(()), momentum=torch.zeros_like(kernel))
        gradient = gradient.nan_to_num(0, 0, 0)  # a skipped step's share is 0, which would not undo a NaN
        nesterov = gradient.lerp_(self.state[kernel]["momentum"].lerp_(gradient, share), MOMENTUM)
        by_channel = nesterov.movedim(1, -1)  # channels-last kernels flatten without a copy
        return orthogonalise(by_channel.flatten(1)).reshape(by_channel.shape).movedim(-1, 1)


def _is_kernel(weight: Tensor) -> bool:
    return weight.ndim == 5 and weight.shape[2:].numel() > 1


def _muon(network: nn.Module, settings: Settings) -> Optimizer:
    return Muon(network, settings.learning_rate, (0.9, settings.adam_beta2), settings.weight_decay)


def _adamw(network: nn.Module, settings: Settings) -> Optimizer:
    betas = 0.9, settings.adam_beta2
    return AdamW(network.parameters(), settings.learning_rate, betas, weight_decay=settings.weight_decay, fused=True)


def _sgd(network: nn.Module, settings: Settings) -> Optimizer:
    """With nnU-Net's momentum. Not fused: that kernel leaves its momentum unset if the first step is skipped."""
    return SGD(network.parameters(), settings.learning_rate, 0.99, weight_decay=settings.weight_decay, nesterov=True)


OPTIMIZERS: dict[str, Callable[[nn.Module, Settings], Optimizer]] = {"muon": _muon, "adamw": _adamw, "sgd": _sgd}


def load_state(optimizer: Optimizer, stored: dict) -> None:
    """Fused optimisers take it for granted that a weight's state has its layout, which the tuned layers change."""
    optimizer.load_state_dict(stored)
    for weight, state in optimizer.state.items():
        for name, value in state.items():
            if isinstance(value, Tensor) and value.shape == weight.shape and value.stride() != weight.stride():
                state[name] = torch.empty_like(weight).copy_(value)
