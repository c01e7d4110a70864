"""Keeping torch to the CPUs that the job was given. nnU-Net's commands ask for all that the machine has."""

import torch

from nnunetv2_umcf.files.batch import available_cpus


def limit_torch_threads() -> None:
    torch.set_num_threads(min(torch.get_num_threads(), available_cpus()))
