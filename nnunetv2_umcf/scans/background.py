"""Setting the background of a skull-stripped scan to 0, which is how nnU-Net knows where the brain is."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from nnunetv2_umcf.files.grid import bounding_box
from nnunetv2_umcf.scans.shapes import enclosed, filled, large_parts, lattice

_SAMPLED_VOXELS = 150_000
# As shares of the tissue's usual distance from the background.
_DUST = 1e-5
_FAINT = 1e-3
_RINGING = 0.1  # a cubic B-spline's first positive lobe is 0.03 of the edge
_LOUDEST_NOISE = 0.6
# As shares of the tissue's volume.
_FEWEST_STRAYS = 0.02
_SOFTEST_EDGE = 0.08
_MOST_HOLLOW = 0.06
_SMALLEST_PART = 0.01  # of the largest


class _Background(NamedTuple):
    """One channel's."""

    level: float
    noise: float  # hardly any of its voxels is further than this from the level
    contrast: float  # the tissue's usual distance from the level
    below_tissue: bool  # False where tissue lies on both sides of the level, as after z-scoring within the brain


def clear_background(sequences: Sequence[np.ndarray] | np.ndarray) -> list[bool]:
    """Set the background of a case's (z, y, x) sequences to 0, in place, and say which of them were changed.

    Resampling dust and ringing, noise and a constant level are removed. A sequence whose background is 0 already stays
    as it is, and so does the noisy air around a hollow body, such as a head with its dark skull. Give integer sequences
    as floats. This is not for CT, whose values have a meaning.
    """
    points = np.ix_(*lattice(sequences[0].shape, (1, 1, 1), _SAMPLED_VOXELS))
    samples = [channel[points].astype(np.float64) for channel in sequences]
    backgrounds = [_describe(sample) for sample in samples]
    limits = _limits([sample - found.level for sample, found in zip(samples, backgrounds, strict=True)], backgrounds)
    if not any(limits):
        return [False] * len(samples)

    signal = np.zeros(sequences[0].shape, bool)
    for channel, found, limit in zip(sequences, backgrounds, limits, strict=True):
        signal |= channel > found.level + limit
        if not (found.below_tissue and limit):
            signal |= channel < found.level - limit
    box = bounding_box(signal)
    signal[box] = filled(large_parts(signal[box], _SMALLEST_PART))
    for channel, found, limit in zip(sequences, backgrounds, limits, strict=True):
        if limit:
            channel -= found.level if abs(found.level) > found.noise else 0
            channel[~signal] = 0
    return [limit > 0 for limit in limits]


def _describe(sample: np.ndarray) -> _Background:
    """From the corners of the volume. Their median lets the body reach into some."""
    ends = [(slice(0, -(-size // 8)), slice(size * 7 // 8, None)) for size in sample.shape]
    corners = [sample[corner] for corner in product(*ends)]
    level = float(np.median([np.median(corner) for corner in corners]))
    noise = 1.6 * float(np.median([np.quantile(np.abs(corner - level), 0.99) for corner in corners]))
    offsets = sample - level
    tissue = offsets[np.abs(offsets) > max(noise, _RINGING * float(np.quantile(np.abs(offsets), 0.995)))]
    if not tissue.size:
        return _Background(level, noise, 0.0, below_tissue=False)
    contrast = float(np.median(np.abs(tissue)))
    return _Background(level, noise, contrast, bool(np.mean(tissue < -0.5 * contrast) < 0.01))


def _limits(offsets: list[np.ndarray], backgrounds: list[_Background]) -> list[float]:
    """For each channel, how far from its level the background reaches; 0 where it is to be left alone."""
    untouched = [0.0] * len(offsets)
    if any(found.noise >= _LOUDEST_NOISE * found.contrast for found in backgrounds):
        return untouched
    pairs = list(zip(offsets, backgrounds, strict=True))
    tissue = np.any([np.abs(offset) > max(found.noise, _RINGING * found.contrast) for offset, found in pairs], axis=0)
    volume, outside = int(tissue.sum()), ~filled(tissue)
    strays = np.array([offset[outside] for offset in offsets])
    alone = (np.count_nonzero(strays, axis=0) == 1) & (len(strays) > 1)
    limits, only_dust = [], True
    for own, found in zip(strays, backgrounds, strict=True):
        quiet = found.noise + _DUST * found.contrast
        dusty = np.count_nonzero((own != 0) & (np.abs(own) <= quiet)) > _FEWEST_STRAYS * volume
        rings = _rings(own, alone, found, volume)
        if rings:
            limits.append(max(quiet, _RINGING * found.contrast))
        else:
            limits.append(quiet if found.level or found.noise or dusty else 0.0)
        only_dust &= not rings and found.noise <= _DUST * found.contrast
    if only_dust or np.count_nonzero(enclosed(tissue) & ~tissue) <= _MOST_HOLLOW * volume:
        return limits
    return untouched


def _rings(strays: np.ndarray, alone: np.ndarray, found: _Background, volume: int) -> bool:
    """Whether a channel's values outside the tissue are ringing. `alone` marks where no other channel has any."""
    faint = np.abs(strays) > found.noise + _FAINT * found.contrast
    share, negative, unshared = (np.count_nonzero(faint & part) / volume for part in (True, strays < 0, alone))
    # More than the tissue's own volume is no thin layer, but the air in a padded scan.
    if not found.below_tissue or share >= 1:
        return False
    # Some published cases have a soft edge. It is thin, positive, and common to their sequences.
    return bool(negative > _FEWEST_STRAYS / 2 or share > _SOFTEST_EDGE or unshared > _FEWEST_STRAYS)
