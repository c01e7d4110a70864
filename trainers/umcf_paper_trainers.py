"""The rows of the UMCF paper, and two controls. nnU-Net imports this file by its bare name and then forgets it."""

from torch import nn

from nnunetv2_umcf.inference.model_record import ModelFacts
from nnunetv2_umcf.networks.umcf_unet import HeadOnlyUNet
from nnunetv2_umcf.settings import Settings
from nnunetv2_umcf.training.backbones import classic_unet
from nnunetv2_umcf.training.guided import GuidedTrainer
from nnunetv2_umcf.training.trainer import Trainer


class nnUNetTrainerUMCF(GuidedTrainer):
    """UMCF at the bottleneck of the U-Net that the plans describe."""


class nnUNetTrainerUMCF_3DUNet(GuidedTrainer):
    backbone = staticmethod(classic_unet)


class nnUNetTrainerUMCF_noV(GuidedTrainer):
    without_stream = "V"


class nnUNetTrainerUMCF_noT(GuidedTrainer):
    without_stream = "T"


class nnUNetTrainerUMCF_noS(GuidedTrainer):
    without_stream = "S"


class nnUNetTrainerUMCF_noTS(GuidedTrainer):
    without_stream = "TS"


class nnUNetTrainerUMCF_noPFUG(GuidedTrainer):
    gate = "equal"


class nnUNetTrainerUMCF_pairwise(GuidedTrainer):
    gate = "pairwise"


class nnUNetTrainerUMCF_baseline(Trainer):
    """The same recipe, without the fusion."""


class nnUNetTrainerUMCF_headOnly(Trainer):
    """The baseline, and the loss of a head on the bottleneck."""

    @classmethod
    def extend(cls, backbone: nn.Module, settings: Settings, facts: ModelFacts) -> nn.Module:
        return HeadOnlyUNet(backbone, facts.regions)


class nnUNetTrainer3DUNet(Trainer):
    backbone = staticmethod(classic_unet)
