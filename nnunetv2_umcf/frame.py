"""The patient frame: a 4×4 affine from voxel indices to brain-centred patient coordinates.

The coordinates grow towards the patient's right, front and top. Their origin is the centre of nnU-Net's crop to the
non-zero voxels, and their unit is half of that crop's longest side, so a brain lies within [-1, 1]. Where a case's
properties hold a box under `BODY_KEY`, that box takes the crop's place.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0])
# For each axis of the preprocessed array, where the body starts and ends, as shares of the axis. None is the whole.
BODY_KEY = "umcf_body"


def axis_directions(properties: Mapping[str, Any]) -> np.ndarray:
    """RAS unit vectors, as columns, of an image's x, y and z axes, from what one of nnU-Net's readers recorded."""
    if "sitk_stuff" in properties:
        return LPS_TO_RAS @ np.reshape(properties["sitk_stuff"]["direction"], (3, 3))
    affines = properties["nibabel_stuff"]
    axes = np.asarray(affines.get("reoriented_affine", affines["original_affine"]))[:3, :3]
    return axes / np.linalg.norm(axes, axis=0)


def case_frame(properties: Mapping[str, Any], transpose_forward: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    """The frame of a case that nnU-Net has transposed, cropped and resampled to `shape`."""
    order = list(transpose_forward)
    directions = axis_directions(properties)[:, ::-1][:, order]  # arrays are (z, y, x)
    extent_mm = np.asarray(properties["spacing"])[order] * properties["shape_after_cropping_and_before_resampling"]
    start, end = np.transpose(properties.get(BODY_KEY) or [(0, 1)] * 3)
    axes = directions * (extent_mm / shape) / ((extent_mm * (end - start)).max() / 2)
    return affine(axes, -axes @ (((start + end) * shape - 1) / 2))


def affine(axes: ArrayLike, origin: ArrayLike) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = axes, origin
    return matrix


def shift(corner: ArrayLike) -> np.ndarray:
    """From the voxels of a crop that starts at `corner` to those of the whole."""
    return affine(np.eye(3), corner)


def mirror(shape: Sequence[int], axes: Iterable[int]) -> np.ndarray:
    """From the voxels of an array flipped along `axes` to those of the array before."""
    flipped = np.isin(np.arange(3), list(axes))
    return affine(np.diag(np.where(flipped, -1, 1)), flipped * (np.asarray(shape) - 1))
