"""Drawn brains whose tissues have roughly the contrasts of T1, T1ce, T2 and FLAIR."""

from functools import cache

import numpy as np
from scipy import ndimage

NAMES = ["T1", "T1ce", "T2", "FLAIR"]
SPACING = (4.0, 4.0, 4.0)
SHAPE = (48, 56, 50)
# Fluid, grey matter, white matter, oedema and vessels.
SIGNAL = np.array([(40, 40, 250, 30), (80, 85, 130, 120), (110, 110, 90, 95), (75, 75, 190, 190), (70, 260, 70, 80)])


def ellipsoid(radii, centre=(0, 0, 0)):
    offsets = np.moveaxis(np.indices(SHAPE), 0, -1) - (np.array(SHAPE) - 1) / 2 - centre
    return np.linalg.norm(offsets / radii, axis=-1) <= 1


def brain(seed=0):
    return _brain(seed).copy()


@cache
def _brain(seed):
    rng = np.random.default_rng(seed)
    texture = ndimage.gaussian_filter(rng.normal(size=SHAPE), 1.2)
    tissue = np.digitize(texture, np.quantile(texture, [rng.uniform(0.08, 0.15), 0.55]))
    tissue[ellipsoid(rng.uniform(4, 7, 3), rng.uniform(-6, 6, 3))] = 3
    tissue[rng.random(SHAPE) < 0.02] = 4
    image = np.moveaxis(SIGNAL[tissue] + rng.normal(0, 7, (*SHAPE, 4)), -1, 0) * rng.uniform(1, 9, (4, 1, 1, 1))
    return (np.maximum(image, 10) * ellipsoid(rng.uniform(0.95, 1.05, 3) * (16, 20, 17))).astype(np.float32)


def head(seed=0, air=0.0, bone=0.03):
    """A brain within dark bone and a bright scalp. `air` and `bone` are shares of the brain's brightness."""
    image, rng = brain(seed), np.random.default_rng(seed)
    depth = ndimage.distance_transform_edt(image[0] == 0)
    layers = np.select([depth == 0, depth <= 2, depth <= 4], [0, bone, 1.5], air)
    level = np.median(image[:, depth == 0], axis=1).reshape(4, 1, 1, 1)
    return (image + layers * level * rng.rayleigh(0.8, image.shape)).astype(np.float32)
