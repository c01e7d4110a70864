"""Intensity augmentation with nnU-Net's kinds and rates, and the papers' gamma range and bias field.

Each change works in place on one sequence (depth, height, width). Random numbers are drawn on the host and statistics
stay on the device, so nothing waits for a GPU.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from nnunetv2_umcf.training.spatial import is_thick_sliced

GAMMAS = (0.8, 1.2)
FACTORS = (0.75, 1.25)


def add_noise(volume: Tensor, rng: Generator) -> None:
    volume.add_(_normal(volume.shape, volume.device, rng), alpha=rng.uniform(0, 0.1))


def blur(volume: Tensor, rng: Generator) -> None:
    def gaussian(size: int) -> Tensor:
        index = torch.arange(size, device=volume.device)
        offsets = (index[:, None] - index) / rng.uniform(0.5, 1.0)
        # Cut at 4 sigma: the denormal numbers further out slow a CPU down many times over.
        return functional.normalize(torch.exp(-offsets.square() / 2) * (offsets.abs() <= 4), p=1, dim=1)

    depth, height, width = (gaussian(size) for size in volume.shape)
    torch.matmul(depth, (height @ (volume @ width.T)).flatten(1), out=volume.view(len(volume), -1))


def scale_brightness(volume: Tensor, rng: Generator) -> None:
    volume.mul_(rng.uniform(*FACTORS))


def scale_contrast(volume: Tensor, rng: Generator) -> None:
    low, high = volume.aminmax()
    volume.lerp_(volume.mean(), 1 - rng.uniform(*FACTORS)).clamp_(low, high)


def lower_resolution(volume: Tensor, rng: Generator) -> None:
    scale = rng.uniform(0.5, 1.0)
    coarse = [max(1, round(size * scale)) for size in volume.shape]
    if is_thick_sliced(volume.shape):
        coarse[0] = len(volume)
    sampled = functional.interpolate(volume[None, None], coarse, mode="nearest-exact")
    volume.copy_(functional.interpolate(sampled, volume.shape, mode="trilinear")[0, 0])


def apply_gamma(volume: Tensor, rng: Generator) -> None:
    """Raise the distance from the minimum to a power, and restore the mean and the deviation."""
    mean, deviation = _mean_and_deviation(volume)
    # exp(g log x) is several times as fast as pow on a CPU.
    volume.sub_(volume.min()).add_(1e-12).log_().mul_(rng.uniform(*GAMMAS)).exp_()
    new_mean, new_deviation = _mean_and_deviation(volume)
    volume.sub_(new_mean).mul_(deviation / new_deviation.clamp_min(1e-7)).add_(mean)


def apply_inverted_gamma(volume: Tensor, rng: Generator) -> None:
    apply_gamma(volume.neg_(), rng)
    volume.neg_()


def apply_bias_field(volume: Tensor, rng: Generator) -> None:
    """Multiply by a smooth field. The data are z-scored, so the minimum stands in for zero signal."""
    knots = _normal((1, 1, 3, 3, 3), volume.device, rng) * 0.15
    field = functional.interpolate(knots, volume.shape, mode="trilinear", align_corners=True)[0, 0].exp_()
    low = volume.min()
    volume.sub_(low).mul_(field).add_(low)


# The change, the share of patches that get it, and the share of their sequences.
CHANGES: tuple[tuple[Callable[[Tensor, Generator], None], float, float], ...] = (
    (add_noise, 0.1, 1.0),
    (blur, 0.2, 0.5),
    (scale_brightness, 0.15, 1.0),
    (scale_contrast, 0.15, 1.0),
    (lower_resolution, 0.25, 0.5),
    (apply_inverted_gamma, 0.1, 1.0),
    (apply_gamma, 0.3, 1.0),
)


def augment_intensities(image: Tensor, rng: Generator, bias_field_probability: float) -> None:
    """Change a contiguous (channels, depth, height, width) patch in place, each sequence with its own parameters."""
    for change, patch_share, sequence_share in ((apply_bias_field, bias_field_probability, 1.0), *CHANGES):
        if rng.random() < patch_share:
            for channel in np.flatnonzero(rng.random(len(image)) < sequence_share):
                change(image[channel], rng)


def _normal(shape: tuple[int, ...], device: torch.device, rng: Generator) -> Tensor:
    return torch.randn(shape, device=device, generator=torch.Generator(device).manual_seed(int(rng.integers(2**63))))


def _mean_and_deviation(volume: Tensor) -> tuple[Tensor, Tensor]:
    """Two vectorised passes, where `torch.std_mean` makes one slow one on a CPU."""
    mean = volume.mean()
    return mean, (volume - mean).square_().mean().sqrt()
