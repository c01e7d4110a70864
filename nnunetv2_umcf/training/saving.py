"""The second layer of the shared trainer: checkpoints that a kill, a full disk or a NaN cannot spoil."""

import io
from pathlib import Path
from typing import Any

import torch

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.inference.checkpoints import read_checkpoint
from nnunetv2_umcf.inference.model_record import unwrap
from nnunetv2_umcf.training.model_folder import newest_whole_checkpoint
from nnunetv2_umcf.training.preparation import PreparedTrainer
from text_priors.atomic import atomic_path


class SavingTrainer(PreparedTrainer):
    """Checkpoints have nnU-Net's keys, and the step, so that a run can go on from the middle of an epoch."""

    step = 0  # optimiser steps taken
    current_epoch: int  # epochs completed, at the time of a save

    def save_checkpoint(self, filename: str | Path) -> None:
        if self.local_rank != 0 or self.disable_checkpointing:
            return
        network = unwrap(self.network)
        if not torch.stack([parameter.isfinite().all() for parameter in network.parameters()]).all():
            raise self.diverged(f"The weights are not finite after step {self.step}.")
        checkpoint = {
            "network_weights": network.state_dict(),
            "optimizer_state": self.optimizer.state_dict(),
            "grad_scaler_state": self.grad_scaler.state_dict() if self.grad_scaler else None,
            "logging": {name: values[: self.current_epoch] for name, values in self.logger.get_checkpoint().items()},
            "_best_ema": self._best_ema,
            "current_epoch": self.current_epoch,
            "init_args": self.my_init_kwargs,
            "trainer_name": type(self).__name__,
            "inference_allowed_mirroring_axes": self.inference_allowed_mirroring_axes,
            "umcf_step": self.step,
        }
        # Through memory, because torch reports a full disk as an obscure error of its zip writer.
        content = io.BytesIO()
        torch.save(checkpoint, content)
        try:
            with atomic_path(Path(filename)) as draft:
                draft.write_bytes(content.getbuffer())
        except OSError as error:
            raise UmcfError(
                f"Could not write {filename}: {error.strerror}. The earlier checkpoints are whole. Make room, and "
                "continue with --c."
            ) from error

    def load_checkpoint(self, filename_or_checkpoint: str | dict[str, Any]) -> None:
        if not self.was_initialized:
            self.initialize(resuming=True)
        if isinstance(filename_or_checkpoint, dict):
            checkpoint = filename_or_checkpoint
        elif self.continuing and self.step == 0:
            checkpoint, damaged = newest_whole_checkpoint(Path(self.output_folder))
            for path in damaged:
                self.print_to_log_file(f"WARNING: {path} is damaged, and was passed over.")
            self.print_to_log_file(f"Continuing after step {checkpoint['umcf_step']}.")
        else:
            checkpoint = read_checkpoint(Path(filename_or_checkpoint), mapped=False)
        unwrap(self.network).load_state_dict(checkpoint["network_weights"])
        self.optimizer.load_state_dict(checkpoint["optimizer_state"])
        if self.grad_scaler and checkpoint["grad_scaler_state"]:
            self.grad_scaler.load_state_dict(checkpoint["grad_scaler_state"])
        self.logger.load_checkpoint(checkpoint["logging"])
        self._best_ema: float | None = checkpoint["_best_ema"]
        self.current_epoch, self.step = checkpoint["current_epoch"], checkpoint["umcf_step"]

    def diverged(self, finding: str) -> UmcfError:
        return UmcfError(
            f"{finding} Training has stopped, and the checkpoints in {self.output_folder} are from before that. Look "
            "for extreme intensities in the images, or lower the learning rate "
            f"from {self.initial_lr:g} (umcf configure N NAME --set learning_rate=...) and train anew."
        )
