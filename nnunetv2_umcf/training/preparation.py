"""The first layer of the shared trainer: settings, cases, network, optimiser and loaders."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

import torch
from batchgenerators.utilities.file_and_folder_operations import load_pickle
from nibabel import aff2axcodes
from nnunetv2.training.dataloading.nnunet_dataset import infer_dataset_class
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from nnunetv2.utilities.default_n_proc_DA import get_allowed_n_proc_DA
from nnunetv2.utilities.label_handling.label_handling import determine_num_input_channels
from torch import distributed, nn

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import available_cpus
from nnunetv2_umcf.files.datasets import Dataset, reorients
from nnunetv2_umcf.frame import affine, axis_directions
from nnunetv2_umcf.fusion import TextPrior
from nnunetv2_umcf.inference import adapter
from nnunetv2_umcf.inference.engine import require_device, require_supported
from nnunetv2_umcf.inference.model_record import ModelFacts, attach_record, recorded_settings, require_same, unwrap
from nnunetv2_umcf.inference.threads import limit_torch_threads
from nnunetv2_umcf.networks.tuning import tune
from nnunetv2_umcf.settings import MODEL_KEY, Settings
from nnunetv2_umcf.training.backbones import Blueprint, planned_unet
from nnunetv2_umcf.training.batches import BatchFinisher
from nnunetv2_umcf.training.loss import SegmentationLoss, Targets
from nnunetv2_umcf.training.model_folder import begun_with
from nnunetv2_umcf.training.patches import PatchSampler, RawBatch, read_batches
from nnunetv2_umcf.training.recipes import UMCF_RECIPE, Recipe
from text_priors.errors import name_some

adapter.install()


class PreparedTrainer(nnUNetTrainer):
    recipe: ClassVar[Recipe] = UMCF_RECIPE
    backbone: ClassVar[Any] = staticmethod(planned_unet)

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
            self.device = device  # under DDP, nnU-Net takes CUDA for granted
            self.grad_scaler = None
        limit_torch_threads()
        self.dataset = Dataset(self.plans_manager.dataset_name)
        require_supported(self.plans_manager, self.configuration_manager)
        self.ranks = distributed.get_world_size() if self.is_ddp else 1
        if self.configuration_manager.batch_size < self.ranks:
            raise UmcfError(
                f"A batch of {self.configuration_manager.batch_size} cannot be shared by {self.ranks} GPUs. Train "
                "each fold on a GPU of its own, or raise it: umcf configure N NAME --set batch_size=..."
            )
        self.inference_allowed_mirroring_axes: tuple[int, ...] = (0, 1, 2)
        labels = self.label_manager
        self.regions = labels.foreground_regions if labels.has_regions else labels.foreground_labels
        foreground = [[int(label) for label in (r if isinstance(r, tuple) else [r])] for r in self.regions]
        self.targets = Targets(foreground, not labels.has_regions, labels.ignore_label)
        self.text: Callable[[Sequence[str | None]], TextPrior] | None = None

    @classmethod
    def build_network_architecture(
        cls,
        plans_manager: Any,
        configuration_manager: Any,
        num_input_channels: int,
        num_output_channels: int,
        enable_deep_supervision: bool = True,
    ) -> nn.Module:
        configuration = configuration_manager.configuration
        settings = Settings.read(configuration, cls.recipe.defaults)
        plan = Blueprint(
            configuration_manager, settings, num_input_channels, num_output_channels, enable_deep_supervision
        )
        network = tune(cls.extend(cls.backbone(plan), settings, ModelFacts.read(configuration)))
        attach_record(network, configuration)
        return network

    @classmethod
    def extend(cls, backbone: nn.Module, settings: Settings, facts: ModelFacts) -> nn.Module:
        """What a trainer adds to its backbone."""
        return backbone

    def find_facts(self) -> ModelFacts:
        return ModelFacts(self._orientation(), len(self.targets.foreground), self.targets.nesting())

    def initialize(self, *, resuming: bool = False) -> None:
        self._find_cases()
        self._resolve_settings(resuming)
        settings, self.batch_size = self.settings, self.configuration_manager.batch_size
        one_pass = math.ceil(len(self.training_cases.identifiers) / self.batch_size)
        self.num_epochs, self.num_iterations_per_epoch = settings.epochs, settings.iterations_per_epoch or one_pass
        self.num_val_iterations_per_epoch = settings.validation_iterations
        self.initial_lr, self.weight_decay = settings.learning_rate, settings.weight_decay

        torch.manual_seed(settings.seed * 1000 + self.fold_number)
        channels = determine_num_input_channels(self.plans_manager, self.configuration_manager, self.dataset_json)
        network: Any = self.build_network_architecture(
            self.plans_manager, self.configuration_manager, channels, self.label_manager.num_segmentation_heads
        ).to(self.device)
        if self.is_ddp and self.device.type == "cuda":
            network = nn.SyncBatchNorm.convert_sync_batchnorm(network)
        self.optimizer = torch.optim.AdamW(
            network.parameters(),
            self.initial_lr,
            (0.9, settings.adam_beta2),
            weight_decay=self.weight_decay,
            fused=True,
        )
        self.loss: Callable[..., torch.Tensor] = SegmentationLoss(
            self.targets,
            self.recipe.dice_weight,
            self.recipe.cross_entropy_weight,
            settings.foreground_weight,
            settings.head_weight,
            settings.batch_dice == "always" or self.configuration_manager.batch_dice,
            settings.coarse_weight,
        )
        if self._do_i_compile():
            self.print_to_log_file("Using torch.compile...")
            network = torch.compile(network)
            self.loss = self.loss if self.is_ddp else torch.compile(self.loss)
        if self.is_ddp:
            device_ids = [self.device] if self.device.type == "cuda" else None
            network = nn.parallel.DistributedDataParallel(network, device_ids=device_ids, broadcast_buffers=False)
        self.network = network
        self.finish_batch = BatchFinisher(
            self.configuration_manager.patch_size,
            self.configuration_manager.use_mask_for_norm,
            self.recipe.bias_field_probability,
            self.device,
        )
        self.was_initialized = True

    @property
    def fold_number(self) -> int:
        return 999 if self.fold == "all" else self.fold

    def set_deep_supervision_enabled(self, enabled: bool) -> None:
        decoder = getattr(unwrap(self.network), "decoder", None)
        if decoder is not None and hasattr(decoder, "deep_supervision"):
            decoder.deep_supervision = enabled

    def sampler(self, training: bool) -> PatchSampler:
        return PatchSampler(
            self.training_cases if training else self.validation_cases,
            self.configuration_manager.patch_size,
            self.configuration_manager.spacing,
            self.plans_manager.transpose_forward,
            self.batch_size,
            rank_share=range(self.local_rank, self.batch_size, self.ranks),
            seed=(self.settings.seed, self.fold_number, int(training)),
            augment=training,
            mirror_axes=self.inference_allowed_mirroring_axes,
            text=self.text,
            no_report_share=self.settings.no_report_share if training else 0.0,
        )

    def batches(self, training: bool, steps: range) -> Iterator[RawBatch]:
        workers = min(get_allowed_n_proc_DA(), max(available_cpus() // self.ranks, 1))
        if self.device.type == "cpu" and "nnUNet_n_proc_DA" not in os.environ:
            workers = 0  # the convolutions have use for every core
        return read_batches(self.sampler(training), steps, workers if training else -(-workers // 2), self.device)

    def _resolve_settings(self, resuming: bool) -> None:
        """Write every setting into the plans. A model that is begun keeps its own where the plans give none."""
        configuration, fold = self.configuration_manager.configuration, Path(self.output_folder)
        begun = begun_with(fold, self.configuration_name, resuming=resuming)
        self.settings = fresh = Settings.read(configuration, self.recipe.defaults)
        if begun:
            self.settings = Settings.read(configuration, recorded_settings(begun).by_name())
        if kept := sorted(self.settings.by_name().items() - fresh.by_name().items()):
            listed = ", ".join(f"{name}={value}" for name, value in kept)
            self.print_to_log_file(f"This model keeps the settings that it was begun with: {listed}.")
        resolved = {**self.settings.as_keys(), MODEL_KEY: asdict(self.find_facts())}
        self.plans_manager.plans["configurations"][self.configuration_name].update(resolved)
        configuration.update(resolved)
        if begun:  # this fold is about to overwrite the plans.json that all are built from
            remedy = "Restore those settings, or train under a new configuration name (umcf configure)."
            require_same(begun, configuration, str(fold.parent), remedy)

    def _find_cases(self) -> None:
        folder = Path(self.preprocessed_dataset_folder)
        remedy = f"Run nnUNetv2_preprocess -d {self.dataset.number} -c {self.configuration_name}"
        # nnU-Net writes a case's .pkl last.
        self.case_ids = sorted(path.stem for path in folder.glob("*.pkl"))
        if len(self.case_ids) < self.dataset_json["numTraining"]:
            expected = self.dataset_json["numTraining"]
            raise UmcfError(f"{folder} holds {len(self.case_ids)} of the dataset's {expected} cases. {remedy}")
        self.dataset_class = infer_dataset_class(str(folder))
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

    def _orientation(self) -> str:
        """The commonest orientation of the preprocessed cases. Prediction brings every input to it."""
        if reorients(self.plans_manager.plans["image_reader_writer"]):
            return "RAS"
        properties = (load_pickle(f"{self.preprocessed_dataset_folder}/{case_id}.pkl") for case_id in self.case_ids)
        codes = Counter("".join(aff2axcodes(affine(axis_directions(case), 0))) for case in properties)
        return codes.most_common(1)[0][0]
