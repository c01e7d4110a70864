"""`umcf convert`."""

import argparse
from pathlib import Path

from nnunetv2_umcf.brats.convert import convert, describe_counts
from nnunetv2_umcf.brats.labels import describe
from nnunetv2_umcf.cli.brats_options import add_edition, add_labels
from text_priors.errors import name_some


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SRC", help="the unpacked training download; it is only read")
    add_edition(parser)
    parser.add_argument("--dataset", required=True, type=int, metavar="N", help="a free nnU-Net dataset number")
    parser.add_argument("--reports", type=Path, metavar="PATH", help="a folder or table of reports")
    parser.add_argument("--test", type=Path, metavar="SRC", help="validation or test cases, with or without masks")
    add_labels(parser, masks="masks", default="the edition's")
    parser.add_argument(
        "--patient", metavar="REGEX", help="finds the patient in a case's name, as '(.+)_' does in 0007_20210304"
    )
    parser.add_argument("--split", type=Path, metavar="FILE", help="a published split, in place of five folds")


def run(args: argparse.Namespace) -> None:
    done = convert(
        args.source,
        args.edition,
        args.dataset,
        args.reports,
        args.test,
        labels=args.labels,
        patient=args.patient,
        split=args.split,
    )
    parts = done.partition
    print(f"{'Already converted:' if done.already_there else 'Wrote'} {done.dataset.raw}")
    print(f"Training cases: {len(parts.training)} ({parts.patients} patients, {len(parts.folds)} folds)")
    print(f"Test cases: {len(parts.cases) - len(parts.training)}")
    if parts.held_out:
        reason = f"no fold of {args.split} has them" if args.split else "their folder's name says so"
        print(f"{len(parts.held_out)} of them have masks, but are held out as {reason}: {name_some(parts.held_out, 3)}")
    if parts.absent:
        print(f"{len(parts.absent)} cases of {args.split} are not in the download: {name_some(parts.absent, 3)}")
    print(f"Labels: {describe(done.edition.dataset_labels)}")
    if done.cases_with_label:
        print(f"Training cases with each label: {describe_counts(done.cases_with_label, done.edition)}")
    if done.passed_over:
        print(f"Passed over, as they belong to no case: {name_some(done.passed_over)}")
    print(done.reports_summary or "No reports were given (--reports).")
    print(f"Next: nnUNetv2_plan_and_preprocess -d {args.dataset}")
