"""`umcf doctor`."""

import argparse

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import find_dataset


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", nargs="?", metavar="N", help="also check this dataset's files, caches and models")
    parser.add_argument("--gpu", action="store_true", help="instead, check the GPU against the CPU, and time it")


def run(args: argparse.Namespace) -> None:
    if args.gpu:
        if args.dataset:
            raise UmcfError("--gpu reads no dataset. Run the two checks one after the other.")
        _rehearse()
        return
    dataset = find_dataset(args.dataset) if args.dataset else None

    from nnunetv2_umcf.doctor import examine

    faults = 0
    for finding in examine(dataset):
        print(f"{'FAULT' if finding.fault else 'ok':6}{finding.topic}: {finding.text}", flush=True)
        faults += finding.fault
    if faults:
        raise UmcfError(f"{faults} fault(s), marked above.")


def _rehearse() -> None:
    import torch

    from nnunetv2_umcf.model.device import require_device
    from nnunetv2_umcf.rehearsal import Rehearsal

    require_device(device := torch.device("cuda"))
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}. Compiling takes some minutes.", flush=True)
    for line in Rehearsal("brats", device).run(steps=30):
        print(f"ok    {line}", flush=True)
