"""Let a network that needs certain sizes take any patch."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from nnunetv2_umcf.errors import UmcfError


def check_patch_size(patch_size: Sequence[int], network: str) -> None:
    """Refuse anything but three positive sizes."""
    if len(patch_size) != 3 or min(patch_size) < 1:
        raise UmcfError(
            f"{network} needs a patch size of three positive numbers, but got {list(patch_size)}. "
            "Use a 3D configuration, such as 3d_fullres."
        )


def round_up(shape: Sequence[int], multiple: int) -> list[int]:
    """The smallest shape that holds `shape` and whose sizes are all multiples of `multiple`."""
    return [(size + multiple - 1) // multiple * multiple for size in shape]


def pad_to(volume: Tensor, shape: Sequence[int]) -> Tensor:
    """Append zeros to each spatial axis of (batch, channels, z, y, x), so that voxels keep their indices."""
    z, y, x = (wanted - size for wanted, size in zip(shape, volume.shape[2:], strict=True))
    return F.pad(volume, (0, x, 0, y, 0, z)) if z or y or x else volume


def crop_to(volume: Tensor, shape: Sequence[int]) -> Tensor:
    """Undo `pad_to`."""
    z, y, x = shape
    return volume[:, :, :z, :y, :x]
