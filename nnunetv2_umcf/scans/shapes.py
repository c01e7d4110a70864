"""Small operations on volumes, shared by the checks."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage


def lattice(shape: Sequence[int], spacing: Sequence[float], points: int) -> list[np.ndarray]:
    """For each axis, the indices of about `points` voxels in all, evenly spread in millimetres."""
    extent = np.multiply(shape, spacing)
    counts = np.clip(np.rint(extent * (points / math.prod(extent)) ** (1 / 3)), 1, shape).astype(int)
    return [((np.arange(count) + 0.5) * size / count).astype(int) for count, size in zip(counts, shape, strict=True)]


def large_parts(mask: np.ndarray, share_of_largest: float) -> np.ndarray:
    """`mask` without the connected parts that are smaller than this share of its largest."""
    parts, _ = ndimage.label(mask)
    sizes = np.bincount(parts[mask], minlength=1)
    return (sizes >= max(share_of_largest * sizes.max(), 1))[parts]


def filled(mask: np.ndarray) -> np.ndarray:
    """As scipy's binary_fill_holes, which takes several times as long."""
    outside, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return (outside != outside[0, 0, 0])[1:-1, 1:-1, 1:-1]


def enclosed(mask: np.ndarray) -> np.ndarray:
    """The voxels that have some of `mask` on both sides, along every axis."""
    inside = np.ones_like(mask)
    for axis in range(3):
        inside &= np.logical_or.accumulate(mask, axis)
        inside &= np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)
    return inside
