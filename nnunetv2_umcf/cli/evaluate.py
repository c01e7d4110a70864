"""`umcf evaluate`."""

import argparse
from pathlib import Path

from nnunetv2_umcf.cli.brats_options import add_edition, add_labels
from nnunetv2_umcf.evaluation.conventions import convention
from nnunetv2_umcf.evaluation.evaluate import MISSING_CHOICES, evaluate
from nnunetv2_umcf.evaluation.tables import cases_table, summary_table, write_case_scores
from text_priors.errors import name_some


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("predictions", type=Path, metavar="PRED", help="a folder of predicted masks")
    parser.add_argument("references", type=Path, metavar="REF", help="a BraTS download, or a folder of masks")
    add_edition(parser)
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write every score of every case")
    parser.add_argument(
        "--missing",
        choices=MISSING_CHOICES,
        default="refuse",
        help="for a reference without a prediction: stop (default), give it the worst scores, or leave it out",
    )
    add_labels(parser)
    add_labels(parser, "--reference-labels", "references")


def run(args: argparse.Namespace) -> None:
    done = evaluate(
        args.predictions,
        args.references,
        args.edition,
        missing=args.missing,
        labels=args.labels,
        reference_labels=args.reference_labels,
    )
    print(f"Predictions: {done.predictions.summary()}")
    print(f"References: {done.references.summary()}")
    print(f"\n{cases_table(done.scores)}")
    print(f"\nMeans over {len(done.scores.cases)} cases:\n\n{summary_table({'': done.scores})}\n")
    if done.without_prediction:
        fate = "given the worst scores" if args.missing == "worst" else "left out of the means"
        print(f"{len(done.without_prediction)} without a prediction, {fate}: {name_some(done.without_prediction)}")
    if done.without_reference:
        print(f"{len(done.without_reference)} without a reference, not scored: {name_some(done.without_reference)}")
    print(convention(done.references.edition))
    if args.csv:
        write_case_scores(done.scores, args.csv)
        print(f"Wrote {args.csv}")
