"""The rows of the UMCF paper, and two controls. nnU-Net imports this file by its bare name and then forgets it."""

from nnunetv2_umcf.model.networks import classic_unet
from nnunetv2_umcf.training.trainer import Trainer


class nnUNetTrainerUMCF(Trainer):
    """UMCF at the bottleneck of the U-Net that the plans describe."""

    bottleneck = "fusion"


class nnUNetTrainerUMCF_3DUNet(nnUNetTrainerUMCF):
    backbone = classic_unet


class nnUNetTrainerUMCF_noV(nnUNetTrainerUMCF):
    without_stream = "V"


class nnUNetTrainerUMCF_noT(nnUNetTrainerUMCF):
    without_stream = "T"


class nnUNetTrainerUMCF_noS(nnUNetTrainerUMCF):
    without_stream = "S"


class nnUNetTrainerUMCF_noTS(nnUNetTrainerUMCF):
    without_stream = "TS"


class nnUNetTrainerUMCF_noPFUG(nnUNetTrainerUMCF):
    gate = "equal"


class nnUNetTrainerUMCF_pairwise(nnUNetTrainerUMCF):
    gate = "pairwise"


class nnUNetTrainerUMCF_baseline(Trainer):
    """The same recipe, without the fusion."""


class nnUNetTrainerUMCF_headOnly(Trainer):
    """The baseline, and the loss of a head on the bottleneck."""

    bottleneck = "head"


class nnUNetTrainer3DUNet(Trainer):
    backbone = classic_unet
