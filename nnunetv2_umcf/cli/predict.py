"""`umcf predict`."""

import argparse
import os
from contextlib import nullcontext
from pathlib import Path

from nnunetv2_umcf.brats.final_masks import FinalMasks
from nnunetv2_umcf.brats.labels import describe
from nnunetv2_umcf.cli.brats_options import add_edition
from nnunetv2_umcf.cli.model_options import add_model_options, load_model
from nnunetv2_umcf.errors import UmcfError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-i", "--images", required=True, type=Path, metavar="IN", help="nnU-Net or BraTS layout")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="OUT")
    add_model_options(parser)
    parser.add_argument("--report", metavar="TEXT", help="the report itself, where IN holds a single case")
    parser.add_argument("--save-probabilities", action="store_true", help="for nnUNetv2_ensemble")
    parser.add_argument("--continue-prediction", action="store_true", help="keep the masks that are up to date")
    parser.add_argument(
        "--submission",
        action="store_true",
        help="for a challenge: apply the model's fitted rules, and keep only masks, in the edition's labels",
    )
    add_edition(parser, required=False)


def run(args: argparse.Namespace) -> None:
    if args.report is not None and args.reports:
        raise UmcfError("--report and --reports each give the report. Leave one out.")
    if args.report and os.path.isfile(args.report):
        raise UmcfError(f'--report takes the text itself, not a file. Use --report "$(cat {args.report})".')
    final = _final_masks(args)
    predictor = load_model(args)
    predictor.report = args.report
    with final.collecting() if final else nullcontext(args.output) as output:
        predictor.predict_from_files(args.images, output, args.save_probabilities, not args.continue_prediction)
    print(f"The masks are in {args.output}.")


def _final_masks(args: argparse.Namespace) -> FinalMasks | None:
    if not args.submission:
        if args.edition:
            raise UmcfError("--edition gives the labels of a --submission. Give that too.")
        return None
    if args.save_probabilities or args.continue_prediction:
        raise UmcfError("--submission keeps only masks, so it can neither save probabilities nor continue.")
    final = FinalMasks.of(args.model, args.output, args.edition)
    print(f"For {final.edition.title} ({describe(final.edition.labels)}). Rules: {final.rules.summary()}.")
    return final
