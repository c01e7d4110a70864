"""`umcf review`."""

import argparse
from pathlib import Path

from nnunetv2_umcf.cli.brats_options import add_labels
from nnunetv2_umcf.cli.reference_options import add_reference_options, reference_source
from nnunetv2_umcf.cli.report_options import add_report_options, report_source
from nnunetv2_umcf.files.batch import refuse
from nnunetv2_umcf.review.cohort import open_cohort
from nnunetv2_umcf.review.flags import flags_of
from nnunetv2_umcf.review.folder import PAGE, TABLE, write_review

MOST_PRINTED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("predictions", type=Path, metavar="PRED", help="a folder of predicted masks")
    parser.add_argument("-i", "--images", required=True, type=Path, metavar="IMAGES", help="nnU-Net or BraTS layout")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    add_reference_options(parser, "add Dice and the outlines of these masks; they do not change the order")
    add_labels(parser)
    add_report_options(parser)


def run(args: argparse.Namespace) -> None:
    cohort = open_cohort(
        args.predictions,
        args.images,
        reports=report_source(args),
        references=reference_source(args),
        edition=args.edition,
        labels=args.labels,
    )
    cases = write_review(cohort, args.output)
    flagged = [case for case in cases if flags_of(case)]
    print(f"Cases that need a look: {len(flagged)} of {len(cases)}")
    for case in flagged[:MOST_PRINTED]:
        print(f"  {case.case_id}: {flags_of(case)[0].reason}")
    for line in (*cohort.remarks(), *cohort.reports.hints()):
        print(line)
    print(f"Wrote {args.output / PAGE} and {args.output / TABLE}")
    refuse([f"Case {case.case_id}: {fault}" for case in cases for fault in case.faults])
