"""Ways in which a real case (channels, z, y, x) may differ from the published one: some sound, some not."""

import numpy as np
from scipy import ndimage


def smooth_field(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Slowly varying, with a deviation of about 1."""
    waves = [np.cos(np.linspace(0, rng.uniform(2, 7), size) + rng.uniform(0, 7)) for size in shape]
    return (waves[0][:, None, None] + waves[1][:, None] + waves[2]) * 0.8


def another_scanner(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each sequence gets its own contrast, bias field, slice thickness, noise and clipping."""
    brain, changed = image.any(axis=0), []
    for channel in image:
        channel = np.maximum(channel / np.median(channel[brain]), 0) ** rng.uniform(0.7, 1.4)
        channel = channel * np.exp(rng.uniform(0, 0.12) * smooth_field(brain.shape, rng))
        channel = ndimage.uniform_filter1d(channel, rng.integers(1, 4), axis=rng.integers(3))
        channel = channel + rng.normal(0, rng.uniform(0, 0.06), brain.shape)
        changed.append(np.clip(channel, 0.01, np.quantile(channel[brain], rng.choice([0.995, 1, 1]))) * brain)
    return np.array(changed, np.float32)


def cut_off(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One sequence's field of view misses a quarter of one axis."""
    changed = image.copy()
    planes = np.moveaxis(changed[rng.integers(len(image))], rng.integers(3), 0)
    planes[: len(planes) // 4] = 0
    return changed


def with_skull(image: np.ndarray, spacing: float, rng: np.random.Generator) -> np.ndarray:
    """Dark bone of 3 to 7 mm, then a scalp of 3 to 7 mm, in air that is 0 or noise."""
    brain = image.any(axis=0)
    distance, (bone, scalp) = ndimage.distance_transform_edt(~brain) * spacing, rng.uniform(3, 7, 2)
    air, changed = rng.choice([0, 0.02]), []
    for channel in image:
        layers = np.select([distance <= bone, distance <= bone + scalp], [0.15, rng.uniform(0.8, 2)], air)
        around = layers * np.median(channel[brain]) * np.abs(rng.normal(1, 0.25, brain.shape))
        changed.append(np.where(brain, channel, around))
    return np.array(changed, np.float32)


def resampled(image: np.ndarray, channels: list[int], shift: float) -> np.ndarray:
    """With a cubic B-spline. Without a shift it leaves only dust; with one it rings."""
    changed = image.copy()
    for channel in channels:
        changed[channel] = ndimage.shift(image[channel].astype(np.float64), shift, order=3, mode="mirror")
    return changed


def z_scored(image: np.ndarray) -> np.ndarray:
    return (image - image.mean(axis=(1, 2, 3), keepdims=True)) / image.std(axis=(1, 2, 3), keepdims=True)


def with_noise_outside(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The noise's deviation is 1% of each sequence's maximum."""
    noise = np.abs(rng.normal(0, 0.01, image.shape)) * image.max(axis=(1, 2, 3), keepdims=True)
    return np.where(image.any(axis=0), image, noise).astype(np.float32)
