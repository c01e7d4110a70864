"""`umcf convert`."""

import argparse
from pathlib import Path

from nnunetv2_umcf.brats.convert import convert
from nnunetv2_umcf.brats.dataset_files import DOUBTS_FILE, describe_counts
from nnunetv2_umcf.brats.labels import describe
from nnunetv2_umcf.cli.brats_options import add_edition, add_labels
from nnunetv2_umcf.cli.report_options import add_report_options, report_source
from text_priors.errors import name_some

_DOUBTS_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SRC", help="the unpacked training download; it is only read")
    add_edition(parser)
    parser.add_argument("--dataset", required=True, type=int, metavar="N", help="a free nnU-Net dataset number")
    parser.add_argument("--test", type=Path, metavar="SRC", help="validation or test cases, with or without masks")
    add_labels(parser, masks="masks", default="the edition's")
    parser.add_argument(
        "--patient", metavar="REGEX", help="finds the patient in a case's name, as '(.+)_' does in 0007_20210304"
    )
    parser.add_argument("--split", type=Path, metavar="FILE", help="a published split, in place of five folds")
    parser.add_argument("--trust-inputs", action="store_true", help="convert scans that look unlike the others too")
    parser.add_argument("--allow-missing", action="store_true", help="take cases that lack a sequence too")
    add_report_options(parser, "none")


def run(args: argparse.Namespace) -> None:
    done = convert(
        args.source,
        args.edition,
        args.dataset,
        report_source(args),
        args.test,
        labels=args.labels,
        patient=args.patient,
        split=args.split,
        trust_inputs=args.trust_inputs,
        allow_missing=args.allow_missing,
    )
    parts, written = done.partition, done.written
    print(f"{'Already converted:' if done.already_there else 'Wrote'} {done.dataset.raw}")
    print(f"Training cases: {len(parts.training)} ({parts.patients} patients, {len(parts.folds)} folds)")
    print(f"Test cases: {len(parts.cases) - len(parts.training)}")
    if parts.held_out:
        reason = f"no fold of {args.split} has them" if args.split else "their folder's name says so"
        print(f"{len(parts.held_out)} of them have masks, but are held out as {reason}: {name_some(parts.held_out, 3)}")
    if parts.absent:
        print(f"{len(parts.absent)} cases of {args.split} are not in the download: {name_some(parts.absent, 3)}")
    print(f"Labels: {describe(done.edition.dataset_labels)}")
    if written.cases_with_label:
        print(f"Training cases with each label: {describe_counts(written.cases_with_label, done.edition)}")
    if written.cleared:
        print(f"The background was not 0, and was cleared, in {name_some(written.cleared)}")
    if written.absent:
        lacks = (f"{case_id} ({', '.join(names)})" for case_id, names in written.absent.items())
        print(f"These cases lack sequences, so train with the setting sequence_dropout: {name_some(lacks)}")
    if written.doubts:
        print(f"Some scans are unlike the others. {done.dataset.raw / DOUBTS_FILE} lists all {len(written.doubts)}:")
        print("\n".join(f"  - {doubt}" for doubt in written.doubts[:_DOUBTS_SHOWN]))
    if done.passed_over:
        print(f"Passed over, as they belong to no case: {name_some(done.passed_over)}")
    print(done.reports_summary or "No reports were given (--reports).")
    print(f"Next: nnUNetv2_plan_and_preprocess -d {args.dataset}")
