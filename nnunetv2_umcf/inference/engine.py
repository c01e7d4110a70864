"""A loaded model: turns one case, with its report, into logits. Files and folders are the predictor's business."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
from nnunetv2.utilities.find_class_by_name import recursive_find_python_class
from nnunetv2.utilities.find_objects import recursive_find_trainer_class_by_name
from nnunetv2.utilities.label_handling.label_handling import determine_num_input_channels
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from torch import Tensor

from nnunetv2_umcf.discovery import search_path
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import channel_names, read_json, reorients
from nnunetv2_umcf.files.grid import bounding_box
from nnunetv2_umcf.files.images import read_case
from nnunetv2_umcf.files.results import FINAL
from nnunetv2_umcf.files.volumes import read_header
from nnunetv2_umcf.frame import case_frame
from nnunetv2_umcf.inference.checkpoints import read_checkpoint
from nnunetv2_umcf.inference.model_record import ModelFacts, is_ours, unwrap
from nnunetv2_umcf.inference.sliding_window import Forward, SlidingWindow
from nnunetv2_umcf.inference.text import stack_priors
from nnunetv2_umcf.networks.tuning import tune
from nnunetv2_umcf.networks.umcf_unet import UmcfUNet
from text_priors import EncoderId, Prior

LARGEST_SINGLE_PASS = 2**23  # voxels; a brain at 1 mm is about half of this


def require_supported(plans: PlansManager, configuration: Any) -> None:
    if len(configuration.patch_size) != 3:
        raise UmcfError("This is a 2d configuration, but our networks and the patient frame are 3D. Use 3d_fullres.")
    if configuration.previous_stage_name is not None:
        raise UmcfError("This is a cascade configuration, whose first stage's masks we do not read. Use 3d_fullres.")
    if not (reader := plans.plans["image_reader_writer"]).startswith(("SimpleITK", "Nibabel")):
        raise UmcfError(f"The dataset is read by {reader}, which knows no left or right. Store it as NIfTI or NRRD.")


def require_device(device: torch.device) -> None:
    """nnU-Net's commands take a GPU for granted, and torch's error does not name their option."""
    if device.type == "cuda" and not torch.cuda.is_available():
        raise UmcfError("torch finds no GPU here. Check the driver and the job's resources, or pass -device cpu.")


class Engine(nnUNetPredictor):
    """`fast` trades the tiles and flips for one pass over the whole volume, where the network allows it."""

    fast = False

    def initialize_from_trained_model_folder(
        self, model_training_output_dir: str, use_folds: Any, checkpoint_name: str = FINAL
    ) -> None:
        """As nnU-Net's, but runs no pickled code, and gives a stock network our faster layers."""
        folder = Path(model_training_output_dir)
        if not (folder / "plans.json").is_file():
            raise UmcfError(f"{folder} has no plans.json. Name a model's folder: the one that holds fold_0.")
        if use_folds is None:
            use_folds = self.auto_detect_available_folds(str(folder), checkpoint_name) or ["all"]
        folds = [use_folds] if isinstance(use_folds, str | int) else use_folds
        checkpoints = [read_checkpoint(folder / f"fold_{fold}" / checkpoint_name) for fold in folds]
        first, dataset_json = checkpoints[0], read_json(folder / "dataset.json")
        plans = PlansManager(read_json(folder / "plans.json"))
        configuration = plans.get_configuration(first["init_args"]["configuration"])
        require_supported(plans, configuration)
        network = _find_trainer(first).build_network_architecture(
            plans,
            configuration,
            determine_num_input_channels(plans, configuration, dataset_json),
            plans.get_label_manager(dataset_json).num_segmentation_heads,
            enable_deep_supervision=False,
        )
        weights = [checkpoint["network_weights"] for checkpoint in checkpoints]
        mirror_axes = first.get("inference_allowed_mirroring_axes")
        self.manual_initialization(
            tune(network), plans, configuration, weights, dataset_json, first["trainer_name"], mirror_axes
        )
        self.prepare()

    def prepare(self) -> None:
        """Put the network and every fold's weights on the device. Folds that differ in settings are refused here."""
        require_device(self.device)
        network = unwrap(self.network).to(self.device).eval()
        for weights in self.list_of_parameters or []:
            network.load_state_dict(weights)
            if self.perform_everything_on_device and len(self.list_of_parameters) > 1:
                weights.update({name: tensor.to(self.device) for name, tensor in weights.items()})

    @property
    def facts(self) -> ModelFacts | None:
        """None for a stock model."""
        return ModelFacts.read(self.configuration_manager.configuration) if is_ours(self.network) else None

    @property
    def encoder(self) -> EncoderId | None:
        """None for a model without text."""
        return self.facts.encoder_id if self.facts else None

    @property
    def channel_names(self) -> list[str]:
        return channel_names(self.dataset_json)

    @property
    def reader_reorients(self) -> bool:
        return reorients(self.plans_manager.plans["image_reader_writer"])

    def read(self, case_id: str, files: Sequence[Path]) -> tuple[np.ndarray, dict[str, Any]]:
        """Read a case in the orientation of the training images, which a stock model records only in its reader."""
        if self.facts:
            return read_case(case_id, files, self.facts.orientation)
        return read_case(case_id, files, "RAS" if self.reader_reorients else read_header(files[0]).grid.orientation)

    def preprocess(self, image: np.ndarray, properties: dict[str, Any]) -> tuple[Tensor, dict[str, Any]]:
        """nnU-Net's preprocessing. Its search for holes is slow, so it gets only the box that it would crop to."""
        preprocessor, box = self.configuration_manager.preprocessor_class(verbose=self.verbose), _nonzero_box(image)
        if type(preprocessor) is not DefaultPreprocessor:
            box = [[0, size] for size in image.shape[1:]]
        cropped = image[:, *(slice(*span) for span in box)]
        properties = dict(properties)
        data = preprocessor.run_case_npy(
            cropped, None, properties, self.plans_manager, self.configuration_manager, self.dataset_json
        )[0]
        if cropped.shape != image.shape:
            order = self.plans_manager.transpose_forward
            properties["shape_before_cropping"] = tuple(image.shape[1 + axis] for axis in order)
            properties["bbox_used_for_cropping"] = [box[axis] for axis in order]
        return torch.from_numpy(np.ascontiguousarray(data)), properties

    def predict_case(self, data: Tensor, properties: dict[str, Any], priors: Sequence[Prior | None]) -> list[Tensor]:
        """The folds' mean logits, on the CPU, for a preprocessed case under each prior. None is the generic prior."""
        network = unwrap(self.network)
        if not (self.facts and isinstance(network, UmcfUNet)):
            return [self.average(lambda tiles, _: self.network(tiles), data, np.eye(4))] * len(priors)
        texts = [stack_priors([prior], self.facts.text_width).to(self.device) for prior in priors]

        def forward(tiles: Tensor, frames: Tensor) -> Tensor:
            batches = [text.expand(len(tiles)) for text in texts]
            if len(batches) == 1:
                return self.network(tiles, batches[0], frames)  # through torch.compile, where that is on
            return torch.cat(network.with_each(tiles, batches, frames), dim=1)

        frame = case_frame(properties, self.plans_manager.transpose_forward, data.shape[1:])
        return list(self.average(forward, data, frame).chunk(len(priors)))

    def average(self, forward: Forward, data: Tensor, frame: np.ndarray) -> Tensor:
        """The mean of `forward` over tiles, flips and folds."""
        if self.perform_everything_on_device:
            with suppress(torch.OutOfMemoryError):  # as in nnU-Net, a volume that is too large is summed on the host
                return self._average(forward, data.to(self.device), frame)
        return self._average(forward, data, frame)

    def _average(self, forward: Forward, data: Tensor, frame: np.ndarray) -> Tensor:
        window, folds, total = self.window(data.shape[1:]), self.list_of_parameters or [None], torch.zeros(())
        for weights in folds:
            if len(folds) > 1:
                unwrap(self.network).load_state_dict(weights)
            total = total + window(forward, data, frame, self.device)
        if not total.isfinite().all():
            raise UmcfError("The network gave values that are not finite. Check the images' intensities and the model.")
        return (total / len(folds)).cpu()

    def window(self, shape: Sequence[int]) -> SlidingWindow:
        patch_size = self.configuration_manager.patch_size
        if not self.fast:
            mirror_axes = (self.allowed_mirroring_axes or ()) if self.use_mirroring else ()
            return SlidingWindow(patch_size, self.tile_step_size, mirror_axes, self.use_gaussian, self.allow_tqdm)
        # Only U-Nets take any size that their strides divide.
        strides = getattr(getattr(unwrap(self.network), "encoder", None), "strides", None)
        if strides is not None and math.prod(shape) <= LARGEST_SINGLE_PASS:
            multiple = np.prod(strides, axis=0)
            whole = np.maximum(-(-np.array(shape) // multiple) * multiple, patch_size)
            return SlidingWindow(whole.tolist(), gaussian=False)
        return SlidingWindow(patch_size, self.tile_step_size, (), self.use_gaussian, self.allow_tqdm)


def _find_trainer(checkpoint: dict[str, Any]) -> Any:
    """For our checkpoints, pass over nnU-Net's own trainers: it would first import them all, which takes seconds."""
    name = checkpoint["trainer_name"]
    folders = search_path() if "umcf_step" in checkpoint else []
    found = (
        recursive_find_python_class(folder, name, None, cleanup_imports_from_base_folder=True)
        for folder in filter(os.path.isdir, folders)
    )
    return next(filter(None, found), None) or recursive_find_trainer_class_by_name(name)


def _nonzero_box(image: np.ndarray) -> list[list[int]]:
    signal = np.asarray(image.any(0))
    if not signal.any():
        raise UmcfError("The image is 0 everywhere. Give the real sequences.")
    return [[int(span.start), int(span.stop)] for span in bounding_box(signal)]
