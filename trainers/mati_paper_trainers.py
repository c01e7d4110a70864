"""The rows of the MATI paper. nnU-Net imports this file by its bare name and then forgets it."""

from nnunetv2_umcf.model.networks import modaunetr_e, modaunetr_s, swin_unetr, unet_plus_plus, unetr
from nnunetv2_umcf.training.recipes import MATI_RECIPE
from nnunetv2_umcf.training.trainer import Trainer


class nnUNetTrainerUNETR(Trainer):
    recipe, backbone = MATI_RECIPE, unetr


class nnUNetTrainerModaUNETRS(Trainer):
    recipe, backbone = MATI_RECIPE, modaunetr_s


class nnUNetTrainerModaUNETRE(Trainer):
    recipe, backbone = MATI_RECIPE, modaunetr_e


class nnUNetTrainerSwinUNETR(Trainer):
    recipe, backbone = MATI_RECIPE, swin_unetr


class nnUNetTrainerUNetPP(Trainer):
    recipe, backbone = MATI_RECIPE, unet_plus_plus
