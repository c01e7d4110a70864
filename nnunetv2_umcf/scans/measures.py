"""The few numbers that describe one case. None changes when a sequence is scaled or shifted, as normalisation does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.grid import bounding_box
from nnunetv2_umcf.scans.shapes import lattice

_SAMPLED_VOXELS = 100_000
_FEWEST_VOXELS = 100
_QUANTILES = (0.01, 0.05, 0.25, 0.75, 0.95, 0.99, 0.998)
# Ranges of rank. The darkest and brightest voxels are particular tissues, such as fluid and vessels.
_BANDS = ((0.0, 0.05), (0.05, 0.25), (0.75, 0.95), (0.95, 0.99), (0.99, 1.0))
_RAYS = 300
_SCALP_DEPTH = 0.3  # of the way from the surface to the centre


@dataclass(frozen=True)
class Measures:
    extent_mm: np.ndarray  # (3,): the sides of the foreground's box, shortest first
    volume_ml: float
    scalp: float  # in ranks: how much brighter the surface is than the darkest layer under it
    histograms: np.ndarray  # (channels, quantiles): their distances from the median, in spreads, under asinh
    relations: np.ndarray  # (channels, channels, features): see `_relations`


def measure(image: np.ndarray, foreground: np.ndarray, spacing: Sequence[float]) -> Measures:
    """Measure (channels, z, y, x) `image` within (z, y, x) `foreground`."""
    if not foreground.any():
        raise UmcfError("The image is 0 almost everywhere. Give the real sequences.")
    box = bounding_box(foreground)
    image, foreground = image[:, *box], foreground[box]
    values = _sample(image, foreground, spacing)
    ordered = np.sort(values)
    return Measures(
        extent_mm=np.sort(np.multiply(foreground.shape, spacing)),
        volume_ml=float(np.count_nonzero(foreground) * np.prod(spacing) / 1000),
        scalp=_scalp(image, foreground, ordered),
        histograms=_histograms(ordered),
        relations=_relations(_ranks(values, ordered)),
    )


def _sample(image: np.ndarray, foreground: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """(channels, voxels), from the foreground."""
    points = np.ix_(*lattice(foreground.shape, spacing, _SAMPLED_VOXELS))
    # The rim is left out, because it depends on how the scan was masked and resampled.
    core = ndimage.binary_erosion(foreground[points])
    values = (
        np.array([channel[points][core] for channel in image]) if core.sum() >= _FEWEST_VOXELS else image[:, foreground]
    )
    # So is padding, which is flat in all channels, and what lies outside the field of view of one.
    flat = (values[:, 2:] == values[:, 1:-1]) & (values[:, 2:] == values[:, :-2])
    mostly_varied = flat.sum(axis=1) < flat.shape[1] / 2
    varied = values[:, 2:][:, ~(flat.all(axis=0) | flat[mostly_varied].any(axis=0))]
    return (varied if varied.shape[1] >= _FEWEST_VOXELS else values).astype(np.float64)


def _ranks(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """From 0 to 1, for each channel. Equal values share their mean rank."""
    doubled = [
        np.searchsorted(known, asked, "left") + np.searchsorted(known, asked, "right")
        for asked, known in zip(values, ordered, strict=True)
    ]
    return np.array(doubled) / (2 * ordered.shape[1])


def _histograms(ordered: np.ndarray) -> np.ndarray:
    low, median, high, *quantiles = np.quantile(ordered, (0.1, 0.5, 0.9, *_QUANTILES), axis=1)
    # A channel that is mostly one value, such as a mask, has no spread between those quantiles.
    spread = np.maximum(high - low, 0.01 * np.ptp(ordered, axis=1)) + np.finfo(np.float32).tiny
    return np.arcsinh((np.array(quantiles) - median) / spread).T


def _relations(ranks: np.ndarray) -> np.ndarray:
    """For channels i and j: their rank correlation, j's mean rank in each band of i, and that less the converse."""
    centred = ranks - ranks.mean(axis=1, keepdims=True)
    unit = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-12)
    by_band = []
    for band in _BANDS:
        # Between two of its own values, so that ties cannot leave a band empty.
        lowest, highest = np.quantile(ranks, band, axis=1, method="nearest", keepdims=True)
        within = (ranks >= lowest) & (ranks <= highest)
        by_band.append(2 * (within @ ranks.T) / within.sum(axis=1, keepdims=True) - 1)
    return np.stack([unit @ unit.T, *by_band, *(means - means.T for means in by_band)], axis=-1)


def _scalp(image: np.ndarray, foreground: np.ndarray, ordered: np.ndarray) -> float:
    """Follow rays from the surface to the centre. A head is bright, then dark at the bone; a bare brain is neither."""
    directions = np.random.default_rng(0).normal(size=(3, _RAYS, 1))
    directions /= np.abs(directions).max(axis=0)  # each ends on the box
    half = (np.reshape(foreground.shape, (3, 1, 1)) - 1) / 2

    def voxels(reach: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(np.rint(half + half * directions * reach).astype(int))

    inwards = np.linspace(1, 0, 200)
    surface = inwards[foreground[voxels(inwards)].argmax(axis=1)]
    layers = voxels(surface[:, None] * np.linspace(1, 1 - _SCALP_DEPTH, 25))
    brightness = _ranks(np.array([channel[layers] for channel in image]), ordered).mean(axis=0) * foreground[layers]
    by_depth = np.median(brightness, axis=0)
    return float((np.maximum.accumulate(by_depth) - by_depth).max())
