"""The GPU and the CPUs that a job was given."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.batch import available_cpus

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def require_device(device: torch.device) -> None:
    """nnU-Net's commands take a GPU for granted, and torch's error does not name their option."""
    if device.type == "cuda" and not torch.cuda.is_available():
        build = f"is built for CUDA {torch.version.cuda}" if torch.version.cuda else "is built without CUDA"
        raise UmcfError(
            f"torch finds no GPU here. This torch {build}, which the driver must support (see nvidia-smi). If it does "
            "not, first install the torch for that driver, from pytorch.org, and then this package. Otherwise check "
            "the job's resources, or pass -device cpu."
        )


@contextmanager
def without_kernel_trials() -> Iterator[None]:
    """nnU-Net has cuDNN time all its kernels on each new shape, which pays only for a shape that comes often."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def limit_torch_threads() -> None:
    """nnU-Net's commands ask for all the CPUs that the machine has."""
    torch.set_num_threads(min(torch.get_num_threads(), available_cpus()))


def keep_freed_memory() -> None:
    """Have glibc keep up to 1 GiB of freed heap for the next step. For a training or a command: it is process-wide."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)  # the most that it allows
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
