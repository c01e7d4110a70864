"""Stock nnU-Net in all but the number of steps, which it takes from the same plans keys as our trainers."""

from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer


class nnUNetTrainer_equalSteps(nnUNetTrainer):
    def initialize(self) -> None:
        configuration = self.configuration_manager.configuration
        self.num_epochs = configuration.get("umcf_epochs", 1000)
        self.num_iterations_per_epoch = configuration.get("umcf_iterations_per_epoch", 250)
        self.num_val_iterations_per_epoch = configuration.get("umcf_validation_iterations", 50)
        self.save_every = 5
        super().initialize()
