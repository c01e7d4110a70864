"""The CPUs that this job was given, which on a cluster are fewer than the machine has."""

import os

import torch


def available_cpus() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Without task affinity, SLURM limits a job by this number alone.
    return min(cpus, int(os.environ.get("SLURM_CPUS_PER_TASK", cpus)))


def limit_torch_threads() -> None:
    """nnU-Net's commands ask for a thread for each CPU of the machine."""
    torch.set_num_threads(min(torch.get_num_threads(), available_cpus()))
