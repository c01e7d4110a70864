"""Options that the BraTS and scoring commands share."""

import argparse
from pathlib import Path

from nnunetv2_umcf.brats.editions import EDITIONS
from nnunetv2_umcf.brats.mask_folders import LABEL_CHOICES


def add_edition(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    default = "" if required else " (default: the one that `umcf convert` recorded)"
    parser.add_argument("--edition", required=required, metavar="E", help=", ".join(EDITIONS) + default)


def add_labels(parser: argparse.ArgumentParser, option: str = "--labels", masks: str = "predictions") -> None:
    parser.add_argument(
        option,
        choices=LABEL_CHOICES,
        help=f"the labels of the {masks}: the edition's own, those of `umcf convert`, or those of nnU-Net's BraTS "
        "script (default: as their dataset.json says, or else the edition's)",
    )


def add_out_of_fold(parser: argparse.ArgumentParser) -> None:
    add_edition(parser, required=False)
    parser.add_argument("--folds", nargs="+", type=int, metavar="N", help="default: all that are finished")
    parser.add_argument("--references", type=Path, metavar="REF", help="reference masks (default: the dataset's)")
