"""The control of `umcf study`. nnU-Net imports this file by its bare name and then forgets it."""

import math
from pathlib import Path

import numpy as np
import torch
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

from nnunetv2_umcf.model.settings import Settings
from text_priors.atomic import atomic_path


class nnUNetTrainer_equalSteps(nnUNetTrainer):
    """Stock nnU-Net, with the length and the seed that the configuration gives our trainers."""

    def initialize(self) -> None:
        settings = Settings.read(self.configuration_manager.configuration)
        self.num_epochs, self.num_val_iterations_per_epoch = settings.epochs, settings.validation_iterations
        self.save_every = 5
        torch.manual_seed(settings.seed)
        np.random.seed(settings.seed)
        super().initialize()
        one_pass = math.ceil(len(self.do_split()[0]) / self.configuration_manager.batch_size)
        self.num_iterations_per_epoch = settings.iterations_per_epoch or one_pass

    def save_checkpoint(self, filename: str) -> None:
        """A job that is killed while it saves keeps its earlier checkpoint."""
        if self.local_rank == 0 and not self.disable_checkpointing:
            with atomic_path(Path(filename)) as draft:
                super().save_checkpoint(str(draft))
