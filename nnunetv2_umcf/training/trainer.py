"""The trainer that all the named ones derive from. Its hooks and attributes are nnU-Net's."""

import itertools
import math
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import numpy as np
import torch
from nnunetv2.training.dataloading.nnunet_dataset import infer_dataset_class
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from nnunetv2.utilities.default_n_proc_DA import get_allowed_n_proc_DA
from torch import Tensor, distributed, nn

from nnunetv2_umcf import adapter
from nnunetv2_umcf.brats.splits import require_patients_apart, write_missing_splits
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import available_cpus
from nnunetv2_umcf.files.datasets import RESULTS, Dataset, has_raw_data, nnunet_folder
from nnunetv2_umcf.files.label_scheme import check_label_scheme
from nnunetv2_umcf.files.raw_dataset import check_training_cases
from nnunetv2_umcf.files.results import BEST, FINAL, LATEST, VALIDATION
from nnunetv2_umcf.inference.engine import Engine
from nnunetv2_umcf.inference.folders import note_reports
from nnunetv2_umcf.inference.sliding_window import SlidingWindow
from nnunetv2_umcf.model.checkpoints import read_checkpoint, write_checkpoint
from nnunetv2_umcf.model.device import keep_freed_memory, limit_torch_threads, require_device
from nnunetv2_umcf.model.networks import Backbone, Design, planned_unet
from nnunetv2_umcf.model.record import ModelFacts, attach_record, require_same, unwrap
from nnunetv2_umcf.model.settings import Settings
from nnunetv2_umcf.model.stock import ConfigurationManager, Plan, PlansManager
from nnunetv2_umcf.networks.precision import half_precision, mixed_precision, suits_cpu_bfloat16
from nnunetv2_umcf.networks.umcf_unet import WithHead
from nnunetv2_umcf.training.batches import Batch, BatchFinisher
from nnunetv2_umcf.training.cases import CaseReports, Split, WithBodies, preprocessed_cases
from nnunetv2_umcf.training.choices import ATTRIBUTES, MIRRORING, Choices
from nnunetv2_umcf.training.descent import Descent, Diverged, Skips
from nnunetv2_umcf.training.fold_folder import FoldFolder
from nnunetv2_umcf.training.hooks import name_of_loss, overridden_hooks
from nnunetv2_umcf.training.incomplete import IncompleteCopies
from nnunetv2_umcf.training.intensity import augment_intensities
from nnunetv2_umcf.training.loss import Target, Targets, finest
from nnunetv2_umcf.training.optimizers import OPTIMIZERS, load_state
from nnunetv2_umcf.training.patches import PatchSampler, read_batches
from nnunetv2_umcf.training.provenance import Provenance
from nnunetv2_umcf.training.recipes import UMCF_RECIPE, Recipe, Schedule
from nnunetv2_umcf.training.signals import StopRequest
from nnunetv2_umcf.training.spatial import ROTATION, Warps, is_thick_sliced
from nnunetv2_umcf.training.validation import predict_validation
from nnunetv2_umcf.training.warm_start import take_weights

SAVE_EVERY_SECONDS = 300  # the most that a SIGKILL costs, beyond the running epoch
GEOMETRY_HOOK = "configure_rotation_dummyDA_mirroring_and_inital_patch_size"

adapter.install()


