"""`umcf doctor`."""

import argparse

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import find_dataset


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", nargs="?", metavar="N", help="also check this dataset's files, caches and models")


def run(args: argparse.Namespace) -> None:
    dataset = find_dataset(args.dataset) if args.dataset else None

    from nnunetv2_umcf.doctor import examine

    faults = 0
    for finding in examine(dataset):
        print(f"{'FAULT' if finding.fault else 'ok':6}{finding.topic}: {finding.text}", flush=True)
        faults += finding.fault
    if faults:
        raise UmcfError(f"{faults} fault(s), marked above.")
