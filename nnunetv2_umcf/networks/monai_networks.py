"""The MATI paper's comparison networks, from MONAI (an optional extra)."""

from collections.abc import Sequence
from importlib.util import find_spec

from torch import Tensor, nn

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.networks.padding import check_patch_size, crop_to, pad_to, round_up


class AnySize(nn.Module):
    """Pad the image for a network that downsamples by `stride`, and crop its logits back."""

    def __init__(self, network: nn.Module, stride: int) -> None:
        super().__init__()
        self.network = network
        self.stride = stride

    def forward(self, image: Tensor) -> Tensor:
        shape = round_up(image.shape[2:], self.stride)
        if max(shape) == self.stride:
            shape[0] *= 2  # Instance norm needs more than one voxel at the bottleneck.
        output = self.network(pad_to(image, shape))
        logits = output[0] if isinstance(output, list) else output  # UNet++ wraps its one output in a list.
        return crop_to(logits, image.shape[2:])


def require_monai(network: str) -> None:
    missing = [package for package in ("monai", "einops") if find_spec(package) is None]
    if missing:
        raise UmcfError(
            f"{network} comes from MONAI, but this environment lacks {' and '.join(missing)}. "
            "Install the `monai` extra: pip install 'nnunetv2-umcf[monai]'"
        )


def swin_unetr(in_channels: int, out_channels: int, patch_size: Sequence[int], *, features: int = 48) -> nn.Module:
    """SwinUNETR (Hatamizadeh et al., 2022): (batch, in_channels, z, y, x) -> logits of the same spatial shape."""
    check_patch_size(patch_size, "SwinUNETR")
    if features < 12 or features % 12:
        raise UmcfError(f"SwinUNETR's features must be 12, 24, 36, 48, ..., but got {features}.")
    require_monai("SwinUNETR")
    from monai.networks.nets import SwinUNETR

    return AnySize(SwinUNETR(in_channels, out_channels, feature_size=features), stride=32)


def unet_plus_plus(in_channels: int, out_channels: int, patch_size: Sequence[int]) -> nn.Module:
    """UNet++ (Zhou et al., 2018): (batch, in_channels, z, y, x) -> logits of the same spatial shape."""
    check_patch_size(patch_size, "UNet++")
    require_monai("UNet++")
    from monai.networks.nets import BasicUNetPlusPlus

    network = BasicUNetPlusPlus(spatial_dims=3, in_channels=in_channels, out_channels=out_channels)
    # MONAI runs these heads and drops their results. DDP refuses parameters that get no gradient.
    for head in ("final_conv_0_1", "final_conv_0_2", "final_conv_0_3"):
        setattr(network, head, nn.Identity())
    return AnySize(network, stride=16)
