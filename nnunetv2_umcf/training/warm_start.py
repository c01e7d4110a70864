"""Starting from the weights of a trained U-Net."""

from pathlib import Path

import torch
from torch import nn

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.results import FINAL
from nnunetv2_umcf.model.checkpoints import read_checkpoint
from text_priors.errors import name_some

ADDED_BY_US = ("fusion.", "head.")


def warm_start(network: nn.Module, source: Path, dataset_name: str, fold: int | str) -> Path:
    """Load a checkpoint, or this fold's from a model folder, so that `network` starts with that model's logits."""
    path = source / f"fold_{fold}" / FINAL if source.is_dir() else source
    checkpoint = read_checkpoint(path)
    trained = checkpoint["init_args"]
    if trained["plans"]["dataset_name"] == dataset_name and fold != "all" and str(trained["fold"]) != str(fold):
        raise UmcfError(
            f"{path} is fold {trained['fold']}, which was trained on the validation cases of fold {fold}. Set "
            "warm_start to the model's folder, so that each fold starts from its own, or train the fold 'all'."
        )
    weights = {name: value for name, value in checkpoint["network_weights"].items() if not name.startswith(ADDED_BY_US)}
    wanted = {name: value.shape for name, value in network.state_dict().items() if not name.startswith(ADDED_BY_US)}
    if unlike := sorted({name for name, _ in wanted.items() ^ {(n, v.shape) for n, v in weights.items()}}):
        raise UmcfError(
            f"{path} is another network than the plans describe: they differ in {name_some(unlike, 3)}. Use the plans "
            "and the configuration that it was trained with."
        )
    network.load_state_dict(weights, strict=False)
    if hasattr(network, "fusion"):
        torch.nn.init.zeros_(network.get_parameter("fusion.project_out.weight"))
    return path
