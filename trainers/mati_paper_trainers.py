"""The rows of the MATI paper. nnU-Net imports this file by its bare name and then forgets it."""

from functools import partial

from nnunetv2_umcf.training.backbones import swin_unetr, unet_plus_plus, unetr
from nnunetv2_umcf.training.recipes import MATI_RECIPE
from nnunetv2_umcf.training.trainer import Trainer


class nnUNetTrainerUNETR(Trainer):
    recipe, backbone = MATI_RECIPE, staticmethod(unetr)


class nnUNetTrainerModaUNETRS(Trainer):
    recipe, backbone = MATI_RECIPE, staticmethod(partial(unetr, mati="skips"))


class nnUNetTrainerModaUNETRE(Trainer):
    recipe, backbone = MATI_RECIPE, staticmethod(partial(unetr, mati="encoder"))


class nnUNetTrainerSwinUNETR(Trainer):
    recipe, backbone = MATI_RECIPE, staticmethod(swin_unetr)


class nnUNetTrainerUNetPP(Trainer):
    recipe, backbone = MATI_RECIPE, staticmethod(unet_plus_plus)
