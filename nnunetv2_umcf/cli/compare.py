"""`umcf compare`."""

import argparse
from pathlib import Path

from nnunetv2_umcf.cli.brats_options import add_out_of_fold
from nnunetv2_umcf.evaluation.compare import REPORT_CHOICES, compare
from nnunetv2_umcf.evaluation.scores import METRICS
from nnunetv2_umcf.evaluation.tables import comparison_markdown, write_comparison
from text_priors.atomic import atomic_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders",
        nargs="+",
        type=Path,
        metavar="MODEL_DIR",
        help="model folders, or folders of predictions; the first is the baseline",
    )
    parser.add_argument(
        "--reports",
        choices=REPORT_CHOICES,
        default="both",
        help="show a text model's validation with reports, without, or both (default)",
    )
    parser.add_argument("--metrics", nargs="+", choices=METRICS, default=["dice", "hd95"], help="default: dice hd95")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write the tables to a file")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write means and intervals of all metrics")
    add_out_of_fold(parser)


def run(args: argparse.Namespace) -> None:
    comparison = compare(
        args.folders,
        edition=args.edition,
        reports=args.reports,
        folds=args.folds,
        references=args.references,
        labels=args.labels,
        reference_labels=args.reference_labels,
    )
    text = comparison_markdown(comparison, args.metrics)
    print(text, end="")
    if args.markdown:
        args.markdown.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(args.markdown) as draft:
            draft.write_text(text, encoding="utf-8")
    if args.csv:
        write_comparison(comparison, args.csv)
