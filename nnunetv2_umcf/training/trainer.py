"""The trainer that all the named ones derive from. Its hooks and attributes are nnU-Net's."""

import itertools
import math
import os
import signal
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import get_allowed_n_proc_DA, nnUNetTrainer
from torch import Tensor, distributed, nn

from nnunetv2_umcf import adapter
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import available_cpus
from nnunetv2_umcf.files.datasets import Dataset, has_raw_data
from nnunetv2_umcf.files.raw_dataset import check_training_cases
from nnunetv2_umcf.files.results import BEST, FINAL, LATEST, VALIDATION
from nnunetv2_umcf.inference.engine import Engine
from nnunetv2_umcf.inference.folders import note_reports
from nnunetv2_umcf.inference.sliding_window import SlidingWindow
from nnunetv2_umcf.model.checkpoints import read_checkpoint, write_checkpoint
from nnunetv2_umcf.model.device import limit_torch_threads, require_device
from nnunetv2_umcf.model.networks import Backbone, Design, planned_unet
from nnunetv2_umcf.model.record import ModelFacts, recorded_settings, require_same, unwrap
from nnunetv2_umcf.model.settings import MODEL_KEY, Settings
from nnunetv2_umcf.model.stock import ConfigurationManager, Plan, PlansManager
from nnunetv2_umcf.networks.umcf_unet import WithHead
from nnunetv2_umcf.training.batches import Batch, BatchFinisher
from nnunetv2_umcf.training.cases import CaseReports, commonest_orientation
from nnunetv2_umcf.training.fold_folder import FoldFolder
from nnunetv2_umcf.training.loss import Targets
from nnunetv2_umcf.training.patches import PatchSampler, read_batches
from nnunetv2_umcf.training.recipes import UMCF_RECIPE, Recipe, Schedule
from nnunetv2_umcf.training.signals import StopRequest
from nnunetv2_umcf.training.validation import predict_validation
from nnunetv2_umcf.training.warm_start import warm_start
from text_priors.errors import name_some

SAVE_EVERY_SECONDS = 300  # the most that a SIGKILL costs, beyond the running epoch
GRADIENT_NORM_LIMIT = 12  # as in nnU-Net

adapter.install()


