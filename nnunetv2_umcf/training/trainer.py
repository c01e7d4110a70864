"""The shared trainer's loop. No step waits for the device; losses are fetched once an epoch."""

import shutil
import signal
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from nnunetv2_umcf.files.datasets import has_raw_data, write_json
from nnunetv2_umcf.files.raw_dataset import check_training_cases
from nnunetv2_umcf.files.results import BEST, FINAL, LATEST, VALIDATION
from nnunetv2_umcf.inference.model_record import unwrap
from nnunetv2_umcf.networks.umcf_unet import WithHead
from nnunetv2_umcf.training.batches import Batch
from nnunetv2_umcf.training.model_folder import set_aside
from nnunetv2_umcf.training.patches import RawBatch
from nnunetv2_umcf.training.saving import SavingTrainer
from nnunetv2_umcf.training.signals import StopRequest
from nnunetv2_umcf.training.validation import validate
from nnunetv2_umcf.training.warm_start import warm_start
from text_priors import Prior

SAVE_EVERY_SECONDS = 300  # the most that a SIGKILL costs, beyond the running epoch
GRADIENT_NORM_LIMIT = 12  # as in nnU-Net


class Trainer(SavingTrainer):
    """Trains the plans' U-Net with the UMCF recipe. The named trainers change `recipe`, `backbone` or `extend`."""

    priors: dict[str, Prior] | None = None  # None for a model without text

    def run_training(self) -> None:
        self.on_train_start()
        per_epoch, per_validation = self.num_iterations_per_epoch, self.num_val_iterations_per_epoch
        training = self.batches(True, range(self.step, self.num_epochs * per_epoch))
        validation = self.batches(False, range(self.current_epoch * per_validation, self.num_epochs * per_validation))
        self._last_save = time.monotonic()
        with StopRequest() as stop, closing(training), closing(validation):  # type: ignore[type-var]
            while self.current_epoch < self.num_epochs:
                self.on_epoch_start()
                self._train_epoch(training, stop)
                self._validate_epoch(validation)
                self.on_epoch_end()
            self.on_train_end()

    def on_train_start(self) -> None:
        if not self.was_initialized:
            self.initialize()
        fold, network = Path(self.output_folder), unwrap(self.network)
        if self.step == 0 and self.settings.warm_start:
            path = warm_start(network, Path(self.settings.warm_start), self.dataset.name, self.fold)
            self.print_to_log_file(f"Starting from the weights of {path}.")
        self.set_deep_supervision_enabled(True)
        self.print_plans()
        if self.local_rank == 0:
            if self.step == 0 and has_raw_data():
                check_training_cases(self.dataset)
            if self.step == 0 and (kept := set_aside(fold, keep=Path(self.log_file))):
                self.print_to_log_file(f"This fold was trained before. That model is now in {kept}.")
            for draft in fold.glob(".partial-*"):  # of a run that was killed while it saved
                shutil.rmtree(draft)
            self.dataset_class.unpack_dataset(self.preprocessed_dataset_folder, False, 1, verify=True)
            write_json(self.plans_manager.plans, fold.parent / "plans.json")
            write_json(self.dataset_json, fold.parent / "dataset.json")
            shutil.copy(Path(self.preprocessed_dataset_folder_base, "dataset_fingerprint.json"), fold.parent)
            self._save_debug_information()
        self._wait_for_all_ranks()

    def learning_rate(self, step: int) -> float:
        return self.recipe.schedule(self.settings, step, self.num_iterations_per_epoch)

    def forward(self, batch: Batch) -> tuple[Any, Tensor]:
        """The decoder's output and the loss."""
        inputs = (batch.image,) if batch.prior is None else (batch.image, batch.prior, batch.frame)
        with torch.autocast(self.device.type, enabled=self.device.type == "cuda"):
            output = self.network(*inputs)
        logits, head_logits = output if isinstance(output, WithHead) else (output, None)
        return logits, self.loss(logits, batch.labels, head_logits)

    def train_step(self, batch: RawBatch) -> Tensor:
        for group in self.optimizer.param_groups:
            group["lr"] = self.learning_rate(self.step)
        self.optimizer.zero_grad()
        _, loss = self.forward(self.finish_batch(batch))
        scaler = self.grad_scaler or torch.GradScaler(enabled=False)
        # DDP averages over ranks, whose shares of the batch can differ in size.
        scaler.scale(loss * (len(batch.keys) * self.ranks / self.batch_size)).backward()
        scaler.unscale_(self.optimizer)
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), GRADIENT_NORM_LIMIT)
        scaler.step(self.optimizer)
        scaler.update()
        self.step += 1
        return loss.detach()

    @torch.no_grad()
    def validation_step(self, batch: RawBatch) -> tuple[Tensor, Tensor]:
        finished = self.finish_batch(batch)
        logits, loss = self.forward(finished)
        return loss, self.targets.confusion(logits if isinstance(logits, Tensor) else logits[0], finished.labels)

    def _train_epoch(self, batches: Iterator[RawBatch], stop: StopRequest) -> None:
        self.network.train()
        first_step, end = self.step, (self.current_epoch + 1) * self.num_iterations_per_epoch
        self._log("lrs", self.learning_rate(end - self.num_iterations_per_epoch))
        self.print_to_log_file(f"Epoch {self.current_epoch}, learning rate {self.learning_rate(self.step):.3g}")
        losses, keys, waited, started = [], [], 0.0, time.monotonic()
        while self.step < end:
            if number := stop.received():
                self.save_checkpoint(Path(self.output_folder, LATEST))
                self.print_to_log_file(f"{signal.Signals(number).name}: stopped after step {self.step}. Use --c.")
                self._wait_for_all_ranks()
                raise SystemExit(128 + number)
            asked = time.monotonic()
            batch = next(batches)
            waited += time.monotonic() - asked
            losses.append(self.train_step(batch))
            keys.append(batch.keys)
        values = (self._sum_over_ranks(torch.stack(losses)) / self.ranks).cpu().numpy()
        for bad in np.flatnonzero(~np.isfinite(values))[:1]:
            raise self.diverged(f"The loss is {values[bad]} at step {first_step + bad}, on {', '.join(keys[bad])}.")
        self._log("train_losses", values.mean().item())
        self._waiting_share = waited / (time.monotonic() - started)

    def _validate_epoch(self, batches: Iterator[RawBatch]) -> None:
        self.network.eval()
        steps = [self.validation_step(next(batches)) for _ in range(self.num_val_iterations_per_epoch)]
        loss, confusion = (self._sum_over_ranks(torch.stack(part).mean(0)) for part in zip(*steps, strict=True))
        hits, false_alarms, misses = confusion
        dice = 2 * hits / (2 * hits + false_alarms + misses)
        self._log("mean_fg_dice", dice.nanmean().nan_to_num().item())
        self._log("dice_per_class_or_region", dice.tolist())
        self._log("val_losses", loss.item() / self.ranks)

    def on_epoch_end(self) -> None:
        self._log("epoch_end_timestamps", time.time())
        last = {name: values[-1] for name, values in self.logger.get_checkpoint().items()}
        self.print_to_log_file(
            f"train_loss {last['train_losses']:.4f}, val_loss {last['val_losses']:.4f}, pseudo Dice "
            f"{np.round(last['dice_per_class_or_region'], 4).tolist()}, "
            f"{last['epoch_end_timestamps'] - last['epoch_start_timestamps']:.1f} s "
            f"({self._waiting_share:.0%} of the training steps' time spent waiting for data)"
        )
        self.current_epoch += 1
        if self._best_ema is None or last["ema_fg_dice"] > self._best_ema:
            self._best_ema = last["ema_fg_dice"]
            self.save_checkpoint(Path(self.output_folder, BEST))
        if time.monotonic() - self._last_save > SAVE_EVERY_SECONDS:
            self._save_with_plot(LATEST)

    def on_train_end(self) -> None:
        self._save_with_plot(FINAL)
        if self.local_rank == 0:
            Path(self.output_folder, LATEST).unlink(missing_ok=True)
        self.print_to_log_file("Training done.")

    def perform_actual_validation(self, save_probabilities: bool = False) -> None:
        self.set_deep_supervision_enabled(False)
        for name, summary in validate(self, self.priors, save_probabilities).items():
            dice = summary["foreground_mean"]["Dice"]
            suffix = "" if name == VALIDATION else " without reports"
            self.logger.log_summary("final_val/foreground_dice" + suffix.replace(" ", "_"), dice)
            self.print_to_log_file(f"Mean Validation Dice{suffix}: {dice:.4f}")
        self.set_deep_supervision_enabled(True)

    def _save_with_plot(self, name: str) -> None:
        """nnU-Net's progress.png takes seconds to draw, so it is not drawn every epoch."""
        self.save_checkpoint(Path(self.output_folder, name))
        if self.local_rank == 0:
            self.logger.plot_progress_png(self.output_folder)
        self._last_save = time.monotonic()

    def _log(self, name: str, value: Any) -> None:
        self.logger.log(name, value, self.current_epoch)

    def _wait_for_all_ranks(self) -> None:
        if self.is_ddp:
            distributed.barrier()

    def _sum_over_ranks(self, values: Tensor) -> Tensor:
        if self.is_ddp:
            distributed.all_reduce(values)
        return values
