"""`umcf predict`."""

import argparse
import os
from pathlib import Path

from nnunetv2_umcf.cli.model_options import add_model_options, load_model
from nnunetv2_umcf.errors import UmcfError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-i", "--images", required=True, type=Path, metavar="IN", help="nnU-Net or BraTS layout")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="OUT")
    add_model_options(parser)
    parser.add_argument("--report", metavar="TEXT", help="the report itself, where IN holds a single case")
    parser.add_argument("--save-probabilities", action="store_true", help="for nnUNetv2_ensemble")
    parser.add_argument("--continue-prediction", action="store_true", help="keep the masks that are up to date")


def run(args: argparse.Namespace) -> None:
    if args.report is not None and args.reports:
        raise UmcfError("--report and --reports each give the report. Leave one out.")
    if args.report and os.path.isfile(args.report):
        raise UmcfError(f'--report takes the text itself, not a file. Use --report "$(cat {args.report})".')
    predictor = load_model(args)
    predictor.report = args.report
    predictor.predict_from_files(args.images, args.output, args.save_probabilities, not args.continue_prediction)
    print(f"The masks are in {args.output}.")
