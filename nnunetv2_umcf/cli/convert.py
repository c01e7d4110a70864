"""`umcf convert`."""

import argparse
from pathlib import Path

from nnunetv2_umcf.brats.convert import convert
from nnunetv2_umcf.brats.labels import describe
from nnunetv2_umcf.cli.brats_options import add_edition


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SRC", help="the unpacked training download; it is only read")
    add_edition(parser)
    parser.add_argument("--dataset", required=True, type=int, metavar="N", help="a free nnU-Net dataset number")
    parser.add_argument("--reports", type=Path, metavar="PATH", help="a folder or table of reports")
    parser.add_argument("--test", type=Path, metavar="SRC", help="validation or test cases, with or without masks")


def run(args: argparse.Namespace) -> None:
    done = convert(args.source, args.edition, args.dataset, args.reports, args.test)
    print(f"{'Already converted:' if done.already_there else 'Wrote'} {done.dataset.raw}")
    print(f"Training cases: {done.training_cases} ({done.patients} patients, {done.folds} folds)")
    print(f"Test cases: {done.test_cases}")
    print(f"Labels: {describe(done.edition.dataset_labels)}")
    print(done.reports_summary or "No reports were given (--reports).")
    print(f"Next: nnUNetv2_plan_and_preprocess -d {args.dataset}")
