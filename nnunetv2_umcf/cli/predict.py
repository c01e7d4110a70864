"""`umcf predict`."""

import argparse
from pathlib import Path

from nnunetv2_umcf.cli.model_options import add_model_options, load_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-i", "--images", required=True, type=Path, metavar="IN", help="nnU-Net or BraTS layout")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="OUT")
    add_model_options(parser)
    parser.add_argument("--save-probabilities", action="store_true", help="for nnUNetv2_ensemble")
    parser.add_argument("--continue-prediction", action="store_true", help="keep the masks that are whole")


def run(args: argparse.Namespace) -> None:
    load_model(args).predict_from_files(args.images, args.output, args.save_probabilities, not args.continue_prediction)
    print(f"The masks are in {args.output}.")