class Trainer(nnUNetTrainer):
    """Trains the plans' U-Net with the UMCF recipe. No step waits for the device: losses are fetched once an epoch."""

    recipe: ClassVar[Recipe] = UMCF_RECIPE
    backbone: ClassVar[Backbone] = planned_unet
    bottleneck: ClassVar[str | None] = None  # what is added there: "fusion" or "head"
    without_stream: ClassVar[str | None] = None
    gate: ClassVar[str] = "uncertainty"

    network: Any
    split: Split
    current_epoch: int  # epochs completed, at the time of a save
    enable_deep_supervision: bool
    _best_ema: float | None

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
        self.overridden = overridden_hooks(type(self), Trainer)
        self.continuing, self.dataset = plans.setdefault("continue_training", False), Dataset(plans["dataset_name"])
        self.ranks = distributed.get_world_size() if distributed.is_initialized() else 1
        model = f"{type(self).__name__}__{plans['plans_name']}__{configuration}"
        folder = FoldFolder(nnunet_folder(RESULTS) / self.dataset.name / model / f"fold_{fold}")
        with folder.in_use():  # nnU-Net's logger deletes the fold's W&B run
            super().__init__(plans, configuration, fold, dataset_json, device)
        if device.type == "cpu":
            self.device, self.grad_scaler = device, None  # under DDP, nnU-Net takes CUDA for granted
        limit_torch_threads()
        self.step, self.resumed, self.warm_started = 0, False, False
        self.choices = Choices(self.configuration_manager.configuration, self.recipe.defaults, self.print_to_log_file)
        self.__dict__.update(self.choices.attributes, inference_allowed_mirroring_axes=self.settings.mirror)
        for name in list(vars(self)):
            if hasattr(type(self), name) and not callable(value := getattr(type(self), name)):
                setattr(self, name, value)  # given in a subclass's body, where nnU-Net's own value would hide it

    def __setattr__(self, name: str, value: Any) -> None:
        """What a subclass gives to one of nnU-Net's attributes becomes the setting, and so enters the record."""
        if "choices" in vars(self) and name in (*ATTRIBUTES, MIRRORING):
            self.choices.assign(name, value)
        super().__setattr__(name, value)

    @property
    def settings(self) -> Settings:
        return self.choices.settings

    @property
    def folder(self) -> FoldFolder:
        return FoldFolder(Path(self.output_folder))

    @classmethod
    def design(cls) -> Design:
        return Design(cls.backbone, cls.bottleneck, cls.without_stream, cls.gate)

    # Building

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
        keep_freed_memory()
        check_label_scheme(self.dataset_json)
        self.plan = Plan(self.plans_manager, self.configuration_manager, self.dataset_json)
        self.targets = Targets.of(self.plan.regions, self.label_manager.has_regions, self.label_manager.ignore_label)
        if begun := self.folder.begun_with(self.configuration_name, resuming=self.resumed or self.continuing):
            self.choices.keep_to(begun)
        self.__dict__.update(self.choices.attributes)
        self._set_batch_size_and_oversample()
        self.begun = ModelFacts.read(begun) if begun else None
        self._open_cases()
        if self.num_iterations_per_epoch == 0:
            self.__dict__["num_iterations_per_epoch"] = math.ceil(
                len(self.split.training.identifiers) / self.batch_size
            )
        self._configure_warps()
        if self.settings.sequence_dropout:
            self.plan.require_zero_for_absent()

        self.choices.record(facts := self._facts())
        if facts.frame_on_body:
            self.split = Split(WithBodies(self.split.training), WithBodies(self.split.validation))
        self._build_network()
        self.optimizer, self.lr_scheduler = self.configure_optimizers()
        self.loss = self._build_loss()
        self.head_loss = self.recipe.loss(self.targets, self.settings, True).head
        self._finish_record(facts)
        if begun:  # this fold is about to overwrite the plans.json that all are built from
            require_same(begun, self.plan.keys, self.output_folder_base)

        patch_size = self.configuration_manager.patch_size
        self._cpu_bfloat16 = self.settings.cpu_bfloat16 and suits_cpu_bfloat16(self.network, patch_size)
        self.descend = Descent(self.network)
        self.skips = Skips(self.num_epochs * self.num_iterations_per_epoch, scaled=self._scaler is not None)
        if self._do_i_compile():
            self.print_to_log_file("Using torch.compile...")
            self.network = torch.compile(self.network)
        if self.is_ddp:
            device_ids = [self.device] if self.device.type == "cuda" else None
            self.network = nn.parallel.DistributedDataParallel(self.network, device_ids=device_ids)
        adapter.TRAINERS.add(self)
        self.was_initialized = True

    def configure_optimizers(self) -> tuple[torch.optim.Optimizer, Any]:
        self.choices.mark_used("configure_optimizers")
        optimizer = OPTIMIZERS[self.settings.optimizer](self.network, self.settings)
        return optimizer, self.schedule(optimizer)

    def schedule(self, optimizer: torch.optim.Optimizer) -> Schedule:
        """The recipe's rates for any optimiser. Unlike nnU-Net's schedulers, it changes them at every step."""
        return Schedule(optimizer, self.recipe.schedule, self.settings, self.num_iterations_per_epoch)

    def _build_loss(self) -> Callable[..., Tensor]:
        self.choices.mark_used("_build_loss")
        loss = self.recipe.loss(self.targets, self.settings, self.configuration_manager.batch_dice)
        return torch.compile(loss) if self._do_i_compile() and not self.is_ddp else loss

    def _set_batch_size_and_oversample(self) -> None:
        """Both stay those of the whole batch, of which each rank fills its own places."""
        if self.batch_size < self.ranks:
            raise UmcfError(
                f"A batch of {self.batch_size} cannot be shared by {self.ranks} GPUs. Train each fold on a GPU of its "
                "own, or raise it: umcf configure N NAME --set batch_size=..."
            )

    def configure_rotation_dummyDA_mirroring_and_inital_patch_size(self) -> tuple[Any, bool, Any, Any]:
        """The initial patch size is not needed: each patch is sampled straight from its case."""
        patch_size = self.configuration_manager.patch_size
        return ROTATION, is_thick_sliced(patch_size), np.array(patch_size), self.settings.mirror

    def augment_intensities(self, image: Tensor, rng: np.random.Generator) -> Tensor | None:
        """Change one (channels, *patch) training patch, on the device: in place, or by returning a new one."""
        augment_intensities(image, rng, self.recipe.bias_field_probability)
        return None

    def set_deep_supervision_enabled(self, enabled: bool) -> None:
        if _supervises_deeply(self.network):
            unwrap(self.network).decoder.deep_supervision = enabled

    def get_dataloaders(self) -> tuple[Iterator[Batch], Iterator[Batch]]:
        validated = self.current_epoch * self.num_val_iterations_per_epoch
        return self.batches(True, itertools.count(self.step)), self.batches(False, itertools.count(validated))

    def batches(self, training: bool, steps: Iterable[int]) -> Iterator[Batch]:
        configuration, settings = self.configuration_manager, self.settings
        sampler = PatchSampler(
            self.split.training if training else self.split.validation,
            configuration.patch_size,
            configuration.spacing,
            self.plans_manager.transpose_forward,
            self.batch_size,
            rank_share=range(self.local_rank, self.batch_size, self.ranks),
            seed=(settings.seed, self._fold_number, int(training)),
            warps=self.warps if training else None,
            text=self.reports.batch if self.reports else None,
            no_report_share=settings.no_report_share if training else 0.0,
            foreground_share=settings.foreground_share,
            random_foreground=settings.random_foreground,
        )
        masked, scales = configuration.use_mask_for_norm, self._get_deep_supervision_scales()
        finish = BatchFinisher(
            sampler.patch_size, masked, self.augment_intensities, self.targets, scales, self.device, self._copies
        )
        workers = min(get_allowed_n_proc_DA(), max(available_cpus() // self.ranks, 1))
        if self.device.type == "cpu" and "nnUNet_n_proc_DA" not in os.environ:
            workers = 0  # the convolutions have use for every core
        yield from map(finish, read_batches(sampler, steps, workers if training else -(-workers // 2), self.device))

    # Training

    def run_training(self) -> None:
        with self.folder.in_use():
            self.on_train_start()
            with StopRequest() as stop:
                while self.current_epoch < self.num_epochs:
                    self.on_epoch_start()
                    self.on_train_epoch_start()
                    self.on_train_epoch_end(self._train_epoch(stop))
                    with torch.no_grad():
                        self.on_validation_epoch_start()
                        batches = (next(self.dataloader_val) for _ in range(self.num_val_iterations_per_epoch))
                        self.on_validation_epoch_end(_on_host([self.validation_step(batch) for batch in batches]))
                    self.on_epoch_end()
                self.on_train_end()
                if number := stop.received():
                    self._stop(number)

    def on_train_start(self) -> None:
        if not self.was_initialized:
            self.initialize()
        if self.settings.warm_start and not (self.resumed or self.warm_started):
            source = Path(self.settings.warm_start)
            self.start_from(source / f"fold_{self.fold}" / FINAL if source.is_dir() else source)
        self.set_deep_supervision_enabled(self.enable_deep_supervision)
        self.print_plans()
        if self.local_rank == 0:
            self._prepare_folder()
        self._wait_for_all_ranks()
        self.dataloader_train, self.dataloader_val = self.get_dataloaders()
        self._last_save, self._data_share = time.monotonic(), math.nan

    def start_from(self, path: Path, *, as_stock: bool = False) -> None:
        """Take the weights of a trained network: for the setting warm_start, or `as_stock` for -pretrained_weights."""
        if as_stock and self.settings.warm_start:
            raise UmcfError("The setting warm_start and -pretrained_weights each name a start. Leave one out.")
        checkpoint = read_checkpoint(path)
        remedy = "Set warm_start to the folder of a model with the same folds, or train the fold 'all'."
        self.provenance.inherit(checkpoint, path, remedy)
        notes = take_weights(unwrap(self.network), checkpoint["network_weights"], path, as_stock=as_stock)
        self.print_to_log_file(f"Starting from the weights of {path}.", *notes)
        self.warm_started = True

    def forward(self, batch: Batch) -> tuple[Target, Tensor]:
        """The decoder's output and the loss."""
        if "context" not in batch:
            raise UmcfError("These batches lack the report and the patient frame. Build yours on `self.batches`.")
        with mixed_precision(self.device, self._cpu_bfloat16):
            output = self.network(batch["data"], *batch["context"])
            logits, target = output.logits if isinstance(output, WithHead) else output, batch["target"]
            loss = self.loss(logits, target)
        if isinstance(output, WithHead):
            loss = loss + self.head_loss(output.head_logits, output.semantic_logits, target)
        if len(batch["data"]) > len(batch["keys"]):
            loss = loss + self._copies.imitation(finest(logits), len(batch["keys"]), self.targets.exclusive)
        return logits, loss

    def train_step(self, batch: Batch) -> dict[str, Tensor]:
        share = len(batch["keys"]) * self.ranks / self.batch_size  # DDP averages over ranks, whose shares can differ
        loss, skipped = self.descend(lambda: share * self.forward(batch)[1], self.optimizer, self._scaler)
        return {"loss": loss, "skipped": skipped}

    def validation_step(self, batch: Batch) -> dict[str, Tensor]:
        logits, loss = self.forward(batch)
        hits, false_alarms, misses = self.targets.confusion(finest(logits), finest(batch["target"]))
        return {"loss": loss, "tp_hard": hits, "fp_hard": false_alarms, "fn_hard": misses}

    def on_epoch_end(self) -> None:
        self.logger.log("epoch_end_timestamps", time.time(), self.current_epoch)
        last = {name: values[-1] for name, values in self.logger.get_checkpoint().items() if values}
        self.print_to_log_file(
            f"train_loss {last['train_losses']:.4f}, val_loss {last['val_losses']:.4f}, pseudo Dice "
            f"[{', '.join(f'{dice:.4f}' for dice in last['dice_per_class_or_region'])}], "
            f"{last['epoch_end_timestamps'] - last['epoch_start_timestamps']:.1f} s "
            f"({self._data_share:.0%} of the training steps' time spent on data)"
        )
        self.current_epoch += 1
        self.step = self.current_epoch * self.num_iterations_per_epoch  # a subclass's own loop does not count them
        if self._best_ema is None or last["ema_fg_dice"] > self._best_ema:
            self._best_ema = last["ema_fg_dice"]
            self.save_checkpoint(str(self.folder.path / BEST))
        due = self.current_epoch % self.save_every == 0 or time.monotonic() - self._last_save > SAVE_EVERY_SECONDS
        if due and self.current_epoch < self.num_epochs:
            self._save_with_plot(LATEST)

    def on_train_end(self) -> None:
        self._save_with_plot(FINAL)
        if self.local_rank == 0:
            (self.folder.path / LATEST).unlink(missing_ok=True)
        self.dataloader_train = self.dataloader_val = iter(())  # which ends their workers
        self.print_to_log_file("Training done.")

    def save_checkpoint(self, filename: str) -> None:
        """With nnU-Net's keys, and the step, so that a run can go on from the middle of an epoch."""
        weights = unwrap(self.network).state_dict()
        if not torch.stack([tensor.isfinite().all() for tensor in weights.values()]).all():
            raise Diverged(f"The weights are not finite after step {self.step}.")
        if self.local_rank != 0 or self.disable_checkpointing:
            return
        checkpoint = {
            "network_weights": weights,
            "optimizer_state": self.optimizer.state_dict(),
            "grad_scaler_state": self.grad_scaler.state_dict() if self.grad_scaler else None,
            "logging": {name: values[: self.current_epoch] for name, values in self.logger.get_checkpoint().items()},
            "_best_ema": self._best_ema,
            "current_epoch": self.current_epoch,
            "init_args": self.my_init_kwargs,
            "trainer_name": type(self).__name__,
            MIRRORING: self.inference_allowed_mirroring_axes,
            "umcf_step": self.step,
            "umcf_skipped_steps": self.skips.total,
            **self.provenance.as_checkpoint_keys(),
        }
        write_checkpoint(checkpoint, Path(filename))

    def load_checkpoint(self, filename_or_checkpoint: str | dict[str, Any]) -> None:
        newest, self.resumed = self.continuing and not self.resumed, True
        if not self.was_initialized:
            self.initialize()
        if isinstance(filename_or_checkpoint, dict):
            path, checkpoint = self.folder.path / LATEST, filename_or_checkpoint
        else:
            path = self.folder.newest_checkpoint(self.print_to_log_file) if newest else Path(filename_or_checkpoint)
            checkpoint = read_checkpoint(path, mapped=False)
        self.provenance.inherit(checkpoint, path, "Restore the splits_final.json that it was begun with.")
        for change in self.provenance.changes_since(checkpoint):
            self.print_to_log_file(f"WARNING: since that checkpoint, {change}.")
        unwrap(self.network).load_state_dict(checkpoint["network_weights"])
        load_state(self.optimizer, checkpoint["optimizer_state"])
        if self.grad_scaler and checkpoint["grad_scaler_state"]:
            self.grad_scaler.load_state_dict(checkpoint["grad_scaler_state"])
        self.logger.load_checkpoint(checkpoint["logging"])
        self._best_ema, self.skips.total = checkpoint["_best_ema"], checkpoint.get("umcf_skipped_steps", 0)
        self.current_epoch, self.step = checkpoint["current_epoch"], checkpoint["umcf_step"]

    def perform_actual_validation(self, save_probabilities: bool = False) -> None:
        self.set_deep_supervision_enabled(False)
        mirror_axes = self.inference_allowed_mirroring_axes or ()
        window = SlidingWindow(self.configuration_manager.patch_size, mirror_axes=mirror_axes)
        engine = Engine(type(self).__name__, self.plan, unwrap(self.network), (), self.device, window)
        cases, references = self.split.validation, self.dataset.preprocessed / "gt_segmentations"
        share = cases.identifiers[self.local_rank :: self.ranks]
        with self.folder.in_use():
            outputs = predict_validation(engine, cases, share, self.reports, self.folder.path, save_probabilities)
            self._wait_for_all_ranks()
            for output in outputs if self.local_rank == 0 else ():
                dice = self.plan.write_summary(output, references, cases.identifiers)
                suffix = "" if output.name == VALIDATION else " without reports"
                self.logger.log_summary("final_val/foreground_dice" + suffix.replace(" ", "_"), dice)
                self.print_to_log_file(f"Mean Validation Dice{suffix}: {dice:.4f}")
        self.set_deep_supervision_enabled(self.enable_deep_supervision)

    # The steps of those hooks

    @property
    def _fold_number(self) -> int:
        return 999 if self.fold == "all" else self.fold

    @property
    def _copies(self) -> IncompleteCopies:
        return IncompleteCopies(self.settings.sequence_dropout)

    @property
    def _scaler(self) -> torch.GradScaler | None:
        """bfloat16 needs none. The attribute stays, for a subclass whose own step is in float16."""
        return None if half_precision(self.device) == torch.bfloat16 else self.grad_scaler

    def _open_cases(self) -> None:
        folder, expected = Path(self.preprocessed_dataset_folder), self.dataset_json["numTraining"]
        self.case_ids = preprocessed_cases(folder, self.dataset, self.configuration_name, expected)
        self.dataset_class: Any = self.dataset_class or infer_dataset_class(str(folder))
        if self.fold != "all" and (written := write_missing_splits(self.dataset, self.case_ids)):
            self.print_to_log_file(written)
        self.split = Split(*self.get_tr_and_val_datasets())
        self.split.check(self.case_ids, self.dataset.splits_file, self.print_to_log_file)
        require_patients_apart(self.dataset, self.split.training.identifiers, self.split.validation.identifiers)
        encoder = self.settings.encoder or (self.begun and self.begun.encoder_id) or None
        self.reports = CaseReports(self.dataset, self.case_ids, encoder) if self.bottleneck == "fusion" else None
        self.provenance = Provenance(self.split, self.dataset, self.reports, holds_out=self.fold != "all")

    def _configure_warps(self) -> None:
        rotation, in_plane, _, mirror_axes = self.configure_rotation_dummyDA_mirroring_and_inital_patch_size()
        if np.shape(rotation) != (2,):
            raise UmcfError(f"{GEOMETRY_HOOK} gives the rotation {rotation!r}. Give (lowest, highest), in radians.")
        self.choices.assign("umcf_mirror", [int(axis) for axis in mirror_axes or ()])
        self.warps = Warps((float(rotation[0]), float(rotation[1])), bool(in_plane), self.settings.mirror)
        if MIRRORING not in self.choices.assigned:
            self.inference_allowed_mirroring_axes: Sequence[int] | None = self.settings.mirror

    def _facts(self) -> ModelFacts:
        orientation = "RAS" if self.plan.reorients else self.split.commonest_orientation()
        design = None if "build_network_architecture" in self.overridden else self.design().as_record()
        text: dict[str, Any] = self.reports.facts if self.reports else {}
        facts = ModelFacts(orientation, len(self.targets.foreground), self.targets.nesting(), **text, design=design)
        scans = (self.begun and self.begun.scans) or self.split.profile(self.configuration_manager.spacing)
        in_air = self.reports is not None and not any(self.configuration_manager.use_mask_for_norm)
        return replace(facts, scans=scans, frame_on_body=self.begun.frame_on_body if self.begun else in_air)

    def _build_network(self) -> None:
        torch.manual_seed(self.settings.seed * 1000 + self._fold_number)
        self.num_input_channels = self.plan.channels[0]
        network = self.plan.build(self.build_network_architecture, self.enable_deep_supervision).to(self.device)
        if self.bottleneck and not hasattr(network, self.bottleneck):
            raise UmcfError(
                f"{type(self).__name__}.build_network_architecture gives a network without the {self.bottleneck}. To "
                "have that in a U-Net of your own, set `backbone`. To go without, derive from the baseline trainer."
            )
        if self.reports:
            self.reports.introduce_to(unwrap(network).fusion, self.split.training.identifiers)
        if _supervises_deeply(network) or "set_deep_supervision_enabled" in self.overridden:
            self.choices.mark_used("set_deep_supervision_enabled")
        elif self.enable_deep_supervision and "enable_deep_supervision" in self.choices.assigned:
            raise UmcfError(f"{type(self).__name__} sets enable_deep_supervision, but its network has only one output.")
        else:
            self.__dict__["enable_deep_supervision"] = False
        synchronised = self.is_ddp and self.device.type == "cuda"
        self.network = nn.SyncBatchNorm.convert_sync_batchnorm(network) if synchronised else network

    def _finish_record(self, facts: ModelFacts) -> None:
        """Enter what the hooks have really built."""
        built = {
            "configure_optimizers": f"{type(self.optimizer).__name__}, {type(self.lr_scheduler).__name__}",
            "_build_loss": name_of_loss(self.loss),
            GEOMETRY_HOOK: f"rotation {self.warps.rotation}, in plane {self.warps.in_plane}",
        }
        if "configure_optimizers" in self.overridden:
            self.initial_lr = self.optimizer.defaults["lr"]
            self.weight_decay = self.optimizer.defaults.get("weight_decay", 0)
        if self.bottleneck:
            self.choices.mark_used("head_loss")
        replaced = {hook: description for hook, description in built.items() if hook in self.overridden}
        record = self.choices.finish(replace(facts, replaced=replaced))
        self.plans_manager.plans["configurations"][self.configuration_name].update(record)
        attach_record(self.network, record)
        self.logger.update_config({"hparas": self.choices.attributes})
        if self.overridden:
            self.print_to_log_file(f"{type(self).__name__} overrides {', '.join(sorted(self.overridden))}.")

    def _prepare_folder(self) -> None:
        if not self.resumed:
            if has_raw_data():
                check_training_cases(self.dataset, may_lack=self.settings.sequence_dropout > 0)
            if kept := self.folder.set_aside(Path(self.log_file)):
                self.print_to_log_file(f"This fold was trained before. That model is now in {kept}.")
        self.folder.describe_model(self.plan, self.dataset)
        self.dataset_class.unpack_dataset(self.preprocessed_dataset_folder, False, 1, verify=True)
        self._save_debug_information()
        if self.reports:
            had_report = {case_id: case_id in self.reports.priors for case_id in self.case_ids}
            self.print_to_log_file(note_reports(self.folder.path, had_report))

    def _train_epoch(self, stop: StopRequest) -> list[dict[str, Any]]:
        """Return the outputs of the steps that were not skipped."""
        outputs, keys, on_data, started, first = [], [], 0.0, time.monotonic(), self.step
        while self.step < (self.current_epoch + 1) * self.num_iterations_per_epoch:
            if number := stop.received():
                self.save_checkpoint(str(self.folder.path / LATEST))
                self._stop(number)
            asked = time.monotonic()
            batch = next(self.dataloader_train)
            on_data += time.monotonic() - asked
            if isinstance(self.lr_scheduler, Schedule):
                self.lr_scheduler.go_to(self.step)
            outputs.append(self.train_step(batch))
            keys.append(batch["keys"])
            self.step += 1
        on_host = _on_host(outputs)
        self._data_share = on_data / (time.monotonic() - started)
        self.skips.review([bool(output.get("skipped")) for output in on_host], first, keys, self.print_to_log_file)
        return [output for output in on_host if not output.get("skipped")] or on_host

    def _stop(self, number: int) -> NoReturn:
        self.print_to_log_file(f"{signal.Signals(number).name}: stopped after step {self.step}. Use --c.")
        self._wait_for_all_ranks()
        raise SystemExit(128 + number)

    def _save_with_plot(self, name: str) -> None:
        """nnU-Net's progress.png takes seconds to draw, so it is not drawn every epoch."""
        self.save_checkpoint(str(self.folder.path / name))
        if self.local_rank == 0:
            self.logger.plot_progress_png(self.output_folder)
        self._last_save = time.monotonic()

    def _wait_for_all_ranks(self) -> None:
        if self.is_ddp:
            distributed.barrier()


def _supervises_deeply(network: nn.Module) -> bool:
    return hasattr(getattr(unwrap(network), "decoder", None), "deep_supervision")


def _on_host(outputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """As nnU-Net's hooks for an epoch's end take them."""
    return [
        {name: value.float().cpu().numpy() if isinstance(value, Tensor) else value for name, value in output.items()}
        for output in outputs
    ]