class Trainer(nnUNetTrainer):
    """Trains the plans' U-Net with the UMCF recipe. No step waits for the device: losses are fetched once an epoch."""

    recipe: ClassVar[Recipe] = UMCF_RECIPE
    backbone: ClassVar[Backbone] = planned_unet
    bottleneck: ClassVar[str | None] = None  # "fusion" or "head"
    without_stream: ClassVar[str | None] = None
    gate: ClassVar[str] = "uncertainty"

    _best_ema: float | None
    current_epoch: int  # epochs completed, at the time of a save

    # nnU-Net records the arguments by these names.
    def __init__(
        self,
        plans: dict,
        configuration: str,
        fold: int,
        dataset_json: dict,
        device: torch.device = torch.device("cuda"),  # noqa: B008
    ) -> None:
        require_device(device)
        self.continuing = plans.setdefault("continue_training", False)
        super().__init__(plans, configuration, fold, dataset_json, device)
        if device.type == "cpu":
            self.device, self.grad_scaler = device, None  # under DDP, nnU-Net takes CUDA for granted
        limit_torch_threads()
        self.plan = Plan(self.plans_manager, self.configuration_manager, dataset_json)
        self.dataset, self.folder = Dataset(self.plans_manager.dataset_name), FoldFolder(Path(self.output_folder))
        self.targets = Targets.of(self.plan.regions, self.label_manager.has_regions, self.label_manager.ignore_label)
        self.ranks = distributed.get_world_size() if self.is_ddp else 1
        self.inference_allowed_mirroring_axes: tuple[int, ...] = (0, 1, 2)
        self.step = 0  # optimiser steps taken
        self.resumed = False

    @classmethod
    def design(cls) -> Design:
        return Design(cls.backbone, cls.bottleneck, cls.without_stream, cls.gate)

    @classmethod
    def build_network_architecture(
        cls,
        plans_manager: PlansManager,
        configuration_manager: ConfigurationManager,
        num_input_channels: int,
        num_output_channels: int,
        enable_deep_supervision: bool = True,
    ) -> nn.Module:
        channels = num_input_channels, num_output_channels
        return cls.design().build(configuration_manager, *channels, enable_deep_supervision)

    def initialize(self) -> None:
        self._find_cases()
        self.reports = CaseReports(self.dataset, self.case_ids) if self.bottleneck == "fusion" else None
        self._resolve_settings()
        self._set_batch_size_and_oversample()
        settings, one_pass = self.settings, math.ceil(len(self.training_cases.identifiers) / self.batch_size)
        self.num_epochs, self.num_iterations_per_epoch = settings.epochs, settings.iterations_per_epoch or one_pass
        self.num_val_iterations_per_epoch = settings.validation_iterations
        self.initial_lr, self.weight_decay = settings.learning_rate, settings.weight_decay

        torch.manual_seed(settings.seed * 1000 + self.fold_number)
        self.network: Any = self.plan.build(self.build_network_architecture, True).to(self.device)
        if self.reports:
            self.reports.introduce_to(unwrap(self.network).fusion, self.training_cases.identifiers)
        if self.is_ddp and self.device.type == "cuda":
            self.network = nn.SyncBatchNorm.convert_sync_batchnorm(self.network)
        self.optimizer, self.lr_scheduler = self.configure_optimizers()
        self.loss = self._build_loss()
        if self._do_i_compile():
            self.print_to_log_file("Using torch.compile...")
            self.network = torch.compile(self.network)
        if self.is_ddp:
            device_ids = [self.device] if self.device.type == "cuda" else None
            self.network = nn.parallel.DistributedDataParallel(self.network, device_ids=device_ids)
        self.was_initialized = True

    def configure_optimizers(self) -> tuple[torch.optim.Optimizer, Schedule]:
        betas = 0.9, self.settings.adam_beta2
        optimizer = torch.optim.AdamW(
            self.network.parameters(), self.initial_lr, betas, weight_decay=self.weight_decay, fused=True
        )
        return optimizer, Schedule(optimizer, self.recipe.schedule, self.settings, self.num_iterations_per_epoch)

    def _build_loss(self) -> Any:
        loss = self.recipe.loss(self.targets, self.settings, self.configuration_manager.batch_dice)
        return torch.compile(loss) if self._do_i_compile() and not self.is_ddp else loss

    def _set_batch_size_and_oversample(self) -> None:
        """Both stay those of the whole batch, of which each rank fills its own places."""
        self.batch_size = self.configuration_manager.batch_size
        if self.batch_size < self.ranks:
            raise UmcfError(
                f"A batch of {self.batch_size} cannot be shared by {self.ranks} GPUs. Train each fold on a GPU of its "
                "own, or raise it: umcf configure N NAME --set batch_size=..."
            )

    def set_deep_supervision_enabled(self, enabled: bool) -> None:
        decoder = getattr(unwrap(self.network), "decoder", None)
        if decoder is not None and hasattr(decoder, "deep_supervision"):
            decoder.deep_supervision = enabled

    def get_dataloaders(self) -> tuple[Iterator[Batch], Iterator[Batch]]:
        validated = self.current_epoch * self.num_val_iterations_per_epoch
        return self.batches(True, itertools.count(self.step)), self.batches(False, itertools.count(validated))

    def batches(self, training: bool, steps: Iterable[int]) -> Iterator[Batch]:
        configuration = self.configuration_manager
        sampler = PatchSampler(
            self.training_cases if training else self.validation_cases,
            configuration.patch_size,
            configuration.spacing,
            self.plans_manager.transpose_forward,
            self.batch_size,
            rank_share=range(self.local_rank, self.batch_size, self.ranks),
            seed=(self.settings.seed, self.fold_number, int(training)),
            augment=training,
            mirror_axes=self.inference_allowed_mirroring_axes,
            text=self.reports.batch if self.reports else None,
            no_report_share=self.settings.no_report_share if training else 0.0,
        )
        bias_fields = self.recipe.bias_field_probability
        finish = BatchFinisher(configuration.patch_size, configuration.use_mask_for_norm, bias_fields, self.device)
        workers = min(get_allowed_n_proc_DA(), max(available_cpus() // self.ranks, 1))
        if self.device.type == "cpu" and "nnUNet_n_proc_DA" not in os.environ:
            workers = 0  # the convolutions have use for every core
        yield from map(finish, read_batches(sampler, steps, workers if training else -(-workers // 2), self.device))

    def run_training(self) -> None:
        self.on_train_start()
        with StopRequest() as stop:
            while self.current_epoch < self.num_epochs:
                self.on_epoch_start()
                self.on_train_epoch_start()
                self.on_train_epoch_end(self._train_epoch(stop))
                with torch.no_grad():
                    self.on_validation_epoch_start()
                    batches = itertools.islice(self.dataloader_val, self.num_val_iterations_per_epoch)
                    self.on_validation_epoch_end(_on_host([self.validation_step(batch) for batch in batches]))
                self.on_epoch_end()
            self.on_train_end()

    def on_train_start(self) -> None:
        if not self.was_initialized:
            self.initialize()
        if self.settings.warm_start and not self.resumed:
            path = warm_start(unwrap(self.network), Path(self.settings.warm_start), self.dataset.name, self.fold)
            self.print_to_log_file(f"Starting from the weights of {path}.")
        self.set_deep_supervision_enabled(True)
        self.print_plans()
        if self.local_rank == 0:
            self._prepare_folder()
        self._wait_for_all_ranks()
        self.dataloader_train, self.dataloader_val = self.get_dataloaders()
        self._last_save = time.monotonic()

    def forward(self, batch: Batch) -> tuple[Any, Tensor]:
        """The decoder's output and the loss."""
        with torch.autocast(self.device.type, enabled=self.device.type == "cuda"):
            output = self.network(batch.image, *batch.context)
        logits, head_logits = output if isinstance(output, WithHead) else (output, None)
        return logits, self.loss(logits, batch.labels, head_logits)

    def train_step(self, batch: Batch) -> dict[str, Tensor]:
        self.optimizer.zero_grad()
        _, loss = self.forward(batch)
        scaler = self.grad_scaler or torch.GradScaler(enabled=False)
        # DDP averages over ranks, whose shares of the batch can differ in size.
        scaler.scale(loss * (len(batch.keys) * self.ranks / self.batch_size)).backward()
        scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.network.parameters(), GRADIENT_NORM_LIMIT)
        scaler.step(self.optimizer)
        scaler.update()
        return {"loss": loss.detach()}

    def validation_step(self, batch: Batch) -> dict[str, Tensor]:
        logits, loss = self.forward(batch)
        hits, alarms, misses = self.targets.confusion(logits if isinstance(logits, Tensor) else logits[0], batch.labels)
        return {"loss": loss, "tp_hard": hits, "fp_hard": alarms, "fn_hard": misses}

    def on_epoch_end(self) -> None:
        self.logger.log("epoch_end_timestamps", time.time(), self.current_epoch)
        last = {name: values[-1] for name, values in self.logger.get_checkpoint().items() if values}
        self.print_to_log_file(
            f"train_loss {last['train_losses']:.4f}, val_loss {last['val_losses']:.4f}, pseudo Dice "
            f"[{', '.join(f'{dice:.4f}' for dice in last['dice_per_class_or_region'])}], "
            f"{last['epoch_end_timestamps'] - last['epoch_start_timestamps']:.1f} s "
            f"({self._waiting_share:.0%} of the training steps' time spent on data)"
        )
        self.current_epoch += 1
        if self._best_ema is None or last["ema_fg_dice"] > self._best_ema:
            self._best_ema = last["ema_fg_dice"]
            self.save_checkpoint(str(self.folder.path / BEST))
        if time.monotonic() - self._last_save > SAVE_EVERY_SECONDS:
            self._save_with_plot(LATEST)

    def on_train_end(self) -> None:
        self._save_with_plot(FINAL)
        if self.local_rank == 0:
            (self.folder.path / LATEST).unlink(missing_ok=True)
        self.dataloader_train = self.dataloader_val = iter(())  # which ends their workers
        self.print_to_log_file("Training done.")

    def save_checkpoint(self, filename: str) -> None:
        """With nnU-Net's keys, and the step, so that a run can go on from the middle of an epoch."""
        if self.local_rank != 0 or self.disable_checkpointing:
            return
        network = unwrap(self.network)
        if not torch.stack([parameter.isfinite().all() for parameter in network.parameters()]).all():
            raise self._diverged(f"The weights are not finite after step {self.step}.")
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
        write_checkpoint(checkpoint, Path(filename))

    def load_checkpoint(self, filename_or_checkpoint: str | dict[str, Any]) -> None:
        newest, self.resumed = self.continuing and not self.resumed, True
        if not self.was_initialized:
            self.initialize()
        if isinstance(filename_or_checkpoint, dict):
            checkpoint = filename_or_checkpoint
        else:
            path = self.folder.newest_checkpoint(self.print_to_log_file) if newest else Path(filename_or_checkpoint)
            checkpoint = read_checkpoint(path, mapped=False)
        unwrap(self.network).load_state_dict(checkpoint["network_weights"])
        self.optimizer.load_state_dict(checkpoint["optimizer_state"])
        if self.grad_scaler and checkpoint["grad_scaler_state"]:
            self.grad_scaler.load_state_dict(checkpoint["grad_scaler_state"])
        self.logger.load_checkpoint(checkpoint["logging"])
        self._best_ema = checkpoint["_best_ema"]
        self.current_epoch, self.step = checkpoint["current_epoch"], checkpoint["umcf_step"]

    def perform_actual_validation(self, save_probabilities: bool = False) -> None:
        self.set_deep_supervision_enabled(False)
        window = SlidingWindow(self.configuration_manager.patch_size, mirror_axes=self.inference_allowed_mirroring_axes)
        engine = Engine(type(self).__name__, self.plan, unwrap(self.network), (), self.device, window)
        cases, priors = self.validation_cases, self.reports.priors if self.reports else {}
        share = cases.identifiers[self.local_rank :: self.ranks]
        outputs = predict_validation(engine, cases, share, priors, self.folder.path, save_probabilities)
        self._wait_for_all_ranks()
        for output in outputs if self.local_rank == 0 else ():
            dice = self.plan.write_summary(output, self.dataset.preprocessed / "gt_segmentations", cases.identifiers)
            suffix = "" if output.name == VALIDATION else " without reports"
            self.logger.log_summary("final_val/foreground_dice" + suffix.replace(" ", "_"), dice)
            self.print_to_log_file(f"Mean Validation Dice{suffix}: {dice:.4f}")
        self.set_deep_supervision_enabled(True)

    @property
    def fold_number(self) -> int:
        return 999 if self.fold == "all" else self.fold

    def _train_epoch(self, stop: StopRequest) -> list[dict[str, np.ndarray]]:
        outputs, waited, started = [], 0.0, time.monotonic()
        while self.step < (self.current_epoch + 1) * self.num_iterations_per_epoch:
            if number := stop.received():
                self.save_checkpoint(str(self.folder.path / LATEST))
                self.print_to_log_file(f"{signal.Signals(number).name}: stopped after step {self.step}. Use --c.")
                self._wait_for_all_ranks()
                raise SystemExit(128 + number)
            asked = time.monotonic()
            batch = next(self.dataloader_train)
            waited += time.monotonic() - asked
            self.lr_scheduler.go_to(self.step)
            outputs.append(self.train_step(batch))
            self.step += 1
        on_host = _on_host(outputs)
        if not all(np.isfinite(output["loss"]) for output in on_host):
            raise self._diverged(f"A loss is not finite before step {self.step}.")
        self._waiting_share = waited / (time.monotonic() - started)
        return on_host

    def _resolve_settings(self) -> None:
        """Write every setting into the plans. A model that is begun keeps its own where the plans give none."""
        keys, begun = self.plan.keys, self.folder.begun_with(self.configuration_name, resuming=self.resumed)
        self.settings = fresh = Settings.read(keys, self.recipe.defaults)
        if begun:
            self.settings = Settings.read(keys, recorded_settings(begun).by_name())
        if kept := sorted(self.settings.by_name().items() - fresh.by_name().items()):
            listed = ", ".join(f"{name}={value}" for name, value in kept)
            self.print_to_log_file(f"This model keeps the settings that it was begun with: {listed}.")
        folder = Path(self.preprocessed_dataset_folder)
        orientation = "RAS" if self.plan.reorients else commonest_orientation(folder, self.case_ids)
        text: dict[str, Any] = self.reports.facts if self.reports else {}
        facts = ModelFacts(orientation, len(self.targets.foreground), self.targets.nesting(), **text)
        resolved = {**self.settings.as_keys(), MODEL_KEY: {**asdict(facts), "design": self.design().as_record()}}
        self.plans_manager.plans["configurations"][self.configuration_name].update(resolved)
        keys.update(resolved)
        if begun:  # this fold is about to overwrite the plans.json that all are built from
            require_same(begun, keys, self.output_folder_base)

    def _find_cases(self) -> None:
        folder = Path(self.preprocessed_dataset_folder)
        remedy = f"Run nnUNetv2_preprocess -d {self.dataset.number} -c {self.configuration_name}"
        self.case_ids = sorted(path.stem for path in folder.glob("*.pkl"))  # nnU-Net writes a case's .pkl last
        if len(self.case_ids) < (expected := self.dataset_json["numTraining"]):
            raise UmcfError(f"{folder} holds {len(self.case_ids)} of the dataset's {expected} cases. {remedy}")
        self.training_cases, self.validation_cases = self.get_tr_and_val_datasets()
        in_split = {*self.training_cases.identifiers, *self.validation_cases.identifiers}
        splits = self.dataset.splits_file
        if unknown := sorted(in_split.difference(self.case_ids)):
            raise UmcfError(f"{splits} names cases that {folder} lacks: {name_some(unknown)}. Correct it, or: {remedy}")
        if unused := sorted(set(self.case_ids) - in_split):
            self.print_to_log_file(
                f"WARNING: neither trained on nor validated, because they are not in this fold of {splits}: "
                f"{name_some(unused)}. Add them there, or delete it to have every case split anew."
            )

    def _prepare_folder(self) -> None:
        if not self.resumed:
            if has_raw_data():
                check_training_cases(self.dataset)
            if kept := self.folder.set_aside(keep=Path(self.log_file)):
                self.print_to_log_file(f"This fold was trained before. That model is now in {kept}.")
        self.folder.describe_model(self.plan, self.dataset)
        self.dataset_class.unpack_dataset(self.preprocessed_dataset_folder, False, 1, verify=True)
        self._save_debug_information()
        if self.reports:
            had_report = {case_id: case_id in self.reports.priors for case_id in self.case_ids}
            self.print_to_log_file(note_reports(self.folder.path, had_report))

    def _save_with_plot(self, name: str) -> None:
        """nnU-Net's progress.png takes seconds to draw, so it is not drawn every epoch."""
        self.save_checkpoint(str(self.folder.path / name))
        if self.local_rank == 0:
            self.logger.plot_progress_png(self.output_folder)
        self._last_save = time.monotonic()

    def _diverged(self, finding: str) -> UmcfError:
        return UmcfError(
            f"{finding} Training has stopped, and the checkpoints in {self.output_folder} are from before that. Look "
            "for extreme intensities in the images, or lower the learning rate "
            f"from {self.initial_lr:g} (umcf configure N NAME --set learning_rate=...) and train anew."
        )

    def _wait_for_all_ranks(self) -> None:
        if self.is_ddp:
            distributed.barrier()


def _on_host(outputs: list[dict[str, Tensor]]) -> list[dict[str, np.ndarray]]:
    return [{name: value.cpu().numpy() for name, value in output.items()} for output in outputs]
