"""Spatial augmentation as one affine map from patch voxels to case voxels, which the patient frame can follow."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from nnunetv2_umcf.frame import affine

ROTATION = (-math.radians(15), math.radians(15))  # the UMCF paper's
SCALES = (0.7, 1.4)
ROTATION_PROBABILITY = SCALING_PROBABILITY = 0.2
SLAB = 8  # planes that a CPU resamples at a time, so that their grid stays in its cache
OUTSIDE = -1  # nnU-Net's label for voxels beyond the non-zero mask


class Crop(NamedTuple):
    """As much of a case as one patch needs: all that a worker reads."""

    image: Tensor  # (channels, *box)
    labels: Tensor  # (1, *box)
    sampling: Tensor | None  # (3, 4), patch voxels to `grid_sample` coordinates; None if the box is the patch
    flips: tuple[int, ...]  # axes still to flip


class Warps(NamedTuple):
    """What spatial augmentation may do."""

    rotation: tuple[float, float] = ROTATION  # about each axis, in radians
    in_plane: bool = False  # rotate and scale within the slices only
    mirror_axes: Sequence[int] = (0, 1, 2)


def is_thick_sliced(patch_size: Sequence[int]) -> bool:
    """nnU-Net's test for data that is augmented within its slices only."""
    return max(patch_size) / patch_size[0] > 3


def draw_warp(rng: np.random.Generator, warps: Warps, spacing: Sequence[float]) -> np.ndarray:
    """A random (3, 3) rotation and scaling in voxels. It is rigid in millimetres, whatever the spacing."""
    warp, in_plane = np.eye(3), warps.in_plane
    if rng.random() < ROTATION_PROBABILITY:
        angles = rng.uniform(*warps.rotation, 3) * ([1, 0, 0] if in_plane else 1)
        warp = Rotation.from_euler("xyz", angles).as_matrix() * spacing / np.asarray(spacing)[:, None]
    if rng.random() < SCALING_PROBABILITY:
        scale = rng.uniform(*SCALES)
        warp = warp * [1 if in_plane else scale, scale, scale]
    return warp


def place_patch(corner: np.ndarray, patch_size: Sequence[int], warp: np.ndarray, flips: Sequence[int]) -> np.ndarray:
    """The affine from patch to case voxels, for a patch at `corner` that is warped and flipped about its centre."""
    half = (np.asarray(patch_size) - 1) / 2
    axes = warp * np.where(np.isin(np.arange(3), flips), -1, 1)
    return affine(axes, corner + half - axes @ half)


def read_crop(image: Any, labels: Any, to_case: np.ndarray, patch_size: Sequence[int]) -> Crop:
    """Read the box that the patch covers from two arrays, which may be on disk."""
    corners = np.array(list(itertools.product(*((0, size - 1) for size in patch_size), [1]))) @ to_case[:3].T
    start, stop = np.floor(corners.min(0)).astype(int), np.ceil(corners.max(0)).astype(int) + 1
    first, last = np.maximum(start, 0), np.minimum(stop, image.shape[1:])
    box = (slice(None), *map(slice, first.tolist(), last.tolist()))
    image, labels = torch.from_numpy(np.asarray(image[box])), torch.from_numpy(np.array(labels[box]))

    if np.array_equal(np.abs(to_case[:3, :3]), np.eye(3)):
        margins = np.stack([first - start, stop - last], axis=1)[::-1].ravel().tolist()
        if any(margins):
            image, labels = functional.pad(image, margins), functional.pad(labels, margins, value=OUTSIDE)
        return Crop(image, labels, None, tuple(np.flatnonzero(to_case.diagonal() < 0).tolist()))

    size = last - first
    to_unit_box = affine(np.diag(2 / size), (1 - 2 * first) / size - 1)
    sampling = (to_unit_box @ to_case)[2::-1]  # grid_sample takes (x, y, z)
    return Crop(image, labels, torch.tensor(sampling.copy(), dtype=torch.float32), ())


def sample_patch(crop: Crop, patch: Tensor) -> Tensor:
    """Fill `patch` (channels, *size) from a crop, with at most one resampling, and return its labels."""
    image, labels = (part.to(patch.device, non_blocking=True) for part in (crop.image, crop.labels))
    if crop.sampling is None:
        for source, target in zip(image, patch, strict=True):  # by channel: small temporaries need no fresh pages
            target.copy_(source.flip(crop.flips))
        return labels[0].flip(crop.flips)[None]

    sampling = crop.sampling.to(patch.device, non_blocking=True)
    z, y, x = (
        torch.arange(n, device=patch.device)[:, None] * sampling[:, axis] for axis, n in enumerate(patch.shape[1:])
    )
    shifted = labels.float().sub_(OUTSIDE)  # so that the zeros which pad the box become OUTSIDE
    plane = y[:, None] + x + sampling[:, 3]
    slab, pieces = SLAB if patch.device.type == "cpu" else len(z), []
    for depths, target in zip(z.split(slab), patch.split(slab, dim=1), strict=True):
        grid = (depths[:, None, None] + plane)[None]
        target.copy_(functional.grid_sample(image[None], grid, align_corners=False)[0])
        pieces.append(functional.grid_sample(shifted[None], grid, "nearest", align_corners=False)[0].to(labels.dtype))
    return torch.cat(pieces, dim=1) + OUTSIDE
