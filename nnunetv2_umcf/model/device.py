"""The GPU and the CPUs that a job was given."""

import torch

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import available_cpus


def require_device(device: torch.device) -> None:
    """nnU-Net's commands take a GPU for granted, and torch's error does not name their option."""
    if device.type == "cuda" and not torch.cuda.is_available():
        raise UmcfError("torch finds no GPU here. Check the driver and the job's resources, or pass -device cpu.")


def limit_torch_threads() -> None:
    """nnU-Net's commands ask for all the CPUs that the machine has."""
    torch.set_num_threads(min(torch.get_num_threads(), available_cpus()))
