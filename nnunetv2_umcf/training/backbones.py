"""The networks that a trainer can name, each built from the plans and the settings."""

from dataclasses import dataclass
from typing import Any, Literal

from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
from torch import nn

from nnunetv2_umcf.networks import monai_networks
from nnunetv2_umcf.networks.classic_unet import ClassicUNet
from nnunetv2_umcf.networks.output_bias import start_as_background
from nnunetv2_umcf.settings import Settings


@dataclass(frozen=True)
class Blueprint:
    configuration: Any  # nnU-Net's ConfigurationManager
    settings: Settings
    in_channels: int
    out_channels: int
    deep_supervision: bool

    def features(self, name: str = "features") -> dict[str, Any]:
        """As a keyword argument; none where the network's own default is wanted."""
        return {name: self.settings.features} if self.settings.features else {}


def planned_unet(plan: Blueprint) -> nn.Module:
    network = get_network_from_plans(
        plan.configuration.network_arch_class_name,
        plan.configuration.network_arch_init_kwargs,
        plan.configuration.network_arch_init_kwargs_req_import,
        plan.in_channels,
        plan.out_channels,
        deep_supervision=plan.deep_supervision,
    )
    for name, module in network.named_modules():
        if name.startswith("decoder.seg_layers."):
            start_as_background(module)
    return network


def classic_unet(plan: Blueprint) -> nn.Module:
    return ClassicUNet(plan.in_channels, plan.out_channels, **plan.features("base_features"))


def unetr(plan: Blueprint, mati: Literal["none", "skips", "encoder"] = "none") -> nn.Module:
    from nnunetv2_umcf.networks.unetr import UNETR  # timm takes seconds to import

    settings = plan.settings
    return UNETR(
        plan.in_channels,
        plan.out_channels,
        plan.configuration.patch_size,
        mati=mati,
        width=settings.transformer_width,
        depth=settings.transformer_depth,
        heads=settings.transformer_heads,
        **plan.features(),
    )


def swin_unetr(plan: Blueprint) -> nn.Module:
    patch_size = plan.configuration.patch_size
    return monai_networks.swin_unetr(plan.in_channels, plan.out_channels, patch_size, **plan.features())


def unet_plus_plus(plan: Blueprint) -> nn.Module:
    return monai_networks.unet_plus_plus(plan.in_channels, plan.out_channels, plan.configuration.patch_size)
