"""Building a network from the plans and the settings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from torch import nn

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.fusion import STREAMS, UMCF, FusionOptions
from nnunetv2_umcf.fusion.gating import GATES
from nnunetv2_umcf.model.record import ModelFacts, attach_record, recorded_settings
from nnunetv2_umcf.model.settings import MODEL_KEY, Settings, require_fitting_patch
from nnunetv2_umcf.model.stock import ConfigurationManager, Plan, find_trainer, unet_of
from nnunetv2_umcf.networks import monai_networks
from nnunetv2_umcf.networks.absent import AbsentSequences
from nnunetv2_umcf.networks.classic_unet import ClassicUNet
from nnunetv2_umcf.networks.context import ignore_context
from nnunetv2_umcf.networks.output_bias import start_as_background
from nnunetv2_umcf.networks.tuning import tune
from nnunetv2_umcf.networks.umcf_unet import HeadOnlyUNet, UmcfUNet


@dataclass(frozen=True)
class Blueprint:
    configuration: ConfigurationManager
    settings: Settings
    in_channels: int
    out_channels: int
    deep_supervision: bool

    def features(self, name: str = "features") -> dict[str, int]:
        """As a keyword argument; none where the network's own default is wanted."""
        return {name: self.settings.features} if self.settings.features else {}


def planned_unet(plan: Blueprint) -> nn.Module:
    require_fitting_patch(plan.configuration.configuration)
    network = unet_of(plan.configuration, plan.in_channels, plan.out_channels, plan.deep_supervision)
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


def modaunetr_s(plan: Blueprint) -> nn.Module:
    return unetr(plan, "skips")


def modaunetr_e(plan: Blueprint) -> nn.Module:
    return unetr(plan, "encoder")


def swin_unetr(plan: Blueprint) -> nn.Module:
    patch_size = plan.configuration.patch_size
    return monai_networks.swin_unetr(plan.in_channels, plan.out_channels, patch_size, **plan.features())


def unet_plus_plus(plan: Blueprint) -> nn.Module:
    return monai_networks.unet_plus_plus(plan.in_channels, plan.out_channels, plan.configuration.patch_size)


Backbone = Callable[[Blueprint], nn.Module]
# Models record these names.
BACKBONES: dict[str, Backbone] = {
    build.__name__: build
    for build in (planned_unet, classic_unet, unetr, modaunetr_s, modaunetr_e, swin_unetr, unet_plus_plus)
}


@dataclass(frozen=True)
class Design:
    """What a trainer's name says of its network."""

    backbone: Backbone
    bottleneck: str | None  # what is added there: "fusion" or "head"
    without_stream: str | None
    gate: str

    def __post_init__(self) -> None:
        allowed = {"bottleneck": (None, "fusion", "head"), "without_stream": (None, *STREAMS), "gate": tuple(GATES)}
        for name, values in allowed.items():
            if getattr(self, name) not in values:
                raise UmcfError(f"The trainer's {name} is {getattr(self, name)!r}, but must be one of {values}.")

    def as_record(self) -> dict[str, str | None] | None:
        """None for a backbone that is not ours."""
        return {**vars(self), "backbone": self.backbone.__name__} if self.backbone in BACKBONES.values() else None

    def build(self, configuration: ConfigurationManager, inputs: int, outputs: int, supervised: bool) -> nn.Module:
        keys = configuration.configuration
        settings, facts = recorded_settings(keys), ModelFacts.read(keys)
        network: Any = self.backbone(Blueprint(configuration, settings, inputs, outputs, supervised))
        if self.bottleneck == "fusion":
            streams = tuple(stream for stream in STREAMS if stream != self.without_stream)
            iterations, channels = settings.fusion_iterations, network.encoder.output_channels[-1]
            options = FusionOptions(settings.d, settings.tau, settings.lambda_, iterations, streams, self.gate)
            fusion = UMCF(channels, facts.regions, facts.text_width, facts.generic_phrases, facts.nesting, options)
            network = UmcfUNet(network, fusion)
        elif self.bottleneck == "head":
            network = HeadOnlyUNet(network, facts.regions)
        if settings.sequence_dropout:
            network.absent = AbsentSequences(inputs)
            (network.encoder if self.bottleneck else network).register_forward_pre_hook(network.absent.before)
        attach_record(network, keys)
        return tune(network) if settings.tuned_layers else network


def trained_network(plan: Plan, trainer_name: str) -> nn.Module:
    """The network of a model's folder, for prediction. Its trainer is needed only if the record has no design."""
    if design := plan.keys.get(MODEL_KEY, {}).get("design"):
        design = Design(**{**design, "backbone": BACKBONES[design["backbone"]]})
        return design.build(plan.configuration, *plan.channels, supervised=False)
    network = plan.build(find_trainer(trainer_name).build_network_architecture, deep_supervision=False)
    if MODEL_KEY in plan.keys:
        attach_record(network, plan.keys)
    else:
        ignore_context(tune(network))
    return network
